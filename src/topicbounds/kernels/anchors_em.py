"""The E step that refines an anchor fit. Matrices are float32, with a column a topic."""

import numpy as np

from topicbounds.arrays import Array
from topicbounds.kernels.compiler import kernel

SETTLED = 1e-5  # total change in a document's shares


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
    size = topics.shape[1]
    weights, updated = np.empty(size, np.float32), np.empty(size, np.float32)
    for document in range(len(documents)):
        for _ in range(rounds):
            for k in range(size):
                updated[k] = alpha
            for cell in range(np.uint64(indptr[document]), np.uint64(indptr[document + 1])):
                term = np.uint32(indices[cell])
                total = np.float32(0)
                for k in range(size):
                    total += topics[term, k] * documents[document, k]
                scale, total = np.float32(1) / total, np.float32(0)
                for k in range(size):
                    own = topics[term, k] * documents[document, k] * scale
                    left, least = topics[term, k] - own * one_word[k], eta * one_word[k]
                    right = documents[document, k] - own
                    weight = (left if left > least else least) * (right if right > alpha else alpha)
                    weights[k] = weight
                    total += weight
                evidence[cell] = total
                scale = np.float32(counts[cell]) / total
                for k in range(size):
                    updated[k] += scale * weights[k]
                if len(expected):
                    for k in range(size):
                        expected[term, k] += scale * weights[k]
            excess = 0.0
            for k in range(size):
                excess += abs(updated[k] - documents[document, k]) - SETTLED * updated[k]
                documents[document, k] = updated[k]
            if excess < 0:
                break
