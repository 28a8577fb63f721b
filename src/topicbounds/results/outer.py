"""The sentences that say what the draws' certificates prove."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import ceil, floor, isnan
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import listing
from topicbounds.results.wording import interval, some_of
from topicbounds.store.stored_run import StoredRun

OUTER = "outer"  # a column's heading
LEGEND = f"{OUTER}: proved to hold every exact factorization of these word probabilities"
OUT_OF_FOCUS = "the row is undefined or out of focus"


def outer_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Rounded outwards, so that what is printed is proved too. Empty where nothing is."""
    if isnan(lower):
        return ""
    down, up = (Context(digits, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    ends = down.create_decimal_from_float(lower), up.create_decimal_from_float(upper)
    return interval(float(ends[0]), float(ends[1]), digits)


def proved_sign(row: Any) -> str:
    """The sign that is proved at every draw, if there is one."""
    count = getattr(row, "draws", 1)
    if isnan(row.outer_lower):
        return ""
    return "positive" * (row.proved_positive == count) or "negative" * (
        row.proved_negative == count
    )


def proof(row: Any) -> tuple[str, str]:
    """The headline and explanation for a row with a ``proved_sign``."""
    sign, ends = proved_sign(row), outer_interval(row.outer_lower, row.outer_upper)
    what, where = "this fit", "all lie"
    if hasattr(row, "draws"):
        what, where = f"these {row.draws:,} draws", "the range of their mean lies"
    return (
        f"The sign is proved {sign} for {what}.",
        f"No exact factorization of {what} changes the sign: {where} within {ends}{_t(row)}.",
    )


def _t(row: Any) -> str:
    ends = outer_interval(row.t_outer_lower, row.t_outer_upper, 3)
    return ends and f", with t within {ends}"


def proved_at_draws(row: Any) -> str:
    """For a row whose draws disagree: that a proof at each draw does not settle the sign."""
    if not (row.proved_positive and row.proved_negative):
        return ""
    return (
        f" The sign is proved positive at {row.proved_positive:,} and negative at "
        f"{row.proved_negative:,}: a proof covers one draw alone."
    )


def why_unproved(row: Any) -> str:
    """A clause, for a row with no ``proved_sign``."""
    count = getattr(row, "draws", 1)
    if row.unproved:
        some = 0 < row.bounded_draws < count
        return row.unproved + f" at {count - row.bounded_draws:,} of {count:,} draws" * some
    if count == 1:
        return f"the outer range, {outer_interval(row.outer_lower, row.outer_upper)}, includes zero"
    still_open = count - row.proved_positive - row.proved_negative
    if not still_open:
        return OUT_OF_FOCUS
    return f"the outer range includes zero at {still_open:,} of {count:,} draws"


def unproved_lines(rows: pd.DataFrame) -> Iterator[str]:
    """A line for each reason why some of these rows have no outer range."""
    if "unproved" not in rows:
        return
    for reason, own in rows[rows["unproved"] != ""].groupby("unproved", sort=False):
        which = own["name"].iloc[0] if len(own) == 1 else some_of(own["name"], len(rows))
        which = "" if len(own) == len(rows) > 1 else f" for {which}"
        yield f"No outer range is proved{which}, because {reason}{_at_some(own)}."


def _at_some(rows: pd.DataFrame) -> str:
    return " at some draws" if rows["bounded_draws"].any() else ""


def breakdown_clauses(run: StoredRun, row: Any) -> Iterable[str]:
    if isnan(getattr(row, "breakdown_level", np.nan)):
        return []
    keywords = run.inputs["terms"][run.measures[row.measure].named_topics[0].keywords]
    sign = "positive" if row.breakdown_sign > 0 else "negative"
    # Rounded against the claim.
    level, produced = ceil(100 * row.breakdown_level), floor(100 * row.breakdown_produced)
    where = (
        "in every draw it produces at least" if hasattr(row, "draws") else "in your fit it produces"
    )
    return [
        f"the sign is proved {sign} if this topic produces more than {level}% of the uses of "
        f"{listing(keywords, 5)}; {where} {produced}%"
    ]
