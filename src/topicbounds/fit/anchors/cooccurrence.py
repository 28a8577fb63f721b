"""R, the probability that two words of a document come from a given pair of topics."""

import numpy as np

from topicbounds.arrays import Array
from topicbounds.fit.anchors.gram import Gram, balance

ITERATIONS = 200
TOLERANCE = 1e-5  # summed over the entries


def topic_cooccurrence(gram: Gram | Array, probabilities: Array, topics: Array) -> Array:
    """The valid R that brings ``topics.T @ R @ topics`` closest to the balanced Gram matrix.

    Valid means symmetric, non-negative, positive semidefinite and summing to one. The plain least
    squares estimate is seldom so on real text; this is ADMM from it, with a copy for each cone.
    """
    weighted = topics * balance(probabilities) ** 2
    values, basis = np.linalg.eigh(weighted @ topics.T)
    values = np.maximum(values, 1e-8 * values[-1])
    curvature, penalty = np.outer(values, values), np.median(values) ** 2
    moments = basis.T @ weighted @ (gram @ weighted.T) @ basis
    moments = (moments + moments.T) / 2
    estimate = basis @ (moments / curvature) @ basis.T
    duals = np.zeros((2, *estimate.shape))
    for _ in range(ITERATIONS):
        copies = np.array([_onto_simplex(estimate + duals[0]), _semidefinite(estimate + duals[1])])
        duals += estimate - copies
        pull = basis.T @ (copies - duals).sum(axis=0) @ basis
        estimate = basis @ ((moments + penalty * pull) / (curvature + 2 * penalty)) @ basis.T
        if np.abs(estimate - copies).sum() < TOLERANCE:
            break
    valid = (copies[0] + copies[0].T) / 2
    valid -= min(0, np.linalg.eigvalsh(valid)[0]) * np.eye(len(valid))
    return valid / valid.sum()


def _onto_simplex(matrix: Array) -> Array:
    ranked = np.sort(matrix, axis=None)[::-1]
    shift = ((ranked.cumsum() - 1) / np.arange(1, ranked.size + 1)).max()
    return np.maximum(matrix - shift, 0)


def _semidefinite(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T
