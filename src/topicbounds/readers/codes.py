"""Tables of codes, which have rows for only some documents, and further batches for them."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, require_distinct
from topicbounds.core.metadata.parsing import as_text, is_blank, is_id_name
from topicbounds.core.output import creating
from topicbounds.core.pairing import find_ids
from topicbounds.core.spreadsheet import escape
from topicbounds.readers.files import encoding_of, reading
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import typed_frame
from topicbounds.readers.tables.table import Table

ID, CODE, TEXT = "id", "code", "text"
LONGEST_CELL = 32_000  # characters; a spreadsheet breaks a longer one over several rows
Columns = Sequence[Sequence[str]]  # of each coded(), with that of the codes first


def set_apart(tables: Any, coded: Columns, id_column: str | None = None) -> tuple[list, list]:
    """The other tables, and those that have ids and a column of codes."""
    others, found, keys = list[Any](), list[Any](), set[str]()
    given = tables if isinstance(tables, list | tuple) else [tables] * (tables is not None)
    for each in reversed(given):
        is_codes = False
        if coded and isinstance(each, str | Path | pd.DataFrame):
            with reading(each):
                table = _table(each)
            if (at := _id_at(table, id_column)) is not None:
                # One that we wrote is known by its texts, should the formula misname its codes.
                names = set(table.header) - {table.header[at]}
                is_codes = bool(names & {TEXT, *(x[0] for x in coded)}) and not names & keys
            keys |= set() if is_codes else set(table.header)  # a later table may join on these
        (found if is_codes else others).insert(0, each)
    return others, found


def with_codes(
    labels: Labels, tables: list, coded: Columns, id_column: str | None = None
) -> Labels:
    """Join tables of codes by id. A document that they lack is not coded."""
    given: dict[str, pd.Series] = {}
    for source in tables:
        with reading(source):
            table = _table(source)
            rows, at = [cells for _, cells in table.rows()], _id_at(table, id_column) or 0
            places = _places([table.name_in(row[at]) for row in rows], labels)
        if len(rows) >= len(labels.documents) or max(places, default=0) < 0:
            labels = restore_columns(labels, source, id_column)  # it is ordinary metadata
            continue
        with reading(source):
            _require_known(table, at, rows, places)
            kept = [
                (x, row) for x, row in zip(places, rows, strict=True) if x < len(labels.documents)
            ]
            wanted = {x for x in table.header if x and x != TEXT and x not in labels.metadata}
            wanted = (wanted | {name for names in coded for name in names}) - {table.header[at]}
            cells = {table.position(x, ""): x for x in table.header if x in wanted}
            frame = typed_frame(table, {x: [row[x] for _, row in kept] for x in cells}, None)
            frame = frame.set_axis([labels.documents[x] for x, _ in kept])
            for name, values in frame.reindex(list(labels.documents)).items():
                given[str(name)] = _merged(given.get(str(name)), values)
        numbered = [
            f"The ids in {table.name} were taken as row numbers from {labels.documents[0]}."
        ]
        labels = labels.noting(*table.notes, *numbered * labels.positional)
    metadata = labels.metadata.reindex(list(labels.documents)) if given else labels.metadata
    return replace(labels, metadata=metadata.assign(**given))


def listed_in(path: Path, labels: Labels) -> set[str]:
    """The documents in an earlier batch."""
    with reading(path):
        table = Table(path)
        if not table.delimiter or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise InputError("A batch can only be added to a CSV file. Save the codes as one.")
        if (at := _id_at(table, None)) is None:
            raise InputError("This file exists, and has no column of ids. Choose another name.")
        rows = [cells for _, cells in table.rows()]
        if len(rows) >= len(labels.documents):
            raise InputError("This file has a row for every document, so none is left to draw.")
        places = _places([table.name_in(row[at]) for row in rows], labels)
        _require_known(table, at, rows, places)
    return {(*labels.documents, *labels.dropped)[each] for each in places}


def add_batch(path: Path, texts: Mapping[str, str]) -> None:
    """Write a new file, or add rows to one as it is laid out, with all its bytes as they were."""
    header, delimiter, encoding, before = (
        [ID, CODE, TEXT],
        ",",
        "utf-8",
        b"\xef\xbb\xbf",
    )  # for Excel
    lines = io.StringIO()
    if exists := path.exists():
        table, encoding, before = Table(path), encoding_of(path).lower(), path.read_bytes()
        header, delimiter, at = table.header, table.delimiter or ",", _id_at(table, None)
        header = [ID if x == at else name.casefold() for x, name in enumerate(header)]
        if TEXT not in header and any(texts.values()):
            raise InputError(f"{path} has no column {TEXT!r} for the texts. Add or rename one.")
        lines.write("\r\n" * (not before.decode(encoding, "replace").endswith(("\n", "\r"))))
    writer = csv.writer(lines, delimiter=delimiter)
    writer.writerows([header] * (not exists))
    for name, text in texts.items():
        cells = {ID: name, TEXT: text[:LONGEST_CELL] + " [cut]" * (len(text) > LONGEST_CELL)}
        writer.writerow(escape(cells.get(each, "").replace("\0", "")) for each in header)
    added = lines.getvalue().encode(encoding, "replace").removeprefix("".encode(encoding))
    with creating(path, replace=exists) as (partial,):
        partial.write_bytes(before + added)


def _table(source: Any) -> Table:
    if isinstance(source, pd.DataFrame) and ID not in source and source.index.name is None:
        source = source if source.index.dtype.kind in "iu" else source.rename_axis(ID)
    return Table(source)


def _id_at(table: Table, id_column: str | None) -> int | None:
    named = [at for at, name in enumerate(table.header) if name == (id_column or ID)]
    return next(iter(named or (at for at, x in enumerate(table.header) if is_id_name(x))), None)


def _places(ids: Sequence[str], labels: Labels) -> list[int]:
    return find_ids(ids, [*labels.documents, *labels.dropped])


def _require_known(table: Table, at: int, rows: Collection[list], places: Sequence[int]) -> None:
    ids = [table.name_in(row[at]) for row in rows]
    if unknown := [x or "(blank)" for x, place in zip(ids, places, strict=True) if place < 0]:
        raise InputError(
            f"These ids are of no document: {listing(unknown)}. A spreadsheet may have changed "
            "them; put them back, or remove their rows."
        )
    require_distinct("coded document", ids)


def _merged(earlier: pd.Series | None, values: pd.Series) -> pd.Series:
    """Batches may be in several files, as long as they agree where they overlap."""
    if earlier is None:
        return values
    pairs = zip(values.index, earlier, values, strict=True)
    both = ((name, x, y) for name, x, y in pairs if not (is_blank(x) or is_blank(y)))
    if differing := [name for name, x, y in both if as_text(x).lower() != as_text(y).lower()]:
        raise InputError(
            f"An earlier table has another {values.name!r} for {listing(differing)}. Keep one."
        )
    return earlier.astype(object).where(earlier.notna(), values.astype(object))
