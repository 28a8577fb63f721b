"""The plots of a spline's fitted curve, and of an event study's coefficients over time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from topicbounds.core.witness import Witness
from topicbounds.report import timeline
from topicbounds.report.band import POINTWISE
from topicbounds.report.figures import GREY, INK, RED, Plot, area_style, confidence
from topicbounds.report.names import Names
from topicbounds.results.bounds import Bounds
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.wording import grouped
from topicbounds.statistics.regression.curves import Curve, fitted_curves
from topicbounds.statistics.regression.estimates import Estimate

MOST_PANELS, MOST_FIGURES = 24, 4
MOST_DRAWS = 20  # at which a curve that the run does not hold is evaluated
LEAST_PERIODS = 3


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
