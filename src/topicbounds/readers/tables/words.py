"""The layout of a list of terms that has other columns too, such as each term's number."""

import re
from itertools import product

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.parsing import as_number, as_terms, as_text, is_id_name, is_number
from topicbounds.core.pairing import numbering
from topicbounds.readers.tables.table import Table

HEADINGS = {
    *("x", "0", "v1", "vocab", "vocabulary"),
    *(noun + end for noun in ("term", "word", "token", "feature", "stem") for end in ("", "s")),
}
_NUMBERED_LINES = (
    re.compile(r'"?(?P<number>\d+)"?\s+"?(?P<term>[^\t]*?)"?( *\t *\d+)?'),  # gensim, R
    re.compile(r"(?P<term>[^\t]*?)\s+(?P<number>\d+)"),  # GibbsLDA++
)


def from_lines(lines: list[str], name: object, notes: list[str]) -> list[str] | None:
    """The terms, if each line under at most one of heading has a term and a number."""
    filled = [line.strip() for line in lines if line.strip()]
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
    notes.append(_unnumbered_note(name))
    return in_file_order


def from_table(table: Table, notes: list[str]) -> list[str]:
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
    term_at = next((at for at in words if table.header[at].lower() in HEADINGS), words[0])
    # Row numbers come last: a table that was sorted by term keeps each term's own number too.
    numeric.sort(key=lambda at: (not is_id_name(table.header[at]), not table.header[at]))
    for body, at in product(([table.header_cells, *rows], rows), numeric):
        terms = table.terms_in(row[term_at] for row in body)
        if ordered := _by_number(terms, [as_text(as_number(row[at])) for row in body]):
            return ordered
    notes += [_unnumbered_note(table.name)] * bool(numeric)
    headless = numeric and table.header[term_at] and is_number(table.header[max(numeric)])
    return table.terms_in(row[term_at] for row in [table.header_cells] * bool(headless) + rows)


def _by_number(terms: list[str], numbers: list[str]) -> list[str] | None:
    places = numbering(numbers)
    return None if places is None else [term for _, term in sorted(zip(places, terms, strict=True))]


def _unnumbered_note(name: object) -> str:
    return (
        f"The numbers in {name} do not count its terms from 0 or 1, so the terms were taken in "
        "the file's order."
    )
