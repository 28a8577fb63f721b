"""topicbounds anchors: fit topics by Anchor-Bayes, or report how separable a given fit is."""

import argparse
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.arguments import read_inputs
from topicbounds.cli.flags import given
from topicbounds.cli.terminal import ProgressLine, tell
from topicbounds.core.corpus import in_terms
from topicbounds.core.errors import InputError
from topicbounds.core.posterior import point_of
from topicbounds.readers.files import reading
from topicbounds.readers.texts import CountedTexts
from topicbounds.workflows.anchors import save_anchor_fit, save_separability

_FIT_OPTIONS = ("anchors", "method", "recovery", "floor", "steps", "alpha", "seed")


def anchors(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    (corpus, model), out = read_inputs(arguments), arguments.out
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
        if wrong := list(given(arguments, "topics", *_FIT_OPTIONS, "check", "new")):
            raise InputError(f"--{wrong[0]} does not apply with --model. Leave one of them out.")
    elif arguments.topics is None and arguments.anchors is None:
        raise InputError("Give the number of topics with --topics, or their --anchors.")


def _options(corpus: tb.Corpus, arguments: argparse.Namespace) -> dict[str, Any]:
    options = given(arguments, "topics", *_FIT_OPTIONS, "workers")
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
    if not isinstance(corpus, CountedTexts):
        options = given(arguments, "vocabulary", "format", "transpose", "encoding")
        return tb.read_counts(arguments.new, **options)
    options = given(arguments, "split", "merge", "encoding")
    options |= {"text_column": arguments.text, "id_column": arguments.id}
    return tb.count_texts(Path(arguments.new), corpus.preparation, **options)
