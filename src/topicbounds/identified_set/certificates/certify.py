"""Making a fit's certificate: which rows are bounded, and how hard each is tightened."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import TopicBoundsError
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates.branching import End, Tree
from topicbounds.identified_set.certificates.breakdown import Breakdown, ShareCoefficient
from topicbounds.identified_set.certificates.breakdown_programme import find_breakdown
from topicbounds.identified_set.certificates.certificate import Certificate, first_rows
from topicbounds.identified_set.certificates.checking import escapes
from topicbounds.identified_set.certificates.expansions import NoProofError
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.certificates.tightening import tighten
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Inference

# "enclosure" solves no programme. "draw" and "fit" tighten where a sign is open. A lone fit can
# also afford to branch until the outer range of each signed row in focus meets the inner.
# "everywhere" does all that it can.
Effort: TypeAlias = Literal["enclosure", "draw", "fit", "everywhere"]

ALL_ITEMS_UP_TO = 50  # a longer statistic has bounds in focus only, unless it is by document
BRANCH_UP_TO = 4  # topics
MOST_SPLITS = {"draw": 8, "fit": 60, "everywhere": 60}
CLOSE = 0.003  # of the inner width: near enough to an inner end to stop branching
PADDING = 1e-5  # of the outer width, so that a machine that rounds differently confirms it


def certify(
    model: Factorization,
    measures: Sequence[Measure],
    inner: Array,
    effort: Effort = "fit",
    breakdowns: bool = True,
) -> Certificate:
    """Outer bounds at one fit, and breakdown levels unless they are declined.

    ``inner`` (2 x rows) holds the ends that exact witnesses attain, or NaN. They show where
    tightening can help, and one outside its bounds raises an error.
    """
    region = enclose_fit(model)
    ends, reasons = np.full(inner.shape, np.nan), []
    trees: dict[tuple[int, int], Tree] = {}
    for first, measure in first_rows(measures):
        items = _bounded_items(model, measure)
        outer = outer_range(measure, region, items)
        ends[:, first + items] = outer.lower, outer.upper
        reasons.append(outer.reason)
        for item in _worth_tightening(measure, effort) if region and effort != "enclosure" else ():
            assert region is not None
            row = first + item
            plan = _plan(measure, item, inner[:, row], ends[:, row], len(model.topics), effort)
            for sign, splits, enough in plan:
                end, side = End(measure, item, sign), int(sign > 0)
                tree = trees[row, sign] = tighten(end, region, splits, enough)
                ends[side, row] = sign * min(sign * ends[side, row], end.maximum(region, tree))
    ends += PADDING * (ends[1] - ends[0]) * [[-1], [1]]
    for fault in escapes(measures, inner, ends):
        raise TopicBoundsError(
            f"A witness contradicts a proof: {fault}. This is a fault in topicbounds, or in a "
            "search whose witnesses are not exact. Please report it."
        )
    if region:
        region.cache.clear()  # its entries refer back to it, and hold arrays as large as the shares
    levels = dict(_breakdowns(model, measures)) if breakdowns and effort != "enclosure" else {}
    return Certificate(ends, tuple(reasons), region.box if region else None, trees, levels)


def _bounded_items(model: Factorization, measure: Measure) -> Array:
    if measure.per_document:
        return np.flatnonzero(np.isfinite(measure.values(model.shares, model.topics)))
    few = len(measure.items) <= ALL_ITEMS_UP_TO
    return np.array(range(len(measure.items)) if few else measure.focus, dtype=int)


def _worth_tightening(measure: Measure, effort: Effort) -> list[int]:
    every = effort == "everywhere" and not measure.per_document
    items = range(len(measure.items)) if every else measure.focus
    return [item for item in items if item not in measure.invariant]


def _plan(
    measure: Measure, item: int, inner: Array, outer: Array, count: int, effort: Effort
) -> Iterator[tuple[int, int, float]]:
    """For each end to tighten: its sign, the most splits, and the bound that would be enough."""
    if np.isnan(outer).any():
        return
    may_branch = count <= BRANCH_UP_TO and item in measure.focus and not measure.per_document
    splits = MOST_SPLITS[effort] * may_branch
    thorough = effort == "everywhere" or (effort == "fit" and may_branch and measure.signed)
    decisive = _decisive_bound(measure)
    for sign, reached, bound in (-1, -inner[0], -outer[0]), (1, inner[1], outer[1]):
        is_open = reached < decisive <= bound
        if thorough:
            close = reached + CLOSE * (inner[1] - inner[0])
            yield sign, splits, min(close, (reached + decisive) / 2) if is_open else close
        elif is_open:
            yield sign, splits, (reached + 3 * decisive) / 4


def _decisive_bound(measure: Measure) -> float:
    """An end below this settles a sign, or significance; NaN if the measure has neither."""
    if isinstance(measure, Inference):
        return 0.0 if measure.side else -measure.variance.critical
    return 0.0 if measure.signed else np.nan


def _breakdowns(
    model: Factorization, measures: Sequence[Measure]
) -> Iterator[tuple[int, Breakdown]]:
    for first, measure in first_rows(measures):
        for item in measure.focus if measure.signed else ():
            try:
                coefficient = ShareCoefficient.of(measure, item, model.shares, model.topics)
            except NoProofError:
                break
            if (breakdown := find_breakdown(coefficient)) is not None:
                yield first + item, breakdown
