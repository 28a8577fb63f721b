"""Reading the counts, texts, fitted model and metadata that the flags name."""

import argparse
from pathlib import Path
from typing import NamedTuple

import topicbounds as tb
from topicbounds.cli.count import read_texts
from topicbounds.cli.flags import PREPARATION_OPTIONS, ROW_OPTIONS, refuse, table_options
from topicbounds.core.errors import InputError
from topicbounds.core.pairing import numbering
from topicbounds.readers.files import decoding, reading
from topicbounds.readers.models.alignment import Model, align_counted
from topicbounds.readers.models.files import stored_corpus
from topicbounds.readers.texts import holds_texts


class Inputs(NamedTuple):
    """What was read. If there are both, they have the same labels."""

    corpus: tb.Corpus | None
    model: Model | None


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    path, shares = getattr(arguments, "model", None), getattr(arguments, "shares", None)
    if path is None and shares is not None:
        raise InputError("--shares needs --model: a table of topics, or MALLET's state file.")
    if path is None and arguments.input is None:
        other = ", or a fitted model with --model" if hasattr(arguments, "model") else ""
        raise InputError(f"Give a file of counts or texts{other}.")
    if path is None:
        return Inputs(read_corpus(arguments), None)
    if arguments.input is None:
        refuse([*ROW_OPTIONS, *PREPARATION_OPTIONS, "format", "transpose"], arguments, "a model")
        options = table_options(arguments)
        model = tb.read_model(path, shares=shares, vocabulary=arguments.vocabulary, **options)
        return Inputs(stored_corpus(Path(path), model.labels), model)
    model = read_fitted(arguments)
    corpus = read_corpus(arguments, model)
    with reading(f"{arguments.input} and {path}"):
        try:
            return Inputs(*align_counted(corpus, model))
        except InputError as error:
            if stored_corpus(Path(path), model.labels) is None:
                raise
            remedy = "Or leave out INPUT, since the model's folder has its counts."
            raise InputError(f"{error} {remedy}", see=error.see) from None


def read_fitted(arguments: argparse.Namespace) -> Model:
    """The model that goes with an INPUT."""
    options = {"shares": arguments.shares, "encoding": arguments.encoding}
    model = tb.read_model(arguments.model, **options)
    # A model that numbers its terms does so by the vocabulary, whatever order the counts are in.
    if arguments.vocabulary is None or numbering(model.terms) is None:
        return model
    return tb.read_model(arguments.model, vocabulary=arguments.vocabulary, **options)


def read_corpus(arguments: argparse.Namespace, model: Model | None = None) -> tb.Corpus:
    with decoding(arguments.encoding):
        texts = arguments.text or (arguments.format is None and holds_texts(Path(arguments.input)))
    if texts:
        refuse(["format", "transpose"], arguments, "texts")
        return read_texts(arguments, model)
    refuse([*ROW_OPTIONS, *PREPARATION_OPTIONS], arguments, "counts")
    options = {name: getattr(arguments, name) for name in ("vocabulary", "format", "transpose")}
    return tb.read_counts(arguments.input, **options, **table_options(arguments))
