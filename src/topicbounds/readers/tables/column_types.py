"""The type of each column of a file: numbers, dates, categories or text."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.labels import require_distinct
from topicbounds.core.metadata import parsing
from topicbounds.core.metadata.columns import ALIASES
from topicbounds.core.metadata.parsing import (
    Period,
    are_lists,
    as_number,
    as_text,
    date_readings,
    from_serial,
    is_missing_number,
)
from topicbounds.readers.tables.table import Column, Table

_TRUTH = {"true": 1, "false": 0}


def typed_frame(
    table: Table, rows: list[list[Any]], columns: Sequence[Column], ids: Column | None = None
) -> pd.DataFrame:
    """Numbers as numbers, dates as ISO text, the rest as text, and missing values as NaN."""
    names = {each: each.name or f"unnamed_{each.at + 1}" for each in columns}
    require_distinct("column name", names.values())
    cells = {each: [row[each.at] for row in rows] for each in columns}
    marks = {each: _marks(cells[each]) for each in columns}
    lists = {each for each in columns if marks[each] == {","} and are_lists(cells[each])}
    # Boxes are listed in order, so 2,1 is a number unless the file has decimal points.
    ascending = {each for each in lists if are_lists(cells[each], ascending=True)}
    proven = {min(marks[each]) for each in columns if len(marks[each]) == 1 and each not in lists}
    if "." not in proven and ascending != lists:
        proven.add(",")
    typed = {}
    for column, own in cells.items():
        if not column.name and all(map(parsing.is_blank, own)):
            continue
        name, option = names[column], table.options.get(column.name)
        if option and {option} == set(map(as_text, own)) - {""}:
            typed[name], remark = [int(not parsing.is_blank(cell)) for cell in own], None
        elif column in lists and "," not in proven:  # as text, it is refused where it is used
            texts, remark = _to_texts(list(map(as_text, own)))
            typed[name] = texts.astype("category") if proven and column in ascending else texts
        elif marks[column] and not (column is ids and any(map(_is_code, own))):
            mark, doubtful = _decimal_mark(table, marks[column], proven)
            typed[name], remark = _to_numbers(own, mark, doubtful + "," * (column in ascending))
            remark = remark or _serial_dates(name, typed[name])
        else:
            typed[name], remark = _to_texts(list(map(table.name_in, own)))
        if remark:
            table.note(f"In column {name!r} of {table.name}, {remark}.")
    frame = pd.DataFrame(typed, index=range(len(rows)))
    if aliases := {alias: name for alias, name in table.aliases.items() if name in typed}:
        frame.attrs[ALIASES] = aliases
    return frame


def plain_ids(ids: list[str], noted_in: Table | None = None) -> list[str]:
    """Ids as written, except that dates with only one reading become ISO dates."""
    readings = date_readings(ids)
    if len(readings) != 1 or readings[0] == ids or len(set(readings[0])) < len(set(ids)):
        return ids
    if noted_in:
        noted_in.note(f"The ids in {noted_in.name} are dates: {ids[0]!r} is {readings[0][0]}.")
    return readings[0]


def _marks(cells: list[Any]) -> set[str]:
    """The decimal marks under which a column is numbers. Long codes are not: floats round them."""
    present = [cell for cell in parsing.distinct_cells(cells) if not is_missing_number(cell)]
    exact = (cell for cell in present if isinstance(cell, str | Integral))
    if any(re.fullmatch(r"-?\d{16,}", as_text(cell)) for cell in exact):
        return set()
    return parsing.decimal_marks(present)


def _decimal_mark(table: Table, possible: set[str], proven: set[str]) -> tuple[str, str]:
    """A column's decimal mark, and the marks whose reading is in doubt.

    The column decides if it can, then the table's other columns, then its separator.
    """
    if len(possible) == 1:
        return min(possible), ""
    mark = min(proven) if len(proven) == 1 else "," if table.delimiter == ";" else "."
    return mark, "," if mark == "." and len(proven) < 2 else ".,"


def _is_code(cell: object) -> bool:
    return isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()) is not None


def _to_numbers(cells: list[Any], mark: str, doubtful: str) -> tuple[Any, str | None]:
    """The column as numbers, with NaN where missing, and a remark on any change of meaning.

    ``doubtful`` holds the marks that deserve a remark, since they could be read another way.
    """
    if codes := parsing.merged_codes(cells, mark):
        texts = [np.nan if is_missing_number(c) else _with_point(c, mark) for c in cells]
        return pd.Series(texts, dtype=object), (
            f"{codes[0]!r} and {codes[1]!r} are different groups, but the same number as a "
            "regressor. If they are one value, write them alike"
        )
    values = {cell: as_number(cell, mark) for cell in parsing.distinct_cells(cells)}
    remarks = (_remark(cell, value, doubtful) for cell, value in values.items())
    numbers = np.array([values.get(c) if np.isscalar(c) else None for c in cells], dtype=float)
    whole = (np.abs(numbers) < 2**53).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers, next(filter(None, remarks), None)


def _to_texts(texts: list[str]) -> tuple[pd.Series, str | None]:
    """The column as text, ISO dates or 0 and 1, with NaN where missing, and a remark."""
    present = [text for text in dict.fromkeys(texts) if text not in parsing.MISSING_TEXT]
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
        remark = parsing.near_twins(present)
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


def _serial_dates(name: str, values: Any) -> str | None:
    """A remark on a column called date that holds a spreadsheet's day numbers."""
    present = pd.Series(values).dropna()
    if not re.search(r"(\b|_)date(\b|_)", name, re.IGNORECASE) or present.dtype.kind not in "if":
        return None
    if present.empty or not present.between(20_000, 60_000).all():  # 1954 to 2064
        return None
    day = str(int(present.iloc[0]))
    return f"dates were kept as numbers; in a spreadsheet {day} is {from_serial(day)}"
