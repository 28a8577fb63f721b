"""Join a table of metadata to documents: by id, by position, or many documents to one row."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, not_transposed, suggestion
from topicbounds.core.labels import Labels, holds_names, index_ids, require_distinct, with_ids
from topicbounds.core.metadata.columns import ALIASES
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.pairing import (
    find_ids,
    is_id_name,
    is_numbering,
    is_row_number_name,
    share_found,
)

BY_POSITION = "The documents have no ids: metadata was joined by position."


def join_metadata(labels: Labels, table: pd.DataFrame | None, id_column: str | None) -> Labels:
    """Attach a table with a row for each document. Those without ids take ``id_column``'s."""
    if table is None:
        return labels
    return join_rows(labels, indexed(table, id_column, labels), stated=id_column is not None)


def indexed(table: pd.DataFrame, id_column: str | None, labels: Labels) -> pd.DataFrame:
    """The table as the joins below take it: its index holds its ids as text, under their name."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The metadata must be a DataFrame, not a {type(table).__name__}.")
    if not len(table):
        raise InputError("The metadata has no rows. Give a row for each document.")
    require_distinct("metadata column", map(str, table.columns))
    if id_column not in (None, table.index.name):
        if id_column not in table.columns:
            hint = suggestion(str(id_column), table.columns)
            raise InputError(f"The metadata has no column {id_column!r}. {hint}")
        ids: Any = table[id_column]
    elif holds_names(table.index) or table.columns.empty:
        ids = table.index
    else:
        header, wanted = list(table.columns), labels.documents
        searched = header[:1] if labels.positional else header  # the counts often follow the frame
        ids = table[header[place_of_ids(labels, searched, lambda at: as_texts(table[header[at]]))]]
        # Sorting or filtering leaves old row numbers in the index, so it is the last resort.
        in_index = index_ids(table) is not None and set(wanted) <= set(as_texts(table.index))
        if in_index and share_found(wanted, as_texts(ids)) <= 1 / 2:
            ids = table.index.rename(ids.name)
        elif in_index and len(table) == len(labels.with_dropped):
            rows = find_ids(wanted, as_texts(table.index))  # in order, if both come from one frame
            if rows == sorted(rows) and rows != find_ids(wanted, as_texts(ids)):
                raise InputError(
                    "The documents' ids match the metadata's index, and other rows of its column "
                    f"{ids.name!r}. Name that column as the ids, or give the index a name."
                )
    if names := [x for x in table.index.names if x is not None and x not in table.columns]:
        table = table.reset_index(names)
    return table.set_axis(pd.Index(as_texts(ids), dtype=object, name=ids.name))


def place_of_ids(
    labels: Labels, header: list[str], cells: Callable[[int], list[str]], likely: Sequence[int] = ()
) -> int:
    """The first column, unless it has only row numbers or lacks ids, and another has them."""

    def found(at: int) -> float:
        return share_found(labels.documents, cells(at))

    first = cells(0)
    numbers = is_row_number_name(header[0]) and all(each.isdecimal() for each in first)
    numbers = numbers and (labels.positional or is_numbering(first) or found(0) < 1)
    if numbers and header[1:] and (found(1) > 1 / 2 or header[1] in labels.metadata):
        return 1
    named = [*likely, *(at for at, name in enumerate(header) if at and is_id_name(name))]
    if labels.positional:  # only a column called id can mean the documents' row numbers
        whole = len(first) == len(labels.with_dropped)
        named = [at for at in named if whole and header[at] == "id"]
    if not named or (found(0) == 1 and not (numbers or labels.positional)):
        return 0
    return next((at for at in named if found(at) == 1), 0)


def join_rows(labels: Labels, table: pd.DataFrame, *, stated: bool) -> Labels:
    """Give each document its own row. ``stated`` says that the user named the column of ids."""
    if labels.positional:
        rows, notes = _rows_by_position(labels, table), [BY_POSITION]
        labels = with_ids(labels, table.index) if stated else labels
    else:
        rows, notes = _rows_by_id(labels, table, stated)
    return with_columns(labels.noting(*notes), table.iloc[rows], {})


def _rows_by_position(labels: Labels, table: pd.DataFrame) -> list[int]:
    rows = labels.input_rows
    if len(table) == len(rows):
        return [rows[each] for each in labels.documents]
    sizes = f"There are {len(rows):,} documents but {len(table):,} metadata rows."
    if len(table) == len(labels.terms):
        raise not_transposed(sizes)
    _suggest_groups(labels, table)
    dropped = (len(table) > len(rows)) * (
        " Remove the rows of any empty documents that a fit dropped; for MALLET, whose state "
        "omits empty last documents, give the doc-topics file too."
    )
    raise InputError(
        f"{sizes} With only row numbers they are joined by position, so give one row a "
        f"document, or give the documents a column called id.{dropped}"
    )


def _rows_by_id(labels: Labels, table: pd.DataFrame, stated: bool) -> tuple[list[int], list[str]]:
    ids, name = list(table.index), table.index.name or next(iter(table.columns), "")
    rows = find_ids(labels.documents, ids)
    if max(rows) < 0:
        for each, column in table.items():
            if share_found(labels.documents, as_texts(column)) == 1:
                advice = "Name it, or put it first."
                raise InputError(f"The ids seem to be in column {each!r}. {advice}", see="--id")
        if labels.terms and share_found(labels.terms, ids) > 1 / 2:
            some = listing(ids, 3)
            raise not_transposed(f"The metadata's ids ({some}) name the columns of the counts.")
        _suggest_groups(labels, table)
    other = f" If {name!r} holds no ids, name the column that does, or put it first."
    require_distinct("metadata id", filter(None, ids), other, see="--id")
    pairs = list(zip(labels.documents, rows, strict=True))
    if missing := [document for document, row in pairs if row < 0]:
        advice = "" if stated else other
        if max(rows) < 0 and len(ids) < len(rows):
            advice += " If each row is for many documents, first give a table of their groups."
        raise InputError(
            f"The metadata has no row for {listing(missing)}; its ids are {listing(ids, 3)}. Add "
            f"the rows.{advice}",
            see="" if stated else "--id",
        )
    respelled = (f"{ids[row]!r} is {document!r}" for document, row in pairs if ids[row] != document)
    notes = [f"Ids are spelled differently in the metadata: {x}." for x in islice(respelled, 1)]
    return rows, notes + _extra_notes(ids, {*rows, *find_ids(labels.dropped, ids)})


def join_groups(labels: Labels, table: pd.DataFrame, keys: Sequence[str]) -> Labels:
    """Give each document the row that agrees with its metadata in the columns ``keys``."""
    for holder, frame in (("This table has", table), ("The documents have", labels.metadata)):
        if absent := [key for key in keys if key not in frame.columns]:
            hint = suggestion(absent[0], frame.columns)
            if frame.columns.empty:
                hint = "Give a table with that column and a row for each document first."
            raise InputError(f"{holder} no column {absent[0]!r} to join on. {hint}", see="--join")
    names = _compound([as_texts(table[key]) for key in keys])
    needed = _compound([_respelled(labels.metadata[key], table[key]) for key in keys])
    if repeated := [name for name, times in Counter(names).items() if name and times > 1]:
        raise InputError(
            f"In {listing(keys)}, these repeat: {listing(repeated)}. Give each one row, or join on "
            "more columns.",
            see="--join",
        )
    places = {name: row for row, name in enumerate(names) if name}
    if missing := [name for name in dict.fromkeys(needed) if name and name not in places]:
        raise InputError(
            f"In {listing(keys)}, there is no row for {listing(missing)}; there are rows for "
            f"{listing(names, 3)}. Add the rows."
        )
    rows = [places.get(name, -1) for name in needed]
    columns = table.drop(columns=list(keys)).reset_index(drop=True).reindex(rows)
    notes = [f"Each document took the metadata row with its {listing(keys)}."]
    if blank := listing(name for name, row in zip(labels.documents, rows, strict=True) if row < 0):
        notes.append(f"These have no {listing(keys)}, so their values are missing: {blank}.")
    labels = labels.noting(*notes, *_extra_notes(names, set(rows)))
    return with_columns(labels, columns, {str(name): list(keys) for name in columns})


def shared_key(labels: Labels, table: pd.DataFrame) -> list[str]:
    """The table's id column, if it names groups that the documents' own column of that name has."""
    if (key := table.index.name) not in labels.metadata.columns:
        return []
    ids, groups = as_texts(table[key]), list(dict.fromkeys(as_texts(labels.metadata[key])))
    if not labels.positional and share_found(labels.documents, ids) == 1:
        return []
    if labels.positional and len(table) == len(labels.with_dropped):  # position would serve too
        filled = list(filter(None, ids))
        return [str(key)] * (len(set(filled)) == len(filled) and share_found(groups, ids) == 1)
    return [str(key)] * (share_found(groups, ids) > 0)


def with_columns(labels: Labels, new: pd.DataFrame, keys: Mapping[str, Sequence[str]]) -> Labels:
    """Add columns, a row a document, over any so named. ``keys`` join those of a group table."""
    own, new = labels.metadata, new.set_axis(list(labels.documents))
    shared = [name for name in own.columns if name in new.columns]
    if differing := [name for name in shared if as_texts(own[name]) != as_texts(new[name])]:
        note = f"The metadata's columns replace earlier ones: {listing(differing)}."
        labels = labels.noting(note)
    metadata = pd.concat([own.drop(columns=shared).set_axis(new.index), new], axis=1)
    metadata.attrs = own.attrs | new.attrs
    if aliases := own.attrs.get(ALIASES, {}) | new.attrs.get(ALIASES, {}):
        metadata.attrs[ALIASES] = aliases
    kept = {name: each for name, each in labels.joined_on.items() if name not in shared}
    return replace(labels, metadata=metadata, joined_on={**kept, **keys})


def with_further_columns(labels: Labels, other: Labels, rows: Array | slice) -> Labels:
    """Add the columns that only ``other`` has. The documents are in these of its rows."""
    further = other.metadata.drop(columns=labels.metadata.columns, errors="ignore")
    keys = {name: each for name, each in other.joined_on.items() if name in further}
    return with_columns(labels, further.iloc[rows], keys)


def _suggest_groups(labels: Labels, table: pd.DataFrame) -> None:
    """A short table with a column that the documents have too may be one of groups."""
    own = {str(name).casefold(): name for name in labels.metadata.columns}
    shared = [own[name] for name in (str(x).casefold() for x in table) if name in own]
    if shared and len(table) < len(labels.documents):
        raise InputError(
            f"There are {len(labels.documents):,} documents but {len(table):,} rows. If each row "
            f"is for many documents, name the columns to join on, such as {shared[0]!r}, spelled "
            "alike in both tables.",
            see="--join",
        )


def _extra_notes(ids: Sequence[str], used: set[int]) -> list[str]:
    extra = [each or "(blank)" for row, each in enumerate(ids) if row not in used]
    return [f"Metadata rows without a document were ignored: {listing(extra)}."] * bool(extra)


def _respelled(wanted: pd.Series, offered: pd.Series) -> list[str]:
    """The wanted values as the table spells them, where it has them."""
    left, right = (list(dict.fromkeys(filter(None, as_texts(each)))) for each in (wanted, offered))
    found = zip(left, find_ids(left, right), strict=True)
    spellings = {each: right[at] for each, at in found if at >= 0}
    return [spellings.get(each, each) for each in as_texts(wanted)]


def _compound(columns: list[list[str]]) -> list[str]:
    """One name for each row's values, which is blank if any of them is."""
    return [" | ".join(row) if all(row) else "" for row in zip(*columns, strict=True)]
