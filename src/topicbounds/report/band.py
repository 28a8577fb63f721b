"""The plot of a statistic's range over time."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.evidence import evidence_for
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Metadata
from topicbounds.report import timeline
from topicbounds.report.figures import (
    INK,
    MUTED,
    OUTER_LABEL,
    annotate,
    area_style,
    literal,
    new_figure,
    short,
)
from topicbounds.results.bounds import Bounds
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.store.stored_run import StoredRun

MOST_POINTS = 300
FEW_POINTS = 12
POINTWISE = "The band is pointwise: no one model need attain a whole edge."
_THINNEST = 0.01  # of the axis: about the width of the line
_VALUES = ["time", "estimate", "lower", "upper"]


def plot_band(
    result: Bounds,
    statistic: str | None = None,
    *,
    time: str | None = None,
    metadata: Metadata = None,
) -> Figure:
    """The estimate and range over time of a statistic of each document, or of means by period.

    result: a finished run.
    statistic: its name in ``tidy()``; the default is the first such.
    time: a metadata column of dates or numbers. Without it, documents go by their ids if those are
        dates, or by a column with a name like "date" or "year", or else in order. Periods are
        their own time.
    metadata: a table with that column, for a stored run that did not use it.

    Returns a Matplotlib ``Figure``.
    """
    if not isinstance(result, Bounds):
        raise InputError(
            "plot_band takes the result of bounds. For an audit's outcome over time, give it "
            "predict= and use plot_predictions."
        )
    measure = _choose(result.run, statistic)
    labels = result.run.labels if metadata is None else restore_columns(result.run.labels, metadata)
    line = (
        timeline.of_documents(labels, time)
        if measure.per_document
        else timeline.of_names(measure.items)
    )
    assert line is not None
    rows = result.rows[result.rows["statistic"] == measure.name].assign(time=line.positions)
    known = rows.dropna(subset=["time", "lower"])
    places, averaged = _places(known["time"])
    figure, (axes,) = new_figure(4.1)
    searches = known["search"].value_counts()
    for search, count in searches.items():
        chosen = known["search"] == search
        points = known.loc[chosen, _VALUES].groupby(places[chosen]).mean()
        _draw(axes, points, search, filled=count > len(known) / 2 and len(points) > FEW_POINTS)
    centre = known[_VALUES].groupby(places).mean()
    marker = "o" if len(centre) <= FEW_POINTS else ""
    axes.plot(
        centre["time"], centre["estimate"], color=INK, lw=0.9, marker=marker, ms=4, label="estimate"
    )
    if known["outer_lower"].notna().all() and known["focus"].all():
        outer = known[["outer_lower", "outer_upper"]].groupby(places).mean()
        axes.plot(centre["time"], outer, color=MUTED, lw=0.5, ls="--", label=OUTER_LABEL)
    time_axis(axes, line)
    source = measure.source if isinstance(measure, MeansMeasure) else measure
    axes.set_ylabel(short(source.name, 36), fontsize=9, **literal())
    remarks = [POINTWISE, *averaged]
    if (centre["upper"] - centre["lower"]).max() <= _THINNEST * np.ptp(axes.get_ylim()):
        remarks.append("The band is too thin to see; narrow need not mean robust.")
    if left_out := len(rows) - len(known):
        remarks.append(f"Left out for want of a time or a value: {left_out:,} of {len(rows):,}.")
    annotate(figure, measure.description or measure.name, remarks)
    return figure


def banded(run: StoredRun) -> list[Measure]:
    """The measures that can be drawn over time, those in focus first."""
    found = (
        measure
        for measure in run.measures
        if measure.per_document
        or (isinstance(measure, MeansMeasure) and timeline.of_names(measure.items))
    )
    return sorted(found, key=lambda measure: not measure.focus)


def _choose(run: StoredRun, statistic: str | None) -> Measure:
    measures = {measure.name: measure for measure in banded(run)}
    if not measures:
        raise InputError(
            "This run has no statistic of each document and no means by period, so it has no "
            "band. Use plot_ranges."
        )
    if statistic is not None and statistic not in measures:
        raise InputError(f"There is no band of {statistic!r}. {suggestion(statistic, measures)}")
    return measures[statistic or next(iter(measures))]


def _places(times: pd.Series) -> tuple[pd.Series, list[str]]:
    """Each row's point on the plot, and a remark where rows share one."""
    places = times.rank(method="dense")
    if places.nunique() > MOST_POINTS:
        places = (times.rank(method="min") - 1) * MOST_POINTS // len(times)
    if (count := places.nunique()) == len(times):
        return places, []
    return places, [f"Neighbours in time are averaged: {len(times):,} rows make {count} points."]


def _draw(axes: Axes, points: pd.DataFrame, search: str, filled: bool) -> None:
    look, ends = evidence_for(search), (points["time"], points["lower"], points["upper"])
    if filled:
        axes.fill_between(*ends, linewidth=0.4, **area_style(look))
    else:
        style: Literal["dotted", "solid"] = "dotted" if look.hatch else "solid"
        width = float(np.clip(150 / len(points), 0.8, 3))
        axes.vlines(*ends, colors=look.colour, linestyles=style, lw=width, label=look.legend)


def time_axis(axes: Axes, line: timeline.Timeline, ticks: int = 7) -> None:
    axes.set_xlabel(short(line.label, 60), fontsize=9, **literal())
    if line.dated:
        locator = AutoDateLocator(minticks=min(3, ticks - 1), maxticks=ticks + 2)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        whole = not np.nanmax(line.positions % 1)
        axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=whole, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False)
