"""Multiplicative updates to convergence, with momentum and a loss that never rises.

The updates are Lee and Seung's (2001) for the I-divergence, with the weights of the paper's
Algorithm 3. Each kind of target has a ``Loss`` that applies them.

With ``alternate`` the updates are those of Algorithm 3 to the letter. Without it, and with one
weight a document, both factors are updated from one product, which saves a third of the work.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint, row_blocks
from topicbounds.fit.variational.updates import cut_into_blocks
from topicbounds.kernels import multiplicative as kernels
from topicbounds.kernels.multiplicative import FLOORS
from topicbounds.kernels.simd import padded

STRIDE = 25  # iterations between evaluations of the loss, which costs about two of them
WINDOW = 100  # iterations over which an extrapolated descent is judged: momentum builds slowly
LARGEST_MOMENTUM = 0.99
SMALL = 2**20  # the most entries of a documents x terms matrix that is ever held
_SMALL_PRODUCT = 10**6  # OpenBLAS skips its packing step for up to this many multiplications
_FEWEST_ROWS = 64  # in a block; fewer, and adding up the topics' gains outweighs the products
_NEGLIGIBLE = 1e-15  # keeps products of two clear of denormals
SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
ABSENT = np.empty((0, 0), np.float32)
_NO_TILT = ABSENT, 0.0


class Iterate(NamedTuple):
    """The factors, and those of one iteration before."""

    shares: Array
    topics: Array
    shares_before: Array
    topics_before: Array


class Loss(Protocol):
    @property
    def dtype(self) -> np.dtype:
        """The precision of the updates."""

    def value(self, shares: Array, topics: Array) -> float:
        """The loss up to a constant, in double precision."""

    def advance(self, iterate: Iterate, momenta: Array) -> None:
        """Take one iteration for each momentum, in place."""


@dataclass(frozen=True)
class Schedule:
    tolerance: float  # stop when the loss falls by less than this an iteration
    max_iterations: int
    extrapolate: bool = True


@dataclass(frozen=True, eq=False)
class Descent:
    """Where the updates ended."""

    shares: Array
    topics: Array
    loss: float
    iterations: int
    converged: bool

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"iterations": float(self.iterations), "converged": float(self.converged)}


def descend(loss: Loss, shares: Array, topics: Array, schedule: Schedule) -> Descent:
    """Lower the loss from D x K ``shares`` and K x V ``topics``, and return where it ended.

    A stride that raises it is undone and tried again without the momentum built up so far, and
    then at half the length, until a single plain update fails.
    """
    floor = FLOORS[loss.dtype.itemsize]
    factors = [np.maximum(each, floor).astype(loss.dtype, order="C") for each in (shares, topics)]
    best = Iterate(*factors, *factors)
    lowest = loss.value(best.shares, best.topics)
    window = WINDOW if schedule.extrapolate else STRIDE
    history = deque([(0, lowest)])
    done, age, stride, converged = 0, 0, STRIDE, False
    while done < schedule.max_iterations and not converged:
        checkpoint()
        steps = min(stride, schedule.max_iterations - done)
        trial = Iterate(*(each.copy() for each in best))
        ages = np.arange(age, age + steps)
        loss.advance(trial, np.minimum(ages / (ages + 3), LARGEST_MOMENTUM) * schedule.extrapolate)
        value = loss.value(trial.shares, trial.topics)
        done += steps
        if value < lowest:
            best, lowest, age, stride = trial, value, age + steps, min(2 * stride, STRIDE)
            history.append((done, lowest))
            converged = _has_levelled(history, window, schedule.tolerance)
        elif age:
            age = 0
        elif steps > 1:
            stride = steps // 2
        else:  # a plain update cannot raise the loss, except by rounding or where it is undefined
            converged = value - lowest <= schedule.tolerance
            break
    return Descent(best.shares, best.topics, lowest, done, converged)


def _has_levelled(history: deque[tuple[int, float]], window: int, tolerance: float) -> bool:
    now, lowest = history[-1]
    while now - history[1][0] >= window:
        history.popleft()
    then, earlier = history[0]
    return now - then >= window and earlier - lowest <= tolerance * (now - then)


class LinearisedPenalty(NamedTuple):
    """Adds ``(residual - share_gradient . shares - topic_gradient . topics) ** 2 / 2``."""

    share_gradient: Array = ABSENT  # D x K
    topic_gradient: Array = ABSENT  # K x V
    residual: float = 0.0


class DenseLoss:
    """A small target. ``weights`` is a column, with one weight a document, or a full matrix."""

    def __init__(
        self, target: Array, weights: Array, alternate: bool, dtype: np.dtype = SINGLE
    ) -> None:
        self._counts, self._weights, self.dtype = target * weights, weights, dtype
        self.total = float(self._counts.sum())
        self._rounded = *_kernel_target(target, weights, dtype), _totals(weights, alternate, dtype)

    def value(self, shares: Array, topics: Array) -> float:
        return _divergence(self._counts, self._weights, shares, topics)

    def advance(
        self, iterate: Iterate, momenta: Array, penalty: LinearisedPenalty | None = None
    ) -> None:
        documents = len(iterate.shares)
        blocks = math.ceil(documents / max(_FEWEST_ROWS, _SMALL_PRODUCT // iterate.topics.size))
        rows = math.ceil(documents / blocks)
        tilt = tuple(penalty or LinearisedPenalty())
        kernels.dense_steps(self._rounded, rows, tuple(iterate), momenta, tilt)


class ProductLoss:
    """The product of two factors, made a block at a time. No ``weights`` means the product."""

    def __init__(
        self,
        shares: Array,
        topics: Array,
        weights: Array | None,
        alternate: bool,
        dtype: np.dtype = SINGLE,
    ) -> None:
        self._factors, self._weights, self.dtype = (shares, topics), weights, dtype
        self._rounded = _rounded(shares, dtype), _rounded(topics, dtype)
        self._by_entry = weights is None or weights.shape[1] > 1
        self._totals = np.empty(0, dtype) if weights is None else _totals(weights, alternate, dtype)
        self.total = sum(float((p * w).sum()) for _, p, w in self._blocks(*self._factors))

    def value(self, shares: Array, topics: Array) -> float:
        topics = topics.astype(np.float64)
        return sum(
            _divergence(target * weights, weights, shares[rows], topics)
            for rows, target, weights in self._blocks(*self._factors)
        )

    def advance(self, iterate: Iterate, momenta: Array) -> None:
        shares, topics = iterate.shares, iterate.topics
        for momentum in momenta:
            _extrapolate(iterate, momentum)
            gain = np.zeros_like(topics)
            cost = np.zeros_like(topics if self._by_entry else topics[:0])
            for rows, target, weights in self._blocks(*self._rounded):
                block = *_kernel_target(target, weights, self.dtype), self._totals
                kernels.dense_block(block, shares[rows], topics, _NO_TILT, gain, cost)
            kernels.update_topics(shares, topics, gain, cost, self._totals, _NO_TILT)

    def _blocks(self, shares: Array, topics: Array) -> Iterator[tuple[slice, Array, Array]]:
        size = max(_FEWEST_ROWS, SMALL // 4 // topics.shape[1])
        for rows in row_blocks(len(shares), len(shares), size):
            target = shares[rows] @ topics
            yield rows, target, target if self._weights is None else self._weights[rows]


class SparseLoss:
    """Word frequencies weighted by document length: minus the log-likelihood."""

    dtype = SINGLE

    def __init__(self, counts: sparse.csr_array, topics: int, alternate: bool) -> None:
        self._blocks = cut_into_blocks(counts, topics)
        self._lengths = np.asarray(counts.sum(axis=1, dtype=np.float64))
        self._totals = _totals(self._lengths[:, None], alternate, SINGLE)
        self.total = float(self._lengths.sum())

    def loglik(self, shares: Array, topics: Array) -> float:
        columns = np.ascontiguousarray(topics.T, np.float64)
        return sum(
            block.log_likelihood(shares[block.rows].astype(np.float64), columns)
            for block in self._blocks
        )

    def value(self, shares: Array, topics: Array) -> float:
        expected = self._lengths @ shares @ topics.sum(axis=1, dtype=np.float64)
        return float(expected) - self.loglik(shares, topics)

    def advance(
        self, iterate: Iterate, momenta: Array, penalty: LinearisedPenalty | None = None
    ) -> None:
        shares, topics = iterate.shares, iterate.topics
        share_gradient, topic_gradient, residual = penalty or LinearisedPenalty()
        for momentum in momenta:
            _extrapolate(iterate, momentum)
            multiplier = residual - kernels.inner(share_gradient, shares)
            multiplier -= kernels.inner(topic_gradient, topics)
            columns, gain = padded(topics.T), np.zeros_like(topics)
            for block in self._blocks:
                checkpoint()
                own, sums = shares[block.rows], np.empty(len(block.lengths), np.float32)
                by_document, by_term = block.sums(padded(own), columns)
                by_document = by_document[:, : len(topics)].copy()
                kernels.reweigh(own, by_document, (share_gradient[block.rows], multiplier), sums)
                if self._totals.size:
                    _, by_term = block.sums(padded(own), columns)
                gain += by_term[:, : len(topics)].T
            tilt = topic_gradient, multiplier
            kernels.update_topics(shares, topics, gain, ABSENT, self._totals, tilt)


def _extrapolate(iterate: Iterate, momentum: float) -> None:
    kernels.extrapolate(iterate.shares, iterate.shares_before, momentum)
    kernels.extrapolate(iterate.topics, iterate.topics_before, momentum)


def _divergence(counts: Array, weights: Array, shares: Array, topics: Array) -> float:
    product = shares.astype(np.float64) @ topics.astype(np.float64, copy=False)
    expected = np.vdot(weights, product.sum(axis=1) if weights.shape[1] == 1 else product)
    return float(expected - np.vdot(counts, np.log(product, out=product)))


def _rounded(values: Array, dtype: np.dtype) -> Array:
    return np.maximum(values, _NEGLIGIBLE, dtype=dtype, order="C")


def _kernel_target(target: Array, weights: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """The counts and weights. Flooring them after multiplying would change their ratio."""
    counts, weights = _rounded(target, dtype), _rounded(weights, dtype)
    counts *= weights
    return counts, weights[:0] if weights.shape[1] == 1 else weights


def _totals(weights: Array, alternate: bool, dtype: np.dtype) -> Array:
    by_document = alternate and weights.shape[1] == 1
    return _rounded(weights[:, 0], dtype) if by_document else np.empty(0, dtype)
