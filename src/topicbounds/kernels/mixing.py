"""Applying a mixing matrix to both factors, and measuring what it does to their slacks."""

from typing import TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part

Pair: TypeAlias = tuple[Array, Array]  # for the shares (D x K) and for the terms (V x K)
DUAL_RANGE = 10.0  # how far a multiplier may stray from its value on the central path
LEAST_PREDICTED = 0.5  # a share's slack must keep this much of its first-order prediction
_BLOCK = 128  # entries compared at a time


@kernel
def try_move(
    factors: Pair,
    margins: tuple[float, float],
    duals: Pair,
    mixings: Pair,
    move: Array,
    fall: Array,
    length: float,
) -> tuple[Pair, Pair, Pair, Pair, float, float, float, bool]:
    """Mix by ``Q = I + length * move[0] + length^2 * move[1]``, all K x K.

    ``duals`` are as in ``kernels.barrier``, and ``mixings`` is the mixing so far with its inverse.
    Returns what multiplies each factor, which is Q's inverse and its transpose; the new factors,
    duals and mixings; the new mixing's largest magnitude; the rise of the log barrier; the smallest
    ratio of a slack to what it was; and whether any share's slack bent far below what its
    first-order ``fall`` predicted.
    """
    size, (shares, terms) = move.shape[1], factors
    transposed = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            transposed[j, i] = length * (move[0, i, j] + length * move[1, i, j])
        transposed[i, i] += 1
    inverse = _inverse_of_transpose(transposed)
    new_shares, new_terms = np.dot(shares, inverse), np.dot(terms, transposed)
    share_duals, share_rise, share_least = _compare(
        shares, new_shares, margins[0], duals[0], length
    )
    term_duals, term_rise, term_least = _compare(terms, new_terms, margins[1], duals[1], length)
    bent = 0
    for n in range(shares.size):
        predicted = shares.flat[n] - length * fall.flat[n] + margins[0]
        bent += new_shares.flat[n] + margins[0] < LEAST_PREDICTED * predicted
    mixing, largest = np.dot(transposed.T, mixings[0]), 0.0
    for n in range(mixing.size):
        largest = max(largest, abs(mixing.flat[n]))
    return (
        (inverse, transposed),
        (new_shares, new_terms),
        (share_duals, term_duals),
        (mixing, np.dot(mixings[1], inverse)),
        largest,
        share_rise + term_rise,
        min(share_least, term_least),
        bent > 0,
    )


@kernel
def quadratic_form(quadratic: Array, linear: Array, inverse: Array, gradient: Array) -> float:
    """``sum(inverse * (quadratic @ inverse + linear))``. Unless ``gradient`` is empty, write there
    the derivative in a move. This is one call in place of several, so that threads wait less."""
    image, value = np.dot(quadratic, inverse), 0.0
    for n in range(image.size):
        value += inverse.flat[n] * (image.flat[n] + linear.flat[n])
        image.flat[n] = -2 * image.flat[n] - linear.flat[n]
    if gradient.size:
        np.dot(inverse.T, image, gradient)
    return value


@kernel
def shrunk_rows(
    old: Array, matrix: Array, margin: float, limit: float, skipped: Array
) -> tuple[Array, Array, Array, Array]:
    """``old @ matrix``, and the rows not ``skipped`` in which a slack falls below ``limit``
    times what it was: their numbers, their smallest ratios, and the topics that those are in."""
    new, (count, size) = np.dot(old, matrix), old.shape
    ratios, places = np.empty(count), np.empty((2, count), np.intp)
    for row in range(count):
        ratios[row] = limit
    for row in skipped:
        ratios[row] = -np.inf
    found = 0
    for row in range(count):
        shrunk, least = 0, ratios[row]
        for k in range(size):
            shrunk += new[row, k] + margin < limit * (old[row, k] + margin)
        if shrunk and least == limit:
            places[1, found] = 0
            for k in range(size):
                ratio = (new[row, k] + margin) / (old[row, k] + margin)
                if ratio < least:
                    least, places[1, found] = ratio, k
            ratios[found], places[0, found] = least, row
            found += 1
    return new, places[0][:found], ratios[:found], places[1][:found]


@part
def _compare(
    old: Array, new: Array, margin: float, duals: Array, length: float
) -> tuple[Array, float, float]:
    """The new duals, the rise of the log barrier, and the smallest ratio of new to old slack."""
    updated, ratios = np.empty_like(duals), np.empty(_BLOCK)
    product, least, rise = np.ones(_BLOCK), np.ones(_BLOCK), 0.0
    for first in range(0, old.size, _BLOCK):
        count = min(_BLOCK, old.size - first)
        for k in range(count):
            n = np.uintp(first + k)
            ratio, dual = (new.flat[n] + margin) / (old.flat[n] + margin), duals.flat[n]
            # Newton's step towards multiplier * slack = weight.
            stepped = ratio * (dual * (2 - ratio) + length * (1 - dual))
            updated.flat[n] = min(max(stepped, 1 / DUAL_RANGE), DUAL_RANGE)
            ratios[k] = ratio
        extreme = 0
        for k in range(count):
            product[k] *= ratios[k]
            least[k] = ratios[k] if ratios[k] < least[k] else least[k]
            extreme += (product[k] < 1e-200) | (product[k] > 1e200)
        if extreme or first + count == old.size:  # one logarithm serves many ratios
            for k in range(min(_BLOCK, old.size)):
                rise += np.log(product[k])
                product[k] = 1
    smallest = 1.0
    for k in range(_BLOCK):
        smallest = min(smallest, least[k])
    return updated, rise, smallest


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
