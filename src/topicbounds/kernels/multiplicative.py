"""Multiplicative updates for the weighted I-divergence, in place.

``counts`` (D x V) is the target times its weights. One iteration extrapolates, updates the shares
(D x K) block by block while adding up ``gain`` and ``cost``, the numerator and denominator of the
topics' update, and then updates the topics (K x V).

An empty array stands for an absent one. Given a matrix of ``weights``, or one weight a document
as ``totals``, the topics' update sees the new shares, as in Algorithm 3. Given neither, both
updates use one product: that is EM, and it is right for any one weight a document. In EM, a
penalty adds ``multiplier * gradient`` to the gradient of the log-likelihood.
"""

from typing import Any, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import allocating_kernel, part

# No entry is trapped at zero, and no product of two is denormal. By the bytes in an entry:
FLOORS = {4: 1e-12, 8: 1e-150}
_SINGLE_FLOOR, _DOUBLE_FLOOR = FLOORS.values()
_ZERO, _ONE = np.float32(0), np.float32(1)
_RISING_DAMPING, _FALLING_DAMPING = np.float32(0.15), np.float32(8)
Target: TypeAlias = tuple[Array, Array, Array]  # counts, weights and totals
Tilt: TypeAlias = tuple[Array, float]  # a penalty's gradient in one factor, and its multiplier


@part
def _floor(factor: Array) -> Any:
    return factor.dtype.type(_SINGLE_FLOOR if factor.itemsize == 4 else _DOUBLE_FLOOR)


@allocating_kernel
def extrapolate(factor: Array, previous: Array, momentum: float) -> None:
    """Multiply by about ``(factor / previous) ** momentum``, without a call to pow.

    Fast entries are slowed, most when falling: one driven near zero takes long to come back.
    """
    now, before, kept = factor.reshape(-1), previous.reshape(-1), np.float32(momentum)
    for i in range(now.size):
        x, change = now[i], now[i] - before[i]
        size = x + before[i] + max(_RISING_DAMPING * change, -_FALLING_DAMPING * change)
        before[i] = x
        now[i] = x * ((size + kept * change) / (size - kept * change))


@allocating_kernel
def inner(left: Array, right: Array) -> float:
    """The sum of the products of the entries; zero if ``left`` is empty."""
    first, second = left.reshape(-1), right.reshape(-1)
    total = _ZERO
    for i in range(first.size):
        total += first[i] * second[i]
    return float(total)


@allocating_kernel
def reweigh(factor: Array, gain: Array, tilt: Tilt, sums: Array) -> None:
    """Multiply by the gain and normalise each row, keeping its sum in ``sums``."""
    gradient, multiplier, floor = tilt[0], np.float32(tilt[1]), _floor(factor)
    for i in range(factor.shape[0]):
        total = _ZERO
        for j in range(factor.shape[1]):
            total += factor[i, j] * gain[i, j]
        sums[i] = total
        if gradient.size:
            # Splitting the tilt by sign keeps every entry positive and the fixed points right.
            usual, total = total, _ZERO
            for j in range(factor.shape[1]):
                pull = multiplier * gradient[i, j]
                gain[i, j] = (gain[i, j] + max(pull, _ZERO)) / (usual + max(-pull, _ZERO))
                total += factor[i, j] * gain[i, j]
        scale = _ONE / total
        for j in range(factor.shape[1]):
            factor[i, j] = max(factor[i, j] * gain[i, j] * scale, floor)


@part
def _divide(top: Array, bottom: Array) -> None:
    """Replace ``bottom`` by the ratio."""
    above, below = top.reshape(-1), bottom.reshape(-1)
    for i in range(below.size):
        below[i] = above[i] / below[i]


@part
def _add(total: Array, more: Array) -> None:
    into, values = total.reshape(-1), more.reshape(-1)
    for i in range(into.size):
        into[i] += values[i]


@allocating_kernel
def dense_block(
    target: Target, shares: Array, topics: Array, tilt: Tilt, gain: Array, cost: Array
) -> None:
    """Update these documents' shares, and add their part of the topics' gain and cost."""
    counts, weights, totals = target
    ratio, own, more = np.empty_like(counts), np.empty_like(shares), np.empty_like(topics)
    np.dot(shares, topics, ratio)
    _divide(counts, ratio)
    np.dot(ratio, topics.T, own)
    alternate = weights.size > 0 or totals.size > 0
    if not alternate:
        np.dot(shares.T, ratio, more)
    if weights.size:
        spent, floor = np.empty_like(shares), _floor(shares)
        np.dot(weights, topics.T, spent)
        for d in range(shares.shape[0]):
            for k in range(shares.shape[1]):
                shares[d, k] = max(shares[d, k] * (own[d, k] / spent[d, k]), floor)
        np.dot(shares.T, weights, more)
        _add(cost, more)
    else:
        reweigh(shares, own, tilt, np.empty(len(shares), shares.dtype))
    if alternate:
        np.dot(shares, topics, ratio)
        _divide(counts, ratio)
        np.dot(shares.T, ratio, more)
    _add(gain, more)


@allocating_kernel
def update_topics(
    shares: Array, topics: Array, gain: Array, cost: Array, totals: Array, tilt: Tilt
) -> None:
    """Update the topics. Except in EM, move their sums into the shares to keep the product."""
    sums = np.empty(len(topics), topics.dtype)
    if cost.size:
        _divide(gain, cost)
        gain = cost
    reweigh(topics, gain, tilt, sums)
    if totals.size:
        mass = np.empty_like(sums)
        np.dot(totals, shares, mass)
        for k in range(len(sums)):
            sums[k] /= mass[k]
    if cost.size or totals.size:
        for d in range(shares.shape[0]):
            for k in range(shares.shape[1]):
                shares[d, k] *= sums[k]


@allocating_kernel
def dense_steps(target: Target, rows: int, factors: Any, momenta: Array, penalty: Any) -> None:
    """One iteration for each momentum, in blocks of ``rows``, without returning to Python."""
    counts, weights, totals = target
    shares, topics, shares_before, topics_before = factors
    share_gradient, topic_gradient, residual = penalty
    for momentum in momenta:
        extrapolate(shares, shares_before, momentum)
        extrapolate(topics, topics_before, momentum)
        multiplier = residual - inner(share_gradient, shares) - inner(topic_gradient, topics)
        gain = np.zeros_like(topics)
        cost = np.zeros_like(topics if weights.size else weights)
        for first in range(0, len(shares), rows):
            block = slice(first, first + rows)
            own, tilt = (counts[block], weights[block], totals), (share_gradient[block], multiplier)
            dense_block(own, shares[block], topics, tilt, gain, cost)
        update_topics(shares, topics, gain, cost, totals, (topic_gradient, multiplier))
