"""The sentences that say what the draws' certificates prove."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import ceil, floor, isnan
from typing import Any

import pandas as pd

from topicbounds.core.errors import listing
from topicbounds.results.rows import keywords
from topicbounds.results.wording import interval, some_of
from topicbounds.store.stored_run import StoredRun

OUTER = "outer"  # a column's heading
OUT_OF_FOCUS = "the row is undefined or out of focus"


def outer_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Rounded outwards, so that what is printed is proved too. Empty where nothing is."""
    if isnan(lower):
        return ""
    down, up = (Context(digits, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    ends = down.create_decimal_from_float(lower), up.create_decimal_from_float(upper)
    return interval(float(ends[0]), float(ends[1]), digits)


def unproved_lines(rows: pd.DataFrame) -> Iterator[str]:
    """A line for each reason why some of these rows have no outer range."""
    if "unproved" not in rows:
        return
    for reason, own in rows[rows["unproved"] != ""].groupby("unproved", sort=False):
        which = own["name"].iloc[0] if len(own) == 1 else some_of(own["name"], len(rows))
        which = "" if len(own) == len(rows) > 1 else f" for {which}"
        where = " at some draws" * bool(own["bounded_draws"].any())
        yield f"No outer range is proved{which}, because {reason}{where}."


def breakdown_clause(run: StoredRun, row: Any) -> str:
    terms = keywords(run, run.measures[row.measure].named_topics[0])
    sign = "positive" if row.breakdown_sign > 0 else "negative"
    # Rounded against the claim.
    level, produced = ceil(100 * row.breakdown_level), floor(100 * row.breakdown_produced)
    where = "every draw it produces at least" if hasattr(row, "draws") else "your fit it produces"
    return (
        f"the sign is proved {sign} if this topic produces more than {level}% of the uses of "
        f"{listing(terms, 5)}; in {where} {produced}%"
    )
