"""The product of sparse counts with a dense matrix, several times as quick as SciPy's."""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel
from topicbounds.kernels.simd import Layout, layout_of, load, padded, padded_zeros, prefetch, store

AHEAD = np.uint64(8)  # cells whose rows are on their way to the cache


def single_product(counts: sparse.csr_array, matrix: Array) -> Array:
    """``counts @ matrix`` (D x J) in float32."""
    right, out = padded(matrix), padded_zeros(counts.shape[0], matrix.shape[1])
    _add_product(counts.indptr, counts.indices, counts.data, right, out, layout_of(right))
    return out[:, : matrix.shape[1]]


@kernel
def _add_product(
    indptr: Array, indices: Array, counts: Array, right: Array, out: Array, layout: Layout
) -> None:
    last = np.uint64(len(indices) - 1)
    for document in range(len(out)):
        row = load(out, document, layout)
        for cell in range(np.uint64(indptr[document]), np.uint64(indptr[document + 1])):
            prefetch(right, indices[min(cell + AHEAD, last)], layout)
            row = row + load(right, indices[cell], layout) * np.float32(counts[cell])
        store(out, document, row)
