"""The exact range, for two topics, of statistics that are quadratic in the shares.

Each topic moves along one line, between the outermost document and the edge of the simplex. The
shares are linear in the inverse of the mixing matrix, whose feasible values form a quadrilateral.
On each of its two triangles, a quadratic is fixed by six values and has at most seven candidates
for an extreme: the corners, one point on each edge and one inside.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization, Witness
from topicbounds.statistics.measure import Measure

_EDGES = ((0, 1), (0, 2), (1, 2))


def corners(target: Factorization) -> Array | None:
    """The corners' inverse mixing matrices in order round the set; None if the rank is one."""
    first, second = target.topics
    places, gaps = target.shares[:, 0], first - second
    if np.ptp(places) < 1e-9 or np.abs(gaps).max() < 1e-9:
        return None
    far_first = (second[gaps < 0] / -gaps[gaps < 0]).min()
    far_second = (-second[gaps > 0] / gaps[gaps > 0]).max()
    near_first, near_second = places.max(), places.min()
    ends = [(near_first, near_second), (far_first, near_second)]
    ends += [(far_first, far_second), (near_first, far_second)]
    return np.linalg.inv([[[a, 1 - a], [b, 1 - b]] for a, b in ends])


def solve(
    target: Factorization, inverses: Array, measure: Measure, items: Sequence[int]
) -> Iterator[Witness]:
    """Witnesses of the least and the greatest value of each item."""
    points, values = [], []
    for triangle in inverses[[0, 1, 2]], inverses[[0, 2, 3]]:
        form = _quadratic_form(target, triangle, measure, list(items))
        weights = _candidates(form)
        values.append(np.einsum("nci,nij,ncj->nc", weights, form, weights))
        points.append(np.einsum("nci,ijk->ncjk", weights, triangle))
    value, point = np.hstack(values), np.hstack(points)
    rows = np.arange(len(value))
    chosen = np.vstack([point[rows, value.argmin(axis=1)], point[rows, value.argmax(axis=1)]])
    for inverse in np.unique(chosen, axis=0):
        yield _witness(target, inverse)


def _witness(target: Factorization, inverse: Array) -> Witness:
    return Witness.mixed(target.shares, target.topics, np.linalg.inv(inverse))


def _quadratic_form(
    target: Factorization, triangle: Array, measure: Measure, items: list[int]
) -> Array:
    """For each item, the 3 x 3 matrix F with value ``w @ F @ w`` at barycentric weights w."""

    def at(inverse: Array) -> Array:
        witness = _witness(target, inverse)
        return np.nan_to_num(measure.values(witness.shares, witness.topics)[items])

    form = np.empty((len(items), 3, 3))
    for i in range(3):
        form[:, i, i] = at(triangle[i])
    for i, j in _EDGES:
        middle = at((triangle[i] + triangle[j]) / 2)
        form[:, i, j] = form[:, j, i] = 2 * middle - (form[:, i, i] + form[:, j, j]) / 2
    return form


def _candidates(form: Array) -> Array:
    """Items x 7 x 3 weights. A stationary point outside the triangle is replaced by a corner."""
    weights = np.zeros((len(form), 7, 3))
    weights[:, :3] = np.eye(3)
    relative = form - form[:, :1, :] - form[:, :, :1] + form[:, :1, :1]  # curvature from corner 0
    slope = form[:, 0, 1:] - form[:, :1, 0]
    (a, b), (_, c) = relative[:, 1, 1:].T, relative[:, 2, 1:].T
    with np.errstate(divide="ignore", invalid="ignore"):
        for n, (i, j) in enumerate(_EDGES, start=3):
            bend = form[:, i, i] + form[:, j, j] - 2 * form[:, i, j]
            weights[:, n, j] = (form[:, i, i] - form[:, i, j]) / bend
            weights[:, n, i] = 1 - weights[:, n, j]
        weights[:, 6, 1] = (b * slope[:, 1] - c * slope[:, 0]) / (a * c - b * b)
        weights[:, 6, 2] = (b * slope[:, 0] - a * slope[:, 1]) / (a * c - b * b)
        weights[:, 6, 0] = 1 - weights[:, 6, 1:].sum(axis=1)
    weights[~(weights >= 0).all(axis=2)] = (1, 0, 0)
    return weights
