"""An audit's figures: its coefficients, step by step or as a forest, and its predictions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, listing
from topicbounds.corrections.correction import PREDICTION
from topicbounds.corrections.findings import AuditedCoefficient, Conclusion, Span
from topicbounds.report import figures
from topicbounds.report.figures import BLUE, GREY, INK, MUTED, ORANGE, RED, Plot, folded, short
from topicbounds.report.names import Names
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import clearest, short_verdict
from topicbounds.results.summary import VariableLabels
from topicbounds.results.wording import FEW, capital, grouped

MOST_ROWS = 60
COLOURS = {Conclusion.HOLDS: BLUE, Conclusion.REVERSED: RED, Conclusion.FRAGILE: ORANGE}


def plot_audit(result: Audit, names: Names) -> Figure:
    """The steps of a few coefficients, or else a forest of the clearest ``MOST_ROWS``."""
    findings = result.findings
    if in_steps := len(findings) <= FEW and all(each.topic is None for each in findings):
        groups = [[each] for each in findings]
        plot = Plot(0.7 + 3.4 * len(groups), len(groups))
    else:
        listed = clearest(findings, MOST_ROWS)
        shown = (each for each in findings if each in listed)
        groups = [*grouped(shown, lambda x: (x.statistic, x.item * (x.topic is not None))).values()]
        heights = [0.2 + 0.28 * len(each) for each in groups]
        plot = Plot(0.6 + sum(heights) + 0.75 * len(groups), len(groups))
        plot.grid.set_height_ratios(heights)
        plot.shows(sum(map(len, groups)), len(findings), "coefficients")
    for axes, own in zip(plot.panels, groups, strict=True):
        first, regression = own[0], names.regression(own[0])
        rows = _steps(axes, first, result) if in_steps else _forest(axes, own, names)
        figures.name_rows(axes, rows)
        number = f"{names.number(regression)} " * (len(names.regressions) > 1)
        title = short(number + capital(names.outcome(regression)), 50)
        axes.set_title(title + f"\n{capital(short_verdict(first))}" * in_steps, loc="left", size=10)
        regressor = f" on {names.regressor(regression, first.item)}"
        axes.set_xlabel(folded("Coefficient" + regressor * (len({x.item for x in own}) == 1), 50))
    return plot.finished()


def _steps(axes: Axes, finding: AuditedCoefficient, result: Audit) -> list[str]:
    """Draw them, and return their names, each with the first clause of its meaning."""
    meanings, colour = result.steps_in_words(finding), COLOURS.get(finding.verdict, MUTED)
    for row, step in enumerate(meanings):
        if not (span := finding.steps[step]).known:
            look: Any = {"color": MUTED, "va": "center", "backgroundcolor": "white"}
            axes.text(0.02, row, "not available", transform=axes.get_yaxis_transform(), **look)
        elif step in ("refits", "topics"):
            axes.hlines(row, span.lower, span.upper, color=MUTED, lw=1)
            axes.plot(span, [row] * 3, "o", color=INK, mfc="white", ms=5, label="Span of the fits")
        elif step == "equivalent":
            if finding.outer.known:
                _bar(axes, row, finding.outer, color="none", ec=MUTED, label="Proved outer range")
            _bar(axes, row, span, color="#b8c4d0", label="Range found")
            axes.plot(span.estimate, row, "|", color=INK, ms=12)
        elif step == "overall":
            _interval(axes, row, span, colour, 4)
            axes.axvspan(span.lower, span.upper, color=colour, alpha=0.08, lw=0)
        else:
            _interval(axes, row, span, INK, 1.5, f"{100 * finding.level:g}% interval")
    return [f"{capital(x)}\n{re.split('[,:;] ', y)[0]}" for x, y in meanings.items()]


def _forest(axes: Axes, findings: list[AuditedCoefficient], names: Names) -> list[str]:
    """Draw a row for each, with topics in the order of their estimates, and return their names."""
    if findings[0].topic is not None:
        findings.sort(key=lambda x: -(x.overall if x.overall.known else x.usual).estimate)
    for row, each in enumerate(findings):
        colour = COLOURS.get(each.verdict, MUTED)
        _interval(axes, row - 0.12, each.overall, colour, 2.5)
        _interval(axes, row + 0.2, each.usual, GREY, 1, "Usual interval")
        figures.beside(axes, row, short_verdict(each).replace(": ", ":\n"), colour)
    axes.plot([], color=INK, lw=2.5, label=f"Overall {100 * findings[0].level:g}% interval")
    pairs = ((names.regression(each), each.item) for each in findings)
    return [folded(names.topic(x) or names.regressor(x, item), 34) for x, item in pairs]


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
    every = list(grouped(made[regression], lambda each: each.topic).values())
    told = [any(each.overall.known for each in own) for own in every]
    shown = sorted(np.argsort(np.logical_not(told), kind="stable")[: figures.MOST_TOPICS])
    topics = [names.topic(names.regression(own[0])) for own in every]
    plot = Plot.titled([topics[at] + "\n(cannot tell)" * (not told[at]) for at in shown])
    for axes, at in zip(plot.panels, shown, strict=True):
        _predictions(axes, every[at], names)
    plot.remark(
        f"With overall {100 * result.findings[0].level:g}% intervals, each for one point. Other "
        "regressors are averaged over the sample."
    )
    if not all(told):
        plot.remark("Where the audit cannot tell, the usual estimate is drawn.")
    plot.shows(len(shown), len(every), "topics", "predictions.csv")
    where = f" in ({regression})" * (len(names.regressions) > 1)
    return plot.finished(f"Predicted {names.outcome(names.regression(every[0][0]))}{where}")


def predicted(result: Audit) -> dict[int, list[AuditedCoefficient]]:
    """By the regression's number."""
    numbers = list(grouped(result.coefficients, lambda each: each.statistic))
    found = (each for each in result.coefficients if each.role == PREDICTION)
    return grouped(found, lambda each: numbers.index(each.statistic) + 1)


def _predictions(axes: Axes, found: Sequence[AuditedCoefficient], names: Names) -> None:
    """The column with more values runs along the axis, and the other's are lines."""
    targets = names.regression(found[0]).targets
    points = pd.DataFrame([dict(each.values) for each in targets if each.role == PREDICTION])
    along, *others = sorted(points.columns, key=lambda name: -points[name].nunique())
    spans = np.array([each.overall for each in found])
    if not (told := np.isfinite(spans).any()):
        spans[:, 0] = [each.usual.estimate for each in found]
    codes, levels = pd.factorize(points[along])
    line = figures.level_times(points[along], names(along)) if len(levels) > 2 else None
    lines, kinds = pd.factorize(points[others[0]] if others else pd.Series(0, points.index))
    many = colormaps["tab10" if len(kinds) <= 10 else "tab20"](range(len(kinds)))
    palette = [BLUE, ORANGE] if len(kinds) < 3 else many
    for at, kind in enumerate(kinds):
        (estimate, lower, upper), colour = spans[own := lines == at].T, palette[at]
        value = f"{kind:.4g}" if isinstance(kind, float) else kind
        label = short(f"{names(others[0])} = {value}", 36).lstrip("_") if others else ""
        if line:
            axes.plot(line.positions[own], estimate, "-" if told else ":", c=colour, label=label)
            axes.fill_between(line.positions[own], lower, upper, color=colour, alpha=0.15, lw=0)
        else:
            places = codes[own] + 0.4 * (at - (len(kinds) - 1) / 2) / len(kinds)
            axes.plot(places, estimate, "o", ms=4, c=colour, mfc=None if told else "w", label=label)
            axes.vlines(places, lower, upper, color=colour)
    if line:
        line.mark(axes)
    else:
        texts, room = [short(each, 20) for each in levels], int(80 * axes.get_position().width)
        axes.set_xticks(range(len(texts)), texts, rotation=90 * (sum(map(len, texts)) > room))
        axes.set(xlim=(-0.5, len(texts) - 0.5), xlabel=folded(names(along), room + 8))


def _interval(
    axes: Axes, row: float, span: Span, colour: str, width: float, label: str = ""
) -> None:
    axes.plot(span[1:], [row, row], color=colour, lw=width, solid_capstyle="butt", label=label)
    axes.plot(span.estimate, row, "o", color=colour, ms=2 + 1.4 * width)


def _bar(axes: Axes, row: int, span: Span, **look: Any) -> None:
    axes.barh(row, span.upper - span.lower, 0.36, span.lower, **look)
