"""A box around the fit that holds every exact factorization, once its topics are reordered.

Theorem 1 of docs/proofs.md finds a first box, in which each factorization has exactly one topic
near each of the fit's, and Lemma 2 shrinks it. The theorem makes the separability condition of
Donoho and Stodden (2003) quantitative: words need only be nearly pure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.intervals import MARGIN, WORST_CONDITION, Interval
from topicbounds.identified_set.certificates.packing import Packing, allowance

MOST_SWEEPS = 40
ALL_COLUMNS_UP_TO = 500
SOFTENINGS = (1e-9, 1e-4, 1e-2)  # for wider boxes, whose other entries can make up for a lack
JOINT_FROM = 5  # topics; with fewer, branching does better
PROGRESS = 0.99  # sweeps stop when one leaves this much of the width
OVERLAP_LIMIT = 0.25  # the theorem needs every topic's overlap, theta, below this
# Each attempt's steps towards the best multipliers, which cost K ** 4 each, and the overlap beyond
# which no later attempt is likely to succeed.
ATTEMPTS = ((0, 1.5), (10, 0.4), (80, OVERLAP_LIMIT))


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
    for last in _matchings(shares, topics):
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
            for start in _matchings(shares, topics)
            for box in _shrinking(shares, topics, start)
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
    lower = entries.upper - _least_ratios(most, factor)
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
    return entries & Interval(entries.lower, _least_ratios(most, least) - negative).off_diagonal()


def _matchings(shares: Array, topics: Array) -> Iterator[Box]:
    """First boxes, each valid alone, from the cheapest proof onward.

    Nearly pure words are tried first, then nearly pure documents, by transposing.
    """
    yield from _from_pure_columns(shares, topics)
    for box in _from_pure_columns(topics.T, shares.T):
        yield Box(box.unmixing.transposed, box.mixing.transposed)


def _from_pure_columns(shares: Array, topics: Array) -> Iterator[Box]:
    anchors = _purest_columns(shares, topics)
    if anchors is None:
        return
    # A search leaves entries a little below zero, which matters more for a rare anchor. The first
    # box has ample room for that, and shrinking takes back what is not needed.
    slack = 1e-6 + 0.1 * MARGIN * len(topics) / anchors.diagonal().min()
    anchors = anchors / anchors.diagonal()
    uses = anchors.T @ shares.T  # K x D: the anchors' probabilities
    least = _least_ratios(uses, uses).T  # no multipliers can give smaller leaks than these
    np.fill_diagonal(least, 0)
    if _overlap(least).max() >= OVERLAP_LIMIT:
        return
    for steps, hopeless in ATTEMPTS:
        leaks = _leaks(uses, least, steps, hopeless)
        if leaks is None:
            return
        if _overlap(leaks).max() < OVERLAP_LIMIT and (found := _first_box(anchors, leaks, slack)):
            yield found


def _purest_columns(shares: Array, topics: Array) -> Array | None:
    """K x K: for each topic, the column of the term whose uses it produces most of."""
    produced = shares.sum(axis=0)[:, None] * topics
    produced /= np.maximum(produced.sum(axis=0), 1e-100) + MARGIN * produced.max()
    anchors = topics[:, produced.argmax(axis=1)]
    if not anchors.diagonal().min() > MARGIN:
        return None
    return anchors if np.linalg.cond(anchors / anchors.diagonal()) < WORST_CONDITION else None


def _overlap(leaks: Array) -> Array:
    return (leaks * leaks.T).sum(axis=1)


def _least_ratios(numerators: Array, denominators: Array) -> Array:
    """K x K: entry (i, j) is the least of ``numerators[i] / denominators[j]``, both K x n.

    A denominator below 1e-100 counts as that, so callers keep a margin in their numerators.
    """
    count, length = numerators.shape
    inverse = 1 / np.maximum(denominators, 1e-100)
    if count * count * length <= 1 << 16:
        return (numerators[:, None] * inverse).min(axis=2)
    least, step = np.full((count, count), np.inf), max(256, (1 << 16) // count)
    for first in range(0, length, step):  # in blocks that stay in the cache
        block = np.ascontiguousarray(inverse[:, first : first + step])
        ratios = np.empty_like(block)
        for row, own in zip(least, numerators[:, first : first + step], strict=True):
            np.minimum(row, np.multiply(own, block, out=ratios).min(axis=1), out=row)
    return least


def _leaks(uses: Array, least: Array, steps: int, hopeless: float) -> Array | None:
    """The theorem's epsilon (K x K), or None as soon as the overlap must exceed ``hopeless``."""
    leaks, lengths = least.copy(), np.linalg.norm(uses, axis=0)
    for topic in np.argsort(-_overlap(least), kind="stable"):
        column = _leaks_of(*_telling_rows(uses, lengths, topic), topic, steps)
        if column is None:
            return None
        leaks[:, topic] = column
        if not _overlap(leaks).max() < hopeless:
            return None
    return leaks


def _leaks_of(rows: Array, scales: Array, topic: int, steps: int) -> Array | None:
    """Half of ``|y| @ rows[:, topic]`` for each row y of a left inverse of ``rows``.

    Any left inverse gives a proof, and its residual is charged.
    """
    count = rows.shape[1]
    try:
        inverse = _small_left_inverse(rows, rows[:, topic], steps)
    except np.linalg.LinAlgError:
        return None
    sizes = np.abs(inverse)
    rounding = 1e-3 * MARGIN * (sizes @ rows.sum(axis=1))
    residuals = np.abs(inverse @ rows - np.eye(count)).sum(axis=1) + rounding + MARGIN
    if not residuals.max() < 1e-3:  # below one, this proves that the product has rank K
        return None
    totals = sizes @ (rows[:, topic] * (1 + MARGIN) + 0.1 * MARGIN * scales)
    leaks = (totals + residuals * totals.max() / (1 - residuals.max())) / 2
    leaks[topic] = 0
    return leaks


def _small_left_inverse(rows: Array, costs: Array, steps: int) -> Array:
    """Least squares, moved towards the least ``|y| @ costs`` by Douglas-Rachford splitting."""
    inverse = iterate = plain = np.linalg.inv(rows.T @ rows) @ rows.T
    limits, identity = 2 * np.abs(plain).mean(axis=1, keepdims=True) * costs, np.eye(len(plain))
    for _ in range(steps):
        clipped = np.clip(iterate, -limits, limits)
        reflected = iterate - 2 * clipped
        inverse = reflected + (identity - reflected @ rows) @ plain
        iterate = inverse + clipped
    return inverse


def _telling_rows(uses: Array, lengths: Array, topic: int) -> tuple[Array, Array]:
    """The documents with least of one anchor, scaled by how little (n x K), and their scales."""
    scale = 1 / (uses[topic] + 1e-4 * uses[topic].mean() + 1e-100)
    wanted = max(10 * len(uses), 200)
    if len(scale) <= wanted:
        return (uses * scale).T, scale
    longest = np.argpartition(-lengths * scale, wanted)[:wanted]
    best_for_each = (uses * scale).argmax(axis=1)  # keeps the rank if shares are sparse
    chosen = np.union1d(longest, best_for_each)
    return (uses[:, chosen] * scale[chosen]).T, scale[chosen]


def _first_box(anchors: Array, leaks: Array, slack: float) -> Box | None:
    """From the anchors' coordinates back to the topics', with unit diagonals."""
    own = (1 + np.sqrt(1 - 4 * _overlap(leaks))) / 2 - MARGIN
    identity, inverse = np.eye(len(anchors)), np.linalg.inv(anchors)
    rows = Interval(identity, identity + leaks / own[:, None]) @ Interval.around(inverse)
    columns = Interval.around(anchors) @ Interval.around(identity, leaks / own)
    rows, columns = rows.widened(MARGIN * np.abs(inverse).max()), columns.widened(MARGIN)
    if not min(rows.lower.diagonal().min(), columns.lower.diagonal().min()) > 0:
        return None
    mixing = rows * rows.diagonal().reciprocal()[:, None]
    unmixing = columns * columns.diagonal().reciprocal()
    return Box(mixing.widened(slack).off_diagonal(), unmixing.widened(slack).off_diagonal())
