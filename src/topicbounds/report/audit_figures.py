"""An audit's figures: one coefficient's steps side by side, and a forest plot of many."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topicbounds.corrections.findings import AuditedCoefficient, Conclusion, Span
from topicbounds.report.figures import (
    BLUE,
    GREY,
    INK,
    MUTED,
    ORANGE,
    ZERO,
    literal,
    new_figure,
    short,
)
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import by_regression

MOST_ROWS = 60  # of a forest plot
COLOURS = {Conclusion.HOLDS: BLUE, Conclusion.REVERSED: ZERO, Conclusion.FRAGILE: ORANGE}
_STEP_LABELS = {
    "usual": "Usual\nshares plugged in",
    "equivalent": "Equivalent\nidentified set",
    "corrected": "Corrected\nfor document length",
    "refits": "Refits\nsame number of topics",
    "topics": "Topics\nnearby numbers",
    "overall": "Overall",
}


def audit_figures(result: Audit) -> dict[str, Figure]:
    """One for each regression, named 'audit', 'audit-2' and so on."""
    return {
        "audit" + f"-{number}" * (number > 1): plot_forest(result, own)
        if own[1:]
        else plot_steps(result, own[0])
        for number, own in enumerate(by_regression(result.findings), start=1)
    }


def plot_steps(result: Audit, finding: AuditedCoefficient) -> Figure:
    figure, (axes,) = new_figure(3.9)
    rows = {step: row for row, step in enumerate(finding.steps)}
    for step, span in finding.steps.items():
        if not span.known:
            place = axes.get_yaxis_transform()
            axes.text(0.02, rows[step], "not available", color=MUTED, va="center", transform=place)
        elif step in ("refits", "topics"):
            fits = [span.lower, span.estimate, span.upper]
            axes.hlines(rows[step], span.lower, span.upper, color=MUTED, lw=1)
            axes.plot(
                fits, [rows[step]] * len(fits), "o", color=INK, mfc="white", ms=5, label="A fit"
            )
        elif step == "equivalent":
            _exact_range(axes, rows[step], span, finding.outer)
        elif step == "overall":
            _interval(axes, rows[step], span, _colour(finding), 4)
            axes.axvspan(span.lower, span.upper, color=_colour(finding), alpha=0.08, lw=0)
        else:
            _interval(axes, rows[step], span, INK, 1.5, f"{100 * finding.level:g}% interval")
    _finish(axes, [_STEP_LABELS[step] for step in rows], f"Coefficient on {finding.item}")
    _caption(figure, f"{short(result.narrator.name_of(finding), 48)}: {finding.verdict}")
    return figure


def plot_forest(result: Audit, regression: Sequence[AuditedCoefficient]) -> Figure:
    """Topics are sorted by their estimates, and only the clearest ``MOST_ROWS`` are drawn."""
    clearest = sorted(regression, key=lambda each: np.nan_to_num(each.p_value, nan=2))[:MOST_ROWS]
    shown = [each for each in regression if each in clearest]
    if shown[0].topic is not None:
        shown.sort(key=lambda x: -(x.overall if x.overall.known else x.usual).estimate)
    figure, (axes,) = new_figure(1.5 + 0.25 * len(shown))
    overall = f"Overall {100 * shown[0].level:g}% interval"
    for row, each in enumerate(shown):
        if each.overall.known:
            _interval(axes, row - 0.12, each.overall, _colour(each), 2.5, overall)
        _interval(axes, row + 0.2, each.usual, GREY, 1, "Usual interval")
        place = axes.get_yaxis_transform()
        axes.text(
            1.02, row, each.verdict, color=_colour(each), va="center", size=8, transform=place
        )
    items = {each.item for each in regression}
    _finish(
        axes, [short(result.narrator.row_name(x, regression), 38) for x in shown], "Coefficient"
    )
    if len(items) == 1:
        axes.set_xlabel(short(f"Coefficient on {items.pop()}", 50), size=9, **literal())
    labels, part = (
        result.narrator.regression(shown[0]).labels,
        f" ({len(shown)} clearest of {len(regression):,})",
    )
    title = short(labels.formula if labels else "", 44)
    _caption(figure, title + part * (len(shown) < len(regression)))
    return figure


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


def _finish(axes: Axes, labels: list[str], quantity: str) -> None:
    axes.axvline(0, color=ZERO, lw=0.8, zorder=0)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(labels)), labels, **literal())
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelsize=8.5)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(short(quantity, 50), size=9, **literal())


def _caption(figure: Figure, title: str) -> None:
    figure.suptitle(title, x=0.01, ha="left", fontsize=11, **literal())
    handles, labels = figure.axes[0].get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=4, frameon=False, fontsize=8.5
    )
