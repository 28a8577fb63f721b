"""Join a table of metadata to documents: by id, by position, or many documents to one row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.labels import Labels, require_distinct, with_ids
from topicbounds.core.metadata.columns import ALIASES
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.pairing import find_ids, numbering


def join_metadata(labels: Labels, table: pd.DataFrame | None, id_column: str | None) -> Labels:
    """Attach a table with a row for each document: by id, or by position where they have none.

    The ids are in ``id_column``, or else in the table's index if that holds names, or else in its
    first column. Documents without ids take theirs from ``id_column``.
    """
    if table is None:
        return labels
    require_table(table)
    if labels.positional:
        return _join_by_position(labels, table, id_column)
    ids = metadata_ids(table, id_column, labels.documents)
    rows = find_ids(labels.documents, ids)
    if max(rows) < 0:
        _explain_no_match(labels, table, ids)
    try:
        require_distinct("metadata id", [each for each in ids if each])
    except InputError as error:
        name = id_column or table.index.name or next(iter(table.columns), "")
        raise InputError(
            f"{error} If {name!r} holds no ids, name the column that does.", see="--id"
        ) from None
    if missing := [each for each, row in zip(labels.documents, rows, strict=True) if row < 0]:
        guess = table.index.name or next(iter(table.columns), "")
        other = (
            "" if id_column else f", or name the column that holds the ids if {guess!r} does not"
        )
        if max(rows) < 0 and len(ids) < len(rows):
            other += ". If each row is for many documents, first give a table of their groups"
        raise InputError(
            f"The metadata has no row for {listing(missing)}; its ids are {listing(ids, 3)}. Add "
            f"the rows{other}.",
            see="" if id_column else "--id",
        )
    known = {*rows, *find_ids(labels.dropped, ids)}
    return _with_rows(labels, table, rows).noting(
        *_spelling_notes(labels.documents, ids, rows), *_extra_notes(ids, known)
    )


def join_groups(labels: Labels, table: pd.DataFrame, keys: Sequence[str]) -> Labels:
    """Give each document the row that agrees with its metadata in the columns ``keys``."""
    table = with_index_as_column(table)
    for holder, frame in (("This table has", table), ("The documents have", labels.metadata)):
        if absent := [key for key in keys if key not in frame.columns]:
            hint = suggestion(absent[0], frame.columns)
            if frame.columns.empty:
                hint = "Give a table with that column and a row for each document first."
            raise InputError(f"{holder} no column {absent[0]!r} to join on. {hint}", see="--join")
    offered = [_texts(table[key]) for key in keys]
    wanted = [_respelled(_texts(labels.metadata[k]), o) for k, o in zip(keys, offered, strict=True)]
    names, needed = _compound(offered), _compound(wanted)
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
    if blank := [name for name, row in zip(labels.documents, rows, strict=True) if row < 0]:
        notes.append(
            f"These have no {listing(keys)}, so their values are missing: {listing(blank)}."
        )
    joined = replace(
        labels,
        metadata=columns.set_axis(list(labels.documents)),
        joined_on={**labels.joined_on, **{str(name): list(keys) for name in columns}},
    )
    return joined.noting(*notes, *_extra_notes(names, set(rows)))


def shared_key(labels: Labels, table: pd.DataFrame, id_column: str | None) -> list[str]:
    """The table's id column, if it names groups that the documents' own column of that name has."""
    if (key := id_name(table, id_column)) not in labels.metadata.columns:
        return []
    ids = metadata_ids(table, key, ())
    by_id = not labels.positional and -1 not in find_ids(labels.documents, ids)
    filled = [each for each in ids if each]
    distinct = len(set(filled)) == len(filled)
    groups = list(dict.fromkeys(_texts(labels.metadata[key])))
    by_position = labels.positional and len(table) == len(labels.documents) + len(labels.dropped)
    found = [row >= 0 for row in find_ids(groups, ids)]
    matches = distinct and all(found) if by_position else any(found)
    return [str(key)] if matches and not by_id else []


def beside(own: pd.DataFrame, joined: Labels) -> Labels:
    """Put back the columns that the documents had before a join. Those of the join win."""
    if own.columns.empty:
        return joined
    own, new = own.set_axis(list(joined.documents)), joined.metadata
    shared = [name for name in own.columns if name in new.columns]
    joined = replace(joined, metadata=pd.concat([own.drop(columns=shared), new], axis=1))
    if aliases := own.attrs.get(ALIASES, {}) | new.attrs.get(ALIASES, {}):
        joined.metadata.attrs[ALIASES] = aliases
    if differing := [name for name in shared if _texts(own[name]) != _texts(new[name])]:
        return joined.noting(f"The metadata's columns replace earlier ones: {listing(differing)}.")
    return joined


def require_table(table: object) -> None:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The metadata must be a DataFrame, not a {type(table).__name__}.")
    if not len(table):
        raise InputError("The metadata has no rows. Give a row for each document.")
    require_distinct("metadata column", [str(name) for name in table.columns])


def metadata_ids(table: pd.DataFrame, id_column: str | None, wanted: Sequence[str]) -> list[str]:
    """The ids of a table's rows, as text."""
    index = _texts(table.index)
    if id_column is not None:
        if id_column == table.index.name:
            return index
        if id_column not in table.columns:
            raise InputError(
                f"The metadata has no column {id_column!r}. {suggestion(id_column, table.columns)}"
            )
        return _texts(table[id_column])
    if table.index.name is not None or table.index.dtype.kind not in "iu" or table.columns.empty:
        return index
    # Sorting or filtering leaves old row numbers in the index; those are not ids.
    first = _texts(table.iloc[:, 0])
    row_numbers = table.index.equals(pd.RangeIndex(len(table)))
    mostly_found = 2 * sum(row >= 0 for row in find_ids(wanted, first)) > len(wanted)
    return first if row_numbers or mostly_found or not set(wanted) <= set(index) else index


def id_name(table: pd.DataFrame, id_column: str | None) -> Any:
    """The name of the table's ids, which is None if they are an index of text that has none."""
    in_index = table.index.dtype.kind not in "iu"
    return id_column or table.index.name or (None if in_index else next(iter(table.columns), None))


def input_rows(labels: Labels) -> dict[str, int]:
    """For documents that have only row numbers, the row of each from 0, dropped ones included."""
    names = [*labels.documents, *labels.dropped]
    return dict(zip(names, numbering(names) or range(len(names)), strict=True))


def with_index_as_column(table: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(names) if names else table


def _join_by_position(labels: Labels, table: pd.DataFrame, id_column: str | None) -> Labels:
    rows = input_rows(labels)
    if len(table) != len(rows):
        sizes = f"There are {len(rows):,} documents but {len(table):,} metadata rows."
        if len(table) == len(labels.terms):
            raise InputError(
                f"{sizes} If the documents are in the columns, transpose.", see="--transpose"
            )
        _suggest_groups(labels, table)
        dropped = (
            " Remove the rows of any empty documents that a fit dropped; for MALLET, whose state "
            "omits empty last documents, give the doc-topics file too."
        )
        raise InputError(
            f"{sizes} With only row numbers they are joined by position, so give one row a "
            "document, or give the documents a column called id."
            + dropped
            * (len(table) > len(rows))
        )
    order = [rows[each] for each in labels.documents]
    if id_column is not None:
        labels = with_ids(labels, metadata_ids(table, id_column, ()), rows)
    joined = _with_rows(labels, table, order)
    return joined.noting("The documents have no ids: metadata was joined by position.")


def _with_rows(labels: Labels, table: pd.DataFrame, rows: list[int]) -> Labels:
    chosen = with_index_as_column(table).iloc[rows]
    joined_on = {name: keys for name, keys in labels.joined_on.items() if name not in chosen}
    return replace(labels, metadata=chosen.set_axis(list(labels.documents)), joined_on=joined_on)


def _explain_no_match(labels: Labels, table: pd.DataFrame, ids: Sequence[str]) -> None:
    for name, column in table.items():
        if -1 not in find_ids(labels.documents, _texts(column)):
            raise InputError(f"The ids seem to be in column {name!r}. Name it.", see="--id")
    if 2 * sum(row >= 0 for row in find_ids(labels.terms, ids)) > len(labels.terms):
        raise InputError(
            f"The metadata's ids ({listing(ids, 3)}) name the columns of the counts, not their "
            "rows. If the documents are in the columns, transpose.",
            see="--transpose",
        )
    _suggest_groups(labels, table)


def _suggest_groups(labels: Labels, table: pd.DataFrame) -> None:
    """A short table with a column that the documents have too may be one of groups."""
    own = {str(name).casefold(): name for name in labels.metadata.columns}
    shared = [name for name in table.columns if str(name).casefold() in own]
    if shared and len(table) < len(labels.documents):
        name = own[str(shared[0]).casefold()]
        raise InputError(
            f"There are {len(labels.documents):,} documents but {len(table):,} rows. If each row "
            f"is for many documents, name the columns to join on, such as {name!r}, spelled alike "
            "in both tables.",
            see="--join",
        )


def _spelling_notes(documents: Sequence[str], ids: Sequence[str], rows: list[int]) -> list[str]:
    for document, row in zip(documents, rows, strict=True):
        if ids[row] != document:
            return [f"Ids are spelled differently in the metadata: {ids[row]!r} is {document!r}."]
    return []


def _extra_notes(ids: Sequence[str], used: set[int]) -> list[str]:
    extra = [each or "(blank)" for row, each in enumerate(ids) if row not in used]
    return [f"Metadata rows without a document were ignored: {listing(extra)}."] * bool(extra)


def _respelled(wanted: list[str], offered: list[str]) -> list[str]:
    """The wanted values as the table spells them, where it has them."""
    left, right = (list(dict.fromkeys(filter(None, each))) for each in (wanted, offered))
    found = zip(left, find_ids(left, right), strict=True)
    spellings = {each: right[at] for each, at in found if at >= 0}
    return [spellings.get(each, each) for each in wanted]


def _compound(columns: list[list[str]]) -> list[str]:
    """One name for each row's values, which is blank if any of them is."""
    return [" | ".join(row) if all(row) else "" for row in zip(*columns, strict=True)]


def _texts(cells: pd.Series | pd.Index) -> list[str]:
    return [as_text(each) for each in cells]
