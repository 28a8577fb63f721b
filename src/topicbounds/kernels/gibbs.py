"""The inner loops of collapsed Gibbs sampling for LDA.

Given all the other tokens, a token's topic k has weight
``(document count + alpha[k]) (term count + eta) / (total + smoothing)``, where smoothing is V eta.

Every array is flat. ``document_counts`` and ``term_counts`` have padded rows. A token has the
starts of its two rows in ``documents`` and ``terms``, and its topic in ``assigned``. Tokens come in
batches, in which no document or term comes twice. The terms' side of a weight is read from
``weights``, which is ``term_counts`` itself unless the topics are held fixed.
"""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel, part
from topicbounds.kernels.simd import (
    GROUP,
    ONE_VECTOR,
    WIDTH,
    call,
    larger,
    largest,
    load,
    loop,
    prefetch,
    rolled,
    shuffle,
    store,
    view,
    zeros,
)

f32, u64 = np.float32, np.uint64
BATCH = 16  # tokens at most, whose rows stay in the first cache
UNIFORMS = 3 * BATCH  # a token needs one to accept a topic, and two to propose it
TRIES = 8  # for a document's token whose term is not yet in the batch
_WIDTH, _GROUP, _BATCH = u64(WIDTH), u64(GROUP), u64(BATCH)
STREAMS = 16  # of uniforms
_LOW, _HIGH = range(GROUP), range(GROUP, WIDTH)  # a token has a lane in each half
_index, _integers = cgutils.intp_t, partial(ir.VectorType, cgutils.int32_t)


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
def deal(source: Any, n_topics: int, room: Any, starts: Array, tokens: Any, counts: Any) -> int:
    """Deal the tokens into batches, in random topics, and count them. Return the batches' number.

    Document d has the terms ``queue[firsts[d] : ends[d]]``. Each of the ``slots`` deals from one
    document until it is empty: to each batch, a random token whose term is new to it.
    """
    (queue, firsts, ends, seed), (slots, last_batch) = source, room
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


@intrinsic
def fill_uniforms(typing: Any, generator: Any, out: Any) -> Any:
    """``STREAMS`` numbers from [0, 1). Each column of the generator's four rows is a xoshiro128+.

    See Blackman and Vigna (2021), "Scrambled linear pseudorandom number generators".
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        generator, out = _vectors(context, builder, signature, values, STREAMS, STREAMS)
        rows, bits = [builder.gep(generator, [_index(row)]) for row in range(4)], _integers(STREAMS)
        a, b, c, d = (builder.load(row, align=4) for row in rows)
        whole = builder.sitofp(builder.lshr(builder.add(a, d), bits(8)), out.type.pointee)
        builder.store(builder.fmul(whole, whole.type(2.0**-24)), out, align=4)
        c, d = builder.xor(c, a), builder.xor(d, b)
        turned = builder.or_(builder.shl(d, bits(11)), builder.lshr(d, bits(21)))
        words = builder.xor(a, d), builder.xor(b, c), builder.xor(c, builder.shl(b, bits(9)))
        for word, row in zip((*words, turned), rows, strict=True):
            builder.store(word, row, align=4)

    return types.void(generator, out), emit


@intrinsic
def choose(typing: Any, sums: Any, uniforms: Any, lanes: Any, vectors: Any, n_topics: Any) -> Any:
    """Choose topics for a group from the running sums (vectors x GROUP x WIDTH) of their weights.

    The last sums are the lanes' totals, by which a token's first uniform chooses one of ``lanes``.
    Its second chooses one of ``vectors`` (GROUP x WIDTH) for every lane, so that neither waits.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        size, top = GROUP * WIDTH, builder.sub(values[-1], cgutils.int32_t(1))
        arrays = _vectors(context, builder, signature, values, size, 2 * GROUP, GROUP, size)
        sums, uniforms, lanes, vectors = arrays
        last = builder.zext(builder.udiv(top, top.type(WIDTH)), _index)
        totals = builder.load(builder.gep(sums, [last]), align=4)
        draws = builder.load(uniforms, align=4)
        chosen = _lanes(builder, totals, shuffle(builder, draws, draws, [*_LOW, *_LOW]))
        top = call(builder, "llvm.umin.i32", top, top.type(WIDTH - 1))  # rounding could pass it
        tops = builder.insert_element(chosen, top, _index(0))
        tops = shuffle(builder, tops, tops, [0] * GROUP)
        builder.store(call(builder, f"llvm.umin.v{GROUP}i32", chosen, tops), lanes, align=4)
        targets = builder.fmul(totals, shuffle(builder, draws, draws, sorted([*_HIGH] * WIDTH)))
        # Positive floats order as their bits do, which compare in fewer instructions.
        bounds = builder.add(builder.bitcast(targets, _integers(size)), _integers(size)(1))
        counts = cgutils.alloca_once_value(builder, _integers(size)(0))
        with loop(builder, last, 1) as k:
            running = builder.bitcast(builder.load(builder.gep(sums, [k]), align=4), bounds.type)
            passed = builder.zext(builder.icmp_signed(">", bounds, running), bounds.type)
            builder.store(builder.add(builder.load(counts), passed), counts)
        builder.store(builder.load(counts), vectors, align=4)

    return types.void(sums, uniforms, lanes, vectors, types.int32), emit


def _vectors(context: Any, builder: Any, signature: Any, values: Any, *sizes: int) -> Iterator[Any]:
    """The addresses of the first arguments, as arrays of vectors of these sizes."""
    for kind, value, size in zip(signature.args, values, sizes, strict=False):
        data = context.make_array(kind)(context, builder, value).data
        yield builder.bitcast(data, ir.VectorType(data.type.pointee, size).as_pointer())


def _lanes(builder: Any, totals: Any, draws: Any) -> Any:
    """Where the running sum of each token's vector passes its draw times the whole."""
    mix = partial(shuffle, builder)
    a, b, c, d = (mix(totals, totals, range(WIDTH * j, WIDTH * (j + 1))) for j in range(GROUP))
    columns: list[Any] = []  # transposed within halves, which is the cheapest kind of shuffle
    for ones in (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15):
        for twos in (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15):
            columns.append(mix(mix(a, b, ones), mix(c, d, ones), twos))
    *_, halves = running = list(accumulate(columns, builder.fadd))
    whole = builder.fadd(halves, mix(halves, halves, [*_HIGH, *_LOW]))
    earlier = mix(halves, halves.type(0.0), [WIDTH] * GROUP + [*_LOW])
    targets = builder.fsub(builder.fmul(whole, draws), earlier)
    flags = (builder.fcmp_ordered("<=", each, targets) for each in running)
    passed = reduce(builder.add, (builder.zext(each, _integers(WIDTH)) for each in flags))
    return builder.add(mix(passed, passed, _LOW), mix(passed, passed, _HIGH))
