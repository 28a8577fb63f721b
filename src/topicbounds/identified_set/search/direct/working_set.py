"""The rows of a factor that are in the barrier. With many rows, few ever come near zero."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.mixing import lower_ratios

ALL_ROWS_UP_TO = 1_500
_SMALLEST, _LARGEST = 12, 2  # entries of each topic, whose rows are in the first working set
_APPROACHING = 0.6  # a row joins when one step takes its slack below this fraction


def first_rows(factor: Array) -> Array | None:
    """The rows of each topic's smallest and largest entries; None where all are affordable."""
    count, size = factor.shape
    if count <= max(ALL_ROWS_UP_TO, 2 * _SMALLEST * size):
        return None
    ranked = (np.argpartition(column, (_SMALLEST, -_LARGEST - 1)) for column in factor.T)
    return np.unique([np.r_[order[:_SMALLEST], order[-_LARGEST:]] for order in ranked])


def move_all_rows(
    old: Array, matrix: Array, margin: float, working: Array
) -> tuple[Array, Array, float]:
    """``old @ matrix``; the rows outside ``working`` that this brings nearest to zero, a few
    for each topic; and the smallest ratio of a new slack to the old among them."""
    new, ratios, topics = old @ matrix, np.full(len(old), _APPROACHING), np.empty(len(old), np.intp)
    ratios[working] = -np.inf
    lower_ratios(old, new, margin, ratios, topics)
    ratios[working] = _APPROACHING
    rows = np.flatnonzero(ratios < _APPROACHING)
    rows = rows[np.lexsort((ratios[rows], topics[rows]))]
    rank_in_topic = np.arange(len(rows)) - np.searchsorted(topics[rows], topics[rows])
    return new, rows[rank_in_topic < max(8, old.shape[1] // 2)], float(ratios.min())
