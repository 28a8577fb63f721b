"""The loops of variational Bayes. Every matrix has a column a topic.

A word's topic has probabilities proportional to its document's weights times its term's weights,
so any row of weights may be rescaled. That keeps them within the range of float32. Rows of weights
and sums are padded to whole vectors; the padding of weights is negligibly small.
"""

import math
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import allocating_kernel, kernel
from topicbounds.kernels.products import Rows
from topicbounds.kernels.simd import Layout, load, prefetch, store, total, zeros

SMALLEST_WEIGHT = np.float32(1e-18)  # the product of two is still a normal float32
TOLERANCE, MOST_UPDATES = 1e-3, 2000  # of a document's parameters, as in Hoffman's algorithm
AHEAD = np.uint64(6)  # cells whose rows are on their way to the cache
f32, u64 = np.float32, np.uint64


@allocating_kernel
def fill_weights(parameters: Array, scales: Array, offsets: Array, weights: Array) -> None:
    """Make each row proportional to ``scales * exp(digamma(parameters) + offsets)``, to 1e-6.

    Four steps of the recurrence leave ``exp(digamma(x)) = series * exp(-pole)``, with no log. The
    offsets may not exceed the poles. The exponential is written out so that it vectorises.
    """
    width = weights.shape[1]
    poles = np.empty(width, np.float32)
    bits = poles.view(np.int32)  # positive floats order as their bits do, which vectorises
    for row in range(len(parameters)):
        for k in range(width):
            weights[row, k] = 1e-9
        for k in range(parameters.shape[1]):
            weights[row, k] = parameters[row, k]
        for k in range(width):
            x = weights[row, k]
            y, u = x + f32(3.5), x * (x + f32(3))
            r = f32(1) / y
            series = y + r * (f32(1 / 24) + r * r * (f32(-37 / 5760) + r * r * f32(0.00335)))
            weights[row, k] = series * scales[k]
            poles[k] = (x + x + f32(3)) * (f32(1) / u + f32(1) / (u + f32(2))) - offsets[k]
        least_bits = bits[0]
        for k in range(width):
            least_bits = min(least_bits, bits[k])
        least = np.int32(least_bits).view(np.float32)
        for k in range(width):
            t = (poles[k] - least) * f32(1 / math.log(2))
            t = t if t < f32(80) else f32(80)
            whole = np.int32(t + f32(0.5))
            z = (f32(whole) - t) * f32(math.log(2))
            tail = f32(1 / 6) + z * (f32(1 / 24) + z * (f32(1 / 120) + z * f32(1 / 720)))
            power = np.int32((127 - whole) << 23).view(np.float32)
            weight = weights[row, k] * power * (f32(1) + z * (f32(1) + z * (f32(0.5) + z * tail)))
            weights[row, k] = weight if weight > SMALLEST_WEIGHT else SMALLEST_WEIGHT


@kernel
def extrapolate(current: Array, previous: Array, momentum: float, prior: float) -> None:
    """Overwrite ``previous`` with a point beyond ``current``, at most half way to the prior."""
    for i in range(len(current)):
        ahead, least = current[i] + momentum * (current[i] - previous[i]), (current[i] + prior) / 2
        previous[i] = ahead if ahead > least else least


@kernel
def fill_parameters(weights: Array, sums: Array, prior: Array, parameters: Array) -> None:
    """Each topic's prior plus the expected counts, which are ``weights * sums``."""
    for row in range(parameters.shape[0]):
        for k in range(parameters.shape[1]):
            parameters[row, k] = prior[k] + np.float64(weights[row, k]) * sums[row, k]


@kernel
def add_sums(
    rows: Rows, factors: Any, document_sums: Array, term_sums: Array | None, layout: Layout
) -> None:
    """With R = counts / (document_weights @ term_weights.T), fill the documents' sums with
    R @ term_weights, and add R.T @ document_weights to the terms'."""
    (indptr, indices, counts), (document_weights, term_weights) = rows, factors
    for document in range(len(document_weights)):
        weights, sums = load(document_weights, document, layout), zeros(layout)
        for cell in range(u64(indptr[document]), u64(indptr[document + 1])):
            term, later = indices[cell], indices[min(cell + AHEAD, u64(len(indices) - 1))]
            prefetch(term_weights, later, layout)
            ratio = f32(counts[cell]) / total(weights * load(term_weights, term, layout))
            sums = sums + load(term_weights, term, layout) * ratio
            if term_sums is not None:
                prefetch(term_sums, later, layout)
                store(term_sums, term, load(term_sums, term, layout) + weights * ratio)
        store(document_sums, document, sums)


@allocating_kernel
def converge_documents(
    rows: Rows, term_weights: Array, alpha: Array, parameters: Array, layout: Layout
) -> None:
    """Update each document until its parameters' mean change is within the tolerance."""
    n_topics, width = parameters.shape[1], term_weights.shape[1]
    weights, sums = np.empty((1, width), np.float32), np.empty((1, width), np.float32)
    scales, offsets = np.ones(width, np.float32), np.zeros(width, np.float32)
    for document in range(len(parameters)):
        own = rows[0][document:], rows[1], rows[2]
        for _ in range(MOST_UPDATES):
            fill_weights(parameters[document : document + 1], scales, offsets, weights)
            add_sums(own, (weights, term_weights), sums, None, layout)
            change = 0.0
            for k in range(n_topics):
                updated = alpha[k] + np.float64(weights[0, k]) * sums[0, k]
                change += abs(updated - parameters[document, k])
                parameters[document, k] = updated
            if change < TOLERANCE * n_topics:
                break
