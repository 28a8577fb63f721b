"""A regression's table: a row for each document or group, its lags, and which rows it uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term
from pandas.api.types import is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import cell, column, group_codes, numbers
from topicbounds.core.metadata.filters import selection
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.language import build
from topicbounds.statistics.panel import CALENDAR, Panel, calendar_periods
from topicbounds.statistics.regression.fixed_effects import overlap, singletons
from topicbounds.statistics.regression.formula import Terms
from topicbounds.statistics.regression.least_squares import COLLINEAR, Design
from topicbounds.statistics.regression.matrix import Coder
from topicbounds.statistics.regression.stand_ins import Shift


class Sample:
    """The documents still in, with a note for each reason that some are out."""

    def __init__(self, ids: pd.Index, notes: Sequence[str] = ()) -> None:
        self._ids = ids.to_numpy()
        self.kept = np.ones(len(self._ids), dtype=bool)
        self.notes = list(notes)

    def leave_out(self, documents: Array, reason: str) -> None:
        if not (leaving := documents & self.kept).any():
            return
        self.kept = self.kept & ~leaving
        if not self.kept.any():
            raise InputError(
                f"No document is left for the regression once those {reason} are out. Check that "
                "column, or remove it."
            )
        self.notes.append(
            f"Left out of the regression, but not the topic model, {reason}: "
            f"{listing(self._ids[leaving], 20)}."
        )

    def keep_where(self, metadata: pd.DataFrame, condition: str) -> None:
        chosen, unknown = selection(metadata, condition)
        self.leave_out(unknown, f"with a missing value in the filter {condition!r}")
        self.kept &= chosen

    def keep_complete(self, table: pd.DataFrame) -> None:
        for name, values in table.items():
            self.leave_out(values.isna().to_numpy(), f"with {name!r} missing")

    def keep_weighted(self, weights: pd.Series | None) -> None:
        if weights is None:
            return
        self.keep_complete(weights.to_frame())
        if (bad := self.kept & ~weights.between(0, np.inf, "left").to_numpy()).any():
            raise InputError(f"{cell(weights[bad])}. A weight must be finite and not negative.")
        self.leave_out((weights == 0).to_numpy(), f"with a {weights.name!r} of zero")

    def fixed_effects(self, table: pd.DataFrame, effects: list[list[str]]) -> tuple[Array, ...]:
        """Level numbers in the sample, once documents alone in a level are out of it."""
        codes = [
            overlap([group_codes(table[name][self.kept])[0] for name in names]) for names in effects
        ]
        alone = np.zeros(len(self.kept), dtype=bool)
        alone[self.kept] = single = singletons(codes)
        self.leave_out(alone, "alone in a level of a fixed effect")
        return tuple(overlap([each[~single]]) for each in codes)


def require_independent(
    design: Design, names: Sequence[str], terms: Sequence[str], model: Factorization
) -> None:
    """Name the first regressor that the intercept, fixed effects and earlier regressors explain."""
    order = [*design.fixed, *design.moving]
    several = {names[at]: term for at, term in enumerate(terms) if terms.count(term) > 1}
    names = [names[item] for item in order] + ["shares"] * design.share_controls
    if len(design.rows) < len(names) + bool(design.effects):
        raise InputError(
            f"The regression has {len(design.rows)} documents for {len(names)} regressors. Use "
            "fewer regressors."
        )
    moving = design.moving_columns(design.evaluate(model.shares, model.topics), model.shares)
    lengths = np.linalg.norm(
        np.vstack([design.data[1:][design.fixed] * design.root, moving]), axis=1
    )
    within = np.hstack([design.within, design.absorb(moving.T) if design.absorb else moving.T])
    triangle = np.asarray(np.linalg.qr(within, mode="r"))
    sizes = np.linalg.norm(triangle, axis=0)
    absorbed = "the fixed effects" if any(map(np.any, design.effects)) else "the intercept"
    for at, name in enumerate(names):
        least = 1e-12 if at < len(design.fixed) else COLLINEAR
        if abs(triangle[at, at]) > max(COLLINEAR * sizes[at], least * lengths[at]):
            continue
        others = absorbed if lengths[at] else "nothing: it is zero throughout the sample"
        if sizes[at] > least * lengths[at]:
            parts = np.abs(np.linalg.solve(triangle[:at, :at], triangle[:at, at])) * sizes[:at]
            involved = np.flatnonzero(parts > 1e-6 * sizes[at])
            others = listing(dict.fromkeys(names[each] for each in involved))
            others += f", given {absorbed}" if design.effects else ""
        remedy = (
            "Remove a regressor, or fit fewer topics if some are unused or duplicated."
            if name == "shares"
            else "Remove it from the formula."
        )
        if name in several:
            remedy = (
                f"Remove a term, or take a column out of {several[name]!r}: with more base levels, "
                "as in i(year, treat, ref=[2001, 2002]), or for a natural spline with "
                "cr(x, df=4, constraints='center')."
            )
        raise InputError(f"The regressor {name!r} is collinear with {others}. {remedy}")


@dataclass(frozen=True)
class Grouping:
    """What to aggregate by: each column, and for dates the calendar period (else "")."""

    periods: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Grouping":
        def by(*keys: Any) -> "Grouping":
            pairs = [key if isinstance(key, tuple) else (key, "") for key in keys]
            return cls({str(name): period for name, period in pairs})

        spellings = {name: lambda column, name=name: (column, name) for name in CALENDAR}
        advice = f'Write it like "firm, quarter(date)". The periods are {", ".join(CALENDAR)}.'
        if not (grouping := build(f"by({text})", {**spellings, "by": by}, advice)).periods:
            raise InputError(f"There is nothing to aggregate by. {advice}")
        return grouping

    @property
    def time(self) -> str | None:
        """The column that orders the groups, where that is plain."""
        candidates = [name for name, period in self.periods.items() if period] or [*self.periods]
        return candidates[0] if len(candidates) == 1 else None

    def with_period_starts(self, metadata: pd.DataFrame) -> pd.DataFrame:
        starts = {
            name: calendar_periods(column(metadata, name), period).dt.start_time
            for name, period in self.periods.items()
            if period
        }
        return metadata.assign(**starts)


@dataclass(frozen=True, eq=False)
class Observations:
    """Every row that a lag can reach. ``sample`` says which of them the regression may use."""

    table: pd.DataFrame  # the columns that the sample may not miss
    weights: pd.Series | None
    panel: Panel
    sample: Sample


def observe(
    model: Factorization,
    terms: Terms,
    others: list[str],
    *,
    grouping: Grouping | None,
    where: str | None,
    weights: str | None,
    time: str | None,
    unit: str | None,
) -> Observations:
    """``others`` are the columns of fixed effects and errors; ``time`` and ``unit`` order lags."""
    metadata = grouping.with_period_starts(model.metadata) if grouping else model.metadata
    keys = list(grouping.periods if grouping else ())
    labels = [*others, *keys, *filter(None, [time, unit])]
    columns = {name: column(metadata, name) for name in labels} | terms.columns(metadata, where)
    table = pd.DataFrame(columns, index=pd.Index(model.documents))
    sample, size = Sample(table.index), len(table)
    if where is not None:
        sample.keep_where(model.metadata, where)
    weight = numbers(column(model.metadata, weights)).set_axis(table.index) if weights else None
    layout: dict[str, Any] = {"documents": np.arange(size)}
    if grouping:
        sample.keep_complete(table[keys])
        sample.keep_weighted(weight)
        layout = _groups(table[keys], sample.kept, weight)
        averaged = {name for name, raw in terms.categories().items() if not raw} - set(labels)
        table = _collapse(table, keys, averaged, **layout)
        totals = np.bincount(layout["groups"][sample.kept], layout["weights"][sample.kept])
        weight = None if weight is None else pd.Series(totals, table.index, name=weights)
        sample = Sample(table.index, sample.notes)
    panel = Panel(size=size, time=table.get(time), unit=table.get(unit), **layout)
    for name, shift in terms.stand_ins.shifts.items():
        table[name] = _shifted(name, shift, terms, table, panel)
    return Observations(table[list(dict.fromkeys([*others, *terms.inputs]))], weight, panel, sample)


def _groups(keys: pd.DataFrame, kept: Array, weights: pd.Series | None) -> dict[str, Array]:
    """The fields of a ``Panel`` of groups, which are numbered as they first appear."""
    groups = np.full(len(keys), -1)
    groups[kept] = pd.factorize(overlap([group_codes(keys[x][kept])[0] for x in keys]))[0]
    first = np.flatnonzero(kept)[np.unique(groups[kept], return_index=True)[1]]
    each = np.ones(len(keys)) if weights is None else weights.to_numpy()
    return {"documents": first, "groups": groups, "weights": each}


def _collapse(
    table: pd.DataFrame,
    keys: list[str],
    averaged: set[str],
    documents: Array,
    groups: Array,
    weights: Array,
) -> pd.DataFrame:
    """A row a group: the mean of each ``averaged`` column of numbers, and the value of others."""
    table, weights, groups = table[groups >= 0], weights[groups >= 0], groups[groups >= 0]
    collapsed = table.groupby(groups).first()
    for name, values in table.items():
        first, known = collapsed[name].to_numpy()[groups], values.notna().to_numpy()
        if name in averaged and is_numeric_dtype(values):
            # About the first value, so that the mean of a constant is exactly that constant.
            gaps = np.bincount(groups, np.where(known, values.to_numpy() - first, 0) * weights)
            collapsed[name] += gaps / np.maximum(np.bincount(groups, known * weights), 1e-300)
        elif (differs := values.to_numpy()[known] != first[known]).any():
            raise InputError(
                f"{cell(values[known][differs])}, and something else for others of its group, so "
                "the group has no one value. Aggregate by that column too, or leave it out.",
                see="--aggregate",
            )
    ids = zip(*(map(as_text, collapsed[name]) for name in keys), strict=True)
    return collapsed.set_axis(pd.Index([" ".join(each) for each in ids]))


def _shifted(name: str, shift: Shift, terms: Terms, table: pd.DataFrame, panel: Panel) -> pd.Series:
    """A lag or a difference of a column, or of an expression over the rows that have its inputs."""
    earlier, inputs = panel.earlier(shift.periods), shift.of.inputs
    if shift.of.factor.eval_method is Factor.EvalMethod.LOOKUP:
        values = table[next(iter(inputs))]
    else:
        known = table[list(inputs)].notna().all(axis=1).to_numpy()
        coder = Coder(terms.text, terms.stand_ins, table[known], inputs)
        if (computed := coder.matrix([Term([shift.of.factor])])[0]).shape[1] != 1:
            raise InputError(f"{name} must be of one column. Put C() or the spline outside it.")
        values = pd.Series(np.nan, table.index)
        values[known] = computed[:, 0]
    before = values.iloc[earlier].set_axis(table.index).where(earlier >= 0)
    return numbers(values) - numbers(before) if shift.difference else before
