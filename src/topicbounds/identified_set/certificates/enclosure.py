"""A box around the fit that holds every exact factorization, once its topics are reordered.

``matching`` finds a first box, and Lemma 2 of docs/proofs.md shrinks it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.matching import (
    WORST_CONDITION,
    least_ratios,
    matchings,
)
from topicbounds.identified_set.certificates.packing import Packing, allowance

MOST_SWEEPS = 40
ALL_COLUMNS_UP_TO = 500
SOFTENINGS = (1e-9, 1e-4, 1e-2)  # for wider boxes, whose other entries can make up for a lack
JOINT_FROM = 5  # topics; with fewer, branching does better
PROGRESS = 0.99  # sweeps stop when one leaves this much of the width


@dataclass(frozen=True, eq=False)
class Box:
    """Bounds on the factorizations ``(shares @ M, Q @ topics)``, where M is the inverse of Q.

    Q is I + E with its rows scaled, and M is I + F with its columns scaled, by positive numbers.
    E and F are K x K with zeros on their diagonals.
    """

    mixing: Interval  # E
    unmixing: Interval  # F

    @property
    def width(self) -> float:
        return float(self.unmixing.radius.sum())

    @cached_property
    def row_sums(self) -> Interval:
        """Of I + E: what each row is divided by to give Q."""
        return (self.mixing.sum(axis=1) + 1).widened(MARGIN)

    @cached_property
    def pivots(self) -> Interval:
        """The diagonal of (I + E)(I + F), which is zero elsewhere."""
        return ((self.mixing * self.unmixing.transposed).sum(axis=1) + 1).widened(MARGIN)

    @property
    def bounded(self) -> bool:
        """Whether M is bounded too."""
        return bool(self.pivots.lower.min() > 1 / WORST_CONDITION)

    @cached_property
    def scales(self) -> Interval:
        """The diagonal of M, in a bounded box."""
        return self.row_sums.clipped(0, np.inf) * self.pivots.reciprocal()

    @property
    def directions(self) -> Interval:
        return self.unmixing + np.eye(len(self.unmixing.lower))

    @cached_property
    def matrix(self) -> Interval:
        """M, in a bounded box."""
        return self.directions * self.scales

    def within(self, other: "Box") -> bool:
        return self.mixing.within(other.mixing) and self.unmixing.within(other.unmixing)


def enclose(shares: Array, topics: Array) -> Box | None:
    """A bounded box around ``shares`` (D x K) and ``topics`` (K x V); None if none is proved.

    Success proves that their product has rank K. It takes time of order (D + V) K^2 + K^4.
    """
    for start in matchings(shares, topics):
        last = Box(*start)
        for box in _shrinking(shares, topics, last):
            settled, last = box.width >= PROGRESS * last.width, box
            if settled:
                break
        # Padded, so that a machine that rounds differently confirms it.
        sides = (x.widened(1e-6 * x.radius.max()) for x in (last.mixing, last.unmixing))
        padded = Box(*(entries.off_diagonal() for entries in sides))
        if padded.bounded:
            return padded
    return None


def confirm(shares: Array, topics: Array, claimed: Box) -> bool:
    """Whether the proof can be repeated to give a box inside the one claimed."""
    return (
        claimed.mixing.lower.shape == (len(topics),) * 2
        and claimed.bounded
        and any(
            box.within(claimed)
            for start in matchings(shares, topics)
            for box in _shrinking(shares, topics, Box(*start))
        )
    )


def _shrinking(shares: Array, topics: Array, box: Box) -> Iterator[Box]:
    by_topic, topics = _telling_columns(np.ascontiguousarray(shares.T)), _telling_columns(topics)
    for _ in range(MOST_SWEEPS):
        if (smaller := sweep(by_topic, topics, box)) is None:
            raise ValueError("The fit is outside its own box, so it is no factorization")
        yield (box := smaller)


def _telling_columns(factor: Array) -> Array:
    """For each two topics, the columns with least of one for what they have of the other.

    Leaving the other columns out drops inequalities, which can only widen the box.
    """
    if factor.shape[1] <= ALL_COLUMNS_UP_TO:
        return factor
    single = np.maximum(factor, 1e-15).astype(np.float32)
    inverse, chosen = 1 / single, [single.argmax(axis=1)]
    for softening in SOFTENINGS:
        softened = single + np.float32(softening) * single.sum(axis=0)
        chosen += [(row * inverse).argmin(axis=1) for row in softened]
    return np.ascontiguousarray(factor[:, np.unique(chosen)])


def sweep(by_topic: Array, topics: Array, box: Box) -> Box | None:
    """A smaller box with the same factorizations in it, or None if it provably holds none.

    ``by_topic`` is the transpose of the shares.
    """
    mixing = _new_factor_is_non_negative(box.mixing, topics)
    unmixing = _new_factor_is_non_negative(box.unmixing.transposed, by_topic).transposed
    if mixing.empty or unmixing.empty:
        return None
    mixing = _old_factor_is_a_mixture(mixing.transposed, by_topic).transposed
    unmixing = _old_factor_is_a_mixture(unmixing, topics)
    if mixing.empty or unmixing.empty:
        return None
    product = _product(mixing, unmixing, by_topic.T, topics)  # off the diagonal, E + F + EF = 0
    mixing &= (-(unmixing + product)).widened(MARGIN).off_diagonal()
    unmixing &= (-(mixing + product)).widened(MARGIN).off_diagonal()
    return None if mixing.empty or unmixing.empty else Box(mixing, unmixing)


def _product(mixing: Interval, unmixing: Interval, shares: Array, topics: Array) -> Interval:
    """Bounds on EF. Its negative terms, which keep the box wide, are bounded jointly."""
    product = mixing @ unmixing
    if len(topics) < JOINT_FROM:
        return product
    above = [np.maximum(each.upper, 0) for each in (mixing, unmixing)]
    below = [np.maximum(-each.lower, 0) for each in (mixing, unmixing)]
    by_shares, by_topics = above[0] @ below[1], below[0] @ above[1]
    identity = np.eye(len(topics))
    if by_shares.sum() > by_topics.sum():
        by_shares = Packing(shares, identity + above[1], below[1]).most(above[0])
    else:
        by_topics = Packing(topics.T, identity + above[0].T, below[0].T).most(above[1].T).T
    return product & Interval(-(by_shares + by_topics) * (1 + MARGIN), product.upper)


def _new_factor_is_non_negative(entries: Interval, factor: Array) -> Interval:
    """Raise the lower bounds on X, given that ``(I + X) @ factor`` is non-negative."""
    most = factor + (entries.upper + MARGIN * entries.size) @ factor + allowance(factor)
    lower = entries.upper - least_ratios(most, factor)
    return entries & Interval(lower, entries.upper).off_diagonal()


def _old_factor_is_a_mixture(entries: Interval, factor: Array) -> Interval:
    """Lower the upper bounds on X, given that ``factor = (I + X) @ new`` with ``new >= 0``."""
    negative = np.maximum(-entries.lower, 0)
    try:
        series = np.linalg.inv(np.eye(len(factor)) - negative)
    except np.linalg.LinAlgError:
        return entries
    sums = series.sum(axis=1)  # positive only if the powers of `negative` have a finite sum
    if not (sums.min() > 0.5 and np.abs(series).sum(axis=1).max() < WORST_CONDITION):
        return entries
    margin = allowance(factor)
    most = np.abs(series) @ (factor + margin)  # this and the next are bounds on `new`
    least = np.maximum(factor - margin - np.maximum(entries.upper, 0) @ most, 0)
    return entries & Interval(entries.lower, least_ratios(most, least) - negative).off_diagonal()
