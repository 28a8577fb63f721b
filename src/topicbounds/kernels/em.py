"""The collapsed E step. Matrices are float32, in padded rows with a column a topic."""

from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel
from topicbounds.kernels.products import Rows
from topicbounds.kernels.simd import ONE_VECTOR, Layout, larger, load, prefetch, store, total, zeros

f32, u64 = np.float32, np.uint64
ETA = 0.01
CHUNK = 16  # cells at most, whose rows stay in the first cache
SETTLED = 1e-5  # total change in a document's shares
# A word also draws its neighbours to its topic, so leaving it out removes more than its own weight.
# The factor was set by simulation.
INFLUENCE = np.float32(1.1)
MOMENTUM = np.float32(0.5)  # from one round to the next
FROM_RESULT, FROM_START = np.float32(0.8), np.float32(0.5)  # the same in EM, set by simulation


@kernel
def assign_words(
    rows: Rows, topics: Array, alpha: Array, rounds: int, out: Any, layout: Layout, learning: Any
) -> None:
    """Share each word among the topics, leaving its own weight out of both sides' counts.

    ``out`` is what is written. Its ``documents`` hold alpha plus expected counts, and are updated
    up to ``rounds`` times. ``evidence`` gets each cell's leave-one-out probability, times its
    document's total weight. ``weights`` is room for ``CHUNK`` rows, and ``ahead`` for one.
    ``learning`` is None for text that the topics have not seen. Otherwise it is the probability
    that one word adds to each topic, and the matrix to which the terms' counts are added.
    """
    (indptr, indices, counts), (documents, evidence, weights, ahead) = rows, out
    last, vectors = u64(len(indices) - 1), u64(len(layout))
    chunk = u64(CHUNK if len(layout) <= 8 else CHUNK // 2)
    for document in range(len(documents)):
        start, stop = u64(indptr[document]), u64(indptr[document + 1])
        store(ahead, 0, load(documents, document, layout))
        for turn in range(rounds):
            updated = load(alpha, 0, layout)
            for first in range(start, stop, chunk):
                # Three passes, so that no step waits for the sum before it.
                cells, guess = range(first, min(first + chunk, stop)), load(ahead, 0, layout)
                for cell in cells:
                    evidence[cell] = f32(1) / total(load(topics, indices[cell], layout) * guess)
                for cell in cells:
                    prefetch(topics, indices[min(cell + chunk, last)], layout)
                    if learning is not None:
                        prefetch(learning[1], indices[cell], layout)
                    row, scale = u64(indices[cell]) * vectors, evidence[cell]
                    whole = zeros(ONE_VECTOR)
                    for k in range(vectors):  # one at a time, or the registers would run out
                        topic = load(topics, row + k, ONE_VECTOR)
                        current = load(ahead, k, ONE_VECTOR)
                        own = topic * scale * current
                        if learning is not None:
                            word = load(learning[0], k, ONE_VECTOR)
                            topic = larger(topic - own * word, word * f32(ETA))
                        others = larger(current - own * INFLUENCE, load(alpha, k, ONE_VECTOR))
                        store(weights, (cell - first) * vectors + k, topic * others)
                        whole = whole + topic * others
                    evidence[cell] = total(whole)
                for cell in cells:
                    term, scale = indices[cell], f32(counts[cell]) / evidence[cell]
                    assigned = load(weights, cell - first, layout) * scale
                    updated = updated + assigned
                    if learning is not None:
                        store(learning[1], term, load(learning[1], term, layout) + assigned)
            step = updated - load(documents, document, layout)
            gap = updated - load(ahead, 0, layout)
            store(documents, document, updated)
            if total(larger(gap, gap * f32(-1))) < SETTLED * total(updated):
                break
            beyond = updated + step * (MOMENTUM if turn else f32(0))
            store(ahead, 0, larger(beyond, (updated + load(alpha, 0, layout)) * f32(0.5)))


@kernel
def extrapolate(rows: Array, memory: Array, prior: Array, layout: Layout) -> None:
    """Move rows of prior plus counts on, from their last result and their last start.

    ``memory`` is the weighted mean of those two. A row keeps its sum, and a tenth of each count.
    """
    least = load(prior, 0, layout) * f32(0.9)
    for row in range(len(rows)):
        new = load(rows, row, layout)
        beyond = new + (new - load(memory, row, layout)) * (FROM_RESULT + FROM_START)
        ahead = larger(beyond, new * f32(0.1) + least)
        ahead = ahead * (total(new) / total(ahead))
        store(rows, row, ahead)
        store(memory, row, new + (ahead - new) * (FROM_START / (FROM_RESULT + FROM_START)))
