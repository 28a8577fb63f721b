"""The plots of a spline's fitted curve, and of an event study's coefficients over time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.evidence import evidence_for
from topicbounds.core.witness import Witness
from topicbounds.report import timeline
from topicbounds.report.band import POINTWISE, time_axis
from topicbounds.report.figures import (
    GREY,
    INK,
    ZERO,
    annotate,
    area_style,
    left_out,
    literal,
    new_figure,
    short,
)
from topicbounds.report.plots import confidence_label
from topicbounds.results.bounds import Bounds
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.phrases import capital, outcome_words, topic_words
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.curves import Curve, fitted_curves
from topicbounds.statistics.regression.estimates import Coefficients, Estimate

MOST_PANELS, MOST_FIGURES = 24, 4
MOST_DRAWS = 20  # at which a curve that the run does not hold is evaluated
LEAST_PERIODS = 3


@dataclass(frozen=True, eq=False)
class _Panel:
    measure: Estimate
    line: timeline.Timeline
    points: pd.DataFrame  # estimate, margin of error and level; lower, upper and search if known
    bases: Sequence[float] = ()  # an event study's periods that are zero by construction


def curve_figures(result: Bounds) -> list[Figure]:
    """One for each spline of each regression, with a panel a topic for ``shares ~ x``."""
    curves = fitted_curves(result.run.measures)
    groups: dict[tuple[str, str], list[Curve]] = {}
    for each in (each for each in curves if not each.side):
        groups.setdefault((each.description, each.column), []).append(each)
    uppers = {(id(each.design), each.column): each for each in curves if each.side == 1}
    models = list(_models(result)) if groups else []
    figures = []
    for own in list(groups.values())[:MOST_FIGURES]:
        panels = [
            _curve(result, each, uppers.get((id(each.design), each.column)), models)
            for each in own[:MOST_PANELS]
        ]
        remarks = ["The other regressors are at their means."]
        if "lower" in panels[0].points:
            remarks.append(POINTWISE)
        elif not result.run.request.by_likelihood and len(models) < result.run.outcome.count:
            remarks.append(f"The curve is the mean over {len(models)} of the draws.")
        figures.append(_figure(result, panels, "Fitted", remarks, len(own)))
    return figures


def event_figures(result: Bounds) -> list[Figure]:
    """One for each term in focus whose levels are periods."""
    groups: dict[tuple[str, int], list[_Panel]] = {}
    for place, measure in enumerate(result.run.measures):
        if not (isinstance(measure, Coefficients) and measure.labels):
            continue
        for each in measure.labels.dummies:
            size, line = len(each.levels), _periods([*each.levels, *each.bases], each.column)
            if line is None or size < LEAST_PERIODS or each.first not in measure.focus:
                continue
            rows = result.rows[result.rows["measure"] == place][each.first : each.first + size]
            own = timeline.Timeline(line.positions[:size], each.column, line.dated)
            panel = _Panel(measure, own, _with_margin(rows), list(line.positions[size:]))
            groups.setdefault((measure.name, each.first), []).append(panel)
    return [
        _figure(result, own[:MOST_PANELS], "Effects on the", [], len(own))
        for own in list(groups.values())[:MOST_FIGURES]
    ]


def _periods(levels: Sequence[str], column: str) -> timeline.Timeline | None:
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        return timeline.Timeline(numbers, column)
    return timeline.of_names(levels)


def _models(result: Bounds) -> Iterator[Witness]:
    """Those whose mean value is the estimate: the best fit, or draws spread over the run."""
    run, found = result.run, result.found
    if isinstance(found, Likelihoods):
        yield found.witness(run, 0, "lower", int(found.losses.argmin()))
        return
    for draw in np.unique(np.linspace(0, run.outcome.count - 1, MOST_DRAWS).round()):
        yield run.record(int(draw)).target


def _curve(result: Bounds, curve: Curve, upper: Curve | None, models: Sequence[Witness]) -> _Panel:
    line = timeline.Timeline(curve.grid, curve.column)
    for place, each in enumerate(result.run.measures):
        same = isinstance(each, Curve) and each.design is curve.design and not each.side
        if same and each.column == curve.column:  # type: ignore[attr-defined]
            return _Panel(curve, line, _with_margin(result.rows[result.rows["measure"] == place]))

    def mean(measure: Measure) -> np.ndarray:
        return np.mean([measure.values(each.shares, each.topics) for each in models], axis=0)

    points = pd.DataFrame({"estimate": mean(curve), "margin": np.nan, "level": np.nan})
    if upper and upper.variance:
        points = points.assign(margin=mean(upper) - points["estimate"], level=upper.variance.level)
    return _Panel(curve, line, points)


def _with_margin(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(margin=rows["critical"] * rows["standard_error"])


def _figure(
    result: Bounds, panels: Sequence[_Panel], lead: str, remarks: list[str], count: int
) -> Figure:
    run, columns = result.run, 1 if len(panels) <= 2 else 3
    rows = -(-len(panels) // columns)
    figure, grid = new_figure(1.5 + rows * (2.5 if columns == 1 else 1.3), len(panels), columns)
    for number, (axes, panel) in enumerate(zip(grid, panels, strict=True)):
        (_draw_curve if isinstance(panel.measure, Curve) else _draw_periods)(axes, panel)
        time_axis(axes, panel.line, 7 if columns == 1 else 3)
        if number < len(panels) - columns:
            axes.set_xlabel("")
        if panel.measure.topic is not None:
            name = topic_words(run, panel.measure.named_topics[0])
            axes.set_title(short(name, 26), fontsize=8, **literal())
            axes.tick_params(labelsize=7)
    outcome = outcome_words(run, panels[0].measure, panels[0].measure.topic is not None)
    remarks = [*remarks, *left_out(len(panels), count, "topics")]
    annotate(figure, capital(f"{lead} {outcome}"), remarks)
    return figure


def _draw_curve(axes: Axes, panel: _Panel) -> None:
    x, points = panel.line.positions, panel.points
    if points["margin"].notna().any():
        ends = points["estimate"] - points["margin"], points["estimate"] + points["margin"]
        axes.fill_between(x, *ends, color=GREY, alpha=0.45, lw=0, label=confidence_label(points))
    if "lower" in points:
        look = area_style(evidence_for(points["search"].iloc[0]))
        axes.fill_between(x, points["lower"], points["upper"], linewidth=0.5, **look)
    axes.plot(x, points["estimate"], color=INK, lw=1.1, label="estimate")


def _draw_periods(axes: Axes, panel: _Panel) -> None:
    x, points = panel.line.positions, panel.points
    if points["margin"].notna().any():
        ends = points["estimate"] - points["margin"], points["estimate"] + points["margin"]
        axes.vlines(x, *ends, color=INK, lw=0.8, label=confidence_label(points), zorder=2)
    look = area_style(evidence_for(points["search"].iloc[0]))
    width = 0.5 * np.diff(np.unique(x)).min(initial=np.ptp(x))
    axes.bar(x, points["upper"] - points["lower"], width, points["lower"], linewidth=0.6, **look)
    axes.plot(x, points["estimate"], "o", ms=3.5, color=INK, label="estimate")
    if zeros := [0] * len(panel.bases):
        axes.plot(panel.bases, zeros, "o", ms=4, color=INK, mfc="white", label="base period")
    axes.axhline(0, color=ZERO, lw=0.9, zorder=0.5)
    axes.use_sticky_edges = False
