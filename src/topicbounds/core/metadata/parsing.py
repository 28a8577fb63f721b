"""How people and programs spell names, numbers and dates in the cells of a table."""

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
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = re.compile(  # the clock as it is written: a zone is passed over
    r"(?:^|T|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?: ?([ap])\.?m\b\.?)?"
    r"(?-i: ?(?:Z|UTC|[A-Z]{2,3}T)\b)?(?: ?[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = re.compile(r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b", re.I)
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<year>\d{{4}})[- ]{_MONTH}[- ]{_DAY}",
        rf"{_DAY}\.?[- /]?{_MONTH}[- /,]*{_YEAR}",
        rf"{_MONTH}[- ]{_DAY}[-, ]+{_YEAR}",
        # 1.2.10 is more often a section number than a date.
        rf"(?!\d\.\d\d?\.\d\d$)(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2{_YEAR}",
    )
]
NAMED_MONTH = re.compile(r"^([A-Za-z]{3,9})\.?[-, ]+(\d{4})$")  # such as August 2020
_EPOCH_RANGE = (3e8, 2e9)  # of seconds since 1970: from 1979 to 2033
FIRST_SHORT_YEAR = 1940  # two-digit years run from here to 2039
_STATA_EPOCH = 1960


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
    if any(each.isdigit() and not each.isdecimal() for each in cell):  # a power or a footnote mark
        return None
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


class Period(int):
    """A Stata week, month, quarter or half-year: a count from 1960, named by its first day."""

    a_year: int

    def __new__(cls, number: float, a_year: int) -> "Period":
        period = super().__new__(cls, number)
        period.a_year = a_year
        return period

    def __str__(self) -> str:
        years, within = divmod(int(self), self.a_year)
        if self.a_year == 52:
            return str(dt.date(_STATA_EPOCH + years, 1, 1) + dt.timedelta(weeks=within))
        return f"{_STATA_EPOCH + years:04}-{1 + within * 12 // self.a_year:02}-01"


def from_stata(values: pd.Series, display_format: str) -> pd.Series:
    """Days and moments as dates. Periods and years stay the numbers that Stata computes with."""
    kind = display_format.replace("%-", "%").replace("%d", "%td")[:3]
    if unit := {"%td": "D", "%tc": "ms"}.get(kind):
        return pd.to_datetime(values, unit=unit, origin=pd.Timestamp(_STATA_EPOCH, 1, 1))
    if a_year := {"%tw": 52, "%tm": 12, "%tq": 4, "%th": 2}.get(kind):
        periods = [None if pd.isna(each) else Period(each, a_year) for each in values]
        return pd.Series(periods, values.index, dtype=object)
    return values


def date_readings(texts: Sequence[str]) -> list[list[str]]:
    """The ways to read every text as an ISO date: none, one, or day first and month first."""
    readings: list[list[str]] = []
    for day_first in (True, False):
        dates: dict[str, str] = {}
        for text in dict.fromkeys(texts):
            if (date := _as_date(text, day_first)) is None:
                break
            dates[text] = date
        else:
            if (reading := [dates[text] for text in texts]) not in readings:
                readings.append(reading)
    return readings


def is_date(text: str) -> bool:
    return bool(date_readings([text]))


def from_numbers(values: pd.Series) -> pd.Series | None:
    """Dates, if all the numbers are seconds or milliseconds since 1970, or like 19931116."""
    numbers = values.astype("float64")
    if (present := numbers.dropna()).empty:
        return None
    for scale in (1, 1000):
        if (present / scale).between(*_EPOCH_RANGE).all():
            return pd.to_datetime(numbers // scale, unit="s")
    if not present.between(1.7e7, 2.2e7).all():
        return None
    days = pd.to_datetime(numbers.map("{:.9g}".format), format="%Y%m%d", errors="coerce")
    return days if days.count() == len(present) else None


def period_starts(text: pd.Series) -> pd.Series:
    """The first moment, in UTC, of ISO dates, months (1993-11) and quarters (1993Q4); else NaT."""
    for quarter, month in enumerate(("01", "04", "07", "10"), start=1):
        text = text.str.replace(rf"^(\d{{4}})[ -]?[Qq]{quarter}$", rf"\1-{month}", regex=True)
    with_year = text.where(text.str.match(r"\d{4}-\d\d"))  # pandas would read 'now' as a date
    return pd.to_datetime(with_year, format="ISO8601", errors="coerce", utc=True)


def from_serial(text: str) -> str:
    """The date behind the five-digit number that a spreadsheet stores it as."""
    if not re.fullmatch(r"\d{5}", text):
        return text
    return (dt.date(1899, 12, 30) + dt.timedelta(int(text))).isoformat()


def _as_date(text: str, day_first: bool) -> str | None:
    if len(text) > 60:
        return None
    text, hour, minute, second = " ".join(text.split()), 0, 0, 0
    if time := _TIME.search(text):
        hour, minute, second = (int(part or 0) for part in time.group(1, 2, 3))
        hour = hour % 12 + 12 * (time[4].lower() == "p") if time[4] else hour
        text = text[: time.start()] + text[time.end() :]
    text = _WEEKDAY.sub("", text).strip(" ,·")
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if found is None:
        return None
    if "first" in found.groupdict():
        day, month = found.group("first", "second")[:: 1 if day_first else -1]
    else:
        day, month = found.group("day", "month")
    year = int(found["year"])
    if len(found["year"]) == 2:
        year = FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100
    try:
        number = _MONTHS.get(month.lower()) or int(month)
        moment = dt.datetime(year, number, int(day), hour, minute, second)
    except ValueError:
        return None
    return moment.isoformat(sep=" ").removesuffix(" 00:00:00")
