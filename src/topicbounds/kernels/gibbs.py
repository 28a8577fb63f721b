"""The inner loops of collapsed Gibbs sampling for LDA.

Given all the other tokens, a token's topic k has weight
``(document count + alpha[k]) (term count + eta) / (total + V eta)``. The counts, their
totals (1 x K) and alpha (1 x K) are in padded rows with a column a topic.
"""

from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import (
    Layout,
    column_at,
    lane_sums,
    lane_targets,
    larger,
    load,
    prefetch,
    store,
)

BATCH = 32  # tokens
f32, u32, u64 = np.float32, np.uint32, np.uint64


@kernel
def resample_in_order(
    documents: Array,
    terms: Array,
    assigned: Array,
    uniforms: Array,
    document_counts: Array,
    term_counts: Array,
    totals: Array,
    alpha: Array,
    eta: np.float32,
    n_topics: int,
    layout: Layout,
) -> None:
    """Draw each token's topic in turn. Each draw has to wait for the one before."""
    smoothing = f32(len(term_counts)) * eta
    row = np.empty_like(alpha)
    store(row, 0, load(alpha, 0, layout))
    factors, prior, sizes = row[0], alpha[0], totals[0]
    for token in range(len(assigned)):
        d, v, old = u32(documents[token]), u32(terms[token]), assigned[token]
        if token == 0 or documents[token] != documents[token - 1]:
            for k in range(n_topics):
                factors[k] = (f32(document_counts[d, k]) + prior[k]) / (f32(sizes[k]) + smoothing)
        document_counts[d, old] -= 1
        term_counts[v, old] -= 1
        sizes[old] -= 1
        factors[old] = (f32(document_counts[d, old]) + prior[old]) / (f32(sizes[old]) + smoothing)
        weights = load(row, 0, layout) * (load(term_counts, v, layout) + eta)
        new = _choose(weights, uniforms[token])
        new = new if new < n_topics else old
        assigned[token] = new
        document_counts[d, new] += 1
        term_counts[v, new] += 1
        sizes[new] += 1
        factors[new] = (f32(document_counts[d, new]) + prior[new]) / (f32(sizes[new]) + smoothing)


@kernel
def resample_in_batches(
    documents: Array,
    terms: Array,
    assigned: Array,
    starts: Array,
    seed: np.uint64,
    document_counts: Array,
    term_counts: Array,
    totals: Array,
    alpha: Array,
    eta: np.float32,
    n_topics: int,
    layout: Layout,
) -> None:
    """The same draws for tokens in batches, in which no document or term comes twice.

    Such tokens affect each other only through the totals, which a batch cannot lower by more than
    its size. So all its topics are proposed at once under those lowest totals, which lets the
    processor overlap the work. Each is then accepted in turn with probability ``lowest / actual``,
    or else drawn afresh. That is rejection sampling, so each draw is exact.
    """
    smoothing, last = f32(len(term_counts)) * eta, u64(n_topics - 1)
    work = np.empty((3, alpha.shape[1]), np.float32)  # the lowest totals; 1 and alpha over them
    proposed = np.empty(BATCH + 1, np.uint32)  # token i's is at i + 1
    uniforms, tests = np.empty(BATCH, np.float32), np.empty(BATCH, np.float32)
    for batch in range(len(starts) - 1):
        first, size = u64(starts[batch]), u64(starts[batch + 1] - starts[batch])
        for each in range(first, first + size):
            document_counts[u32(documents[each]), assigned[each]] -= 1
            term_counts[u32(terms[each]), assigned[each]] -= 1
        for i in range(BATCH):
            uniforms[i], tests[i] = _uniforms(seed, u64(2) * (first + u64(i)))
        store(work, 0, larger(load(totals, 0, layout) - f32(size), f32(0)) + smoothing)
        for k in range(alpha.shape[1]):
            work[1, k] = f32(1) / work[0, k]
        store(work, 2, load(alpha, 0, layout) * load(work, 1, layout))

        # Each turn finishes the token before, so that its search overlaps this token's sums.
        sums, uniform = load(work, 1, layout), f32(0)
        for i in range(size):
            earlier, targets = sums, lane_targets(sums, uniform)
            prefetch(term_counts, terms[min(first + i + size, u64(len(terms) - 1))], layout)
            factors = load(document_counts, documents[first + i], layout) * load(work, 1, layout)
            smoothed = load(term_counts, terms[first + i], layout) + eta
            sums, uniform = lane_sums((factors + load(work, 2, layout)) * smoothed), uniforms[i]
            proposed[i] = min(column_at(earlier, targets), last)
        proposed[size] = min(column_at(sums, lane_targets(sums, uniform)), last)

        for i in range(size):
            token, new = first + i, u64(proposed[i + u64(1)])
            d, v = u32(documents[token]), u32(terms[token])
            totals[0, assigned[token]] -= 1
            if tests[i] * (f32(totals[0, new]) + smoothing) >= work[0, new]:
                factors = load(document_counts, d, layout) + load(alpha, 0, layout)
                weights = factors * (load(term_counts, v, layout) + eta)
                weights = weights / (load(totals, 0, layout) + smoothing)
                new = min(_choose(weights, _uniforms(seed, u64(2) * token + u64(1))[0]), last)
            assigned[token] = new
            document_counts[d, new] += 1
            term_counts[v, new] += 1
            totals[0, new] += 1


@part
def _choose(weights: Any, uniform: np.float32) -> Any:
    sums = lane_sums(weights)
    return column_at(sums, lane_targets(sums, uniform))


@part
def _uniforms(seed: np.uint64, place: np.uint64) -> tuple[np.float32, np.float32]:
    """Two numbers in [0, 1) from this place in SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = seed + place * u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> u64(27)) * u64(0x94D049BB133111EB)
    bits ^= bits >> u64(31)
    high, low = np.int32(bits >> u64(40)), np.int32(bits & u64(2**24 - 1))
    return f32(high) * f32(2**-24), f32(low) * f32(2**-24)


@kernel
def interleave(
    indptr: Array, indices: Array, counts: Array, n_terms: int, documents: Array, terms: Array
) -> Array:
    """Fill in the tokens of CSR counts in batches, and return where each batch starts.

    ``BATCH`` documents are open at a time. Each gives a batch its next token, unless the batch has
    that term already.
    """
    starts = np.empty(len(terms) + 1, np.int32)
    last_batch = np.empty(n_terms, np.int32)
    slots = np.empty((3, BATCH), np.int64)
    open_documents, cells, left = slots[0], slots[1], slots[2]
    last_batch[:], left[:] = -1, 0
    token = batch = unopened = 0
    while token < len(terms):
        starts[batch] = token
        for slot in range(BATCH):
            while left[slot] == 0 and unopened < len(indptr) - 1:
                if indptr[unopened] < indptr[unopened + 1]:
                    open_documents[slot], cells[slot] = unopened, indptr[unopened]
                    left[slot] = counts[cells[slot]]
                unopened += 1
            if left[slot] == 0 or last_batch[indices[cells[slot]]] == batch:
                continue
            documents[token], terms[token] = open_documents[slot], indices[cells[slot]]
            last_batch[terms[token]] = batch
            token += 1
            left[slot] -= 1
            if left[slot] == 0 and cells[slot] + 1 < indptr[open_documents[slot] + 1]:
                cells[slot] += 1
                left[slot] = counts[cells[slot]]
        batch += 1
    starts[batch] = token
    return starts[: batch + 1]


@kernel
def draw_topics(
    documents: Array,
    terms: Array,
    assigned: Array,
    uniforms: Array,
    shares: Array,
    columns: Array,
    n_topics: int,
    layout: Layout,
) -> None:
    """Draw each token's topic with weights ``shares[document] * columns[term]``."""
    for token in range(len(assigned)):
        weights = load(shares, documents[token], layout) * load(columns, terms[token], layout)
        assigned[token] = min(_choose(weights, uniforms[token]), u64(n_topics - 1))


@kernel
def count_topics(rows: Array, assigned: Array, counts: Array) -> None:
    for token in range(len(assigned)):
        counts[rows[token], assigned[token]] += 1
