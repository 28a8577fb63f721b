"""Interval arithmetic on arrays (Moore, Interval Analysis, 1966), with margins for rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array

# Every inequality is loosened by this much of the size of its terms. That is ten million times the
# rounding of one operation, and a hundred times what a search lets an entry fall below zero.
MARGIN = 1e-9
WORST_CONDITION = 1e4  # beyond it, the rounding in an inverse could exceed the margin
_BLOCK = 1 << 15  # entries of a product held at a time


@dataclass(frozen=True, eq=False)
class Interval:
    """Entrywise bounds on an array. Operations return bounds on every possible result."""

    lower: Array
    upper: Array

    @classmethod
    def around(cls, middle: Any, radius: Any = 0.0) -> "Interval":
        return cls(np.asarray(middle - radius), np.asarray(middle + radius))

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    @property
    def middle(self) -> Array:
        return (self.lower + self.upper) / 2

    @property
    def radius(self) -> Array:
        return (self.upper - self.lower) / 2

    @property
    def size(self) -> Array:
        """The largest absolute value."""
        return np.maximum(-self.lower, self.upper)

    @property
    def transposed(self) -> "Interval":
        return Interval(self.lower.T, self.upper.T)

    @property
    def empty(self) -> bool:
        return bool((self.lower > self.upper).any())

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.lower[index], self.upper[index])

    def __neg__(self) -> "Interval":
        return Interval(-self.upper, -self.lower)

    def __add__(self, other: Any) -> "Interval":
        if isinstance(other, Interval):
            return Interval(self.lower + other.lower, self.upper + other.upper)
        return Interval(self.lower + other, self.upper + other)

    def __mul__(self, other: Any) -> "Interval":
        if not isinstance(other, Interval):
            first, second = self.lower * other, self.upper * other
            return Interval(np.minimum(first, second), np.maximum(first, second))
        return (self * other.lower) | (self * other.upper)

    def __matmul__(self, other: "Interval") -> "Interval":
        step = max(1, _BLOCK // other.lower.size)
        blocks = [
            (self[first : first + step, :, None] * other).sum(axis=1)
            for first in range(0, len(self.lower), step)
        ]
        return Interval(np.vstack([b.lower for b in blocks]), np.vstack([b.upper for b in blocks]))

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper))

    def sum(self, axis: int | None = None) -> "Interval":
        return Interval(self.lower.sum(axis=axis), self.upper.sum(axis=axis))

    def reciprocal(self) -> "Interval":
        """For an interval above zero."""
        return Interval(1 / self.upper, 1 / self.lower)

    def diagonal(self) -> "Interval":
        return Interval(self.lower.diagonal(), self.upper.diagonal())

    def off_diagonal(self) -> "Interval":
        """The same matrix with zeros on its diagonal."""
        off = 1 - np.eye(len(self.lower))
        return Interval(self.lower * off, self.upper * off)

    def clipped(self, least: float, most: float) -> "Interval":
        return Interval(np.clip(self.lower, least, most), np.clip(self.upper, least, most))

    def widened(self, absolute: Any = 0.0) -> "Interval":
        """With the margin for rounding, and ``absolute`` more on each side."""
        margin = MARGIN * self.size + absolute
        return Interval(self.lower - margin, self.upper + margin)

    def within(self, other: "Interval") -> bool:
        return bool((other.lower <= self.lower).all() and (self.upper <= other.upper).all())
