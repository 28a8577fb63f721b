"""Where each document or period lies on the horizontal axis of a plot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.columns import cell, column, dates
from topicbounds.core.metadata.dates import period_starts
from topicbounds.readers.restoring import restore_columns
from topicbounds.report.figures import folded

_OBVIOUS = ("date", "datetime", "timestamp", "time", "month", "quarter", "period", "year")
_YEARS = (1400, 2200)


@dataclass(frozen=True, eq=False)
class Timeline:
    positions: Array  # NaN where the time is missing
    label: str
    dated: bool = False  # the positions are Matplotlib's day numbers

    def mark(self, axes: Axes) -> None:
        """Label the axis, with fewer ticks in a narrow panel."""
        ticks = 7 if axes.get_position().width > 0.5 else 3
        axes.set_xlabel(folded(self.label, 9 * ticks))
        if self.dated:
            locator = AutoDateLocator(minticks=min(3, ticks - 1), maxticks=ticks + 2)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            whole = not np.nanmax(self.positions % 1)
            axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=whole, steps=[1, 2, 5, 10]))
            axes.ticklabel_format(axis="x", useOffset=False)


def of_documents(labels: Labels, time: str | None) -> Timeline:
    """By the column ``time``; else by date-like ids or an obvious column; else in order."""
    if time is not None:
        labels = labels if time in labels.metadata else restore_columns(labels, needed=[time])
        return _chosen(column(labels.metadata, time))
    if found := of_names(labels.documents):
        return found
    labels = restore_columns(labels)
    names = {str(name).casefold(): str(name) for name in labels.metadata.columns}
    for name in (names[each] for each in _OBVIOUS if each in names):
        if found := _calendar(column(labels.metadata, name), name):
            return found
    return Timeline(np.arange(1.0, len(labels.documents) + 1), "document, in the order given")


def of_names(names: Sequence[str]) -> Timeline | None:
    """Ids or groups, if they are all dates, months, quarters or years."""
    return _calendar(pd.Series(names), "")


def of_levels(levels: Sequence[object], label: str) -> Timeline | None:
    """A column's values, if they are all numbers or all periods."""
    numbers = pd.to_numeric(names := pd.Series(map(str, levels)), errors="coerce").to_numpy(float)
    return Timeline(numbers, label) if np.isfinite(numbers).all() else _calendar(names, label)


def _chosen(values: pd.Series) -> Timeline:
    name, present = str(values.name), values.dropna()
    if present.empty:
        raise InputError(f"The metadata column {name!r} is empty. Choose another for the time.")
    if found := _calendar(values, name):
        return found
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    wrong = present[~np.isfinite(numbers[present.index])]
    if len(wrong):
        undated = wrong[period_starts(wrong.astype(str)).isna()]
        raise InputError(
            f"{cell(undated if len(undated) else wrong)}, so it cannot be the time. Use numbers "
            "throughout, or dates such as 1993-11-16 or 1993Q4."
        )
    return Timeline(numbers.to_numpy(), name)


def _calendar(values: pd.Series, name: str) -> Timeline | None:
    present = values.notna()
    values = values.astype(str).where(present) if values.dtype.kind == "M" else values
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if present.any() and numbers[present].between(*_YEARS).all():
        return Timeline(numbers.to_numpy(), name or "year")
    if not present.any() or numbers.notna().any():
        return None
    parsed = period_starts(texts := values.dropna().astype(str))
    if parsed.isna().any() and (parsed := dates(texts)) is None:
        return None
    days = np.full(len(values), np.nan)
    days[present] = date2num(parsed.dt.tz_localize(None).to_numpy())
    return Timeline(days, name or "date", dated=True)
