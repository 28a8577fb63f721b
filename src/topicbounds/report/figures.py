"""What every plot shares: its look, axes of time, the treatment of users' text, and saving."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.evidence import evidence_for
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.columns import cell, column, dates
from topicbounds.core.metadata.parsing import period_starts
from topicbounds.core.output import creating
from topicbounds.readers.restoring import restore_columns
from topicbounds.store.folder import open_folder

WIDTH, DPI = 6.2, 200  # in inches, that of a page's text
INK, MUTED, GREY = "#1b1f24", "#59636e", "#9aa3ad"
RED, BLUE, ORANGE = "#b3261e", "#2166ac", "#b35806"
# Leaving out the time of writing makes the same figure give the same bytes.
FORMATS: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_SAVING: Any = {"svg.hashsalt": "topicbounds", "svg.fonttype": "none", "pdf.fonttype": 42}
_EAST_ASIAN = (
    *("Noto Sans CJK JP", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Malgun Gothic"),
)
_LINE, _TITLE_LINE = 78, 66  # characters across a figure, of small text and of a title
MOST_TOPICS = 24
_OBVIOUS = ("date", "datetime", "timestamp", "time", "month", "quarter", "period", "year")
_YEARS = (1400, 2200)


class Plot(Figure):
    """Draw on its ``panels``, add any ``remark``, and return it ``finished``."""

    def __init__(self, height: float, count: int = 1, columns: int = 1) -> None:
        super().__init__(figsize=(WIDTH, height), layout="constrained")
        self.grid = self.add_gridspec(-(-count // columns), columns)
        self.panels = [self.add_subplot(self.grid[at]) for at in range(count)]
        self._remarks: list[str] = []
        for axes in self.panels:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=9 if columns == 1 else 8)
            axes.xaxis.label.set_fontsize(9)
            axes.yaxis.label.set_fontsize(9)

    @classmethod
    def titled(cls, every: Sequence[str]) -> "Plot":
        """Small panels side by side, one for each topic up to ``MOST_TOPICS``."""
        titles = every[:MOST_TOPICS]
        columns = 2 if len(titles) == 4 else min(len(titles), 3)
        rows = -(-len(titles) // columns)
        plot = cls(1.7 + rows * (2.4 if rows == 1 else 1.7), len(titles), columns)
        for axes, title in zip(plot.panels, titles, strict=True):
            lines = (folded(each, _LINE // columns) for each in title.split("\n"))
            axes.set_title("\n".join(lines), size=8)
        plot.shows(len(titles), len(every), "topics")
        return plot

    def remark(self, sentence: str) -> None:
        """What must travel with the picture."""
        self._remarks.append(sentence)

    def shows(self, shown: int, count: int, what: str, where: str = "the table") -> None:
        if shown < count:
            self.remark(f"{shown} of {count:,} {what} are shown; {where} has them all.")

    def finished(self, title: str = "") -> "Plot":
        """With a title and a legend. No text is a formula, and all have fonts for more scripts."""
        if title:
            lines = textwrap.fill(short(title, 2 * _TITLE_LINE), _TITLE_LINE)
            self.suptitle(lines, x=0.01, ha="left", fontsize=11)
        pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in self.panels)
        entries = {label: handle for own in pairs for handle, label in own}
        look: Any = {"loc": "outside lower left", "ncols": 2, "alignment": "left", "fontsize": 9}
        said = textwrap.fill(" ".join(self._remarks), _LINE)
        legend = self.legend(entries.values(), entries, title=said, frameon=False, **look)
        legend.get_title().set(color=MUTED, fontsize=9)
        fonts = [name for name in _EAST_ASIAN if name in font_manager.get_font_names()]
        for text in filter(Text.get_text, self.findobj(Text)):
            text.set(parse_math=False, usetex=False, family=["DejaVu Sans", *fonts, "sans-serif"])
        return self

    def _repr_png_(self) -> bytes:
        """Notebooks show a plain Figure only once pyplot has been started."""
        with _saving():
            self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def name_rows(axes: Axes, names: Sequence[str], zero: bool = True) -> None:
    """Make a panel a list, from the top down, of intervals to compare."""
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    if zero:
        axes.axvline(0, color=RED, lw=0.9, zorder=1.5)


def beside(axes: Axes, row: int, text: str, colour: str = MUTED) -> None:
    axes.text(1.02, row, text, c=colour, size=8, va="center", transform=axes.get_yaxis_transform())


def area_style(search: str) -> dict[str, Any]:
    """Options for a filled range. Its tint is opaque, because SVG loses a hatch on a clear one."""
    evidence = evidence_for(search)
    strength = 0.16 if evidence.hatch else 0.4
    tint = tuple(1 - strength * (1 - part) for part in to_rgb(evidence.colour))
    look = {"facecolor": tint, "edgecolor": evidence.colour, "hatch": evidence.hatch}
    return look | {"label": evidence.legend}


def confidence(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series, str]:
    """The ends of each estimate's interval, and their label."""
    levels = rows["level"].dropna().unique()
    label = (f"{100 * levels[0]:g}% " if len(levels) == 1 else "") + "confidence interval"
    return rows["estimate"] - rows["margin"], rows["estimate"] + rows["margin"], label


def short(text: object, length: int = 28) -> str:
    """One printable line. The middle goes, since long names tend to differ at their ends."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    half = (length - 1) // 2
    return line if len(line) <= length else f"{line[:half]}…{line[-half:]}"


def folded(text: str, width: int) -> str:
    """On two lines at most."""
    return textwrap.fill(short(text, 3 * width), width, max_lines=2, placeholder=" …")


def save_figure(figure: Figure, path: Path) -> None:
    """Write one of the ``FORMATS``, whole or not at all. The first fixes the layout for all."""
    kind = path.suffix.removeprefix(".")
    with _saving(), creating(path, replace=True) as (partial,):
        if engine := figure.get_layout_engine():
            figure.set_dpi(DPI)
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(partial, format=kind, dpi=DPI, metadata=FORMATS[kind])


def keep_figure(figure: Figure, path: Path) -> None:
    """In a result's folder, which records its checksum."""
    with open_folder(path.parent):
        save_figure(figure, path)


@contextmanager
def _saving() -> Iterator[None]:
    with rc_context(_SAVING), warnings.catch_warnings():
        # SVG leaves such letters to the viewer's fonts; PDF and PNG show a box, plain to see.
        warnings.filterwarnings("ignore", "Glyph .* missing from|.*does not support .* natively")
        yield


@dataclass(frozen=True, eq=False)
class Timeline:
    positions: Array  # NaN where the time is missing
    label: str
    dated: bool = False  # the positions are Matplotlib's day numbers

    def mark(self, axes: Axes) -> None:
        """Label the axis, with fewer ticks in a narrow panel."""
        ticks = 7 if axes.get_position().width > 0.5 else 3
        axes.set_xlabel(folded(self.label, 9 * ticks))
        if self.dated:
            locator = AutoDateLocator(minticks=min(3, ticks - 1), maxticks=ticks + 2)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            whole = not np.nanmax(self.positions % 1)
            axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=whole, steps=[1, 2, 5, 10]))
            axes.ticklabel_format(axis="x", useOffset=False)


def document_times(labels: Labels, time: str | None) -> Timeline:
    """By the column ``time``; else by date-like ids or an obvious column; else in order."""
    if time is not None:
        labels = labels if time in labels.metadata else restore_columns(labels)
        return _chosen(column(labels.metadata, time))
    if found := period_times(labels.documents):
        return found
    labels = restore_columns(labels)
    names = {str(name).casefold(): str(name) for name in labels.metadata.columns}
    for name in (names[each] for each in _OBVIOUS if each in names):
        if found := period_times(column(labels.metadata, name), name):
            return found
    return Timeline(np.arange(1.0, len(labels.documents) + 1), "document, in the order given")


def level_times(levels: Sequence[object] | pd.Series, label: str) -> Timeline | None:
    """A column's values, if those that are present are all numbers or all periods."""
    values = pd.Series(levels).reset_index(drop=True)
    if (texts := values.dropna().astype(str)).empty:
        return None
    if np.isfinite(numbers := pd.to_numeric(texts, errors="coerce").astype(float)).all():
        return Timeline(numbers.reindex(values.index).to_numpy(), label or "year")
    parsed = period_starts(texts)
    if numbers.notna().any() or (parsed.isna().any() and (parsed := dates(texts)) is None):
        return None
    days = date2num(parsed.dt.tz_localize(None).reindex(values.index).to_numpy())
    return Timeline(days, label or "date", dated=True)


def period_times(names: Sequence[str] | pd.Series, label: str = "") -> Timeline | None:
    """Ids, groups or a column, if they are all dates, months, quarters or years."""
    if (line := level_times(names, label)) and not line.dated:
        return line if pd.Series(line.positions).dropna().between(*_YEARS).all() else None
    return line


def _chosen(values: pd.Series) -> Timeline:
    if found := level_times(values, name := str(values.name)):
        return found
    if (texts := values.dropna().astype(str)).empty:
        raise InputError(f"The metadata column {name!r} is empty. Choose another for the time.")
    wrong = texts[~np.isfinite(pd.to_numeric(texts, errors="coerce").astype(float))]
    undated = wrong[period_starts(wrong).isna()]
    raise InputError(
        f"{cell(undated if len(undated) else wrong)}, so it cannot be the time. Use numbers "
        "throughout, or dates such as 1993-11-16 or 1993Q4."
    )
