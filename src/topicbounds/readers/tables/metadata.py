"""Metadata from a file or DataFrame: which column holds the ids, and how the rows are joined."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from topicbounds.core import joining
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import TABLE, Labels, holds_names, require_distinct
from topicbounds.core.metadata.parsing import as_text, as_texts, is_blank
from topicbounds.core.pairing import (
    find_ids,
    is_id_name,
    is_numbering,
    is_row_number_name,
    is_shuffled,
    share_found,
)
from topicbounds.readers.files import STATED_ENCODING, reading
from topicbounds.readers.tables.column_types import plain_ids, typed_frame
from topicbounds.readers.tables.table import Column, Table
from topicbounds.store.sources import source_of

_Source: TypeAlias = str | Path | pd.DataFrame
Metadata: TypeAlias = _Source | Sequence[_Source] | None
Keys: TypeAlias = str | Sequence[str]
ID, TEXT = "id", "text"  # columns of a table of codes


@dataclass(frozen=True, eq=False)
class Codes:
    """Marks a table of hand codes among the metadata. A document that it lacks is not coded."""

    source: _Source
    columns: set[str]  # that coded() names


def attach(
    labels: Labels, metadata: Any, id_column: str | None, join: Keys = (), *, required: bool = True
) -> Labels:
    """Join one table, or several in turn, to the documents. Tables of `Codes` come after the rest.

    The last table joins on the columns ``join``, if there are any. ``id_column`` must be in the
    first table if it is ``required``; elsewhere it gives way to the first column where absent.
    """
    keys, (tables, codes) = listed(join), set_apart(metadata)
    if keys and not tables:
        raise InputError(f"There is no table to join on {listing(keys)}.", see="--metadata")
    for number, source in enumerate(tables, 1):
        last, first = number == len(tables), number == 1
        labels = _attach(labels, source, id_column, keys * last, required and first)
    return _with_codes(labels, codes, id_column) if codes else labels


def listed(given: Any) -> list[Any]:
    """One table or name, several, or None, as a list."""
    several = given if isinstance(given, list | tuple) else [given]
    return [each for each in several if each is not None]


def set_apart(metadata: Any) -> tuple[list[Any], list[Codes]]:
    codes = [each for each in listed(metadata) if isinstance(each, Codes)]
    return [each for each in listed(metadata) if not isinstance(each, Codes)], codes


def _attach(
    labels: Labels, source: Any, id_column: str | None, keys: list[str], required: bool = True
) -> Labels:
    """Join it and record it as a source. Pieces of texts have a row each, or one a whole text."""
    if not isinstance(source, _Source):
        raise InputError(f"Metadata is a path or a DataFrame, not a {type(source).__name__}.")
    try:
        with reading(source):
            joined = _joined(labels, source, id_column, keys, required)
    except InputError:
        if not labels.is_split:
            raise
        return by_wholes(labels, lambda wholes: _attach(wholes, source, id_column, keys, required))
    changed = _changed_columns(labels, joined)
    keys = next((list(joined.joined_on[x]) for x in changed if x in joined.joined_on), keys)
    encoding = STATED_ENCODING.get()
    record = source_of(TABLE, source, id_column=id_column, join=keys, encoding=encoding)
    record = replace(record, replaces=any(name in labels.metadata for name in changed))
    return replace(joined, sources=(*joined.sources, record))


def _changed_columns(before: Labels, after: Labels) -> list[str]:
    """Those that are new, or have other values. Both have the same documents in one order."""
    old, new = (each.metadata.reset_index(drop=True) for each in (before, after))
    return [name for name in new.columns if name not in old or not old[name].equals(new[name])]


def _joined(
    labels: Labels, source: _Source, id_column: str | None, keys: list[str], required: bool
) -> Labels:
    table, in_memory = Table(source), isinstance(source, pd.DataFrame)
    id_column = id_column if required or id_column in (*table.header, *table.aliases) else None
    stated = id_column is not None
    if isinstance(source, pd.DataFrame):
        frame = joining.indexed(source, id_column, labels)
    else:
        frame = joining.indexed(_with_ids(table, id_column, labels), None, labels)
        labels = labels.noting(*table.notes)
    if keys := keys or joining.shared_key(labels, frame):
        return joining.join_groups(labels, frame, keys)
    positional = _by_position(labels, frame.index, stated, in_memory)
    if positional and not in_memory and is_row_number_name(table.header[0]):
        _require_order(as_texts(frame.iloc[:, 0]))
    joined = joining.join_rows(replace(labels, positional=positional), frame, stated=stated)
    for name in filter(is_id_name, labels.metadata.columns.intersection(frame.columns)):
        own, theirs = as_texts(labels.metadata[name]), as_texts(joined.metadata[name])
        if positional and any(a and a != b for a, b in zip(own, theirs, strict=True)):
            raise InputError(
                f"The documents' column {name!r} has blanks or repeats, so it gives no ids, and "
                "row by row it differs from this table's. Give each document its own id, or name "
                "another column of ids.",
                see="--id",
            )
    return joined


def _by_position(labels: Labels, index: pd.Index, stated: bool, in_memory: bool) -> bool:
    """Row numbers are not ids, unless a named column of the metadata holds just those numbers."""
    ids, numbers = list(index), labels.with_dropped
    unnamed = not stated and is_row_number_name(index.name)
    if not labels.positional:
        if unnamed and is_numbering(ids) and set(numbers) == set(ids[: len(numbers)]) != set(ids):
            raise InputError(
                f"There are {len(numbers):,} numbered documents but {len(ids):,} metadata rows "
                "with only row numbers, which do not show which rows lack a document. Give one "
                "row a document, or a named column of ids."
            )
        return False
    if "0" in numbers:  # we may have numbered them, so only a column called id can mean these
        by_id = (stated or is_id_name(index.name)) and set(ids) == set(numbers)
        if by_id and in_memory and not stated:  # the counts often follow a sorted frame
            _require_order(ids)
        return not by_id
    same = share_found(labels.documents, ids) == share_found(ids, numbers) == 1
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
    rows, columns = [cells for _, cells in table.rows()], table.columns
    if id_column is None:
        likely, names = [each.at for each in table.export_ids], partial(table.names, rows)
        at = joining.place_of_ids(labels, table.header, lambda at: names(columns[at]), likely)
        column = columns[at]
    else:
        column = table.column(id_column, "--id")
    ids = pd.Index(plain_ids(table.names(rows, column)), dtype=object, name=column.name or None)
    return typed_frame(table, rows, columns, column).set_axis(ids)


def by_wholes(labels: Labels, change: Callable[[Labels], Labels]) -> Labels:
    """Join a table to the texts as they were before splitting, and give each piece its row."""
    if not (labels.is_split and (texts := labels.text_source)):
        return change(labels)
    rows, names = pd.factorize(pd.Index(wholes_of(labels.documents)))
    before = replace(
        labels,
        documents=tuple(names),
        dropped=tuple(x for x in dict.fromkeys(wholes_of(labels.dropped)) if x not in names),
        metadata=labels.metadata.loc[~pd.Index(rows).duplicated()].set_axis(list(names)),
        positional=texts.numbered,
        sources=(),
    )
    after = change(before)
    new = after.metadata[_changed_columns(before, after)].iloc[rows]
    sources = (*labels.sources, *(replace(each, of_wholes=True) for each in after.sources))
    labels = joining.with_columns(labels, new, {})
    return replace(labels, notes=after.notes, joined_on=after.joined_on, sources=sources)


def wholes_of(pieces: Iterable[str]) -> list[str]:
    return [each.rpartition("#")[0] for each in pieces]


def mark_codes(metadata: Any, coded: Sequence[Sequence[str]], id_column: str | None = None) -> Any:
    """Mark the tables with ids and a column of codes. ``coded`` has each coded()'s columns."""
    tables, keys = listed(metadata), set[str]()
    signs = {TEXT, *(columns[0] for columns in coded)}  # ours has texts, if the formula misnames it
    for at, source in reversed(list(enumerate(tables if coded else ()))):
        if isinstance(source, pd.DataFrame) and holds_names(source.index) and ID not in source:
            source = source.rename_axis(source.index.name or ID)
        if isinstance(source, _Source):
            with reading(source):
                ids = ids_of_codes(table := Table(source), id_column)
            if ids and (names := set(table.header) - {ids.name}) & signs and not names & keys:
                tables[at] = Codes(source, {name for columns in coded for name in columns})
            else:
                keys |= set(table.header)  # it may join on a column of an earlier table
    return tables if set_apart(tables)[1] else metadata


def ids_of_codes(table: Table, id_column: str | None = None) -> Column | None:
    named = [each for each in table.columns if each.name == (id_column or ID)]
    return next(iter(named or (each for each in table.columns if is_id_name(each.name))), None)


def coded_documents(ids: list[str], labels: Labels) -> list[str]:
    """The document, dropped or not, that each row of a table of codes is for."""
    places = find_ids(ids, names := labels.with_dropped)
    if unknown := [x or "(blank)" for x, place in zip(ids, places, strict=True) if place < 0]:
        raise InputError(
            f"These ids are of no document: {listing(unknown)}. A spreadsheet may have changed "
            "them; put them back, or remove their rows."
        )
    require_distinct("coded document", ids)
    return [names[place] for place in places]


def _with_codes(labels: Labels, tables: list[Codes], id_column: str | None) -> Labels:
    given: dict[str, pd.Series] = {}
    for codes in tables:
        with reading(codes.source):
            table = Table(codes.source)
            rows, column = [cells for _, cells in table.rows()], ids_of_codes(table, id_column)
            assert column
            ids = table.names(rows, column)
            if len(ids) >= len(labels.documents) or (
                ids and not share_found(ids, labels.with_dropped)
            ):
                labels = _attach(labels, codes.source, id_column, [])  # it is ordinary metadata
                continue
            new = codes.columns | set(table.header) - {"", TEXT, *labels.metadata}
            columns = [table.column(x) for x in table.header if x in new and x != column.name]
            frame = typed_frame(table, rows, columns)
            frame = frame.set_axis(coded_documents(ids, labels)).reindex(list(labels.documents))
            for name in frame:
                given[name] = _merged(given[name], frame[name]) if name in given else frame[name]
        if labels.positional:
            first = labels.documents[0]
            table.note(f"The ids in {table.name} were taken as row numbers from {first}.")
        labels = labels.noting(*table.notes)
    return replace(labels, metadata=labels.metadata.assign(**given))


def _merged(earlier: pd.Series, values: pd.Series) -> pd.Series:
    """Batches may be in several files, as long as they agree where they overlap."""
    pairs = zip(values.index, earlier, values, strict=True)
    both = ((name, x, y) for name, x, y in pairs if not (is_blank(x) or is_blank(y)))
    if differing := [name for name, x, y in both if as_text(x).lower() != as_text(y).lower()]:
        raise InputError(
            f"An earlier table has another {values.name!r} for {listing(differing)}. Keep one."
        )
    return earlier.astype(object).where(earlier.notna(), values.astype(object))
