"""A summary as HTML, for notebooks."""

import html
import re
from collections.abc import Iterable, Sequence

from topicbounds.results.summary import Summary
from topicbounds.results.tables import Table

_LEFT = ' style="text-align:left;white-space:pre-wrap"'


def as_html(summary: Summary) -> str:
    """The verdict and warnings, the tables, and then the rest. Colours are the notebook's own."""
    sections = summary.sections
    parts = [
        f"<p><strong>{html_text(summary.title)}</strong></p>",
        _section("Verdict", summary.answer),
    ]
    parts.append(_section("Warnings", sections.pop("Warnings", ())))
    parts += map(_table, summary.tables)
    parts.append(_section("How to read the table", summary.legend, shown=False))
    parts += [_section(x, each, x not in summary.details) for x, each in sections.items()]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _section(heading: str, sentences: Sequence[str], shown: bool = True) -> str:
    items = "".join(f"<li>{html_text(each)}</li>" for each in sentences)
    return items and (
        f"<details{' open' * shown}><summary><strong>{heading}</strong></summary>"
        f"<ul>{items}</ul></details>"
    )


def _table(table: Table) -> str:
    searched = any(row.search for row in table.rows)
    head = _row([*table.headings, "search" if searched else "verdict"], "th")
    body = "".join(
        _row([row.name, *row.figures, ", ".join(filter(None, (row.search, row.verdict)))], "td")
        for row in table.rows
    )
    notes = "".join(f"<p>{html_text(each)}</p>" for each in table.notes)
    return (
        f"<p><strong>{html_text(table.title)}</strong></p>"
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"
    )


def _row(cells: Iterable[str], tag: str) -> str:
    first, *figures, last = map(html_text, cells)
    middle = "".join(f"<{tag}>{each}</{tag}>" for each in figures)
    return f"<tr><{tag}{_LEFT}>{first}</{tag}>{middle}<{tag}{_LEFT}>{last}</{tag}></tr>"


def html_text(text: str) -> str:
    """Not every notebook heeds the classes above, but MathJax matches no delimiter across tags."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
