"""A regression's observations, their order in time, and the linear maps that follow from both.

An observation is a document or, after aggregation, a group of them. A group's value is kept in the
place of its first document, so means, lags and differences all map documents to documents.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import cell, group_codes
from topicbounds.statistics.periods import period_numbers
from topicbounds.statistics.registry import stored


@stored("linear_map")
@dataclass(frozen=True, eq=False)
class LinearMap:
    """A sparse D x D matrix. A document whose row is empty has no value."""

    size: int
    rows: Array
    columns: Array
    weights: Array

    @cached_property
    def matrix(self) -> sparse.csr_array:
        entries = (self.weights, (self.rows, self.columns))
        return sparse.csr_array(entries, shape=(self.size, self.size))

    @cached_property
    def _empty(self) -> Array:
        return np.flatnonzero(np.bincount(self.rows, minlength=self.size) == 0)

    def __call__(self, values: Array) -> Array:
        mapped = self.matrix @ values
        mapped[self._empty] = np.nan
        return mapped


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    size: int  # D
    documents: Array  # the place of each observation among the documents, ascending
    time: pd.Series | None = None  # by observation
    unit: pd.Series | None = None
    groups: Array | None = None  # each document's observation, or -1; None without aggregation
    weights: Array | None = None  # of each document in its group's mean
    # The regressions of all the topics share their maps.
    _maps: dict[object, LinearMap] = field(default_factory=dict, init=False)

    def means(self, defined: Array) -> LinearMap:
        """To each group's weighted mean over those of its documents that are ``defined``."""
        assert self.groups is not None and self.weights is not None
        if (key := np.packbits(defined).tobytes()) not in self._maps:
            members = np.flatnonzero(defined & (self.groups >= 0))
            groups, weights = self.groups[members], self.weights[members]
            weights = weights / np.bincount(groups, weights)[groups]
            self._maps[key] = LinearMap(self.size, self.documents[groups], members, weights)
        return self._maps[key]

    def shift(self, periods: int, difference: bool) -> LinearMap:
        """To the value ``periods`` earlier, or to the ``difference`` from it."""
        if (key := (periods, difference)) not in self._maps:
            earlier = self.earlier(periods)
            now, then = self.documents[earlier >= 0], self.documents[earlier[earlier >= 0]]
            signs = np.ones(len(now))
            if difference:
                now, then, signs = np.r_[now, now], np.r_[now, then], np.r_[signs, -signs]
            self._maps[key] = LinearMap(self.size, now, then, signs)
        return self._maps[key]

    def earlier(self, periods: int) -> Array:
        """For each observation, that of its unit ``periods`` before, or -1 if there is none."""
        known, index, _ = self._calendar
        wanted = [index.get_level_values(0), index.get_level_values(1) - periods]
        found = index.get_indexer(pd.MultiIndex.from_arrays(wanted))
        earlier = np.full(len(self.documents), -1)
        earlier[known] = np.where(found >= 0, known[found], -1)
        return earlier

    @property
    def note(self) -> str:
        within = "" if self.unit is None else f" They are taken within {self.unit.name!r}."
        return f"For lags and differences, a period is {self._calendar[2]}.{within}"

    @cached_property
    def _calendar(self) -> tuple[Array, pd.MultiIndex, str]:
        """The observations with a time and a unit; those, as numbers; and what a period is."""
        if self.time is None:
            raise InputError(
                "A lag or a difference needs a regression with a time column, and in a panel the "
                "column of its units too.",
                see="--time and --unit",
            )
        units = np.zeros(len(self.time), int) if self.unit is None else group_codes(self.unit)[0]
        if not len(known := np.flatnonzero(self.time.notna().to_numpy() & (units >= 0))):
            raise InputError("No document has both a time and a unit. Check those columns.")
        times = self.time.iloc[known]
        numbers, period = period_numbers(times)
        index = pd.MultiIndex.from_arrays([units[known], numbers])
        if (again := index.duplicated()).any():
            of = "" if self.unit is None else f" of its {self.unit.name}"
            raise InputError(
                f"{cell(times[again])}, as an earlier one{of} does, so a lag is ambiguous. Name "
                "the column of the panel's units, or aggregate to one observation a period.",
                see="--unit and --aggregate",
            )
        return known, index, period
