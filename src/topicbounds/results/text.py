"""A result as plain text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from topicbounds.results.wording import number
from topicbounds.statistics.measure import Measure

WIDTH = 96
MOST_ROWS = 12  # a statistic; the others are summed up in one line
_COLUMNS = {
    "own_estimate": ("your fit", 4),
    "estimate": ("estimate", 4),
    "lower": ("lower", 4),
    "upper": ("upper", 4),
    "lower_error": ("lower error", 2),
    "upper_error": ("upper error", 2),
    "lower_gap": ("lower gap", 3),
    "upper_gap": ("upper gap", 3),
}


def shown_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """One statistic's rows as text; many become those in focus, then a mean for each search."""
    numeric = [name for name in _COLUMNS if name in rows]
    if len(rows) > MOST_ROWS:
        listed = rows["focus"] & (
            rows["focus"].sum() <= MOST_ROWS or not rows["per_document"].any()
        )
        listed &= listed.cumsum() <= MOST_ROWS
        rest = rows[~listed].groupby("search", sort=False)
        means = rest[numeric].mean().assign(item=rest.size().map("mean of {:,} rows".format))
        rows = pd.concat([rows[listed], means.reset_index()])
    cells = {
        heading: [number(value, digits) for value in rows[name]]
        for name, (heading, digits) in _COLUMNS.items()
        if name in numeric
    }
    return pd.DataFrame({"item": list(rows["item"]), **cells, "search": list(rows["search"])})


def render(
    title: str,
    measures: Sequence[Measure],
    table: pd.DataFrame,
    sections: Mapping[str, Iterable[str]],
) -> str:
    lines = _wrapped(title)
    for measure in measures:
        lines += ["", *_wrapped(f"{measure.name}: {measure.description}", rest="  ")]
        lines += _aligned(shown_rows(table[table["statistic"] == measure.name]))
    for heading, sentences in sections.items():
        if body := [line for each in sentences for line in _wrapped(each, "  ", "    ")]:
            lines += ["", heading, *body]
    return "\n".join(lines)


def _wrapped(text: str, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _aligned(cells: pd.DataFrame) -> Iterator[str]:
    rows = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(len(row[n]) for row in rows) for n in range(len(cells.columns))]
    for first, *figures, search in rows:
        padded = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=False))
        yield "  " + "  ".join([first.ljust(widths[0]), *padded, search])
