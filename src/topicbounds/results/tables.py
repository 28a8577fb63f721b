"""A run's tables of ranges, and of what its restrictions do."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topicbounds.results.rows import regression_number, topic_label
from topicbounds.results.summary import Table
from topicbounds.results.verdicts import Verdict
from topicbounds.results.wording import OUTER, counted, interval, number, outer_interval, percent
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Coefficients, Curve, Estimate
from topicbounds.store.stored_run import StoredRun

MOST_DOCUMENTS = 12  # of a statistic of each document; more are averaged
_ERROR = "In parentheses: each end's Monte Carlo standard error."
_GAP = "In parentheses: the log-likelihood by which each end's fit falls short of the best."


class Limits(NamedTuple):
    """The most rows that a table lists. It counts those that it leaves out."""

    in_focus: int
    others: int
    brief: bool = False  # no figure beneath another, and no table of an outcome's documents


def range_tables(
    run: StoredRun, rows: pd.DataFrame, verdicts: Mapping[int, Verdict], limits: Limits
) -> Iterator[Table]:
    """One for each regression, with its t and all its topics, and one for each other statistic.

    ``verdicts`` has that of each row that is to show one.
    """
    outcomes = {s.name for m in run.measures if isinstance(m, Estimate) for s in _sources(m)}
    rows = rows[~rows["derived"]].assign(
        sign=pd.Series({at: each.finding for at, each in verdicts.items()}, dtype=str),
        significant=pd.Series({at: each.significance for at, each in verdicts.items()}, dtype=str),
    )
    for name, own in rows.groupby("statistic", sort=False):
        measure = run.measures[own["measure"].iloc[0]]
        is_curve = isinstance(measure, Curve)  # of which the answer gives the gist
        if limits.brief and (is_curve or (name in outcomes and not own["focus"].any())):
            continue
        listed, notes = _documents(own) if measure.per_document else _listed(own, limits)
        heading, names = "item", listed["item"]
        if measure.topic is not None:
            topics = listed["measure"].map(lambda at: topic_label(run, run.measures[at]))
            one_item = names.nunique() == 1
            heading = f"{names.iloc[0]}, by topic" if one_item else heading
            names = topics if one_item else topics + ": " + names
        columns = _columns(listed.fillna({"sign": "", "significant": ""}), limits.brief)
        if any("\n" in each for each in columns["lower"]):
            notes.append(_GAP if run.request.by_likelihood else _ERROR)
        lines = zip(names, *columns.values(), strict=True)
        cells = [dict(zip([heading, *columns], line, strict=True)) for line in lines]
        yield Table(_title(run, measure), cells, notes)


def _sources(estimate: Estimate) -> Iterator[Measure]:
    """A regression's statistics, and what those scale or shift."""
    for source in estimate.design.sources:
        yield source
        while inner := getattr(source, "source", None):
            yield (source := inner)


def _title(run: StoredRun, measure: Measure) -> str:
    title = f"{measure.name}: {measure.description}"
    if not isinstance(measure, Coefficients):
        return title
    errors = f", {measure.labels.errors}" * bool(measure.labels.errors)
    return f"{regression_number(run, measure.name)} {title}{errors}".strip()


def _listed(rows: pd.DataFrame, limits: Limits) -> tuple[pd.DataFrame, list[str]]:
    focus = rows["focus"] if rows["focus"].any() else pd.Series(True, rows.index)
    others = 0 if limits.brief and focus.sum() > limits.others else limits.others
    kept = np.where(focus, focus.cumsum() <= limits.in_focus, (~focus).cumsum() <= others)
    left_out = f"ranges.csv has {counted(len(rows) - kept.sum(), 'more row')}."
    return rows[kept], [] if kept.all() else [left_out]


def _documents(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Many documents become a mean for each search. Other rows have no mean worth giving."""
    if len(rows) <= MOST_DOCUMENTS:
        return rows, []
    named = rows["focus"] & (rows["focus"].sum() <= MOST_DOCUMENTS)
    rest = rows[~named].groupby("search", sort=False)
    means = rest[list(rows.filter(["estimate", "lower", "upper", "own_estimate"]))].mean()
    means = means.assign(item=rest["lower"].count().map("mean of {:,} documents".format))
    return pd.concat([rows[named], means.reset_index()]), ["ranges.csv has every document."]


def _columns(table: pd.DataFrame, brief: bool) -> dict[str, list[str]]:
    """Those that apply, by their headings."""
    rows, known, columns = list(table.itertuples()), set(table.dropna(axis=1, how="all")), {}
    if "estimate" in known:
        columns["estimate"] = [_figure(x, "estimate") for x in rows]
    if "standard_error" in known:
        columns["std. error"] = [number(x.standard_error, 3) for x in rows]
    for end in "lower", "upper":
        columns[end] = [_figure(x, end) + _beneath(x, end) * (not brief) for x in rows]
    if "own_estimate" in known:
        columns["your fit"] = [_figure(x, "own_estimate") for x in rows]
    if brief and table["significant"].any():
        columns["significant"] = list(table["significant"])
    elif "t_lower" in known:
        columns["t"] = [interval(x.t_lower, x.t_upper, 3) for x in rows]
    crowded = brief and ("t_lower" in known or "topic" in table)  # the verdicts say what is proved
    if "outer_lower" in known and not crowded:
        columns[OUTER] = [outer_interval(x.outer_lower, x.outer_upper) for x in rows]
    return columns | {name: list(table[name]) for name in ("search", "sign")}


def _figure(row: Any, column: str) -> str:
    value = getattr(row, column)
    return "0" if abs(value) <= row.rounding else number(value) or "undefined"


def _beneath(row: Any, end: str) -> str:
    """The unit keeps a gap from passing for a standard error."""
    error, gap = (getattr(row, f"{end}_{name}", np.nan) for name in ("error", "gap"))
    figure = number(error, 2) if np.isnan(gap) else f"{number(gap, 3)} nats"
    return figure and f"\n({figure})"


def restriction_tables(narrowing: pd.DataFrame, most: int) -> Iterator[Table]:
    """One for each of the first rows in focus, if the run has restrictions."""
    groups = list(narrowing.groupby(level=0)) if len(narrowing) else []
    notes = [
        "Holds: the share of draws in which a factorization that meets the restriction was found, "
        "which is a lower bound. Narrower: how much of the width it removes in those draws."
    ]
    if len(groups) > most:
        notes.append(f"{most} of {len(groups):,} items are shown; restrictions.csv has them all.")
    for _, group in groups[:most]:
        rows = [
            {
                "restriction": row.restriction,
                "lower": number(row.lower) or "undefined",
                "upper": number(row.upper) or "undefined",
                "holds": percent(row.holds),
                "narrower": "" if pd.isna(row.narrowed) else percent(max(row.narrowed, 0)),
                "search": row.search,
            }
            for row in group.itertuples()
        ]
        yield Table(f"{group['name'].iloc[0]}, under each restriction", rows, notes)
