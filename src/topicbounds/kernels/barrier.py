"""One damped primal-dual Newton step on the log barrier of both factors.

Both factors are passed with topics as columns: shares are D x K and ``terms`` is ``topics.T``.
A move E has rows that sum to zero and takes them to ``shares @ inv(I + E)`` and
``terms @ (I + E).T``. Its off-diagonal entries are the unknowns. A further constraint n has
slack ``slack[n]``, which the move changes by ``left[n] @ E @ right[n]`` to first order.

The Gauss-Newton system is solved roughly, by preconditioned conjugate gradients, and never formed
(Nocedal and Wright, *Numerical Optimization*, 2006, sections 7.1 and 19.3). Its matrix has 2K
blocks: topic j's shares depend on column j of E, in block j, and topic i's terms on row i, in block
K + i. Each entry of a factor adds an outer product to its block, but most are far from zero and add
little. Only those with a high leverage enter in full. The gradient leaves none out, so this changes
the steps and not the point that they lead to.

The solve only steers, so it is float32. Its vectors hold ``E.T``, in rows padded with zeros.
"""

import threading
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import (
    ONE_VECTOR,
    WIDTH,
    add_outer_products,
    compile_small,
    larger,
    load,
    multiply,
    multiply_transposed,
    padded_width,
    padded_zeros,
    store,
    total,
    transpose,
)

_NEGLIGIBLE = 1e-15  # smaller entries would square to float32 denormals, which are slow
_RESIDUAL_DROP = 1.5e-3  # in its square. A rougher solve lets a few constraints cut the step short.
_LEAST_STEPS = 4
_EXACT_ROWS = 24  # the preconditioner inverts a block of the shares with no more rows
_CORRECTION_STEPS = 4
_LEAST_CORRECTED = 1.0  # the sum of squared relative errors in slacks that is worth correcting
# The parts of its diagonal that keep the preconditioner definite in float32: beside the mean of a
# block's rows, and beside the rows themselves.
_LEAST_OWN, _LEAST_OWN_EXACT = 0.05, 1e-3
f32 = np.float32
_thread = threading.local()

Pair: TypeAlias = tuple[Array, Array]  # for the shares and for the terms
Linearised: TypeAlias = tuple[Array, Array, Array]  # left (n x K), right (n x K) and slack (n)


class NewtonSystem(NamedTuple):
    factors: Pair
    margins: tuple[float, float]  # how far each may dip below zero
    duals: Pair  # each entry's multiplier times its slack, over the weight: 1 on the central path
    constraints: Linearised
    pull: Array  # K x K: the objective's derivative in E, over the barrier's weight
    previous: Array  # the last K x K move, which the solve tries first
    ridge: float
    iterations: int  # of conjugate gradients, at most
    least_leverage: float  # an entry with less enters the matrix only approximately


class Move(NamedTuple):
    """Along ``t E + t^2 C``, shares near zero change almost linearly, unlike along ``t E``."""

    matrix: Array  # 2 x K x K: E, and its second-order correction C
    fall: Array  # shares @ E, by which the shares fall to first order
    gain: float  # in the merit, as the quadratic model predicts it
    used: float  # the largest fraction of a slack that the whole move would take
    norm: float  # E's sum of squares


class _Side(NamedTuple):
    """Room for one factor."""

    rows: Array  # its part of the table
    squares: Array  # of its entries
    weights: Array  # the barrier's curvature in each
    inverse: Array  # the barrier's gradient in each
    gradient: Array  # K x K, by block
    square: Array  # K x K: the blocks' diagonals, and then whatever multiplies the factor


class _Room(NamedTuple):
    """What a step works in. Kernels that allocate nothing are quicker to compile."""

    sides: tuple[_Side, _Side]
    # Sums of outer products, as ``add_outer_products`` takes them: the matrix's 2K blocks, and the
    # preconditioner's K. The table has the factors, two rows a block, and the preconditioner's.
    gram: tuple[Array, Array, Array, Array]
    within: Array  # the diagonals of the matrix's blocks
    vectors: Array  # 14 of K x K, padded both ways

    @classmethod
    def of(cls, documents: int, terms: int, size: int) -> "_Room":
        table = padded_zeros(documents + terms + size * (4 + _EXACT_ROWS + 1), size)
        sides = [
            _Side(rows, *np.empty((3, len(rows), size), f32), *np.empty((2, size, size), f32))
            for rows in (table[:documents], table[documents : documents + terms])
        ]
        shape = 3 * size, max(documents, terms, _EXACT_ROWS) + WIDTH + 2
        gram = table, np.empty(shape, np.uint32), np.empty(shape, f32), np.empty(3 * size, np.intp)
        vectors = padded_zeros(14 * padded_width(size), size)
        within = padded_zeros(2 * size, size)
        return cls((sides[0], sides[1]), gram, within, vectors.reshape(14, -1, table.shape[1]))


def newton_move(system: NewtonSystem) -> Move:
    size = len(system.previous)
    shape = *map(len, system.factors), size
    if getattr(_thread, "shape", ()) != shape:
        _thread.room, _thread.shape = _Room.of(*shape), shape
    move, falls = np.zeros((2, size, size)), tuple(map(np.empty_like, system.duals))
    binding = np.empty(len(system.constraints[2]))
    return Move(move, falls[0], *_newton_move(system, move, falls, binding, _thread.room))


@kernel
def _newton_move(
    system: NewtonSystem, move: Array, falls: Any, binding: Array, room: _Room
) -> tuple[float, float, float]:
    compile_small()
    factors, margins, duals, constraints, pull, previous, ridge, steps, least_leverage = system
    size, (sides, gram, within, vectors), slack = len(previous), room, constraints[2]
    rhs, guess, solution = vectors[0], vectors[1], vectors[2]
    diagonal, rest = vectors[3], vectors[4]  # rest: the diagonal less the blocks'
    (shares, terms), rows = sides, len(factors[0]) + len(factors[1])
    for side in range(2):
        own = sides[side]
        _weigh(factors[side], margins[side], duals[side], own)
        multiply_transposed(own.inverse, own.rows, own.gradient)
        multiply_transposed(own.weights, own.squares, own.square)
    for i in range(size):
        for j in range(size):
            rest[j, i] = shares.square[j, i] + terms.square[i, j]
            diagonal[j, i] = rest[j, i] + f32(rows + ridge)
            shares.square[j, i] = terms.square[i, j] = f32(i != j) / diagonal[j, i]
    for side in range(2):
        multiply(sides[side].squares, sides[1 - side].square, falls[side])
        _gather(room, side, falls[side], f32(least_leverage), rows)
    for i in range(size):
        for j in range(size):
            excess = rest[j, i] - within[j, i] - within[size + i, j]
            rest[j, i] = (excess if excess > 0 else f32(0)) + f32(ridge)
    _add_constraints(room, constraints, least_leverage, binding)
    for i in range(size):
        for j in range(size):
            terms.gradient[i, j] += pull[i, j] - shares.gradient[j, i]
        for j in range(size):
            rhs[j, i] = terms.gradient[i, j] - terms.gradient[i, i]
            guess[j, i] = previous[i, j] * (i != j)
    _approximate_inverse(gram, diagonal, rows + 4 * size, vectors[5])

    # ``inv(I + E)`` is ``I - E + E @ E - ...``. The second solve undoes ``E @ E`` in the shares
    # near zero, by least squares in the barrier's metric (Nocedal and Wright, section 15.6).
    gain = norm = used = 0.0
    for order in range(2):
        found = _solve(room, constraints, binding, order - 1, _CORRECTION_STEPS if order else steps)
        for i in range(size):
            for j in range(size):
                move[order, i, j] += solution[j, i]
                move[order, i, i] -= solution[j, i]
        if order:
            break
        gain, step, error = found, move[0], f32(0)
        for i in range(size):
            for j in range(size):
                shares.square[i, j], terms.square[j, i] = step[i, j], -step[i, j]
                norm += step[i, j] * step[i, j]
        multiply(terms.square, terms.square, shares.gradient)
        for j in range(size):
            for i in range(size):
                guess[j, i], rhs[j, i] = shares.gradient[j, i], 0
            add_outer_products(gram, j, guess, j, rhs, j)
            rhs[j, j] = 0
            for i in range(size):
                error += guess[j, i] * rhs[j, i]
        if not error > _LEAST_CORRECTED:
            break

    for side in range(2):
        multiply(sides[side].rows, sides[side].square, falls[side])
        used = _largest_product(falls[side], sides[side].inverse, used)
    for n in range(len(slack)):
        fall = -_slack_change(constraints, n, shares.square) / slack[n]
        used = fall if fall > used else used
    return gain, used, norm


@part
def _weigh(factor: Array, margin: float, duals: Array, side: _Side) -> None:
    """Write each entry and its square in float32, and the barrier's curvature and gradient."""
    rows, squares, weights, inverse, _, _ = side
    for n in range(factor.size):
        entry, gradient = f32(factor.flat[n]), f32(1) / f32(factor.flat[n] + margin)
        curvature = duals.flat[n] * gradient * gradient
        squares.flat[n] = entry * entry if abs(entry) > f32(_NEGLIGIBLE) else f32(0)
        inverse.flat[n], weights.flat[n] = gradient, min(curvature, f32(1e30))
    for n in range(len(factor)):
        for k in range(factor.shape[1]):
            rows[n, k] = factor[n, k] if abs(factor[n, k]) > _NEGLIGIBLE else 0.0


@part
def _gather(room: _Room, side: int, variances: Array, least: f32, spare: int) -> None:
    """Give a factor's blocks the rows whose entry has this leverage, were the matrix its diagonal.

    Each gets one more row, for its other entries: their gradient, whose outer product over their
    number is their curvature in the direction that scales them all. Its last place holds the mean
    of the chosen rows, and ``within`` gets its diagonal.
    """
    compile_small()
    sides, gram, within, _ = room
    (table, members, loads, counts), (rows, _, weights, inverse, gradient, _) = gram, sides[side]
    size, chunks = len(gradient), table.shape[1] // WIDTH
    first_block, first_row = side * size, side * len(sides[0].rows)
    for topic in range(size):
        block, count, weight = first_block + topic, 0, f32(0)
        others, mean = spare + 2 * block, spare + 2 * block + 1
        for n in range(len(rows)):
            members[block, np.uintp(count)] = n  # in any case, since a branch would be mispredicted
            count += variances[n, topic] * weights[n, topic] >= least
        for place in range(count):
            loads[block, place] = weights[members[block, place], topic]
            weight += loads[block, place]
        for k in range(size):
            table[others, k] = gradient[topic, k]
        last = f32(1) / f32(len(rows) - count) if count < len(rows) else f32(0)
        for chunk in range(chunks):
            remainder = load(table, others * chunks + chunk, ONE_VECTOR)
            squares = sums = load(table, chunk, ONE_VECTOR) * f32(0)
            for place in range(count):
                n = members[block, place]
                row = load(rows, n * chunks + chunk, ONE_VECTOR)
                weighted = row * loads[block, place]
                squares, sums = squares + weighted * row, sums + weighted
                remainder = remainder - row * inverse[n, topic]
            store(table, others * chunks + chunk, remainder)
            store(table, mean * chunks + chunk, sums * (f32(1) / weight if count else f32(0)))
            store(within, block * chunks + chunk, squares + remainder * remainder * last)
        for place in range(count + WIDTH):
            members[block, place] = members[block, place] + first_row if place < count else others
            loads[block, place] = loads[block, place] if place < count else f32(0)
        loads[block, count], counts[block] = last, count + 1
        members[block, -1], loads[block, -1] = mean, weight


@part
def _add_constraints(room: _Room, constraints: Linearised, least: float, binding: Array) -> None:
    """Add them to the gradient and the diagonal. Those with high leverage get their curvature in
    ``binding``, and the others are added to ``rest``."""
    compile_small()
    gradient, diagonal, rest = room.sides[1].gradient, room.vectors[3], room.vectors[4]
    (left, right, slack), size = constraints, len(gradient)
    for n in range(len(slack)):
        leverage = 0.0
        for again in range(2):
            out = rest if again else diagonal
            for i in range(size if leverage < least or not again else 0):
                scale = left[n, i] / slack[n]
                for j in range(size if scale else 0):
                    gradient[i, j] += (1 - again) * scale * right[n, j]
                    change = scale * (right[n, j] - right[n, i])
                    leverage += (1 - again) * change * change / diagonal[j, i]
                    out[j, i] += change * change
        binding[n] = (leverage >= least) / (slack[n] * slack[n])


@part
def _approximate_inverse(gram: Any, diagonal: Array, spare: int, scale: Array) -> None:
    """The inverse of the shares' blocks plus a diagonal, as ``scale`` less some outer products.

    Each row of a block adds one (Sherman-Morrison). A block with many rows is replaced by their
    mean, since shares are positive and so change alike.
    """
    compile_small()
    (table, members, loads, counts), size = gram, len(gram[3]) // 3
    chunks = table.shape[1] // WIDTH
    for block in range(size):
        exact, own = counts[block] <= _EXACT_ROWS, 2 * size + block
        first, count = (0, counts[block]) if exact else (members.shape[1] - 1, 1)
        floor = f32(_LEAST_OWN_EXACT if exact else _LEAST_OWN)
        for chunk in range(chunks):
            whole = remainder = load(diagonal, block * chunks + chunk, ONE_VECTOR)
            for place in range(first, first + count):
                row = load(table, members[block, place] * chunks + chunk, ONE_VECTOR)
                remainder = remainder - row * loads[block, place] * row
            remainder = larger(larger(remainder, whole * floor), f32(1e-30))
            store(scale, block * chunks + chunk, (whole * f32(0) + f32(1)) / remainder)
        for k in range(size, scale.shape[1]):
            scale[block, k] = 0
        scale[block, block] = 0
        for place in range(count + WIDTH):
            members[own, place], loads[own, place] = 0, 0
        for made in range(count):
            source, weight = members[block, first + made], loads[block, first + made]
            for chunk in range(chunks):
                row = load(table, source * chunks + chunk, ONE_VECTOR)
                row = row * load(scale, block * chunks + chunk, ONE_VECTOR)
                store(table, spare * chunks + chunk, row)
            counts[own] = made
            add_outer_products(gram, own, table, source, table, spare)
            products = load(table, 0, ONE_VECTOR) * f32(0)
            for chunk in range(chunks):
                row = load(table, source * chunks + chunk, ONE_VECTOR)
                products = products + row * load(table, spare * chunks + chunk, ONE_VECTOR)
            curvature = total(products) * weight
            members[own, made] = spare
            loads[own, made] = -weight / (1 + curvature if curvature > 0 else 1)
            spare += 1
        counts[own] = count


@part
def _solve(room: _Room, constraints: Linearised, binding: Array, first: int, steps: int) -> float:
    """Conjugate gradients, which return the gain. Step -1, if it is the first, is along the guess.

    Successive moves share their flattest direction, which a short solve would otherwise miss.
    """
    compile_small()
    gram, vectors, (left, right, _) = room.gram, room.vectors, constraints
    rhs, guess, solution, rest, scale = vectors[0], vectors[1], vectors[2], vectors[4], vectors[5]
    residual, scaled, direction = vectors[6], vectors[7], vectors[8]
    image, guess_image = vectors[9], vectors[10]
    by_row, by_row_image, by_column = vectors[11], vectors[12], vectors[13]
    size, chunks = len(room.within) // 2, rhs.shape[1] // WIDTH
    zeros = load(gram[0], 0, ONE_VECTOR) * f32(0)
    for n in range(size * chunks):
        store(residual, n, load(rhs, n, ONE_VECTOR))
        store(scaled, n, load(rhs, n, ONE_VECTOR) * load(scale, n, ONE_VECTOR))
        store(solution, n, zeros)
        store(direction, n, zeros)
        store(guess_image, n, zeros)
    norm, enough, gain = f32(np.inf), f32(-1), zeros
    for step in range(first, steps):
        for block in range(size):
            add_outer_products(gram, 2 * size + block, residual, block, scaled, block)
        norms = overlaps = zeros
        for n in range(size * chunks):
            norms = norms + load(scaled, n, ONE_VECTOR) * load(residual, n, ONE_VECTOR)
            overlaps = overlaps + load(scaled, n, ONE_VECTOR) * load(guess_image, n, ONE_VECTOR)
        norm, last = total(norms), norm
        enough = f32(_RESIDUAL_DROP) * norm if enough < 0 else enough
        if not norm > (enough if step >= _LEAST_STEPS else f32(1e-8) * enough):
            break
        new, keep, remove = f32(step >= 0), norm / last, total(overlaps) if step >= 0 else f32(-1)
        for n in range(size * chunks):
            kept = load(direction, n, ONE_VECTOR) * keep - load(guess, n, ONE_VECTOR) * remove
            kept = kept + load(scaled, n, ONE_VECTOR) * new
            store(direction, n, kept)
            store(by_column, n, kept)
            store(image, n, kept * load(rest, n, ONE_VECTOR))
            store(by_row_image, n, zeros)

        # The matrix times the direction, whose diagonal makes each row of E sum to zero.
        transpose(direction, by_row)
        for i in range(size):
            sums = zeros
            for n in range(i * chunks, (i + 1) * chunks):
                sums = sums - load(by_row, n, ONE_VECTOR)
            by_row[i, i] = by_column[i, i] = total(sums)
        for block in range(size):
            add_outer_products(gram, block, by_column, block, image, block)
        for block in range(size):  # apart, so that one factor at a time fills the cache
            add_outer_products(gram, size + block, by_row, block, by_row_image, block)
        for n in range(len(binding)):
            weighted = _slack_change(constraints, n, by_row) * binding[n] if binding[n] else 0.0
            for i in range(size if weighted else 0):
                for j in range(size if left[n, i] else 0):
                    by_row_image[i, j] += weighted * left[n, i] * right[n, j]
        for i in range(size):
            own = image[i, i] + by_row_image[i, i]
            for n in range(i * chunks, (i + 1) * chunks):
                store(by_row_image, n, load(by_row_image, n, ONE_VECTOR) - own)
        transpose(by_row_image, by_column)

        curvatures = slopes = zeros
        for n in range(size * chunks):
            whole = load(image, n, ONE_VECTOR) + load(by_column, n, ONE_VECTOR)
            store(image, n, whole)
            curvatures = curvatures + load(direction, n, ONE_VECTOR) * whole
            slopes = slopes + load(direction, n, ONE_VECTOR) * load(residual, n, ONE_VECTOR)
        curvature = total(curvatures)
        if step >= 0 and not curvature > 0:
            break
        inverse = f32(1) / curvature if step >= 0 or curvature > 1e-30 else f32(0)
        length = (norm if step >= 0 else total(slopes)) * inverse
        norm = norm if step >= 0 else f32(np.inf)
        gain = zeros
        for n in range(size * chunks):
            moved = load(solution, n, ONE_VECTOR) + load(direction, n, ONE_VECTOR) * length
            left_over = load(residual, n, ONE_VECTOR) - load(image, n, ONE_VECTOR) * length
            gain = gain + moved * load(rhs, n, ONE_VECTOR)
            store(solution, n, moved)
            store(residual, n, left_over)
            store(scaled, n, left_over * load(scale, n, ONE_VECTOR))
            if step < 0:
                store(guess_image, n, load(image, n, ONE_VECTOR) * inverse)
    return total(gain)


@part
def _slack_change(constraints: Linearised, n: int, move: Array) -> float:
    compile_small()
    (left, right, _), change = constraints, 0.0
    for i in range(left.shape[1]):
        for j in range(right.shape[1] if left[n, i] else 0):
            change += left[n, i] * move[i, j] * right[n, j]
    return change


@part
def _largest_product(first: Array, second: Array, least: float) -> Any:
    """Positive floats order as their bits do, and a maximum of integers vectorises."""
    most = f32(least).view(np.int32)
    for n in range(first.size):
        bits = f32(first.flat[n] * second.flat[n]).view(np.int32)
        most = bits if bits > most else most
    return np.int32(most).view(f32)
