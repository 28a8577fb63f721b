"""The vector half of the Gibbs sampler, in which each lane of a vector is a token.

A vector holds one topic of many tokens, so nothing is summed across lanes, and one compilation
serves any number of topics. Arrays are flat, and ``array(i)`` below stands for their ith vector.
As in ``simd``, the vectors are portable LLVM ones, and caches miss changes to this file.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from topicbounds.kernels.simd import CACHE_LINE, broadcast, call, fetch, loop, shuffle

LANES = 16
BLANK = 2**16 - 1  # the topic of a lane without a token
AHEAD = 1  # vectors of tokens whose terms' rows are on their way to the cache
RUN = 8  # topics that are weighed, and compared, together
_PIECE = 16  # bytes of a term's row that are read at a time
_INTEGERS, _FLOATS = (ir.VectorType(kind, LANES) for kind in (cgutils.int32_t, ir.FloatType()))
_index = cgutils.intp_t


@intrinsic
def fill_uniforms(typing: Any, generator: Any, out: Any, place: Any) -> Any:
    """Fill ``out(place)`` from [0, 1). Each lane of the generator is a xoshiro128+ of four words.

    See Blackman and Vigna (2021), "Scrambled linear pseudorandom number generators".
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        generator, out, place = _unpack(context, builder, signature, values)
        a, b, c, d = (_load(builder, generator, _index(word)) for word in range(4))
        bits = builder.sitofp(builder.lshr(builder.add(a, d), _INTEGERS(8)), _FLOATS)
        _store(builder, out, place, builder.fmul(bits, _FLOATS(2.0**-24)))
        c, d = builder.xor(c, a), builder.xor(d, b)
        turned = builder.or_(builder.shl(d, _INTEGERS(11)), builder.lshr(d, _INTEGERS(21)))
        words = builder.xor(a, d), builder.xor(b, c), builder.xor(c, builder.shl(b, _INTEGERS(9)))
        for place, word in enumerate((*words, turned)):
            _store(builder, generator, _index(place), word)

    return types.void(generator, out, types.intp), emit


@intrinsic
def accumulate(
    typing: Any,
    rows: Any,
    assigned: Any,
    place: Any,
    document_counts: Any,
    block: Any,
    weights: Any,
    scales: Any,
    priors: Any,
    eta: Any,
    n_topics: Any,
    sums: Any,
) -> Any:
    """Fill ``sums(k)`` with the running sums of the topics' weights, for the tokens at ``place``.

    With the token taken out of both counts, topic k has
    ``(document_counts(block + k) * scales[k] + priors[k]) * (weights[rows(place) + k] + eta)``.
    """
    step = 8 * _PIECE // weights.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = _unpack(context, builder, signature, values)
        rows, assigned, place, counts, block, weights, *factors, eta, size, sums = arguments
        rows = builder.gep(rows, [builder.mul(place, _index(LANES))])
        multiply_add = partial(call, builder, f"llvm.fmuladd.v{LANES}f32")
        old = cgutils.alloca_once_value(builder, _load(builder, assigned, place))
        total = cgutils.alloca_once_value(builder, _FLOATS(0.0))
        done = builder.append_basic_block()
        with cgutils.for_range_slice(builder, _index(0), size, _index(step)) as (first, piece):
            _fetch_ahead(builder, weights, rows, piece, step)
            for j, column in enumerate(_columns(builder, builder.gep(weights, [first]), rows)):
                k = builder.add(first, _index(j))
                if j == RUN // 2:
                    with builder.if_then(builder.icmp_signed(">=", k, size)):
                        builder.branch(done)
                own = builder.icmp_signed("==", builder.load(old), _INTEGERS(j))
                in_document, in_term = (
                    builder.sitofp(builder.add(count, builder.sext(own, _INTEGERS)), _FLOATS)
                    for count in (_load(builder, counts, builder.add(block, k)), column)
                )
                numbers = *(builder.load(builder.gep(each, [k])) for each in factors), eta
                scale, prior, smoothing = (broadcast(builder, each, LANES) for each in numbers)
                share = multiply_add(in_document, scale, prior)
                running = multiply_add(share, builder.fadd(in_term, smoothing), builder.load(total))
                builder.store(running, total)
                _store(builder, sums, k, running)
            builder.store(builder.sub(builder.load(old), _INTEGERS(step)), old)
        builder.branch(done)
        builder.position_at_end(done)

    kinds = rows, assigned, types.intp, document_counts, types.intp, weights, scales, priors
    return types.void(*kinds, types.float32, types.intp, sums), emit


@intrinsic
def choose(typing: Any, sums: Any, n_topics: Any, uniforms: Any, out: Any, place: Any) -> Any:
    """Fill ``out(place)`` with the topics at which the sums pass ``uniforms(0)`` times the last.

    The sums after the last, to the end of its run, may not be smaller than it.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, size, uniforms, out, place = _unpack(context, builder, signature, values)
        sum_at = partial(_load, builder, sums)
        whole = sum_at(builder.sub(size, _index(1)))
        target = builder.fmul(_load(builder, uniforms, _index(0)), whole)
        topic = cgutils.alloca_once_value(builder, _INTEGERS(0))
        with loop(builder, size, RUN) as first:
            for k in range(RUN):
                passed = builder.fcmp_ordered("<=", sum_at(builder.add(first, _index(k))), target)
                step = builder.zext(passed, _INTEGERS)
                builder.store(builder.add(builder.load(topic), step), topic)
        _store(builder, out, place, builder.load(topic))

    return types.void(sums, types.intp, uniforms, out, types.intp), emit


@intrinsic
def unsettled(
    typing: Any, assigned: Any, place: Any, proposed: Any, tests: Any, slot: Any, doubt: Any
) -> Any:
    """A bit for each token of ``assigned(place)`` that is not ``proposed(slot)``, or whose
    ``tests(slot)`` is below ``doubt``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assigned, place, proposed, tests, slot, doubt = _unpack(context, builder, signature, values)
        old, doubt = _load(builder, assigned, place), broadcast(builder, doubt, LANES)
        changed = builder.icmp_signed("!=", _load(builder, proposed, slot), old)
        either = builder.or_(changed, builder.fcmp_ordered("<", _load(builder, tests, slot), doubt))
        tokens = builder.and_(either, builder.icmp_signed("!=", old, _INTEGERS(BLANK)))
        return builder.zext(builder.bitcast(tokens, ir.IntType(LANES)), _index)

    return types.uintp(assigned, types.intp, proposed, tests, types.intp, types.float32), emit


def _unpack(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """The arguments, with each array as its address."""
    for kind, value in zip(signature.args, values, strict=True):
        is_array = isinstance(kind, types.Array)
        yield context.make_array(kind)(context, builder, value).data if is_array else value


def _address(builder: Any, array: Any, place: Any) -> Any:
    vector = ir.VectorType(array.type.pointee, LANES)
    return builder.gep(builder.bitcast(array, vector.as_pointer()), [place])


def _load(builder: Any, array: Any, place: Any) -> Any:
    vector = builder.load(_address(builder, array, place), align=2)
    return vector if vector.type in (_INTEGERS, _FLOATS) else builder.zext(vector, _INTEGERS)


def _store(builder: Any, array: Any, place: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, place), align=4)


def _row(builder: Any, table: Any, rows: Any, lane: Any) -> Any:
    return builder.gep(table, [builder.zext(builder.load(builder.gep(rows, [lane])), _index)])


def _fetch_ahead(builder: Any, table: Any, rows: Any, piece: Any, step: int) -> None:
    """Ask for a cache line of some later tokens' rows. Each piece of a line has its share."""
    share, turn = LANES * _PIECE // CACHE_LINE, builder.urem(piece, _index(CACHE_LINE // _PIECE))
    line = builder.gep(table, [builder.mul(builder.sub(piece, turn), _index(step))])
    rows = builder.gep(rows, [builder.mul(turn, _index(share))])
    for lane in range(share):
        fetch(builder, _row(builder, line, rows, _index(AHEAD * LANES + lane)))


def _columns(builder: Any, table: Any, rows: Any) -> Iterator[Any]:
    """The first piece of each lane's row, transposed: a vector for each count in it."""
    # Hiding where the address came from stops LLVM adding its parts again for every lane.
    table = builder.asm(ir.FunctionType(table.type, [table.type]), "", "=r,0", [table], False)
    pointer = ir.VectorType(cgutils.int32_t, _PIECE // 4).as_pointer()
    addresses = (_row(builder, table, rows, _index(lane)) for lane in range(LANES))
    pieces = [builder.load(builder.bitcast(address, pointer), align=2) for address in addresses]
    joined = []
    for a, b, c, d in (pieces[first::4] for first in range(4)):
        halves = shuffle(builder, a, b, range(8)), shuffle(builder, c, d, range(8))
        joined.append(shuffle(builder, *halves, range(LANES)))

    def mixed(left: Any, right: Any, *pattern: int) -> Any:
        """The same words of every piece, which is the cheapest kind of shuffle."""
        return shuffle(builder, left, right, [i + at for i in range(0, LANES, 4) for at in pattern])

    for half in (0, 2):
        pattern = half, LANES + half, half + 1, LANES + half + 1
        pairs = mixed(*joined[:2], *pattern), mixed(*joined[2:], *pattern)
        for at in (0, 2):
            words = mixed(*pairs, at, at + 1, LANES + at, LANES + at + 1)
            if table.type.pointee.width == 16:
                yield builder.and_(words, _INTEGERS(2**16 - 1))
                words = builder.lshr(words, _INTEGERS(16))
            yield words
