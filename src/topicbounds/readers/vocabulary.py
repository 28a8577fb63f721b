"""Lists of terms: a vocabulary file, stop words, or terms to exclude."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from topicbounds.cells import as_text
from topicbounds.errors import InputError, listing
from topicbounds.readers.files import open_text, reading, suffix
from topicbounds.readers.metadata import is_numbering
from topicbounds.readers.tables import Table

Vocabulary: TypeAlias = str | Path | Iterable[str] | None

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".dta", ".jsonl")
_HEADINGS = {
    "x",
    "0",
    "v1",
    "term",
    "terms",
    "word",
    "words",
    "token",
    "feature",
    "vocab",
    "vocabulary",
}


def read_words(path: str | Path) -> list[str]:
    """A term a line, or a table of terms with or without their numbers."""
    with reading(path):
        if suffix(path) in _TABLES:
            return _from_table(Table(path))
        with open_text(path) as file:
            lines = [as_text(line) for line in file]
        if any(lines) and all("\t" in line for line in lines if line):
            return _from_table(Table(path))
    while lines and not lines[-1]:
        lines.pop()
    return lines


def words_of(vocabulary: str | Path | Iterable[str]) -> list[str]:
    if isinstance(vocabulary, dict):  # term to column, as in scikit-learn
        return sorted(vocabulary, key=vocabulary.__getitem__)
    return read_words(vocabulary) if isinstance(vocabulary, str | Path) else list(vocabulary)


def terms_for(
    vocabulary: str | Path | Iterable[str], shape: tuple[int, ...], *, open_ended: bool = False
) -> tuple[list[str], list[str]]:
    """One term for each column of a documents x terms matrix, and notes.

    An ``open_ended`` matrix does not record unused last terms, so there may be more.
    """
    terms, from_file = words_of(vocabulary), isinstance(vocabulary, str | Path)
    name = vocabulary if from_file else "The vocabulary"
    documents, columns = shape
    if len(terms) != columns:
        terms = [term for term in terms if term != ""]
    if len(terms) == columns:
        return terms, []
    one_more = from_file and len(terms) == columns + 1
    if one_more and terms[0].lower() in _HEADINGS:
        return terms[1:], [f"The first line of {name}, {terms[0]!r}, was taken as a heading."]
    if open_ended and len(terms) > columns:
        return terms, [f"The last terms of the vocabulary are unused: {listing(terms[columns:])}."]
    if one_more and len(terms) != documents:
        return terms[:-1], [f"{name} has one line too many; its last was ignored: {terms[-1]!r}."]
    remedy = (
        "If the documents are in the columns, use --transpose."
        if len(terms) in (documents, documents + 1)
        else "Give the vocabulary that was saved with these counts."
    )
    raise InputError(
        f"{name} has {len(terms):,} terms ({listing(terms, 2)}) but the matrix has {columns:,} "
        f"columns. {remedy}"
    )


def _from_table(table: Table) -> list[str]:
    rows = [[table.name_in(cell) for cell in cells] for _, cells in table.rows()]
    if len(table.header) == 1:
        return [*table.header, *(row[0] for row in rows)]
    for body in ([table.header, *rows], rows):
        columns = list(zip(*body, strict=True))
        numbers = [each for each in columns if all(cell.isdecimal() for cell in each)]
        words = [each for each in columns if each not in numbers]
        for column in numbers:
            if words and is_numbering(sorted(column, key=int)):
                return [term for _, term in sorted(zip(map(int, column), words[0], strict=True))]
    if not rows or not words:
        raise InputError("No column holds terms. Give a file with one term a line.")
    return list(words[0])
