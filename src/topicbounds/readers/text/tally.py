"""Count pairs of numbers, such as a document and a term, in little memory."""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array


def pair_keys(first: Array, second: Array) -> Array:
    """One number for each pair, which is negative if either of them is."""
    return first.astype(np.int64) << 32 | second


class Tally:
    """How often each pair occurs in the batches of keys. Negative keys are passed over."""

    def __init__(self) -> None:
        self._parts = [np.empty((3, 0), np.int32)]  # each has rows, columns and counts
        self._waiting = 0

    def add(self, keys: Array, recurs: bool = True) -> None:
        """Where earlier pairs may recur, adding up now and then keeps one entry for each."""
        distinct, times = np.unique(keys[keys >= 0], return_counts=True)
        self._parts.append(np.array([distinct >> 32, distinct & 0xFFFFFFFF, times], np.int32))
        self._waiting += len(distinct) if recurs else 0
        if self._waiting > self._parts[0].shape[1]:
            total = self.total().tocoo()
            self._parts, self._waiting = [np.array([*total.coords, total.data], np.int32)], 0

    def total(self, shape: tuple[int, int] | None = None) -> sparse.csr_array:
        rows, columns, counts = np.hstack(self._parts)
        shape = shape or (rows.max(initial=0) + 1, columns.max(initial=0) + 1)
        return sparse.csr_array((counts, (rows, columns)), shape)
