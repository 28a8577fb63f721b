"""``topicbounds score``: the shares of new documents under a model's topics."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from topicbounds.cli.inputs import add_input_options, read_corpus, read_fitted
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

_MOSTLY_UNKNOWN = (
    "Most words are not among the model's terms, so the shares rest on few. Check that the "
    "documents are of the model's kind, and were counted alike."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--where", metavar="FILTER", help='score only these documents, such as "year >= 2001"')
    add("--alpha", type=float, metavar="A", help="the shares' prior (default: the model's own)")
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.core.subsets import filtered
    from topicbounds.readers.files import reading
    from topicbounds.workflows.fit import save_model
    from topicbounds.workflows.score import score, unknown_share

    if arguments.input is None or arguments.model is None:
        raise InputError("Give the new counts or texts, and a fitted model with --model.")
    model = read_fitted(arguments)
    corpus = read_corpus(arguments, model)
    if arguments.where is not None:
        corpus = filtered(corpus, arguments.where)
    with reading(f"{arguments.input} and {arguments.model}"):
        scored, known = score(model, corpus, arguments.alpha)
    save_model(scored, known, arguments.out)
    tell("Note", scored.notes)
    tell("Warning", [_MOSTLY_UNKNOWN] * bool(unknown_share(corpus, known) > 1 / 2))
    print(
        f"Scored {len(scored.documents):,} documents under {len(scored.topics)} topics. Their "
        f"shares are in {arguments.out / 'shares.csv'} and model.npz.\n"
        "This folder is your workspace: it keeps the ids, the word counts and every other column,\n"
        "so do not publish it. An audit's folder keeps only the columns that it uses.\n\n"
        f"Next: topicbounds audit --model {shlex.quote(str(arguments.out))} --regress FORMULA "
        "--out DIR"
    )
