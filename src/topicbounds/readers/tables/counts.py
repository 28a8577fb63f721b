"""The layout of a table of counts: wide or long, and which column holds the ids."""

from dataclasses import replace

import pandas as pd

from topicbounds.core.corpus import as_matrix, split_ids
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_terms, as_text, is_id_name, is_number
from topicbounds.core.pairing import is_numbering
from topicbounds.readers.tables.metadata import plain_ids
from topicbounds.readers.tables.numeric_tables import (
    TERM_NAMES,
    Grid,
    Roles,
    filled_columns,
    first_column,
    is_bare,
    read_long,
    read_wide,
    text_columns,
)
from topicbounds.readers.tables.table import Table

_COUNT_NAMES = {"count", "counts", "n", "freq", "frequency", "value"}
_WIDEST_LONG = 30  # columns


def read_count_table(
    table: Table, source: object, layout: str | None, id_column: str | None, transpose: bool
) -> Grid:
    """Documents x terms. ``layout`` is 'wide', 'long', or None to tell from the table."""
    if layout == "long" or (layout is None and _is_long(table, id_column)):
        grid = _long(table, id_column)
    elif isinstance(source, pd.DataFrame):
        counts, names = split_ids(source)
        rows = None if names is None else as_terms(names)
        grid = Grid(as_matrix(counts), rows, as_terms(counts.columns))
    else:
        grid = _wide(table, id_column)
    if transpose:
        numbered = table.header[0] in ("", "0") and is_numbering(grid.columns or ())
        grid = replace(grid.transposed(), row_numbers=numbered)
    return replace(grid, rows=grid.rows and plain_ids(table, list(map(as_text, grid.rows))))


def named_roles(table: Table, id_column: str | None = None) -> Roles | None:
    """The columns of document, term and count, if the last two have their usual names."""
    names = [name.lower() for name in table.header]
    columns = filled_columns(table, first_column(table))
    if len(columns) > _WIDEST_LONG:
        return None
    words = [
        at
        for at in columns
        if names[at] in TERM_NAMES and 2 * _numbers_in(table, at) < len(table.sample)
    ]
    counts = [at for at in columns if names[at] in _COUNT_NAMES]
    others = [at for at in columns if at not in (*words[:1], *counts[:1])]
    if not (words and counts and others):
        return None
    ids = [at for at in others if table.header[at] == id_column]
    ids += [at for at in others if is_id_name(names[at])]
    ids += [at for at in text_columns(table) if at in others]
    # A table with terms down the side has 'word' in its corner, and may have a document called n.
    return Roles([*ids, *others][0], words[0], counts[0]) if ids or words[0] > others[0] else None


def taken_as_ids(table: Table) -> str | None:
    """The name of a wide table's first column, if nothing shows that it is not a term."""
    name = table.header[0]
    if not name or is_id_name(name) or is_bare(table) or first_column(table):
        return None
    return name if _numbers_in(table, 0) == len(table.sample) else None


def _roles(table: Table, id_column: str | None) -> list[int]:
    """By name where that tells, or else in order."""
    if roles := named_roles(table, id_column):
        return list(roles)
    names = [name.lower() for name in table.header]
    columns = range(first_column(table), len(names))
    return sorted(columns, key=lambda at: (names[at] in _COUNT_NAMES, names[at] in TERM_NAMES))


def _is_long(table: Table, id_column: str | None) -> bool:
    roles = _roles(table, id_column)
    if len(roles) != 3 or not table.sample or is_bare(table):
        return False
    sample = [table.header] * is_number(table.header[roles[2]]) + table.sample
    ids, terms, values = ([table.name_in(row[at]) for row in sample] for at in roles)
    if table.header[roles[1]].lower() in TERM_NAMES:
        return len(set(ids)) < len(ids) or not all(map(is_number, terms))
    repeats = min(len(set(ids)), len(set(terms))) < len(ids)
    return repeats and 2 * sum(map(is_number, terms)) < len(ids) and any(map(is_number, values))


def _long(table: Table, id_column: str | None) -> Grid:
    roles = _roles(table, id_column)
    if len(roles) != 3:
        raise InputError(
            "A long table has three columns, or among its columns those called document, term and "
            f"count. This has {listing(table.header)}."
        )
    if table.header[roles[1]].lower() not in TERM_NAMES:
        table.note(f"{table.name} was read as a long table: a line for each document and term.")
    return read_long(table, Roles(*roles))


def _wide(table: Table, id_column: str | None) -> Grid:
    if is_bare(table):
        return read_wide(table, None, filled_columns(table))
    named = (at for at, name in enumerate(table.header) if name == (id_column or "id"))
    at = next(named, 0)
    # The id column may be meant for the metadata alone, and share its name with a term.
    if at and taken_as_ids(table) and at in text_columns(table):
        return read_wide(table, at, [each for each in filled_columns(table) if each != at])
    side = first_column(table)
    grid = read_wide(table, side, filled_columns(table, side + 1))
    ids = grid.rows or []
    if len(set(ids)) == len(ids):
        return grid
    if len(set(ids)) == 1 and not table.header[side]:
        table.note(f"Every row of {table.name} is called {ids[0]!r}, so they were numbered from 0.")
        return replace(grid, rows=None)
    if len(table.header) == 3:
        raise InputError(
            "Ids repeat in the first column. If each line is a document, a term and a count, "
            "state the long format; otherwise give each document one line, with its id first.",
            see="--format long",
        )
    if name := taken_as_ids(table):
        raise InputError(
            f"The first column, {name!r}, was taken as the ids, but its values repeat. If it is a "
            "term, add a column of ids in front of it; otherwise give each document one line."
        )
    return grid


def _numbers_in(table: Table, at: int) -> int:
    return sum(is_number(row[at]) for row in table.sample)
