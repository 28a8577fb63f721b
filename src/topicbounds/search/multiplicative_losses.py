"""The weighted I-divergence to each kind of target: stored, a product in blocks, or sparse.

With ``alternate`` the updates are those of Algorithm 3 to the letter. Without it, and with one
weight a document, both factors are updated from one product, which saves a third of the work.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.kernels import multiplicative as kernels
from topicbounds.search.multiplicative import Iterate
from topicbounds.tasks import checkpoint

SMALL = 2**20  # the most entries of a documents x terms matrix that is ever held
_SMALL_PRODUCT = 10**6  # OpenBLAS skips its packing step for up to this many multiplications
_SPARSE_BLOCK = 2**19  # counts between checkpoints
_NEGLIGIBLE = 1e-18  # keeps products with a factor's entries clear of denormals
ABSENT = np.empty((0, 0), np.float32)
_NO_TOTALS = np.empty(0, np.float32)


class Pull(NamedTuple):
    """Adds ``(stretch - share_slope . shares - topic_slope . topics) ** 2 / 2`` to a loss."""

    share_slope: Array = ABSENT
    topic_slope: Array = ABSENT
    stretch: float = 0.0


def row_blocks(documents: int, terms: int) -> Iterator[slice]:
    rows = max(16, SMALL // 4 // terms)
    for first in range(0, documents, rows):
        checkpoint()
        yield slice(first, first + rows)


class DenseLoss:
    """A small target. ``weights`` is a column, with one weight a document, or a full matrix."""

    def __init__(self, target: Array, weights: Array, alternate: bool) -> None:
        self._counts, self._weights = target * weights, weights
        self.total = float(self._counts.sum())
        self._single = _single(self._counts), _matrix_weights(weights)
        self._totals = _totals(weights, alternate)

    def value(self, shares: Array, topics: Array) -> float:
        return _divergence(self._counts, self._weights, shares, topics)

    def advance(self, iterate: Iterate, momenta: Array, pull: Pull | None = None) -> None:
        documents = len(iterate.shares)
        blocks = math.ceil(documents / max(48, _SMALL_PRODUCT // iterate.topics.size))
        rows = math.ceil(documents / blocks)
        kernels.dense_steps(
            *self._single, self._totals, rows, tuple(iterate), momenta, tuple(pull or Pull())
        )


class ProductLoss:
    """The product of two factors, made a block at a time. No ``weights`` means the product."""

    def __init__(self, shares: Array, topics: Array, weights: Array | None, alternate: bool) -> None:
        self._factors, self._weights = (shares, topics), weights
        self._single = _single(shares), _single(topics)
        self._by_entry = weights is None or weights.shape[1] > 1
        self._totals = _NO_TOTALS if weights is None else _totals(weights, alternate)
        self.total = sum(float(counts.sum()) for _, counts, _ in self._blocks(*self._factors))

    def value(self, shares: Array, topics: Array) -> float:
        topics = topics.astype(np.float64)
        return sum(
            _divergence(counts, weights, shares[rows], topics)
            for rows, counts, weights in self._blocks(*self._factors)
        )

    def advance(self, iterate: Iterate, momenta: Array) -> None:
        shares, topics = iterate.shares, iterate.topics
        for momentum in momenta:
            _extrapolate(iterate, momentum)
            gain = np.zeros_like(topics)
            cost = np.zeros_like(topics) if self._by_entry else ABSENT
            for rows, counts, weights in self._blocks(*self._single):
                block = _single(counts), _matrix_weights(weights), self._totals
                kernels.dense_block(*block, shares[rows], topics, ABSENT, 0.0, gain, cost)
            kernels.update_topics(shares, topics, gain, cost, self._totals, ABSENT, 0.0)

    def _blocks(self, shares: Array, topics: Array) -> Iterator[tuple[slice, Array, Array]]:
        for rows in row_blocks(len(shares), topics.shape[1]):
            target = shares[rows] @ topics
            weights = target if self._weights is None else self._weights[rows]
            yield rows, target * weights.astype(target.dtype, copy=False), weights


class SparseLoss:
    """Word frequencies weighted by document length: minus the log-likelihood."""

    def __init__(self, counts: sparse.csr_array, alternate: bool) -> None:
        # Unsigned indices spare the kernels a test for negative ones.
        self._starts = counts.indptr.astype(np.int64)
        self._entries = counts.indices.astype(np.int32, copy=False).view(np.uint32), counts.data
        self._lengths = np.asarray(counts.sum(axis=1, dtype=np.float64))
        self._totals = _totals(self._lengths[:, None], alternate)
        self.total = float(self._lengths.sum())

    def loglik(self, shares: Array, topics: Array) -> float:
        columns = np.ascontiguousarray(topics.T, np.float64)
        return sum(
            kernels.sparse_loglik(starts, *self._entries, shares[rows].astype(np.float64), columns)
            for rows, starts in self._blocks()
        )

    def value(self, shares: Array, topics: Array) -> float:
        expected = self._lengths @ shares @ topics.sum(axis=1, dtype=np.float64)
        return float(expected) - self.loglik(shares, topics)

    def advance(self, iterate: Iterate, momenta: Array, pull: Pull | None = None) -> None:
        shares, topics, totals = iterate.shares, iterate.topics, self._totals
        share_slope, topic_slope, stretch = pull or Pull()
        for momentum in momenta:
            _extrapolate(iterate, momentum)
            moved = kernels.inner(share_slope, shares) + kernels.inner(topic_slope, topics)
            force, columns = stretch - moved, topics.T.copy()
            gain = np.zeros_like(columns)
            for rows, starts in self._blocks():
                block = starts, *self._entries, totals, shares[rows]
                kernels.sparse_block(*block, columns, share_slope[rows], force, gain)
            kernels.update_topics(shares, topics, gain.T.copy(), ABSENT, totals, topic_slope, force)

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        documents = len(self._lengths)
        rows = max(1, documents * _SPARSE_BLOCK // int(self._starts[-1]))
        for first in range(0, documents, rows):
            checkpoint()
            yield slice(first, first + rows), self._starts[first : first + rows + 1]


def _extrapolate(iterate: Iterate, momentum: float) -> None:
    kernels.extrapolate(iterate.shares, iterate.shares_before, momentum)
    kernels.extrapolate(iterate.topics, iterate.topics_before, momentum)


def _divergence(counts: Array, weights: Array, shares: Array, topics: Array) -> float:
    product = shares.astype(np.float64) @ topics.astype(np.float64, copy=False)
    expected = np.vdot(weights, product.sum(axis=1) if weights.shape[1] == 1 else product)
    return float(expected - np.vdot(counts, np.log(product, out=product)))


def _single(values: Array) -> Array:
    return np.maximum(values, _NEGLIGIBLE, dtype=np.float32, order="C")


def _matrix_weights(weights: Array) -> Array:
    return ABSENT if weights.shape[1] == 1 else _single(weights)


def _totals(weights: Array, alternate: bool) -> Array:
    return _single(weights[:, 0]) if alternate and weights.shape[1] == 1 else _NO_TOTALS
