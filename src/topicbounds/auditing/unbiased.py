"""Shares whose mean is the true shares at any document length, and the size of their noise.

With word totals p, the scores ``W = (topics / p).T @ inv((topics / p) @ topics.T)`` satisfy
``topics @ W = I``. So a document's mean score, ``t = counts @ W / n``, is unbiased for its shares
under no prior, though entries may be negative. As for any mean, the sample covariance of the
scores over n is unbiased for the covariance of t. The idea of a linear left inverse is from Arora,
Ge, Koehler, Ma and Moitra (2016), "Provable algorithms for inference in topic models".
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from topicbounds.auditing.linear_maps import FixedScale, unmapped
from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint
from topicbounds.kernels.products import single_product
from topicbounds.statistics.per_document import DocumentMeasure, HerfindahlMeasure, ShareMeasure
from topicbounds.statistics.similarity import SimilarityMeasure
from topicbounds.statistics.transforms import MappedMeasure

COLLINEAR = 1e-8  # of the scaled topics' largest eigenvalue
_BLOCK = 2**22  # counts converted to floating point at a time
_LARGE = 2**30  # multiplications, beyond which single precision saves seconds


class Words:
    """D x V counts, with the totals that every set of topics needs."""

    def __init__(self, counts: sparse.csr_array) -> None:
        self.counts = counts
        self.lengths = counts.sum(axis=1, dtype=np.int64)
        self.totals = counts.sum(axis=0, dtype=np.int64)

    def mean(self, scores: Array) -> Array:
        """Each document's mean (D x J) of the V x J scores of its words."""
        size = self.counts.shape[0]
        means, step = np.empty((size, scores.shape[1])), max(1, _BLOCK * size // self.counts.nnz)
        large = self.counts.nnz * scores.shape[1] > _LARGE
        for first in range(0, size, step):
            checkpoint()
            block = self.counts if step >= size else self.counts[first : first + step]
            means[first : first + step] = single_product(block, scores) if large else block @ scores
        means /= self.lengths[:, None]
        return means


class UnbiasedShares:
    """The D x K ``shares`` from V x K word ``scores``. A one-word document's noise is NaN."""

    def __init__(self, words: Words, scores: Array) -> None:
        self.words, self.scores, self.shares = words, scores, words.mean(scores)

    @classmethod
    def under(cls, words: Words, topics: Array) -> "UnbiasedShares":
        return cls(words, word_scores(topics, words.totals))

    def covariances(self, left: Array, right: Array) -> Array:
        """The noise covariance (D x J) of ``shares @ left`` (K x J) with ``shares @ right`` (K)."""
        products = self.words.mean((self.scores @ left) * (self.scores @ right)[:, None])
        products -= (self.shares @ left) * (self.shares @ right)[:, None]
        return products / self._freedom[:, None]

    def summed_covariance(self, weights: Array) -> Array:
        """The weighted sum (K x K) of the documents' noise covariances, without forming them."""
        scaled = np.where(weights != 0, weights / self._freedom, 0)
        uses = (scaled / self.words.lengths) @ self.words.counts
        return (self.scores.T * uses) @ self.scores - (self.shares.T * scaled) @ self.shares

    @cached_property
    def total_variance(self) -> Array:
        """The noise variances of each document's K shares, summed."""
        squares = self.words.mean(np.square(self.scores).sum(axis=1, keepdims=True))[:, 0]
        return (squares - np.einsum("dk,dk->d", self.shares, self.shares)) / self._freedom

    @cached_property
    def _freedom(self) -> Array:
        return np.where(self.words.lengths > 1, self.words.lengths - 1, np.nan)

    def values(self, measure: DocumentMeasure, names: Array) -> Array:
        """Unbiased values (D) of a measure with a ``degree``. ``names`` locates named topics."""
        if isinstance(measure, MappedMeasure | FixedScale):
            return measure.map(self.values(measure.source, names))
        values = measure.values(self.shares, names)
        if isinstance(measure, HerfindahlMeasure):
            return values - self.total_variance
        if isinstance(measure, SimilarityMeasure):  # a document's own noise is in its group's mean
            groups = measure.groups[measure.members]
            noise = self.total_variance[measure.members]
            values[measure.members] -= noise / np.bincount(groups)[groups]
        return values


def degree(measure: DocumentMeasure) -> int | None:
    """The degree of a measure that has an unbiased form. A document needs that many words."""
    measure = unmapped(measure)
    if type(measure) is ShareMeasure:
        return 1
    is_dot = type(measure) is SimilarityMeasure and measure.metric == "dot"
    return 2 if is_dot or type(measure) is HerfindahlMeasure else None


def word_scores(topics: Array, totals: Array) -> Array:
    """V x K scores with ``topics @ scores = I``, least noisy for a document of average words.

    Copies of one topic, such as a model's unused topics, share its scores and disturb no other.
    """
    # A model may give probability to a term that these counts lack; it then counts as half a use.
    weighted = topics / np.maximum(totals, 0.5)
    gram = weighted @ topics.T
    sizes = np.sqrt(gram.diagonal())
    scale = np.outer(sizes, sizes)
    return weighted.T @ (np.linalg.pinv(gram / scale, COLLINEAR, hermitian=True) / scale)
