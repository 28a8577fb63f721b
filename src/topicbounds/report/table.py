"""A journal's table, and its layout as text, HTML, LaTeX and a DataFrame."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from topicbounds.report.tex import HEADER, as_math, escape, line
from topicbounds.results.notebook import html_text
from topicbounds.results.outer import outer_interval
from topicbounds.results.phrases import capital
from topicbounds.results.text import wrapped
from topicbounds.results.wording import interval, number

DIGITS = 3
MOST_COLUMNS, PAGE_LINES, PAGE_LETTERS = 5, 56, 92  # of a LaTeX page, in small type
HEAD, PANEL, GROUP, ROW, FOOT = "head", "panel", "group", "row", "foot"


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
        room = max(20, 60 // max(len(self.columns), 1))
        lines = [
            x._replace(cells=[_folded(x.cells[0], 36), *(_folded(y, room) for y in x.cells[1:])])
            if x.cells[1:]
            else x
            for x in self._lines()
        ]
        size = max(len(each.cells) for each in lines)
        widths = [
            max(len(x) for own in lines if size == len(own.cells) for x in ["", *own.cells[at]])
            for at in range(size)
        ]
        widths[0] = max((len(y) for x in lines if x.cells[1:] for y in x.cells[0]), default=0) + 4
        rule, text = "-" * (sum(widths) + 2 * size - 2), []
        for kind, (name, *cells), ruled in lines:
            text += [rule] * ruled
            name = ["  " * ((kind == ROW) + bool(at)) + x for at, x in enumerate(name)]
            for parts in zip_longest(name, *cells, fillvalue=""):
                text.append("  ".join(map(str.ljust, parts, widths)).rstrip())
        return "\n".join([self.caption, *text, rule, *wrapped(self.notes)])

    def to_html(self) -> str:
        """Each cell has its own style, since Word keeps no other when it is pasted."""
        lines, rows = self._lines(), []
        size = max(len(each.cells) for each in lines)
        for each in lines:
            look = "padding:2pt 5pt;vertical-align:top;font-weight:normal;"
            look += "border-top:.75pt solid;" * each.ruled
            look += "border-bottom:.75pt solid;" * (each is lines[-1])
            look += {PANEL: "font-weight:bold;", GROUP: "font-style:italic;"}.get(each.kind, "")
            cells = []
            for at, parts in enumerate(each.cells):
                tag = "td" if at and each.kind != HEAD else "th"
                span = size - at if at == len(each.cells) - 1 else 1
                text = "<br>".join(_html(x, bool(at) and each.kind == ROW) for x in parts)
                style = f"{look}text-align:{'center' if at else 'left'}"
                style += ";padding-left:14pt" * (each.kind == ROW and not at)
                cells.append(f'<{tag} colspan="{span}" style="{style}">{text}</{tag}>')
            rows.append(f"<tr>{''.join(cells)}</tr>\n")
        return (
            f'<div class="journal tex2jax_ignore mathjax_ignore">\n'
            f"<p><strong>{html_text(self.caption)}</strong></p>\n"
            f'<table style="border-collapse:collapse;width:100%">\n{"".join(rows)}</table>\n'
            f'<p style="font-size:85%">{html_text(self.notes)}</p>\n</div>'
        )

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_latex(self) -> str:
        """For booktabs and tabularx. What does not fit a page is continued on the next."""
        return HEADER + "".join(page._float() for page in self._pages())

    def _lines(self) -> list[Line]:
        """With one column, a row's figures stand side by side."""
        several = len({each.outcome for each in self.columns}) > 1
        headings = ([x.number, *[capital(x.outcome)] * several] for x in self.columns)
        lines = [Line(HEAD, [[""], *headings], True)]
        for panel, own in groupby(self.places, lambda each: each.panel):
            places, group, first = list(own), "", len(lines)
            lines += [Line(PANEL, [[panel]])] * bool(panel)
            for place in places:
                if place.topic and place.regressor != group:
                    lines.append(Line(GROUP, [[f"Coefficient on {(group := place.regressor)}"]]))
                cells = [
                    [*filter(None, x.cells[place].parts())] if place in x.cells else []
                    for x in self.columns
                ]
                if len(self.columns) == 1:
                    parts = self.columns[0].cells[place].parts()
                    cells = [[parts[at]] for at in self._parts_in(places)]
                lines.append(Line(ROW, [[place.topic or place.regressor], *cells]))
            lines[first] = lines[first]._replace(ruled=True)
        size = max(len(each.cells) for each in lines)
        lines = [
            x._replace(cells=x.cells + [[]] * (size - len(x.cells)) * (x.kind == ROW))
            for x in lines
        ]
        for name in self.foot:
            values = (each.foot.get(name, "") for each in self.columns)
            cells = [[x if isinstance(x, str) else f"{x:,}"] for x in values]
            lines.append(Line(FOOT, [[name], *cells], name == self.foot[0]))
        return lines

    def _parts_in(self, places: Sequence[Place]) -> list[int]:
        rows = (self.columns[0].cells[each].parts() for each in places)
        return [at for at, parts in enumerate(zip(*rows, strict=True)) if any(parts)]

    def _pages(self) -> Iterator["JournalTable"]:
        """The last page of some columns has their foot."""
        for first in range(0, len(self.columns), MOST_COLUMNS):
            columns = self.columns[first : first + MOST_COLUMNS]
            left = [x for x in self.places if any(x in each.cells for each in columns)]
            last = first + MOST_COLUMNS >= len(self.columns)
            page = replace(self, columns=columns, notes=self.notes * last, continued=bool(first))
            while len(left) > 1 and replace(page, places=left)._height() > PAGE_LINES:
                part = replace(page, places=left[:1], foot=(), notes="")
                for count in range(2, len(left)):
                    if (longer := replace(part, places=left[:count]))._height() > PAGE_LINES:
                        break
                    part = longer
                count = _last_seam(left[: len(part.places) + 1])
                yield replace(part, places=left[:count])
                page, left = replace(page, continued=True), left[count:]
            yield replace(page, places=left)

    def _widths(self, size: int) -> list[float]:
        """Of the names and then of the other cells, as shares of the page."""
        each = min(0.24, 0.75 / (size - 1))
        own = [each] * (size - 1) if size - 1 == len(self.columns) else []
        own = own or ([0.13, 0.23, 0.29] if size == 4 else [0.12, 0.14, 0.23, 0.23][: size - 1])
        return [1 - sum(own), *own]

    def _height(self) -> float:
        lines = self._lines()
        widths = self._widths(max(len(each.cells) for each in lines))
        height = 3 + len(self.notes) / PAGE_LETTERS
        for _, cells, _ in lines:
            rooms = [*widths[: len(cells) - 1], sum(widths[len(cells) - 1 :])]
            height += 0.2 + max(
                len(_folded(parts, int(PAGE_LETTERS * room)))
                for parts, room in zip(cells, rooms, strict=True)
            )
        return height

    def _float(self) -> str:
        lines, body = self._lines(), []
        widths = self._widths(size := max(len(each.cells) for each in lines))

        def kind_of(width: float, side: str = "centering") -> str:
            return rf">{{\{side}\arraybackslash}}p{{\dimexpr {width:.3f}\linewidth-2\tabcolsep}}"

        for at, (kind, cells, ruled) in enumerate(lines):
            texts = [
                r"\par ".join(_latex(x, bool(place) and kind == ROW) for x in parts)
                for place, parts in enumerate(cells)
            ]
            if font := {PANEL: "textbf", GROUP: "textit"}.get(kind):
                texts[0] = rf"\{font}{{{texts[0]}}}"
            texts[0] = r"\leftskip=1em " * (kind == ROW) + texts[0]
            if (span := size - len(cells) + 1) > 1:
                look = kind_of(sum(widths[-span:]) - 0.002, *["raggedright"] * (span == size))
                texts[-1] = rf"\multicolumn{{{span}}}{{{look}}}{{{texts[-1]}}}"
            gap = r"\addlinespace[2pt]" * (kind != FOOT)
            body.append((r"\midrule" if at else r"\toprule") if ruled else gap)
            body.append(line(texts))
        columns = r">{\raggedright\arraybackslash}X" + "".join(map(kind_of, widths[1:]))
        caption = rf"\caption[Regressions]{{{escape(self.caption)}}}\label{{tab:topicbounds-table}}"
        if self.continued:
            caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{escape(self.caption)}}}"
        parts = [
            r"\begin{table}[htbp]",
            caption,
            r"\smallskip\footnotesize\setlength{\tabcolsep}{2pt}",
            rf"\begin{{tabularx}}{{\linewidth}}{{{columns}}}",
            *filter(None, body),
            r"\bottomrule",
            rf"\end{{tabularx}}\par\smallskip{{\sloppy {escape(self.notes)}\par}}",
            r"\end{table}",
        ]
        return "\n".join(parts) + "\n"


def _folded(parts: Sequence[str], width: int) -> list[str]:
    return [each for part in parts for each in textwrap.wrap(part, width)]


def _last_seam(places: Sequence[Place]) -> int:
    """Before the last panel that starts among these, or else before the last regressor."""
    keys = ([x.panel for x in places], [x.regressor for x in places], range(len(places)))
    starts = ([at for at in range(1, len(places)) if x[at] != x[at - 1]] for x in keys)
    return next(filter(None, starts))[-1]


def _html(text: str, in_row: bool) -> str:
    if not in_row:
        return f"<bdi>{html_text(text)}</bdi>"
    look = "font-style:italic" if text[:1].isalpha() else "white-space:nowrap"
    return f'<span style="{look}">{html_text(text)}</span>'


def _latex(text: str, in_row: bool) -> str:
    if not in_row:
        return escape(text)
    return rf"\textit{{{escape(text)}}}" if text[:1].isalpha() else as_math(text)
