"""Words as points. Under the anchor assumption they fill a simplex whose corners are anchors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from topicbounds.arrays import Array
from topicbounds.errors import InputError
from topicbounds.fit.anchors.gram import Gram, balance

EXTRA_COLUMNS = 20
SUBSPACE_ITERATIONS = 3
LARGEST_DENSE_VOCABULARY = 10_000


@dataclass(frozen=True)
class Words:
    """The terms that occur beside another word, those in the most documents first."""

    terms: Array  # their columns in the counts
    document_frequencies: Array
    probabilities: Array
    points: Array  # a row a term

    def reaching(self, floor: int) -> int:
        """How many are in at least this many documents."""
        return int(np.count_nonzero(self.document_frequencies >= floor))

    def rows_of(self, terms: list[int]) -> Array:
        return np.array([np.argmax(self.terms == term) for term in terms], dtype=np.int64)


def spectrum(
    gram: Gram | Array, probabilities: Array, topics: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The top K eigenvalues of the balanced Gram matrix, and its rows in their eigenvectors.

    Each coordinate is divided by the root of its eigenvalue, which about evens out their noise.
    """
    scale = balance(probabilities)[:, None]
    image = scale * (gram @ (scale * rng.standard_normal((len(scale), topics + EXTRA_COLUMNS))))
    for _ in range(SUBSPACE_ITERATIONS):
        basis = qr(image, mode="economic", check_finite=False)[0]
        image = scale * (gram @ (scale * basis))
    values, vectors = np.linalg.eigh(basis.T @ image)
    values, vectors = values[::-1][:topics], vectors[:, ::-1][:, :topics]
    sizes = np.maximum(np.abs(values), 1e-6 * values[0])
    return values, image @ (vectors / np.sqrt(sizes)) / scale


def embed(gram: Gram, rows: Array | None) -> Words:
    """Divide each word's row by its probability. Without ``rows``, use the Gram matrix's own."""
    frequencies = gram.document_frequencies
    terms = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
    if rows is None and len(terms) > LARGEST_DENSE_VOCABULARY:
        raise InputError(
            f"The gram method holds a terms x terms matrix and takes at most "
            f"{LARGEST_DENSE_VOCABULARY:,} terms, not {len(terms):,}. Use the low-rank method."
        )
    points = gram.dense(terms) if rows is None else rows[terms]
    points /= gram.probabilities[terms, None]
    return Words(terms, frequencies[terms], gram.probabilities[terms], points)
