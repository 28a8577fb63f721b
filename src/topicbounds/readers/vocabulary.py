"""Lists of terms: a vocabulary, stop words, or terms to exclude."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from topicbounds.core.corpus import terms_in_order
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_terms, as_text
from topicbounds.core.pairing import numbering
from topicbounds.readers.files import (
    encoding_notes,
    encoding_of,
    file_name,
    open_text,
    reading,
    suffix,
)
from topicbounds.readers.tables import words as layouts
from topicbounds.readers.tables.table import Table

Vocabulary: TypeAlias = str | Path | Iterable[str] | Mapping[str, int] | Mapping[int, str] | None

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".dta", ".jsonl")


def read_words(path: str | Path, notes: list[str] | None = None) -> list[str]:
    """A term a line, or terms with their numbers, in which case the numbers give the order."""
    notes = [] if notes is None else notes
    with reading(path):
        if suffix(path) not in _TABLES:
            encoding = encoding_of(path)
            notes += encoding_notes(file_name(path), encoding)
            with open_text(path, encoding) as file:
                lines = [line.rstrip("\r\n") for line in file]
            while lines and not as_text(lines[-1]):
                lines.pop()
            if numbered := layouts.from_lines(lines, file_name(path), notes):
                return numbered
            tabs = ["\t" in line.strip() for line in lines if line.strip()]
            if 2 * sum(tabs) <= len(tabs):
                return as_terms(line if line.strip() else "" for line in lines)
        table = Table(path)
        words = layouts.from_table(table, notes)
    notes += [note for note in table.notes if note not in notes]
    return words


def words_of(vocabulary: Any, notes: list[str]) -> list[str]:
    """The terms in order, of a file, a list, a mapping to or from numbers, or a vectorizer."""
    if isinstance(vocabulary, str | Path):
        return read_words(vocabulary, notes)
    return terms_in_order(vocabulary)


def name_terms(
    own: Sequence[str] | None, vocabulary: Any, shape: tuple[int, ...], *, open_ended: bool = False
) -> tuple[list[str], list[str]]:
    """The name of each column of a documents x terms matrix, whose ``own`` may be numbers; notes.

    An ``open_ended`` matrix does not record unused last terms, so there may be more names.
    """
    notes: list[str] = []
    words = words_of(vocabulary, notes)
    places = None if own is None else numbering(own)
    if own is None or places is not None:
        terms = _fitted_to(words, vocabulary, shape, open_ended, notes)
        return terms if places is None else [terms[place] for place in places], notes
    if set(own) <= set(as_terms(words)):
        return list(own), []
    if all(name.lstrip("VX").isdecimal() for name in own):
        raise InputError(
            "To take names from a vocabulary, the terms must be numbered from 0 or 1 without "
            "gaps. Put the terms themselves in the table."
        )
    raise InputError(
        f"This names its own terms ({listing(own, 3)}), and the vocabulary has others. Leave the "
        "vocabulary out, or transpose if those are documents.",
        see="--vocabulary and --transpose",
    )


def _fitted_to(
    terms: list[str], source: object, shape: tuple[int, ...], open_ended: bool, notes: list[str]
) -> list[str]:
    from_file = isinstance(source, str | Path)
    name = file_name(str(source)) if from_file else "The vocabulary"
    documents, columns = shape
    if len(terms) != columns:
        terms = [term for term in terms if term != ""]
    if len(terms) == columns:
        return terms
    one_more = from_file and len(terms) == columns + 1
    in_table = one_more and not open_ended and suffix(str(name)) in _TABLES
    heading = one_more and terms[0].lower() in (*layouts.HEADINGS, str(columns))
    if heading or (in_table and len(terms) != documents):
        notes.append(f"The first line of {name}, {terms[0]!r}, was taken as a heading.")
        return terms[1:]
    if open_ended and len(terms) > columns:
        notes.append(f"The last terms of the vocabulary are unused: {listing(terms[columns:])}.")
        return terms
    if one_more and len(terms) != documents:
        notes.append(
            f"{name} has one line too many; its last was ignored: {terms[-1]!r}. If its first, "
            f"{terms[0]!r}, is a heading, remove that."
        )
        return terms[:-1]
    sizes = f"{name} has {len(terms):,} terms ({listing(terms, 2)}) for {columns:,} columns."
    if len(terms) in (documents, documents + 1):
        raise InputError(
            f"{sizes} If the documents are in the columns, transpose.", see="--transpose"
        )
    raise InputError(f"{sizes} Give the vocabulary that was saved with the matrix.")
