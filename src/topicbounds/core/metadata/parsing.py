"""How people spell names and numbers in the cells of a table."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

MISSING_TEXT = frozenset(["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N"])
_MISSING_NUMBER = re.compile(
    r"\.[a-z]?|\.\.+|[-\u2013\u2014?]+|n\.?[ad]\.?|none|null|missing|#[a-z/0]+[!?]?", re.IGNORECASE
)
_PLAIN = {mark: re.compile(rf"-?\d+([{mark}]\d+)?") for mark in ".,"}
_CURRENCY = "[$€£¥]"
_DECORATED = re.compile(rf"([-+]?){_CURRENCY}? ?([-+]?)(.*?) ?(?:%|{_CURRENCY})?")
_NUMBER = {
    decimal: re.compile(
        rf"((\d+|[1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+)([{decimal}]\d*)?"
        rf"|[{decimal}]\d+)([eE][-+]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return (
        cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, Real) and cell != cell)
    )


def as_text(cell: object) -> str:
    """A cell as a name: 7.0 is '7', a date is ISO, and accents are composed."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip("\x00").strip())
    if is_blank(cell):
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, dt.datetime | np.datetime64):
        return pd.Timestamp(cell).isoformat(sep=" ").removesuffix(" 00:00:00")
    return as_text(cell.decode(errors="replace")) if isinstance(cell, bytes) else str(cell)


def as_terms(cells: Iterable[object]) -> list[str]:
    """Cells as names, except that those which tidying would merge keep their own spelling."""
    pairs = [(cell, as_text(cell)) for cell in cells]
    times = Counter(text for _, text in pairs)
    return [
        str(cell) if times[text] > 1 and isinstance(cell, str) else text for cell, text in pairs
    ]


def is_row_number_name(name: object) -> bool:
    """Whether this is what R, stm or pandas calls a column of row numbers."""
    return name in (None, "", "docnum", "X", "...1", "Unnamed: 0")


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it holds ids."""
    return re.fullmatch(r"(.*[_ .])?id|doc(ument)?(id)?", str(name), re.IGNORECASE) is not None


def is_missing_number(cell: object) -> bool:
    if isinstance(cell, str) and cell[-1:].isdecimal():
        return False
    text = as_text(cell)
    return text in MISSING_TEXT or _MISSING_NUMBER.fullmatch(text) is not None


def as_number(cell: object, decimal: str = ".") -> float | None:
    """The value of a cell under one decimal mark, or None if it is not a number."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, Real | np.bool_) and not math.isnan(cell) else None
    if len(cell) > 60:
        return None
    if _PLAIN[decimal].fullmatch(cell):
        return float(cell.replace(",", "."))
    text = " ".join(unicodedata.normalize("NFKC", cell).replace("\u2212", "-").split())
    if text.endswith("-"):
        text = "-" + text[:-1]
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    parts = _DECORATED.fullmatch(text)
    if parts is None or (parts[1] and parts[2]) or not _NUMBER[decimal].fullmatch(parts[3]):
        return None
    digits = re.sub(rf"[^-+\deE{decimal}]", "", parts[3])
    return float(parts[1] + parts[2] + digits.replace(decimal, "."))


def is_number(cell: object) -> bool:
    return as_number(cell) is not None or as_number(cell, ",") is not None


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks under which every one of these cells is a number."""
    marks = {".", ","}
    for cell in cells:
        marks = {mark for mark in marks if as_number(cell, mark) is not None}
        if not marks:
            break
    return marks
