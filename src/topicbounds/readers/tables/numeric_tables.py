"""Tables of numbers with names down the side and across the top, in wide or long layout.

Counts, which are ``whole``, give a sparse matrix, and probabilities a dense one.
"""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata import parsing
from topicbounds.core.metadata.parsing import as_number, as_text, is_number
from topicbounds.core.pairing import is_id_name, is_numbering, is_row_number_name, numbering
from topicbounds.readers.tables.table import Column, Table

TERM_NAMES = {"term", "terms", "word", "token", "feature", "stem", "lemma"}
_ZEROS = frozenset(["0", "0.0", "0,0", 0])
_TOTALS = {"total", "totals", "sum", "all", "grand total"}


@dataclass(frozen=True)
class Grid:
    """A matrix with the names of its rows and columns, which are None where the file has none."""

    values: Any
    rows: list[str] | None = None
    columns: list[str] | None = None
    row_numbers: bool = False  # the rows' names are only those that R or pandas gives by default

    def transposed(self) -> "Grid":
        return Grid(self.values.T, self.columns, self.rows)


class _Values:
    """Collects cells as numbers. Those with a comma wait until the decimal mark is known."""

    def __init__(self, table: Table, whole: bool) -> None:
        self.table, self.whole = table, whole
        self.numbers = array("d")
        self.waiting: dict[str, array[int]] = {}

    def add(self, cell: Any, line: int, row: str, column: str) -> None:
        if isinstance(cell, str) and (cell.isdecimal() or cell.startswith("0.")):
            try:
                self.numbers.append(float(cell))
                return
            except ValueError:
                pass
        if not (isinstance(cell, str) and cell in self.waiting) and not is_number(cell):
            if self.whole or not parsing.is_missing_number(cell):
                raise self._not_a_number(cell, f"Line {line} ({row!r}), column {column!r}")
            # Sparse exports leave zeros out. A lost probability shows in its row's sum.
            self.table.note(f"Blank or missing cells in {self.table.name} were read as 0.")
            cell = 0.0
        if isinstance(cell, str):
            self.waiting.setdefault(cell, array("q")).append(len(self.numbers))
        self.numbers.append(0.0 if isinstance(cell, str) else float(cell))

    def _not_a_number(self, cell: Any, place: str) -> InputError:
        found = "is blank or NaN" if parsing.is_blank(cell) else f"holds {str(cell)[:40]!r}"
        if not self.whole:
            return InputError(f"{place} {found}. Every probability must be a number.")
        return InputError(
            f"{place} {found}. Every count must be a number: write 0 for an absent term, move "
            "other columns to the metadata, or name a column of ids or of texts.",
            see="--metadata, --id and --text",
        )

    def finish(self) -> Any:
        numbers = np.frombuffer(self.numbers)
        marks = parsing.decimal_marks(self.waiting)
        if not marks:
            raise InputError("The numbers mix decimal points and decimal commas. Use one of them.")
        doubtful = [cell for cell in self.waiting if as_number(cell) != as_number(cell, ",")]
        mark = min(marks)
        if len(marks) == 2 and doubtful:
            # Among counts written without decimals, 1,234 and 1.234 are both 1234.
            comma = "," in doubtful[0]
            plain = 2 * sum(len(self.waiting[cell]) for cell in doubtful) < len(numbers)
            delimiter = self.table.delimiter
            thousands = self.whole and (comma if delimiter == "," else plain)
            mark = "," if comma != thousands else "."
            value = as_number(doubtful[0], mark)
            self.table.note(f"In {self.table.name}, {doubtful[0]!r} was read as {value:.10g}.")
        for cell, places in self.waiting.items():
            numbers[np.frombuffer(places, dtype=np.int64)] = as_number(cell, mark)
        return numbers


def read_long(table: Table, roles: Sequence[Column], *, whole: bool = True) -> Grid:
    """A table with a line for each entry, whose row, column and value are in the ``roles``."""
    if others := [each.name for each in table.columns if each.name and each not in roles]:
        used = listing(each.name for each in roles)
        table.note(f"Of {table.name}, {used} were read as a long table, and not {listing(others)}.")
    row_at, column_at, value_at = (each.at for each in roles)
    rows: dict[str, int] = {}
    spellings: dict[Any, int] = {}
    places, values = array("i"), _Values(table, whole)
    headless = [(table.header_line, table.header)] * is_number(table.header[value_at])
    for line, cells in chain(headless, table.rows()):
        row, cell = table.name_in(cells[row_at]), cells[column_at]
        column = table.name_in(cell)
        if not row or not column:
            raise InputError(f"Line {line} has a blank name. Repeat the id on every line.")
        spelling = spellings.setdefault(cell if isinstance(cell, str) else column, len(spellings))
        places.extend((rows.setdefault(row, len(rows)), spelling))
        values.add(cells[value_at], line, row, column)
    down, across = np.frombuffer(places, dtype=np.int32).reshape(-1, 2).T
    codes, columns = pd.factorize(np.array(list(map(table.name_in, spellings)), dtype=object))
    if _repeat(down, codes[across]):  # then two spellings of a term may be two terms
        codes, columns = np.arange(len(spellings)), table.terms_in(spellings)
        if repeat := _repeat(down, across):
            raise InputError(
                f"{list(rows)[repeat[0]]!r} has more than one line for {columns[repeat[1]]!r}. "
                "Add them up, or remove the repeat."
            )
    for twins in filter(None, map(parsing.near_twins, (list(rows), list(columns)))):
        table.note(f"In {table.name}, {twins}.")
    entries = (values.finish(), (down, codes.astype(np.int32)[across]))
    matrix = sparse.csr_array(entries, shape=(len(rows), len(columns)))
    return Grid(matrix if whole else matrix.toarray(), list(rows), list(columns))


def _repeat(down: Any, across: Any) -> tuple[int, int] | None:
    keys = np.sort(down.astype(np.int64) << 32 | across)
    repeated = keys[1:][keys[1:] == keys[:-1]]
    return divmod(int(repeated[0]), 1 << 32) if repeated.size else None


def read_wide(table: Table, side: Column | None, used: list[Column], *, whole: bool = True) -> Grid:
    """Stream the columns ``used`` into a matrix, whose rows the column ``side`` names."""
    places = [each.at for each in used]
    header = table.terms_in(table.header_cells[at] for at in places)
    headless = table.is_bare and not _numbers_columns(table, whole)
    if side is not None and _looks_like_data(side, header):
        raise InputError(
            f"Line {table.header_line} looks like data. Add a header above it, with 'id' (or "
            "'term', for a transposed table) in its first cell and then the columns' names."
        )
    if not header:
        raise InputError("The table needs a header, then rows with an id followed by numbers.")
    names: list[Any] = []
    indices, ends, values = array("i"), [0], _Values(table, whole)
    part = slice(places[0], places[-1] + 1)
    for line, cells in chain([(table.header_line, table.header)] * headless, table.rows()):
        names.append(len(names) if side is None else cells[side.at])
        if not (name := table.name_in(names[-1])):
            raise InputError(f"Line {line} has no id. Fill it in, or remove the line.")
        cells = cells[part] if len(used) == part.stop - part.start else [cells[at] for at in places]
        cells = cells if table.delimiter else [c if np.isscalar(c) else as_text(c) for c in cells]
        for at in [at for at, cell in enumerate(cells) if cell not in _ZEROS]:
            indices.append(at)
            values.add(cells[at], line, name, str(at) if headless else header[at])
        ends.append(len(indices))
    if not names:
        raise InputError("The table has a header but no rows. Check that this is the right file.")
    matrix = sparse.csr_array((values.finish(), indices, ends), shape=(len(names), len(header)))
    unnamed = headless or (table.is_bare and is_numbering(header))
    grid = Grid(matrix, table.terms_in(names) if side else None, None if unnamed else header)
    grid = _without_total(table, _without_total(table, grid).transposed()).transposed()
    numbered = side and is_row_number_name(side.name) and is_numbering(grid.rows or ())
    matrix = grid.values if whole else grid.values.toarray()
    return replace(grid, values=matrix, row_numbers=bool(numbered))


def _numbers_columns(table: Table, whole: bool) -> bool:
    """Whether a first line of numbers is a header. In any order, 0, 1, 2 are no probabilities."""
    if not whole and sorted(table.header) == ["0", "1"]:
        found = is_numbering(table.header) or not any("0" in x.sample for x in table.columns)
        table.note(f"The first line of {table.name} was read as {'a header' if found else 'data'}.")
        return found
    return is_numbering(table.header) if whole else numbering(table.header) is not None


def _looks_like_data(side: Column, names: list[str]) -> bool:
    if not side.name or is_id_name(side.name) or side.is_called(TERM_NAMES):
        return False
    numbers = [as_number(name) or as_number(name, ",") or 0 for name in names]
    if 2 * sum(0 < number < 1 for number in numbers) >= max(len(names), 1):
        return True
    if not all(map(is_number, names)):
        return False
    below = [re.sub(r"\d+", "0", as_text(cell)) for cell in side.sample[:1]]
    like_an_id = [re.sub(r"\d+", "0", side.name)] == below
    # Numbered columns, or years, are whole and come in order.
    return like_an_id or numbers != sorted(set(numbers)) or any(0 < n < 1 for n in numbers)


def _without_total(table: Table, grid: Grid) -> Grid:
    if grid.rows is None or len(grid.rows) < 3 or grid.rows[-1].lower() not in _TOTALS:
        return grid
    matrix = sparse.csr_array(grid.values)
    if not np.allclose(matrix[:-1].sum(axis=0), matrix[[-1]].toarray()[0], rtol=1e-9):
        return grid
    table.note(f"{grid.rows[-1]!r} in {table.name} is the sum of the others and was left out.")
    return replace(grid, values=matrix[:-1], rows=grid.rows[:-1])
