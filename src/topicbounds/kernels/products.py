"""Products with sparse counts X, or on their cells, several times as quick as SciPy's."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.kernels import simd
from topicbounds.kernels.compiler import kernel

f32, u64 = np.float32, np.uint64
AHEAD = np.uint64(8)  # cells whose rows are on their way to the cache
Rows: TypeAlias = tuple[Array, Array, Array]  # a CSR array's indptr, indices and data


def csr_rows(counts: sparse.csr_array, rows: slice) -> Rows:
    """Consecutive rows as kernels take them. Nothing is copied."""
    return counts.indptr[rows.start : rows.stop + 1], counts.indices, counts.data


def single_product(counts: sparse.csr_array, matrix: Array) -> Array:
    """``counts @ matrix`` (D x J), in float32."""
    right, out = simd.padded(matrix), simd.padded_zeros(counts.shape[0], matrix.shape[1])
    multiply(csr_rows(counts, slice(0, len(out))), right, None, out, simd.layout_of(right))
    return out[:, : matrix.shape[1]]


@kernel
def multiply(rows: Rows, right: Array, weights: Any, out: Array, layout: simd.Layout) -> None:
    """Fill ``out`` with ``X @ right``. Given weights, add ``X.T @ diag(weights) @ X @ right``."""
    indptr, indices, counts = rows
    last = u64(len(indices) - 1)
    for document in range(len(indptr) - 1):
        cells, row = range(u64(indptr[document]), u64(indptr[document + 1])), simd.zeros(layout)
        for cell in cells:
            if weights is None:
                simd.prefetch(right, indices[min(cell + AHEAD, last)], layout)
            else:
                simd.prefetch(out, indices[cell], layout)
            row = row + simd.load(right, indices[cell], layout) * f32(counts[cell])
        if weights is None:
            simd.store(out, document, row)
        else:
            row = row * f32(weights[document])
            for cell in cells:
                simd.prefetch(right, indices[min(cell + u64(len(cells)), last)], layout)
                term = indices[cell]
                simd.store(out, term, simd.load(out, term, layout) + row * f32(counts[cell]))


def on_cells(counts: sparse.csr_array, left: Array, right: Array) -> Array:
    """The entry of ``left @ right.T`` for each of ``counts.data``, in float64."""
    products = np.empty(counts.nnz)
    _fill_products(counts.indptr, counts.indices, left, np.ascontiguousarray(right), products)
    return products


@kernel
def _fill_products(indptr: Array, indices: Array, left: Array, right: Array, out: Array) -> None:
    for document in range(len(left)):
        for cell in range(u64(indptr[document]), u64(indptr[document + 1])):
            term, product = u64(indices[cell]), 0.0
            for k in range(right.shape[1]):
                product += left[document, k] * right[term, k]
            out[cell] = product
