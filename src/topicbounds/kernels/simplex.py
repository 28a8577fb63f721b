"""Least squares on the simplex, for many points at once."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel

MOST_MOVES = 10_000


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
