"""The raw rows of each kind of table file, before anything is known of their layout."""

import csv
import json
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import holds_names
from topicbounds.core.metadata.parsing import from_stata, is_blank
from topicbounds.core.pairing import is_shuffled
from topicbounds.readers import files
from topicbounds.readers.exports import records_in

Row: TypeAlias = tuple[int, list[Any]]  # the line or row number that the user sees, and the cells
Rows: TypeAlias = Generator[Row, None, None]
References: TypeAlias = tuple[list[dict[str, str]], dict[str, str]]  # records, and fields' aliases
_DELIMITERS = "\t;,|"
_SNIFFED_ROWS, _SNIFFED_CHARACTERS = 60, 1 << 19
_NOT_WORKBOOKS = {  # other zip archives, known by a member
    "word/document.xml": "a Word document. Save it as plain text (.txt)",
    "content.xml": "an OpenDocument file. Save it as .xlsx, CSV or plain text",
    "xl/workbook.bin": "a binary Excel workbook. Save it as .xlsx or CSV",
}


@dataclass(frozen=True)
class Source:
    rows: Callable[[], Rows]
    delimiter: str | None = None
    typed: bool = True  # the format itself says that the first row is the header
    aliases: dict[str, str] = field(default_factory=dict)  # other names of columns


def open_source(source: str | Path | pd.DataFrame, notes: list[str]) -> Source:
    """Reading its rows may add further notes."""
    if isinstance(source, pd.DataFrame):
        return Source(partial(_chunked_rows, [source]))
    path, kind = Path(source), files.kind_of(source)
    if kind == "workbook":
        return _workbook(path, notes)
    if kind in ("parquet", "stata"):
        return Source(partial(_parquet_rows if kind == "parquet" else _stata_rows, path))
    with files.open_text(path) as file:
        notes += files.encoding_notes(path.name, encoding := file.encoding)
        if kind == "json":
            return Source(partial(_record_rows, partial(_json_records, path, encoding)))
        lines = [*islice(file, 10), *file.readlines(_SNIFFED_CHARACTERS)]
        if references := records_in(text := "".join(lines)):
            with files.parsing(f"a {references} file"):
                text += file.read()
                found, aliases = _bibtex(text) if references == "BibTeX" else _ris(text, references)
            return Source(partial(_record_rows, lambda: enumerate(found, 1)), aliases=aliases)
    delimiter = _delimiter([line for line in lines if line.strip()], files.suffix(path))
    quoting = _quoting(path, encoding, notes) if delimiter == "\t" else csv.QUOTE_MINIMAL
    # In prose a space follows the mark, so such a one divides cells only if the first one does.
    mark = re.escape(delimiter)
    spaced = delimiter == "\t" or re.match(f"[^{mark}]*{mark} ", text[:4096])
    divider = re.compile(mark if spaced else f"{mark}(?! )")
    rows = partial(_delimited_rows, path, encoding, delimiter, quoting, divider, notes)
    return Source(rows, delimiter, typed=False)


def _delimiter(lines: list[str], extension: str) -> str:
    """The mark that splits the most of these lines into the same number of cells."""
    csv.field_size_limit(2**31 - 1)

    def widths(delimiter: str) -> list[int]:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [len(row) for row in islice(rows, _SNIFFED_ROWS)]

    def agreement(delimiter: str) -> float:
        found = widths(delimiter)
        usual = Counter(width for width in found if width > 1).most_common(1)
        return usual[0][1] / len(found) if usual else 0

    best = max(_DELIMITERS, key=agreement)
    if agreement(best) > 1 / 3:
        return best
    spaced = widths(" ")
    return " " if extension != ".csv" and len(set(spaced[1:])) == 1 and spaced[0] > 1 else ","


def _quoting(path: Path, encoding: str, notes: list[str]) -> Any:
    """Tab-separated files are often written without quoting; a quotation mark is then only text."""
    with files.open_text(path, encoding) as file:
        reader = csv.reader(file, delimiter="\t", strict=True)
        try:
            if sum(1 for _ in reader) == reader.line_num:
                return csv.QUOTE_MINIMAL
        except csv.Error as error:
            if "end of data" not in str(error):
                return csv.QUOTE_NONE
    # Quotation marks join lines. They are stray if every line is a whole row without them.
    with files.open_text(path, encoding) as file:
        lines = filter(str.strip, file)
        tabs = next(lines).count("\t")
        if not tabs or any(line.count("\t") != tabs or line[0] == "\t" for line in lines):
            return csv.QUOTE_MINIMAL
    notes.append(f"Each line of {path.name} is a whole row, so quotation marks were read as text.")
    return csv.QUOTE_NONE


def _delimited_rows(
    path: Path, encoding: str, delimiter: str, quoting: Any, divider: re.Pattern, notes: list[str]
) -> Rows:
    joined: dict[bool, list[str]] = {True: [], False: []}  # lines, by whether they look like rows
    with files.open_text(path, encoding) as file:
        reader = csv.reader(
            file, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        line, width = 1, 0
        try:
            for cells in reader:
                if reader.line_num > line:
                    joined[_are_rows(cells, divider)].append(f"{line} to {reader.line_num}")
                yield line, cells
                line, width = reader.line_num + 1, max(width, len(cells))
        except csv.Error as error:
            raise InputError(
                f"A quotation mark from line {line} on is not closed properly ({error}). The file "
                "may be truncated; otherwise double the quotation marks inside quoted text."
            ) from None
    if joined[True]:
        fact = (
            f"Quotation marks make one row of lines {listing(joined[True], 3).replace(chr(39), '')}"
            f" of {path.name}, though each could be a row. If they are stray, remove them"
        )
        # Other texts of several lines show that a program placed the marks.
        if width > 1 and not joined[False]:
            raise InputError(f"{fact}; if it is one text, put it on one line.")
        notes += {f"{fact}."} - set(notes)


def _are_rows(cells: list[str], divider: re.Pattern) -> bool:
    """Whether the lines of a quoted text have the separators of rows. A few may be short."""
    at = next((at for at, cell in enumerate(cells) if "\n" in cell or "\r" in cell), 0)
    lines = [line for line in re.split(r"[\r\n]", cells[at]) if line.strip()]
    if len(cells) == 1 or len(lines) < 2:
        return len(lines) > 1
    if '"' in cells[at] or any(map(divider.match, lines)):  # doubled marks, or indentation
        return False
    found = [len(divider.findall(line)) for line in lines]
    whole = [each == len(cells) - 1 for each in found[1:-1]]
    return (found[0], found[-1]) == (len(cells) - 1 - at, at) and 2 * sum(whole) >= len(whole) - 1


def _workbook(path: Path, notes: list[str]) -> Source:
    import openpyxl

    with files.open_bytes(path) as file, zipfile.ZipFile(file) as archive:
        for member in _NOT_WORKBOOKS.keys() & archive.namelist():
            raise InputError(f"This is {_NOT_WORKBOOKS[member]}.")
    sheets, tables = {}, []
    # The warnings are about styles and extensions, which are not used.
    quiet = warnings.catch_warnings(action="ignore")
    with files.open_bytes(path) as file, files.parsing("an Excel workbook"), quiet:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
            sheet.reset_dimensions()  # some writers record a wrong size
            rows = [list(row) for row in sheet.iter_rows(values_only=True)]
            if cells := sum(not is_blank(cell) for row in rows for cell in row):
                sheets[sheet.title] = rows
                # A cover sheet has a few lines of text in one column; the table is on the next.
                tables += [sheet.title] * (cells > 1.5 * len(rows))
    rows = sheets.pop(chosen := next(iter(tables or sheets), ""), [])
    if sheets:
        notes.append(f"Sheet {chosen!r} of {path.name} was read, and not {listing(sheets)}.")
    return Source(lambda: (row for row in enumerate(rows, 1)), typed=False)


def _chunked_rows(frames: Iterable[pd.DataFrame]) -> Rows:
    number = 0
    for chunk, frame in enumerate(frames):
        if frame.index.nlevels > 1:
            frame = frame.reset_index(allow_duplicates=True)
        elif holds_names(frame.index) and (name := frame.index.name or "") not in frame.columns:
            frame = frame.reset_index().set_axis([name, *frame.columns], axis=1)
        if chunk == 0:
            yield 0, list(frame.columns)
        for cells in frame.itertuples(index=False, name=None):
            number += 1
            yield number, list(cells)


def _parquet_rows(path: Path) -> Rows:
    from pyarrow.parquet import ParquetFile

    with files.open_bytes(path) as file, files.parsing("Parquet"):
        parquet = ParquetFile(file)
        # An index that is a range is in the file's description alone, and no batch has it.
        index = parquet.read([], use_pandas_metadata=True).to_pandas().index
        if index.dtype.kind in "iu" and is_shuffled(list(map(str, index))):
            index = index.astype(object)  # these row numbers show that the rows were sorted

        def frames() -> Iterator[pd.DataFrame]:
            start = 0
            for batch in parquet.iter_batches(256):
                # Whole numbers with gaps would otherwise become floats, which round long codes.
                frame = batch.to_pandas(integer_object_nulls=True)
                yield frame.set_axis(index[start : (start := start + len(frame))])

        yield from _chunked_rows(frames())


def _stata_rows(path: Path) -> Rows:
    # Codes, not value labels: a labelled 0/1 variable enters a regression as it does in Stata.
    with (
        files.open_bytes(path) as file,
        files.parsing("a Stata file"),
        pd.read_stata(
            file, chunksize=1024, convert_categoricals=False, convert_dates=False
        ) as reader,
    ):
        columns = (zip(chunk.items(), reader._fmtlist, strict=True) for chunk in reader)
        dated = ({name: from_stata(x, format) for (name, x), format in each} for each in columns)
        yield from _chunked_rows(map(pd.DataFrame, dated))


def _record_rows(records: Callable[[], Iterable[tuple[int, dict[str, Any]]]]) -> Rows:
    columns = list({key: None for _, record in records() for key in record})
    yield 0, columns
    for number, record in records():
        yield number, [record.get(key) for key in columns]


def _json_records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    with files.open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            with files.parsing(f"JSON Lines at line {number}"):
                whole = line.lstrip().startswith("[")  # one array in place of a record a line
                records = json.loads(line + file.read()) if whole else [json.loads(line)]
            for offset, record in enumerate(records):
                if not isinstance(record, dict):
                    raise InputError(f'Line {number} must be a record such as {{"id": "a"}}.')
                yield number + offset, record


class _Tags(dict[str, str]):
    """rispy would rename the tags, and set aside those that it does not know."""

    def __missing__(self, tag: str) -> str:
        return tag


def _ris(text: str, kind: str) -> References:
    import rispy

    parser = rispy.RisParser if kind == "RIS" else rispy.WokParser
    lists, lines = [*parser.DEFAULT_LIST_TAGS, "AB"], re.split(r"[\r\n]+", text)
    records = parser(mapping=_Tags(), list_tags=lists).parse("\n".join(filter(str.strip, lines)))
    if len(records) != sum(line.startswith(f"{parser.START_TAG} ") for line in lines):
        raise InputError("A record has no line ER to end it. The file may be truncated.")
    if len(records) != sum(bool(re.fullmatch(r"ER[ -]*", line)) for line in lines):
        raise InputError(f"A record has no line {parser.START_TAG} to begin it. Export it again.")
    joined = [
        {tag: value if isinstance(value, str) else "; ".join(value) for tag, value in each.items()}
        for each in records
    ]
    return joined, {name: tag for tag, name in parser.DEFAULT_MAPPING.items()}


def _bibtex(text: str) -> References:
    import bibtexparser
    from pylatexenc.latex2text import LatexNodes2Text

    def plain(value: str) -> str:
        if "\\" not in value:
            return value.replace("{", "").replace("}", "")
        return convert(re.sub(r"(?<!\\)[%$&]", r"\\\g<0>", value))  # databases leave these bare

    convert, entries = LatexNodes2Text().latex_to_text, list[Any]()
    logging.getLogger("bibtexparser").addHandler(logging.NullHandler())
    for block in bibtexparser.parse_string(text).blocks:
        entry = getattr(block, "ignore_error_block", block)  # databases repeat keys
        if entry is None:
            raise InputError(
                f"The entry in line {(block.start_line or 0) + 1} is not closed properly. The file "
                "may be truncated; otherwise balance its braces."
            )
        entries += [entry] * hasattr(entry, "fields")
    records = [
        {"id": each.key, **{field.key.lower(): plain(str(field.value)) for field in each.fields}}
        for each in entries
    ]
    return records, {field.key: field.key.lower() for each in entries for field in each.fields}
