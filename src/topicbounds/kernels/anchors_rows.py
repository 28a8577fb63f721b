"""A row of a float32 matrix as one value, with arithmetic, for use inside kernels.

Rows are a few vector registers long, and the compiler's own loops over them spend most of their
time on overlap checks and remainders. Here a row is a fixed list of portable LLVM vectors.
The kernels' caches miss changes to this file: after one, delete ``__pycache__``.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from topicbounds.arrays import Array

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("reassoc", "contract", "nsz")
Width: TypeAlias = tuple[int, ...]  # an entry for each vector in a row: its length is in its type


def width_of(matrix: Array) -> Width:
    return (0,) * (matrix.shape[1] // LANES)


class _Row(types.Type):
    def __init__(self, vectors: int) -> None:
        self.vectors = vectors
        super().__init__(f"Row({vectors})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_VECTOR, row.vectors))


def _addresses(context: Any, builder: Any, matrix: Any, values: Any, count: int) -> list[Any]:
    data, index = context.make_array(matrix)(context, builder, values[0]).data, values[1]
    vectors = builder.bitcast(data, _VECTOR.as_pointer())
    first = builder.gep(vectors, [builder.mul(index, index.type(count))])
    return [builder.gep(first, [index.type(offset)]) for offset in range(count)]


@intrinsic
def load(typing: Any, matrix: Any, index: Any, width: Any) -> Any:
    """``matrix[index]``, of a C-ordered matrix."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, matrix, values, len(width))
        return cgutils.pack_array(builder, [builder.load(each, align=4) for each in addresses])

    return _Row(len(width))(matrix, types.intp, width), emit


@intrinsic
def store(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """``matrix[index] = row``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for place, address in enumerate(_addresses(context, builder, matrix, values, row.vectors)):
            builder.store(builder.extract_value(values[2], place), address, align=4)

    return types.void(matrix, types.intp, row), emit


@intrinsic
def total(typing: Any, row: Any) -> Any:
    """``row.sum()``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = reduce(partial(builder.fadd, flags=_FLAGS), cgutils.unpack_tuple(builder, values[0]))
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        across = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(across, [ir.FloatType()(0), sums], fastmath=_FLAGS)

    return types.float32(row), emit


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
        first = builder.insert_element(_VECTOR(None), values[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
        lefts = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(builder, [instruction(builder, left, spread) for left in lefts])


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
