"""Shares whose mean is the true shares at any document length, and the size of their noise.

With word totals p, the scores ``W = (topics / p).T @ inv((topics / p) @ topics.T)`` satisfy
``topics @ W = I``. So a document's mean score, ``t = counts @ W / n``, is unbiased for its shares
under no prior, though entries may be negative. The idea of a linear left inverse is from Arora,
Ge, Koehler, Ma and Moitra (2016), "Provable algorithms for inference in topic models".

Were words independent, the sample covariance of the scores over n would be unbiased for the
covariance of t. But a word that is used once is likely to be used again. So each term also counts
for its repeats beyond those that the document's other words predict, which are zero on average
where there are no bursts.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import row_blocks
from topicbounds.fit.em import word_scores
from topicbounds.kernels.products import on_cells, single_product

_BLOCK = 2**22  # counts converted to floating point at a time
_LARGE = 2**30  # multiplications, beyond which single precision saves seconds


class WordCounts:
    """D x V counts, with the totals that every set of topics needs, or the ``expected`` ones."""

    def __init__(self, counts: sparse.csr_array, expected: Array | None = None) -> None:
        self.counts = counts
        self.lengths = counts.sum(axis=1, dtype=np.int64)
        self.totals = counts.sum(axis=0, dtype=np.int64) if expected is None else expected

    def mean(self, scores: Array, weights: sparse.csr_array | None = None) -> Array:
        """Each document's mean (D x J) of V x J scores; ``weights`` stand in for the counts."""
        large = self.counts.nnz * scores.shape[1] > _LARGE
        shape = len(self.lengths), scores.shape[1]
        # Large ones are kept column by column, as each regression reads one.
        means = np.empty(shape, np.float32, order="F") if large else np.empty(shape)
        for rows, block in _blocks(self.counts if weights is None else weights):
            means[rows] = single_product(block, scores) if large else block @ scores
        means /= self.lengths[:, None]
        return means


class NoisyShares:
    """The D x K ``shares`` under K x V ``topics``. A one-word document's noise is NaN."""

    def __init__(self, words: WordCounts, topics: Array, scores: Array | None = None) -> None:
        self.words, self._topics = words, topics
        self._scores = word_scores(topics, words.totals) if scores is None else scores
        self.shares = words.mean(self._scores)

    def covariances(self, left: Array, right: Array) -> Array:
        """The noise covariance (D x J) of ``shares @ left`` (K x J) with ``shares @ right`` (K)."""
        scores, shares, by_words, by_shares = self._noise
        products = self.words.mean((scores @ left) * (scores @ right)[:, None], self._uses)
        return (
            by_words[:, None] * products - (shares @ left) * (by_shares * (shares @ right))[:, None]
        )

    def summed_covariance(self, weights: Array) -> Array:
        """The weighted sum (K x K) of the documents' noise covariances, without forming them."""
        scores, shares, *factors = self._noise
        by_words, by_shares = (np.where(weights != 0, weights * each, 0) for each in factors)
        uses = (by_words / self.words.lengths) @ self._uses
        return (scores.T * uses) @ scores - (shares.T * by_shares) @ shares

    @cached_property
    def total_variance(self) -> Array:
        """The noise variances of each document's K shares, summed."""
        scores, shares, by_words, by_shares = self._noise
        squares = self.words.mean(np.square(scores).sum(axis=1, keepdims=True), self._uses)[:, 0]
        return by_words * squares - by_shares * np.einsum("dk,dk->d", shares, shares)

    @cached_property
    def burstiness(self) -> Array:
        """For each document, the chance that one of two words repeats the other.

        It is fitted to the corpus as a constant plus a part that falls with length.
        """
        lengths = self.words.lengths.astype(np.float64)
        others = np.maximum(lengths - 1, 1)
        repeats = (self._uses.sum(axis=1) - lengths) / lengths
        columns = np.c_[others, np.ones(len(others))] * (lengths > 1)[:, None]
        return np.minimum(columns @ nnls(columns, repeats)[0] / others, 0.5)

    @cached_property
    def _uses(self) -> sparse.csr_array:
        """The counts, plus each term's excess repeats."""
        counts, lengths, parts = self.words.counts, self.words.lengths, []
        own = np.einsum("vk,kv->v", self._scores, self._topics)  # a word's pull on its own chance
        for rows, block in _blocks(counts):
            by_document = np.multiply(self.shares[rows], lengths[rows, None], order="C")
            predicted, pull = on_cells(block, by_document, self._topics.T), own[block.indices]
            excess = (block.data - 1 - predicted + pull) / np.maximum(1 - pull, 0.5)
            parts.append(block.data * (1 + excess))
        return sparse.csr_array(
            (np.concatenate(parts), counts.indices, counts.indptr), counts.shape
        )

    @cached_property
    def _noise(self) -> tuple[Array, Array, Array, Array]:
        """Scores and shares about the corpus's mean, and the factor on each one's products."""
        centre, lengths = self.shares.mean(axis=0), self.words.lengths
        one, rest = 1 / np.where(lengths > 1, lengths - 1, np.nan), 1 - self.burstiness
        factors = one / rest, (one + self.burstiness) / rest
        return self._scores - centre, self.shares - centre, *factors


def _blocks(counts: sparse.csr_array) -> Iterator[tuple[slice, sparse.csr_array]]:
    whole = slice(0, counts.shape[0])
    for rows in row_blocks(counts.shape[0], counts.nnz, _BLOCK):
        yield rows, counts if rows == whole else counts[rows]
