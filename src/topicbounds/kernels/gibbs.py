"""The inner loops of collapsed Gibbs sampling for LDA.

Given all the other tokens, a token's topic k has weight
``(document count + alpha[k]) (term count + eta) / (total + smoothing)``, where smoothing is V eta.

Every array is flat. ``document_counts`` and ``term_counts`` have padded rows. A token has the
starts of its two rows in ``documents`` and ``terms``, and its topic in ``assigned``. Tokens come in
batches, in which no document or term comes twice. The terms' side of a weight is read from
``weights``, which is ``term_counts`` itself unless the topics are held fixed.
"""

from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.choice import STREAMS, choose, fill_uniforms
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import (
    GROUP,
    ONE_VECTOR,
    WIDTH,
    larger,
    largest,
    load,
    prefetch,
    rolled,
    store,
    view,
    zeros,
)

f32, u64 = np.float32, np.uint64
BATCH = 16  # tokens at most, whose rows stay in the first cache
UNIFORMS = 3 * BATCH  # a token needs one to accept a topic, and two to propose it
TRIES = 8  # for a document's token whose term is not yet in the batch
_WIDTH, _GROUP, _BATCH = u64(WIDTH), u64(GROUP), u64(BATCH)


@kernel
def resample(
    starts: Array, tokens: Any, counts: Any, model: Any, generator: Array, room: Any, sweeps: int
) -> None:
    """Draw the topics of the batches between ``starts``, so many times over.

    A batch's tokens affect each other only through the totals. So they are all taken out, and their
    topics are proposed at once under those lowest totals. Each is then accepted in turn with
    probability ``lowest / actual``, or else drawn afresh. That is rejection sampling, so each draw
    is exact.
    """
    (documents, terms, assigned), totals = tokens, counts[-1]
    weights, alpha, eta, smoothing, n_topics = model
    uniforms, scales, priors, sums, lanes, vectors = room
    ones, width = zeros(ONE_VECTOR) + f32(1), u64(len(totals))
    factors = counts[0], weights, scales, priors, eta
    for _ in range(sweeps):
        for batch in range(len(starts) - 1):
            first, size = u64(starts[batch]), u64(starts[batch + 1] - starts[batch])
            _count(tokens, counts, first, first + size, -1)
            for start in range(0, UNIFORMS, STREAMS):
                fill_uniforms(generator, view(uniforms, start))
            most = zeros(ONE_VECTOR)
            for k in range(len(totals) // WIDTH):
                rolled()
                scale = ones / (load(totals, k, ONE_VECTOR) + smoothing)
                store(scales, k, scale)
                store(priors, k, scale * load(alpha, k, ONE_VECTOR))
                most = larger(most, scale)
            doubt = f32(BATCH) * largest(most)  # no chance of rejection is greater
            for turn in range(u64(0), size, _GROUP):
                _accumulate(factors, documents, terms, first + turn, view(sums, turn * width))
            for turn in range(u64(0), size, _GROUP):
                own, draws = view(sums, turn * width), view(uniforms, _BATCH + turn + turn)
                choose(own, draws, view(lanes, turn), view(vectors, turn * _WIDTH), n_topics)
            for turn in range(size):
                token, lane = first + turn, lanes[turn]
                new = vectors[turn * _WIDTH + lane] * _WIDTH + lane
                if uniforms[turn] < doubt:
                    others, added = range(first, first + size), f32(0)
                    for other in others:
                        rolled()
                        added += f32((assigned[other] == new) & (other != token))
                    if uniforms[turn] * (f32(totals[new]) + smoothing + added) < added:
                        new = _draw((tokens, counts, model, generator), token, others, sums)
                assigned[token] = new
            _count(tokens, counts, first, first + size, 1)


@part
def _count(tokens: Any, counts: Any, first: np.uint64, end: np.uint64, change: int) -> None:
    (documents, terms, assigned), (document_counts, term_counts, totals) = tokens, counts
    for token in range(first, end):
        document, term, topic = documents[token], terms[token], assigned[token]
        document_counts[document + topic] += change
        term_counts[term + topic] += change
        totals[topic] += change
        rolled()


@part
def _accumulate(
    factors: Any, documents: Array, terms: Array, first: np.uint64, sums: Array
) -> None:
    """The running sums of a group's weights, over their vectors."""
    document_counts, weights, scales, priors, eta = factors
    d, t = view(documents, first), view(terms, first)
    in_documents, in_terms = (d[0], d[1], d[2], d[3]), (t[0], t[1], t[2], t[3])
    running = zeros(in_terms)
    for k in range(u64(len(scales) // WIDTH)):
        rolled()
        prefetch(view(weights, t[_BATCH + k % _GROUP]), k, ONE_VECTOR)
        shares = load(document_counts, k, in_documents) * load(scales, k, ONE_VECTOR)
        shares = shares + load(priors, k, ONE_VECTOR)
        running = running + shares * (load(weights, k, in_terms) + eta)
        store(sums, k, running)


@part
def _draw(state: Any, token: np.uint64, batch: Any, work: Array) -> Any:
    """A topic for one token of a batch that is in none of the counts."""
    (documents, terms, assigned), (document_counts, _, totals), model, generator = state
    weights, alpha, eta, smoothing, n_topics = model
    fill_uniforms(generator, work)
    uniform, running = work[0], f32(0)
    for k in range(len(totals) // WIDTH):
        store(work, k, load(totals, k, ONE_VECTOR) + smoothing)
    for other in batch:
        work[assigned[other]] += other != token
    for k in range(u64(n_topics)):
        rolled()
        share = f32(document_counts[documents[token] + k]) + alpha[k]
        running += share * (f32(weights[terms[token] + k]) + eta) / work[k]
        work[k] = running
    passed = 0
    for k in range(u64(n_topics - 1)):
        rolled()
        passed += work[k] <= uniform * running
    return u64(passed)


@kernel
def deal(
    queue: Array,
    firsts: Array,
    ends: Array,
    seed: np.uint64,
    n_topics: int,
    slots: Array,
    last_batch: Array,
    starts: Array,
    tokens: Any,
    counts: Any,
) -> int:
    """Deal the tokens into batches, in random topics, and count them. Return the batches' number.

    Document d has the terms ``queue[firsts[d] : ends[d]]``. Each of the ``slots`` deals from one
    document until it is empty: to each batch, a random token whose term is new to it.
    """
    documents, terms, assigned = tokens
    width, unopened, token, batch = u64(len(counts[-1])), len(slots), 0, 0
    while token < len(queue):
        for slot in range(len(slots)):
            if firsts[slots[slot]] == ends[slots[slot]] and unopened < len(ends):
                slots[slot] = unopened
                unopened += 1
            document = u64(slots[slot])
            first, size = u64(firsts[document]), u64(ends[document] - firsts[document])
            for _ in range(TRIES if size else 0):
                seed = seed * u64(6364136223846793005) + u64(1442695040888963407)  # Knuth's
                picked = first + ((seed >> u64(32)) * size >> u64(32))
                term = u64(queue[picked])
                if last_batch[term] != batch:
                    topic = (seed >> u64(16) & u64(2**24 - 1)) * u64(n_topics) >> u64(24)
                    queue[picked], last_batch[term] = queue[first], batch
                    documents[token], terms[token] = document * width, term * width
                    assigned[token] = topic
                    firsts[document] += 1
                    token += 1
                    break
        batch += 1
        starts[batch] = token
    _count(tokens, counts, u64(0), u64(token), 1)
    return batch
