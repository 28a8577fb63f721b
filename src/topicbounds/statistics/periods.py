"""Which period a row is in, numbered so that the one before is one less, gaps and all."""

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import cell, dates, in_order

CALENDAR = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}
_WRITTEN = {"quarter": (r"(\d{4})[- ]?[Qq]([1-4])", 4), "month": (r"(\d{4})[-Mm](\d\d?)", 12)}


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
            length = (
                f"{step:g} {unit}{'' if step == 1 else 's'} of"
                if unit
                else f"a step of {step:g} in"
            )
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
