"""The E step that refines an anchor fit. Matrices are float32, with a column a topic."""

import numpy as np

from topicbounds.arrays import Array
from topicbounds.kernels.compiler import kernel, part

SETTLED = 1e-5  # total change in a document's shares
# A word also draws its neighbours to its topic, so leaving it out removes more than its own weight.
# The factor was set by simulation.
INFLUENCE = np.float32(1.1)


@kernel
def assign_words(
    indptr: Array,
    indices: Array,
    counts: Array,
    topics: Array,
    one_word: Array,
    alpha: np.float32,
    eta: np.float32,
    rounds: int,
    documents: Array,
    expected: Array,
    evidence: Array,
) -> None:
    """Share each word among the topics, leaving its own weight out of both sides' counts.

    ``documents`` holds alpha plus expected counts and is updated up to ``rounds`` times.
    ``one_word[k]`` is the probability that one word adds to topic k, or zero for text that the
    topics have not seen. The terms' counts are added to ``expected`` unless it is empty.
    ``evidence`` gets each cell's leave-one-out probability, times its document's total weight.
    """
    size, longest = topics.shape[1], 0
    for document in range(len(documents)):
        longest = max(longest, indptr[document + 1] - indptr[document])
    weights, updated = np.empty((longest, size), np.float32), np.empty(size, np.float32)
    for document in range(len(documents)):
        start, stop, current = indptr[document], indptr[document + 1], documents[document]
        terms, numbers, totals = indices[start:stop], counts[start:stop], evidence[start:stop]
        for _ in range(rounds):
            _weigh(terms, topics, one_word, alpha, eta, current, weights, totals)
            for k in range(size):
                updated[k] = alpha
            for cell in range(len(terms)):
                term, scale = np.uint32(terms[cell]), np.float32(numbers[cell]) / totals[cell]
                if len(expected):
                    for k in range(size):
                        count = scale * weights[cell, k]
                        updated[k] += count
                        expected[term, k] += count
                else:
                    for k in range(size):
                        updated[k] += scale * weights[cell, k]
            excess = 0.0
            for k in range(size):
                excess += abs(updated[k] - current[k]) - SETTLED * updated[k]
                current[k] = updated[k]
            if excess < 0:
                break


@part
def _weigh(
    terms: Array,
    topics: Array,
    one_word: Array,
    alpha: np.float32,
    eta: np.float32,
    document: Array,
    weights: Array,
    totals: Array,
) -> None:
    """Two passes over a document's terms, so that no sum waits for the one before it."""
    for cell in range(len(terms)):
        term, total = np.uint32(terms[cell]), np.float32(0)
        for k in range(len(document)):
            total += topics[term, k] * document[k]
        totals[cell] = np.float32(1) / total
    for cell in range(len(terms)):
        term, scale, total = np.uint32(terms[cell]), totals[cell], np.float32(0)
        for k in range(len(document)):
            own = topics[term, k] * document[k] * scale
            left, least = topics[term, k] - own * one_word[k], eta * one_word[k]
            right = document[k] - INFLUENCE * own
            weight = (left if left > least else least) * (right if right > alpha else alpha)
            weights[cell, k] = weight
            total += weight
        totals[cell] = total
