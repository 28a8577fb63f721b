"""What the draws' certificates prove together, and the sentences that say so."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import ceil, floor, isnan
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.identified_set.certificates.certificate import Claims
from topicbounds.identified_set.records import Record
from topicbounds.results.inference import robust_credible_interval
from topicbounds.results.wording import interval, some_of
from topicbounds.store.stored_run import StoredRun

OUTER = "outer"  # a column's heading
LEGEND = f"{OUTER}: proved to hold every exact factorization of these word probabilities"
_NO_CERTIFICATE = "the run has no certificate"
_OUT_OF_FOCUS = "the row is undefined or out of focus"


@dataclass(frozen=True, eq=False)
class OuterDraws:
    lower: Array  # draws x rows, NaN where nothing is proved
    upper: Array
    reasons: list[Counter[str]]  # for each measure, at how many draws each reason applied
    # By row and draw: the sign, the level and the fraction produced.
    breakdowns: dict[int, dict[int, Array]] = field(default_factory=dict)

    @classmethod
    def blank(cls, shape: tuple[int, int], measures: int) -> "OuterDraws":
        reasons: list[Counter[str]] = [Counter() for _ in range(measures)]
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), reasons)

    def add(self, draw: int, record: Record) -> None:
        claims = Claims.read(record.arrays)
        for place, tally in enumerate(self.reasons):
            tally.update(filter(None, [claims.reasons[place] if claims else _NO_CERTIFICATE]))
        if claims:
            self.lower[draw], self.upper[draw] = claims.ends
            for row, *claim in claims.breakdowns:
                self.breakdowns.setdefault(int(row), {})[draw] = np.array(claim)

    def columns(self, rows: pd.DataFrame, defined: Array, level: float) -> pd.DataFrame:
        """A row has outer figures only if it is ``defined`` and bounded at every draw."""
        count, rounding = len(self.lower), rows["rounding"].to_numpy()
        bounded = np.isfinite(self.lower).sum(axis=0)
        whole = np.where((bounded == count) & defined, 1, np.nan)
        positive, negative = (
            (self.lower > rounding).sum(axis=0),
            (self.upper < -rounding).sum(axis=0),
        )
        reasons = np.array(
            [max(x, key=x.__getitem__, default=_OUT_OF_FOCUS) for x in self.reasons], dtype=object
        )
        columns = {
            "outer_lower": self.lower.mean(axis=0) * whole,
            "outer_upper": self.upper.mean(axis=0) * whole,
            "bounded_draws": bounded,
            "proved_positive": positive,
            "proved_negative": negative,
            "unproved": np.where(bounded < count, reasons[rows["measure"]], ""),
        }
        if count > 1:
            intervals = np.full((len(rows), 2), np.nan)
            for row in np.flatnonzero((whole == 1) & (rows["optimised"] | ~rows["per_document"])):
                ends = self.lower[:, row], self.upper[:, row]
                intervals[row] = robust_credible_interval(*ends, level)
            signed = np.where(rows["signed"], whole, np.nan)
            columns |= {
                "outer_credible_lower": intervals[:, 0],
                "outer_credible_upper": intervals[:, 1],
                "outer_lower_probability": positive / count * signed,
                "outer_upper_probability": (1 - negative / count) * signed,
            }
        return pd.DataFrame(columns, rows.index).join(self._breakdown_columns())

    def _breakdown_columns(self) -> pd.DataFrame:
        """Where every draw has a level, for one sign: the highest, and the least produced."""
        found = {}
        for row, claims in self.breakdowns.items():
            signs, levels, produced = np.transpose(list(claims.values()))
            if len(claims) == len(self.lower) and np.ptp(signs) == 0:
                found[row] = signs[0], levels.max(), produced.min()
        names = ["breakdown_sign", "breakdown_level", "breakdown_produced"]
        return pd.DataFrame(list(found.values()), list(found), names if found else None)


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
        return _OUT_OF_FOCUS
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
