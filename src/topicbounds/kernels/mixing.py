"""Applying a mixing matrix to both factors, and measuring what it does to their slacks."""

import math
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.barrier import Move, NewtonSystem, Pair
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import compile_small, multiply, multiply_transposed

_LEAST_DUAL, _LARGEST_DUAL = 0.3, 10.0  # how far a multiplier may stray from the central path's
LEAST_PREDICTED = 0.5  # a share's slack must keep this much of its first-order prediction
_BLOCK = 128  # entries compared at a time
_NEAR_SINGULAR = 1 - 1e-6  # c = 1 would replace one topic by the other


class Trial(NamedTuple):
    """The result of a mixing Q."""

    matrices: Pair  # that multiply the factors: Q's inverse, and its transpose
    factors: Pair
    duals: Pair  # as in ``kernels.barrier``
    mixings: Pair  # the whole mixing so far, and its inverse
    largest: float  # magnitude in that mixing
    rise: float  # of the log barrier
    kept: float  # the smallest ratio of a slack to what it was
    bent: bool  # whether any share's slack is far below what its first-order fall predicted


def try_move(system: NewtonSystem, mixings: Pair, move: Move, length: float) -> Trial:
    """Mix by ``Q = I + length * E + length^2 * C``, after the mixing so far."""
    like = mixings, system.factors, system.duals, mixings
    out: Any = tuple((np.empty_like(first), np.empty_like(second)) for first, second in like)
    work = np.empty((2, max(_BLOCK, len(mixings[0]))))
    measures = _try_move(system[:3], mixings, move.matrix, move.fall, length, out, work)
    return Trial._make((*out, *measures))


@kernel
def _try_move(
    here: Any, mixings: Pair, move: Array, fall: Array, length: float, out: Any, work: Array
) -> tuple[float, float, float, bool]:
    compile_small()
    (factors, margins, duals), size = here, move.shape[1]
    matrices, new_factors, new_duals, (mixing, unmixing) = out
    inverse, transposed = matrices
    for i in range(size):
        for j in range(size):
            entry = length * (move[0, i, j] + length * move[1, i, j]) + (i == j)
            inverse[i, j] = transposed[j, i] = entry
    _invert(inverse, work)
    multiply_transposed(transposed, mixings[0], mixing)
    multiply(mixings[1], inverse, unmixing)
    rise, kept = 0.0, 1.0
    for side in range(2):
        multiply(factors[side], matrices[side], new_factors[side])
        change = factors[side], new_factors[side], margins[side]
        more, kept = _compare(change, duals[side], length, new_duals[side], kept, work)
        rise += more
    largest = 0.0
    for i in range(size):
        for j in range(size):
            largest = abs(mixing[i, j]) if abs(mixing[i, j]) > largest else largest
    return largest, rise, kept, _is_bent(factors[0], new_factors[0], margins[0], fall, length)


@part
def _is_bent(old: Array, new: Array, margin: float, fall: Array, length: float) -> bool:
    bent = 0
    for n in range(old.size):
        predicted = old.flat[n] - length * fall.flat[n] + margin
        bent += new.flat[n] + margin < LEAST_PREDICTED * predicted
    return bent > 0


@kernel
def quadratic_form(quadratic: Array, linear: Array, inverse: Array, out: Array) -> float:
    """``sum(inverse * (quadratic @ inverse + linear))``. Given a second K x K ``out``, write
    there the derivative in a move. This is one call in place of several, so threads wait less."""
    work = out[0]
    multiply(quadratic, inverse, work)
    value = 0.0
    for n in range(work.size):
        value += inverse.flat[n] * (work.flat[n] + linear.flat[n])
        work.flat[n] = -2 * work.flat[n] - linear.flat[n]
    if len(out) > 1:
        multiply_transposed(inverse, work, out[1])
    return value


@kernel
def lower_ratios(old: Array, new: Array, margin: float, ratios: Array, topics: Array) -> None:
    """Lower each row's entry of ``ratios`` to its least ratio of a new slack to the old, if that is
    less, and write that slack's topic."""
    for row in range(len(old)):
        shrunk, limit = 0, ratios[row]
        for k in range(old.shape[1]):  # few rows have any, and this loop needs no division
            shrunk += new[row, k] + margin < limit * (old[row, k] + margin)
        for k in range(old.shape[1] if shrunk else 0):
            ratio = (new[row, k] + margin) / (old[row, k] + margin)
            if ratio < ratios[row]:
                ratios[row], topics[row] = ratio, k


@part
def _compare(
    change: Any, duals: Array, length: float, updated: Array, kept: float, work: Array
) -> tuple[float, float]:
    """Write the new duals. Return the barrier's rise, and the least of ``kept`` and the ratios of
    new to old slack."""
    (old, new, margin), rise = change, 0.0
    for k in range(_BLOCK):
        work[0, k], work[1, k] = 1, kept  # running products and minima
    for first in range(0, old.size, _BLOCK):
        count, extreme = min(_BLOCK, old.size - first), 0
        for k in range(count):
            n = np.uintp(first + k)
            ratio, dual = (new.flat[n] + margin) / (old.flat[n] + margin), duals.flat[n]
            # Newton's step towards multiplier * slack = weight. It is taken whole, so that a
            # constraint which cut this move short weighs more in the next.
            stepped = ratio * (1 - dual * (ratio - 1) / length)
            stepped = stepped if stepped > _LEAST_DUAL else _LEAST_DUAL
            updated.flat[n] = stepped if stepped < _LARGEST_DUAL else _LARGEST_DUAL
            work[0, k] = product = work[0, k] * ratio
            work[1, k] = ratio if ratio < work[1, k] else work[1, k]
            extreme += (product < 1e-200) | (product > 1e200)
        if extreme or first + count == old.size:  # one logarithm serves many ratios
            for k in range(min(_BLOCK, old.size)):
                rise += math.log(work[0, k])
                work[0, k], kept = 1, work[1, k] if work[1, k] < kept else kept
    return rise, kept


@part
def _invert(matrix: Array, work: Array) -> None:
    """Gauss-Jordan with pivoting: at these sizes LAPACK's overhead is most of its time."""
    size = len(matrix)
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            best = row if abs(matrix[row, column]) > abs(matrix[best, column]) else best
        work[1, column], scale = best, 1 / matrix[best, column]
        for j in range(size):
            work[0, j], matrix[best, j] = matrix[best, j] * scale, matrix[column, j]
        for row in range(size):
            factor = matrix[row, column]
            for j in range(size):
                matrix[row, j] -= factor * work[0, j]
            matrix[row, column] = -factor * scale
        for j in range(size):
            matrix[column, j] = work[0, j]
        matrix[column, column] = scale
    for column in range(size - 1, -1, -1):
        other = int(work[1, column])
        for row in range(size if other != column else 0):
            matrix[row, column], matrix[row, other] = matrix[row, other], matrix[row, column]


@kernel
def sweep(by_topic: Array, topics: Array, mixing: Array, partners: Array, places: Array) -> None:
    """Mix each topic i with ``partners[i]``, in place; ``by_topic`` is ``shares.T``.

    Topic i becomes ``(1 - c) topic_i + c topic_j``, with c at fraction ``places[i]`` of the
    interval that keeps both factors non-negative. This is the walk of Laursen and Hobolth.
    """
    for i in range(len(topics)):
        j = partners[i]
        low, high = -np.inf, _NEAR_SINGULAR
        for term in range(topics.shape[1]):
            if topics[i, term] < topics[j, term] - 1e-300:
                low = max(low, max(topics[i, term], 0.0) / (topics[i, term] - topics[j, term]))
        for document in range(by_topic.shape[1]):
            if by_topic[i, document] > 1e-300:
                other = max(by_topic[j, document], 0.0)
                high = min(high, other / (by_topic[i, document] + other))
        low = max(low, -1e3)  # only topics that are all but equal have more room than this
        c = low + (high - low) * places[i]
        for term in range(topics.shape[1]):
            topics[i, term] += c * (topics[j, term] - topics[i, term])
        for k in range(len(mixing)):
            mixing[i, k] += c * (mixing[j, k] - mixing[i, k])
        for document in range(by_topic.shape[1]):
            moved = by_topic[i, document] * c / (1 - c)
            by_topic[i, document] += moved
            by_topic[j, document] -= moved
