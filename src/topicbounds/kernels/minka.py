"""Learn a Dirichlet prior from counts, whole or expected.

This is the fixed-point iteration of Minka (2000), "Estimating a Dirichlet distribution", equation
55, on the distinct counts as in Wallach (2008), "Structured topic models for language".
"""

import math

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part

NEGLIGIBLE = 1e-9  # an expected count
LEAST, MOST = 1e-4, 1e4  # the estimate runs to zero or infinity for some counts
STEPS = 10
SMALL_COUNTS = 256


def update_alpha(counts: Array, lengths: Array, alpha: Array) -> Array:
    """Move the prior (K) towards the one under which D x K counts, which may be padded, are most
    likely. ``lengths`` are their rows' sums, in any order."""
    return _updated(_tally(counts, len(alpha), len(alpha)), lengths, alpha.copy(), 1)


def update_eta(counts: Array, totals: Array, eta: float) -> float:
    """The same for a symmetric prior on the columns of V x K counts, which have these totals."""
    return float(_updated(_tally(counts, len(totals), 1), totals, np.array([eta]), len(counts))[0])


def _updated(tallied: Array, totals: Array, prior: Array, copies: int) -> Array:
    sums = _tally(totals.astype(np.float32).reshape(-1, 1), 1, 1)
    _fixed_point(tallied, sums, copies, prior, np.empty((2, len(prior))))
    return prior


def _tally(counts: Array, columns: int, groups: int) -> Array:
    out = np.empty((np.count_nonzero(counts), 3))
    return out[: _fill_tally(counts, columns, np.full((groups, SMALL_COUNTS), -1), out)]


@kernel
def _fill_tally(counts: Array, columns: int, seen: Array, out: Array) -> int:
    """Fill rows of ``out`` with the group, value and repeats of counts, and return their number.

    The first ``columns`` are each a group, or all one. A small whole count is listed once for a
    group: ``seen`` (groups x values) has its row, or -1.
    """
    size = 0
    for row in range(len(counts)):
        for column in range(columns):
            count = counts[row, column]
            if count > NEGLIGIBLE:
                group, place = min(column, len(seen) - 1), size
                if count < seen.shape[1] and count == int(count):
                    if seen[group, int(count)] < 0:
                        seen[group, int(count)] = size
                    place = seen[group, int(count)]
                if place == size:
                    out[size, 0], out[size, 1], out[size, 2] = group, count, 0
                    size += 1
                out[place, 2] += 1
    return size


@kernel
def _fixed_point(counts: Array, totals: Array, copies: int, prior: Array, bases: Array) -> None:
    """Update the prior from tallies. A total has so many copies of it, and ``bases`` is room."""
    for _ in range(STEPS):
        concentration = whole = 0.0
        for k in range(len(prior)):
            concentration += copies * prior[k]
            bases[0, k], bases[1, k] = _digamma(prior[k]), 0
        base = _digamma(concentration)
        for i in range(len(totals)):
            whole += totals[i, 2] * (_digamma(totals[i, 1] + concentration) - base)
        for i in range(len(counts)):
            k = int(counts[i, 0])
            bases[1, k] += counts[i, 2] * (_digamma(counts[i, 1] + prior[k]) - bases[0, k])
        for k in range(len(prior)):
            prior[k] = min(max(prior[k] * bases[1, k] / (copies * whole), LEAST), MOST)


@part
def _digamma(x: float) -> float:
    """Eight steps of the recurrence, two at a time, and then the asymptotic series."""
    poles = 0.0
    for _ in range(4):
        poles += (2 * x + 1) / (x * (x + 1))
        x += 2
    r = 1 / (x * x)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    return math.log(x) - 0.5 / x - series - poles
