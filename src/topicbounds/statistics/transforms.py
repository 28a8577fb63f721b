"""Functions of a document statistic: its logarithm, standard score, lag, difference and mean."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import (
    PRECISION,
    NamedTopic,
    TopicWords,
    recast,
    spelled,
    stored,
)
from topicbounds.statistics.panel import LinearMap, Panel
from topicbounds.statistics.per_document import (
    FLOOR,
    DerivedMeasure,
    DocumentMeasure,
    DocumentStatistic,
    HerfindahlMeasure,
    LogMeasure,
)

MOST_PERIODS = 10**6


@stored("mapped")
class MappedMeasure(DerivedMeasure):
    """A fixed linear map of the ``source``: its lag, its difference or its group's mean."""

    map: LinearMap
    periods: int | None = None  # of a lag or a difference; None for a mean

    def words(self, topic_words: TopicWords) -> str:
        what = self.source.words(topic_words)
        if self.periods is None:
            return f"mean {what}"
        return shift_in_words(what, self.periods, difference=bool((self.map.weights < 0).any()))

    def matrix(self) -> sparse.csr_array:
        return self.map.matrix @ self.source.matrix()

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        return self.source.pullback(shares, topics, weights @ self.map.matrix)

    def rounding(self, shares: Array, topics: Array) -> Array:
        return abs(self.map.matrix) @ self.source.rounding(shares, topics)


@stored("fixed_scale")
class FixedScale(DerivedMeasure):
    """A standard score in one model's units, which no fit's noise can stretch."""

    mean: float
    deviation: float

    def map(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def matrix(self) -> sparse.csr_array:
        return self.source.matrix() / self.deviation

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        return self.source.pullback(shares, topics, weights / self.deviation)


@stored("scaled")
class ScaledMeasure(DerivedMeasure):
    """The ``source`` less its mean, over its standard deviation, in each factorization afresh.

    It has the source's ``degree`` once its scale is fixed.
    """

    members: Array  # the documents over which the mean and the deviation are taken

    def words(self, topic_words: TopicWords) -> str:
        return f"standardised {self.source.words(topic_words)}"

    def with_fixed_scales(self, model: Factorization) -> DocumentMeasure:
        source = self.source.with_fixed_scales(model)
        sample = source.values(model.shares, model.topics)[self.members]
        mean, deviation = float(sample.mean()), float(sample.std(ddof=1))
        return recast(self, FixedScale, source=source, mean=mean, deviation=deviation)

    def values(self, shares: Array, topics: Array) -> Array:
        return self._standardised(shares, topics)[0]

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        scores, deviation = self._standardised(shares, topics)
        defined, count = np.isfinite(scores), len(self.members)
        weights = np.where(defined, weights, 0.0)
        by_mean, by_deviation = weights.sum(), weights[defined] @ scores[defined]
        weights[self.members] -= by_mean / count + by_deviation * scores[self.members] / (count - 1)
        return self.source.pullback(shares, topics, weights / deviation)

    def rounding(self, shares: Array, topics: Array) -> Array:
        scores, deviation = self._standardised(shares, topics)
        largest = self.source.rounding(shares, topics)[self.members].max()
        return (2 + np.nan_to_num(np.abs(scores))) * largest / deviation

    def _standardised(self, shares: Array, topics: Array) -> tuple[Array, float]:
        values = self.source.values(shares, topics)
        sample = values[self.members]
        deviation = float(sample.std(ddof=1))
        if not deviation > PRECISION * np.abs(sample).max():
            deviation = np.nan
        return (values - sample.mean()) / deviation, deviation


@dataclass(frozen=True)
class Transform(DocumentStatistic):
    """A function of another statistic. In a formula, the same spelling applies to a column."""

    statistic: DocumentStatistic

    @abstractmethod
    def of(self, source: DocumentMeasure, model: Factorization, panel: Panel) -> DocumentMeasure:
        """The function of ``statistic``, which has been bound as ``source``."""

    def measure(self, model: Factorization) -> DocumentMeasure:
        return measure_in(self, model, Panel(np.arange(len(model.documents))))


@spelled("log")
class Log(Transform):
    """``log(statistic)``: the natural logarithm, with a value below 1e-12 counted as 1e-12."""

    def of(self, source: DocumentMeasure, model: Factorization, panel: Panel) -> DocumentMeasure:
        if can_be_negative(source):
            raise InputError(f"{source.name} can be negative. Take the logarithm first.")
        note = (
            f"log({source.name}) counts a value below {FLOOR:g} as {FLOOR:g}. Where a witness "
            "takes a value to zero, that floor decides the end of the range."
        )
        floored = not isinstance(per_document(source), HerfindahlMeasure)
        name, notes = f"log({source.name})", (*source.notes, *[note] * floored)
        description = f"Natural logarithm of {source.name}"
        return _derived(source, LogMeasure, name, description, notes=notes, quadratic=False)


@spelled("scale")
class Scale(Transform):
    """``scale(statistic)``: less its mean, over its standard deviation (with N - 1)."""

    def of(self, source: DocumentMeasure, model: Factorization, panel: Panel) -> DocumentMeasure:
        values = source.values(model.shares, model.topics)
        members = np.flatnonzero(np.isfinite(values))
        if len(members) < 2:
            raise InputError(f"{source.name} has fewer than two values, so it cannot be scaled.")
        name = f"scale({source.name})"
        description = f"{source.name}, in standard deviations from its mean"
        return _derived(source, ScaledMeasure, name, description, members=members, quadratic=False)


@spelled("lag")
@dataclass(frozen=True)
class Lag(Transform):
    """``lag(statistic, k)``: its value ``k`` periods before, or after if ``k`` is negative."""

    k: int = 1
    difference: ClassVar[bool] = False

    def of(self, source: DocumentMeasure, model: Factorization, panel: Panel) -> DocumentMeasure:
        require_periods(self.k)
        periods = "" if self.k == 1 else f", {self.k}"
        name = f"{'diff' if self.difference else 'lag'}({source.name}{periods})"
        description = f"{'Difference' if self.difference else 'Lag'} of {source.name}"
        shift = panel.shift(self.k, self.difference)
        return _derived(source, MappedMeasure, name, description, map=shift, periods=self.k)


@spelled("diff")
class Difference(Lag):
    """``diff(statistic, k)``: its value, less that of ``k`` periods before."""

    difference = True


def shift_in_words(what: str, periods: int | str, difference: bool) -> str:
    if str(periods) == "1":
        return f"change in {what}" if difference else f"lagged {what}"
    return f"{periods}-period change in {what}" if difference else f"{what} at lag {periods}"


def require_periods(k: object) -> None:
    if not isinstance(k, int) or isinstance(k, bool) or abs(k) > MOST_PERIODS:
        raise InputError(f"A lag or a difference is over a whole number of periods, not {k!r}.")


def measure_in(statistic: DocumentStatistic, model: Factorization, panel: Panel) -> DocumentMeasure:
    """Bind a statistic to a panel's observations. Means come first, and transforms after."""
    if isinstance(statistic, Transform):
        return statistic.of(measure_in(statistic.statistic, model, panel), model, panel)
    source = statistic.measure(model)
    if panel.groups is None:
        return source
    means = panel.means(np.isfinite(source.values(model.shares, model.topics)))
    return _derived(source, MappedMeasure, source.name, f"Mean of {source.name}", map=means)


def scaled_over(measure: DocumentMeasure, rows: Array) -> DocumentMeasure:
    """In a regression, an outermost ``scale`` is over the sample, as it is for a column."""
    return replace(measure, members=rows) if isinstance(measure, ScaledMeasure) else measure


def with_topic(measure: DocumentMeasure, topic: NamedTopic) -> DocumentMeasure:
    """The same function of another topic's share."""
    if isinstance(measure, DerivedMeasure):
        measure = replace(measure, source=with_topic(measure.source, topic))
    return replace(measure, named_topics=(topic,))


def per_document(measure: DocumentMeasure) -> DocumentMeasure:
    """The part of a measure that is not scaled, shifted or averaged."""
    inner = measure
    while isinstance(inner, LogMeasure):
        inner = inner.source
    return per_document(inner.source) if isinstance(inner, DerivedMeasure) else measure


def can_be_negative(measure: DocumentMeasure) -> bool:
    """Whether it is a standard score or a difference, or a lag of one."""
    if isinstance(measure, MappedMeasure):
        return bool((measure.map.weights < 0).any()) or can_be_negative(measure.source)
    return isinstance(measure, ScaledMeasure)


def _derived(source: DocumentMeasure, kind: type, name: str, description: str, **own: Any) -> Any:
    """It has the source's items, topics and notes."""
    return recast(source, kind, source=source, name=name, description=description, **own)
