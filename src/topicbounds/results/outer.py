"""How an outer range is written."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import isnan

from topicbounds.results.wording import interval

OUTER = "outer"  # a column's heading
OUT_OF_FOCUS = "the row is undefined or out of focus"


def outer_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Rounded outwards, so that what is printed is proved too. Empty where nothing is."""
    if isnan(lower):
        return ""
    down, up = (Context(digits, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    ends = down.create_decimal_from_float(lower), up.create_decimal_from_float(upper)
    return interval(float(ends[0]), float(ends[1]), digits)
