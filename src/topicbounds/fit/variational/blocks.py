"""Counts cut into fixed blocks of documents, and the matrix products that a fit needs of one.

With R = counts / (document_weights @ term_weights.T), a block's document sums are
R @ term_weights and its term sums R.T @ document_weights. Weights times sums are expected counts.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.fit.completion import log_likelihoods
from topicbounds.fit.spans import row_blocks
from topicbounds.kernels.simd import layout_of, padded_width, padded_zeros
from topicbounds.kernels.variational import MOST_UPDATES, add_sums, converge_documents

LARGEST_DENSE = 2**24  # cells
LEAST_DENSITY = 0.25  # above this, BLAS on every cell beats loops over the counted ones
LEAST_CELLS, CELLS_A_TERM = 2**17, 64  # in a block, enough to outweigh its own term sums


class Block:
    """Consecutive documents, with products taken on their counted cells alone."""

    def __init__(self, counts: sparse.csr_array, rows: slice, n_topics: int) -> None:
        self.rows, self._counts, self._n_topics = rows, counts[rows], n_topics
        self.lengths = self._counts.sum(axis=1, dtype=np.float64)
        self.frequencies = self._counts.sum(axis=0, dtype=np.float64)

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        sums = padded_zeros(*document_weights.shape), padded_zeros(*term_weights.shape)
        cells = self._counts.indptr, self._counts.indices, self._counts.data
        add_sums(*cells, document_weights, term_weights, *sums, layout_of(term_weights))
        return sums

    def log_likelihood(self, left: Array, right: Array) -> float:
        """The sum of counts times ``log(left @ right.T)``."""
        return float(log_likelihoods(left, right.T, self._counts).sum())

    def converge(self, parameters: Array, term_weights: Array, alpha: Array) -> None:
        """Update each document's parameters in place until they settle, with the topics fixed."""
        counts, layout = self._counts, layout_of(term_weights)
        for rows in row_blocks(len(parameters), counts.nnz * len(layout) * MOST_UPDATES / 2):
            cells = counts.indptr[rows.start :], counts.indices, counts.data
            converge_documents(*cells, term_weights, alpha, parameters[rows], layout)


class DenseBlock(Block):
    """The same products through BLAS."""

    def __init__(self, counts: sparse.csr_array, rows: slice, n_topics: int) -> None:
        super().__init__(counts, rows, n_topics)
        self._table = self._counts.astype(np.float32).toarray()

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        left, right = document_weights[:, : self._n_topics], term_weights[:, : self._n_topics]
        ratios = left @ right.T
        np.divide(self._table, ratios, out=ratios)
        return ratios @ right, ratios.T @ left

    def log_likelihood(self, left: Array, right: Array) -> float:
        return float(np.vdot(self._table, np.log(left @ right.T)))


def cut_into_blocks(counts: sparse.csr_array, n_topics: int) -> list[Block]:
    """The blocks have about equal numbers of cells, and each takes under a second.

    They depend on the data alone, so sums over them do not depend on the threads.
    """
    documents, terms = counts.shape
    dense = documents * terms <= min(LARGEST_DENSE, counts.nnz / LEAST_DENSITY)
    cells = min(max(LEAST_CELLS, CELLS_A_TERM * terms), 2**30 // padded_width(n_topics))
    marks = np.linspace(0, counts.nnz, math.ceil(counts.nnz / cells) + 1)
    spans = pairwise(np.unique(np.searchsorted(counts.indptr, marks)).tolist())
    return [(DenseBlock if dense else Block)(counts, slice(*span), n_topics) for span in spans]
