"""Checking what a run says is proved, by repeating its proofs with no solver and no search."""

from collections.abc import Iterator, Sequence

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates import two_topics
from topicbounds.identified_set.certificates.breakdown import Breakdown, ShareCoefficient
from topicbounds.identified_set.certificates.certificate import Certificate, Goal, first_rows
from topicbounds.identified_set.certificates.enclosure import confirm
from topicbounds.identified_set.certificates.expansions import NoProofError
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import Region
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Estimate
from topicbounds.statistics.regression.invariants import (
    KEEP_THE_INTERCEPT,
    intercepts,
    invariant_items,
)


def false_proofs(measures: Sequence[Measure], n_topics: int, bounded: Array) -> Iterator[str]:
    """What to run again, for each statistic with a claim that its design does not bear out.

    ``bounded`` says which rows have an outer range.
    """
    for first, measure in first_rows(measures):
        false, named, remedy = set(measure.invariant), measure.name, ""
        if false:
            false -= set(invariant_items(measure, n_topics))
        if isinstance(measure, Estimate):
            named = measure.labels.formula
            if measure.design.share_controls and (unordered := intercepts(measure.design)):
                if measure.items != ("r_squared",):
                    false |= {item for item in unordered if bounded[first + item]}
                remedy = f" {KEEP_THE_INTERCEPT}"
        if false:
            yield (
                f"The proof for {listing(measure.items[item] for item in sorted(false))} is false: "
                "the value can move further than the range says. Run "
                f'"{named}" again, in a new folder.{remedy}'
            )


def check_exact(
    model: Factorization, measures: Sequence[Measure], exact: Array, ends: Array
) -> Iterator[str]:
    """The rows that are called ``exact`` must be invariant, or be solved again within ``ends``."""
    count = len(model.topics)
    if count == 1 or not exact.any():
        return
    # A little more lenient than a search's own test, since machines round differently.
    grams = model.shares.T @ model.shares, model.topics @ model.topics.T
    if any(np.linalg.matrix_rank(gram, rtol=1e-13, hermitian=True) < count for gram in grams):
        yield "ranges are called exact, but the rank is below the number of topics"
        return
    corners = two_topics.corners(model) if count == 2 else None
    for first, measure in first_rows(measures):
        claimed = np.flatnonzero(exact[first : first + len(measure.items)])
        if not len(items := np.setdiff1d(claimed, measure.invariant).astype(int)):
            continue
        short = np.ones(len(items), dtype=bool)
        if corners is not None and measure.quadratic:
            solved = two_topics.solve(model, corners, measure, items.tolist())
            values = np.array([measure.values(x.shares, x.topics)[items] for x in solved])
            lower, upper = ends[:, first + items]
            slack = 1e-6 * np.abs(values).max(axis=0) + 1e-9
            short = ((values < lower - slack) | (values > upper + slack)).any(axis=0)
        for item in items[short][:1]:
            yield f"the range of {_named(measure, item)} is called exact, and is not"


def check(
    certificate: Certificate, shares: Array, topics: Array, measures: Sequence[Measure]
) -> Iterator[str]:
    """A clause for each claim that does not follow from the fit and the stored proof."""
    for first, measure in first_rows(measures):
        for row, claim in certificate.breakdowns.items():
            own = 0 <= (item := row - first) < len(measure.items)
            if own and not _follows(claim, measure, item, shares, topics):
                yield f"the breakdown level of {_named(measure, item)} is not proved"
    if np.isnan(certificate.ends).all():
        return
    if certificate.box is None or not confirm(shares, topics, certificate.box):
        yield "the box is not proved to hold every exact factorization"
        return
    region = Region(shares, topics, certificate.box)
    for first, measure in first_rows(measures):
        claimed = certificate.ends[:, first : first + len(measure.items)]
        items = np.flatnonzero(~np.isnan(claimed).all(axis=0))
        proved = np.array(outer_range(measure, region, items)[:2])
        for (row, sign), tree in certificate.trees.items():
            for place in np.flatnonzero(first + items == row) if abs(sign) == 1 else ():
                Goal(measure, row - first, sign).narrow(proved[:, place], region, tree)
        follows = (claimed[0, items] <= proved[0]) & (proved[1] <= claimed[1, items])
        for item in items[~follows][:3]:
            yield f"the outer range of {_named(measure, item)} is not proved"
    region.cache.clear()


def escapes(measures: Sequence[Measure], inner: Array, outer: Array) -> Iterator[str]:
    """A clause for each measure whose witnesses go beyond its outer bounds; both are 2 x rows."""
    beyond = (inner[0] < outer[0]) | (inner[1] > outer[1])
    for first, measure in first_rows(measures):
        for item in np.flatnonzero(beyond[first : first + len(measure.items)])[:1]:
            found, proved = (ends[:, first + item].tolist() for ends in (inner, outer))
            yield f"{_named(measure, item)} reaches {found}, outside its outer range {proved}"


def _follows(claim: Breakdown, measure: Measure, item: int, shares: Array, topics: Array) -> bool:
    try:
        coefficient = ShareCoefficient(measure, item, shares, topics)
    except NoProofError:
        return False
    level = coefficient.level(claim.sign, claim.price, claim.documents, claim.multipliers)
    produced = bool(np.isclose(claim.produced, coefficient.produced))
    return abs(claim.sign) == 1 and level <= claim.level and produced


def _named(measure: Measure, item: int) -> str:
    return f"{measure.key} {measure.items[item]}"
