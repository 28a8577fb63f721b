"""The plots of ranges side by side, of a sweep, and of the likelihood profile."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError
from topicbounds.core.evidence import PROFILE
from topicbounds.report import figures
from topicbounds.report.audit_figures import plot_audit
from topicbounds.report.figures import BLUE, INK, MUTED, ORANGE, RED, Plot, beside, short
from topicbounds.report.names import Names, with_topic_labels
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.result import VariableLabels
from topicbounds.results.rows import Role, topic_label
from topicbounds.results.sweeps import setting_name
from topicbounds.results.wording import interval, nats, number
from topicbounds.statistics.regression.estimates import Estimate

MOST_ROWS, MOST_PANELS = 60, 4
MOST_OTHERS = 12  # with more rows in focus than this, no others are drawn
_ROW_HEIGHT, _CLOSE_ROW_HEIGHT = 0.3, 0.16  # inches
_WIDEST_OUTER = 3  # as a multiple of the rest of its row
_SWEEP_COLUMNS = {"topics", "alpha", "eta", "statistic", "item", "search", "verdict", "warnings"}
_ENDS, _OUTER = ["estimate", "lower", "upper"], ["outer_lower", "outer_upper"]


def plot_ranges(result: Bounds | Audit, *, labels: VariableLabels = None) -> Figure:
    """Each coefficient or difference, with its range, outer range and confidence interval.

    ``result`` is a finished run; if it has none of those, the items of its first statistic are
    shown. An audit gets the figure of its report. ``labels`` are as for ``regression_table``, but a
    run takes only those of topics. Returns a Matplotlib ``Figure``.
    """
    if isinstance(result, Audit):
        return plot_audit(result, labels)
    result = with_topic_labels(result, labels)
    run, table, signed = result.run, result.rows, result.rows["signed"].any()
    every = table[table["signed"] if signed else table["statistic"] == run.measures[0].name]
    every = every if every["basis"].all() else every[~every["basis"]]
    if every["focus"].sum() > MOST_OTHERS:
        every = every[every["focus"]]
    rows = every.sort_values("focus", ascending=False, kind="stable").head(MOST_ROWS).sort_index()
    names, first = rows["name" if signed else "item"], run.measures[rows["measure"].iloc[0]]
    title = "Estimates and their ranges" if signed else first.description or first.name
    one_item = len(rows.value_counts(["statistic", "item"])) == 1
    if one_item and isinstance(first, Estimate) and first.topic is not None:
        rows = rows.sort_values("estimate", ascending=False)
        names = [topic_label(run, run.measures[at]) for at in rows["measure"]]
        title = f"Coefficient on {Names(result).regressor(first, rows['item'].iloc[0])}, by topic"
    plot = Plot(1.7 + (_ROW_HEIGHT if len(rows) <= 20 else _CLOSE_ROW_HEIGHT) * len(rows))
    (axes,), rows = plot.panels, rows.reset_index(drop=True)
    for row in rows.itertuples():
        beside(axes, row.Index, interval(row.lower, row.upper, 3))
    if rescaled := signed and rows["term"].nunique() > 1:
        scales = _extents(rows).replace(0, 1)
        rows = rows.assign(**rows[[*_ENDS, *_OUTER, "margin"]].div(scales, axis=0))
        axes.set_xlim(-1.06, 1.06)
        plot.remark("Each row has its own scale: compare it with zero, not with other rows.")
    plot.shows(len(rows), len(every), "rows")
    _ranges(axes, rows, [short(name, 32) for name in names], signed)
    _uncertainty(plot, rows)
    if rescaled:
        axes.set_xticks([-0.6, 0, 0.6], ["negative", "0", "positive"])
        axes.tick_params(length=0)
    return plot.finished(title)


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
                beside(axes, row.Index, f"{row.held_out:.3f} | {row.coherence:.3f}")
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
        _profile(axes, row, result.found.envelope(row.Index), result.run.request.loss)
        _own_estimate(axes, row, result.found.own_loss)
    plot.remark(
        "Each point is a fit with a witness. Better fits may exist; this is not a confidence "
        "interval."
    )
    plot.shows(len(shown), len(rows), "items")
    return plot.finished("The best log-likelihood found at each value")


def _profile(axes: Axes, row: Any, fits: pd.DataFrame, allowed: float) -> None:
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


def _own_estimate(axes: Axes, row: Any, loss: float | None) -> None:
    """A line, since the user's fit usually lies far below the foot of the plot."""
    if np.isfinite(value := getattr(row, "own_estimate", np.nan)):
        below = f", {nats(loss)} below the best" if loss is not None and np.isfinite(loss) else ""
        axes.axvline(value, color=ORANGE, lw=1.4, ls=":", label=f"your fit{below}")
