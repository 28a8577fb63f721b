"""How people spell names and numbers in the cells of a table, and so what type a column has."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.metadata.dates import Period, date_readings, from_serial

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
_LONGEST_LABEL = 60
_TRUTH = {"true": 1, "false": 0}
_PLAIN_NUMBER = re.compile(r"\d+([.,]\d+)?")
_LIST = re.compile(r"[1-9]\d?(, ?[1-9]\d?)*")  # of ticked boxes
_LOSES_DIGITS = re.compile(r"^\s*0\d|[.,]\d+0\s*$|^\d{16}")  # when it becomes a float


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


def column_marks(cells: list[Any]) -> set[str]:
    """The decimal marks under which a column is numbers. Long codes are not: floats round them."""
    present = [cell for cell in _distinct(cells) if not is_missing_number(cell)]
    exact = (cell for cell in present if isinstance(cell, str | Integral))
    if any(re.fullmatch(r"-?\d{16,}", as_text(cell)) for cell in exact):
        return set()
    return decimal_marks(present)


def are_lists(cells: Iterable[Any], *, ascending: bool = False) -> bool:
    """Whether cells could be the answers to a question of the kind 'select all that apply'."""
    several = False
    for text in (as_text(cell) for cell in cells if not is_missing_number(cell)):
        if not _LIST.fullmatch(text):
            return False
        boxes = list(map(int, text.split(",")))
        if len(set(boxes)) < len(boxes) or (ascending and boxes != sorted(boxes)):
            return False
        several |= len(boxes) > 1
    return several


def merged_codes(cells: Sequence[Any], mark: str = ".") -> tuple[str, str] | None:
    """Two codes that are one number, such as 01 and 1, or 2020.1 and 2020.10; 1.0 is just 1."""
    if not any(isinstance(cell, str) and _LOSES_DIGITS.search(cell) for cell in cells):
        return None
    texts = [as_text(cell) for cell in _distinct(cells) if not is_missing_number(cell)]
    if not all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return None
    seen: dict[float | None, str] = {}
    for text in texts:
        if mark in text or text.isdecimal():  # the other mark separates thousands
            text = re.sub(rf"[{mark}]0+$", "", text)
            if (first := seen.setdefault(as_number(text, mark), text)) != text:
                return first, text
    return None


def to_numbers(cells: list[Any], mark: str, doubtful: str) -> tuple[Any, str | None]:
    """The column as numbers, with NaN where missing, and a remark on any change of meaning.

    ``doubtful`` holds the marks that deserve a remark, since they could be read another way.
    """
    if codes := merged_codes(cells, mark):
        texts = [np.nan if is_missing_number(c) else _with_point(c, mark) for c in cells]
        return pd.Series(texts, dtype=object), (
            f"{codes[0]!r} and {codes[1]!r} are different groups, but the same number as a "
            "regressor. If they are one value, write them alike"
        )
    values = {cell: as_number(cell, mark) for cell in _distinct(cells)}
    remarks = (_remark(cell, value, doubtful) for cell, value in values.items())
    numbers = np.array([values.get(c) if np.isscalar(c) else None for c in cells], dtype=float)
    whole = (np.abs(numbers) < 2**53).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers, next(filter(None, remarks), None)


def to_texts(texts: list[str]) -> tuple[pd.Series, str | None]:
    """The column as text, ISO dates or 0 and 1, with NaN where missing, and a remark."""
    present = [text for text in dict.fromkeys(texts) if text not in MISSING_TEXT]
    values: Sequence[object] = present
    remark = None
    if all(text.lower() in _TRUTH for text in present):
        values = [_TRUTH[text.lower()] for text in present]
    elif len(readings := date_readings(present)) == 1:
        values = readings[0]
        remark = None if re.search(r"\d{4}", present[0]) else f"{present[0]!r} is {values[0]}"
    elif readings:
        remark = (
            f"dates such as {present[-1]!r} may have the day or the month first, and were kept "
            "as text. Write them as YYYY-MM-DD"
        )
    else:
        remark = near_twins(present)
    return pd.Series(texts, dtype=object).map(dict(zip(present, values, strict=True))), remark


def _remark(cell: object, value: float | None, doubtful: str) -> str | None:
    if isinstance(cell, Period):
        return f"periods are Stata's own numbers: {int(cell)} is the one that starts on {cell!s}"
    if not isinstance(cell, str) or value is None:
        return None
    unsure = any(mark in cell for mark in doubtful) and as_number(cell, ",") != as_number(cell)
    return f"{cell!r} was read as {value:.10g}" if "%" in cell or unsure else None


def _with_point(cell: object, mark: str) -> str:
    text = as_text(cell).replace("." if mark == "," else ",", "").replace(mark, ".")
    return re.sub(r"\.0+$", "", text)


def _distinct(cells: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(c if np.isscalar(c) else as_text(c) for c in cells))


def serial_dates(name: str, values: Any) -> str | None:
    """A remark on a column called date that holds a spreadsheet's day numbers."""
    present = pd.Series(values).dropna()
    if not re.search(r"(\b|_)date(\b|_)", name, re.IGNORECASE) or present.dtype.kind not in "if":
        return None
    if present.empty or not present.between(20_000, 60_000).all():  # 1954 to 2064
        return None
    day = str(int(present.iloc[0]))
    return f"dates were kept as numbers; in a spreadsheet {day} is {from_serial(day)}"


def near_twins(texts: Sequence[str]) -> str | None:
    """A remark on two that differ only in case, width or a final full stop, and may be one."""
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        if first != text and len(text) <= _LONGEST_LABEL:
            return f"{first!r} and {text!r} count as different. If they are one, spell them alike"
    return None
