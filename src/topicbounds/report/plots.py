"""The plots of ranges side by side, of a sweep, and of the likelihood profile."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError
from topicbounds.core.evidence import PROFILE, evidence_for
from topicbounds.report.audit_figures import plot_audit
from topicbounds.report.figures import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    OUTER_LABEL,
    ZERO,
    annotate,
    area_style,
    left_out,
    literal,
    new_figure,
    short,
)
from topicbounds.report.names import VariableLabels, with_topic_labels
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.likelihoods import own_loss
from topicbounds.results.phrases import regressor_of
from topicbounds.results.rows import Role, topic_label
from topicbounds.results.sweeps import setting_name
from topicbounds.results.wording import interval, nats, number
from topicbounds.statistics.regression.estimates import Coefficients
from topicbounds.store.stored_run import StoredRun

MOST_ROWS = 60
MOST_OTHERS = 12  # with more rows in focus than this, no others are drawn
MOST_PANELS = 4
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
        return plot_audit(result, labels=labels)
    result = with_topic_labels(result, labels)
    run, table = result.run, result.rows
    signed = bool(table["signed"].any())
    every = table[table["signed"] if signed else table["statistic"] == run.measures[0].name]
    every = every if every["basis"].all() else every[~every["basis"]]
    if every["focus"].sum() > MOST_OTHERS:
        every = every[every["focus"]]
    rows = every.sort_values("focus", ascending=False, kind="stable").head(MOST_ROWS).sort_index()
    rows = rows.assign(margin=rows["critical"] * rows["standard_error"])
    names = list(rows["name" if signed else "item"])
    title = "Estimates and their ranges" if signed else run.measures[0].description
    by_topic = (
        "topic" in rows and rows["topic"].notna().all() and _is_one(rows, "statistic", "item")
    )
    if by_topic:
        rows = rows.sort_values("estimate", ascending=False)
        names = [topic_label(run, run.measures[at]) for at in rows["measure"]]
        title = f"Coefficient on {regressor_of(run, next(rows.itertuples()))}, by topic"
    spacing = _ROW_HEIGHT if len(rows) <= 20 else _CLOSE_ROW_HEIGHT
    figure, (axes,) = new_figure(1.7 + spacing * len(rows))
    remarks, drawn = left_out(len(rows), len(every), "rows"), rows
    if signed and not (by_topic or _is_one_term(run, rows)):
        scales = _extents(rows).replace(0, 1)
        drawn = rows.assign(**rows[[*_ENDS, *_OUTER, "margin"]].div(scales, axis=0))
        axes.set_xlim(-1.06, 1.06)
        remarks.insert(0, "Each row has its own scale: compare it with zero, not with other rows.")
    _intervals(axes, drawn, [short(name, 32) for name in names])
    if signed:
        _zero(axes)
    remarks += _uncertainty(axes, drawn)
    if drawn is not rows:
        axes.set_xticks([-0.6, 0, 0.6], ["negative", "0", "positive"])
        axes.tick_params(length=0)
    _beside(axes, [interval(row.lower, row.upper, 3) for row in rows.itertuples()])
    annotate(figure, title or run.measures[0].name, remarks)
    return figure


def confidence_label(rows: pd.DataFrame) -> str:
    levels = rows["level"].dropna().unique()
    return (
        f"{100 * levels[0]:g}% confidence interval" if len(levels) == 1 else "confidence interval"
    )


def _is_one(rows: pd.DataFrame, *columns: str) -> bool:
    return len(rows.drop_duplicates(list(columns))) == 1


def _is_one_term(run: StoredRun, rows: pd.DataFrame) -> bool:
    """Whether the rows have one unit, as one row has, or the dummies of one term."""
    measure = run.measures[rows["measure"].iloc[0]]
    if len(rows) == 1 or not _is_one(rows, "measure"):
        return len(rows) == 1
    terms = measure.labels.terms if isinstance(measure, Coefficients) and measure.labels else ()
    return bool(terms) and len({terms[at - run.offsets[measure.key]] for at in rows.index}) == 1


def _extents(rows: pd.DataFrame) -> pd.Series:
    """How far from zero each row is drawn. A vast outer range would flatten the rest."""
    inner = np.fmax(rows[_ENDS].abs().max(axis=1), rows["estimate"].abs() + rows["margin"])
    return np.fmax(inner, np.minimum(rows[_OUTER].abs().max(axis=1), _WIDEST_OUTER * inner))


def _uncertainty(axes: Axes, rows: pd.DataFrame) -> list[str]:
    """Draw the confidence interval and the outer range, and return any remark on them."""
    rows = rows.assign(place=range(len(rows)))
    if len(known := rows.dropna(subset="margin")):
        ends = known["estimate"] - known["margin"], known["estimate"] + known["margin"]
        axes.hlines(known["place"], *ends, color=INK, lw=0.9, label=confidence_label(known))
    if len(known := rows.dropna(subset="outer_lower")):
        reach = 1.06 * _extents(rows).max()
        for end, marker in zip(_OUTER, ("$[$", "$]$"), strict=True):
            look = {"marker": marker, "ms": 9, "mew": 0.1, "ls": "", "color": MUTED}
            axes.plot(known[end], known["place"], label=OUTER_LABEL, **look)  # type: ignore[arg-type]
        axes.set_xlim(*np.clip(axes.get_xlim(), -reach, reach))
        if (known[_OUTER].abs() > reach).any(axis=None):
            return ["An outer range runs off the plot."]
    return []


def plot_sweep(table: pd.DataFrame) -> Figure:
    """A Matplotlib ``Figure`` of the range at each setting, from the ``table`` of ``sweep``."""
    if not isinstance(table, pd.DataFrame) or {*_SWEEP_COLUMNS, *_ENDS} - {*table} or table.empty:
        raise InputError("plot_sweep needs the table that sweep returns, with at least one row.")
    table = table.assign(warned=table["warnings"].fillna("").astype(bool))
    keys = [name for name in ("statistic", "item", "topic") if name in table]
    items = [rows for _, rows in table.groupby(keys, sort=False, dropna=False)]
    judged = [rows for rows in items if rows["verdict"].fillna("").astype(bool).any()]
    items = judged or items
    shown = items[:MOST_PANELS]
    height = 1.1 + sum(0.7 + _ROW_HEIGHT * len(rows) for rows in shown)
    figure, panels = new_figure(height, len(shown))
    for axes, rows in zip(panels, shown, strict=True):
        settings = list(rows.itertuples())
        _intervals(axes, rows, [_setting(row) for row in settings])
        for label, row in zip(axes.get_yticklabels(), settings, strict=True):
            label.set_color(ORANGE if row.warned else INK)
        if judged:
            _zero(axes)
        name = f"{settings[0].statistic} {settings[0].item}"
        if pd.notna(topic := getattr(settings[0], "topic", None)):
            name += f", each fit's topic {topic:.0f}"
        axes.set_xlabel(short(name, 60), fontsize=9, **literal())
        if "held_out" in rows and rows["held_out"].notna().any():
            _beside(axes, [f"{row.held_out:.3f} | {row.coherence:.3f}" for row in settings])
    remarks = left_out(len(shown), len(items), "items")
    if "held_out" in table and table["held_out"].notna().any():
        remarks.append("At right: held-out log-likelihood a word | coherence. Higher is better.")
    if table["warned"].any():
        remarks.append("⚠ This setting has warnings: read them before relying on its range.")
    annotate(figure, "Ranges across numbers of topics and priors", remarks)
    return figure


def plot_profile(result: Bounds) -> Figure:
    """The best log-likelihood found against the value of each item in focus.

    ``result`` is what ``profile`` returns. Returns a Matplotlib ``Figure``.
    """
    if not isinstance(result, Bounds) or result.run.request.method != "profile":
        raise InputError("This result is not a profile. Make one with `topicbounds profile`.")
    rows, curve = result.rows[result.rows["focus"]], result.curve()
    shown, allowed = rows.head(MOST_PANELS), result.run.request.loss
    figure, panels = new_figure(1.5 + 2.4 * len(shown), len(shown))
    for axes, row in zip(panels, shown.itertuples(), strict=True):
        fits = curve[(curve["statistic"] == row.statistic) & (curve["item"] == row.item)]
        if "topic" in fits and pd.notna(row.topic):
            fits = fits[fits["topic"] == row.topic]
        _profile(axes, row, fits, allowed)
        _own_estimate(axes, row, own_loss(result.run, result.found))
    remarks = [
        "Each point is a fit with a witness. Better fits may exist; this is not a confidence "
        "interval.",
        *left_out(len(shown), len(rows), "items"),
    ]
    annotate(figure, "The best log-likelihood found at each value", remarks)
    return figure


def _profile(axes: Axes, row: Any, fits: pd.DataFrame, allowed: float) -> None:
    # A poor restart can lie thousands of nats down, and would flatten the rest.
    depth = max(4 * allowed, np.nan_to_num(row.sign_cost))
    near = fits[fits["loss"] <= depth]
    axes.plot(near["value"], -near["loss"], color=INK, lw=0.8)
    for converged, points in near.groupby(near["converged"] == 1):
        label, face = ("fit", INK) if converged else ("fit, not converged", "white")
        axes.plot(points["value"], -points["loss"], "o", ms=4, color=INK, mfc=face, label=label)
    axes.axvspan(row.lower, row.upper, color=BLUE, alpha=0.18, lw=0, label=PROFILE.legend)
    axes.axhline(-allowed, color=BLUE, lw=0.9, ls="--", label=f"loss of {allowed:g} nats")
    bottom = np.nanmax([near["loss"].max(), 1.2 * allowed])
    axes.set_ylim(-1.06 * bottom, 0.06 * bottom)
    if len(near) > 1:
        low, high = near["value"].min(), near["value"].max()
        low, high = (min(low, 0), max(high, 0)) if row.signed else (low, high)
        axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    if row.signed:
        _zero(axes)
    if np.isfinite(row.sign_cost):
        label = f"a sign change was found at a cost of {number(row.sign_cost, 3)} nats"
        axes.set_title(label, loc="right", fontsize=9, color=ZERO)
    axes.locator_params(axis="x", nbins=6)
    name = f"coefficient on {row.name}" if row.role is Role.COEFFICIENT else row.name
    axes.set_xlabel(short(name, 60), fontsize=9, **literal())
    axes.set_ylabel("nats from the best fit", fontsize=9)


def _own_estimate(axes: Axes, row: Any, loss: float | None) -> None:
    """A line, since the user's fit usually lies far below the foot of the plot."""
    if not np.isfinite(value := getattr(row, "own_estimate", np.nan)):
        return
    low, high = axes.get_xlim()
    margin = 0.04 * (max(high, value) - min(low, value))
    axes.set_xlim(min(low, value - margin), max(high, value + margin))
    below = f", {nats(loss)} below the best" if loss is not None and np.isfinite(loss) else ""
    axes.axvline(value, color=ORANGE, lw=1.4, ls=":", label=f"your fit{below}")


def _intervals(axes: Axes, rows: pd.DataFrame, names: list[str]) -> None:
    rows = rows.assign(place=range(len(rows)))
    for search, part in rows.dropna(subset="lower").groupby("search", sort=False):
        axes.barh(
            part["place"],
            part["upper"] - part["lower"],
            0.5,
            part["lower"],
            linewidth=0.8,
            **area_style(evidence_for(search)),
        )
    axes.plot(rows["estimate"], rows["place"], "o", ms=4.5, color=INK, label="estimate")
    axes.use_sticky_edges = False
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_yticks(range(len(rows)), names, **literal())
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)


def _beside(axes: Axes, texts: list[str]) -> None:
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(texts)), texts, fontsize=8, color=MUTED)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)


def _zero(axes: Axes) -> None:
    axes.axvline(0, color=ZERO, lw=0.9, zorder=1.5)


def _setting(row: Any) -> str:
    return f"{'⚠ ' * row.warned}{setting_name(row)}"
