"""Metadata from a file or DataFrame: which column holds the ids, and how the rows are joined."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from topicbounds.core import joining
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, require_distinct
from topicbounds.core.metadata.columns import ALIASES
from topicbounds.core.metadata.dates import date_readings
from topicbounds.core.metadata.parsing import (
    are_lists,
    as_text,
    column_marks,
    is_blank,
    is_id_name,
    is_row_number_name,
    serial_dates,
    to_numbers,
    to_texts,
)
from topicbounds.core.pairing import find_ids, is_numbering, is_shuffled
from topicbounds.readers.files import _STATED_ENCODING, reading
from topicbounds.readers.tables.table import Table
from topicbounds.store.sources import with_table

_Source: TypeAlias = str | Path | pd.DataFrame
Metadata: TypeAlias = _Source | Sequence[_Source] | None
Keys: TypeAlias = str | Sequence[str]

UNNAMED = "unnamed"


def attach(
    labels: Labels,
    metadata: Metadata,
    id_column: str | None,
    join: Keys = (),
    *,
    required: bool = True,
) -> Labels:
    """Join one table, or several in turn, to the documents.

    The last table joins on the columns ``join``, if there are any. ``id_column`` must be in the
    first table if it is ``required``; elsewhere it gives way to the first column where absent.
    """
    keys = [join] if isinstance(join, str) else list(join)
    sources = [metadata] if not isinstance(metadata, list | tuple) else metadata
    sources = [each for each in sources if each is not None]
    if keys and not sources:
        raise InputError(f"There is no table to join on {listing(keys)}.", see="--metadata")
    for number, source in enumerate(sources, 1):
        with reading(source):
            last, first = number == len(sources), number == 1
            joined = _attach(labels, source, id_column, keys * last, required and first)
        options = {"id_column": id_column, "join": keys * last, "encoding": _STATED_ENCODING.get()}
        labels = with_table(labels, joined, source, **options)
    return labels


def _attach(
    labels: Labels, source: Any, id_column: str | None, keys: list[str], required: bool
) -> Labels:
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(f"Metadata is a path or a DataFrame, not a {type(source).__name__}.")
    table = Table(source)
    id_column = id_column if required or id_column in (*table.header, *table.aliases) else None
    frame: Any = source
    if not isinstance(source, pd.DataFrame):
        frame = _with_ids(table, id_column, labels)
        id_column = id_column and table.header[table.position(id_column, "--id")]
        labels = labels.noting(*table.notes)
    joining.require_table(frame)
    if keys := keys or joining.shared_key(labels, frame, id_column):
        return joining.beside(labels.metadata, joining.join_groups(labels, frame, keys))
    positional = _by_position(labels, frame, id_column, frame is source)
    if positional and frame is not source and is_row_number_name(table.header[0]):
        _require_order([as_text(each) for each in frame.iloc[:, 0]])
    joined = joining.join_metadata(replace(labels, positional=positional), frame, id_column)
    for name in filter(is_id_name, labels.metadata.columns.intersection(joined.metadata.columns)):
        own, theirs = (list(map(as_text, each.metadata[name])) for each in (labels, joined))
        if positional and any(a and a != b for a, b in zip(own, theirs, strict=True)):
            raise InputError(
                f"The documents' column {name!r} has blanks or repeats, so it gives no ids, and "
                "row by row it differs from this table's. Give each document its own id, or name "
                "another column of ids.",
                see="--id",
            )
    return joining.beside(labels.metadata, joined)


def _by_position(
    labels: Labels, frame: pd.DataFrame, id_column: str | None, in_memory: bool
) -> bool:
    """Row numbers are not ids, unless a named column of the metadata holds just those numbers."""
    ids = joining.metadata_ids(frame, id_column, labels.documents)
    name = joining.id_name(frame, id_column)
    numbers = [*labels.documents, *labels.dropped]
    unnamed = id_column is None and is_row_number_name(name)
    if not labels.positional:
        if unnamed and is_numbering(ids) and set(numbers) == set(ids[: len(numbers)]) != set(ids):
            raise InputError(
                f"There are {len(numbers):,} numbered documents but {len(ids):,} metadata rows "
                "with only row numbers, which do not show which rows lack a document. Give one "
                "row a document, or a named column of ids."
            )
        return False
    if "0" in numbers:  # we may have numbered them, so only a column called id can mean these
        by_id = (id_column or is_id_name(name)) and set(ids) == set(numbers)
        if by_id and in_memory and id_column is None:  # the counts often follow a sorted frame
            _require_order(ids)
        return not by_id
    same = -1 not in find_ids(labels.documents, ids) and -1 not in find_ids(ids, numbers)
    if same and unnamed:
        _require_order(ids)
    return not same or (unnamed and len(ids) == len(numbers))


def _require_order(row_numbers: list[str]) -> None:
    if is_shuffled(row_numbers):
        raise InputError(
            f"Its row numbers are out of order ({listing(row_numbers, 3)}), and the documents have "
            "only row numbers too. If the rows are in the documents' order, remove those numbers; "
            "if they say which document each row is, sort the rows by them."
        )


def _with_ids(table: Table, id_column: str | None, labels: Labels) -> pd.DataFrame:
    rows = [cells for _, cells in table.rows()]
    columns = [[row[at] for row in rows] for at in range(len(table.header))]
    if id_column is None:
        at = _id_position(table, columns, labels)
    else:
        at = table.position(id_column, "--id")
    frame = typed_frame(table, dict(enumerate(columns)), at)
    ids = plain_ids(table, [table.name_in(cell) for cell in columns[at]], quiet=True)
    return frame.set_axis(pd.Index(ids, dtype=object, name=table.header[at] or None))


def _id_position(table: Table, columns: list[list[Any]], labels: Labels) -> int:
    """The first column, unless it has only row numbers or no ids at all, and another has them."""

    def ids(at: int) -> list[str]:
        return [table.name_in(cell) for cell in columns[at]]

    def found(at: int) -> float:
        return sum(row >= 0 for row in find_ids(labels.documents, ids(at))) / len(labels.documents)

    if len(columns) < 2:
        return 0
    numbers = is_row_number_name(table.header[0]) and all(each.isdecimal() for each in ids(0))
    numbers = numbers and (labels.positional or is_numbering(ids(0)) or found(0) < 1)
    if numbers and (found(1) > 1 / 2 or table.header[1] in labels.metadata.columns):
        return 1
    named = [at for at, name in enumerate(table.header) if at and is_id_name(name)]
    named = table.export_ids + named
    if not named or labels.positional or not (numbers or found(0) == 0):
        return 0
    return next((at for at in named if found(at) == 1), 0)


def plain_ids(table: Table, ids: list[str], *, quiet: bool = False) -> list[str]:
    """Ids as written, except that dates with only one reading become ISO dates."""
    readings = date_readings(ids)
    if len(readings) != 1 or readings[0] == ids or len(set(readings[0])) < len(set(ids)):
        return ids
    if not quiet:
        table.note(f"The ids in {table.name} are dates: {ids[0]!r} is {readings[0][0]}.")
    return readings[0]


def typed_frame(table: Table, columns: dict[int, list[Any]], id_at: int | None) -> pd.DataFrame:
    """Numbers as numbers, dates as ISO text, the rest as text, and missing values as NaN."""
    names = {at: table.header[at] or f"{UNNAMED}_{at + 1}" for at in columns}
    require_distinct("column name", list(names.values()))
    marks = {at: column_marks(cells) for at, cells in columns.items()}
    lists = {at for at, cells in columns.items() if marks[at] == {","} and are_lists(cells)}
    proven = {min(each) for at, each in marks.items() if len(each) == 1 and at not in lists}
    # Boxes are listed in order, so 2,1 is a number unless the file has decimal points.
    if "." not in proven and not all(are_lists(columns[at], ascending=True) for at in lists):
        proven.add(",")
    typed = {}
    for at, cells in columns.items():
        if not table.header[at] and all(map(is_blank, cells)):
            continue
        option = table.options.get(names[at])
        if option and {option} == set(map(as_text, cells)) - {""}:
            typed[names[at]], remark = [int(not is_blank(cell)) for cell in cells], None
        elif at in lists and "," not in proven:  # as text, it is refused where it is used
            texts, remark = to_texts(list(map(as_text, cells)))
            settled = proven and are_lists(cells, ascending=True)
            typed[names[at]] = texts.astype("category") if settled else texts
        elif marks[at] and not (at == id_at and any(map(_is_code, cells))):
            mark, doubtful = _decimal_mark(table, marks[at], proven)
            doubtful += "," * (at in lists and are_lists(cells, ascending=True))
            typed[names[at]], remark = to_numbers(cells, mark, doubtful)
            remark = remark or serial_dates(names[at], typed[names[at]])
        else:
            typed[names[at]], remark = to_texts([table.name_in(cell) for cell in cells])
        if remark:
            table.note(f"In column {names[at]!r} of {table.name}, {remark}.")
    frame = pd.DataFrame(typed)
    if aliases := {alias: name for alias, name in table.aliases.items() if name in typed}:
        frame.attrs[ALIASES] = aliases
    return frame


def _decimal_mark(table: Table, possible: set[str], proven: set[str]) -> tuple[str, str]:
    """A column's decimal mark, and the marks whose reading is in doubt.

    The column decides if it can, then the table's other columns, then its separator.
    """
    if len(possible) == 1:
        return next(iter(possible)), ""
    mark = next(iter(proven)) if len(proven) == 1 else "," if table.delimiter == ";" else "."
    return mark, "," if mark == "." and len(proven) < 2 else ".,"


def _is_code(cell: object) -> bool:
    return isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()) is not None
