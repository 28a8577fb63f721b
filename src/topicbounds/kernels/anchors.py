"""Loops of the anchor estimator: products with the Gram matrix, and projection onto a hull."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel
from topicbounds.kernels.simd import Layout, load, prefetch, store, zeros

MOST_MOVES = 100_000


@kernel
def add_pair_product(
    indptr: Array,
    indices: Array,
    counts: Array,
    weights: Array,
    block: Array,
    out: Array,
    layout: Layout,
) -> None:
    """Add ``X.T @ (weights[:, None] * (X @ block))`` to ``out``, in one pass over CSR counts X."""
    last = np.uint64(len(indices) - 1)
    for document in range(len(weights)):
        cells = range(np.uint64(indptr[document]), np.uint64(indptr[document + 1]))
        row = zeros(layout)
        for cell in cells:
            prefetch(out, indices[cell], layout)
            row = row + load(block, indices[cell], layout) * np.float32(counts[cell])
        row = row * np.float32(weights[document])
        for cell in cells:
            term = indices[cell]
            prefetch(block, indices[min(cell + np.uint64(len(cells)), last)], layout)
            store(out, term, load(out, term, layout) + row * np.float32(counts[cell]))


@kernel
def minimise_on_simplex(hessian: Array, weights: Array, slopes: Array, tolerance: float) -> None:
    """Take each row of ``weights`` to the least point of a convex quadratic, from its slopes.

    Each move is the best from the steepest vertex in use to the flattest, until one is below the
    tolerance. That is sequential minimal optimisation (Platt, 1998).
    """
    for row in range(len(weights)):
        point, slope = weights[row], slopes[row]
        for _ in range(MOST_MOVES):
            low, high, least, most = 0, 0, np.inf, -np.inf
            for k in range(len(point)):
                in_use = slope[k] if point[k] > 0 else -np.inf
                low, high = k if slope[k] < least else low, k if in_use > most else high
                least, most = min(least, slope[k]), max(most, in_use)
            curvature = hessian[low, low] + hessian[high, high] - 2 * hessian[low, high]
            if low == high or most - least <= tolerance * curvature:
                break
            move = min((most - least) / curvature, point[high])
            point[high] -= move
            point[low] += move
            for k in range(len(point)):
                slope[k] += move * (hessian[low, k] - hessian[high, k])
