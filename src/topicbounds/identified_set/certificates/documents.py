"""Expansions of the statistics that each document has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from topicbounds.identified_set.certificates.expansions import Expansion, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.region import Region
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.per_document import (
    FLOOR,
    EntropyMeasure,
    HerfindahlMeasure,
    LogMeasure,
    ShareMeasure,
)
from topicbounds.statistics.similarity import SimilarityMeasure
from topicbounds.statistics.transforms import MappedMeasure, ScaledMeasure


def expand_documents(measure: Measure, region: Region) -> Expansion:
    """One entry a document. Where the measure is undefined, the entry means nothing."""
    if type(measure) not in DOCUMENT_KINDS:  # a subclass may compute something else
        raise NoProofError(f"there is no proof for a statistic such as {measure.name}")
    if measure not in region.cache:
        region.cache[measure] = DOCUMENT_KINDS[type(measure)](measure, region)
    return region.cache[measure]


def _herfindahl(_: HerfindahlMeasure, region: Region) -> Expansion:
    possible = Interval(np.array(1 / len(region.topics)), np.array(1.0)).widened()
    return region.inner_products(region.shares, region.shares).within(possible)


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
        return region.inner_products(region.shares, rows)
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
