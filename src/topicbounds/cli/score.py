"""``topicbounds score``: the shares of new documents under a model's topics."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from topicbounds.cli.inputs import add_input_options, read_corpus
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.core.corpus import Corpus

MANY_UNKNOWN = 0.5  # of the words


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--where", metavar="FILTER", help='score only these documents, such as "year >= 2001"')
    add("--alpha", type=float, metavar="A", help="the shares' prior (default: the model's own)")
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.core.subsets import filtered
    from topicbounds.readers.files import reading
    from topicbounds.readers.models.files import read_model
    from topicbounds.workflows.fit import save_model
    from topicbounds.workflows.score import score

    if arguments.input is None or arguments.model is None:
        raise InputError("Give the new counts or texts, and a fitted model with --model.")
    model = read_model(arguments.model, shares=arguments.shares, encoding=arguments.encoding)
    corpus = read_corpus(arguments, model.labels.counting)
    if arguments.where is not None:
        corpus = filtered(corpus, arguments.where)
    with reading(f"{arguments.input} and {arguments.model}"):
        scored, known = score(model, corpus, arguments.alpha)
    save_model(scored, known, arguments.out)
    tell("Note", scored.notes)
    tell("Warning", _counting_warnings(corpus, known, model.labels.counting is not None))
    print(
        f"Scored {len(scored.documents):,} documents under {len(scored.topics)} topics. Their "
        f"shares are in {arguments.out / 'shares.csv'} and model.npz.\n\n"
        f"Next: topicbounds run --model {shlex.quote(str(arguments.out))} --regress FORMULA "
        "--out DIR"
    )


def _counting_warnings(corpus: Corpus, known: Corpus, recorded: bool) -> list[str]:
    from topicbounds.readers.texts import CountedTexts
    from topicbounds.workflows.score import unknown_share

    if unknown_share(corpus, known) > MANY_UNKNOWN:
        return [
            "Most words are not among the model's terms, so the shares rest on few. Check that "
            "the documents are of the model's kind, and were counted alike."
        ]
    if isinstance(corpus, CountedTexts) and not recorded:
        return [
            "The model does not record how its texts were counted. Check that these were counted "
            "alike: --settings takes the file that `topicbounds count` wrote."
        ]
    return []
