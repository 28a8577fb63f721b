"""The collapsed E step. Matrices are float32, with a column a topic."""

from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import (
    GROUP,
    ONE_VECTOR,
    WIDTH,
    add_to,
    group,
    larger,
    load,
    prefetch,
    store,
    total,
    totals,
    view,
    zeros,
)

f32, u64 = np.float32, np.uint64
MOMENTUM = np.float32(0.5)
SETTLED = 1e-5  # total change in a document's shares
# A word also draws its neighbours to its topic, so leaving it out removes more than its own weight.
# The factor was set by simulation.
INFLUENCE = np.float32(1.1)
_INFLUENCES, _PACKED = (-INFLUENCE,) * GROUP, (0,) * GROUP
_ONE_ROW, _GROUP = (u64(0),) * GROUP, u64(GROUP)


@kernel
def assign_words(
    indptr: Array,
    indices: Array,
    counts: Array,
    model: Any,
    rounds: int,
    documents: Array,
    evidence: Array,
    room: Any,
) -> None:
    """Update each row of ``documents``, alpha plus expected counts, up to ``rounds`` times.

    ``evidence`` gets each cell's leave-one-out probability, times its document's total weight.
    """
    (ahead, updated, _, starts, amounts), alpha = room, model[1]
    vectors = len(alpha) // WIDTH
    for document in range(len(documents)):
        start, size = indptr[document], indptr[document + 1] - indptr[document]
        # The last group is filled with cells that count nothing, and two more are fetched.
        for cell in range(size + 3 * GROUP):
            starts[u64(cell)] = indices[u64(min(start + cell, len(indices) - 1))] * len(alpha)
            amounts[u64(cell)] = counts[u64(start + cell)] if cell < size else 0
        row = documents[document]
        for k in range(vectors):
            store(ahead, k, load(row, k, ONE_VECTOR))
        for turn in range(rounds):
            for k in range(vectors):
                store(updated, k, load(alpha, k, ONE_VECTOR))
            for first in range(u64(0), u64(size), _GROUP):
                sums = _assign_group(model, room, first)
                if len(model[-1]):
                    own = view(evidence, start + np.intp(first))
                    own[0], own[1], own[2], own[3] = sums
            change = whole = zeros(ONE_VECTOR)
            for k in range(vectors):
                new = load(updated, k, ONE_VECTOR)
                step = new - load(row, k, ONE_VECTOR)
                change, whole = change + larger(step, step * f32(-1)), whole + new
                half_way = (new + load(alpha, k, ONE_VECTOR)) * f32(0.5)
                store(ahead, k, larger(new + step * (MOMENTUM if turn else f32(0)), half_way))
                store(row, k, new)
            if total(change) < SETTLED * total(whole):
                break


@part
def _assign_group(model: Any, room: Any, first: int) -> Any:
    """Share each word among the topics, leaving its own weight out of both sides' counts.

    ``one_word[k]`` is the probability that one word adds to topic k. It and ``expected``, to which
    the terms' counts are added, are empty for text that the topics have not seen.
    """
    (topics, alpha, one_word, eta, expected), (ahead, updated, weights, starts, amounts) = (
        model,
        room,
    )
    rows, vectors = group(starts, first), u64(len(alpha) // WIDTH)
    sums = zeros(rows)
    for k in range(vectors):
        sums = sums + load(topics, k, rows) * load(ahead, k, ONE_VECTOR)
    scales, sums = _ratios(_INFLUENCES, totals(sums)), zeros(rows)
    if len(expected):
        for k in range(vectors):
            topic, word = load(topics, k, rows), load(one_word, k, ONE_VECTOR)
            own = topic * scales * (load(ahead, k, ONE_VECTOR) * word * (f32(1) / INFLUENCE))
            store(weights, k, larger(topic + own, word * eta))
    for k in range(vectors):
        topic, current = load(topics, k, rows), load(ahead, k, ONE_VECTOR)
        others = larger(topic * scales * current + current, load(alpha, k, ONE_VECTOR))
        weight = others * (load(weights, k, _PACKED) if len(expected) else topic)
        store(weights, k, weight)
        sums = sums + weight
    evidence = totals(sums)
    scales = _ratios(group(amounts, first), evidence)
    for k in range(vectors):
        assigned = load(weights, k, _PACKED) * scales
        add_to(updated, k, _ONE_ROW, assigned)
        if len(expected):
            add_to(expected, k, rows, assigned)
    _fetch(topics, group(starts, first + _GROUP + _GROUP), vectors)
    if len(expected):
        _fetch(expected, group(starts, first + _GROUP + _GROUP), vectors)
    return evidence


@part
def _fetch(matrix: Array, rows: Any, vectors: np.uint64) -> None:
    for k in range(u64(0), vectors, u64(2)):
        prefetch(matrix, k, rows)


@part
def _ratios(tops: Any, bottoms: Any) -> Any:
    return tops[0] / bottoms[0], tops[1] / bottoms[1], tops[2] / bottoms[2], tops[3] / bottoms[3]
