"""Separable NMF: find the corners of the words' simplex, and each word as a mixture of them.

These are FastAnchorWords, RecoverL2 and RecoverKL of Arora et al. (2013), "A practical algorithm
for topic modeling with provable guarantees". A word's mixture weights are P(topic | word).
"""

import numpy as np
from scipy.linalg.blas import dger

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint, row_blocks
from topicbounds.kernels.simplex import minimise_on_simplex

SWAP_SWEEPS = 2
IN_SPAN = 1e-10  # squared distance from a span, as a share of the largest squared norm
EXACT, ROUGH = 1e-9, 3e-4  # the last change in a weight
KL_GAP = 1e-8  # nats above the least divergence
NEWTON_STEPS = 100


def find_corners(points: Array, candidates: int, n_topics: int, fixed: Array) -> Array | None:
    """Rows ``fixed``, then others among the first ``candidates``; None if no K are independent.

    Each corner is the point farthest from the span of the rest, which also keeps them distinct.
    """
    rows = np.union1d(np.arange(candidates), fixed)
    if len(rows) < n_topics:
        return None
    span = _Span(points[rows], n_topics)
    least = IN_SPAN * span.distances.max()
    for slot in range(n_topics):
        row = np.searchsorted(rows, fixed[slot]) if slot < len(fixed) else span.distances.argmax()
        if span.distances[row] <= least:
            return None
        span.add(slot, row)
    for slot in list(range(len(fixed), n_topics)) * SWAP_SWEEPS:
        row = span.distances_without(slot).argmax()
        if row != span.corners[slot]:
            span.remove(slot)
            span.add(slot, row)
    return rows[span.corners]


class _Span:
    """Every point's regression on the corners so far, kept up by rank-one updates."""

    def __init__(self, points: Array, n_topics: int) -> None:
        self._points = points
        self.corners = np.zeros(n_topics, dtype=np.int64)
        self.distances = np.einsum("ij,ij->i", points, points)  # squared residuals
        self._coefficients = np.zeros((len(points), n_topics), order="F")
        self._inverse = np.zeros((n_topics, n_topics))  # of the corners' inner products

    def distances_without(self, slot: int) -> Array:
        return self.distances + self._coefficients[:, slot] ** 2 / self._inverse[slot, slot]

    def add(self, slot: int, row: np.integer) -> None:
        checkpoint()
        self.corners[slot] = row
        direction, distance = -self._coefficients[row], self.distances[row]
        direction[slot] = 1
        loadings = self._points @ (direction @ self._points[self.corners]) / distance
        dger(1.0, loadings, direction, a=self._coefficients, overwrite_a=True)
        self._inverse += np.outer(direction, direction) / distance
        self.distances -= loadings**2 * distance

    def remove(self, slot: int) -> None:
        self.distances = self.distances_without(slot)
        direction = self._inverse[slot] / self._inverse[slot, slot]
        loadings = self._coefficients[:, slot].copy()
        dger(-1.0, loadings, direction, a=self._coefficients, overwrite_a=True)
        self._inverse -= np.outer(self._inverse[slot], direction)


def recover_l2(points: Array, corners: Array, tolerance: float = ROUGH) -> Array:
    """The weights of the nearest mixture in Euclidean distance."""
    inner, targets = corners @ corners.T, points @ corners.T
    nearest = (inner.diagonal() / 2 - targets).argmin(axis=1)
    weights, slopes = np.eye(len(corners))[nearest], inner[nearest] - targets
    for rows in row_blocks(len(points), 8.0 * len(points) * len(corners) ** 2):
        minimise_on_simplex(inner, weights[rows], slopes[rows], tolerance)
    return weights


def recover_kl(points: Array, corners: Array) -> tuple[Array, int]:
    """The same in KL divergence, for rows of probabilities, and how many did not converge."""
    weights = 0.9 * recover_l2(points, corners) + 0.1 / len(corners)
    columns = np.ascontiguousarray(corners.T)
    possible = columns.any(axis=1)  # the other columns add the same to every mixture's divergence
    unconverged = 0
    for point, mixture in zip(points, weights, strict=True):
        checkpoint()
        used = np.flatnonzero(possible & (point > 0))
        if used.size:
            unconverged += not _minimise_kl(point[used] / point[used].sum(), columns[used], mixture)
    return weights, unconverged


def _minimise_kl(target: Array, columns: Array, weights: Array) -> bool:
    """Newton steps on the simplex, in place. The largest slope less one bounds the gap."""
    for _ in range(NEWTON_STEPS):
        fitted = columns @ weights
        slopes = (target / fitted) @ columns
        scaled = columns * (np.sqrt(target) / fitted)[:, None]
        hessian = scaled.T @ scaled
        hessian += 1e-9 * np.diag(hessian.diagonal() + 1)  # a rare word leaves it singular
        newton = weights[None].copy()
        minimise_on_simplex(hessian, newton, -slopes[None], EXACT)
        step = newton[0] - weights
        # Losing at most half of any probability keeps the quadratic model close to the truth.
        weights += step / max(1, -2 * (columns @ step / fitted).min())
        if slopes.max() - 1 < KL_GAP:  # tested last, as the weights' error is the gap's root
            return True
    return False
