"""The expansion of each kind of measure over one region, and so its outer bounds."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.expansions import Expansion, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.region import Region
from topicbounds.identified_set.certificates.regression import Perturbation
from topicbounds.statistics.groups import MeansMeasure, PercentMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.per_document import (
    FLOOR,
    EntropyMeasure,
    HerfindahlMeasure,
    LogMeasure,
    ShareMeasure,
)
from topicbounds.statistics.regression.combinations import Combinations
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Curve,
    Estimate,
    Inference,
    RSquared,
)
from topicbounds.statistics.similarity import SimilarityMeasure
from topicbounds.statistics.transforms import MappedMeasure, ScaledMeasure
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
    if item in measure.invariant and type(measure) in (Coefficients, Inference, RSquared):
        found = _invariant(measure, region, item).dot(ONE, region.matrix)
    elif type(measure) in _KINDS:  # a subclass may compute something else
        found = _KINDS[type(measure)](measure, region, item).dot(ONE, region.matrix)
    else:
        weights = (np.arange(len(region.shares)) == item).astype(float)
        return expand_documents(measure, region).dot(weights, region.matrix)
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


def expand_documents(measure: Measure, region: Region) -> Expansion:
    """A statistic that each document has. Where it is undefined, the entry means nothing."""
    if type(measure) not in DOCUMENT_KINDS:  # a subclass may compute something else
        raise NoProofError(f"there is no proof for a statistic such as {measure.name}")
    if measure not in region.cache:
        region.cache[measure] = DOCUMENT_KINDS[type(measure)](measure, region)
    return region.cache[measure]


def _herfindahl(_: HerfindahlMeasure, region: Region) -> Expansion:
    possible = Interval(np.array(1 / len(region.topics)), np.array(1.0)).widened()
    return region.inner_products(region.shares).within(possible)


def _entropies(shares: Expansion) -> Expansion:
    # The floor moves a term by less than FLOOR * log(FLOOR), which the allowance covers.
    terms = shares.floored(FLOOR).apply(
        lambda x: -x * np.log(x), lambda x: -np.log(x) - 1, np.exp(-1)
    )
    count = shares.bounds.lower.shape[1]
    allowance = Interval.around(np.zeros(len(shares.bounds.lower)), count * MARGIN)
    possible = Interval(np.array(0.0), np.log(count)).widened(MARGIN)
    return (terms.row_sums() + Expansion.constant(allowance)).within(possible)


def _similarity(measure: SimilarityMeasure, region: Region) -> Expansion:
    rows = (measure.averaging @ region.shares)[measure.groups]  # what each is compared with
    if measure.metric == "dot":
        return region.inner_products(rows)
    own, means = region.new_shares.floored(FLOOR), region.mixed(rows)
    possible = Interval(np.array(0.0), np.array(1.0)).widened(len(region.topics) * MARGIN)
    if measure.metric == "bhattacharyya":
        return (own.sqrt() * means.floored(FLOOR).sqrt()).row_sums().within(possible)
    if measure.metric == "kl":
        exponent = (own.log() * means).row_sums() + _entropies(means)
        at_most_zero = Interval(np.log(FLOOR) - 1, possible.upper - 1)
        return exponent.within(at_most_zero).apply(np.exp, np.exp)
    raise NoProofError(f"there is no proof for a statistic such as {measure.name}")


def _mapped(measure: MappedMeasure, region: Region) -> Expansion:
    source, matrix = expand_documents(measure.source, region), measure.map.matrix
    bounds = source.bounds.widened()
    return Expansion(
        Interval.around(matrix @ bounds.middle, abs(matrix) @ bounds.radius),
        lambda weights: source.weighted(weights @ matrix),
    )


def _scaled(measure: ScaledMeasure, region: Region) -> Expansion:
    source, count = expand_documents(measure.source, region), len(measure.members)
    members = np.bincount(measure.members, minlength=len(source.middle))
    mean = source.dot(members / count, region.matrix)
    # The sum of squares is that at the middle, a linear term, and at most that of the changes.
    centred = members * (source.middle - members @ source.middle / count)
    constant = centred @ centred - 2 * centred @ source.middle
    rest = Interval(np.array(constant), np.array(constant + members @ source.bounds.radius**2))
    squares = source.dot(2 * centred, region.matrix) + Expansion.constant(rest.widened())
    if not squares.bounds.lower > MARGIN * (members @ source.bounds.size**2):
        raise NoProofError(f"the standard deviation of {measure.source.name} may be zero")
    inverse = squares.scaled(1 / (count - 1)).sqrt().reciprocal()
    return (source + mean.scaled(-1).repeated(len(members))) * inverse.repeated(len(members))


DOCUMENT_KINDS: dict[type, Callable[[Any, Region], Expansion]] = {
    HerfindahlMeasure: _herfindahl,
    EntropyMeasure: lambda _, region: _entropies(region.new_shares),
    ShareMeasure: lambda share, region: region.share_of(share.named_topics),
    LogMeasure: lambda log, region: expand_documents(log.source, region).floored(FLOOR).log(),
    SimilarityMeasure: _similarity,
    MappedMeasure: _mapped,
    ScaledMeasure: _scaled,
}
