"""Lists of terms: a vocabulary, stop words, or terms to exclude."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

from topicbounds.core.corpus import terms_in_order
from topicbounds.core.errors import InputError, listing, not_transposed
from topicbounds.core.metadata.parsing import as_number, as_terms, as_text, is_number
from topicbounds.core.pairing import is_id_name, numbering
from topicbounds.readers.files import read_text, reading, suffix
from topicbounds.readers.tables.table import Table

Vocabulary: TypeAlias = str | Path | Iterable[str] | Mapping[str, int] | Mapping[int, str] | None
Shape: TypeAlias = tuple[int, int]  # documents, terms
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".dta", ".jsonl")
_HEADINGS = {
    *("x", "0", "v1", "vocab", "vocabulary"),
    *(noun + end for noun in ("term", "word", "token", "feature", "stem") for end in ("", "s")),
}
_UNNUMBERED = "The numbers in {} do not count from 0 or 1, so its terms keep the file's order."
_NUMBERED_LINES = (
    re.compile(r'"?(?P<number>\d+)"?\s+"?(?P<term>[^\t]*?)"?( *\t *\d+)?'),  # gensim, R
    re.compile(r"(?P<term>[^\t]*?)\s+(?P<number>\d+)"),  # GibbsLDA++
)


def words_of(vocabulary: Any, notes: list[str]) -> list[str]:
    """The terms in order, of a file, a list, a mapping to or from numbers, or a vectorizer.

    A file has a term a line, or terms with their numbers, which then give the order.
    """
    if not isinstance(vocabulary, str | Path):
        return terms_in_order(vocabulary)
    with reading(vocabulary):
        if suffix(vocabulary) not in _TABLES:
            lines = re.split(r"\r\n?|\n", read_text(vocabulary, notes))
            while lines and not as_text(lines[-1]):
                lines.pop()
            filled = [line.strip() for line in lines if line.strip()]
            if numbered := _from_lines(filled, Path(vocabulary).name, notes):
                return numbered
            if 2 * sum("\t" in line for line in filled) <= len(filled):
                return as_terms(line if line.strip() else "" for line in lines)
        return _from_table(Table(vocabulary, notes))


def name_terms(
    own: Sequence[str] | None, given: Any, shape: Shape, notes: list[str], open_ended: bool = False
) -> list[str]:
    """The name of each column of a documents x terms matrix, whose ``own`` may be numbers.

    An ``open_ended`` matrix does not record unused last terms, so there may be more names.
    """
    words = words_of(given, notes)
    places = None if own is None else numbering(own)
    if own is None or places is not None:
        terms = _fitted_to(words, given, shape, open_ended, notes)
        return terms if places is None else [terms[place] for place in places]
    if set(own) <= set(as_terms(words)):
        return list(own)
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
    terms: list[str], source: object, shape: Shape, open_ended: bool, notes: list[str]
) -> list[str]:
    from_file = isinstance(source, str | Path)
    name = Path(str(source)).name if from_file else "The vocabulary"
    documents, columns = shape
    if len(terms) != columns:
        terms = [term for term in terms if term != ""]
    if len(terms) == columns:
        return terms
    one_more = from_file and len(terms) == columns + 1
    in_table = one_more and not open_ended and suffix(str(name)) in _TABLES
    heading = one_more and terms[0].lower() in (*_HEADINGS, str(columns))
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
        raise not_transposed(sizes)
    raise InputError(f"{sizes} Give the vocabulary that was saved with the matrix.")


def _from_lines(filled: list[str], name: str, notes: list[str]) -> list[str] | None:
    """The terms, if each line under at most one of heading has a term and a number."""
    in_file_order = None
    for pattern in _NUMBERED_LINES:
        body = filled[1:] if filled and not pattern.fullmatch(filled[0]) else filled
        found = [match for match in map(pattern.fullmatch, body) if match]
        if len(body) < 2 or len(found) < len(body):
            continue
        terms = as_terms(match["term"] for match in found)
        if ordered := _by_number(terms, [match["number"] for match in found]):
            return ordered
        in_file_order = in_file_order or terms
    if in_file_order is None or any("\t" in line for line in filled):
        return None
    notes.append(_UNNUMBERED.format(name))
    return in_file_order


def _from_table(table: Table) -> list[str]:
    """The column of terms, in the order of a column that numbers them if there is one."""
    lines = dict(table.rows())
    rows = list(lines.values())
    if len(table.header) == 1:
        return table.terms_in(row[0] for row in (table.header_cells, *rows))
    columns = range(len(table.header))
    numeric = [at for at in columns if 2 * sum(is_number(row[at]) for row in rows) > len(rows)]
    words = [at for at in columns if at not in numeric and any(as_text(row[at]) for row in rows)]
    if not words:
        raise InputError("No column holds terms. Give a file with one term a line.")
    for at, (line, row) in product(numeric, lines.items()):
        if not is_number(row[at]):
            found = as_text(row[at])
            raise InputError(f"Line {line} has {found!r} in a column of numbers. Correct it.")
    term_at = next((at for at in words if table.header[at].lower() in _HEADINGS), words[0])
    # Row numbers come last: a table that was sorted by term keeps each term's own number too.
    numeric.sort(key=lambda at: (not is_id_name(table.header[at]), not table.header[at]))
    for body, at in product(([table.header_cells, *rows], rows), numeric):
        terms = table.terms_in(row[term_at] for row in body)
        if ordered := _by_number(terms, [as_text(as_number(row[at])) for row in body]):
            return ordered
    if numeric:
        table.note(_UNNUMBERED.format(table.name))
    headless = numeric and table.header[term_at] and is_number(table.header[max(numeric)])
    return table.terms_in(row[term_at] for row in [table.header_cells] * bool(headless) + rows)


def _by_number(terms: list[str], numbers: list[str]) -> list[str] | None:
    places = numbering(numbers)
    return None if places is None else [term for _, term in sorted(zip(places, terms, strict=True))]
