"""An audit's figures: its coefficients, step by step or as a forest, and its predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, listing
from topicbounds.corrections.findings import AuditedCoefficient, Conclusion, Span
from topicbounds.corrections.regressions import PREDICTION, AuditedRegression
from topicbounds.report import timeline
from topicbounds.report.band import time_axis
from topicbounds.report.figures import (
    BLUE,
    GREY,
    INK,
    MUTED,
    ORANGE,
    ZERO,
    annotate,
    folded,
    left_out,
    literal,
    new_figure,
    short,
)
from topicbounds.report.names import Names, VariableLabels
from topicbounds.results.audit import Audit, overall_of
from topicbounds.results.audit_narrative import FEW, by_regression
from topicbounds.results.phrases import capital

MOST_ROWS, MOST_PANELS = 60, 24
COLOURS = {Conclusion.HOLDS: BLUE, Conclusion.REVERSED: ZERO, Conclusion.FRAGILE: ORANGE}
_STEP_LABELS = {
    "usual": "Usual\nshares plugged in",
    "equivalent": "Equivalent\nidentified set",
    "corrected": "Corrected\nfor document length",
    "refits": "Refits\nsame number of topics",
    "topics": "Topics\nnearby numbers",
    "shares": "Usual\nnearest topic's share",
    "codes": "Codes alone",
    "overall": "Overall",
}


def plot_audit(result: Audit, *, labels: VariableLabels = None) -> Figure:
    """The steps of a few coefficients, or else a forest of the clearest ``MOST_ROWS``."""
    names, findings = Names(result, labels), result.findings
    regressions = result.stored.regressions

    def title(found: AuditedCoefficient) -> str:
        own = regressions[found.regression]
        number = f"{names.number(own)} " * (len(names.regressions) > 1)
        return short(number + capital(names.outcome(own)), 50)

    def quantity(own: Sequence[AuditedCoefficient]) -> str:
        if len({each.item for each in own}) > 1:
            return "Coefficient"
        return f"Coefficient on {names.regressor(regressions[own[0].regression], own[0].item)}"

    if len(findings) <= FEW and all(each.topic is None for each in findings):
        figure, panels = new_figure(0.7 + 3.2 * len(findings), len(findings))
        for axes, each in zip(panels, findings, strict=True):
            _finish(axes, _steps(axes, each), quantity([each]), f"{title(each)}: {_verdict(each)}")
        annotate(figure, "", [])
        return figure
    clearest = set(sorted(findings, key=lambda x: np.nan_to_num(x.p_value, nan=2))[:MOST_ROWS])
    groups: dict[tuple[str, str], list[AuditedCoefficient]] = {}
    for each in (each for each in findings if each in clearest):
        groups.setdefault((each.statistic, each.item * (each.topic is not None)), []).append(each)
    heights = [0.2 + 0.28 * len(each) for each in groups.values()]
    figure, panels = new_figure(0.6 + sum(heights) + 0.75 * len(groups), len(groups))
    panels[0].get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
    for axes, own in zip(panels, groups.values(), strict=True):
        if own[0].topic is not None:
            own.sort(key=lambda x: -(overall_of(x) if overall_of(x).known else x.usual).estimate)
        _forest(axes, own)
        pairs = ((regressions[each.regression], each.item) for each in own)
        rows = [folded(names.topic(x) or names.regressor(x, item), 34) for x, item in pairs]
        _finish(axes, rows, quantity(own), title(own[0]))
    annotate(figure, "", left_out(len(clearest), len(findings), "coefficients"))
    return figure


def _steps(axes: Axes, finding: AuditedCoefficient) -> list[str]:
    coded = {"shares": finding.usual, "codes": finding.codes_alone}
    steps = (coded if finding.codes.coded else finding.steps) | {"overall": overall_of(finding)}
    for row, (step, span) in enumerate(steps.items()):
        if not span.known:
            place = axes.get_yaxis_transform()
            axes.text(
                0.02,
                row,
                "not available",
                color=MUTED,
                va="center",
                transform=place,
                backgroundcolor="white",
            )
        elif step in ("refits", "topics"):
            axes.hlines(row, span.lower, span.upper, color=MUTED, lw=1)
            axes.plot(span, [row] * 3, "o", color=INK, mfc="white", ms=5, label="Span of the fits")
        elif step == "equivalent":
            _exact_range(axes, row, span, finding.outer)
        elif step == "overall":
            _interval(axes, row, span, _colour(finding), 4)
            axes.axvspan(span.lower, span.upper, color=_colour(finding), alpha=0.08, lw=0)
        else:
            _interval(axes, row, span, INK, 1.5, f"{100 * finding.level:g}% interval")
    return [_STEP_LABELS[step] for step in steps]


def _forest(axes: Axes, findings: Sequence[AuditedCoefficient]) -> None:
    look = {"va": "center", "size": 8, "transform": axes.get_yaxis_transform()}
    for row, each in enumerate(findings):
        _interval(axes, row - 0.12, overall_of(each), _colour(each), 2.5)
        _interval(axes, row + 0.2, each.usual, GREY, 1, "Usual interval")
        axes.text(1.02, row, _verdict(each), color=_colour(each), **look)  # type: ignore[arg-type]
    axes.plot([], color=INK, lw=2.5, label=f"Overall {100 * findings[0].level:g}% interval")


def plot_predictions(
    result: Audit, regression: int | None = None, *, labels: VariableLabels = None
) -> Figure:
    """The outcome along the columns of ``predict``, with its overall interval; a panel a topic.

    result: a finished audit.
    regression: its number in the table; by default, the first that has predictions.
    labels: as for ``regression_table``.

    Returns a Matplotlib ``Figure``.
    """
    names = Names(result, labels)
    if not (made := predicted(result) if isinstance(result, Audit) else {}):
        raise InputError("There are no predictions. Ask an audit for them.", see="--predict")
    if (regression := regression or min(made)) not in made:
        raise InputError(f"The regressions that have predictions are {listing(made)}.")
    every = made[regression]
    told = [at for at, own in every.items() if any(overall_of(each).known for each in own)]
    shown = sorted(sorted(every, key=lambda at: at not in told)[:MOST_PANELS])
    columns = min(len(shown), 2 if len(shown) == 4 else 3)
    rows = -(-len(shown) // columns)
    figure, panels = new_figure(1.7 + rows * (2.4 if rows == 1 else 1.8), len(shown), columns)
    regressions = [result.stored.regressions[at] for at in shown]
    for axes, at, own in zip(panels, shown, regressions, strict=True):
        _predictions(axes, own, every[at], names, 7 if columns == 1 else 3)
        title = folded(names.topic(own), 78 // columns), "(cannot tell)" * (at not in told)
        axes.set_title("\n".join(filter(None, title)), fontsize=8, **literal())
    remarks = [
        f"With overall {100 * result.findings[0].level:g}% intervals, each for one point. Other "
        "regressors are averaged over the sample.",
        *["Where the audit cannot tell, the usual estimate is drawn."] * (len(told) < len(every)),
        *left_out(len(shown), len(every), "topics", "predictions.csv"),
    ]
    where = f" in ({regression})" * (len(names.regressions) > 1)
    annotate(figure, f"Predicted {names.outcome(regressions[0])}{where}", remarks)
    return figure


def predicted(result: Audit) -> dict[int, dict[int, list[AuditedCoefficient]]]:
    """By the regression's number, and then by the place of each outcome's."""
    found: dict[int, dict[int, list[AuditedCoefficient]]] = {}
    for number, own in enumerate(by_regression(result.coefficients), start=1):
        for each in (each for each in own if each.role == PREDICTION):
            found.setdefault(number, {}).setdefault(each.regression, []).append(each)
    return found


def _predictions(
    axes: Axes,
    regression: AuditedRegression,
    found: Sequence[AuditedCoefficient],
    names: Names,
    ticks: int,
) -> None:
    """The column with more values runs along the axis, and the other's are lines."""
    points = pd.DataFrame([dict(x.values) for x in regression.targets if x.role == PREDICTION])
    along, *others = sorted(points.columns, key=lambda name: -points[name].nunique())
    spans = np.array([overall_of(each) for each in found])
    if not (told := np.isfinite(spans).any()):
        spans[:, 0] = [each.usual.estimate for each in found]
    codes, levels = pd.factorize(values := points[along])
    line = timeline.of_names(list(map(str, values)))
    line = line or (timeline.Timeline(values.to_numpy(), "") if values.dtype.kind in "if" else None)
    lines, kinds = pd.factorize(points[others[0]] if others else pd.Series(0, points.index))
    many = colormaps["tab10" if len(kinds) <= 10 else "tab20"](range(len(kinds)))
    palette = [BLUE, ORANGE] if len(kinds) < 3 else many
    for at, kind in enumerate(kinds):
        (estimate, lower, upper), colour = spans[own := lines == at].T, palette[at]
        value = f"{kind:.4g}" if isinstance(kind, float) else kind
        label = short(f"{names(others[0])} = {value}", 36).replace("$", r"\$") if others else ""
        look: dict[str, Any] = {"color": colour, "label": label.lstrip("_")}
        if line and len(levels) > 2:
            axes.plot(line.positions[own], estimate, "-" if told else ":", **look)
            axes.fill_between(line.positions[own], lower, upper, color=colour, alpha=0.15, lw=0)
        else:
            places = codes[own] + 0.4 * (at - (len(kinds) - 1) / 2) / len(kinds)
            axes.plot(places, estimate, "o", ms=4, mfc=colour if told else "white", **look)
            axes.vlines(places, lower, upper, color=colour)
    if line and len(levels) > 2:
        time_axis(axes, line, ticks)
    else:
        texts = [short(each, 20) for each in levels]
        crowded = sum(map(len, texts)) > 6 * ticks
        axes.set_xticks(range(len(texts)), texts, rotation=90 * crowded, **literal())
        axes.set_xlim(-0.5, len(texts) - 0.5)
    axes.set_xlabel(folded(names(along), 9 * ticks), fontsize=9, **literal())
    axes.tick_params(labelsize=8)


def _verdict(finding: AuditedCoefficient) -> str:
    return finding.verdict + " (borderline)" * bool(finding.borderline)


def _colour(finding: AuditedCoefficient) -> str:
    return COLOURS.get(finding.verdict, MUTED)


def _interval(
    axes: Axes, row: float, span: Span, colour: str, width: float, label: str = ""
) -> None:
    axes.plot(span[1:], [row, row], color=colour, lw=width, solid_capstyle="butt", label=label)
    axes.plot(span.estimate, row, "o", color=colour, ms=2 + 1.4 * width)


def _exact_range(axes: Axes, row: int, inner: Span, outer: Span) -> None:
    if outer.known:
        look = {"color": "none", "edgecolor": MUTED, "label": "Proved outer range"}
        axes.barh(row, outer.upper - outer.lower, 0.36, outer.lower, **look)  # type: ignore[arg-type]
    axes.barh(
        row, inner.upper - inner.lower, 0.36, inner.lower, color="#b8c4d0", label="Range found"
    )
    axes.plot(inner.estimate, row, "|", color=INK, ms=12)


def _finish(axes: Axes, labels: list[str], quantity: str, title: str) -> None:
    axes.set_title(title, loc="left", size=10, **literal())
    axes.axvline(0, color=ZERO, lw=0.8, zorder=0)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(labels)), labels, **literal())
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelsize=8.5)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(folded(quantity, 50), size=9, **literal())
