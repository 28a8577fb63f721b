"""Predict every document's code, and each coded document's without its own code.

It is a ridge regression on blocks of features, such as the words and the shares. The marginal
likelihood sets each block's weight (MacKay, 1992, "Bayesian interpolation"), and leaving one out
has a closed form, so nothing is random. A poor prediction only widens an interval.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from topicbounds.core.arrays import Array

MOST_TRAINED = 1_000  # the work is cubic in these; further coded documents are predicted from them
ROUNDS = 3
_LEAST_WEIGHT, _LEAST_NOISE = 1e-4, 0.01  # as shares of the codes' variance

Features: TypeAlias = Array | sparse.csr_array  # a row for each document


def predict(blocks: Sequence[Features], coded: Array, codes: Array) -> tuple[Array, Array]:
    """Each document's expected code and its variance, from the ``codes`` of the rows ``coded``."""
    (low, high), size = (codes.min(), codes.max()), blocks[0].shape[0]
    if low == high:
        return np.full(size, low), np.zeros(size)
    scaled, step = (codes - low) / (high - low), -(-len(coded) // MOST_TRAINED)
    scores = _ridge(blocks, coded[::step], scaled[::step])
    if np.isin(scaled, (0, 1)).all():
        mean = _logistic(scores, coded, scaled)
        variance = mean * (1 - mean)
    else:
        mean = scores.clip(0, 1)
        variance = np.full(size, np.square(scaled - mean[coded]).mean())
    return low + (high - low) * mean, (high - low) ** 2 * variance


def _ridge(blocks: Sequence[Features], seen: Array, codes: Array) -> Array:
    kernels, count, spread = [], len(seen), max(codes.var(), 1e-6)
    for block in blocks:
        gram = block[seen] @ block[seen].T
        gram = gram.toarray() if isinstance(gram, sparse.sparray) else gram
        kernels.append(gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean())
    stack = np.array([*kernels, np.eye(count)])
    sizes = np.maximum(np.einsum("bnn->b", stack) / count, 1e-6)
    least = spread * np.append(np.full(len(blocks), _LEAST_WEIGHT), _LEAST_NOISE) / sizes
    weights = spread / len(stack) / sizes
    for left in range(ROUNDS, -1, -1):
        inverse = np.linalg.inv(np.tensordot(weights, stack, 1))
        inverse -= np.outer(ones := inverse.sum(axis=1), ones) / ones.sum()  # a free intercept
        dual = inverse @ codes
        if left:
            gains = stack @ dual @ dual / np.maximum(np.tensordot(stack, inverse, 2), 1e-12)
            weights = np.maximum(weights * gains, least)
    scores = weights[:-1] @ np.array([each @ (each[seen].T @ dual) for each in blocks])
    scores += (codes - scores[seen]).mean()
    scores[seen] = codes - dual / inverse.diagonal()
    return scores


def _logistic(scores: Array, coded: Array, codes: Array) -> Array:
    """Platt's scaling, held loosely to the curve that follows the scores at one half."""
    columns, start, penalty = np.c_[np.ones(len(scores)), scores - 0.5], np.array([0, 4.0]), 0.02
    own, slopes = columns[coded], start.copy()
    for _ in range(12):
        chances = expit(own @ slopes)
        curvature = (own.T * chances * (1 - chances)) @ own + penalty * np.eye(2)
        step = np.linalg.solve(curvature, (codes - chances) @ own - penalty * (slopes - start))
        slopes += step / max(1, np.abs(step).max() / 3)
    return expit(columns @ slopes)
