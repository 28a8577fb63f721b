"""Draw documents at random, for a person to code in a spreadsheet."""

import csv
import hashlib
import io
from pathlib import Path

from topicbounds.core.errors import InputError, require_count
from topicbounds.core.labels import Labels
from topicbounds.core.output import creating, escape
from topicbounds.readers.files import encoding_of, reading
from topicbounds.readers.tables.metadata import ID, TEXT, coded_documents, ids_of_codes
from topicbounds.readers.tables.table import Table
from topicbounds.readers.texts import texts_of
from topicbounds.store.sources import locate_texts

LONGEST_CELL = 32_000  # characters; a spreadsheet breaks a longer one over several rows
_NEW_FILE = f"\ufeff{ID},code,{TEXT}\r\n"  # the first mark tells Excel that it is Unicode


def draw_to_code(
    labels: Labels, count: int, out: Path, texts: Path | None
) -> tuple[int, int, bool]:
    """Add a batch to ``out``. Return its size, that of the earlier ones, and whether it has texts.

    The order depends on the ids alone, so that every fit of a corpus draws the same documents, and
    the top of the file is a random sample however far the coding has got.
    """
    require_count("The number of documents to code", count)
    if out.suffix.lower() != ".csv" and not out.exists():
        raise InputError(f"The documents are written as CSV. Name the file {out.stem}.csv.")
    with reading(out):
        table = Table(out) if out.exists() else None
        earlier = _listed_in(table, labels) if table else set()
    left = (each for each in labels.documents if each not in earlier)
    drawn = sorted(left, key=lambda x: hashlib.sha256(x.encode(errors="replace")).digest())[:count]
    place = locate_texts(labels, texts, see="--texts")
    found = texts_of(place.path, drawn, **place.options) if place.path else dict.fromkeys(drawn, "")
    _add_batch(out, table, found)
    return len(drawn), len(earlier), any(found.values())


def _listed_in(table: Table, labels: Labels) -> set[str]:
    if not table.delimiter or not table.name.lower().endswith((".csv", ".tsv", ".txt")):
        raise InputError("A batch can only be added to a CSV file. Save the codes as one.")
    if not (column := ids_of_codes(table)):
        raise InputError("This file exists, and has no column of ids. Choose another name.")
    ids = table.names((cells for _, cells in table.rows()), column)
    if len(ids) >= len(labels.documents):
        raise InputError("This file has a row for every document, so none is left to draw.")
    return set(coded_documents(ids, labels))


def _add_batch(path: Path, table: Table | None, texts: dict[str, str]) -> None:
    """Write a new file, or add rows to one as it is laid out, with all its bytes as they were."""
    header, delimiter, encoding, before = [ID, "code", TEXT], ",", "utf-8", _NEW_FILE.encode()
    if table:
        header = [ID if x is ids_of_codes(table) else x.name.casefold() for x in table.columns]
        delimiter, encoding, before = str(table.delimiter), encoding_of(path), path.read_bytes()
    if TEXT not in header and any(texts.values()):
        raise InputError(f"{path} has no column {TEXT!r} for the texts. Add or rename one.")
    writer = csv.writer(lines := io.StringIO(), delimiter=delimiter)
    lines.write("\r\n" * (not before.decode(encoding, "replace").endswith(("\n", "\r"))))
    for name, text in texts.items():
        cells = {ID: name, TEXT: text[:LONGEST_CELL] + " [cut]" * (len(text) > LONGEST_CELL)}
        writer.writerow(escape(cells.get(each, "").replace("\0", "")) for each in header)
    added = lines.getvalue().encode(encoding, "replace").removeprefix("".encode(encoding))
    with creating(path, replace=bool(table)) as (partial,):
        partial.write_bytes(before + added)
