"""Arrays that depend on the mixing, each as a linear function of M and a bounded remainder.

This is affine arithmetic (de Figueiredo and Stolfi, 2004) run backwards: an array is never
expanded entry by entry, only the weighted sum that is asked for. Cancellation between documents,
which is most of a regression coefficient, is therefore kept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval


class NoProofError(Exception):
    """Nothing is proved about this statistic. The message says why, as a clause."""


@dataclass(frozen=True, eq=False)
class Form:
    """A number that is ``sum(slopes * M)`` plus something from ``least`` to ``most``."""

    slopes: Array | float  # K x K, or zero
    least: float
    most: float

    def __add__(self, other: "Form") -> "Form":
        return Form(self.slopes + other.slopes, self.least + other.least, self.most + other.most)

    def times(self, weight: float) -> "Form":
        return Form(self.slopes * weight, *sorted([weight * self.least, weight * self.most]))

    def maximum(self, matrix: Interval) -> float:
        """An upper bound, where M lies in ``matrix`` and its rows sum to one."""
        if isinstance(self.slopes, float):
            return self.most
        order = np.argsort(-self.slopes, axis=1, kind="stable")
        rows = np.arange(len(order))[:, None]
        filled = np.cumsum((matrix.upper - matrix.lower)[rows, order], axis=1)
        last = (filled[:, :-1] < 1 - matrix.lower.sum(axis=1, keepdims=True)).sum(axis=1)
        prices = self.slopes[rows, order[rows, last[:, None]]]  # any price for a row's sum is valid
        terms = (matrix * (self.slopes - prices)).upper
        rounding = MARGIN * (np.abs(terms).sum() + np.abs(prices).sum())
        return float(self.most + prices.sum() + terms.sum() + rounding)

    def range(self, matrix: Interval) -> Interval:
        return Interval(np.array(-self.times(-1.0).maximum(matrix)), np.array(self.maximum(matrix)))


def constant_form(weights: Any, values: Interval) -> Form:
    """The weighted sum of an array about which only its bounds are known."""
    total = (values.widened() * weights).sum()
    return Form(0.0, float(total.lower), float(total.upper))


@dataclass(frozen=True, eq=False)
class Expansion:
    """An array's entrywise ``bounds``, and the form of its sum under weights of the same shape."""

    bounds: Interval
    weighted: Callable[[Array], Form]

    @classmethod
    def constant(cls, bounds: Interval) -> "Expansion":
        return cls(bounds, lambda weights: constant_form(weights, bounds))

    def __add__(self, other: "Expansion") -> "Expansion":
        return Expansion(
            (self.bounds + other.bounds).widened(),
            lambda weights: self.weighted(weights) + other.weighted(weights),
        )

    def shifted(self, shift: Any) -> "Expansion":
        return self + Expansion.constant(Interval.around(shift + 0 * self.middle))

    def scaled(self, scale: Any) -> "Expansion":
        return Expansion(self.bounds * scale, lambda weights: self.weighted(weights * scale))

    @property
    def middle(self) -> Array:
        return self.bounds.middle

    def __mul__(self, other: "Expansion") -> "Expansion":
        """Entrywise: with middles a and b, xy = bx + ay - ab + (x - a)(y - b)."""

        def weighted(weights: Array) -> Form:
            first, second = self.middle, other.middle
            rest = Interval.around(-first * second, self.bounds.radius * other.bounds.radius)
            linear = self.weighted(weights * second) + other.weighted(weights * first)
            return linear + constant_form(weights, rest)

        return Expansion((self.bounds * other.bounds).widened(), weighted)

    def row_sums(self) -> "Expansion":
        shape = self.bounds.lower.shape
        return Expansion(
            self.bounds.widened().sum(axis=1),
            lambda weights: self.weighted(np.broadcast_to(weights[:, None], shape)),
        )

    def take(self, places: Array) -> "Expansion":
        """Some entries of a vector, which may repeat."""
        count = len(self.bounds.lower)
        return Expansion(
            self.bounds[places], lambda weights: self.weighted(np.bincount(places, weights, count))
        )

    def repeated(self, count: int) -> "Expansion":
        """A single number, as a vector."""
        return Expansion(
            self.bounds + np.zeros(count), lambda weights: self.weighted(weights.sum())
        )

    def dot(self, weights: Array, matrix: Interval) -> "Expansion":
        """The weighted sum, a single number, where M lies in ``matrix``."""
        form = self.weighted(weights)
        bounds = form.range(matrix) & (self.bounds.widened() * weights).sum()
        return Expansion(bounds, lambda weight: form.times(float(weight)))

    def within(self, bounds: Interval) -> "Expansion":
        """With other bounds that are known to hold as well."""
        return Expansion(self.bounds & bounds, self.weighted)

    def floored(self, floor: float) -> "Expansion":
        """``maximum(self, floor)``."""
        raised = Interval(0 * self.middle, np.maximum(floor - self.bounds.lower, 0))
        total = self + Expansion.constant(raised)
        return Expansion(self.bounds.clipped(floor, np.inf), total.weighted)

    def apply(
        self,
        function: Callable[[Array], Array],
        derivative: Callable[[Array], Array],
        peak: float | None = None,
    ) -> "Expansion":
        """A function that is convex or concave within the bounds, and monotone but for ``peak``.

        Its gap to the tangent at the middle is zero there, and greatest at an end.
        """
        lower, upper = self.bounds.lower, self.bounds.upper
        ends = function(lower), function(upper)
        bounds = Interval.around(ends[0]) | Interval.around(ends[1])
        if peak is not None:
            bounds |= Interval.around(function(np.clip(peak, lower, upper)))

        def weighted(weights: Array) -> Form:
            middle = self.middle
            slope = derivative(middle)
            rest = Interval.around(function(middle) - slope * middle)
            for end, value in zip((lower, upper), ends, strict=True):
                rest |= Interval.around(value - slope * end)
            rest = rest.widened(MARGIN * bounds.size)
            return self.weighted(weights * slope) + constant_form(weights, rest)

        return Expansion(bounds.widened(), weighted)

    def log(self) -> "Expansion":
        return self.apply(np.log, np.reciprocal)

    def sqrt(self) -> "Expansion":
        return self.apply(np.sqrt, lambda x: 0.5 / np.sqrt(x))

    def reciprocal(self) -> "Expansion":
        return self.apply(np.reciprocal, lambda x: -1 / x**2)
