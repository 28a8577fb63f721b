"""The collapsed E step. Matrices are float32, with a column a topic."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel
from topicbounds.kernels.simd import Layout, larger, load, prefetch, store, total

f32, u64 = np.float32, np.uint64
CHUNK = u64(16)  # cells, whose rows stay in the first cache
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
    prior: Array,
    eta: np.float32,
    rounds: int,
    documents: Array,
    expected: Array,
    evidence: Array,
    weights: Array,
    layout: Layout,
) -> None:
    """Share each word among the topics, leaving its own weight out of both sides' counts.

    ``prior`` is alpha (1 x K). ``documents`` holds it plus expected counts, and is updated up to
    ``rounds`` times.
    ``one_word[0, k]`` is the probability that one word adds to topic k, or zero for text that the
    topics have not seen. The terms' counts are added to ``expected`` unless it is empty.
    ``evidence`` gets each cell's leave-one-out probability, times its document's total weight.
    ``weights`` is room for ``CHUNK`` rows.
    """
    word, alpha = load(one_word, 0, layout), load(prior, 0, layout)
    least, last = word * eta, u64(len(indices) - 1)
    for document in range(len(documents)):
        start, stop = u64(indptr[document]), u64(indptr[document + 1])
        for _ in range(rounds):
            current, updated = load(documents, document, layout), alpha
            in_document, in_topic = current * INFLUENCE, current * word
            for first in range(start, stop, CHUNK):
                # Three passes, so that no step waits for the sum before it.
                cells = range(first, min(first + CHUNK, stop))
                for cell in cells:
                    evidence[cell] = f32(1) / total(load(topics, indices[cell], layout) * current)
                for cell in cells:
                    prefetch(topics, indices[min(cell + CHUNK, last)], layout)
                    if len(expected):
                        prefetch(expected, indices[cell], layout)
                    topic = load(topics, indices[cell], layout)
                    own = topic * evidence[cell]
                    others = larger(current - own * in_document, alpha)
                    weight = larger(topic - own * in_topic, least) * others
                    store(weights, cell - first, weight)
                    evidence[cell] = total(weight)
                for cell in cells:
                    term, scale = indices[cell], f32(counts[cell]) / evidence[cell]
                    assigned = load(weights, cell - first, layout) * scale
                    updated = updated + assigned
                    if len(expected):
                        store(expected, term, load(expected, term, layout) + assigned)
            store(documents, document, updated)
            if total(larger(updated - current, current - updated)) < SETTLED * total(updated):
                break
