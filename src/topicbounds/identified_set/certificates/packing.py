"""Bounds from the fact that a column's entries cannot all be at their lowest together.

Each is a packing problem: maximise g x where ``loads @ x <= 1`` and 0 <= x <= 1. Any prices y >= 0
on the rows bound it by sum(y) + sum(max(g - y loads, 0)), which is Lemma 3 of docs/proofs.md.
"""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.intervals import MARGIN

ROWS = 32  # of the factor, kept for each column
ITERATIONS = 12


def allowance(factor: Array) -> Array:
    """For each of a K x n factor's columns: rounding, and what a search leaves below zero."""
    return MARGIN * (factor.max(axis=0) + 0.1)


class Packing:
    """What ``factor @ (top - depths * x) >= 0`` asks of each column of x, which is K x K."""

    def __init__(self, factor: Array, top: Array, depths: Array) -> None:
        """``factor`` is n x K, and the other two are K x K and not negative."""
        room = top.T @ factor.T * (1 + MARGIN) + allowance(factor.T)
        kept = min(ROWS, len(factor))
        rows = np.argpartition(-(depths.T @ factor.T) / room, kept - 1, axis=1)[:, :kept]
        self.depths, self.rows = depths, rows  # K x R: the factor's rows that limit a column most
        self.room = np.take_along_axis(room, rows, axis=1)  # K x R: what they come to at x = 0
        self.loads = factor[rows] * depths.T[:, None] / self.room[..., None]  # K x R x K

    def most(self, weights: Array) -> Array:
        """An upper bound on each entry of ``weights @ (depths * x)``, for weights >= 0 (K x K)."""
        columns = []
        for depths, loads in zip(self.depths.T, self.loads, strict=True):
            gains = weights * depths
            prices = good_prices(gains, loads)
            unpaid = np.maximum(gains - prices @ loads, 0).sum(axis=1)
            columns.append(prices.sum(axis=1) + unpaid + MARGIN * gains.sum(axis=1))
        return np.column_stack(columns)


def good_prices(gains: Array, loads: Array) -> Array:
    """Prices (... x n x R) for each row of ``gains`` (... x n x K), under ``loads`` (... x R x K).

    They rise where demand exceeds supply, and are then scaled by the best common factor.
    """
    totals = gains.sum(axis=-1, keepdims=True) + 1e-100
    gains, supply = gains / totals, loads.swapaxes(-1, -2)
    start = 1 / np.maximum(loads.sum(axis=(-2, -1), keepdims=True), loads.shape[-2])
    prices = start * np.ones((*gains.shape[:-1], loads.shape[-2]))
    for _ in range(ITERATIONS):
        demand = np.square(np.square(np.minimum(gains / (prices @ loads + 1e-30), 1)))
        prices *= np.sqrt(demand @ supply + 1e-6)
    costs = prices @ loads + 1e-30
    order = np.argsort(-gains / costs, axis=-1)
    spent = np.cumsum(np.take_along_axis(costs, order, axis=-1), axis=-1)
    last = (spent < prices.sum(axis=-1, keepdims=True)).sum(axis=-1, keepdims=True)
    marginal = np.take_along_axis(order, np.minimum(last, order.shape[-1] - 1), axis=-1)
    scale = np.take_along_axis(gains / costs, marginal, axis=-1) * (last < order.shape[-1])
    return prices * scale * totals
