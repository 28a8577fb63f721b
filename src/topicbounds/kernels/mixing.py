"""Applying a mixing matrix to both factors, and measuring what it does to their slacks."""

import numpy as np

from topicbounds.arrays import Array
from topicbounds.kernels.compiler import kernel, part


@kernel
def try_move(
    shares: Array,
    terms: Array,
    margins: tuple[float, float],
    move: Array,
    fall: Array,
    length: float,
) -> tuple[Array, Array, Array, Array, float, float, bool]:
    """Mix by ``Q = I + length * move``.

    Returns Q transposed, its inverse, the new shares and terms, the rise of the log barrier, the
    smallest ratio of a slack to what it was, and whether any share's slack is under half of what
    its first-order ``fall`` predicted.
    """
    size = len(move)
    transposed = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            transposed[j, i] = length * move[i, j]
        transposed[i, i] += 1
    inverse = _inverse_of_transpose(transposed)
    new_shares, new_terms = np.dot(shares, inverse), np.dot(terms, transposed)
    share_rise, share_least = _barrier_rise(shares, new_shares, margins[0])
    term_rise, term_least = _barrier_rise(terms, new_terms, margins[1])
    rise, least = share_rise + term_rise, min(share_least, term_least)
    bent = 0
    for n in range(shares.size):
        bent += 2 * new_shares.flat[n] + margins[0] < shares.flat[n] - length * fall.flat[n]
    return transposed, inverse, new_shares, new_terms, rise, least, bent > 0


@kernel
def compose(transposed: Array, mixing: Array) -> tuple[Array, float]:
    """The mixing after a move, and its largest magnitude. One call, so that threads wait less."""
    product = np.dot(transposed.T, mixing)
    largest = 0.0
    for n in range(product.size):
        largest = max(largest, abs(product.flat[n]))
    return product, largest


@kernel
def shrunk_rows(old: Array, new: Array, margin: float, limit: float) -> tuple[Array, Array]:
    """Each row's smallest ratio of new to old slack, if under ``limit``, and the topic it is in."""
    ratios, topics = np.empty(len(old)), np.zeros(len(old), np.int64)
    for row in range(len(old)):
        ratios[row] = limit
        shrunk = 0
        for k in range(old.shape[1]):
            shrunk += new[row, k] + margin < limit * (old[row, k] + margin)
        for k in range(old.shape[1] if shrunk else 0):
            ratio = (new[row, k] + margin) / (old[row, k] + margin)
            if ratio < ratios[row]:
                ratios[row], topics[row] = ratio, k
    return ratios, topics


@part
def _barrier_rise(old: Array, new: Array, margin: float) -> tuple[float, float]:
    """One logarithm serves a topic's ratios over 16 rows, whose product cannot overflow."""
    rows, size = old.shape
    product, least = np.ones(size), np.ones(size)
    rise = 0.0
    for first in range(0, rows, 16):
        for row in range(first, min(first + 16, rows)):
            for k in range(size):
                ratio = (new[row, k] + margin) / (old[row, k] + margin)
                product[k] *= ratio
                least[k] = ratio if ratio < least[k] else least[k]
        for k in range(size):
            if first + 16 >= rows or not 1e-50 < product[k] < 1e50:
                rise += np.log(product[k])
                product[k] = 1
    smallest = 1.0
    for k in range(size):
        smallest = min(smallest, least[k])
    return rise, smallest


@part
def _inverse_of_transpose(matrix: Array) -> Array:
    """Gauss-Jordan with pivoting: at these sizes LAPACK's overhead is most of its time."""
    size = len(matrix)
    work, pivot_row = np.empty((size, size)), np.empty(size)
    swaps = np.empty(size, np.int64)
    for i in range(size):
        for j in range(size):
            work[i, j] = matrix[j, i]
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            if abs(work[row, column]) > abs(work[best, column]):
                best = row
        swaps[column] = best
        scale = 1 / work[best, column]
        work[best, column] = 1
        for j in range(size):
            pivot_row[j] = work[best, j] * scale
            work[best, j] = work[column, j]
        for row in range(size):
            factor = work[row, column]
            work[row, column] = 0
            for j in range(size):
                work[row, j] -= factor * pivot_row[j]
        for j in range(size):
            work[column, j] = pivot_row[j]
    for column in range(size - 1, -1, -1):
        other = swaps[column]
        for row in range(size if other != column else 0):
            work[row, column], work[row, other] = work[row, other], work[row, column]
    return work
