"""The plot of a statistic's range over time."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.evidence import evidence_for
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Metadata
from topicbounds.report import timeline
from topicbounds.report.figures import INK, MUTED, Plot, area_style, short
from topicbounds.results.bounds import Bounds
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.store.stored_run import StoredRun

MOST_POINTS = 300
FEW_POINTS = 12
POINTWISE = "The band is pointwise: no one model need attain a whole edge."
_THINNEST = 0.01  # of the axis: about the width of the line
_VALUES = ["time", "estimate", "lower", "upper"]
_OUTER = ["outer_lower", "outer_upper"]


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
    if not (measures := {measure.name: measure for measure in banded(result.run)}):
        raise InputError(
            "This run has no statistic of each document and no means by period, so it has no "
            "band. Use plot_ranges."
        )
    if statistic is not None and statistic not in measures:
        raise InputError(f"There is no band of {statistic!r}. {suggestion(statistic, measures)}")
    measure = measures[statistic or next(iter(measures))]
    labels = result.run.labels if metadata is None else restore_columns(result.run.labels, metadata)
    by_period = None if measure.per_document else timeline.of_names(measure.items)
    line = by_period or timeline.of_documents(labels, time)
    rows = result.rows[result.rows["statistic"] == measure.name].assign(time=line.positions)
    known, plot = rows.dropna(subset=["time", "lower"]), Plot(4.1)
    plot.remark(POINTWISE)
    _draw_band(plot, known)
    if left_out := len(rows) - len(known):
        plot.remark(f"Left out for want of a time or a value: {left_out:,} of {len(rows):,}.")
    line.mark(plot.panels[0])
    source = measure.source if isinstance(measure, MeansMeasure) else measure
    plot.panels[0].set_ylabel(short(source.name, 36))
    return plot.finished(measure.description or measure.name)


def banded(run: StoredRun) -> list[Measure]:
    """The measures that can be drawn over time, those in focus first."""
    found = (
        measure
        for measure in run.measures
        if measure.per_document
        or (isinstance(measure, MeansMeasure) and timeline.of_names(measure.items))
    )
    return sorted(found, key=lambda measure: not measure.focus)


def _draw_band(plot: Plot, rows: pd.DataFrame) -> None:
    (axes,), places = plot.panels, rows["time"].rank(method="dense")
    if places.nunique() > MOST_POINTS:
        places = (rows["time"].rank(method="min") - 1) * MOST_POINTS // len(rows)
    for search, own in rows.groupby("search"):
        points, look = own[_VALUES].groupby(places).mean(), evidence_for(search)
        ends = points["time"], points["lower"], points["upper"]
        if len(own) > len(rows) / 2 and len(points) > FEW_POINTS:
            axes.fill_between(*ends, linewidth=0.4, **area_style(search))
        else:
            style, width = ":" if look.hatch else "-", np.clip(150 / len(points), 0.8, 3)
            axes.vlines(*ends, colors=look.colour, ls=style, lw=width, label=look.legend)
    points = rows[[*_VALUES, *_OUTER]].groupby(places).mean()
    style = "o-" if len(points) <= FEW_POINTS else "-"
    axes.plot(points["time"], points["estimate"], style, color=INK, lw=0.9, ms=4, label="estimate")
    if rows["outer_lower"].notna().all() and rows["focus"].all():
        axes.plot(points["time"], points[_OUTER], "--", c=MUTED, lw=0.5, label="proved outer range")
    if len(points) < len(rows):
        merged = f"{len(rows):,} rows make {len(points)} points"
        plot.remark(f"Neighbours in time are averaged: {merged}.")
    if (points["upper"] - points["lower"]).max() <= _THINNEST * np.ptp(axes.get_ylim()):
        plot.remark("The band is too thin to see; narrow need not mean robust.")
