"""Means of a document statistic by group or period, and the percentage between groups."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.metadata.columns import column, group_codes
from topicbounds.core.metadata.expressions import selection
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.language import document_statistic
from topicbounds.statistics.measure import (
    Gradient,
    Measure,
    Statistic,
    TopicWords,
    recast,
    spelled,
    stored,
)
from topicbounds.statistics.panel import CALENDAR, calendar_periods
from topicbounds.statistics.per_document import DocumentMeasure, DocumentStatistic, LogMeasure
from topicbounds.statistics.transforms import can_be_negative


@stored("group_means")
class MeansMeasure(Measure):
    source: DocumentMeasure
    groups: Array  # each document's item; -1 where it is in none

    def words(self, topic_words: TopicWords) -> str:
        return f"mean {self.source.words(topic_words)}"

    @cached_property
    def _bins(self) -> tuple[Array, Array]:
        return self.groups + 1, np.bincount(self.groups + 1)[1:]

    def values(self, shares: Array, topics: Array) -> Array:
        bins, sizes = self._bins
        return np.bincount(bins, self.source.values(shares, topics))[1:] / sizes

    def weights(self, item: int) -> Array:
        return (self.groups == item) / self._bins[1][item]

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        return self.source.pullback(shares, topics, self.weights(item)), None


@stored("percent_difference")
class PercentMeasure(Measure):
    """Each other group's mean, as a percentage above that of the ``base`` group."""

    means: MeansMeasure
    base: int

    def words(self, topic_words: TopicWords) -> str:
        return f"percentage difference in the {self.means.words(topic_words)}"

    def values(self, shares: Array, topics: Array) -> Array:
        means = self.means.values(shares, topics)
        return 100 * (np.delete(means, self.base) / _positive(means[self.base]) - 1)

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        means, group = self.means.values(shares, topics), item + (item >= self.base)
        base = _positive(means[self.base])
        weights = self.means.weights(group) - means[group] / base * self.means.weights(self.base)
        return self.means.source.pullback(shares, topics, 100 / base * weights), None


def _positive(value: float) -> float:
    return value if value > 0 else np.nan


@spelled("group_means")
@dataclass(frozen=True)
class GroupMeans(Statistic):
    """The mean of a document statistic for each value of the column ``by``, or over all documents.

    statistic: one that each document has, or its spelling, such as ``"share(inflation)"``.
    by: the metadata column of the groups. Documents where it is missing are left out.
    period: "year", "quarter", "month", "week" or "day", where ``by`` holds dates.
    where: a filter on the documents, such as ``"year >= 1990"``.

    Its rows are ``group_means(...)``, one for each group in sorted order.
    """

    statistic: DocumentStatistic | str
    _: KW_ONLY
    by: str | None = None
    period: str | None = None
    where: str | None = None

    def measures(self, model: Factorization) -> list[MeansMeasure]:
        source = document_statistic(self.statistic).measure(model)
        keys, ids = self._keys(model), np.array(model.documents)
        missing = keys.isna().to_numpy() | np.isnan(source.values(model.shares, model.topics))
        kept = ~missing
        if self.where is not None:
            chosen, unknown = selection(model.metadata, self.where)
            kept, missing = kept & chosen, (missing & chosen) | unknown
        if not kept.any():
            raise InputError(f"No document has both {source.name} and a value of {self.by!r}.")
        groups, items = group_codes(keys.where(kept))
        left_out = f"Missing values leave these out of the means: {listing(ids[missing])}."
        by = f" by {self.period or self.by}" if self.by else ""
        options = {"by": self.by, "period": self.period, "where": self.where}
        given = "".join(f", {key}={value}" for key, value in options.items() if value)
        means = MeansMeasure(
            name=f"group_means({source.name}{given})",
            items=items,
            description=f"Mean of {source.name}{by} (N = {kept.sum():,})",
            focus=tuple(range(len(items))),
            quadratic=source.quadratic,
            named_topics=source.named_topics,
            notes=(*source.notes, left_out) if missing.any() else source.notes,
            conventions=source.conventions,
            source=source,
            groups=groups,
        )
        return [means]

    def _keys(self, model: Factorization) -> pd.Series:
        if self.period is not None and (self.by is None or str(self.period) not in CALENDAR):
            raise InputError(f"A period is one of {listing(CALENDAR)}, and needs by=DATE_COLUMN.")
        if self.by is None:
            return pd.Series("all", index=range(len(model.documents)))
        values = column(model.metadata, self.by)
        return values if self.period is None else calendar_periods(values, self.period)


@spelled("percent_difference")
@dataclass(frozen=True)
class PercentDifference(Statistic):
    """By how many percent each group's mean of a document statistic exceeds the ``base`` group's.

    statistic, by, where: as for ``GroupMeans``.
    base: the value of ``by`` that the others are compared with; by default, the first in order.

    Its rows are ``percent_difference(...)``: 100 (mean / base mean - 1) for each other group.
    """

    statistic: DocumentStatistic | str
    _: KW_ONLY
    by: str
    base: object = None
    where: str | None = None

    def measures(self, model: Factorization) -> list[Measure]:
        (means,) = GroupMeans(self.statistic, by=self.by, where=self.where).measures(model)
        if isinstance(means.source, LogMeasure) or can_be_negative(means.source):
            raise InputError(
                "A percentage of a logarithm or of a standard score has no meaning. Leave log() "
                "or scale() out."
            )
        base = means.items[0] if self.base is None else as_text(self.base)
        if base not in means.items:
            raise InputError(
                f"The column {self.by!r} has no group {base!r}. {suggestion(base, means.items)}"
            )
        if len(means.items) < 2:
            raise InputError(f"A difference needs two groups, but {self.by!r} has only {base!r}.")
        items = tuple(f"{item} vs {base}" for item in means.items if item != base)
        difference = recast(
            means,
            PercentMeasure,
            name=means.name.replace("group_means", "percent_difference", 1),
            items=items,
            description=f"{means.description}, in percent above that of {base}",
            focus=tuple(range(len(items))),
            signed=True,
            quadratic=False,
            means=means,
            base=means.items.index(base),
        )
        return [difference]
