"""Outer bounds on the items of any measure, over one region."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.documents import DOCUMENT_KINDS, expand_documents
from topicbounds.identified_set.certificates.expansions import Expansion, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.region import Region
from topicbounds.identified_set.certificates.regression import Perturbation
from topicbounds.statistics.groups import MeansMeasure, PercentMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.combinations import Combinations
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Curve,
    Estimate,
    Inference,
    RSquared,
)
from topicbounds.statistics.words import WordMeasure

ONE = np.array(1.0)
NOT_ENCLOSED = "the topics have too few words or documents of their own"


class OuterRange(NamedTuple):
    """Bounds on some items of a measure, NaN where nothing is proved; ``reason`` then says why."""

    lower: Array
    upper: Array
    reason: str = ""


def outer_range(measure: Measure, region: Region | None, items: Iterable[int]) -> OuterRange:
    """Bounds that need no solver, in the order of ``items``. ``region`` is from ``enclose_fit``."""
    items = list(items)
    (lower, upper), reason = np.full((2, len(items)), np.nan), ""
    if region is None:
        return OuterRange(lower, upper, NOT_ENCLOSED)
    try:
        _require_names_stay(measure, region)
        if type(measure) in DOCUMENT_KINDS:
            return OuterRange(*expand_documents(measure, region).bounds[items].ends)
    except NoProofError as error:
        return OuterRange(lower, upper, str(error))
    for place, item in enumerate(items):
        try:
            found = expand_item(measure, region, item)
            form = found.weighted(ONE)
            lower[place] = max(-region.quick_maximum(form.times(-1.0)), float(found.bounds.lower))
            upper[place] = min(region.quick_maximum(form), float(found.bounds.upper))
        except NoProofError as error:
            reason = reason or str(error)
    return OuterRange(lower, upper, reason)


def expand_item(measure: Measure, region: Region, item: int) -> Expansion:
    """One item, a single number. It raises ``NoProofError`` where there is no proof."""
    _require_names_stay(measure, region)
    if type(measure) in DOCUMENT_KINDS:
        weights = (np.arange(len(region.shares)) == item).astype(float)
        return expand_documents(measure, region).dot(weights, region.matrix)
    if item in measure.invariant and type(measure) in (Coefficients, Inference, RSquared):
        found = _invariant(measure, region, item).dot(ONE, region.matrix)
    elif type(measure) in _KINDS:  # a subclass may compute something else
        found = _KINDS[type(measure)](measure, region, item).dot(ONE, region.matrix)
    else:
        raise NoProofError(f"there is no proof for a statistic such as {measure.name}")
    if not np.isfinite(found.bounds.ends).all():
        raise NoProofError("the statistic may be unbounded")
    return found


def _require_names_stay(measure: Measure, region: Region) -> None:
    names = {frozenset(name.keywords.tolist()): name for name in measure.named_topics}
    if len({region.locate(name) for name in names.values()}) < len(names):
        raise NoProofError("two names belong to one topic")


def _mean(measure: MeansMeasure, region: Region, item: int) -> Expansion:
    return expand_documents(measure.source, region).dot(measure.weights(item), region.matrix)


def _percent(measure: PercentMeasure, region: Region, item: int) -> Expansion:
    means, group = measure.means, item + (item >= measure.base)
    base = expand_item(means, region, measure.base)
    if not base.bounds.lower > 0:
        raise NoProofError("the base group's mean may be zero")
    weights = 100 * (means.weights(group) - means.weights(measure.base))
    return _ratio(expand_documents(means.source, region).dot(weights, region.matrix), base, region)


def _ratio(top: Expansion, bottom: Expansion, region: Region) -> Expansion:
    """For a positive ``bottom``. With r near the ratio, it is r + (top - r bottom) / bottom, in
    which a change common to both has cancelled."""
    near = top.middle / bottom.middle
    excess = (top + bottom.scaled(-near)).dot(ONE, region.matrix)
    plain = top.bounds * bottom.bounds.reciprocal()
    return (excess * bottom.reciprocal()).shifted(near).within(plain.widened())


def _word(measure: WordMeasure, region: Region, item: int) -> Expansion:
    place = region.locate(measure.named_topics[0])
    bounds = region.probabilities(region.topics[:, measure.terms[item]])[place]
    return Expansion.constant(bounds.clipped(0, 1))


def _invariant(measure: Measure, region: Region, item: int) -> Expansion:
    """The same in every factorization, given the rank that a box proves."""
    value = measure.value(region.shares, region.topics, item)
    rounding = measure.rounding(region.shares, region.topics)[item]
    return Expansion.constant(Interval.around(value, rounding + MARGIN).widened())


def _estimate(measure: Estimate, region: Region, item: int) -> Expansion:
    """A coefficient or a combination of them; given a variance, its t or one of its limits."""
    if isinstance(measure, Combinations) and not measure.design.linear:
        raise NoProofError("there is no proof for a combination where a statistic is a regressor")
    regression = region.cache.get(Perturbation)  # one at a time, to keep memory small
    if regression is None or regression.design is not measure.design:
        sources = [expand_documents(each, region) for each in measure.design.sources]
        regression = region.cache[Perturbation] = Perturbation(measure.design, region, sources)
    holder = measure if isinstance(measure, Curve | Combinations) else regression
    influence = holder.influence(item)
    centre = regression.coefficient(influence)
    if not isinstance(measure, Inference | Curve) or measure.variance is None:
        return centre
    error = regression.error(influence, measure.variance)
    if not measure.side:
        return _ratio(centre, error, region)
    return centre + error.scaled(measure.side * measure.variance.critical)


_KINDS: dict[type, Callable[[Any, Region, int], Expansion]] = {
    MeansMeasure: _mean,
    PercentMeasure: _percent,
    WordMeasure: _word,
    **dict.fromkeys((Coefficients, Inference, Curve, Combinations), _estimate),
}
