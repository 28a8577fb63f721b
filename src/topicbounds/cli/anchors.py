"""topicbounds anchors: fit topics by Anchor-Bayes, or report how separable a given fit is."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.cli.anchors_output import Output
    from topicbounds.core.corpus import Corpus

FIT_OPTIONS = ("anchors", "method", "recovery", "floor", "steps", "alpha", "seed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With --model and its counts, only that fit's separability is reported."
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder to write")
    add = parser.add_argument_group("fit").add_argument
    add("--topics", type=int, metavar="K", help="how many (default: one for each of --anchors)")
    add("--anchors", nargs="+", metavar="TERM", help="your anchors for the first topics, or all")
    add("--method", choices=("low-rank", "gram"), help="(default: low-rank, refined by EM)")
    add("--recovery", choices=("l2", "kl"), help="kl needs --method gram (default: l2)")
    add("--floor", type=int, metavar="N", help="least documents for an anchor (default: by data)")
    add("--steps", type=int, metavar="N", help="EM steps (default: by data; none for gram)")
    add("--alpha", type=float, metavar="A", help="the prior on shares (default: 0.1)")
    add("--seed", type=int, metavar="S", help="(default: 0)")
    add = parser.add_argument_group("after the fit").add_argument
    summary = "check the anchor assumption against N simulated corpora (default: 99)"
    add("--check", type=int, nargs="?", const=99, metavar="N", help=summary)
    add("--workers", type=int, metavar="N", help="threads for the check (default: all cores)")
    add("--new", metavar="FILE", help="also give shares for these documents, read like INPUT")
    add_input_options(parser, model=True)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.cli.anchors_output import Output
    from topicbounds.core.model import Factorization

    _check_options(arguments)
    output = Output(arguments.out)
    inputs = read_inputs(arguments)
    corpus, model = inputs.corpus, inputs.model
    assert corpus is not None
    output.warnings += corpus.notes
    if model is None:
        _fit(corpus, arguments, output)
    else:
        output.add_separability(model if isinstance(model, Factorization) else model.mean(), corpus)
    written = output.write()
    print("\n\n".join([*output.paragraphs, f"Wrote {', '.join(written)} in {arguments.out}"]))
    for warning in output.warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def _check_options(arguments: argparse.Namespace) -> None:
    if arguments.input is None:
        raise InputError("Give a file of counts or texts; with --model, those it was fitted to.")
    if arguments.model is not None:
        for name in ("topics", *FIT_OPTIONS, "check", "new"):
            if getattr(arguments, name) is not None:
                raise InputError(f"--{name} does not apply with --model. Leave one of them out.")
    elif arguments.topics is None and arguments.anchors is None:
        raise InputError("Give the number of topics with --topics, or their --anchors.")


def _fit(corpus: Corpus, arguments: argparse.Namespace, output: Output) -> None:
    from topicbounds.fit.anchors.assumption import check_anchors
    from topicbounds.fit.anchors.estimator import fit_anchors
    from topicbounds.readers.files import reading

    given = {name: getattr(arguments, name) for name in FIT_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    if arguments.anchors is not None:  # other commands separate words by commas
        options["anchors"] = [
            name
            for text in arguments.anchors
            for name in ([text] if text in corpus.terms else text.split(","))
        ]
    options["topics"] = len(options["anchors"]) if arguments.topics is None else arguments.topics
    seed = options.setdefault("seed", 0)
    new = None if arguments.new is None else _read_new(corpus, arguments)
    fit = fit_anchors(corpus, **options)
    output.add_fit(fit, corpus)
    output.paragraphs.append(_perplexity(corpus, options))
    output.add_separability(fit.model, corpus, by_construction=True)
    if new is not None:
        with reading(arguments.new):
            output.add_new_shares(fit.shares_for(new))
    if (count := arguments.check) is not None:
        print(f"Checking the anchors against {count} simulated corpora.", file=sys.stderr)
        output.add_check(
            check_anchors(fit, corpus, replicates=count, seed=seed, workers=arguments.workers)
        )


def _read_new(corpus: Corpus, arguments: argparse.Namespace) -> Corpus:
    """Texts are counted with the first corpus's stems, phrases and vocabulary."""
    from topicbounds.readers.counts import read_counts
    from topicbounds.readers.texts import CountedTexts, count_texts

    if isinstance(corpus, CountedTexts):
        return count_texts(
            Path(arguments.new),
            corpus.preparation,
            text_column=arguments.text,
            id_column=arguments.id,
            split=arguments.split,
            merge=arguments.merge or (),
            encoding=arguments.encoding,
        )
    options = {name: getattr(arguments, name) for name in ("vocabulary", "format", "transpose")}
    return read_counts(arguments.new, **options, encoding=arguments.encoding)


def _perplexity(corpus: Corpus, options: dict[str, Any]) -> str:
    from topicbounds.fit.anchors.estimator import fit_anchors
    from topicbounds.fit.completion import completion_perplexity, hold_out
    from topicbounds.fit.em import word_frequencies

    try:
        kept, held = hold_out(corpus, options["seed"])
        fit = fit_anchors(kept, **options)
        ours, plain = (
            completion_perplexity(topics, held, fit.alpha, options["seed"])
            for topics in (fit.model.topics, word_frequencies(kept.counts))
        )
    except InputError as error:
        return f"No held-out perplexity, since it needs a fit without a tenth of the data. {error}"
    return (
        f"Held-out perplexity: {ours:,.1f}, against {plain:,.1f} for word frequencies alone (lower "
        f"is better).\nIt is from a second fit that left out {held.shape[0]:,} of the documents."
    )
