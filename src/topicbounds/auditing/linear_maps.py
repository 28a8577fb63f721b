"""Lags, differences, means by period and standard scores, as fixed maps of documents' values.

Such a map of an unbiased value is unbiased, and it says which documents' noise an observation has.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.statistics.per_document import DocumentMeasure, LogMeasure
from topicbounds.statistics.registry import stored
from topicbounds.statistics.transforms import MappedMeasure, ScaledMeasure


@stored("fixed_scale")
@dataclass(frozen=True, eq=False, kw_only=True)
class FixedScale(DocumentMeasure):
    """A standard score in the reference model's units, which no fit's noise can stretch."""

    source: DocumentMeasure
    mean: float
    deviation: float

    def map(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def values(self, shares: Array, topics: Array) -> Array:
        return self.map(self.source.values(shares, topics))

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        return self.source.pullback(shares, topics, weights / self.deviation)


def with_fixed_scales(measure: DocumentMeasure, model: Factorization) -> DocumentMeasure:
    """The measure itself, unless it holds a standard score."""
    if not isinstance(measure, ScaledMeasure | MappedMeasure | LogMeasure):
        return measure
    source = with_fixed_scales(measure.source, model)
    if not isinstance(measure, ScaledMeasure):
        return measure if source is measure.source else replace(measure, source=source)
    sample = source.values(model.shares, model.topics)[measure.members]
    return FixedScale(
        name=measure.name,
        items=measure.items,
        named_topics=measure.named_topics,
        source=source,
        mean=float(sample.mean()),
        deviation=float(sample.std(ddof=1)),
    )


def unmapped(measure: DocumentMeasure) -> DocumentMeasure:
    """What the linear maps are applied to."""
    mapped = isinstance(measure, MappedMeasure | FixedScale | ScaledMeasure)
    return unmapped(measure.source) if mapped else measure  # type: ignore[attr-defined]


def matrix_of(measure: DocumentMeasure) -> sparse.csr_array:
    """The D x D matrix that takes ``unmapped(measure)`` to the measure, up to a constant."""
    if isinstance(measure, MappedMeasure):
        return measure.map.matrix @ matrix_of(measure.source)
    if isinstance(measure, FixedScale):
        return matrix_of(measure.source) / measure.deviation
    return sparse.eye_array(len(measure.items), format="csr")


def documents_behind(measure: DocumentMeasure, rows: Array) -> Array:
    """The documents whose values make up these rows of the measure."""
    if isinstance(measure, MappedMeasure):
        rows = np.unique(measure.map.matrix[rows].indices)
    inner = isinstance(measure, MappedMeasure | FixedScale | ScaledMeasure | LogMeasure)
    return documents_behind(measure.source, rows) if inner else rows  # type: ignore[attr-defined]
