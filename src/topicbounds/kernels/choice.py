"""Random choices, several at once, for the Gibbs sampler. Arrays are flat.

As in ``simd``, the vectors are portable LLVM ones, and caches miss changes to this file.
"""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from topicbounds.kernels.simd import GROUP, WIDTH, call, loop, shuffle

STREAMS = 16  # of uniforms
_LOW, _HIGH = range(GROUP), range(GROUP, WIDTH)  # a token has a lane in each half
_index, _integers = cgutils.intp_t, partial(ir.VectorType, cgutils.int32_t)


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
