"""Counts cut into fixed blocks of documents, and the matrix products that a fit needs of one.

With R = counts / (document_weights @ term_weights.T), a block's document sums are
R @ term_weights and its term sums R.T @ document_weights. Weights times sums are expected counts.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.kernels.variational import add_sums, fill_products

LARGEST_DENSE = 2**24  # cells
LEAST_DENSITY = 0.15  # above this, BLAS on every cell beats loops over the counted ones


class Block:
    """Consecutive documents, with products taken on their counted cells alone."""

    def __init__(self, counts: sparse.csr_array, rows: slice) -> None:
        self.rows = rows
        starts = counts.indptr[rows.start : rows.stop + 1].astype(np.int64)
        self._starts, cells = starts - starts[0], slice(starts[0], starts[-1])
        self._terms = counts.indices[cells].astype(np.int32, copy=False)
        self._counts = counts.data[cells]
        self.lengths = np.add.reduceat(self._counts, self._starts[:-1], dtype=np.float64)
        self.frequencies = np.bincount(self._terms, self._counts, counts.shape[1])

    def sums(
        self, document_weights: Array, term_weights: Array, *, terms: bool
    ) -> tuple[Array, Array]:
        """The document sums and the term sums, which are empty unless ``terms`` is set."""
        sums = np.zeros_like(document_weights), np.zeros_like(term_weights[: None if terms else 0])
        add_sums(self._starts, self._terms, self._counts, document_weights, term_weights, *sums)
        return sums

    def log_likelihood(self, left: Array, right: Array) -> float:
        """The sum of counts times ``log(left @ right.T)``."""
        products = np.empty(len(self._terms))
        fill_products(self._starts, self._terms, left, right, products)
        return float(self._counts @ np.log(products, out=products))


class DenseBlock(Block):
    """The same products through BLAS."""

    def __init__(self, counts: sparse.csr_array, rows: slice) -> None:
        super().__init__(counts, rows)
        self._matrix = counts[rows].astype(np.float32).toarray()

    def sums(
        self, document_weights: Array, term_weights: Array, *, terms: bool
    ) -> tuple[Array, Array]:
        ratios = document_weights @ term_weights.T
        np.divide(self._matrix, ratios, out=ratios)
        return ratios @ term_weights, ratios.T @ document_weights if terms else term_weights[:0]

    def log_likelihood(self, left: Array, right: Array) -> float:
        return float(np.vdot(self._matrix, np.log(left @ right.T)))


def cut_into_blocks(counts: sparse.csr_array, topics: int) -> list[Block]:
    """The blocks depend on the data alone, so sums over them do not depend on the threads."""
    documents, terms = counts.shape
    dense = documents * terms <= min(LARGEST_DENSE, counts.nnz / LEAST_DENSITY)
    # Enough cells to outweigh a block's own term sums, and few enough to take under a second.
    cells = min(max(2**17, 32 * terms), 2**29 // topics)
    marks = np.linspace(0, counts.nnz, math.ceil(counts.nnz / cells) + 1)
    edges = np.unique(np.searchsorted(counts.indptr, marks)).tolist()
    kind = DenseBlock if dense else Block
    return [kind(counts, slice(start, stop)) for start, stop in pairwise(edges)]
