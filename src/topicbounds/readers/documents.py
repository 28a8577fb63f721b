"""Where texts come from: a list, a folder of text and PDF files, or a column of a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.dates import is_date
from topicbounds.core.metadata.parsing import as_text, is_blank, is_id_name, is_number
from topicbounds.core.pairing import is_numbering
from topicbounds.readers import files
from topicbounds.readers.counts import matrix_format, named_roles
from topicbounds.readers.exports import ABSTRACTS, WEB_PAGE, records_in
from topicbounds.readers.files import open_text
from topicbounds.readers.tables.formats import refuse_unread
from topicbounds.readers.tables.table import Table

EXCEL_CELL_LIMIT = 32_767
_TEXT_FILES = (".txt", ".text", ".md", ".pdf")
_WIDEST = 300  # columns searched for texts; count tables have thousands
_SNIFFED_CHARACTERS = 1 << 14
_FEWEST_WORDS = 4  # of running text, on average
_TEXT_NAMES = ("text", "texts", "content", "body", "speech", "tokens", "transcript")


@dataclass
class Documents:
    """Texts to be read once, each with its id (None in a table or list) and its table row."""

    records: Iterator[tuple[str | None, Any, list[Any]]]
    table: Table | None = None
    text_at: int | None = None
    ids_at: list[int] = field(default_factory=list)  # the columns that may hold the ids
    guessed_ids: bool = False  # then a column with blanks or repeats is passed over
    notes: list[str] = field(default_factory=list)


def open_documents(texts: Any, text_column: str | None, id_column: str | None) -> Documents:
    if isinstance(texts, str) and ("\n" in texts or len(texts) > 250):
        raise InputError("Give a list of texts, or the path of a table or folder, not one text.")
    if isinstance(texts, str | Path) and Path(texts).expanduser().is_dir():
        notes: list[str] = []
        return Documents(_folder_records(Path(texts).expanduser(), notes), notes=notes)
    if isinstance(texts, str | Path) and text_column is None and files.suffix(texts) == ".pdf":
        return Documents(iter([(Path(texts).stem, read_pdf(texts), [])]))
    if isinstance(texts, str | Path) and text_column is None and _is_prose(texts):
        name, encoding = files.file_name(texts), files.encoding_of(texts)
        with files.open_text(texts, encoding) as file:
            records = iter([(Path(texts).stem, file.read(), list[Any]())])
        note = (
            f"{name} was read as running text. Split it by lines to make each line a document; "
            "if it is a table, name its column of texts."
        )
        return Documents(records, notes=[note, *files.encoding_notes(name, encoding)])
    if isinstance(texts, str | Path | pd.DataFrame):
        return _from_table(Table(texts), text_column, id_column)
    if isinstance(texts, pd.Series) and texts.index.equals(pd.RangeIndex(len(texts))):
        texts = texts.tolist()
    if isinstance(texts, Mapping | pd.Series):
        return Documents((as_text(name), text, []) for name, text in texts.items())
    if not isinstance(texts, Iterable):
        raise InputError(f"Texts must be a path, a DataFrame or a list, not {texts!r}.")
    return Documents((None, text, []) for text in texts)


def holds_texts(path: str | Path) -> bool:
    """Whether a path is for counting, as opposed to counts."""
    if Path(path).expanduser().is_dir() or files.suffix(path) == ".pdf":
        return True
    with files.reading(path):
        if matrix_format(path) is not None:
            return False
        if _is_prose(path):
            return True
        table = Table(path)
    return has_texts(table)


def _is_prose(path: str | Path) -> bool:
    return files.suffix(path) in _TEXT_FILES and not is_table(path)


def _from_table(table: Table, text_column: str | None, id_column: str | None) -> Documents:
    if text_column is None:
        text_column = _only_text_column(table)
    text_at = table.position(text_column, "--text")
    guessed = id_column is None
    ids_at = (
        id_positions(table, text_at) if id_column is None else [table.position(id_column, "--id")]
    )
    records = _table_records(table, text_at, ids_at[:1])
    return Documents(records, table, text_at, ids_at, guessed, table.notes)


def _table_records(
    table: Table, text_at: int, id_at: list[int]
) -> Iterator[tuple[None, Any, list[Any]]]:
    certain = any(at in table.export_ids or is_id_name(table.header[at]) for at in id_at)
    for line, cells in table.rows():
        text, cells[text_at] = cells[text_at], None
        unnamed = any(is_blank(cells[at]) for at in id_at)
        # It is a row of units or totals. Where the ids are in doubt, it may hold a place.
        if unnamed and is_blank(text) and (line == table.header_line + 1 or certain):
            table.note(f"Line {line} of {table.name} has no id and no text, and was skipped.")
            continue
        # Excel counts UTF-16 units; the cut survives an export to any other format.
        near = isinstance(text, str) and EXCEL_CELL_LIMIT // 2 <= len(text) <= EXCEL_CELL_LIMIT
        if near and len(text.encode("utf-16-le", "replace")) == 2 * EXCEL_CELL_LIMIT:
            raise InputError(
                f"The text in line {line} has exactly {EXCEL_CELL_LIMIT:,} characters, where Excel "
                "cuts a cell off. Export the texts without going through Excel, or give a folder "
                "of text files. If it is whole, add a space to it."
            )
        if isinstance(text, str) and table.delimiter and text in ("NA", "NULL", "NaN", "#N/A"):
            text = ""
        yield None, text, cells


def _folder_records(folder: Path, notes: list[str]) -> Iterator[tuple[str, str, list[Any]]]:
    found = sorted(each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    found = [each for each in found if not any(part.startswith(".") for part in each.parts)]
    readable = [each for each in found if files.suffix(each) in _TEXT_FILES]
    others = [each.as_posix() for each in found if files.suffix(each) not in _TEXT_FILES]
    if not readable:
        raise InputError(
            f"The folder has no .txt or .pdf files; it has {listing(others) or 'none'}."
        )
    if others:
        notes.append(f"Files that are neither text nor PDF were skipped: {listing(others)}.")
    recoded: dict[str, list[str]] = {}
    for relative in readable:
        name, path, kind = relative.as_posix(), folder / relative, files.suffix(relative)
        if kind == ".pdf":
            text = read_pdf(path, notes)
        else:
            with files.reading(path):
                encoding = files.encoding_of(path)
                with files.open_text(path, encoding) as file:
                    text = file.read()
                if (records := records_in(text)) and records is not WEB_PAGE:
                    refuse_unread(records)
                    raise InputError("This holds many records. Give it in place of its folder.")
            recoded.setdefault(encoding, []).append(name)
        yield as_text(name[: name.lower().rindex(kind)]), text, []
    for encoding, names in recoded.items():
        notes.extend(files.encoding_notes(listing(names, 3), encoding))


def read_pdf(path: str | Path, notes: list[str] | None = None) -> str:
    """The text layer, with words that were hyphenated at the end of a line made whole."""
    import pypdfium2

    with files.reading(path), files.open_bytes(path) as file:
        with files.parsing("a PDF"), pypdfium2.PdfDocument(file.read()) as pdf:
            pages = [page.get_textpage().get_text_range() for page in pdf]
        blank = [number for number, text in enumerate(pages, 1) if not text.strip()]
        if 2 * len(blank) > len(pages):
            raise InputError(
                f"{len(blank)} of its {len(pages)} pages have no text, so this looks like a scan. "
                "Add a text layer with an OCR program such as ocrmypdf, or remove the file."
            )
    if blank and notes is not None:
        name = files.file_name(path)
        notes.append(f"Pages of {name} without text, perhaps scanned: {listing(blank)}.")
    return "\n".join(pages).replace("\r\n", "\n").replace("\ufffe", "")


def is_table(path: str | Path) -> bool:
    """A .txt file may be an exported table: that has tabs, numbers or a column of texts."""
    with open_text(path) as file:
        start = [*islice(file, 10), *file.readlines(_SNIFFED_CHARACTERS)]
    lines = [line.strip() for line in start if line.strip()]
    if not lines or records_in("".join(start)) or all("\t" in line for line in lines[-3:]):
        return True
    names = re.split(r'[,;|"]', lines[0].lower())
    pieces = re.split(r"[\s,;|]+", " ".join(lines[1:] or lines)[-_SNIFFED_CHARACTERS:])
    return bool(set(names) & set(_TEXT_NAMES)) or 4 * sum(map(is_number, pieces)) >= len(pieces)


def has_texts(table: Table) -> bool:
    """Whether a table is for counting, as opposed to counts."""
    found = _text_columns(table)
    if (roles := named_roles(table)) and found in ([], [table.header[roles.row]]):
        ids = [as_text(row[roles.row]) for row in table.sample]
        if len(set(ids)) < len(ids) or _mean_length(table, roles.row) < _FEWEST_WORDS:
            return False
    exported = table.aliases or (table.export and table.export.further_rows)
    if any(exported or name.lower() in _TEXT_NAMES for name in found):
        return True
    # A count table may have long titles as its ids, or beside them.
    numbers = sum(map(is_number, table.sample[0])) if table.sample else 0
    return bool(found) and (numbers == 0 or (found != table.header[:1] and numbers < 20))


def _only_text_column(table: Table) -> str:
    """The one column that looks like texts."""
    found = _text_columns(table) or [n for n in table.header if n.lower() in _TEXT_NAMES]
    if len(found) != 1:
        choices = listing(found or filter(None, table.header))
        raise InputError(f"Name the column of texts: one of {choices}.", see="--text")
    name = found[0]
    if _length(name) >= _FEWEST_WORDS and not table.export and not name.endswith("?"):
        raise InputError(
            f"Line {table.header_line} looks like a text, not a header: {name[:40]!r}. Add a "
            "header above it, or name the column.",
            see="--text",
        )
    if name.lower() != "text":
        table.note(f"The texts are those in column {name!r}.")
    return name


def id_positions(table: Table, text_at: int) -> list[int]:
    """Where the ids may be, the likeliest first: an export's, one called id, or a first column."""
    others = [at for at in range(len(table.header)) if at != text_at]
    if not table.header[0] and is_numbering([as_text(row[0]) for row in table.sample]):
        others = others[1:]
    first = [at for at in others[:1] if is_id_name(table.header[at])]
    named = [at for at in others if table.header[at].lower() in ("id", "doc_id")]
    found = [*table.export_ids, *first, *named, *(at for at in others[:1] if at < text_at)]
    return list(dict.fromkeys(found))


def _text_columns(table: Table) -> list[str]:
    named = [
        (name, _mean_length(table, at)) for at, name in enumerate(table.header[:_WIDEST]) if name
    ]
    known = [name for name, words in named if name.lower() in _TEXT_NAMES and words > 0]
    wordy = [name for name, words in named if words >= _FEWEST_WORDS]
    return known or [name for name in wordy if name.lower() in ABSTRACTS][:1] or wordy


def _mean_length(table: Table, at: int) -> float:
    cells = [row[at] for row in table.sample if not is_blank(row[at])]
    return float(np.mean([_length(cell) for cell in cells])) if cells else 0


def _length(cell: object) -> int:
    if isinstance(cell, str):
        return 0 if is_number(cell) else 1 if is_date(cell) else len(cell.split(maxsplit=50))
    return len(cell) if isinstance(cell, list | tuple | np.ndarray) else 0
