"""Inference from the ranges at J draws. Arrays are draws x rows, NaN where a row is undefined."""

import math

import numpy as np

from topicbounds.core.arrays import Array


def mean_over_draws(values: Array) -> Array:
    counts = np.isfinite(values).sum(axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def monte_carlo_error(values: Array, groups: Array) -> Array:
    """The standard error of the mean. Draws from one fit are not independent, so it is clustered
    by fit; with a single fit it is conditional on that fit."""
    clusters = groups if len(np.unique(groups)) > 1 else np.arange(len(values))
    centre, defined = mean_over_draws(values), np.isfinite(values)
    squares, present = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for cluster in np.unique(clusters):
        squares += np.nansum(values[clusters == cluster] - centre, axis=0) ** 2
        present += defined[clusters == cluster].any(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(squares * present / (present - 1)) / defined.sum(axis=0)
    return np.where(present > 1, error, np.nan)


def robust_credible_interval(lower: Array, upper: Array, level: float) -> tuple[float, float]:
    """The shortest interval that contains ``ceil(level * J)`` of one row's J ranges."""
    defined = np.isfinite(lower)
    if not defined.any():
        return math.nan, math.nan
    order = np.argsort(lower[defined])
    lower, upper = lower[defined][order], upper[defined][order]
    needed = math.ceil(level * len(lower) - 1e-9)
    candidates = [
        (float(lower[first]), float(np.partition(upper[first:], needed - 1)[needed - 1]))
        for first in range(len(lower) - needed + 1)
    ]
    return min(candidates, key=lambda ends: ends[1] - ends[0])


def share_of_draws(condition: Array, values: Array) -> Array:
    """The share that meets a condition, of the draws at which the values are defined."""
    return mean_over_draws(np.where(np.isfinite(values), condition, np.nan))
