"""The options that name counts, texts, a fitted model and metadata, shared by the commands."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import topicbounds as tb
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.readers.models.alignment import Model
    from topicbounds.readers.texts import CountedTexts

_FLAG: dict[str, Any] = {"action": "store_const", "const": True}
_NUMBER: dict[str, Any] = {"type": int, "metavar": "N"}
_FILE: dict[str, Any] = {"metavar": "FILE"}
_REPEATED: dict[str, Any] = {"action": "append", "metavar": "COLUMN"}
# Every default is None, so that an option that was given can be told from one that was not.
_ROW_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "text": ("the column that holds the texts", {"metavar": "COLUMN"}),
    "select": ("use only the rows with this value", {**_REPEATED, "metavar": "COLUMN=VALUE"}),
    "merge": ("add up rows that agree in this column", _REPEATED),
    "split": ("make a document of each piece", {"choices": ("paragraphs", "lines")}),
    "settings": ("count as in an earlier .settings.json", _FILE),
}
_PREPARATION_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "language": ("of the stemmer and stop words, or none (default: english)", {"metavar": "L"}),
    "tokenized": ("the texts are finished tokens separated by spaces", _FLAG),
    "keep_markup": ("count links, HTML, copyright notices and texts such as [deleted]", _FLAG),
    "stop_words": ("your own stop words in place of ours, or none", _FILE),
    "no_stem": ("keep words whole", _FLAG),
    "keep_numbers": ("keep words with digits", _FLAG),
    "min_length": ("drop shorter words (default: 2)", _NUMBER),
    "bigrams": ("join the N most frequent pairs", _NUMBER),
    "trigrams": ("join the N most frequent triples", _NUMBER),
    "exclude": ("stems or phrases to drop", _FILE),
    "min_count": ("drop terms with fewer tokens", _NUMBER),
    "min_documents": ("drop terms in fewer documents", _NUMBER),
    "max_share": ("drop terms in a larger share of documents", {"type": float, "metavar": "S"}),
    "max_terms": ("keep the N top-ranked terms", _NUMBER),
    "rank_by": ("(default: frequency)", {"choices": ("frequency", "documents", "tf-idf")}),
}


class Inputs(NamedTuple):
    """What was read. If there are both, they have the same labels."""

    corpus: tb.Corpus | None
    model: Model | None


def add_input_options(parser: argparse.ArgumentParser, *, model: bool = True) -> None:
    parser.add_argument(
        "input", nargs="?", metavar="INPUT", help="counts, a table of texts, or a folder of texts"
    )
    add = parser.add_argument_group("input").add_argument
    if model:
        add("--model", **_FILE, help="a folder of fits, .npz, MALLET state, stm .rds or table")
        add("--shares", **_FILE, help="shares for a table of topics, or MALLET's doc-topics file")
    add("--vocabulary", **_FILE, help="the terms, one a line")
    add_table_options(add)
    add("--format", help="wide, long, matrix-market, uci, ldac or numpy (default: by content)")
    add("--transpose", action="store_true", help="the documents are in the columns")
    add_text_options(parser)


def add_table_options(add: Callable[..., object]) -> None:
    tables = "a table with a row for each document, or for each group of them; may be repeated"
    add("--metadata", **_FILE, action="append", help=tables)
    add("--id", metavar="COLUMN", help="the column of document ids (default: the first)")
    add("--join", **_REPEATED, help="join the last --metadata on this column, many rows to one")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode, such as gbk")


def add_text_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("texts")
    for name, (summary, settings) in (_ROW_OPTIONS | _PREPARATION_OPTIONS).items():
        group.add_argument(_option(name), help=summary, **settings)


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    from topicbounds.readers.files import reading
    from topicbounds.readers.models.alignment import align_counted
    from topicbounds.readers.models.files import stored_corpus

    path, shares = getattr(arguments, "model", None), getattr(arguments, "shares", None)
    if path is None and shares is not None:
        raise InputError("--shares needs --model: a table of topics, or MALLET's state file.")
    if path is None and arguments.input is None:
        other = ", or a fitted model with --model" if hasattr(arguments, "model") else ""
        raise InputError(f"Give a file of counts or texts{other}.")
    if path is None:
        return Inputs(read_corpus(arguments), None)
    if arguments.input is None:
        _refuse([*_ROW_OPTIONS, *_PREPARATION_OPTIONS, "format", "transpose"], arguments, "a model")
        options = _table_options(arguments)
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
    from topicbounds.core.pairing import numbering

    options = {"shares": arguments.shares, "encoding": arguments.encoding}
    model = tb.read_model(arguments.model, **options)
    # A model that numbers its terms does so by the vocabulary, whatever order the counts are in.
    if arguments.vocabulary is None or numbering(model.terms) is None:
        return model
    return tb.read_model(arguments.model, vocabulary=arguments.vocabulary, **options)


def read_corpus(arguments: argparse.Namespace, model: Model | None = None) -> tb.Corpus:
    from topicbounds.readers.files import decoding
    from topicbounds.readers.texts import holds_texts

    with decoding(arguments.encoding):
        texts = arguments.text or (arguments.format is None and holds_texts(Path(arguments.input)))
    if texts:
        _refuse(["format", "transpose"], arguments, "texts")
        return read_texts(arguments, model)
    _refuse([*_ROW_OPTIONS, *_PREPARATION_OPTIONS], arguments, "counts")
    options = {name: getattr(arguments, name) for name in ("vocabulary", "format", "transpose")}
    return tb.read_counts(arguments.input, **options, **_table_options(arguments))


def read_texts(arguments: argparse.Namespace, model: Model | None = None) -> CountedTexts:
    """They are counted as those of the ``model`` were, unless options say otherwise."""
    from topicbounds.readers.files import decoding

    pairs = [each.split("=", 1) for each in arguments.select or ()]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError("Write --select as COLUMN=VALUE, at most once for each column.")
    with decoding(arguments.encoding):
        preparation = _preparation(arguments, model)
    rows = {"select": dict(pairs), "merge": arguments.merge or (), "split": arguments.split}
    options = _table_options(arguments) | rows
    return tb.count_texts(Path(arguments.input), preparation, text_column=arguments.text, **options)


def _table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "metadata": arguments.metadata,
        "id_column": arguments.id,
        "join": arguments.join or (),
        "encoding": arguments.encoding,
    }


def _preparation(arguments: argparse.Namespace, model: Model | None) -> tb.Preparation | Model:
    from topicbounds.readers.files import existing
    from topicbounds.readers.vocabulary import words_of

    if arguments.settings is not None:
        _refuse([*_PREPARATION_OPTIONS, "vocabulary"], arguments, "saved --settings")
        return tb.Preparation.load(existing(arguments.settings))
    values = {name: getattr(arguments, name) for name in (*_PREPARATION_OPTIONS, "vocabulary")}
    given = {name: value for name, value in values.items() if value is not None}
    for name in given.keys() & {"stop_words", "exclude", "vocabulary"}:
        words = [] if given[name] == "none" else words_of(given[name], [])
        if name != "vocabulary":  # such lists are often typed several to a line
            words = " ".join(words).replace(",", " ").split()
        given[name] = tuple(filter(None, words))
    covered = model and set(model.terms) <= set(given.get("vocabulary", model.terms))
    if model and covered and given.keys() <= {"vocabulary"}:
        return model
    stem = not given.pop("no_stem", False)
    return tb.Preparation(stem=stem, **given)


def _refuse(names: list[str], arguments: argparse.Namespace, subject: str) -> None:
    for name in names:
        if getattr(arguments, name) not in (None, False):
            raise InputError(f"{_option(name)} does not apply to {subject}. Leave it out.")


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
