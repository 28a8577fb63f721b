"""A row of a matrix as one float32 value, with arithmetic, for use inside kernels.

Rows are a few vector registers long, and the compiler's own loops over them spend most of their
time on overlap checks and remainders. Here a row is a fixed list of portable LLVM vectors.
The kernels' caches miss changes to this file: after one, delete ``__pycache__``.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from topicbounds.core.arrays import Array

WIDTH = 8  # of a vector. It is the same on every processor, since it decides how sums round.
CACHE_LINE = 64  # bytes
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("reassoc", "contract", "nsz")
Layout: TypeAlias = tuple[int, ...]  # an entry for each vector: numba compiles for a tuple's length
GROUP = 4  # rows that are worked on side by side, so that no sum waits for the one before it
STARTS = types.UniTuple(types.uint32, GROUP)
ONE_VECTOR = (0,)  # with this layout, one compilation serves rows of any length


def padded_width(columns: int) -> int:
    return columns + -columns % WIDTH


def padded_zeros(rows: int, columns: int, dtype: DTypeLike = np.float32) -> Array:
    """Zeros that start on a cache line, with extra columns that fill the last vector."""
    size = rows * padded_width(columns)
    memory = np.zeros(size + CACHE_LINE, dtype)
    skip = -memory.__array_interface__["data"][0] % CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(rows, padded_width(columns))


def padded(matrix: Array) -> Array:
    """A float32 copy in padded rows."""
    copy = padded_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def layout_of(matrix: Array) -> Layout:
    return (0,) * (matrix.shape[1] // WIDTH)


class _Row(types.Type):
    def __init__(self, vectors: int) -> None:
        self.vectors = vectors
        super().__init__(f"Row({vectors})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_FLOATS, row.vectors))


def _addresses(context: Any, builder: Any, signature: Any, values: Any, size: int) -> list[Any]:
    """Of the vectors of ``matrix[index]``, or of the indexth vector after each of some starts."""
    builder.function.attributes.alignstack = CACHE_LINE  # or spilt vectors straddle two lines
    matrix, (array, index, last) = signature.args[0], values[:3]
    data = context.make_array(matrix)(context, builder, array).data
    pointer = ir.VectorType(data.type.pointee, WIDTH).as_pointer()
    if signature.args[2] == STARTS:
        offsets = (builder.zext(each, index.type) for each in cgutils.unpack_tuple(builder, last))
        starts = (builder.gep(data, [offset]) for offset in offsets)
        return [builder.gep(builder.bitcast(start, pointer), [index]) for start in starts]
    first = builder.gep(builder.bitcast(data, pointer), [builder.mul(index, index.type(size))])
    return [builder.gep(first, [index.type(offset)]) for offset in range(size)]


def shuffle(builder: Any, left: Any, right: Any, places: Sequence[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(places))(list(places))
    return builder.shuffle_vector(left, right, mask)


def call(builder: Any, name: str, *values: Any, returns: Any = None, flags: Any = ()) -> Any:
    """One of LLVM's own functions, which by default returns the type of its first argument."""
    kind = ir.FunctionType(returns or values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, fastmath=flags)


@contextmanager
def loop(builder: Any, stop: Any, step: int) -> Iterator[Any]:
    """``for index in range(0, stop, step)``, at least once and never unrolled."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(stop.type)
    index.add_incoming(stop.type(0), before)
    yield index
    index.add_incoming(following := builder.add(index, stop.type(step)), builder.block)
    branch = builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    own = builder.module.add_metadata([str(id(branch))])  # LLVM wants a node that names itself
    own.operands = own, hint
    branch.set_metadata("llvm.loop", own)
    builder.position_at_end(after)


@intrinsic
def compile_small(typing: Any) -> Any:
    """Have the calling function compiled for size, with no loop unrolled or vectorised."""
    return types.void(), lambda context, builder, *_: builder.function.attributes.add("optsize")


@intrinsic
def rolled(typing: Any) -> Any:
    """Keep the calling loop from being unrolled, which would leave it short of registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nothing = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], True)
        nothing.attributes.add("convergent")

    return types.void(), emit


@intrinsic
def load(typing: Any, matrix: Any, index: Any, layout: Any) -> Any:
    """``matrix[index]``, of a C-ordered float32 or integer matrix.

    Given a tuple of a group's starts in place of a layout, it is the indexth vector of each row.
    """
    row = _Row(len(layout))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature, values, row.vectors)
        vectors = [builder.load(address, align=4) for address in addresses]
        if isinstance(matrix.dtype, types.Integer):
            convert = builder.sitofp if matrix.dtype.signed else builder.uitofp
            vectors = [convert(vector, _FLOATS) for vector in vectors]
        return cgutils.pack_array(builder, vectors)

    return row(matrix, types.intp, layout), emit


@intrinsic
def zeros(typing: Any, layout: Any) -> Any:
    row = _Row(len(layout))
    return row(layout), lambda context, *_: context.get_value_type(row)(None)


@intrinsic
def store(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """``matrix[index] = row``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for place, address in enumerate(
            _addresses(context, builder, signature, values, row.vectors)
        ):
            builder.store(builder.extract_value(values[2], place), address, align=4)

    return types.void(matrix, types.intp, row), emit


@intrinsic
def prefetch(typing: Any, matrix: Any, index: Any, layout: Any) -> Any:
    """Ask for ``matrix[index]`` to be brought into the cache."""
    row = _Row(len(layout))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        step = 8 * CACHE_LINE // (WIDTH * matrix.dtype.bitwidth)
        for address in _addresses(context, builder, signature, values, row.vectors)[::step]:
            pointer, options = builder.bitcast(address, cgutils.voidptr_t), (0, 3, 1)
            call(
                builder,
                "llvm.prefetch.p0",
                pointer,
                *map(cgutils.int32_t, options),
                returns=ir.VoidType(),
            )

    return types.void(matrix, types.intp, layout), emit


@intrinsic
def view(typing: Any, array: Any, start: Any) -> Any:
    """``array[start:]`` with no checks, and with its length unchanged."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        moved = context.make_array(array)(context, builder, values[0])
        moved.data = builder.gep(moved.data, [values[1]])
        return moved._getvalue()

    return array(array, types.intp), emit


@intrinsic
def total(typing: Any, row: Any) -> Any:
    """``row.sum()``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = reduce(partial(builder.fadd, flags=_FLAGS), cgutils.unpack_tuple(builder, values[0]))
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        return call(builder, name, ir.FloatType()(0), sums, flags=_FLAGS)

    return types.float32(row), emit


@intrinsic
def largest(typing: Any, row: Any) -> Any:
    """``row.max()``, of one vector without NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, vector = f"llvm.vector.reduce.fmax.v{WIDTH}f32", builder.extract_value(values[0], 0)
        return call(builder, name, vector, returns=ir.FloatType(), flags=("nnan", "nsz"))

    return types.float32(row), emit


def larger(row: Any, other: Any) -> Any:
    """``np.maximum(row, other)``. Its code is given below, and only kernels can call it."""


def _define(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Let the function take a row and then a row, one vector or a float32."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Row) else None

    @lower_builtin(function, _Row, types.Any)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts, right = cgutils.unpack_tuple(builder, values[0]), values[1]
        if isinstance(signature.args[1], _Row):
            rights = cgutils.unpack_tuple(builder, right)
        else:
            first = builder.insert_element(_FLOATS(None), right, cgutils.int32_t(0))
            rights = [shuffle(builder, first, first, [0] * WIDTH)]
        results = map(partial(instruction, builder), lefts, cycle(rights))
        return cgutils.pack_array(builder, list(results))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FLAGS))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
