"""A regression's table: a row for each document or group, its lags, and which rows it uses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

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
from topicbounds.statistics.regression.formula import Shift, Terms
from topicbounds.statistics.regression.variables import Coder

if TYPE_CHECKING:
    from topicbounds.statistics.regression.specification import Regression


@dataclass(frozen=True)
class Grouping:
    """What to aggregate by: each column, and for dates the calendar period (else "")."""

    periods: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Grouping":
        def by(*keys: Any) -> "Grouping":
            pairs = [key if isinstance(key, tuple) else (key, "") for key in keys]
            return cls({str(name): period for name, period in pairs})

        spellings = {x: partial(lambda period, column: (column, period), x) for x in CALENDAR}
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


class Observations:
    """``table`` has every row that a lag can reach, and ``kept`` says which are still in the
    sample. There is a note for each reason that some are out."""

    def __init__(self, regression: "Regression", model: Factorization) -> None:
        grouping, time, where = regression.grouping, regression.time_column, regression.where
        self.terms = terms = Terms(regression.formula, model.metadata)
        if terms.all_shares and grouping.periods:
            raise InputError("`shares` as controls cannot be aggregated. Name each: share(0) + ...")
        others = [name for names in terms.effects for name in names]
        others += regression.error_kind.columns if regression.error_kind else ()
        labels = [*others, *grouping.periods, *filter(None, [time, regression.unit])]
        metadata = grouping.with_period_starts(model.metadata)
        columns = {name: column(metadata, name) for name in labels} | terms.columns(metadata, where)
        self.table = pd.DataFrame(columns, index=pd.Index(model.documents))
        self.kept, self.notes = np.ones(len(self.table), dtype=bool), list[str]()
        if where is not None:
            chosen, unknown = selection(model.metadata, where)
            self.leave_out(unknown, f"with a missing value in the filter {where!r}")
            self.kept &= chosen
        self.weights = pd.Series(1.0, self.table.index)
        if regression.weights:
            self.weights = numbers(column(model.metadata, regression.weights))
            self.weights.index = self.table.index
        panel = Panel(np.arange(len(self.table)))
        if grouping.periods:
            averaged = {name for name, raw in terms.categories().items() if not raw} - set(labels)
            panel = self._aggregate(list(grouping.periods), averaged, bool(regression.weights))
        self.panel = replace(panel, time=self.table.get(time), unit=self.table.get(regression.unit))
        for name, shift in terms.stand_ins.shifts.items():
            self.table[name] = self._shifted(name, shift)
        self.table = self.table[list(dict.fromkeys([*others, *terms.inputs]))]

    def complete(self, statistics: Mapping[str, Array]) -> tuple[Array, ...]:
        """Settle the sample, given each statistic's values by document. Return the level numbers
        of its fixed effects, of which an intercept is one."""
        self._keep_complete(self.table)
        for name, values in statistics.items():
            self.leave_out(np.isnan(values[self.panel.documents]), f"with no {name}")
        self._keep_weighted()
        if not self.terms.effects:
            return (np.zeros(self.kept.sum(), dtype=np.int64),) * self.terms.intercept
        effects = [self._levels(names) for names in self.terms.effects]
        alone = np.zeros(len(self.kept), dtype=bool)
        alone[self.kept] = single = singletons(effects)
        self.leave_out(alone, "alone in a level of a fixed effect")
        return tuple(overlap([each[~single]]) for each in effects)

    def leave_out(self, rows: Array, reason: str) -> None:
        if not (leaving := rows & self.kept).any():
            return
        self.kept &= ~leaving
        if not self.kept.any():
            raise InputError(
                f"No document is left for the regression once those {reason} are out. Check that "
                "column, or remove it."
            )
        ids = listing(self.table.index[leaving], 20)
        self.notes.append(f"Left out of the regression, but not the topic model, {reason}: {ids}.")

    def _keep_complete(self, table: pd.DataFrame) -> None:
        for name, values in table.items():
            self.leave_out(values.isna().to_numpy(), f"with {name!r} missing")

    def _keep_weighted(self) -> None:
        self._keep_complete((weights := self.weights).to_frame())
        if (bad := self.kept & ~weights.between(0, np.inf, "left").to_numpy()).any():
            raise InputError(f"{cell(weights[bad])}. A weight must be finite and not negative.")
        self.leave_out((weights == 0).to_numpy(), f"with a {weights.name!r} of zero")

    def _levels(self, names: list[str]) -> Array:
        return overlap([group_codes(self.table[name][self.kept])[0] for name in names])

    def _aggregate(self, keys: list[str], averaged: set[str], weighted: bool) -> Panel:
        """Turn the rows into groups, in the order in which they first appear. Each has the mean of
        the ``averaged`` columns of numbers, and its one value of the others."""
        self._keep_complete(self.table[keys])
        self._keep_weighted()
        groups, places = pd.factorize(self._levels(keys))[0], np.full(len(self.kept), -1)
        places[self.kept] = groups
        leaders = np.flatnonzero(self.kept)[np.unique(groups, return_index=True)[1]]
        panel = Panel(leaders, places, self.weights.to_numpy())
        table, weights = self.table[self.kept], self.weights.to_numpy()[self.kept]
        collapsed = table.groupby(groups).first()
        for name, values in table.items():
            first, known = collapsed[name].to_numpy()[groups], values.notna().to_numpy()
            if name in averaged and is_numeric_dtype(values):
                # About the first value, so that the mean of a constant is exactly that constant.
                gaps = np.bincount(groups, np.where(known, values.to_numpy() - first, 0) * weights)
                collapsed[name] += gaps / np.maximum(np.bincount(groups, known * weights), 1e-300)
            elif (differs := values.to_numpy()[known] != first[known]).any():
                raise InputError(
                    f"{cell(values[known][differs])}, and something else for others of its group, "
                    "so the group has no one value. Aggregate by that column too, or leave it out.",
                    see="--aggregate",
                )
        ids = zip(*(map(as_text, collapsed[name]) for name in keys), strict=True)
        self.table = collapsed.set_axis(pd.Index([" ".join(each) for each in ids]))
        totals = np.bincount(groups, weights) if weighted else 1.0
        self.weights = pd.Series(totals, self.table.index, name=self.weights.name)
        self.kept = np.ones(len(collapsed), dtype=bool)
        return panel

    def _shifted(self, name: str, shift: Shift) -> pd.Series:
        """A lag or difference of a column, or of an expression in the rows that have its inputs."""
        table, earlier, inputs = self.table, self.panel.earlier(shift.periods), shift.of.inputs
        if shift.of.factor.eval_method is Factor.EvalMethod.LOOKUP:
            values = table[next(iter(inputs))]
        else:
            known = table[list(inputs)].notna().all(axis=1).to_numpy()
            computed, _ = Coder(self.terms, table[known], inputs).matrix([Term([shift.of.factor])])
            if computed.shape[1] != 1:
                raise InputError(f"{name} must be of one column. Put C() or the spline outside it.")
            values = pd.Series(np.nan, table.index)
            values[known] = computed[:, 0]
        before = values.iloc[earlier].set_axis(table.index).where(earlier >= 0)
        return numbers(values) - numbers(before) if shift.difference else before
