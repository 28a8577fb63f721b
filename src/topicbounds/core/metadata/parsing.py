"""How people spell names and numbers in the cells of a table."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from typing import Any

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
_LONGEST_LABEL = 60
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


def as_texts(cells: Iterable[object]) -> list[str]:
    return [as_text(cell) for cell in cells]


def as_terms(cells: Iterable[object]) -> list[str]:
    """Cells as names, except that those which tidying would merge keep their own spelling."""
    pairs = [(cell, as_text(cell)) for cell in cells]
    times = Counter(text for _, text in pairs)
    return [
        str(cell) if times[text] > 1 and isinstance(cell, str) else text for cell, text in pairs
    ]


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


def decimal_marks(cells: Collection[object]) -> set[str]:
    """The decimal marks under which every one of these cells is a number."""
    return {mark for mark in ".," if all(as_number(cell, mark) is not None for cell in cells)}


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
    texts = [as_text(cell) for cell in distinct_cells(cells) if not is_missing_number(cell)]
    if not all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return None
    seen: dict[float | None, str] = {}
    for text in texts:
        if mark in text or text.isdecimal():  # the other mark separates thousands
            text = re.sub(rf"[{mark}]0+$", "", text)
            if (first := seen.setdefault(as_number(text, mark), text)) != text:
                return first, text
    return None


def distinct_cells(cells: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(c if np.isscalar(c) else as_text(c) for c in cells))


def near_twins(texts: Sequence[str]) -> str | None:
    """A remark on two that differ only in case, width or a final full stop, and may be one."""
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        if first != text and len(text) <= _LONGEST_LABEL:
            return f"{first!r} and {text!r} count as different. If they are one, spell them alike"
    return None
