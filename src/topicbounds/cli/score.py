"""``topicbounds score``: the shares of new documents under a model's topics."""

import argparse
import shlex
from pathlib import Path

from topicbounds.cli.fit import WORKSPACE
from topicbounds.cli.inputs import add_input_options, read_corpus, read_fitted
from topicbounds.cli.terminal import say, tell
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
    scores = f"Scored {len(scored.documents):,} documents under {len(scored.topics)} topics."
    print(f"{scores} Their shares are in {arguments.out / 'shares.csv'} and model.npz.")
    say(WORKSPACE, "")
    folder = shlex.quote(str(arguments.out))
    print(f"Next: topicbounds audit --model {folder} --regress FORMULA --out DIR")
