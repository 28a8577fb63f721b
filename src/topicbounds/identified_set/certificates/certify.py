"""Making a fit's certificate: which rows are bounded, and how hard each is tightened."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import TopicBoundsError
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates.breakdown import Breakdown, ShareCoefficient
from topicbounds.identified_set.certificates.certificate import Certificate, Goal, Tree, first_rows
from topicbounds.identified_set.certificates.checking import escapes
from topicbounds.identified_set.certificates.expansions import NoProofError
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.programme import find_breakdown, tighten
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Inference

# "enclosure" solves no programme. "draw", "walk" and "fit" tighten where a sign is open. A lone
# "fit" also branches until the outer range of each signed row in focus meets the inner, which it
# never would beside a walk. "everywhere" does all that it can.
Effort: TypeAlias = Literal["enclosure", "draw", "walk", "fit", "everywhere"]

ALL_ITEMS_UP_TO = 50  # a longer statistic has bounds in focus only, unless it is by document
BRANCH_UP_TO = 4  # topics
MOST_SPLITS = {"draw": 8, "walk": 60, "fit": 60, "everywhere": 60}
CLOSE = 0.003  # of the inner width: near enough to an inner end to stop branching
PADDING = 1e-5  # of the outer width, so that a machine that rounds differently confirms it


def certify(
    model: Factorization, measures: Sequence[Measure], inner: Array, effort: Effort = "fit"
) -> Certificate:
    """Outer bounds and breakdown levels at one fit.

    ``inner`` (2 x rows) holds the ends that exact witnesses attain, or NaN. They show where
    tightening can help, and one outside its bounds raises an error.
    """
    region = enclose_fit(model)
    ends, reasons = np.full(inner.shape, np.nan), []
    trees: dict[tuple[int, int], Tree] = {}
    breakdowns: dict[int, Breakdown] = {}
    for first, measure in first_rows(measures):
        items = _bounded_items(model, measure)
        outer = outer_range(measure, region, items)
        ends[:, first + items] = outer.lower, outer.upper
        reasons.append(outer.reason)
        if effort == "enclosure":
            continue
        every = effort == "everywhere" and not measure.per_document
        for item in range(len(measure.items)) if every else measure.focus:
            row = first + item
            if region and item not in measure.invariant and not np.isnan(ends[:, row]).any():
                plan = _plan(measure, item, inner[:, row], ends[:, row], len(model.topics), effort)
                for end, splits, enough in plan:
                    trees[row, end.sign] = tighten(end, region, splits, enough)
                    end.narrow(ends[:, row], region, trees[row, end.sign])
        with suppress(NoProofError):
            for item in measure.focus if measure.signed else ():
                coefficient = ShareCoefficient(measure, item, model.shares, model.topics)
                if (breakdown := find_breakdown(coefficient)) is not None:
                    breakdowns[first + item] = breakdown
    ends += PADDING * (ends[1] - ends[0]) * [[-1], [1]]
    for fault in escapes(measures, inner, ends):
        raise TopicBoundsError(
            f"A witness contradicts a proof: {fault}. This is a fault in topicbounds, or in a "
            "search whose witnesses are not exact. Please report it."
        )
    if region:
        region.cache.clear()  # its entries refer back to it, and hold arrays as large as the shares
    return Certificate(ends, tuple(reasons), region.box if region else None, trees, breakdowns)


def _bounded_items(model: Factorization, measure: Measure) -> Array:
    if measure.per_document:
        return np.flatnonzero(np.isfinite(measure.values(model.shares, model.topics)))
    few = len(measure.items) <= ALL_ITEMS_UP_TO
    return np.array(range(len(measure.items)) if few else measure.focus, dtype=int)


def _plan(
    measure: Measure, item: int, inner: Array, outer: Array, count: int, effort: Effort
) -> Iterator[tuple[Goal, int, float]]:
    """Each end to tighten, with the most splits and the bound that would be enough."""
    may_branch = count <= BRANCH_UP_TO and item in measure.focus and not measure.per_document
    splits = MOST_SPLITS[effort] * may_branch
    thorough = effort == "everywhere" or (effort == "fit" and may_branch and measure.signed)
    decisive = _decisive_bound(measure)
    for sign, reached, bound in (-1, -inner[0], -outer[0]), (1, inner[1], outer[1]):
        end, is_open = Goal(measure, item, sign), reached < decisive <= bound
        if thorough:
            close = reached + CLOSE * (inner[1] - inner[0])
            yield end, splits, min(close, (reached + decisive) / 2) if is_open else close
        elif is_open:
            yield end, splits, (reached + 3 * decisive) / 4


def _decisive_bound(measure: Measure) -> float:
    """An end below this settles a sign, or significance; NaN if the measure has neither."""
    if isinstance(measure, Inference):
        return 0.0 if measure.side else -measure.variance.critical
    return 0.0 if measure.signed else np.nan
