"""A run's plots along an axis: a band over time, a spline's curve, and an event study."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.evidence import evidence_for
from topicbounds.core.witness import Witness
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Metadata
from topicbounds.report import timeline
from topicbounds.report.figures import GREY, INK, MUTED, RED, Plot, area_style, confidence, short
from topicbounds.report.names import Names
from topicbounds.results.bounds import Bounds
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.wording import grouped
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Curve, Estimate, fitted_curves
from topicbounds.store.stored_run import StoredRun

MOST_POINTS = 300
FEW_POINTS = 12
POINTWISE = "The band is pointwise: no one model need attain a whole edge."
_THINNEST = 0.01  # of the axis: about the width of the line
_VALUES = ["time", "estimate", "lower", "upper"]
_OUTER = ["outer_lower", "outer_upper"]
MOST_PANELS, MOST_FIGURES = 24, 4
MOST_DRAWS = 20  # at which a curve that the run does not hold is evaluated
LEAST_PERIODS = 3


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


def curve_figures(result: Bounds) -> Iterator[Figure]:
    """One for each spline of each regression, with a panel a topic for ``shares ~ x``."""
    run, names, curves = result.run, Names(result), fitted_curves(result.run.measures)
    groups = grouped((x for x in curves if not x.side), lambda x: (x.description, x.column))
    sides = grouped(curves, lambda each: (id(each.design), each.column))
    models = _models(result) if groups else []
    for own in list(groups.values())[:MOST_FIGURES]:
        plot = _plot(names, own)
        for axes, curve in zip(plot.panels, own, strict=False):
            points = _points(result, sides[id(curve.design), curve.column], models)
            if points["margin"].notna().any():
                low, high, label = confidence(points)
                axes.fill_between(curve.grid, low, high, color=GREY, alpha=0.45, lw=0, label=label)
            if "lower" in points:
                look = area_style(points["search"].iloc[0])
                axes.fill_between(curve.grid, points["lower"], points["upper"], lw=0.5, **look)
            axes.plot(curve.grid, points["estimate"], color=INK, lw=1.1, label="estimate")
            timeline.Timeline(curve.grid, curve.column).mark(axes)
        plot.remark("The other regressors are at their means.")
        if "lower" in points:
            plot.remark(POINTWISE)
        elif not run.request.by_likelihood and len(models) < run.outcome.count:
            plot.remark(f"The curve is the mean over {len(models)} of the draws.")
        yield plot.finished(f"Fitted {names.outcome(own[0])}")


def event_figures(result: Bounds) -> Iterator[Figure]:
    """One for each term in focus whose levels are periods."""
    names, drawn = Names(result), []
    for family in names.regressions:
        for term in (x for x in family[0].labels.dummies if x.first in family[0].focus):
            line = timeline.of_levels([*term.levels, *term.bases], term.column)
            if line and len(term.levels) >= LEAST_PERIODS:
                drawn.append((family, term, line))
    for family, term, line in drawn[:MOST_FIGURES]:
        plot, (times, bases) = _plot(names, family), np.split(line.positions, [len(term.levels)])
        width = 0.5 * np.diff(np.unique(times)).min(initial=np.ptp(times))
        for axes, measure in zip(plot.panels, family, strict=False):
            points = result.rows[result.rows["key"] == measure.key][term.first :].head(len(times))
            look, lower = area_style(points["search"].iloc[0]), points["lower"]
            axes.bar(times, points["upper"] - lower, width, lower, lw=0.6, **look)
            axes.use_sticky_edges = False
            if points["margin"].notna().any():
                lower, upper, label = confidence(points)
                axes.vlines(times, lower, upper, color=INK, lw=0.8, label=label)
            axes.plot(times, points["estimate"], "o", ms=3.5, color=INK, label="estimate")
            if len(bases):
                axes.plot(bases, 0 * bases, "o", ms=4, color=INK, mfc="white", label="base period")
            axes.axhline(0, color=RED, lw=0.9, zorder=0.5)
            line.mark(axes)
        yield plot.finished(f"Effects on the {names.outcome(family[0])}")


def _plot(names: Names, outcomes: Sequence[Estimate]) -> Plot:
    plot = Plot.titled([names.topic(each) for each in outcomes[:MOST_PANELS]])
    plot.shows(len(plot.panels), len(outcomes), "topics")
    return plot


def _models(result: Bounds) -> list[Witness]:
    """Those whose mean value is the estimate: the best fit, or draws spread over the run."""
    run, found = result.run, result.found
    if isinstance(found, Likelihoods):
        return [found.witness(run, 0, "lower", int(found.losses.argmin()))]
    draws = np.unique(np.linspace(0, run.outcome.count - 1, MOST_DRAWS).round())
    return [run.record(int(draw)).target for draw in draws]


def _points(result: Bounds, curves: list[Curve], models: list[Witness]) -> pd.DataFrame:
    """For a curve and any ends of its band: the run's rows, if it was in focus, or else means."""
    curve, upper = curves[0], curves[-1]
    for place, each in enumerate(result.run.measures):
        if isinstance(each, Curve) and each.design is curve.design and each.name == curve.name:
            return result.rows[result.rows["measure"] == place]
    values = [[x.values(each.shares, each.topics) for x in (curve, upper)] for each in models]
    estimate, end = np.mean(values, axis=0)
    level, margin = (upper.variance.level, end - estimate) if upper.variance else (np.nan, np.nan)
    return pd.DataFrame({"estimate": estimate, "margin": margin, "level": level})
