"""Counts cut into fixed blocks of documents, and the matrix products that a fit needs of one.

With R = counts / (document_weights @ term_weights.T), a block's document sums are
R @ term_weights and its term sums R.T @ document_weights. Weights times sums are expected counts.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint
from topicbounds.kernels.simd import layout_of, padded_width, padded_zeros
from topicbounds.kernels.variational import (
    add_sums,
    converge_documents,
    fill_products,
)

LARGEST_DENSE = 2**24  # cells
LEAST_DENSITY = 0.25  # above this, BLAS on every cell beats loops over the counted ones
TILE = 2**16  # document weights that, with their sums, stay in a core's own cache
LOCAL_TOLERANCE = 1e-3  # mean change in a document's parameters, as in Hoffman's algorithm
MOST_LOCAL_UPDATES = 2000


class Block:
    """Consecutive documents, with products taken on their counted cells alone."""

    def __init__(self, counts: sparse.csr_array, rows: slice, n_topics: int) -> None:
        self.rows, self._corpus, self._n_topics = rows, counts, n_topics
        own = counts[rows]
        self.lengths = own.sum(axis=1, dtype=np.float64)
        self.frequencies = own.sum(axis=0, dtype=np.float64)
        self._counts = self._arrange(own)

    def _arrange(self, counts: sparse.csr_array) -> Array:
        """Cells by term within tiles of documents, so that memory is read in order or cached."""
        size = math.ceil(TILE / padded_width(self._n_topics))
        tiles = []
        for first in range(0, counts.shape[0], size):
            tile = counts[first : first + size].tocsc().tocoo()
            tiles.append(np.stack([first + tile.row, tile.col, tile.data], axis=1, dtype=np.int32))
        return np.concatenate(tiles)

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        sums = padded_zeros(*document_weights.shape), padded_zeros(*term_weights.shape)
        add_sums(self._counts, document_weights, term_weights, *sums, layout_of(term_weights))
        return sums

    def log_likelihood(self, left: Array, right: Array) -> float:
        """The sum of counts times ``log(left @ right.T)``."""
        products = np.empty(len(self._counts))
        fill_products(self._counts, left, right, products)
        return float(self._counts[:, 2] @ np.log(products, out=products))

    def converge(self, parameters: Array, term_weights: Array, alpha: Array) -> None:
        """Update each document's parameters in place until they settle, with the topics fixed."""
        own = self._corpus[self.rows]
        starts, terms = own.indptr.astype(np.int64), own.indices.astype(np.int32)
        for first, last in _spans(
            starts, 2**32 // (MOST_LOCAL_UPDATES * padded_width(self._n_topics))
        ):
            checkpoint()
            converge_documents(
                starts[first : last + 1],
                terms,
                own.data,
                term_weights,
                alpha,
                LOCAL_TOLERANCE,
                MOST_LOCAL_UPDATES,
                parameters[first:last],
                layout_of(term_weights),
            )


class DenseBlock(Block):
    """The same products through BLAS."""

    def _arrange(self, counts: sparse.csr_array) -> Array:
        return counts.astype(np.float32).toarray()

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        left, right = document_weights[:, : self._n_topics], term_weights[:, : self._n_topics]
        ratios = left @ right.T
        np.divide(self._counts, ratios, out=ratios)
        return ratios @ right, ratios.T @ left

    def log_likelihood(self, left: Array, right: Array) -> float:
        return float(np.vdot(self._counts, np.log(left @ right.T)))


def cut_into_blocks(counts: sparse.csr_array, n_topics: int) -> list[Block]:
    """The blocks depend on the data alone, so sums over them do not depend on the threads."""
    documents, terms = counts.shape
    dense = documents * terms <= min(LARGEST_DENSE, counts.nnz / LEAST_DENSITY)
    # Enough cells to outweigh a block's own term sums, and few enough to take under a second.
    cells = min(max(2**17, 64 * terms), 2**30 // padded_width(n_topics))
    kind = DenseBlock if dense else Block
    return [kind(counts, slice(*span), n_topics) for span in _spans(counts.indptr, cells)]


def _spans(starts: Array, cells: int) -> list[tuple[int, int]]:
    """Runs of rows with about equal numbers of cells, and not many more than ``cells``."""
    marks = np.linspace(0, starts[-1], math.ceil(starts[-1] / cells) + 1)
    return list(pairwise(np.unique(np.searchsorted(starts, marks)).tolist()))
