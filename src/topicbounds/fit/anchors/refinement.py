"""EM for LDA from a good start, and the shares of documents under fixed topics.

The E step is collapsed: a word is assigned without its own weight in its document's or its topic's
counts. In short documents that is more accurate than the mean-field step, and it yields a
leave-one-out likelihood for nothing, which chooses the floor and the number of steps.
"""

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array, normalize_rows
from topicbounds.fit.anchors.blocks import row_blocks
from topicbounds.kernels.anchors_em import assign_words

ETA = 0.01
MOMENTUM = 0.8
WARM_ROUNDS = 2
MOST_ROUNDS = 2_000
MOST_STEPS = 300
LEAST_GAIN = 1e-3  # in two steps, as a share of the lead over plain word frequencies


class Assignment:
    """Each document's expected topic counts, plus alpha."""

    def __init__(self, counts: sparse.csr_array, topics: int, alpha: float) -> None:
        self._counts, self._alpha = counts, alpha
        self._lengths = counts.sum(axis=1, dtype=np.int64)
        self._evidence = np.empty(counts.nnz, np.float32)
        start = (self._lengths / topics + alpha).astype(np.float32)
        self.documents = np.repeat(start[:, None], topics, axis=1)

    def settle(self, topics: Array, rounds: int) -> None:
        """Update the documents under V x K topics that were fitted without them."""
        weights = np.ascontiguousarray(topics, np.float32)
        self._run(weights, np.zeros_like(weights[0]), rounds, weights[:0])

    def step(self, expected: Array) -> Array:
        """Update the documents once, and return the terms' next expected counts (V x K)."""
        weights = expected + ETA
        one_word = (1 / weights.sum(axis=0, dtype=np.float64)).astype(np.float32)
        weights *= one_word
        updated = np.zeros_like(weights)
        self._run(weights, one_word, 1, updated)
        return updated

    def log_likelihood(self) -> float:
        """The mean log probability of a word given the others, in the latest update."""
        totals = self._lengths - 1 + self.documents.shape[1] * self._alpha
        logs = np.log(self._evidence)
        total = np.einsum("i,i", logs, self._counts.data, dtype=np.float64)
        return float((total - self._lengths @ np.log(totals)) / self._lengths.sum())

    def _run(self, topics: Array, one_word: Array, rounds: int, expected: Array) -> None:
        counts, priors = self._counts, (np.float32(self._alpha), np.float32(ETA))
        for rows in row_blocks(counts.shape[0], counts.nnz * len(one_word) * rounds):
            cells = (counts.indptr[rows.start :], counts.indices, counts.data)
            results = (self.documents[rows], expected, self._evidence)
            assign_words(*cells, topics, one_word, *priors, rounds, *results)


def fold_in(counts: sparse.csr_array, topics: Array, alpha: float) -> Array:
    """The shares of documents under K x V topics. Each depends on its own words alone."""
    assignment = Assignment(counts, len(topics), alpha)
    assignment.settle(topics.T, MOST_ROUNDS)
    return normalize_rows(assignment.documents)


def refine(
    counts: sparse.csr_array, expected: Array, anchors: Array, alpha: float, steps: int | None
) -> tuple[Array, Array, int]:
    """The shares, the expected counts and the steps taken. Anchors stay in their own topics.

    Without ``steps``, stop when the leave-one-out likelihood levels off or falls.
    """
    assignment = Assignment(counts, len(anchors), alpha)
    assignment.settle(smoothed_topics(expected, anchors).T, WARM_ROUNDS)
    frequencies = normalize_rows(counts.sum(axis=0, dtype=np.int64) + ETA)
    baseline = frequencies @ np.log(frequencies)
    ahead = expected = expected.astype(np.float32)
    documents, leads = assignment.documents.copy(), []
    for _ in range(steps or MOST_STEPS):
        previous, expected = expected, assignment.step(ahead)
        expected[anchors] = np.diag(expected[anchors].sum(axis=1))
        earlier, documents = documents, assignment.documents
        leads.append(assignment.log_likelihood() - baseline)
        if not steps and len(leads) > 2 and leads[-1] - leads[-3] <= LEAST_GAIN * abs(leads[-1]):
            break
        ahead = _beyond(expected, previous, 0)
        assignment.documents = _beyond(documents, earlier, alpha)
    return normalize_rows(documents), expected, len(leads)


def smoothed_topics(expected: Array, anchors: Array) -> Array:
    """K x V topics from V x K counts, in which only an anchor can have probability zero."""
    weights = expected + ETA
    weights[anchors] = np.diag(weights[anchors].diagonal())
    return normalize_rows(weights.T)


def _beyond(current: Array, previous: Array, prior: float) -> Array:
    """Carry on in the direction of the last step, at most half way to the prior."""
    return np.maximum(current + MOMENTUM * (current - previous), (current + prior) / 2)
