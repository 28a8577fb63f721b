"""A factorization that attains a value, in the form in which it is stored and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows

LARGEST_MIXING = 1e4  # beyond this entry, rounding would show in the product
_BLOCK = 2**18  # entries of the product held at a time


@dataclass(frozen=True, eq=False)
class Witness:
    """Build one with ``mixed`` or ``fitted``, so that storing it changes no statistic."""

    shares: Array
    topics: Array
    mixing: Array | None = None  # K x K; an exact witness is stored as this alone
    stored: tuple[Array, Array] | None = None  # an approximate one, as these float32 factors
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    accepted: bool = True  # a rejected one is recorded in the diagnostics and bounds nothing

    @classmethod
    def mixed(cls, shares: Array, topics: Array, mixing: Array) -> "Witness":
        """The exact refactorization ``(shares @ inv(mixing), mixing @ topics)``."""
        moved = shares @ np.linalg.inv(mixing), mixing @ topics
        for factor in moved:
            np.maximum(factor, 0, out=factor)  # searches may leave entries 1e-11 below zero
            factor /= factor.sum(axis=1, keepdims=True)
        return cls(*moved, mixing)

    @classmethod
    def fitted(cls, shares: Array, topics: Array) -> "Witness":
        """An approximate factorization, rounded to the single precision that a run stores."""
        stored = shares.astype(np.float32), topics.astype(np.float32)
        return cls(normalize_rows(stored[0]), normalize_rows(stored[1]), stored=stored)

    def residual(self, shares: Array, topics: Array) -> float:
        """The mean total variation a document from the word probabilities of these factors."""
        step = max(1, _BLOCK // topics.shape[1])
        blocks = (slice(first, first + step) for first in range(0, len(shares), step))
        gaps = (shares[rows] @ topics - self.shares[rows] @ self.topics for rows in blocks)
        return float(sum(np.abs(each).sum() for each in gaps)) / 2 / len(shares)
