"""The Gram matrix, which holds the probability that two words of a document are a given pair.

It equals ``topics.T @ R @ topics``, where R is the same probability for pairs of topics (Arora, Ge
and Moitra, 2012, "Learning topic models: going beyond SVD"). Its rows, each divided by its sum,
are points in a simplex whose corners are the anchors. They are taken in its top eigenvectors,
found by subspace iteration (Halko, Martinsson and Tropp, 2011).
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.parallel import row_blocks
from topicbounds.kernels.products import csr_rows, multiply
from topicbounds.kernels.simd import layout_of, padded, padded_width

LARGEST_DENSE_VOCABULARY = 10_000
ITERATIONS = 200
TOLERANCE = 1e-5  # summed over the entries


class Gram:
    """The unbiased estimate ``X.T @ diag(w) @ X - diag(w @ X)``, kept as the counts X.

    A document weighs as much as it has words, and nothing if it has only one.
    """

    def __init__(self, counts: sparse.csr_array) -> None:
        self._counts = counts
        lengths = counts.sum(axis=1, dtype=np.int64)
        paired = np.where(lengths > 1, lengths, 0).astype(np.float64)
        self.tokens = paired.sum()
        self._weights = (lengths > 1) / (np.maximum(lengths - 1, 1) * self.tokens)
        by_term = counts.T @ np.column_stack([self._weights, (lengths > 1) / self.tokens])
        self._diagonal, self.probabilities = by_term.T
        # Scales that give common words about equal noise, without magnifying the rare ones.
        self.balance = (self.probabilities + self.probabilities.mean()) ** -0.5
        holding = partial(np.bincount, minlength=counts.shape[1])
        self.document_frequencies = holding(counts.indices) - holding(counts[lengths == 1].indices)
        self._effective_documents = self.tokens**2 / (paired @ paired)

    def __matmul__(self, matrix: Array) -> Array:
        counts, block = self._counts, padded(matrix)
        product = padded(-self._diagonal[:, None] * matrix)
        for rows in row_blocks(counts.shape[0], counts.nnz * block.shape[1]):
            multiply(csr_rows(counts, rows), block, self._weights[rows], product, layout_of(block))
        return product[:, : matrix.shape[1]]

    def dense(self, terms: Array) -> Array:
        """The rows and columns of these terms."""
        if len(terms) > LARGEST_DENSE_VOCABULARY:
            raise InputError(
                f"The gram method holds a terms x terms matrix and takes at most "
                f"{LARGEST_DENSE_VOCABULARY:,} terms, not {len(terms):,}. Use the low-rank method."
            )
        counts = self._counts[:, terms]
        weighted = sparse.csr_array(counts.T * self._weights)
        matrix = np.empty((len(terms), len(terms)))
        for rows in row_blocks(len(terms), 32.0 * len(terms) ** 2):
            matrix[rows] = (weighted[rows] @ counts).toarray()
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal() - self._diagonal[terms], 0))
        return matrix

    def noise_edge(self) -> float:
        """About the largest eigenvalue that sampling alone gives the balanced Gram matrix.

        This is the Marchenko-Pastur edge, less the mean that the unbiased estimate removes.
        """
        variances = self._diagonal * self.balance**2
        documents = self._effective_documents
        return float(2 * np.sqrt(variances @ variances / documents) + variances.sum() / documents)


class Words:
    """The terms that occur beside another word, those in the most documents first.

    A term's point is its row over its probability. Without ``rows``, it is the Gram matrix's own.
    """

    def __init__(self, gram: Gram, rows: Array | None) -> None:
        frequencies = gram.document_frequencies
        terms = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
        self.gram, self.terms = gram, terms  # their columns in the counts
        self.document_frequencies = frequencies[terms]
        self.probabilities = gram.probabilities[terms]
        self.points = gram.dense(terms) if rows is None else rows[terms]
        self.points /= self.probabilities[:, None]

    def expected_counts(self, mixtures: Array) -> Array:
        """Bayes' rule, unnormalised: every term's count times P(topic | term), as V x K."""
        expected = np.zeros((len(self.gram.probabilities), mixtures.shape[1]))
        expected[self.terms] = self.gram.tokens * self.probabilities[:, None] * mixtures
        return expected

    def reaching(self, floor: int) -> int:
        """How many are in at least this many documents."""
        return int(np.count_nonzero(self.document_frequencies >= floor))

    def rows_of(self, terms: list[int]) -> Array:
        return np.array([np.argmax(self.terms == term) for term in terms], dtype=np.int64)


def spectrum(
    gram: Gram, n_topics: int, rng: np.random.Generator, rough: bool = False
) -> tuple[Array, Array]:
    """The top K eigenvalues of the balanced Gram matrix, and its rows in their eigenvectors.

    Each coordinate is divided by the root of its eigenvalue, which about evens out their noise.
    ``rough`` ones take half the time, and are as good a start for EM.
    """
    scale = gram.balance[:, None]
    columns, iterations = (padded_width(n_topics + 12), 2) if rough else (n_topics + 20, 3)
    image = scale * (gram @ (scale * rng.standard_normal((len(scale), columns))))
    for _ in range(iterations):
        basis = _orthonormal(image)
        image = scale * (gram @ (scale * basis))
    values, vectors = np.linalg.eigh(basis.T @ image)
    values, vectors = values[::-1][:n_topics], vectors[:, ::-1][:, :n_topics]
    sizes = np.maximum(np.abs(values), 1e-6 * values[0])
    return values, image @ (vectors / np.sqrt(sizes)) / scale


def _orthonormal(columns: Array) -> Array:
    """A basis of their span: quickly from their inner products, unless those are singular."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    if values[0] > 1e-8 * values[-1]:
        return columns @ (vectors / np.sqrt(values))
    return qr(columns, mode="economic", check_finite=False)[0]


def topic_cooccurrence(gram: Gram, topics: Array) -> Array:
    """The valid R that brings ``topics.T @ R @ topics`` closest to the balanced Gram matrix.

    Valid means symmetric, non-negative, positive semidefinite and summing to one. The plain least
    squares estimate is seldom so on real text; this is ADMM from it, with a copy for each cone.
    """
    weighted = topics * gram.balance**2
    values, basis = np.linalg.eigh(weighted @ topics.T)
    values = np.maximum(values, 1e-8 * values[-1])
    curvature, penalty = np.outer(values, values), np.median(values) ** 2
    moments = basis.T @ weighted @ (gram @ weighted.T) @ basis
    moments = (moments + moments.T) / 2
    estimate = basis @ (moments / curvature) @ basis.T
    duals = np.zeros((2, *estimate.shape))
    for _ in range(ITERATIONS):
        copies = np.array([_onto_simplex(estimate + duals[0]), _semidefinite(estimate + duals[1])])
        duals += estimate - copies
        pull = basis.T @ (copies - duals).sum(axis=0) @ basis
        estimate = basis @ ((moments + penalty * pull) / (curvature + 2 * penalty)) @ basis.T
        if np.abs(estimate - copies).sum() < TOLERANCE:
            break
    valid = (copies[0] + copies[0].T) / 2
    valid -= min(0, np.linalg.eigvalsh(valid)[0]) * np.eye(len(valid))
    return valid / valid.sum()


def _onto_simplex(matrix: Array) -> Array:
    ranked = np.sort(matrix, axis=None)[::-1]
    shift = ((ranked.cumsum() - 1) / np.arange(1, ranked.size + 1)).max()
    return np.maximum(matrix - shift, 0)


def _semidefinite(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T
