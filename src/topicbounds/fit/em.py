"""EM for LDA from a good start, and the shares of documents under fixed topics.

The E step is collapsed: a word is assigned without its own weight in its document's or its topic's
counts. In short documents that is more accurate than the mean-field step, and it yields a
leave-one-out likelihood for nothing, which says when to stop. It is CVB0 of Asuncion, Welling,
Smyth and Teh (2009), "On smoothing and inference for topic models", without their per-word memory.
"""

from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.parallel import MOST_ENTRIES, row_blocks
from topicbounds.kernels.em import CHUNK, ETA, assign_words, extrapolate
from topicbounds.kernels.products import csr_rows, single_product
from topicbounds.kernels.simd import layout_of, padded, padded_zeros

MOST_ROUNDS = 2_000
COLLINEAR = 1e-8  # of the scaled topics' largest eigenvalue
LEAST_STEPS, MOST_STEPS = 5, 300  # momentum can make the likelihood dip in the first few
LEAST_GAIN = 2.5e-4  # in a step, as a share of the likelihood's lead over word frequencies
JUDGING_CELLS = 400_000  # evenly spaced, on which that likelihood is taken


class Assignment:
    """Each document's expected topic counts plus alpha, in padded rows."""

    def __init__(self, counts: sparse.csr_array, n_topics: int, alpha: Array | float) -> None:
        self._counts, self._n_topics = counts, n_topics
        self.alpha = padded(np.broadcast_to(alpha, (1, n_topics)))
        self.lengths = counts.sum(axis=1, dtype=np.int64)[:, None]
        self.evidence = np.empty(counts.nnz, np.float32)
        self.documents = padded_zeros(len(self.lengths), n_topics)
        np.add(self.lengths / n_topics, alpha, out=self.documents[:, :n_topics])

    def shares(self) -> Array:
        return normalize_rows(self.documents[:, : self._n_topics])

    def step(self, terms: Array) -> Array:
        """Update the documents once, and return the next of the terms' ETA plus expected counts."""
        totals = np.ones(len(terms), np.float32) @ terms
        one_word, updated = padded(1 / totals[None, : self._n_topics]), padded_zeros(*terms.shape)
        updated[:, : self._n_topics] = ETA
        topics = np.multiply(terms, one_word, out=padded_zeros(*terms.shape))
        self.run(topics, 1, (one_word, updated))
        return updated

    def run(self, topics: Array, rounds: int, learning: Any = None) -> None:
        counts, layout = self._counts, layout_of(topics)
        room = padded_zeros(CHUNK + 1, self._n_topics)
        for rows in row_blocks(counts.shape[0], counts.nnz * topics.shape[1] * rounds):
            out = self.documents[rows], self.evidence, room[1:], room[:1]
            assign_words(csr_rows(counts, rows), topics, self.alpha, rounds, out, layout, learning)


def fold_in(
    counts: sparse.csr_array, topics: Array, alpha: Array | float, rounds: int = MOST_ROUNDS
) -> Array:
    """The shares of documents under K x V topics that stay fixed. Each depends on its own words."""
    shares = np.empty((counts.shape[0], len(topics)))
    for rows in row_blocks(len(shares), shares.size, MOST_ENTRIES):
        assignment = Assignment(counts[rows], len(topics), alpha)
        assignment.run(padded(topics.T), rounds // 2 + 2)  # momentum halves the plain rounds
        shares[rows] = assignment.shares()
    return shares


def refine(
    counts: sparse.csr_array, expected: Array, anchors: Array, alpha: float, steps: int | None
) -> tuple[Array, Array, int]:
    """The shares, topics and steps taken, from V x K counts. Anchors stay in their own topics.

    Without ``steps``, stop when the leave-one-out likelihood levels off or falls.
    """
    n_topics, weights = len(anchors), expected + ETA
    own, frequencies = Assignment(counts, n_topics, alpha), normalize_rows(weights.sum(axis=1))
    # Unbiased shares are noisy, but unlike those after a few rounds they do not blur the topics.
    scores = word_scores(normalize_rows(weights.T), weights.sum(axis=1))
    guess = np.maximum(single_product(counts, scores), 1e-6)
    guess *= own.lengths.astype(np.float32) / guess.sum(axis=1, keepdims=True)
    own.documents[:, :n_topics] = guess + alpha
    terms, eta = padded(weights), padded(np.full((1, n_topics), ETA))
    memories, leads = (padded(terms), padded(own.documents)), []
    judged = slice(0, None, 1 + counts.nnz // JUDGING_CELLS)
    words = normalize_rows(counts.data[judged])
    totals = np.average(np.log(own.lengths - 1 + n_topics * alpha), weights=own.lengths)
    baseline = totals + frequencies @ np.log(frequencies)
    while True:
        terms = own.step(terms)
        terms[anchors, :n_topics] = ETA + np.diag((terms[anchors] - eta).sum(axis=1))
        leads.append(np.log(own.evidence[judged]) @ words - baseline)
        level = len(leads) >= LEAST_STEPS and leads[-1] - leads[-2] <= LEAST_GAIN * abs(leads[-1])
        if len(leads) == (steps or MOST_STEPS) or (level and not steps):
            return own.shares(), anchored_topics(terms[:, :n_topics], anchors), len(leads)
        extrapolate(terms, memories[0], eta, layout_of(eta))
        extrapolate(own.documents, memories[1], own.alpha, layout_of(eta))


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


def anchored_topics(weights: Array, anchors: Array) -> Array:
    """K x V topics from V x K weights, in which an anchor has its own topic alone."""
    topics = weights.T.copy()
    topics[:, anchors] = np.diag(weights[anchors].diagonal())
    return normalize_rows(topics)


def word_frequencies(counts: sparse.csr_array) -> Array:
    """The fit with one topic, as a 1 x V matrix."""
    return normalize_rows(counts.sum(axis=0, dtype=np.int64)[None] + ETA)
