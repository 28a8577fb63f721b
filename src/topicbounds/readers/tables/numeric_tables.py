"""Tables of numbers with names down the side and across the top, in wide or long layout."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import (
    as_number,
    as_text,
    decimal_marks,
    is_blank,
    is_id_name,
    is_missing_number,
    is_number,
    is_row_number_name,
    near_twins,
)
from topicbounds.core.pairing import is_numbering, numbering
from topicbounds.readers.tables.table import Table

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


class Roles(NamedTuple):
    """The columns of a long table that hold each entry's row, column and value."""

    row: int
    column: int
    value: int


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
            if self.whole or not is_missing_number(cell):
                raise self._not_a_number(cell, f"Line {line} ({row!r}), column {column!r}")
            # Sparse exports leave zeros out. A lost probability shows in its row's sum.
            self.table.note(f"Blank or missing cells in {self.table.name} were read as 0.")
            cell = 0.0
        if isinstance(cell, str):
            self.waiting.setdefault(cell, array("q")).append(len(self.numbers))
        self.numbers.append(0.0 if isinstance(cell, str) else float(cell))

    def _not_a_number(self, cell: Any, place: str) -> InputError:
        found = "is blank or NaN" if is_blank(cell) else f"holds {str(cell)[:40]!r}"
        if not self.whole:
            return InputError(f"{place} {found}. Every probability must be a number.")
        return InputError(
            f"{place} {found}. Every count must be a number: write 0 for an absent term, move "
            "other columns to the metadata, or name a column of ids or of texts.",
            see="--metadata, --id and --text",
        )

    def finish(self) -> Any:
        numbers = np.frombuffer(self.numbers)
        marks = decimal_marks(self.waiting)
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


def read_long(table: Table, roles: Roles, *, whole: bool = True) -> Grid:
    """A table with a line for each entry. Its other columns are left out and named."""
    if others := [name for at, name in enumerate(table.header) if name and at not in roles]:
        used = listing(table.header[at] for at in roles)
        table.note(f"Of {table.name}, {used} were read as a long table, and not {listing(others)}.")
    rows: dict[str, int] = {}
    spellings: dict[Any, int] = {}
    places, values = array("i"), _Values(table, whole)
    headless = [(table.header_line, table.header)] * is_number(table.header[roles.value])
    for line, cells in chain(headless, table.rows()):
        row, cell = table.name_in(cells[roles.row]), cells[roles.column]
        column = table.name_in(cell)
        if not row or not column:
            raise InputError(f"Line {line} has a blank name. Repeat the id on every line.")
        spelling = spellings.setdefault(cell if isinstance(cell, str) else column, len(spellings))
        places.extend((rows.setdefault(row, len(rows)), spelling))
        values.add(cells[roles.value], line, row, column)
    down, across = np.frombuffer(places, dtype=np.int32).reshape(-1, 2).T
    codes, columns = pd.factorize(np.array(list(map(table.name_in, spellings)), dtype=object))
    if _repeat(down, codes[across]):  # then two spellings of a term may be two terms
        codes, columns = np.arange(len(spellings)), table.terms_in(spellings)
        if repeat := _repeat(down, across):
            raise InputError(
                f"{list(rows)[repeat[0]]!r} has more than one line for {columns[repeat[1]]!r}. "
                "Add them up, or remove the repeat."
            )
    for twins in filter(None, (near_twins(list(rows)), near_twins(list(columns)))):
        table.note(f"In {table.name}, {twins}.")
    entries = (values.finish(), (down, codes.astype(np.int32)[across]))
    matrix = sparse.csr_array(entries, shape=(len(rows), len(columns)))
    return Grid(matrix, list(rows), list(columns))


def _repeat(down: Any, across: Any) -> tuple[int, int] | None:
    keys = np.sort(down.astype(np.int64) << 32 | across)
    repeated = keys[1:][keys[1:] == keys[:-1]]
    return divmod(int(repeated[0]), 1 << 32) if repeated.size else None


def read_wide(table: Table, side: int | None, used: Sequence[int], *, whole: bool = True) -> Grid:
    """Stream the columns ``used`` into a sparse matrix, whose rows column ``side`` names."""
    header = table.terms_in(table.header_cells[at] for at in used)
    headless = is_bare(table) and not _numbers_columns(table, whole)
    if side is not None and _looks_like_data(table, side, header):
        raise InputError(
            f"Line {table.header_line} looks like data. Add a header above it, with 'id' (or "
            "'term', for a transposed table) in its first cell and then the columns' names."
        )
    if not header:
        raise InputError("The table needs a header, then rows with an id followed by numbers.")
    names: list[Any] = []
    indices, ends, values = array("i"), [0], _Values(table, whole)
    part = slice(used[0], used[-1] + 1)
    for line, cells in chain([(table.header_line, table.header)] * headless, table.rows()):
        names.append(len(names) if side is None else cells[side])
        if not (name := table.name_in(names[-1])):
            raise InputError(f"Line {line} has no id. Fill it in, or remove the line.")
        cells = cells[part] if len(used) == part.stop - part.start else [cells[at] for at in used]
        cells = cells if table.delimiter else [c if np.isscalar(c) else as_text(c) for c in cells]
        for at in [at for at, cell in enumerate(cells) if cell not in _ZEROS]:
            indices.append(at)
            values.add(cells[at], line, name, str(at) if headless else header[at])
        ends.append(len(indices))
    if not names:
        raise InputError("The table has a header but no rows. Check that this is the right file.")
    matrix = sparse.csr_array((values.finish(), indices, ends), shape=(len(names), len(header)))
    unnamed = headless or (is_bare(table) and is_numbering(header))
    grid = Grid(
        matrix, None if side is None else table.terms_in(names), None if unnamed else header
    )
    grid = _without_total(table, _without_total(table, grid).transposed()).transposed()
    if side is None or not is_row_number_name(table.header[side]):
        return grid
    return replace(grid, row_numbers=is_numbering(grid.rows or ()))


def is_bare(table: Table) -> bool:
    """Whether the first line holds nothing but numbers, so that no column has ids."""
    return all(map(is_number, table.header))


def text_columns(table: Table) -> list[int]:
    """The named columns with no number in their first rows."""
    return [
        at
        for at, name in enumerate(table.header)
        if name
        and not any(is_number(row[at]) for row in table.sample)
        and not all(is_missing_number(row[at]) for row in table.sample)
    ]


def filled_columns(table: Table, start: int = 0) -> list[int]:
    """The columns from ``start`` on, but for those with neither a name nor a value."""
    return [
        at
        for at in range(start, len(table.header))
        if table.header[at] or not all(is_blank(row[at]) for row in table.sample)
    ]


def first_column(table: Table) -> int:
    """1 where R or pandas has put row numbers in front of the ids."""
    if not is_row_number_name(table.header[0]) or len(table.header) < 3 or not table.sample:
        return 0
    numbered = all(table.name_in(row[0]).isdecimal() for row in table.sample)
    named = not any(is_number(row[1]) or is_blank(row[1]) for row in table.sample)
    return int(numbered and (named or is_id_name(table.header[1])))


def _numbers_columns(table: Table, whole: bool) -> bool:
    """Whether a first line of numbers is a header. In any order, 0, 1, 2 are no probabilities."""
    if not whole and sorted(table.header) == ["0", "1"]:
        found = is_numbering(table.header) or not any("0" in row for row in table.sample)
        table.note(f"The first line of {table.name} was read as {'a header' if found else 'data'}.")
        return found
    return is_numbering(table.header) if whole else numbering(table.header) is not None


def _looks_like_data(table: Table, side: int, names: list[str]) -> bool:
    corner = table.header[side]
    if not corner or is_id_name(corner) or corner.lower() in TERM_NAMES:
        return False
    numbers = [as_number(name) or as_number(name, ",") or 0 for name in names]
    if 2 * sum(0 < number < 1 for number in numbers) >= max(len(names), 1):
        return True
    if not all(map(is_number, names)):
        return False
    below = [re.sub(r"\d+", "0", table.name_in(row[side])) for row in table.sample[:1]]
    like_an_id = [re.sub(r"\d+", "0", corner)] == below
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
