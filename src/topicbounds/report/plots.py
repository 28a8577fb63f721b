"""The plots of a run: its ranges, bands, curves and profile, and those of a sweep."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.evidence import PROFILE, evidence_for
from topicbounds.core.model import Witness
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Metadata
from topicbounds.report import figures
from topicbounds.report.audit_figures import plot_audit, plot_predictions, predicted
from topicbounds.report.figures import BLUE, GREY, INK, MUTED, ORANGE, RED, Plot, short
from topicbounds.report.names import Names
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.ranges import Likelihoods
from topicbounds.results.rows import Role, topic_label
from topicbounds.results.summary import VariableLabels
from topicbounds.results.sweeps import setting_name
from topicbounds.results.wording import grouped, interval, nats, number
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Curve, Estimate, fitted_curves
from topicbounds.store.stored_run import StoredRun

MOST_ROWS, MOST_PANELS, MOST_FIGURES = 60, 4, 4
MOST_OTHERS = 12  # with more rows in focus than this, no others are drawn
MOST_POINTS, FEW_POINTS = 300, 12  # of a band
MOST_DRAWS = 20  # at which a curve that the run does not hold is evaluated
MANY_DOCUMENTS, LEAST_PERIODS = 24, 3
POINTWISE = "The band is pointwise: no one model need attain a whole edge."
_ROW_HEIGHT, _CLOSE_ROW_HEIGHT = 0.3, 0.16  # inches
_WIDEST_OUTER = 3  # as a multiple of the rest of its row
_THINNEST = 0.01  # of the axis: about the width of the line
_SWEEP_COLUMNS = {"topics", "alpha", "eta", "statistic", "item", "search", "verdict", "warnings"}
_ENDS, _OUTER = ["estimate", "lower", "upper"], ["outer_lower", "outer_upper"]


def report_figures(
    result: Bounds | Audit, time: str | None, profile: Bounds | None, labels: VariableLabels
) -> Iterator[tuple[str, Figure]]:
    """Each with the name of its files."""
    if isinstance(result, Audit):
        yield "audit", plot_ranges(result, labels=labels)
        for at in predicted(result):
            yield "predictions" + f"-{at}" * (at > 1), plot_predictions(result, at, labels=labels)
        return
    run, first, names = result.run, result.run.measures[0], Names(result, labels)
    bands = (plot_band(result, each.name, time=time) for each in _banded(run)[:MOST_FIGURES])
    curves, periods = curve_figures(result, names), event_figures(result, names)
    for kind, several in {"band": bands, "curve": curves, "periods": periods}.items():
        yield from ((kind + f"-{at}" * (at > 1), x) for at, x in enumerate(several, start=1))
    band_says_it_all = first.per_document and len(first.items) > MANY_DOCUMENTS
    if any(measure.signed for measure in run.measures) or not band_says_it_all:
        yield "ranges", plot_ranges(result, labels=labels)
    if profile or run.request.method == "profile":
        yield "profile", plot_profile(profile or result)


def plot_ranges(result: Bounds | Audit, *, labels: VariableLabels = None) -> Figure:
    """Each coefficient or difference, with its range, outer range and confidence interval.

    ``result`` is a finished run; if it has none of those, the items of its first statistic are
    shown. An audit gets the figure of its report. ``labels`` are as for ``regression_table``.
    Returns a Matplotlib ``Figure``.
    """
    names = Names(result, labels)
    if isinstance(result := names.result, Audit):
        return plot_audit(result, names)
    run, table, signed = result.run, result.rows, result.rows["signed"].any()
    every = table[table["signed"] if signed else table["statistic"] == run.measures[0].name]
    every = every if every["basis"].all() else every[~every["basis"]]
    if every["focus"].sum() > MOST_OTHERS:
        every = every[every["focus"]]
    rows = every.sort_values("focus", ascending=False, kind="stable").head(MOST_ROWS).sort_index()
    called = [_called(names, row) if signed else row.item for row in rows.itertuples()]
    first = run.measures[rows["measure"].iloc[0]]
    title = "Estimates and their ranges" if signed else first.description or first.name
    one_item = len(rows.value_counts(["statistic", "item"])) == 1
    if one_item and isinstance(first, Estimate) and first.topic is not None:
        rows = rows.sort_values("estimate", ascending=False)
        called = [topic_label(run, run.measures[at]) for at in rows["measure"]]
        title = f"Coefficient on {names.regressor(first, rows['item'].iloc[0])}, by topic"
    plot = Plot(1.7 + (_ROW_HEIGHT if len(rows) <= 20 else _CLOSE_ROW_HEIGHT) * len(rows))
    (axes,), rows = plot.panels, rows.reset_index(drop=True)
    for row in rows.itertuples():
        figures.beside(axes, row.Index, interval(row.lower, row.upper, 3))
    if rescaled := signed and rows["term"].nunique() > 1:
        scales = _extents(rows).replace(0, 1)
        rows = rows.assign(**rows[[*_ENDS, *_OUTER, "margin"]].div(scales, axis=0))
        axes.set_xlim(-1.06, 1.06)
        plot.remark("Each row has its own scale: compare it with zero, not with other rows.")
    plot.shows(len(rows), len(every), "rows")
    _ranges(axes, rows, [short(name, 32) for name in called], signed)
    _uncertainty(plot, rows)
    if rescaled:
        axes.set_xticks([-0.6, 0, 0.6], ["negative", "0", "positive"])
        axes.tick_params(length=0)
    return plot.finished(title)


def _called(names: Names, row: Any) -> str:
    measure = names.run.measures[row.measure]
    return names.coefficient(measure, row.item) if isinstance(measure, Estimate) else row.name


def _ranges(axes: Axes, rows: pd.DataFrame, names: list[str], signed: bool) -> None:
    """The rows are numbered from 0."""
    for search, own in rows.dropna(subset="lower").groupby("search", sort=False):
        look = figures.area_style(search)
        axes.barh(own.index, own["upper"] - own["lower"], 0.5, own["lower"], lw=0.8, **look)
    axes.plot(rows["estimate"], rows.index, "o", ms=4.5, color=INK, label="estimate")
    figures.name_rows(axes, names, zero=signed)


def _extents(rows: pd.DataFrame) -> pd.Series:
    """How far from zero each row is drawn. A vast outer range would flatten the rest."""
    inner = np.fmax(rows[_ENDS].abs().max(axis=1), rows["estimate"].abs() + rows["margin"])
    return np.fmax(inner, np.minimum(rows[_OUTER].abs().max(axis=1), _WIDEST_OUTER * inner))


def _uncertainty(plot: Plot, rows: pd.DataFrame) -> None:
    """Draw the confidence intervals and the outer ranges."""
    (axes,), reach = plot.panels, 1.06 * _extents(rows).max()
    if len(known := rows.dropna(subset="margin")):
        lower, upper, label = figures.confidence(known)
        axes.hlines(known.index, lower, upper, color=INK, lw=0.9, label=label)
    if len(known := rows.dropna(subset="outer_lower")):
        look: Any = {"ms": 9, "mew": 0.1, "ls": "", "color": MUTED, "label": "proved outer range"}
        for end, marker in zip(_OUTER, ("$[$", "$]$"), strict=True):
            axes.plot(known[end], known.index, marker=marker, **look)
        axes.set_xlim(*np.clip(axes.get_xlim(), -reach, reach))
        if (known[_OUTER].abs() > reach).any(axis=None):
            plot.remark("An outer range runs off the plot.")


def plot_sweep(table: pd.DataFrame) -> Figure:
    """A Matplotlib ``Figure`` of the range at each setting, from the ``table`` of ``sweep``."""
    if not isinstance(table, pd.DataFrame) or {*_SWEEP_COLUMNS, *_ENDS} - {*table} or table.empty:
        raise InputError("plot_sweep needs the table that sweep returns, with at least one row.")
    table = table.assign(warned=table["warnings"].fillna("").astype(bool))
    keys = list(table.filter(["statistic", "item", "topic"]))
    items = [rows.reset_index() for _, rows in table.groupby(keys, sort=False, dropna=False)]
    judged = [rows for rows in items if rows["verdict"].fillna("").astype(bool).any()]
    shown = (judged or items)[:MOST_PANELS]
    plot = Plot(1.1 + sum(0.7 + _ROW_HEIGHT * len(rows) for rows in shown), len(shown))
    plot.shows(len(shown), len(judged or items), "items")
    if scored := "held_out" in table and table["held_out"].notna().any():
        plot.remark("At right: held-out log-likelihood a word | coherence. Higher is better.")
    if table["warned"].any():
        plot.remark("⚠ This setting has warnings: read them before relying on its range.")
    for axes, rows in zip(plot.panels, shown, strict=True):
        settings = list(rows.itertuples())
        _ranges(axes, rows, ["⚠ " * x.warned + setting_name(x) for x in settings], bool(judged))
        for label, row in zip(axes.get_yticklabels(), settings, strict=True):
            label.set_color(ORANGE if row.warned else INK)
            if scored:
                figures.beside(axes, row.Index, f"{row.held_out:.3f} | {row.coherence:.3f}")
        name = f"{row.statistic} {row.item}"
        if pd.notna(topic := getattr(row, "topic", None)):
            name += f", each fit's topic {topic:.0f}"
        axes.set_xlabel(short(name, 60))
    return plot.finished("Ranges across numbers of topics and priors")


def plot_profile(result: Bounds) -> Figure:
    """The best log-likelihood found against the value of each item in focus.

    ``result`` is what ``profile`` returns. Returns a Matplotlib ``Figure``.
    """
    if not isinstance(result, Bounds) or result.run.request.method != "profile":
        raise InputError("This result is not a profile. Make one with `topicbounds profile`.")
    assert isinstance(result.found, Likelihoods)
    rows = list(result.rows[result.rows["focus"]].itertuples())
    plot = Plot(1.5 + 2.4 * len(shown := rows[:MOST_PANELS]), len(shown))
    for axes, row in zip(plot.panels, shown, strict=True):
        _profile(axes, row, result.found)
    plot.remark(
        "Each point is a fit with a witness. Better fits may exist; this is not a confidence "
        "interval."
    )
    plot.shows(len(shown), len(rows), "items")
    return plot.finished("The best log-likelihood found at each value")


def _profile(axes: Axes, row: Any, found: Likelihoods) -> None:
    fits, allowed, loss = found.envelope(row.Index), found.allowed_loss, found.own_loss
    # A poor restart can lie thousands of nats down, and would flatten the rest.
    near = fits[fits["loss"] <= max(4 * allowed, np.nan_to_num(row.sign_cost))]
    axes.plot(near["value"], -near["loss"], color=INK, lw=0.8)
    for converged, points in near.groupby(near["converged"] == 1):
        label, face = ("fit", INK) if converged else ("fit, not converged", "white")
        axes.plot(points["value"], -points["loss"], "o", ms=4, color=INK, mfc=face, label=label)
    axes.axvspan(row.lower, row.upper, color=BLUE, alpha=0.18, lw=0, label=PROFILE.legend)
    axes.axhline(-allowed, color=BLUE, lw=0.9, ls="--", label=f"loss of {allowed:g} nats")
    bottom = np.nanmax([near["loss"].max(), 1.2 * allowed])
    axes.set_ylim(-1.06 * bottom, 0.06 * bottom)
    if row.signed:
        axes.axvline(0, color=RED, lw=0.9, zorder=1.5)
    if np.isfinite(row.sign_cost):
        label = f"a sign change was found at a cost of {number(row.sign_cost, 3)} nats"
        axes.set_title(label, loc="right", fontsize=9, color=RED)
    axes.locator_params(axis="x", nbins=6)
    name = f"coefficient on {row.name}" if row.role is Role.COEFFICIENT else row.name
    axes.set(xlabel=short(name, 60), ylabel="nats from the best fit")
    # A line, since the user's fit usually lies far below the foot of the plot.
    if np.isfinite(value := getattr(row, "own_estimate", np.nan)):
        below = f", {nats(loss)} below the best" if loss is not None and np.isfinite(loss) else ""
        axes.axvline(value, color=ORANGE, lw=1.4, ls=":", label=f"your fit{below}")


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
    if not (measures := {measure.name: measure for measure in _banded(result.run)}):
        raise InputError(
            "This run has no statistic of each document and no means by period, so it has no "
            "band. Use plot_ranges."
        )
    if statistic is not None and statistic not in measures:
        raise InputError(f"There is no band of {statistic!r}. {suggestion(statistic, measures)}")
    measure = measures[statistic or next(iter(measures))]
    labels = result.run.labels if metadata is None else restore_columns(result.run.labels, metadata)
    by_period = None if measure.per_document else figures.period_times(measure.items)
    line = by_period or figures.document_times(labels, time)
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


def _banded(run: StoredRun) -> list[Measure]:
    """The measures that can be drawn over time, those in focus first."""
    found = (
        measure
        for measure in run.measures
        if measure.per_document
        or (isinstance(measure, MeansMeasure) and figures.period_times(measure.items))
    )
    return sorted(found, key=lambda measure: not measure.focus)


def _draw_band(plot: Plot, rows: pd.DataFrame) -> None:
    (axes,), places = plot.panels, rows["time"].rank(method="dense")
    if places.nunique() > MOST_POINTS:
        places = (rows["time"].rank(method="min") - 1) * MOST_POINTS // len(rows)
    for search, own in rows.groupby("search"):
        points, look = own[["time", *_ENDS]].groupby(places).mean(), evidence_for(search)
        ends = points["time"], points["lower"], points["upper"]
        if len(own) > len(rows) / 2 and len(points) > FEW_POINTS:
            axes.fill_between(*ends, linewidth=0.4, **figures.area_style(search))
        else:
            style, width = ":" if look.hatch else "-", np.clip(150 / len(points), 0.8, 3)
            axes.vlines(*ends, colors=look.colour, ls=style, lw=width, label=look.legend)
    points = rows[["time", *_ENDS, *_OUTER]].groupby(places).mean()
    style = "o-" if len(points) <= FEW_POINTS else "-"
    axes.plot(points["time"], points["estimate"], style, color=INK, lw=0.9, ms=4, label="estimate")
    if rows["outer_lower"].notna().all() and rows["focus"].all():
        axes.plot(points["time"], points[_OUTER], "--", c=MUTED, lw=0.5, label="proved outer range")
    if len(points) < len(rows):
        merged = f"{len(rows):,} rows make {len(points)} points"
        plot.remark(f"Neighbours in time are averaged: {merged}.")
    if (points["upper"] - points["lower"]).max() <= _THINNEST * np.ptp(axes.get_ylim()):
        plot.remark("The band is too thin to see; narrow need not mean robust.")


def curve_figures(result: Bounds, names: Names) -> Iterator[Figure]:
    """One for each spline of each regression, with a panel a topic for ``shares ~ x``."""
    run, curves = result.run, fitted_curves(result.run.measures)
    groups = grouped((x for x in curves if not x.side), lambda x: (x.description, x.column))
    sides = grouped(curves, lambda each: (id(each.design), each.column))
    models = _models(result) if groups else []
    for own in list(groups.values())[:MOST_FIGURES]:
        plot = Plot.titled(list(map(names.topic, own)))
        for axes, curve in zip(plot.panels, own, strict=False):
            points = _points(result, sides[id(curve.design), curve.column], models)
            if points["margin"].notna().any():
                low, high, label = figures.confidence(points)
                axes.fill_between(curve.grid, low, high, color=GREY, alpha=0.45, lw=0, label=label)
            if "lower" in points:
                look = figures.area_style(points["search"].iloc[0])
                axes.fill_between(curve.grid, points["lower"], points["upper"], lw=0.5, **look)
            axes.plot(curve.grid, points["estimate"], color=INK, lw=1.1, label="estimate")
            figures.Timeline(curve.grid, names(curve.column)).mark(axes)
        plot.remark("The other regressors are at their means.")
        if "lower" in points:
            plot.remark(POINTWISE)
        elif not run.request.by_likelihood and len(models) < run.outcome.count:
            plot.remark(f"The curve is the mean over {len(models)} of the draws.")
        yield plot.finished(f"Fitted {names.outcome(own[0])}")


def event_figures(result: Bounds, names: Names) -> Iterator[Figure]:
    """One for each term in focus whose levels are periods."""
    drawn = []
    for family in names.regressions:
        for term in (x for x in family[0].labels.dummies if x.first in family[0].focus):
            line = figures.level_times([*term.levels, *term.bases], names(term.column))
            if line and len(term.levels) >= LEAST_PERIODS:
                drawn.append((family, term, line))
    for family, term, line in drawn[:MOST_FIGURES]:
        plot = Plot.titled(list(map(names.topic, family)))
        times, bases = np.split(line.positions, [len(term.levels)])
        width = 0.5 * np.diff(np.unique(times)).min(initial=np.ptp(times))
        for axes, measure in zip(plot.panels, family, strict=False):
            points = result.rows[result.rows["key"] == measure.key][term.first :].head(len(times))
            look, lower = figures.area_style(points["search"].iloc[0]), points["lower"]
            axes.bar(times, points["upper"] - lower, width, lower, lw=0.6, **look)
            axes.use_sticky_edges = False
            if points["margin"].notna().any():
                lower, upper, label = figures.confidence(points)
                axes.vlines(times, lower, upper, color=INK, lw=0.8, label=label)
            axes.plot(times, points["estimate"], "o", ms=3.5, color=INK, label="estimate")
            if len(bases):
                axes.plot(bases, 0 * bases, "o", ms=4, color=INK, mfc="white", label="base period")
            axes.axhline(0, color=RED, lw=0.9, zorder=0.5)
            line.mark(axes)
        yield plot.finished(f"Effects on the {names.outcome(family[0])}")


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
