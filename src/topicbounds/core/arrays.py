"""The array type used in annotations, and row normalisation."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def normalize_rows(matrix: Array) -> Array:
    """Return a float64 copy whose rows sum to one."""
    scaled = np.array(matrix, dtype=np.float64, order="C")
    scaled /= scaled.sum(axis=-1, keepdims=True)
    return scaled
