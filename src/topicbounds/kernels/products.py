"""Float32 products of sparse counts X with a dense matrix, several times as quick as SciPy's."""

from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel
from topicbounds.kernels.simd import (
    Layout,
    layout_of,
    load,
    padded,
    padded_zeros,
    prefetch,
    store,
    zeros,
)

f32, u64 = np.float32, np.uint64
AHEAD = np.uint64(8)  # cells whose rows are on their way to the cache


def single_product(counts: sparse.csr_array, matrix: Array) -> Array:
    """``counts @ matrix`` (D x J)."""
    right, out = padded(matrix), padded_zeros(counts.shape[0], matrix.shape[1])
    multiply(counts.indptr, counts.indices, counts.data, right, None, out, layout_of(right))
    return out[:, : matrix.shape[1]]


@kernel
def multiply(
    indptr: Array,
    indices: Array,
    counts: Array,
    right: Array,
    weights: Any,
    out: Array,
    layout: Layout,
) -> None:
    """Fill ``out`` with ``X @ right``. Given weights, add ``X.T @ diag(weights) @ X @ right``."""
    last = u64(len(indices) - 1)
    for document in range(len(indptr) - 1):
        cells, row = range(u64(indptr[document]), u64(indptr[document + 1])), zeros(layout)
        for cell in cells:
            if weights is None:
                prefetch(right, indices[min(cell + AHEAD, last)], layout)
            else:
                prefetch(out, indices[cell], layout)
            row = row + load(right, indices[cell], layout) * f32(counts[cell])
        if weights is None:
            store(out, document, row)
        else:
            row = row * f32(weights[document])
            for cell in cells:
                prefetch(right, indices[min(cell + u64(len(cells)), last)], layout)
                term = indices[cell]
                store(out, term, load(out, term, layout) + row * f32(counts[cell]))
