"""One damped primal-dual Newton step on the log barrier of both factors.

Both factors are passed with topics as columns: shares are D x K and ``terms`` is ``topics.T``.
A move E has rows that sum to zero and takes them to ``shares @ inv(I + E)`` and
``terms @ (I + E).T``. Its off-diagonal entries are the unknowns. A further constraint n has
slack ``slack[n]``, which the move changes by ``left[n] @ E @ right[n]`` to first order.

The Gauss-Newton system is solved roughly, by preconditioned conjugate gradients, and never formed
(Nocedal and Wright, *Numerical Optimization*, 2006, sections 7.1 and 19.3). Its matrix has 2K
blocks: topic j's shares depend on column j of E, in block j, and topic i's terms on row i, in block
K + i. Each entry of a factor adds an outer product to its block, but most are far from zero and add
little. Only those with a high leverage enter in full. The gradient is exact, so this changes the
steps and not the point that they lead to.

The solve only steers, so it is float32. Its vectors hold ``E.T``, in rows padded with zeros.
"""

from typing import TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import NARROW, load, store, total

NEGLIGIBLE = 1e-15  # smaller entries would square to float32 denormals, which are slow
RESIDUAL_DROP = 1e-2
LEAST_STEPS = 4
_CORRECTION_STEPS = 3
_LEAST_CORRECTED = 1.0  # the sum of squared relative errors in slacks that is worth correcting
# The parts of its diagonal that keep the preconditioner definite in float32: beside the mean of a
# block's rows, and beside the rows themselves.
LEAST_OWN, _LEAST_OWN_EXACT = 0.05, 1e-3
_LANES = NARROW
_VECTOR = (0,), (0,) * _LANES  # one vector at a time, so that one compilation serves every K
_GROUP = 4  # rows multiplied together
f32 = np.float32

Pair: TypeAlias = tuple[Array, Array]  # for the shares and for the terms
Linearised: TypeAlias = tuple[Array, Array, Array]  # left (n x K), right (n x K) and slack (n)
# The sum of the outer products of some rows, by block: padded rows in whole groups, and the block
# of each group.
Gram: TypeAlias = tuple[Array, Array]
# A Gram matrix, a diagonal, the further constraints, and the numbers of those not in the diagonal.
Hessian: TypeAlias = tuple[Gram, Array, Linearised, Array]


@kernel
def newton_move(
    factors: Pair,
    margins: tuple[float, float],
    duals: Pair,
    constraints: Linearised,
    objective_gradient: Array,
    weight: float,
    previous: Array,
    ridge: float,
    steps: int,
    least_leverage: float,
    exact_rows: int,
) -> tuple[Array, float, float, Array, float]:
    """Return the move, its predicted gain, the largest fraction of a slack that it uses,
    ``shares @ E``, which is the first-order fall of the shares, and E's sum of squares.

    The move is 2 x K x K: E, and a second-order correction C. Along ``t E + t^2 C``, the shares
    that are near zero change almost linearly, as they would not along ``t E``.

    duals: each entry's multiplier times its slack, over the barrier weight: 1 on the central path.
    objective_gradient: the K x K derivative in E.
    weight: of the barrier.
    previous: the last K x K move, which the solve tries first.
    steps: the most iterations of conjugate gradients.
    least_leverage: an entry with less enters the matrix only approximately.
    exact_rows: the preconditioner inverts a block of the shares that has at most this many rows.
    """
    size, edges = len(previous), (0, len(factors[0]), len(factors[0]) + len(factors[1]))
    # For the documents and then the terms: entries, their squares, their weights, and a product.
    entries, inverse = np.empty((4, edges[2], size), f32), np.empty((edges[2], size))
    gradients, diagonals = np.empty((2, size, size)), np.empty((2, size, size), f32)
    for side in range(2):
        own = slice(edges[side], edges[side + 1])
        rows, squares, weights = entries[0][own], entries[1][own], entries[2][own]
        _weigh(factors[side], margins[side], duals[side], rows, squares, weights, inverse[own])
        np.dot(inverse[own].T, factors[side], gradients[side])  # float64: its terms nearly cancel
        np.dot(weights.T, squares, diagonals[side])

    work = np.zeros((3, size, size + -size % _LANES), f32)
    rhs, diagonal, rest = work[0], work[1], work[2]  # rest: the diagonal less the Gram matrix's
    matrices = np.empty((2, size, size), f32)  # one for each factor to be multiplied by
    for i in range(size):
        for j in range(size):
            rest[j, i] = diagonals[0, j, i] + diagonals[1, i, j]
            diagonal[j, i] = rest[j, i] + f32(edges[2] + ridge)
            matrices[0, i, j] = matrices[1, j, i] = f32(i != j) / diagonal[j, i]
    _multiply(entries[1], edges, matrices, entries[3])
    selected = _select(entries[3], entries[2], edges[1], f32(least_leverage))
    gram, within, means = _gather(selected, (entries[0], entries[2], inverse), edges, gradients)
    for i in range(size):
        for j in range(size):
            rest[j, i] = max(rest[j, i] - within[j, i] - within[size + i, j], f32(0)) + f32(ridge)
    binding = _add_constraints(constraints, least_leverage, gradients[1], diagonal, rest)
    for i in range(size):
        own_gradient = objective_gradient[i, i] / weight + gradients[1, i, i] - gradients[0, i, i]
        for j in range(size):
            whole = objective_gradient[i, j] / weight + gradients[1, i, j] - gradients[0, j, i]
            rhs[j, i] = whole - own_gradient
        rhs[i, i] = 0

    preconditioner = _approximate_inverse(diagonal, gram, means, exact_rows)
    hessian = gram, rest, constraints, binding
    move, gain = _corrected_move(hessian, preconditioner, rhs, previous, steps)

    norm = 0.0
    for i in range(size):
        for j in range(size):
            matrices[0, i, j], matrices[1, j, i] = move[0, i, j], -move[0, i, j]
            norm += move[0, i, j] ** 2
    falls = entries[3]
    _multiply(entries[0], edges, matrices, falls)
    used, (left, right, slack) = _largest_product(falls, inverse), constraints
    for n in range(len(slack)):
        used = max(used, -_slack_change(left[n], matrices[0], right[n]) / slack[n])
    return move, gain, used, falls[: edges[1]], norm


@part
def _weigh(
    factor: Array,
    margin: float,
    duals: Array,
    rows: Array,
    squares: Array,
    weights: Array,
    inverse: Array,
) -> None:
    """Write each entry and its square in float32, and the barrier's curvature and gradient."""
    for n in range(factor.size):
        entry = factor.flat[n]
        gradient, rounded = 1 / (entry + margin), entry if abs(entry) > NEGLIGIBLE else 0.0
        rows.flat[n], squares.flat[n] = rounded, rounded * rounded
        weights.flat[n], inverse.flat[n] = min(duals.flat[n] * gradient * gradient, 1e30), gradient


@part
def _multiply(stacked: Array, edges: tuple[int, int, int], matrices: Array, out: Array) -> None:
    for side in range(2):
        own = slice(edges[side], edges[side + 1])
        np.dot(stacked[own], matrices[side], out[own])


@part
def _select(variances: Array, weights: Array, documents: int, least: f32) -> tuple[Array, Array]:
    """By block, the rows whose entry has this leverage, were the matrix its diagonal; their count.

    The arguments have the documents' rows and then the terms'.
    """
    size = weights.shape[1]
    chosen = np.empty((2 * size, max(documents, len(weights) - documents) + 1), np.uint32)
    counts = np.zeros(2 * size, np.intp)
    for n in range(len(weights)):
        first = np.uintp(0 if n < documents else size)
        for k in range(size):
            block = first + np.uintp(k)
            chosen[block, np.uintp(counts[block])] = (
                n  # in any case, since a branch would be mispredicted
            )
            counts[block] += variances[n, k] * weights[n, k] >= least
    return chosen, counts


@part
def _gather(
    selected: tuple[Array, Array],
    entries: tuple[Array, Array, Array],
    edges: tuple[int, int, int],
    gradients: Array,
) -> tuple[Gram, Array, Array]:
    """The Gram matrix of the selected entries; by block, its diagonal and its mean row.

    Each block gets one more row, for its other entries: their gradient over the root of their
    number, whose outer product is their curvature in the direction that scales them all.
    """
    (chosen, counts), (factors, weights, inverse), size = selected, entries, gradients.shape[1]
    groups, width = 0, size + -size % _LANES
    for block in range(2 * size):
        groups += counts[block] // _GROUP + 1
    rows, blocks = np.empty((groups * _GROUP, width), f32), np.empty(groups, np.intp)
    sums, n, chunks = np.zeros((2, 2 * size, width), f32), 0, width // _LANES
    squares, means = sums[0], sums[1]
    for block in range(2 * size):
        side, topic, count, weight = block // size, block % size, counts[block], f32(0)
        last = n + count
        _clear(rows, n, n + (count // _GROUP + 1) * _GROUP)
        for k in range(size):
            rows[last, k] = gradients[side, topic, k]
        for place in range(count):
            source, target = chosen[block, place], np.uintp(n + place)
            root = f32(np.sqrt(weights[source, topic]))
            weight, own_gradient = weight + root * root, f32(inverse[source, topic]) / root
            for k in range(size):
                rows[target, k] = root * factors[source, k]
            for chunk in range(chunks):
                row = load(rows, (n + place) * chunks + chunk, _VECTOR)
                at, others = block * chunks + chunk, last * chunks + chunk
                store(squares, at, load(squares, at, _VECTOR) + row * row)
                store(means, at, load(means, at, _VECTOR) + row * root)
                store(rows, others, load(rows, others, _VECTOR) - row * own_gradient)
        left_out = edges[side + 1] - edges[side] - count
        spread, scale = f32(1 / np.sqrt(left_out) if left_out else 0), f32(1 / np.sqrt(weight))
        for k in range(size):
            rows[last, k] *= spread
            squares[block, k] += rows[last, k] * rows[last, k]
            means[block, k] = means[block, k] * scale if count else 0
        for _ in range(count // _GROUP + 1):
            blocks[n // _GROUP] = block
            n += _GROUP
    return (rows, blocks), squares, means


@part
def _add_constraints(
    constraints: Linearised, least: float, gradient: Array, diagonal: Array, rest: Array
) -> Array:
    """Add them to the gradient and the diagonal; return the numbers of those with high leverage."""
    (left, right, slack), size = constraints, len(gradient)
    binding, count = np.empty(len(slack), np.intp), 0
    for n in range(len(slack)):
        leverage = 0.0
        for i in range(size):
            for j in range(size if left[n, i] != 0 else 0):
                gradient[i, j] += left[n, i] / slack[n] * right[n, j]
                square = (left[n, i] / slack[n] * (right[n, j] - right[n, i])) ** 2
                leverage += square / diagonal[j, i]
                diagonal[j, i] += square
        binding[count] = n
        count += leverage >= least
        for i in range(size if leverage < least else 0):
            for j in range(size if left[n, i] != 0 else 0):
                rest[j, i] += (left[n, i] / slack[n] * (right[n, j] - right[n, i])) ** 2
    return binding[:count]


@part
def _approximate_inverse(
    diagonal: Array, gram: Gram, means: Array, exact_rows: int
) -> tuple[Array, Gram]:
    """The inverse of the shares' blocks plus a diagonal, as a diagonal less a Gram matrix.

    A block with many rows is replaced by their mean, since shares are positive and so change alike.
    """
    (rows, blocks), (size, width) = gram, diagonal.shape
    scale = np.zeros_like(diagonal)
    updates = np.empty((size * (exact_rows + _GROUP), width), f32)
    owners, rest = np.empty(len(updates) // _GROUP, np.intp), np.empty(width, f32)
    first, made = 0, 0
    for block in range(size):
        last = first
        while blocks[last] == block:
            last += 1
        exact = (last - first) * _GROUP <= exact_rows
        source, start = (rows, first * _GROUP) if exact else (means, block)
        count, floor = ((last - first) * _GROUP, _LEAST_OWN_EXACT) if exact else (1, LEAST_OWN)
        for k in range(size):
            rest[k] = diagonal[block, k]
        for n in range(count):
            row = source[start + n]
            for k in range(size):
                rest[k] -= row[k] * row[k]
        for k in range(size):
            scale[block, k] = f32(k != block) / max(rest[k], f32(floor) * diagonal[block, k])
        _clear(updates, made + count, made + count + -count % _GROUP)
        for n in range(count):
            _update_inverse(scale, block, updates, made, made + n, source, start + n)
        for _ in range((count + _GROUP - 1) // _GROUP):
            owners[made // _GROUP] = block
            made += _GROUP
        first = last
    return scale, (updates, owners[: made // _GROUP])


@part
def _update_inverse(
    scale: Array, block: int, updates: Array, first: int, new: int, rows: Array, row: int
) -> None:
    """Write ``updates[new]``, which allows for one more row's outer product (Sherman-Morrison).

    So far, the block's inverse is ``scale[block]`` less the Gram matrix of ``updates[first:new]``.
    """
    chunks = scale.shape[1] // _LANES
    for chunk in range(chunks):
        vector = load(rows, row * chunks + chunk, _VECTOR)
        store(updates, new * chunks + chunk, vector * load(scale, block * chunks + chunk, _VECTOR))
    for earlier in range(first, new):
        _subtract(updates, new, earlier, _dot(updates, earlier, rows, row))
    curvature = 1 + max(float(_dot(updates, new, rows, row)), 0.0)
    _subtract(updates, new, new, f32(1 - 1 / np.sqrt(curvature)))


@part
def _corrected_move(
    hessian: Hessian,
    preconditioner: tuple[Array, Gram],
    rhs: Array,
    previous: Array,
    steps: int,
) -> tuple[Array, float]:
    """The Newton move with its second-order correction, and its gain.

    ``inv(I + E)`` is ``I - E + E @ E - ...``. The correction undoes ``E @ E`` in the shares near
    zero, by least squares in the barrier's metric (Nocedal and Wright, section 15.6).
    """
    size, (rows, blocks) = len(previous), hessian[0]
    move, gain, guess = np.zeros((2, size, size)), 0.0, np.zeros_like(rhs)
    for i in range(size):
        for j in range(size):
            guess[j, i] = previous[i, j] if i != j else 0
    for order in range(2):
        solution = _solve(hessian, preconditioner, rhs, guess, order == 0, steps)
        for i in range(size):
            own = 0.0
            for j in range(size):
                move[order, i, j] = solution[j, i]
                own -= solution[j, i]
            move[order, i, i] = own
        if order == 1:
            break
        gain, square, groups = float(_inner(rhs, solution)), np.empty((size, size)), 0
        np.dot(move[0], move[0], square)
        for j in range(size):
            for i in range(size):
                guess[j, i], rhs[j, i] = square[i, j], 0
        while blocks[groups] < size:
            groups += 1
        _add_product((rows, blocks[:groups]), f32(1), guess, rhs)
        for i in range(size):
            rhs[i, i] = 0
        if not _inner(guess, rhs) > _LEAST_CORRECTED:
            break
        steps = _CORRECTION_STEPS
    return move, gain


@part
def _solve(
    hessian: Hessian,
    preconditioner: tuple[Array, Gram],
    rhs: Array,
    guess: Array,
    deflate: bool,
    steps: int,
) -> Array:
    """Conjugate gradients. With ``deflate``, the first direction is the guess.

    Successive moves share their flattest direction, which a short solve would otherwise miss.
    """
    size, width = rhs.shape
    work, scratch = np.zeros((6, size, width), f32), np.zeros((2, 2 * size, width), f32)
    solution, residual, scaled = work[0], work[1], work[2]
    direction, image, guess_image = work[3], work[4], work[5]
    for n in range(rhs.size):
        residual.flat[n] = rhs.flat[n]
    norm, enough = f32(np.inf), f32(-1)
    for step in range(-1 if deflate else 0, steps):
        for n in range(rhs.size):
            scaled.flat[n] = preconditioner[0].flat[n] * residual.flat[n]
        _add_product(preconditioner[1], f32(-1), residual, scaled)
        norm, last = _inner(residual, scaled), norm
        enough = f32(RESIDUAL_DROP) * norm if enough < 0 else enough
        if not norm > (enough if step >= LEAST_STEPS else 1e-8 * enough):
            break
        new, keep, remove = f32(1), norm / last, _inner(guess_image, scaled)
        if step < 0:
            new, remove = f32(0), f32(-1)
        for n in range(rhs.size):
            kept = keep * direction.flat[n] - remove * guess.flat[n]
            direction.flat[n] = new * scaled.flat[n] + kept
        _hessian_product(hessian, scratch, direction, image)
        curvature = _inner(direction, image)
        if step < 0:
            norm, scale = f32(np.inf), f32(1 / curvature if curvature > 1e-30 else 0)
            length = _inner(residual, guess) * scale
            for n in range(rhs.size):
                guess_image.flat[n] = scale * image.flat[n]
        elif curvature > 0:
            length = norm / curvature
        else:
            break
        for n in range(rhs.size):
            solution.flat[n] += length * direction.flat[n]
            residual.flat[n] -= length * image.flat[n]
    return solution


@part
def _hessian_product(hessian: Hessian, scratch: Array, free: Array, out: Array) -> None:
    """The Gauss-Newton matrix times a move's free entries."""
    (gram, rest, (left, right, slack), binding), size = hessian, len(free)
    move, image = scratch[0], scratch[1]  # E's columns, then its rows
    chunks = free.shape[1] // _LANES
    for n in range(free.size):
        move.flat[n], image.flat[n] = free.flat[n], rest.flat[n] * free.flat[n]
    for i in range(size):
        by_row = move[size + i]
        for j in range(size):
            by_row[j] = free[j, i]
    for i in range(size):
        sums = load(move, (size + i) * chunks, _VECTOR)
        for chunk in range(1, chunks):
            sums = sums + load(move, (size + i) * chunks + chunk, _VECTOR)
        move[size + i, i] = move[i, i] = -total(sums)
    _clear(image, size, 2 * size)
    _add_product(gram, f32(1), move, image)
    for n in binding:
        weighted = _slack_change(left[n], move[size:], right[n]) / slack[n] ** 2
        for i in range(size):
            for j in range(size if left[n, i] != 0 else 0):
                image[size + i, j] += weighted * left[n, i] * right[n, j]
    for i in range(size):
        by_row_image = image[size + i]
        own = image[i, i] + by_row_image[i]
        for j in range(size):
            out[j, i] = by_row_image[j] - own
    for n in range(free.size):
        out.flat[n] += image.flat[n]
    for i in range(size):
        out[i, i] = 0


@part
def _add_product(gram: Gram, sign: f32, vectors: Array, out: Array) -> None:
    """Add a Gram matrix times ``vectors``, which has a row for each block."""
    (rows, blocks), chunks = gram, vectors.shape[1] // _LANES
    for group in range(len(blocks)):
        first, own = group * _GROUP * chunks, blocks[group] * chunks
        vector = load(vectors, own, _VECTOR)
        a = b = c = d = vector * f32(0)
        for chunk in range(chunks):
            vector, at = load(vectors, own + chunk, _VECTOR), first + chunk
            a = a + vector * load(rows, at, _VECTOR)
            b = b + vector * load(rows, at + chunks, _VECTOR)
            c = c + vector * load(rows, at + 2 * chunks, _VECTOR)
            d = d + vector * load(rows, at + 3 * chunks, _VECTOR)
        p, q, r, s = sign * total(a), sign * total(b), sign * total(c), sign * total(d)
        for chunk in range(chunks):
            at = first + chunk
            half = load(rows, at, _VECTOR) * p + load(rows, at + chunks, _VECTOR) * q
            other = load(rows, at + 2 * chunks, _VECTOR) * r
            other = other + load(rows, at + 3 * chunks, _VECTOR) * s
            store(out, own + chunk, load(out, own + chunk, _VECTOR) + (half + other))


@part
def _clear(rows: Array, first: int, last: int) -> None:
    for n in range(first * rows.shape[1], last * rows.shape[1]):
        rows.flat[np.uintp(n)] = 0


@part
def _dot(left: Array, i: int, right: Array, j: int) -> f32:
    """``left[i] @ right[j]``."""
    chunks = left.shape[1] // _LANES
    products = load(left, i * chunks, _VECTOR) * load(right, j * chunks, _VECTOR)
    for chunk in range(1, chunks):
        vector = load(left, i * chunks + chunk, _VECTOR)
        products = products + vector * load(right, j * chunks + chunk, _VECTOR)
    return total(products)


@part
def _subtract(rows: Array, i: int, j: int, scale: f32) -> None:
    """``rows[i] -= rows[j] * scale``."""
    chunks = rows.shape[1] // _LANES
    for chunk in range(chunks):
        scaled = load(rows, j * chunks + chunk, _VECTOR) * scale
        store(rows, i * chunks + chunk, load(rows, i * chunks + chunk, _VECTOR) - scaled)


@part
def _slack_change(left: Array, move: Array, right: Array) -> float:
    change = 0.0
    for i in range(len(left)):
        for j in range(len(right) if left[i] != 0 else 0):
            change += left[i] * move[i, j] * right[j]
    return change


@part
def _largest_product(first: Array, second: Array) -> float:
    most = np.zeros(first.shape[1])  # a maximum by column vectorises; a single one does not
    for row in range(len(first)):
        for k in range(len(most)):
            product = first[row, k] * second[row, k]
            most[k] = product if product > most[k] else most[k]
    largest = 0.0
    for k in range(len(most)):
        largest = max(largest, most[k])
    return largest


@part
def _inner(first: Array, second: Array) -> f32:
    inner = f32(0)
    for n in range(first.size):
        inner += first.flat[n] * second.flat[n]
    return inner
