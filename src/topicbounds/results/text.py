"""A summary as plain text."""

import textwrap
from collections.abc import Iterable, Iterator

from topicbounds.results.summary import WORDS, Summary, Table

WIDTH = 100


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


def height(text: str) -> int:
    """In lines of a terminal that is ``WIDTH`` wide."""
    return sum(max(1, -(-len(line) // WIDTH)) for line in text.split("\n"))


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
