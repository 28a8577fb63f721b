"""Multiplicative updates for the weighted I-divergence, in place and in single precision.

``counts`` is the target times its weights. One iteration extrapolates, updates the shares block
by block while adding up ``gain`` and ``cost`` for the topics, and then updates the topics.
An empty array stands for an absent one. Without ``weights`` each document has a single weight.
A ``slope`` adds ``force * slope`` to the gradient of the log-likelihood.
"""

import numpy as np

from topicbounds.arrays import Array
from topicbounds.kernels.compiler import kernel

FLOOR = np.float32(1e-12)  # no entry is trapped at zero, and no product of two is denormal
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def extrapolate(factor: Array, previous: Array, momentum: float) -> None:
    """Multiply by the Padé form of ``(factor / previous) ** momentum``, which needs no pow."""
    near, far = np.float32(1 + momentum), np.float32(1 - momentum)
    now, before = factor.reshape(-1), previous.reshape(-1)
    for i in range(now.size):
        x, y = now[i], before[i]
        before[i] = x
        now[i] = x * ((near * x + far * y) / (far * x + near * y))


@kernel
def inner(left: Array, right: Array) -> float:
    """The sum of the products of the entries; zero if ``left`` is empty."""
    first, second = left.reshape(-1), right.reshape(-1)
    total = _ZERO
    for i in range(first.size):
        total += first[i] * second[i]
    return float(total)


@kernel
def _reweigh(factor: Array, gain: Array, slope: Array, force: float, sums: Array) -> None:
    """Multiply by the gain and normalise each row, keeping its sum in ``sums``."""
    pull = np.float32(force)
    for i in range(factor.shape[0]):
        total = _ZERO
        for j in range(factor.shape[1]):
            total += factor[i, j] * gain[i, j]
        sums[i] = total
        if slope.size:
            # Splitting the tilt by sign keeps every entry positive and the fixed points right.
            usual, total = total, _ZERO
            for j in range(factor.shape[1]):
                tilt = pull * slope[i, j]
                gain[i, j] = (gain[i, j] + max(tilt, _ZERO)) / (usual + max(-tilt, _ZERO))
                total += factor[i, j] * gain[i, j]
        scale = _ONE / total
        for j in range(factor.shape[1]):
            factor[i, j] = max(factor[i, j] * gain[i, j] * scale, FLOOR)


@kernel
def _divide(top: Array, bottom: Array) -> None:
    """Replace ``bottom`` by the ratio."""
    above, below = top.reshape(-1), bottom.reshape(-1)
    for i in range(below.size):
        below[i] = above[i] / below[i]


@kernel
def _add(total: Array, part: Array) -> None:
    into, values = total.reshape(-1), part.reshape(-1)
    for i in range(into.size):
        into[i] += values[i]


@kernel
def dense_block(
    counts: Array,
    weights: Array,
    shares: Array,
    topics: Array,
    slope: Array,
    force: float,
    gain: Array,
    cost: Array,
) -> None:
    """Update these documents' shares, and add their part of the topics' gain and cost."""
    ratio, own, part = np.empty_like(counts), np.empty_like(shares), np.empty_like(topics)
    np.dot(shares, topics, ratio)
    _divide(counts, ratio)
    np.dot(ratio, topics.T, own)
    if weights.size:
        spent = np.empty_like(shares)
        np.dot(weights, topics.T, spent)
        for d in range(shares.shape[0]):
            for k in range(shares.shape[1]):
                shares[d, k] = max(shares[d, k] * (own[d, k] / spent[d, k]), FLOOR)
        np.dot(shares.T, weights, part)
        _add(cost, part)
    else:
        _reweigh(shares, own, slope, force, np.empty(len(shares), np.float32))
    np.dot(shares, topics, ratio)
    _divide(counts, ratio)
    np.dot(shares.T, ratio, part)
    _add(gain, part)


@kernel
def sparse_block(
    starts: Array,
    terms: Array,
    counts: Array,
    shares: Array,
    columns: Array,
    slope: Array,
    force: float,
    gain: Array,
) -> None:
    """``dense_block`` for rows of a CSR matrix. ``columns`` and ``gain`` are terms x topics."""
    size = shares.shape[1]
    own, sums = np.empty((1, size), np.float32), np.empty(1, np.float32)
    ratios = np.empty(len(columns), np.float32)
    for d in range(len(shares)):
        first, entries = starts[d], starts[d + 1] - starts[d]
        _sparse_ratios(terms[first:], counts[first:], shares[d], columns, ratios[:entries])
        for k in range(size):
            own[0, k] = _ZERO
        for n in range(entries):
            v, ratio = terms[first + n], ratios[n]
            for k in range(size):
                own[0, k] += ratio * columns[v, k]
        _reweigh(shares[d : d + 1], own, slope[d : d + 1], force, sums)
        _sparse_ratios(terms[first:], counts[first:], shares[d], columns, ratios[:entries])
        for n in range(entries):
            v, ratio = terms[first + n], ratios[n]
            for k in range(size):
                gain[v, k] += ratio * shares[d, k]


@kernel
def _sparse_ratios(terms: Array, counts: Array, shares: Array, columns: Array, out: Array) -> None:
    for n in range(len(out)):
        v, total = terms[n], _ZERO
        for k in range(len(shares)):
            total += shares[k] * columns[v, k]
        out[n] = counts[n] / total


@kernel
def sparse_loglik(
    starts: Array, terms: Array, counts: Array, shares: Array, columns: Array
) -> float:
    """The sum of count x log probability, for factors in double precision."""
    loglik = 0.0
    for d in range(len(shares)):
        for n in range(starts[d], starts[d + 1]):
            v, total = terms[n], 0.0
            for k in range(shares.shape[1]):
                total += shares[d, k] * columns[v, k]
            loglik += counts[n] * np.log(total)
    return loglik


@kernel
def update_topics(
    shares: Array,
    topics: Array,
    gain: Array,
    cost: Array,
    totals: Array,
    slope: Array,
    force: float,
) -> None:
    """Update the topics. Given a ``cost`` or the documents' ``totals``, move the topics' sums
    into the shares, which keeps the product; given neither, this is a step of EM."""
    sums = np.empty(len(topics), np.float32)
    if cost.size:
        _divide(gain, cost)
        gain = cost
    _reweigh(topics, gain, slope, force, sums)
    if totals.size:
        mass = np.empty_like(sums)
        np.dot(totals, shares, mass)
        for k in range(len(sums)):
            sums[k] /= mass[k]
    if cost.size or totals.size:
        for d in range(shares.shape[0]):
            for k in range(shares.shape[1]):
                shares[d, k] *= sums[k]


@kernel
def dense_steps(
    counts: Array,
    weights: Array,
    totals: Array,
    rows: int,
    factors: tuple[Array, Array, Array, Array],
    momenta: Array,
    pull: tuple[Array, Array, float],
) -> None:
    """One iteration for each momentum, in blocks of ``rows``, without returning to Python."""
    shares, topics, shares_before, topics_before = factors
    share_slope, topic_slope, stretch = pull
    for momentum in momenta:
        extrapolate(shares, shares_before, momentum)
        extrapolate(topics, topics_before, momentum)
        force = stretch - inner(share_slope, shares) - inner(topic_slope, topics)
        gain = np.zeros_like(topics)
        cost = np.zeros_like(topics if weights.size else weights)
        for first in range(0, len(shares), rows):
            part = slice(first, first + rows)
            dense_block(
                counts[part],
                weights[part],
                shares[part],
                topics,
                share_slope[part],
                force,
                gain,
                cost,
            )
        update_topics(shares, topics, gain, cost, totals, topic_slope, force)
