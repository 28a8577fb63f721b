"""The report's tables as text, for the page and for LaTeX alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from topicbounds.results.findings import Findings
from topicbounds.results.wording import number, percent, row_name

MOST_ROWS = 20  # a table; ranges.csv has them all
_FIGURES = {"own_estimate": "your fit", "estimate": "estimate", "lower": "lower", "upper": "upper"}
_BENEATH = {
    "error": (2, "", "In parentheses: each end's Monte Carlo standard error."),
    "gap": (3, " nats", "In parentheses: the log-likelihood by which each end's fit falls short."),
}


class Row(NamedTuple):
    name: str
    figures: list[str]
    beneath: list[str]  # a smaller figure under each, or nothing
    search: str


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]  # of the names, and then of the figures
    rows: list[Row]
    notes: list[str]


def range_tables(findings: Findings) -> Iterator[Table]:
    """One for each statistic."""
    table = findings.table
    columns = [name for name in _FIGURES if name in table]
    kind = next((kind for kind in _BENEATH if f"lower_{kind}" in table), "")
    digits, unit, explained = _BENEATH.get(kind, (0, "", ""))

    def beneath(value: float) -> str:  # the unit keeps a gap from passing for a standard error
        return number(value, digits) and number(value, digits) + unit

    for measure in findings.run.measures:
        listed, notes = _listed(table[table["statistic"] == measure.name], measure.per_document)
        rows = [
            Row(
                row["item"],
                [number(row[name]) or "undefined" for name in columns],
                [beneath(row.get(f"{name}_{kind}", float("nan"))) for name in columns],
                row["search"],
            )
            for row in listed.to_dict("records")
        ]
        notes += [explained] * any(any(row.beneath) for row in rows)
        headings = ["item", *(_FIGURES[name] for name in columns)]
        yield Table(f"{measure.name}: {measure.description}", headings, rows, notes)


def restriction_tables(findings: Findings, most: int = 4) -> Iterator[Table]:
    """One for each of the first rows in focus, if the run has restrictions."""
    if findings.narrowing.empty:
        return
    searches = findings.table.set_index(["statistic", "item"])["search"].sort_index()
    groups = list(findings.narrowing.groupby(["statistic", "item"], sort=False))
    notes = [
        "Holds: the share of draws in which a factorization that meets the restriction was found, "
        "which is a lower bound. Narrower: how much of the width it removes in those draws."
    ]
    if len(groups) > most:
        notes.append(f"{most} of {len(groups):,} items are shown; restrictions.csv has them all.")
    for key, group in groups[:most]:
        lines = list(group.itertuples())
        rows = [
            Row(
                row.restriction,
                [
                    *(number(end) or "undefined" for end in (row.lower, row.upper)),
                    percent(row.holds),
                    "" if pd.isna(row.narrowed) else percent(max(row.narrowed, 0)),
                ],
                [""] * 4,
                searches[key],
            )
            for row in lines
        ]
        headings = ["restriction", "lower", "upper", "holds", "narrower"]
        yield Table(f"{row_name(lines[0])}, under each restriction", headings, rows, notes)


def _listed(rows: pd.DataFrame, per_document: bool) -> tuple[pd.DataFrame, list[str]]:
    """Many documents become a mean for each search. Other rows have no mean worth giving."""
    if len(rows) <= MOST_ROWS:
        return rows, []
    if not per_document:
        first = rows.sort_values("focus", ascending=False, kind="stable").head(MOST_ROWS)
        note = f"{MOST_ROWS} of {len(rows):,} rows are shown; ranges.csv has them all."
        return first.sort_index(), [note]
    named = rows["focus"] & (rows["focus"].sum() <= MOST_ROWS)
    rest = rows[~named].groupby("search", sort=False)
    means = rest[[name for name in _FIGURES if name in rows]].mean()
    means["item"] = rest["lower"].count().map("mean of {:,} documents".format)
    return pd.concat([rows[named], means.reset_index()]), ["ranges.csv has every document."]
