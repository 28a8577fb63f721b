"""The inner loops of collapsed Gibbs sampling for LDA.

Given all the other tokens, a token's topic k has weight
``(document count + alpha[k]) (term count + eta) / (total + smoothing)``, where smoothing is V eta.

Every array is flat. ``term_counts`` has a row a term. ``document_counts`` has a block of K vectors
for each ``LANES`` documents, in which each has a lane. A token has the start of its term's row in
``rows`` and its topic in ``assigned``. Tokens come a vector at a time, one from each document of
a block, and ``blocks`` says where that starts. The terms' side of a weight is read from
``weights``, which is ``term_counts`` itself unless the topics are held fixed.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.lanes import BLANK, LANES, accumulate, choose, fill_uniforms, unsettled
from topicbounds.kernels.simd import ONE_VECTOR, WIDTH, larger, largest, load, store

f32, u64 = np.float32, np.uint64
VECTORS = 2  # in a batch
BATCH = VECTORS * LANES
TRIES = 8  # for a document's token whose term is not yet in the batch
_LANES, _ONE = u64(LANES), u64(1)


@kernel
def resample_in_batches(
    blocks: Array,
    rows: Array,
    assigned: Array,
    document_counts: Array,
    term_counts: Array,
    totals: Array,
    weights: Array,
    alpha: Array,
    eta: np.float32,
    smoothing: np.float32,
    n_topics: int,
    generator: Array,
    uniforms: Array,
    sums: Array,
    lowest: Array,
    scales: Array,
    priors: Array,
    tests: Array,
    proposed: Array,
) -> None:
    """Draw the topics of each batch, in which no document or term comes twice.

    Such tokens affect each other only through the totals, which a batch cannot lower by more than
    its size. So all its topics are proposed at once under those lowest totals. Each is then
    accepted in turn with probability ``lowest / actual``, or else drawn afresh. That is rejection
    sampling, so each draw is exact. About half keep their topic beyond doubt, and need no turn.
    The arguments after ``generator`` are room to work in.
    """
    model = document_counts, weights, totals, alpha, eta, smoothing, n_topics
    zeros = load(alpha, 0, ONE_VECTOR) * f32(0)
    for first in range(0, len(blocks), VECTORS):
        most = zeros
        for k in range(len(totals) // WIDTH):
            least = larger(load(totals, k, ONE_VECTOR) - f32(BATCH), zeros) + smoothing
            scale = (zeros + f32(1)) / least
            store(lowest, k, least)
            store(scales, k, scale)
            store(priors, k, scale * load(alpha, k, ONE_VECTOR))
            most = larger(most, scale)
        doubt, turns = f32(2 * BATCH) * largest(most), u64(0)  # no chance of rejection is greater
        for slot in range(VECTORS):
            place, block = first + slot, blocks[first + slot] // _LANES
            fill_uniforms(generator, uniforms, 0)
            fill_uniforms(generator, tests, slot)
            accumulate(
                rows,
                assigned,
                place,
                document_counts,
                block,
                weights,
                scales,
                priors,
                eta,
                n_topics,
                sums,
            )
            choose(sums, n_topics, uniforms, proposed, slot)
            turns |= unsettled(assigned, place, proposed, tests, slot, doubt) << u64(slot * LANES)
        while turns:
            turn = trailing_zeros(turns)
            turns &= turns - _ONE
            token = u64(first) * _LANES + turn
            document, row = blocks[token // _LANES] + turn % _LANES, rows[token]
            old, new = assigned[token], proposed[turn]
            document_counts[document + old * _LANES] -= 1
            term_counts[row + old] -= 1
            totals[old] -= 1
            if tests[turn] < doubt:
                actual = f32(totals[new]) + smoothing
                if tests[turn] * actual < actual - lowest[new]:
                    new = _draw(model, document, row, generator, uniforms)
            assigned[token] = new
            document_counts[document + new * _LANES] += 1
            term_counts[row + new] += 1
            totals[new] += 1


@kernel
def resample_in_order(
    documents: Array,
    rows: Array,
    assigned: Array,
    document_counts: Array,
    term_counts: Array,
    totals: Array,
    weights: Array,
    alpha: Array,
    eta: np.float32,
    smoothing: np.float32,
    n_topics: int,
    generator: Array,
    uniforms: Array,
) -> None:
    """The same draws for tokens that come singly. Each has to wait for the one before."""
    model = document_counts, weights, totals, alpha, eta, smoothing, n_topics
    for token in range(len(documents)):
        document, row, old = u64(documents[token]), rows[token], assigned[token]
        document_counts[document + old * _LANES] -= 1
        term_counts[row + old] -= 1
        totals[old] -= 1
        new = _draw(model, document, row, generator, uniforms)
        assigned[token] = new
        document_counts[document + new * _LANES] += 1
        term_counts[row + new] += 1
        totals[new] += 1


@part
def _draw(model: Any, document: np.uint64, row: np.uint32, generator: Array, work: Array) -> Any:
    """A topic for one token that is in none of the counts."""
    document_counts, weights, totals, alpha, eta, smoothing, n_topics = model
    fill_uniforms(generator, work, 0)
    uniform, running = work[0], f32(0)
    for k in range(u64(n_topics)):
        share = f32(document_counts[document + k * _LANES]) + alpha[k]
        running += share * (f32(weights[row + k]) + eta) / (f32(totals[k]) + smoothing)
        work[k] = running
    passed = 0
    for k in range(u64(n_topics - 1)):
        passed += work[k] <= uniform * running
    return np.uint32(passed)


@kernel
def interleave(
    queue: Array,
    firsts: Array,
    ends: Array,
    seed: np.uint64,
    n_topics: int,
    lanes: int,
    slots: Array,
    last_batch: Array,
    blocks: Array,
    rows: Array,
    assigned: Array,
    document_counts: Array,
    term_counts: Array,
) -> int:
    """Deal the tokens into batches, in random topics, and count them.

    Document d has the terms ``queue[firsts[d] : ends[d]]``. Each slot of a batch deals from the
    same ``lanes`` documents until they are empty: from each, a random token whose term is new to
    the batch. A row of ``slots`` is the first of them, and the tokens that they have left.
    Returns the number of vectors filled, or -1 if there is no room for them all.
    """
    width, left = u64(len(term_counts) // len(last_batch)), len(queue)
    place = unopened = 0
    while left:
        if place + len(slots) > len(blocks):
            return -1
        batch = place
        for slot in range(len(slots)):
            if slots[slot, 1] == 0:
                slots[slot, 0] = unopened
                unopened = min(unopened + lanes, len(ends))
                for d in range(slots[slot, 0], unopened):
                    slots[slot, 1] += ends[d] - firsts[d]
            opened, dealt = u64(slots[slot, 0] if slots[slot, 1] else 0), 0
            block = opened // _LANES * _LANES * u64(n_topics) + opened % _LANES
            blocks[place] = block
            for lane in range(u64(lanes)):
                token, first = u64(place * lanes) + lane, u64(firsts[opened + lane])
                rows[token], assigned[token] = 0, BLANK
                size = u64(ends[opened + lane]) - first
                for _ in range(TRIES if size and slots[slot, 1] else 0):
                    seed = seed * u64(6364136223846793005) + u64(1442695040888963407)  # Knuth's
                    picked = first + ((seed >> u64(32)) * size >> u64(32))
                    term = u64(queue[picked])
                    if last_batch[term] != batch:
                        topic = (seed >> u64(16) & u64(2**24 - 1)) * u64(n_topics) >> u64(24)
                        queue[picked], last_batch[term] = queue[first], batch
                        rows[token], assigned[token] = term * width, topic
                        document_counts[block + lane + topic * _LANES] += 1
                        term_counts[term * width + topic] += 1
                        firsts[opened + lane] += 1
                        dealt += 1
                        break
            slots[slot, 1] -= dealt
            left -= dealt
            place += 1
    return place
