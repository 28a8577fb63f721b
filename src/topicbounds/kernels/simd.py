"""A row of a matrix as one float32 value, with arithmetic, for use inside kernels.

Rows are a few vector registers long, and the compiler's own loops over them spend most of their
time on overlap checks and remainders. Here a row is a fixed list of portable LLVM vectors.
The kernels' caches miss changes to this file: after one, delete ``__pycache__``.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from topicbounds.core.arrays import Array

NARROW, WIDE = 8, 16  # lanes in a vector. Sums round differently in each, so a kernel keeps to one.
CACHE_LINE = 64  # bytes
_FLAGS = ("reassoc", "contract", "nsz")
# An entry for each vector in a row, and one for each lane: numba compiles for a tuple's length.
Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]


def padded_width(columns: int, lanes: int = WIDE) -> int:
    return columns + -columns % lanes


def padded_zeros(
    rows: int, columns: int, lanes: int = WIDE, dtype: DTypeLike = np.float32
) -> Array:
    """Zeros that start on a cache line, with extra columns that fill the last vector."""
    size = rows * padded_width(columns, lanes)
    memory = np.zeros(size + CACHE_LINE, dtype)
    skip = -memory.__array_interface__["data"][0] % CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(rows, padded_width(columns, lanes))


def padded(matrix: Array, lanes: int = WIDE) -> Array:
    """A float32 copy in padded rows."""
    copy = padded_zeros(len(matrix), matrix.shape[1], lanes)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def layout_of(matrix: Array, lanes: int = WIDE) -> Layout:
    return (0,) * (matrix.shape[1] // lanes), (0,) * lanes


class _Row(types.Type):
    def __init__(self, vectors: int, lanes: int) -> None:
        self.vectors, self.lanes = vectors, lanes
        super().__init__(f"Row({vectors}, {lanes})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_floats(row.lanes), row.vectors))


def _floats(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def _addresses(context: Any, builder: Any, matrix: Any, values: Any, row: _Row) -> list[Any]:
    data, index = context.make_array(matrix)(context, builder, values[0]).data, values[1]
    vector = ir.VectorType(context.get_data_type(matrix.dtype), row.lanes)
    vectors = builder.bitcast(data, vector.as_pointer())
    first = builder.gep(vectors, [builder.mul(index, index.type(row.vectors))])
    return [builder.gep(first, [index.type(offset)]) for offset in range(row.vectors)]


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(cgutils.int32_t, len(places))(places)
    )


def _broadcast(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(_floats(lanes)(None), number, cgutils.int32_t(0))
    return _shuffle(builder, first, [0] * lanes)


@intrinsic
def load(typing: Any, matrix: Any, index: Any, layout: Any) -> Any:
    """``matrix[index]``, of a C-ordered float32 or integer matrix."""
    row = _Row(*map(len, layout))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, matrix, values, row)
        vectors = [builder.load(address, align=4) for address in addresses]
        if isinstance(matrix.dtype, types.Integer):
            convert = builder.sitofp if matrix.dtype.signed else builder.uitofp
            vectors = [convert(vector, _floats(row.lanes)) for vector in vectors]
        return cgutils.pack_array(builder, vectors)

    return row(matrix, types.intp, layout), emit


@intrinsic
def store(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """``matrix[index] = row``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for place, address in enumerate(_addresses(context, builder, matrix, values, row)):
            builder.store(builder.extract_value(values[2], place), address, align=4)

    return types.void(matrix, types.intp, row), emit


@intrinsic
def prefetch(typing: Any, matrix: Any, index: Any, layout: Any) -> Any:
    """Ask for ``matrix[index]`` to be brought into the cache."""
    row, integer = _Row(*map(len, layout)), cgutils.int32_t

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        step = 8 * CACHE_LINE // (row.lanes * matrix.dtype.bitwidth)
        for address in _addresses(context, builder, matrix, values, row)[::step]:
            pointer = builder.bitcast(address, cgutils.voidptr_t)
            builder.call(fetch, [pointer, integer(0), integer(3), integer(1)])

    return types.void(matrix, types.intp, layout), emit


@intrinsic
def total(typing: Any, row: Any) -> Any:
    """``row.sum()``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = reduce(partial(builder.fadd, flags=_FLAGS), cgutils.unpack_tuple(builder, values[0]))
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), sums.type])
        name = f"llvm.vector.reduce.fadd.v{row.lanes}f32"
        across = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(across, [ir.FloatType()(0), sums], fastmath=_FLAGS)

    return types.float32(row), emit


@intrinsic
def lane_sums(typing: Any, row: Any) -> Any:
    """The running sums of the row's vectors, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(builder, list(accumulate(vectors, builder.fadd)))

    return row(row), emit


@intrinsic
def lane_targets(typing: Any, sums: Any, uniform: Any) -> Any:
    """For each lane of ``lane_sums``, ``uniform`` times the total, less the earlier lanes' sum."""
    lanes = sums.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def shifted(vector: Any, places: int) -> Any:
            # Shuffling in zeros would compile to an instruction that is slow on some processors.
            turned = _shuffle(builder, vector, [(lane - places) % lanes for lane in range(lanes)])
            return builder.fmul(turned, vector.type([float(i >= places) for i in range(lanes)]))

        running = cgutils.unpack_tuple(builder, values[0])[-1]
        for power in range(lanes.bit_length() - 1):
            running = builder.fadd(running, shifted(running, 2**power))
        whole = _shuffle(builder, running, [lanes - 1] * lanes)
        target = builder.fmul(whole, _broadcast(builder, values[1], lanes))
        return cgutils.pack_array(builder, [builder.fsub(target, shifted(running, 1))])

    return _Row(1, lanes)(sums, types.float32), emit


@intrinsic
def column_at(typing: Any, sums: Any, targets: Any) -> Any:
    """The column at which ``lane_sums``, read down each lane in turn, first pass ``lane_targets``.

    So a column is drawn in proportion to its weight, with no branch to mispredict. Once in
    10 million draws, rounding gives a column of zero weight or one past the row.
    """
    vectors, lanes = sums.vectors, sums.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = context.get_value_type(types.uintp)
        target, rank = builder.extract_value(values[1], 0), index(0)
        for vector in cgutils.unpack_tuple(builder, values[0]):
            passed = builder.bitcast(builder.fcmp_ordered("<=", vector, target), ir.IntType(lanes))
            rank = builder.add(rank, builder.ctpop(builder.zext(passed, index)))
        vector, lane = builder.urem(rank, index(vectors)), builder.udiv(rank, index(vectors))
        column = builder.add(builder.mul(vector, index(lanes)), lane)
        return builder.select(builder.icmp_unsigned("<", lane, index(lanes)), column, rank)

    return types.uintp(sums, targets), emit


def larger(row: Any, other: Any) -> Any:
    """``np.maximum(row, other)``. Its code is given below, and only kernels can call it."""


def _define(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Let the function take a row, and then a row or a float32."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Row) else None

    @lower_builtin(function, _Row, _Row)
    def with_row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts, rights = (cgutils.unpack_tuple(builder, value) for value in values)
        return cgutils.pack_array(builder, list(map(partial(instruction, builder), lefts, rights)))

    @lower_builtin(function, _Row, types.float32)
    def with_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _broadcast(builder, values[1], signature.args[0].lanes)
        lefts = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(builder, [instruction(builder, left, right) for left in lefts])


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FLAGS))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
