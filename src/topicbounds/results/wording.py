"""How numbers and rows are written, in the terminal and in reports."""

import math
from typing import Any

SEARCHES = {
    "exact": "solved analytically, so this is the whole range at these word probabilities",
    "direct": "optimised over exact factorizations; the true range is at least this wide",
    "pooled": "read off witnesses sought for other rows, so probably much too narrow; "
    "put the row in focus to optimise it",
    "restarts": (
        "the spread of approximate factorizations from many starts, which miss the extremes"
    ),
    "walk": "the spread of a random walk over exact factorizations, probably much too narrow",
    "profile": "the values reached within the allowed loss of log-likelihood; others may exist",
}


def number(value: float, digits: int = 4) -> str:
    return "" if math.isnan(value) else f"{value:.{digits}g}"


def interval(lower: float, upper: float) -> str:
    return "undefined" if math.isnan(lower) else f"[{number(lower)}, {number(upper)}]"


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    text = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < share < 1 else text


def row_name(row: Any) -> str:
    return row.item if row.statistic in ("coefficient", row.item) else f"{row.statistic} {row.item}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
