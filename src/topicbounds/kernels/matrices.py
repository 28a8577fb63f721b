"""Products of matrices for use inside kernels. All are C-ordered, and nothing is checked.

These are written as LLVM code, which compiles many times as fast as ``np.dot`` or a loop does.
As in ``simd``, the kernels' caches miss changes to this file.
"""

from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from topicbounds.kernels.simd import WIDTH, call, loop, shuffle

_index = cgutils.intp_t

for _name in ("sgemm", "dgemm"):
    _address = get_cython_function_address("scipy.linalg.cython_blas", _name)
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
