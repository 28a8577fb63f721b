"""topicbounds anchors: fit topics by Anchor-Bayes, or report how separable a given fit is."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.running import given
from topicbounds.cli.terminal import ProgressLine, tell
from topicbounds.core.errors import InputError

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
    from topicbounds.core.posterior import point_of
    from topicbounds.workflows.anchors import save_anchor_fit, save_separability

    _check_options(arguments)
    inputs, out = read_inputs(arguments), arguments.out
    corpus, model = inputs.corpus, inputs.model
    assert corpus is not None
    if model is None:
        summary = save_anchor_fit(corpus, out, **_options(corpus, arguments))
    else:
        summary = save_separability(point_of(model), corpus, out)
    written = summary.files
    if fit := summary.fit:
        from topicbounds.report.cooccurrence import plot_cooccurrence
        from topicbounds.report.figures import save_figure

        save_figure(plot_cooccurrence(fit.cooccurrence, fit.anchors), out / "cooccurrence.png")
        written.append("cooccurrence.png")
    print("\n\n".join([*summary.paragraphs, f"Wrote {', '.join(written)} in {out}"]))
    tell("Warning", summary.warnings)


def _check_options(arguments: argparse.Namespace) -> None:
    if arguments.input is None:
        raise InputError("Give a file of counts or texts; with --model, those it was fitted to.")
    if arguments.model is not None:
        for name in ("topics", *FIT_OPTIONS, "check", "new"):
            if getattr(arguments, name) is not None:
                raise InputError(f"--{name} does not apply with --model. Leave one of them out.")
    elif arguments.topics is None and arguments.anchors is None:
        raise InputError("Give the number of topics with --topics, or their --anchors.")


def _options(corpus: tb.Corpus, arguments: argparse.Namespace) -> dict[str, Any]:
    from topicbounds.core.subsets import in_terms
    from topicbounds.readers.files import reading

    options = given(arguments, "topics", *FIT_OPTIONS, "workers")
    if arguments.anchors is not None:  # other commands separate words by commas
        lists = ([text] if text in corpus.terms else text.split(",") for text in arguments.anchors)
        options["anchors"] = [name for names in lists for name in names]
        options.setdefault("topics", len(options["anchors"]))
    if arguments.new is not None:
        new = _read_new(corpus, arguments)
        with reading(arguments.new):
            options["new"] = in_terms(new, corpus.terms)
    return options | {"replicates": arguments.check, "progress": ProgressLine()}


def _read_new(corpus: tb.Corpus, arguments: argparse.Namespace) -> tb.Corpus:
    """Texts are counted with the first corpus's stems, phrases and vocabulary."""
    from topicbounds.readers.texts import CountedTexts

    if not isinstance(corpus, CountedTexts):
        options = given(arguments, "vocabulary", "format", "transpose", "encoding")
        return tb.read_counts(arguments.new, **options)
    options = given(arguments, "split", "merge", "encoding")
    options |= {"text_column": arguments.text, "id_column": arguments.id}
    return tb.count_texts(Path(arguments.new), corpus.preparation, **options)
