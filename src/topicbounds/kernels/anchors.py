"""Loops of the anchor estimator: products with the Gram matrix, and projection onto a hull."""

import math
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import Layout, load, prefetch, store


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
        row = load(block, 0, layout) * np.float32(0)
        for cell in cells:
            prefetch(out, indices[cell], layout)
            row = row + load(block, indices[cell], layout) * np.float32(counts[cell])
        row = row * np.float32(weights[document])
        for cell in cells:
            term = indices[cell]
            prefetch(block, indices[min(cell + np.uint64(len(cells)), last)], layout)
            store(out, term, load(out, term, layout) + row * np.float32(counts[cell]))


def simplex_least_squares(inner: Array, targets: Array, out: Array) -> None:
    """For each row b of ``targets``, minimise ``c @ inner @ c / 2 - b @ c`` on the simplex.

    An active-set method, so the answer is exact. ``inner`` must be positive definite, and
    ``out`` must start at zero.
    """
    size = len(inner)
    room = np.empty(size, np.int64), np.empty((size, size)), np.empty((5, size))
    _simplex_least_squares(inner, targets, out, *room)


@kernel
def _simplex_least_squares(
    inner: Array, targets: Array, out: Array, free: Array, factor: Array, work: Array
) -> None:
    size, slope, trial = len(inner), work[0], work[1]
    for row in range(len(targets)):
        target, weights = targets[row], out[row]
        for k in range(size):
            slope[k] = inner[k, k] / 2 - target[k]
        free[0] = _lowest(slope)
        weights[free[0]] = 1
        used: Any = np.intp(1)  # a plain constant would compile the parts twice
        factored: Any = np.intp(0)
        for _ in range(10 * size):
            _solve_on_face(inner, target, free, factored, used, factor, work)
            factored = _advance(weights, trial, free, used)
            if factored < used:
                used -= 1
                continue
            for k in range(size):
                slope[k] = -target[k]
            for i in range(used):
                vertex = free[i]
                weight = weights[vertex]
                for k in range(size):
                    slope[k] += weight * inner[vertex, k]
            best = _lowest(slope)
            if weights[best] > 0 or slope[best] > slope[free[0]] - 1e-13 * inner[best, best]:
                break
            free[used] = best
            used += 1


@part
def _lowest(values: Array) -> int:
    best, least = 0, values[0]
    for k in range(len(values)):
        best = k if values[k] < least else best
        least = values[k] if values[k] < least else least
    return best


@part
def _solve_on_face(
    inner: Array, target: Array, free: Array, factored: int, used: int, factor: Array, work: Array
) -> None:
    """Minimise over the free vertices, signs aside, extending a Cholesky factor as needed."""
    trial, solved, ones, reciprocal = work[1], work[2], work[3], work[4]
    for i in range(factored, used):
        diagonal, one, value = inner[free[i], free[i]], 1.0, target[free[i]]
        for j in range(i):
            entry = inner[free[i], free[j]]
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            entry *= reciprocal[j]
            factor[i, j] = entry
            diagonal -= entry * entry
            one -= entry * ones[j]
            value -= entry * solved[j]
        reciprocal[i] = 1 / math.sqrt(diagonal)
        ones[i], solved[i] = one * reciprocal[i], value * reciprocal[i]
    shortfall, norm = 1.0, 0.0
    for i in range(used):
        shortfall -= ones[i] * solved[i]
        norm += ones[i] * ones[i]
    for i in range(used):
        trial[i] = solved[i] + shortfall / norm * ones[i]
    for i in range(used - 1, -1, -1):
        value = trial[i] * reciprocal[i]
        trial[i] = value
        for j in range(i):
            trial[j] -= factor[i, j] * value


@part
def _advance(weights: Array, trial: Array, free: Array, used: int) -> int:
    """Move towards the trial until a weight is zero; drop it and return its place, or ``used``."""
    step, blocked = 1.0, used
    for i in range(used):
        weight = weights[free[i]]
        if trial[i] < 0 and weight < step * (weight - trial[i]):
            step, blocked = weight / (weight - trial[i]), i
    for i in range(used):
        weight = weights[free[i]] + step * (trial[i] - weights[free[i]])
        weights[free[i]] = weight if weight > 0 else 0.0
    if blocked < used:
        weights[free[blocked]] = 0
    for i in range(blocked, used - 1):
        free[i] = free[i + 1]
    return blocked
