"""The loops of variational Bayes. Every matrix has a column a topic.

A word's topic has probabilities proportional to its document's weights times its term's weights,
so any row of weights may be rescaled. That keeps them within the range of float32.
"""

import math

import numpy as np

from topicbounds.arrays import Array
from topicbounds.kernels.compiler import kernel

SMALLEST_WEIGHT = 1e-18  # the product of two is still a normal float32


@kernel
def _split_digamma(x: float) -> tuple[float, float]:
    """``factor`` and ``pole`` with ``digamma(x) = log(factor) - pole``, to 2e-7.

    Four steps of the recurrence, then the asymptotic series of exp(digamma), which needs no log.
    """
    y, u = x + 3.5, x * (x + 3.0)
    inverse = 1.0 / (y * u * (u + 2.0))
    r = inverse * u * (u + 2.0)
    factor = y + r * (1 / 24 + r * r * (-37 / 5760 + r * r * (10313 / 2903040)))
    return factor, (2.0 * x + 3.0) * (2.0 * u + 2.0) * y * inverse


@kernel
def _exp(x: float) -> float:
    """exp(x) for x <= 0, levelling off at e^-64. Unlike the C library's, it vectorises."""
    z = (x if x > -64.0 else -64.0) / 256
    y = 1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720))))))
    for _ in range(8):
        y *= y
    return y


@kernel
def fill_weights(parameters: Array, totals: Array, weights: Array) -> None:
    """Make each row of weights proportional to ``exp(digamma(parameters) - digamma(totals))``."""
    rows, topics = parameters.shape
    scratch = np.empty((4, topics))
    scales, offsets, factors, exponents = scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(topics):
        factor, offsets[k] = _split_digamma(totals[k])
        scales[k] = 1.0 / factor
    for row in range(rows):
        for k in range(topics):
            factor, pole = _split_digamma(parameters[row, k])
            factors[k], exponents[k] = factor * scales[k], offsets[k] - pole
        largest = -math.inf
        for k in range(topics):
            largest = exponents[k] if exponents[k] > largest else largest
        for k in range(topics):
            weight = factors[k] * _exp(exponents[k] - largest)
            weights[row, k] = weight if weight > SMALLEST_WEIGHT else SMALLEST_WEIGHT


@kernel
def extrapolate(current: Array, previous: Array, momentum: float, prior: float) -> None:
    """Overwrite ``previous`` with a point beyond ``current``, at most half way to the prior."""
    for row in range(current.shape[0]):
        for k in range(current.shape[1]):
            now = current[row, k]
            ahead, least = now + momentum * (now - previous[row, k]), 0.5 * (now + prior)
            previous[row, k] = ahead if ahead > least else least


@kernel
def fill_parameters(weights: Array, sums: Array, prior: float, parameters: Array) -> None:
    """The prior plus the expected counts, which are ``weights * sums``."""
    for row in range(parameters.shape[0]):
        for k in range(parameters.shape[1]):
            parameters[row, k] = prior + np.float64(weights[row, k]) * sums[row, k]


@kernel
def add_sums(
    starts: Array,
    terms: Array,
    counts: Array,
    document_weights: Array,
    term_weights: Array,
    document_sums: Array,
    term_sums: Array,
) -> None:
    """With R = counts / (document_weights @ term_weights.T) on the cells of a CSR matrix, add
    R @ term_weights to the document sums and, unless those are empty, R.T @ document_weights to
    the term sums."""
    topics = term_weights.shape[1]
    for document in range(len(starts) - 1):
        for cell in range(starts[document], starts[document + 1]):
            term = np.uint32(terms[cell])
            total = np.float32(0)
            for k in range(topics):
                total += document_weights[document, k] * term_weights[term, k]
            ratio = np.float32(counts[cell]) / total
            for k in range(topics):
                document_sums[document, k] += ratio * term_weights[term, k]
            if len(term_sums):
                for k in range(topics):
                    term_sums[term, k] += ratio * document_weights[document, k]


@kernel
def fill_products(starts: Array, terms: Array, left: Array, right: Array, products: Array) -> None:
    """``left @ right.T`` on the cells of a CSR matrix."""
    for document in range(len(starts) - 1):
        for cell in range(starts[document], starts[document + 1]):
            term = np.uint32(terms[cell])
            total = 0.0
            for k in range(right.shape[1]):
                total += left[document, k] * right[term, k]
            products[cell] = total
