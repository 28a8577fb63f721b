"""Where texts come from: a table, a folder of text and PDF files, or a list."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_text, is_blank, is_id_name
from topicbounds.readers import files
from topicbounds.readers.counts import matrix_format
from topicbounds.readers.exports import WEB_PAGE, records_in
from topicbounds.readers.tables import texts as layouts
from topicbounds.readers.tables.formats import refuse_unread
from topicbounds.readers.tables.table import Table

EXCEL_CELL_LIMIT = 32_767
_TEXT_FILES = (".txt", ".text", ".md", ".pdf")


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
    return layouts.has_texts(table)


def _is_prose(path: str | Path) -> bool:
    return files.suffix(path) in _TEXT_FILES and not layouts.is_table(path)


def _from_table(table: Table, text_column: str | None, id_column: str | None) -> Documents:
    if text_column is None:
        text_column = layouts.text_column(table)
    text_at = table.position(text_column, "--text")
    guessed = id_column is None
    ids_at = (
        layouts.id_positions(table, text_at)
        if id_column is None
        else [table.position(id_column, "--id")]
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
