"""The global step: every exact factorization has exactly one topic near each of the fit's.

This is Theorem 1 of docs/proofs.md. It makes the separability condition of Donoho and
Stodden (2003) quantitative: words need only be nearly pure.
"""

from collections.abc import Iterator

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval

OVERLAP_LIMIT = 0.25  # the theorem needs every topic's overlap, theta, below this
WORST_CONDITION = 1e4  # beyond it, the rounding in an inverse could exceed the margin
# Each attempt's steps towards the best multipliers, which cost K ** 4 each, and the overlap beyond
# which no later attempt is likely to succeed.
ATTEMPTS = ((0, 1.5), (10, 0.4), (80, OVERLAP_LIMIT))


def matchings(shares: Array, topics: Array) -> Iterator[tuple[Interval, Interval]]:
    """Bounds on E and F (K x K; see ``Box``), each valid alone, from the cheapest proof onward.

    Nearly pure words are tried first, then nearly pure documents, by transposing.
    """
    yield from _from_pure_columns(shares, topics)
    for mixing, unmixing in _from_pure_columns(topics.T, shares.T):
        yield unmixing.transposed, mixing.transposed


def _from_pure_columns(shares: Array, topics: Array) -> Iterator[tuple[Interval, Interval]]:
    anchors = _purest_columns(shares, topics)
    if anchors is None:
        return
    # A search leaves entries a little below zero, which matters more for a rare anchor. The first
    # box has ample room for that, and shrinking takes back what is not needed.
    slack = 1e-6 + 0.1 * MARGIN * len(topics) / anchors.diagonal().min()
    anchors = anchors / anchors.diagonal()
    uses = anchors.T @ shares.T  # K x D: the anchors' probabilities
    least = least_ratios(uses, uses).T  # no multipliers can give smaller leaks than these
    np.fill_diagonal(least, 0)
    if _overlap(least).max() >= OVERLAP_LIMIT:
        return
    for steps, hopeless in ATTEMPTS:
        leaks = _leaks(uses, least, steps, hopeless)
        if leaks is None:
            return
        if _overlap(leaks).max() < OVERLAP_LIMIT and (found := _bounds(anchors, leaks, slack)):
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


def least_ratios(numerators: Array, denominators: Array) -> Array:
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


def _bounds(anchors: Array, leaks: Array, slack: float) -> tuple[Interval, Interval] | None:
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
    return mixing.widened(slack).off_diagonal(), unmixing.widened(slack).off_diagonal()
