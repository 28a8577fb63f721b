"""A journal's table, and its layout as text, HTML, LaTeX and a DataFrame."""

import textwrap
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, groupby, zip_longest
from math import ceil, nan
from typing import Any, NamedTuple

import pandas as pd

from topicbounds.report import tex
from topicbounds.results.summary import render, wrapped
from topicbounds.results.wording import capital, grouped, interval, number, outer_interval

DIGITS = 3
MOST_COLUMNS, PAGE_LINES, PAGE_LETTERS = 5, 56, 92  # of a LaTeX page, in small type
HEAD, PANEL, GROUP, ROW, FOOT = "head", "panel", "group", "row", "foot"
_OPENINGS = {PANEL: r"\textbf{%s}", GROUP: r"\textit{%s}", ROW: r"\leftskip=1em %s"}  # in LaTeX


class Place(NamedTuple):
    panel: str
    regressor: str
    topic: str = ""  # the row of ``shares ~ x``, under its regressor


class Cell(NamedTuple):
    estimate: float = nan
    std_error: float = nan
    lower: float = nan
    upper: float = nan
    outer_lower: float = nan
    outer_upper: float = nan
    p_holm: float = nan  # left to the CSV
    verdict: str = ""
    mark: str = ""  # after the interval

    def parts(self) -> list[str]:
        error = number(self.std_error, DIGITS)
        outer = outer_interval(self.outer_lower, self.outer_upper, DIGITS)
        return [
            number(self.estimate, DIGITS) or ("" if self.verdict else "\N{EN DASH}"),
            error and f"({error})",
            (interval(self.lower, self.upper, DIGITS) + self.mark) * pd.notna(self.lower),
            outer and f"{{{outer[1:-1]}}}",
            self.verdict,
        ]


@dataclass(frozen=True)
class Column:
    """One regression."""

    number: str
    outcome: str
    cells: dict[Place, Cell]
    foot: dict[str, str | int]  # blank where it does not apply


class Line(NamedTuple):
    kind: str
    cells: list[list[str]]  # each in lines; the last cell reaches to the right edge
    ruled: bool = False  # above


@dataclass(frozen=True, repr=False)
class JournalTable:
    """Print it, or take ``to_latex()``, ``to_html()`` or ``tidy()``."""

    columns: Sequence[Column]
    places: Sequence[Place]
    foot: Sequence[str]
    notes: str
    continued: bool = False

    def __bool__(self) -> bool:
        return bool(self.places)

    @property
    def caption(self) -> str:
        outcomes = {each.outcome for each in self.columns}
        caption = f"Dependent variable: {outcomes.pop()}" if len(outcomes) == 1 else "Regressions"
        return caption + " (continued)" * self.continued

    def tidy(self) -> pd.DataFrame:
        """A row for each figure, with every digit, as in table.csv."""
        columns = self.columns
        rows: list[list[Any]] = [
            ["", "Dependent variable", "", "", *(each.outcome for each in columns)]
        ]
        for place in self.places:
            figures = zip(*(x.cells.get(place, Cell()) for x in columns), strict=True)
            for name, values in zip(Cell._fields, figures, strict=True):
                if any(pd.notna(x) and x != "" for x in values) or name == "estimate":
                    rows.append([*place, name, *values])
        rows += [["", x, "", "", *(each.foot.get(x, "") for each in columns)] for x in self.foot]
        rows.append(["", "Notes", "", self.notes, *[""] * len(columns)])
        return pd.DataFrame(rows, columns=[*Place._fields, "figure", *(x.number for x in columns)])

    def __repr__(self) -> str:
        room, lines = max(20, 60 // max(len(self.columns), 1)), []
        for kind, (name, *cells), _ in self._lines:
            first, *rest = (_folded(name, 36) if cells else name) or [""]
            name = ["  " * (kind == ROW) + x for x in (first, *(f"  {x}" for x in rest))]
            lines.append([name, *(_folded(each, room) for each in cells)])
        full = [each for each in lines if len(each) == self._size]
        widths = [max(map(len, chain([""], *own))) for own in zip(*full, strict=True)]
        widths[0] = max((len(x) for each in lines if each[1:] for x in each[0]), default=0) + 2
        rule, text = "-" * (sum(widths) + 2 * self._size - 2), []
        for line, cells in zip(self._lines, lines, strict=True):
            text += [rule] * line.ruled
            for parts in zip_longest(*cells, fillvalue=""):
                text.append("  ".join(map(str.ljust, parts, widths)).rstrip())
        return "\n".join([self.caption, *text, rule, *wrapped(self.notes)])

    def to_html(self) -> str:
        """For a page, or to paste into Word."""
        return render("report/journal.html", table=self, lines=self._lines, size=self._size)

    _repr_html_ = to_html

    def to_latex(self) -> str:
        """For booktabs and tabularx. What does not fit a page is continued on the next."""
        return tex.HEADER + "".join(page._float() for page in self._pages())

    @cached_property
    def _lines(self) -> list[Line]:
        several = len({each.outcome for each in self.columns}) > 1
        headings = ([x.number, *[capital(x.outcome)] * several] for x in self.columns)
        lines = [Line(HEAD, [[""], *headings], True)]
        panels = grouped(self.places, lambda each: each.panel)
        figures = {x: y for places in panels.values() for x, y in self._figures(places)}
        size = max(map(len, figures.values()), default=0)
        for panel, places in panels.items():
            own = [Line(PANEL, [[panel]])] * bool(panel)
            for group, rows in groupby(places, lambda each: each.topic and each.regressor):
                own += [Line(GROUP, [[f"Coefficient on {group}"]])] * bool(group)
                for row in rows:
                    blanks: list[list[str]] = [[]] * (size - len(figures[row]))
                    own.append(Line(ROW, [[row.topic or row.regressor], *figures[row], *blanks]))
            lines += [own[0]._replace(ruled=True), *own[1:]]
        for name in self.foot:
            values = (each.foot.get(name, "") for each in self.columns)
            cells = [[x if isinstance(x, str) else f"{x:,}"] for x in values]
            lines.append(Line(FOOT, [[name], *cells], name == self.foot[0]))
        return lines

    def _figures(self, places: Sequence[Place]) -> Iterator[tuple[Place, list[list[str]]]]:
        """Of a panel. With one column, a row's figures stand side by side."""
        cells = [each.cells for each in self.columns]
        rows = [[own[x].parts() if x in own else [] for own in cells] for x in places]
        used = [any(parts) for parts in zip(*(row[0] for row in rows), strict=False)]
        for place, row in zip(places, rows, strict=True):
            apart = [[part] for part in compress(row[0], used)]
            yield place, [[*filter(None, cell)] for cell in row] if row[1:] else apart

    @property
    def _size(self) -> int:
        return max(len(each.cells) for each in self._lines)

    def _pages(self) -> Iterator["JournalTable"]:
        """The last page of some columns has their foot."""
        for first in range(0, len(self.columns), MOST_COLUMNS):
            columns = self.columns[first : first + MOST_COLUMNS]
            places = [x for x in self.places if any(x in each.cells for each in columns)]
            notes = self.notes * (first + MOST_COLUMNS >= len(self.columns))
            page = JournalTable(columns, places, self.foot, notes, bool(first))
            while len(page.places) > 1 and page._height() > PAGE_LINES:
                yield (part := replace(page, foot=(), notes="")._opening())
                page = replace(page, places=page.places[len(part.places) :], continued=True)
            yield page

    def _opening(self) -> "JournalTable":
        """The rows that fit a page: up to the last panel that starts there, or else regressor."""
        places = self.places
        parts = [replace(self, places=places[:count]) for count in range(2, len(places))]
        fitting = 1 + bisect(parts, PAGE_LINES, key=JournalTable._height)
        keys = ([x.panel for x in places], [x.regressor for x in places], places)
        starts = ([at for at in range(1, fitting + 1) if x[at] != x[at - 1]] for x in keys)
        return replace(self, places=places[: next(filter(None, starts))[-1]])

    def _widths(self) -> list[float]:
        """Of the names and then of the other cells, as shares of the page."""
        if (count := self._size - 1) == len(self.columns):
            own = [min(0.24, 0.75 / count)] * count
        else:
            own = [0.13, 0.23, 0.29] if count == 3 else [0.12, 0.14, 0.23, 0.23][:count]
        return [1 - sum(own), *own]

    def _height(self) -> int:
        widths, height = self._widths(), 3 + len(self.notes) / PAGE_LETTERS
        for _, cells, _ in self._lines:
            rooms = [*widths[: len(cells) - 1], sum(widths[len(cells) - 1 :])]
            folded = map(_folded, cells, (int(PAGE_LETTERS * room) for room in rooms))
            height += 0.2 + max(map(len, folded))
        return ceil(height)

    def _float(self) -> str:
        widths, body = self._widths(), list[str]()
        for kind, (name, *cells), ruled in self._lines:
            spell = _figure if kind == ROW else tex.escape
            texts = [_OPENINGS.get(kind, "%s") % tex.escape(name[0])]
            texts += (r"\par ".join(map(spell, parts)) for parts in cells)
            if (span := len(widths) - len(cells)) > 1:
                look = _column(sum(widths[-span:]) - 0.002, "centering" if cells else "raggedright")
                texts[-1] = rf"\multicolumn{{{span}}}{{{look}}}{{{texts[-1]}}}"
            above = r"\midrule" if ruled else r"\addlinespace[2pt]" * (kind != FOOT)
            body += filter(None, [above * (kind != HEAD), tex.line(texts)])
        label, columns = "table" * (not self.continued), "".join(map(_column, widths[1:]))
        return tex.table(label, self.caption, columns, body, self.notes, gap=2)


def _folded(parts: Sequence[str], width: int) -> list[str]:
    return [each for part in parts for each in textwrap.wrap(part, width)]


def _column(width: float, side: str = "centering") -> str:
    return rf">{{\{side}\arraybackslash}}p{{\dimexpr {width:.3f}\linewidth-2\tabcolsep}}"


def _figure(text: str) -> str:
    return rf"\textit{{{tex.escape(text)}}}" if text[:1].isalpha() else tex.as_math(text)
