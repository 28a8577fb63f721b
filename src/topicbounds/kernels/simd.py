"""Operations on rows and on whole matrices, written as LLVM code for use inside kernels.

A row is one float32 value, a fixed list of portable vectors. Rows are a few registers long, and the
compiler's own loops over them spend most of their time on overlap checks and remainders.
The products of matrices compile many times as fast as ``np.dot`` or a loop does. Every array is
C-ordered, and nothing is checked.

The kernels' caches miss changes to this file: after one, delete ``__pycache__``.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import intrinsic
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
_index = cgutils.intp_t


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


@extending.register_model(_Row)
class _RowModel(extending.models.PrimitiveModel):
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
        addresses = _addresses(context, builder, signature, values, row.vectors)
        for place, address in enumerate(addresses):
            builder.store(builder.extract_value(values[2], place), address, align=4)

    return types.void(matrix, types.intp, row), emit


@intrinsic
def prefetch(typing: Any, matrix: Any, index: Any, layout: Any) -> Any:
    """Ask for ``matrix[index]`` to be brought into the cache."""
    row = _Row(len(layout))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        step = 8 * CACHE_LINE // (WIDTH * matrix.dtype.bitwidth)
        options = [cgutils.int32_t(each) for each in (0, 3, 1)]  # to read, keep near, as data
        for address in _addresses(context, builder, signature, values, row.vectors)[::step]:
            pointer = builder.bitcast(address, cgutils.voidptr_t)
            call(builder, "llvm.prefetch.p0", pointer, *options, returns=ir.VoidType())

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

    @extending.type_callable(function)
    def typing(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Row) else None

    @extending.lower_builtin(function, _Row, types.Any)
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

for _name in ("sgemm", "dgemm"):
    _address = extending.get_cython_function_address("scipy.linalg.cython_blas", _name)
    binding.add_symbol(f"topicbounds_{_name}", _address)


class _Matrix:
    """An array while its kernel is being compiled."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, self._builder = context.make_array(kind)(context, builder, value), builder
        self.data, self.shape = array.data, cgutils.unpack_tuple(builder, array.shape)

    def address(self, row: Any, column: Any, lanes: int = 0) -> Any:
        """Of an entry, or of the vector that starts there."""
        builder = self._builder
        start = builder.gep(self.data, [builder.mul(row, self.shape[-1])])
        entry = builder.gep(start, [column])
        vector = ir.VectorType(entry.type.pointee, lanes)
        return builder.bitcast(entry, vector.as_pointer()) if lanes else entry

    def load(self, row: Any, column: Any, lanes: int = 0) -> Any:
        return self._builder.load(self.address(row, column, lanes), align=4)

    def store(self, row: Any, column: Any, vector: Any) -> None:
        self._builder.store(vector, self.address(row, column, vector.type.count), align=4)


@intrinsic
def multiply(typing: Any, left: Any, right: Any, out: Any) -> Any:
    """``out[:] = left[:, : len(right)] @ right``, by BLAS."""
    return types.void(left, right, out), partial(_gemm, "N")


@intrinsic
def multiply_transposed(typing: Any, left: Any, right: Any, out: Any) -> Any:
    """``out[:] = left.T @ right[:, : out.shape[1]]``."""
    return types.void(left, right, out), partial(_gemm, "T")


def _gemm(turn: str, context: Any, builder: Any, signature: Any, values: Any) -> None:
    """BLAS reads by column, so it is given the transpose of the whole equation."""
    left, right, out = map(partial(_Matrix, context, builder), signature.args, values)
    at, number = partial(cgutils.alloca_once_value, builder), out.data.type.pointee
    sizes = left.shape[1], right.shape[1], right.shape[0], *out.shape
    numbers = (at(builder.trunc(size, cgutils.int32_t)) for size in sizes)
    left_stride, right_stride, inner, rows, columns = numbers
    turns = (at(cgutils.int8_t(ord(letter))) for letter in ("N", turn))
    product = at(number(1)), right.data, right_stride, left.data, left_stride
    arguments = *turns, columns, rows, inner, *product, at(number(0)), out.data, columns
    name = "sgemm" if number == ir.FloatType() else "dgemm"
    call(builder, f"topicbounds_{name}", *arguments, returns=ir.VoidType())


@intrinsic
def transpose(typing: Any, matrix: Any, out: Any) -> Any:
    """``out[:, :n] = matrix[:, :n].T``, where both have n rows and n is a multiple of ``WIDTH``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix, out = map(partial(_Matrix, context, builder), signature.args, values)
        with loop(builder, out.shape[0], WIDTH) as i, loop(builder, out.shape[0], WIDTH) as j:
            rows = [matrix.load(builder.add(i, _index(n)), j, WIDTH) for n in range(WIDTH)]
            for bit in (1, 2, 4):
                for n in (n for n in range(WIDTH) if not n & bit):
                    rows[n], rows[n + bit] = _exchanged(builder, rows[n], rows[n + bit], bit)
            for n, row in enumerate(rows):
                out.store(builder.add(j, _index(n)), i, row)

    return types.void(matrix, out), emit


@intrinsic
def add_outer_products(
    typing: Any, gram: Any, block: Any, vectors: Any, source: Any, out: Any, target: Any
) -> Any:
    """``out[target] += rows.T @ (loads * (rows @ vectors[source]))``, in padded float32 rows.

    ``gram`` is a table, and by block its members, their loads and their number. The rows are those
    members of the table. They are read in whole groups, so the spare ones need a load of zero.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts, (block, source, target) = cgutils.unpack_tuple(builder, values[0]), values[1::2]
        arrays = (*gram, *signature.args[2::2]), (*parts, *values[2::2])
        table, members, loads, counts, vectors, out = map(
            partial(_Matrix, context, builder), *arrays
        )
        multiply_add = partial(call, builder, f"llvm.fmuladd.v{WIDTH}f32")
        zeros = ir.VectorType(ir.FloatType(), WIDTH)(0.0)
        with loop(builder, counts.load(_index(0), block), WIDTH) as first:
            places = (builder.add(first, _index(n)) for n in range(WIDTH))
            rows = [builder.zext(members.load(block, place), _index) for place in places]
            sums = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
            with loop(builder, table.shape[1], WIDTH) as column:
                vector = vectors.load(source, column, WIDTH)
                for row, total in zip(rows, sums, strict=True):
                    entries = table.load(row, column, WIDTH)
                    builder.store(multiply_add(entries, vector, builder.load(total)), total)
            products = _totals(builder, [builder.load(total) for total in sums])
            products = builder.fmul(products, loads.load(block, first, WIDTH))
            scales = [shuffle(builder, products, products, [n] * WIDTH) for n in range(WIDTH)]
            with loop(builder, table.shape[1], WIDTH) as column:
                halves = [out.load(target, column, WIDTH), zeros]
                for n, row in enumerate(rows):
                    entries = table.load(row, column, WIDTH)
                    halves[n % 2] = multiply_add(entries, scales[n], halves[n % 2])
                out.store(target, column, builder.fadd(*halves))

    return types.void(gram, types.intp, vectors, types.intp, out, types.intp), emit


def _exchanged(builder: Any, left: Any, right: Any, bit: int) -> tuple[Any, Any]:
    """Swap the lanes of ``left`` that have this bit for those of ``right`` that do not."""
    lanes = left.type.count
    places = [lane + (lanes - bit) * bool(lane & bit) for lane in range(lanes)]
    others = [place + bit for place in places]
    return shuffle(builder, left, right, places), shuffle(builder, left, right, others)


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """The sum of each of a group's vectors, as one vector."""
    for bit in (1, 2, 4):
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.fadd(*_exchanged(builder, *pair, bit)) for pair in pairs]
    return vectors[0]
