"""Open users' files, compressed or not, and name the file in whatever goes wrong."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import chardet

from topicbounds.core.errors import InputError, listing, suggestion

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_SNIFFED_BYTES = 1 << 22
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    # Baltic and Vietnamese are left out: Western words such as naïve would pass for them.
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "cp949"),
)
_LEAST_CONFIDENCE = 0.08  # with less, chardet takes José's £950 for Polish, whatever it is told
STATED_ENCODING: ContextVar[str | None] = ContextVar("encoding", default=None)
MOST_BLANK_BYTES = 2_500_000  # in a row; Excel may write its million empty rows
LONGEST_LINE = 500_000_000
_SIGNATURES = {  # of the formats that we read, once unpacked
    "npy": rb"\x93NUMPY",
    "npz": rb"(?s)PK.{0,114}\.npy",
    "workbook": rb"PK\x03\x04",
    "parquet": rb"PAR1",
    "stata": rb"<stata_dta>",
    "json": rb'\{"',
    "pickle": rb"\x80",
    "R data": rb"X\n\x00|RDX[23]\n|A\n[23]\n",
    "MALLET state": rb"#doc source pos",
    "MALLET shares": rb"#doc \w+ topic|0\t(?!1\t2\t|0\.\d)[^\t\n]+\t\d[\d.E-]*\t\d",
    "MALLET topics": rb"(0\t[^\t\n]+\t\d+\.[\dE-]+\r?\n){2}",
}
_SUFFIXES = {".dta": "stata", ".jsonl": "json", ".ndjson": "json", ".json": "json"}
_NOT_TEXT = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV",
    rb"%PDF": "a PDF, not a table. To count its words, give the folder that holds it",
    rb"\x80[\x04\x05]\x95": "a pickle, which could run code if opened. Save the data as CSV",
    rb"\{\\rtf": "an RTF document. Save it as plain text (.txt)",
    rb"\$FL[23]@": "an SPSS file. Save it as CSV or in Stata's format",
    rb"\x00{12}\xc2\xea\x81\x60": "a SAS data set. Save it as CSV or in Stata's format",
    rb"ARROW1\x00": "a Feather file. Save it as Parquet or CSV",
    rb"X\n\x00|RDX[23]\n": "an R data file, read only as an stm fit. Save tables with write.csv",
}


class FileError(InputError):
    """Bad input whose message already names its file."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Put the file's name on every complaint about it. Objects in memory have none."""
    try:
        yield
    except InputError as error:
        if isinstance(error, FileError) or not isinstance(path, str | Path):
            raise
        raise FileError(f"{path}: {error}", see=error.see) from None
    except _DAMAGED as error:
        raise FileError(
            f"{path}: The file is truncated or damaged ({error}). Copy or export it again."
        ) from None
    except UnicodeError as error:
        raise FileError(
            f"{path}: This is not readable text ({error}). State its encoding, or use UTF-8.",
            see="--encoding",
        ) from None


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    """Within this, text files that are not Unicode are read in this code page."""
    try:
        if encoding is not None:
            io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"There is no encoding {encoding!r}. Give a name such as cp1250, gbk or shift-jis."
        ) from None
    token = STATED_ENCODING.set(encoding or STATED_ENCODING.get())
    try:
        yield
    finally:
        STATED_ENCODING.reset(token)


@contextmanager
def parsing(kind: str, remedy: str = "") -> Iterator[None]:
    """Around a library's parser, which may raise anything at all on a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"({str(error).rstrip('.')[:150] or type(error).__name__})"
        raise InputError(
            f"This cannot be read as {kind} {cause}. "
            + (remedy or "It may be truncated or damaged: copy or export it again.")
        ) from None


def existing(path: str | Path) -> Path:
    if not isinstance(path, str | Path):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    file = Path(path).expanduser()
    if file.is_dir():
        raise FileError(f"{path} is a folder. Name a file in it.")
    if not file.exists():
        nearby = sorted(each.name for each in file.parent.glob("*"))
        hint = suggestion(file.name, nearby) if nearby else "Check the folder's name."
        raise FileError(f"There is no file {path}. {hint}")
    if not file.is_file():
        raise FileError(f"{path} is not a regular file. Save the data to a file first.")
    return file


def suffix(path: str | Path) -> str:
    """The extension under any compression: '.csv' for 'counts.CSV.gz'."""
    name = Path(str(path).lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix


def open_bytes(path: str | Path) -> IO[bytes]:
    file = existing(path)
    with file.open("rb") as raw:
        start = raw.read(8)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            return opener(file)
    if file.suffix.lower() != ".zip":
        return file.open("rb")
    with zipfile.ZipFile(file) as archive, parsing("a zip archive"):
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise InputError(f"The archive holds {listing(names) or 'nothing'}. Unpack it first.")
        return archive.open(names[0])


def kind_of(path: str | Path) -> str:
    """The format that a file's first bytes or its extension show, or else 'text'."""
    with open_bytes(path) as file:
        start = file.read(4096)
    kinds = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    return next(kinds, _SUFFIXES.get(suffix(path), "text"))


def encoding_of(path: str | Path) -> str:
    """Unicode where the file is that, or else the stated code page, or else the likeliest.

    The stated one is no mere candidate: it would lose to UTF-8 wherever the start is all ASCII.
    """
    with open_bytes(path) as file:
        start = file.read(_SNIFFED_BYTES)
    for signature, what in _NOT_TEXT.items():
        if re.match(signature, start):
            raise InputError(f"This is {what}.")
    guess = chardet.detect(start, max_bytes=_SNIFFED_BYTES, include_encodings=_ENCODINGS)
    if guess["encoding"] is None and b"\x00" in start:
        raise InputError("This is not a text file or a known format. Save it as CSV in UTF-8.")
    found = guess["encoding"] or "ascii"  # text from PDFs has control codes
    if found.lower().startswith("utf"):
        return found
    likeliest = found if guess["confidence"] >= _LEAST_CONFIDENCE else "Windows-1252"
    return STATED_ENCODING.get() or likeliest.replace("ascii", "utf-8")


def encoding_notes(name: str, encoding: str) -> list[str]:
    """Notes are stored and published, so they never name a file's folders."""
    certain = encoding.lower().startswith("utf") or encoding == STATED_ENCODING.get()
    note = f"Read as {encoding}: {name}. If letters look wrong, state the encoding."
    return [] if certain else [note]


def open_text(path: str | Path, encoding: str | None = None) -> io.TextIOWrapper:
    encoding = encoding or encoding_of(path)
    limited = io.BufferedReader(_LimitedText(open_bytes(path)), 1 << 16)
    return io.TextIOWrapper(limited, encoding, newline="")


def read_text(path: str | Path, notes: list[str]) -> str:
    with open_text(path) as file:
        notes += encoding_notes(Path(path).name, file.encoding)
        return file.read()


class _LimitedText(io.RawIOBase):
    """Stops at endless blank space or an endless line, which a small archive can unpack to."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._blank, self._line = file, 0, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), 1 << 16))
        self._blank = 0 if data.strip(b" \t\r\n\x00") else self._blank + len(data)
        self._line = 0 if b"\n" in data or b"\r" in data else self._line + len(data)
        if self._blank > MOST_BLANK_BYTES:
            raise InputError(
                f"The file has over {MOST_BLANK_BYTES:,} bytes of blank lines or spaces in a row. "
                "Remove them, or check that this is the right file."
            )
        if self._line > LONGEST_LINE:
            raise InputError(f"A line has over {LONGEST_LINE:,} bytes. Put each row on its own.")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
