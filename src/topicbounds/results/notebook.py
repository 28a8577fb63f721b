"""A result as HTML, for notebooks."""

import html
import re
from collections.abc import Iterable

import pandas as pd

from topicbounds.results import narrative
from topicbounds.results.findings import Findings
from topicbounds.results.text import shown_rows

LEADING = ("Verdict", "Warnings")
_LEFT = ' style="text-align:left"'


def as_html(findings: Findings) -> str:
    """The verdict and warnings, the tables, and then the rest. Colours are the notebook's own."""
    sections, table = findings.sections(), findings.table
    parts = [f"<p><strong>{_text(narrative.title(findings.run))}</strong></p>"]
    parts += [_section(heading, sections.pop(heading)) for heading in LEADING]
    for measure in findings.run.measures:
        parts.append(f"<p><strong>{_text(measure.name)}</strong>: {_text(measure.description)}</p>")
        parts.append(_table(shown_rows(table[table["statistic"] == measure.name])))
    parts += [_section(heading, sentences) for heading, sentences in sections.items()]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _section(heading: str, sentences: list[str]) -> str:
    items = "".join(f"<li>{_text(each)}</li>" for each in sentences)
    shown = "" if heading == "Diagnostics" else " open"
    return items and (
        f"<details{shown}><summary><strong>{heading}</strong></summary><ul>{items}</ul></details>"
    )


def _table(cells: pd.DataFrame) -> str:
    body = "".join(_row(row, "td") for row in cells.to_numpy())
    return f"<table><thead>{_row(cells.columns, 'th')}</thead><tbody>{body}</tbody></table>"


def _row(cells: Iterable[str], tag: str) -> str:
    first, *figures, last = map(_text, cells)
    middle = "".join(f"<{tag}>{each}</{tag}>" for each in figures)
    return f"<tr><{tag}{_LEFT}>{first}</{tag}>{middle}<{tag}{_LEFT}>{last}</{tag}></tr>"


def _text(text: str) -> str:
    """Not every notebook heeds the classes above, but MathJax matches no delimiter across tags."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
