"""EM for LDA from a good start, and the shares of documents under fixed topics.

The E step is collapsed: a word is assigned without its own weight in its document's or its topic's
counts. In short documents that is more accurate than the mean-field step, and it yields a
leave-one-out likelihood for nothing, which says when to stop. It is CVB0 of Asuncion, Welling,
Smyth and Teh (2009), "On smoothing and inference for topic models", without their per-word memory.
"""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.fit.spans import row_blocks
from topicbounds.kernels.em import assign_words
from topicbounds.kernels.simd import GROUP, padded, padded_zeros
from topicbounds.kernels.variational import extrapolate

ETA = 0.01
MOMENTUM = 0.8
WARM_ROUNDS = 2
MOST_ROUNDS = 2_000
LEAST_STEPS, MOST_STEPS = 6, 300  # momentum can make the likelihood dip in the first few
LEAST_GAIN = 1e-3  # in two steps, as a share of the likelihood's lead over word frequencies


class Assignment:
    """Each document's expected topic counts plus alpha, in padded rows."""

    def __init__(self, counts: sparse.csr_array, n_topics: int, alpha: Array | float) -> None:
        self._counts, self._n_topics = counts, n_topics
        self._alpha = padded(np.broadcast_to(alpha, (1, n_topics)))
        self._alpha[:, n_topics:] = np.mean(alpha)
        self._concentration = n_topics * np.mean(alpha)
        self._lengths = counts.sum(axis=1, dtype=np.int64)
        self._evidence = np.empty(counts.nnz + GROUP, np.float32)
        self.documents = padded_zeros(len(self._lengths), n_topics)
        np.add(self._lengths[:, None] / n_topics, self._alpha, out=self.documents)

    def shares(self) -> Array:
        return normalize_rows(self.documents[:, : self._n_topics])

    def extrapolate(self, earlier: Array) -> Array:
        """Move the documents on from ``earlier``, which is overwritten. Return where they were."""
        current, self.documents = self.documents, earlier
        extrapolate(current.ravel(), earlier.ravel(), MOMENTUM, float(self._alpha.min()))
        totals = earlier[:, : self._n_topics] @ np.ones(self._n_topics, np.float32)
        earlier *= ((self._lengths + self._concentration) / totals).astype(np.float32)[:, None]
        return current

    def settle(self, topics: Array, rounds: int) -> None:
        """Update the documents under K x V topics that were fitted without them, as far as so many
        plain rounds would. With momentum that takes about half as many."""
        weights = padded(topics.T)
        self._run(weights, np.zeros_like(weights[:1]), min(rounds, rounds // 2 + 2), weights[:0])

    def step(self, expected: Array) -> Array:
        """Update the documents once, and return the terms' next expected counts (V x K)."""
        weights = padded(expected + ETA)
        one_word = padded(1 / weights[:, : self._n_topics].sum(axis=0, dtype=np.float64)[None])
        weights *= one_word
        updated = padded_zeros(*expected.shape)
        self._run(weights, one_word, 1, updated)
        return np.ascontiguousarray(updated[:, : self._n_topics])

    def log_likelihood(self) -> float:
        """The mean log probability of a word given the others, in the latest update."""
        totals = self._lengths - 1 + self._concentration
        total = np.einsum(
            "i,i", np.log(self._evidence[:-GROUP]), self._counts.data, dtype=np.float64
        )
        return float((total - self._lengths @ np.log(totals)) / self._lengths.sum())

    def _run(self, topics: Array, one_word: Array, rounds: int, expected: Array) -> None:
        counts, width = self._counts, topics.shape[1]
        model = topics, self._alpha[0], one_word, np.float32(ETA), expected
        cells = np.diff(counts.indptr).max(initial=0) + 3 * GROUP
        room = (
            *padded_zeros(2, width),
            padded_zeros(GROUP, width),
            np.empty(cells, np.uint32),
            np.empty(cells, np.float32),
        )
        for rows in row_blocks(counts.shape[0], counts.nnz * width * rounds):
            source = counts.indptr[rows.start :], counts.indices, counts.data
            assign_words(*source, model, rounds, self.documents[rows], self._evidence, room)


def fold_in(counts: sparse.csr_array, topics: Array, alpha: Array | float) -> Array:
    """The shares of documents under K x V topics. Each depends on its own words alone."""
    assignment = Assignment(counts, len(topics), alpha)
    assignment.settle(topics, MOST_ROUNDS)
    return assignment.shares()


def refine(
    counts: sparse.csr_array, expected: Array, anchors: Array, alpha: float, steps: int | None
) -> tuple[Array, Array, int]:
    """The shares, topics and steps taken, from V x K counts. Anchors stay in their own topics.

    Without ``steps``, stop when the leave-one-out likelihood levels off or falls.
    """
    assignment = Assignment(counts, len(anchors), alpha)
    assignment.settle(smoothed_topics(expected, anchors), WARM_ROUNDS)
    (frequencies,) = word_frequencies(counts)
    baseline = frequencies @ np.log(frequencies)
    ahead = expected = np.array(expected, np.float32, order="C")
    earlier, leads = padded(assignment.documents), []
    while True:
        ahead, expected = expected, assignment.step(ahead)
        expected[anchors] = np.diag(expected[anchors].sum(axis=1))
        leads.append(assignment.log_likelihood() - baseline)
        level = len(leads) >= LEAST_STEPS and leads[-1] - leads[-3] <= LEAST_GAIN * abs(leads[-1])
        if len(leads) == (steps or MOST_STEPS) or (level and not steps):
            return assignment.shares(), smoothed_topics(expected, anchors), len(leads)
        extrapolate(expected.ravel(), ahead.ravel(), MOMENTUM, 0.0)
        earlier = assignment.extrapolate(earlier)


def smoothed_topics(expected: Array, anchors: Array) -> Array:
    """K x V topics from V x K counts, in which only an anchor can have probability zero."""
    weights = expected + ETA
    weights[anchors] = np.diag(weights[anchors].diagonal())
    return normalize_rows(weights.T)


def word_frequencies(counts: sparse.csr_array) -> Array:
    """The fit with one topic, as a 1 x V matrix."""
    return normalize_rows(counts.sum(axis=0, dtype=np.int64)[None] + ETA)
