"""The regressions of an audit, each with the correction that is valid for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cache, cached_property
from typing import Any

import numpy as np

from topicbounds.auditing import few_clusters
from topicbounds.auditing.equal_lengths import common_length
from topicbounds.auditing.linear_maps import documents_behind, unmapped, with_fixed_scales
from topicbounds.auditing.measurement_error import NoisyRegression
from topicbounds.auditing.unbiased import degree
from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.statistics.binding import as_statistic, bind
from topicbounds.statistics.per_document import (
    DocumentMeasure,
    EntropyMeasure,
    HerfindahlMeasure,
    LogMeasure,
    ShareMeasure,
)
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.specification import MEASUREMENT_NOTE, Regression
from topicbounds.statistics.regression.variance import Variance
from topicbounds.statistics.similarity import SimilarityMeasure

_LENGTH = "words_in_the_document"  # a column added for a filter
_OF_ONE_DOCUMENT = (ShareMeasure, HerfindahlMeasure, EntropyMeasure, SimilarityMeasure)


class Correction(StrEnum):
    UNBIASED = "unbiased"
    MEASUREMENT_ERROR = "measurement error"
    EQUAL_LENGTHS = "equal lengths"
    NONE = "none"


@stored("audited_equation")
@dataclass(frozen=True, eq=False, kw_only=True)
class Equation(Coefficients):
    """A regression with one outcome, as the user wrote it, and how it is corrected."""

    variance: Variance
    n_documents: int
    correction: str = Correction.NONE.value
    length: int = 1  # the words that the correction needs of a document
    # The regression that is corrected, where that lacks shorter documents, holds a scale fixed or
    # has jackknife errors.
    adjusted: Inference | None = None

    @property
    def corrected(self) -> tuple[Design, Variance, tuple[int, ...]]:
        """The design, variance and items in focus of the corrected regression.

        Noise is larger in short documents, so classical errors give way to HC1.
        """
        own = self.adjusted or self
        variance = own.variance
        if not variance.robust:
            variance = replace(variance, robust=True, scale=variance.scale * len(own.design.rows))
        return own.design, variance, tuple(own.items.index(self.items[at]) for at in self.focus)

    @cached_property
    def noisy(self) -> NoisyRegression:
        return NoisyRegression(self.corrected[0], self.n_documents)

    def as_coefficients(self) -> Coefficients:
        return Coefficients(**_coefficient_fields(self))


def as_regressions(requests: Any, level: float | None) -> list[Regression]:
    """Regressions with one level and with standard errors, which are HC1 unless stated."""
    if isinstance(requests, str) or not isinstance(requests, Iterable):
        requests = [requests]
    statistics = [as_statistic(each) for each in requests]
    chosen = [each for each in statistics if isinstance(each, Regression)]
    if not chosen or len(chosen) < len(statistics):
        raise InputError(
            'An audit is of regressions. Give a formula, such as "shares ~ party".', see="--regress"
        )
    if any(each in chosen[:at] for at, each in enumerate(chosen)):
        raise InputError("A regression is repeated. Give each once.", see="--regress")
    level = chosen[0].level if level is None else level
    return [replace(each, errors=each.errors or "hc1", level=level) for each in chosen]


def bind_equations(
    regressions: Sequence[Regression],
    model: Factorization,
    focus: str | Iterable[str] | None,
    lengths: Array | None,
) -> tuple[Equation, ...]:
    """Those with a coefficient in focus. Without the documents' ``lengths`` none is corrected."""
    measures = bind(regressions, model, focus)
    coefficients = [each for each in measures if isinstance(each, Coefficients)]
    names = list(dict.fromkeys(each.name for each in coefficients))
    if len(names) != len(regressions):
        raise InputError("A regression is repeated, or has no coefficient to audit. Remove it.")
    inference = {id(m.design): m for m in measures if isinstance(m, Inference)}

    @cache
    def rebound(name: str, length: int, errors: str) -> dict[int | None, Inference]:
        assert lengths is not None
        regression = replace(regressions[names.index(name)], errors=errors)
        return _without_shorter(regression, model, lengths, length)

    equations = []
    for each in (each for each in coefficients if each.focus):
        own = inference[id(each.design)]
        content: dict[str, Any] = _coefficient_fields(each) | {"variance": own.variance}
        content["notes"] = tuple(note for note in each.notes if note != MEASUREMENT_NOTE)
        content["warnings"] = tuple(dict.fromkeys((*each.warnings, *own.warnings)))
        equation = Equation(**content, n_documents=len(model.documents))
        if lengths is not None:
            errors = regressions[names.index(each.name)].errors or ""
            equation = _with_correction(equation, errors, own, model, lengths, rebound)
        equations.append(equation)
    if not equations:
        raise InputError("An audit is of coefficients. Put a regressor in focus.", see="--focus")
    return tuple(equations)


def correction_for(design: Design) -> Correction:
    outcome, *regressors = ([design.sources[at] for at in each] for each in design.factors)
    if design.linear and len(outcome) == 1 and degree(outcome[0]):
        return Correction.UNBIASED
    if design.linear:
        known = all(map(_is_known, outcome))
        return Correction.EQUAL_LENGTHS if known else Correction.NONE
    linear = all(list(map(degree, each)) in ([], [1]) for each in (outcome, *regressors))
    return Correction.MEASUREMENT_ERROR if linear else Correction.NONE


def _is_known(measure: DocumentMeasure) -> bool:
    measure = unmapped(measure)
    if type(measure) is LogMeasure:
        return _is_known(measure.source)
    return type(measure) in _OF_ONE_DOCUMENT


def _with_correction(
    equation: Equation,
    errors: str,
    own: Inference,
    model: Factorization,
    lengths: Array,
    rebound: Callable[[str, int, str], dict[int | None, Inference]],
) -> Equation:
    design, correction = equation.design, correction_for(equation.design)
    if correction is Correction.NONE:
        return equation
    length, short = _too_short(design, correction, lengths)
    adjusted, notes, warnings = own, equation.notes, equation.warnings
    if len(short):
        left = rebound(equation.name, length, errors).get(equation.topic)
        if left is None or not {equation.items[at] for at in equation.focus} <= set(left.items):
            return replace(equation, length=length)
        adjusted = left
        notes += (
            f"The corrected estimates leave out the documents with fewer than {length:,} words: "
            f"{listing((model.documents[at] for at in short), 5)}.",
        )
    jackknife = few_clusters.jackknife_errors(errors, own)
    # Where the jackknife would be too slow, the errors and their warning stay.
    if jackknife and (other := rebound(equation.name, length, jackknife).get(own.topic)):
        variance = few_clusters.with_jackknife(adjusted.variance, other.variance)
        adjusted = replace(adjusted, variance=variance)
        warnings = tuple((x[0], few_clusters.ADVICE) if x in own.warnings else x for x in warnings)
    sources = tuple(with_fixed_scales(each, model) for each in adjusted.design.sources)
    if sources != adjusted.design.sources:
        adjusted = replace(adjusted, design=replace(adjusted.design, sources=sources))
    changed = None if adjusted is own else adjusted
    corrected = replace(equation, correction=correction.value, length=length, adjusted=changed)
    return replace(corrected, notes=notes, warnings=warnings)


def _too_short(design: Design, correction: Correction, lengths: Array) -> tuple[int, Array]:
    """The words that the correction needs, and the regression's documents that have fewer."""
    used = np.zeros(len(lengths), dtype=bool)
    used[design.rows] = bool(design.share_controls)
    for source in design.sources:
        used[documents_behind(source, design.rows)] = True
    length = 2
    if correction is Correction.EQUAL_LENGTHS:
        length = common_length(lengths[used])
    elif correction is Correction.UNBIASED:
        length = degree(design.sources[0]) or length
    return length, np.flatnonzero(used & (lengths < length))


def _without_shorter(
    regression: Regression, model: Factorization, lengths: Array, length: int
) -> dict[int | None, Inference]:
    """The regression on the documents with ``length`` words, by topic; empty if too few have."""
    labels = replace(model.labels, metadata=model.metadata.assign(**{_LENGTH: lengths}))
    where = f"({regression.where}) and " * bool(regression.where) + f"{_LENGTH} >= {length}"
    try:
        measures = replace(regression, where=where, focus=None).measures(
            Factorization.trusted(model.shares, model.topics, labels)
        )
    except InputError:
        return {}
    return {each.topic: each for each in measures if isinstance(each, Inference)}


def _coefficient_fields(measure: Coefficients) -> dict[str, Any]:
    return {each.name: getattr(measure, each.name) for each in fields(Coefficients)}
