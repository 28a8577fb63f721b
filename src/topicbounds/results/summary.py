"""What every result says of itself, and its layout as plain text or through an HTML template."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from topicbounds.core.errors import Caution

EACH_VERDICT = "Each verdict"  # the heading of those that the answer only counts
WORDS = ("search", "sign", "verdict")  # the other columns, after the first, hold figures
WIDTH = 100
# By a column, a term of a formula or a topic's number.
VariableLabels: TypeAlias = Mapping[Any, str] | None


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, str]]  # by heading; a second line qualifies the figure above it
    notes: Sequence[str] = ()

    @property
    def headings(self) -> list[str]:
        """Of the columns that are not all blank."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [x for x in every if any(row.get(x) for row in self.rows)]

    def lines(self, headings: Sequence[str]) -> Iterator[Sequence[str]]:
        for row in self.rows:
            yield from zip_longest(*(row.get(x, "").split("\n") for x in headings), fillvalue="")


@dataclass(frozen=True)
class Summary:
    """The parts, in the order in which to read them."""

    title: str
    answer: Sequence[str]  # each verdict, or an overview of many
    tables: Sequence[Table]
    legend: Sequence[str] = ()
    inference: Sequence[str] = ()
    warnings: Sequence[Caution] = ()
    notes: Sequence[str] = ()
    details: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by heading


def as_text(summary: Summary) -> str:
    lines = [*wrapped(summary.title), *_section("Verdict", summary.answer)]
    for table in summary.tables:
        lines += ["", *wrapped(table.title, rest="  "), *_aligned(table), *_indented(table.notes)]
    lines += _indented(summary.legend)
    rest = {"Inference": summary.inference, "Warnings": summary.warnings, "Notes": summary.notes}
    for heading, sentences in {**rest, **summary.details}.items():
        lines += _section(heading, sentences)
    return "\n".join(lines)


def wrapped(text: str, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def height(summary: Summary, told: Iterable[str]) -> int:
    """In lines as the command prints them, with warnings and notes apart from the rest."""
    lines = as_text(replace(summary, warnings=(), notes=())).split("\n")
    lines += (f"Warning: {each}" for each in summary.warnings)
    lines += (f"Note: {each}" for each in (*told, *summary.notes))
    return sum(max(1, -(-len(line) // WIDTH)) for line in lines)


def _indented(sentences: Iterable[str]) -> list[str]:
    return [line for each in sentences for line in wrapped(each, "  ", "    ")]


def _section(heading: str, sentences: Iterable[str]) -> list[str]:
    return ["", heading, *body] if (body := _indented(sentences)) else []


def _aligned(table: Table) -> Iterator[str]:
    """Names and words to the left, figures to the right. Verdicts take the place of one search."""
    headings = table.headings
    if "search" in headings[:-1] and len({row["search"] for row in table.rows}) == 1:
        headings.remove("search")
    lines = [headings, *table.lines(headings)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(width) if at and headings[at] not in WORDS else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        yield f"  {'  '.join(cells)}".rstrip()


def _text(text: str) -> Markup:
    """With commands in code type. A notebook's MathJax matches no delimiter across tags."""
    marked = re.sub(
        r"`(topicbounds \w+(?: .+? --out NEW)?)`", r"<code>\1</code>", str(escape(text))
    )
    return Markup(re.sub(r"[$\\]", r"<span>\g<0></span>", marked))


def render(template: str, **context: Any) -> str:
    """``template`` is a path within the package."""
    return _TEMPLATES.get_template(template).render(context)


_TEMPLATES = Environment(
    loader=PackageLoader("topicbounds", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["text"] = _text


class Result(ABC):
    """What the results of an audit and of a run share."""

    @property
    @abstractmethod
    def cautions(self) -> list[Caution]: ...

    @abstractmethod
    def in_brief(self) -> Summary: ...

    @abstractmethod
    def in_full(self) -> Summary: ...

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the result, such as a step left out or an unconverged fit."""
        return tuple(map(str, self.cautions))

    def summary(self) -> str:
        """Everything that is said about it, as in summary.txt. Printing shows the gist."""
        return as_text(self.in_full())

    def __repr__(self) -> str:
        return as_text(self.in_brief())

    def _repr_html_(self) -> str:
        details = self.in_full().details
        return render("results/notebook.html", summary=self.in_brief(), details=details)
