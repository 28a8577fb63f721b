"""A regression's observations, their order in time, and the linear maps that follow from both.

An observation is a document or, after aggregation, a group of them. A group's value is kept in the
place of its first document, so means, lags and differences all map documents to documents.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import cell, dates, group_codes, in_order
from topicbounds.statistics.measure import stored

CALENDAR = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}
_WRITTEN = {"quarter": (r"(\d{4})[- ]?[Qq]([1-4])", 4), "month": (r"(\d{4})[-Mm](\d\d?)", 12)}


@stored("linear_map")
@dataclass(frozen=True, eq=False)
class LinearMap:
    """A sparse D x D matrix. A document whose row is empty has no value."""

    size: int
    rows: Array
    columns: Array
    weights: Array

    @cached_property
    def matrix(self) -> sparse.csr_array:
        entries = (self.weights, (self.rows, self.columns))
        return sparse.csr_array(entries, shape=(self.size, self.size))

    @cached_property
    def _empty(self) -> Array:
        return np.flatnonzero(np.bincount(self.rows, minlength=self.size) == 0)

    def __call__(self, values: Array) -> Array:
        mapped = self.matrix @ values
        mapped[self._empty] = np.nan
        return mapped


@dataclass(frozen=True, eq=False)
class Panel:
    documents: Array  # the place of each observation among the documents, ascending
    groups: Array | None = None  # each document's observation, or -1; None without aggregation
    weights: Array | None = None  # of each document in its group's mean
    time: pd.Series | None = None  # by observation
    unit: pd.Series | None = None

    def means(self, defined: Array) -> LinearMap:
        """To each group's weighted mean over those of its documents that are ``defined``."""
        assert self.groups is not None and self.weights is not None
        members = np.flatnonzero(defined & (self.groups >= 0))
        groups, weights = self.groups[members], self.weights[members]
        weights = weights / np.bincount(groups, weights)[groups]
        return LinearMap(len(defined), self.documents[groups], members, weights)

    def shift(self, periods: int, difference: bool) -> LinearMap:
        """To the value ``periods`` earlier, or to the ``difference`` from it."""
        earlier = self.earlier(periods)
        now, then = self.documents[earlier >= 0], self.documents[earlier[earlier >= 0]]
        signs = np.ones(len(now))
        if difference:
            now, then, signs = np.r_[now, now], np.r_[now, then], np.r_[signs, -signs]
        size = len(self.documents if self.groups is None else self.groups)
        return LinearMap(size, now, then, signs)

    def earlier(self, periods: int) -> Array:
        """For each observation, that of its unit ``periods`` before, or -1 if there is none."""
        known, index, _ = self._calendar
        wanted = [index.get_level_values(0), index.get_level_values(1) - periods]
        found = index.get_indexer(pd.MultiIndex.from_arrays(wanted))
        earlier = np.full(len(self.documents), -1)
        earlier[known] = np.where(found >= 0, known[found], -1)
        return earlier

    @property
    def note(self) -> str:
        within = "" if self.unit is None else f" They are taken within {self.unit.name!r}."
        return f"For lags and differences, a period is {self._calendar[2]}.{within}"

    @cached_property
    def _calendar(self) -> tuple[Array, pd.MultiIndex, str]:
        """The observations with a time and a unit; those, as numbers; and what a period is."""
        if self.time is None:
            raise InputError(
                "A lag or a difference needs a regression with a time column, and in a panel the "
                "column of its units too.",
                see="--time and --unit",
            )
        units = np.zeros(len(self.time), int) if self.unit is None else group_codes(self.unit)[0]
        if not len(known := np.flatnonzero(self.time.notna().to_numpy() & (units >= 0))):
            raise InputError("No document has both a time and a unit. Check those columns.")
        times = self.time.iloc[known]
        numbers, period = period_numbers(times)
        index = pd.MultiIndex.from_arrays([units[known], numbers])
        if (again := index.duplicated()).any():
            of = "" if self.unit is None else f" of its {self.unit.name}"
            raise InputError(
                f"{cell(times[again])}, as an earlier one{of} does, so a lag is ambiguous. Name "
                "the column of the panel's units, or aggregate to one observation a period.",
                see="--unit and --aggregate",
            )
        return known, index, period


def calendar_periods(values: pd.Series, period: str) -> pd.Series:
    """The year, quarter, month, week or day of each date."""
    if (parsed := dates(values)) is None:
        raise InputError(
            f"The metadata column {values.name!r} is not a date throughout, or leaves open which "
            "is the day and which the month. Write each like 1993-11-16."
        )
    return parsed.dt.tz_localize(None).dt.to_period(CALENDAR[period])


def period_numbers(times: pd.Series) -> tuple[Array, str]:
    """Whole numbers for times that are not missing, and what one period is, in words.

    Whole numbers, quarters, months and evenly spaced dates lie on a calendar, which can have
    gaps. Other times, such as the dates of meetings, are counted in the order in which they occur.
    """
    counts, unit = _counts(times)
    distinct, ranks = np.unique(counts, return_inverse=True)
    gaps = np.diff(distinct)
    if len(gaps) and unit is not None:
        whole = bool((gaps % 1 == 0).all())
        step = np.gcd.reduce(gaps.astype(np.int64)) if whole else gaps.min()
        steps = (counts - distinct[0]) / step
        usual = np.median(gaps) < 1.5 * step or (whole and unit != "day")
        if usual and np.abs(steps - np.rint(steps)).max() < 0.01:
            units = f"{step:g} {unit}{'' if step == 1 else 's'}"
            length = f"{units} of" if unit else f"a step of {step:g} in"
            return np.rint(steps).astype(np.int64), f"{length} {times.name!r}"
    return ranks, f"the step from one value of {times.name!r} to the next, however far apart"


def _counts(times: pd.Series) -> tuple[Array, str | None]:
    """Numbers in the order of time, and their unit: none if distances between them mean nothing."""
    if getattr(times.dtype, "ordered", False):
        return times.cat.codes.to_numpy(np.float64), ""
    if not (is_numeric_dtype(times) or is_datetime64_any_dtype(times)):
        for unit, (pattern, a_year) in _WRITTEN.items():
            parts = times.astype(str).str.extract(f"^{pattern}$").to_numpy(np.float64)
            if (parts[:, 1] <= a_year).all():
                return parts[:, 0] * a_year + parts[:, 1], unit
    times = in_order(times) if (dated := dates(times)) is None else dated
    if is_numeric_dtype(times):
        if np.isinf(numbers := times.to_numpy(np.float64)).any():
            raise InputError(f"{cell(times[np.isinf(numbers)])}, which is not a time.")
        return numbers, ""
    if is_datetime64_any_dtype(times):
        on = times.dt.tz_localize(None).dt
        if on.time.nunique() == 1 and (on.day.nunique() == 1 or on.is_month_end.all()):
            return (12 * on.year + on.month).to_numpy(np.float64), "month"
        if on.time.nunique() == 1:
            return on.normalize().to_numpy("datetime64[D]").astype(np.float64), "day"
    return pd.factorize(times, sort=True)[0], None
