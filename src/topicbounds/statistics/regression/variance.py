"""A coefficient's variance. A robust one is a quadratic form in its scores."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.statistics.registry import stored


@stored("variance")
@dataclass(frozen=True, eq=False, kw_only=True)
class Variance:
    """``scale * scores @ spread(scores)``, or the classical variance where it is not ``robust``."""

    robust: bool
    groups: tuple[Array, ...]  # none; clusters or periods; or two clusterings and their overlap
    lags: int  # of Bartlett weights between consecutive groups
    scale: float
    freedom: int  # of the t distribution
    level: float

    @cached_property
    def critical(self) -> float:
        return float(stdtrit(self.freedom, (1 + self.level) / 2))

    @cached_property
    def _bartlett(self) -> Array:
        return 1 - np.abs(np.arange(-self.lags, self.lags + 1)) / (self.lags + 1)

    def of(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        """From a coefficient's influence and the residuals. Only the jackknife needs ``moving``:
        a row for each regressor that comes from the shares, less what the others explain."""
        if not self.robust:
            return self.scale * (influence @ influence) * (residuals @ residuals)
        scores = influence * residuals
        return self.scale * (scores @ self.spread(scores))

    def error(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        """The standard error, or NaN where the variance is not positive."""
        variance = self.of(influence, residuals, moving)
        return math.sqrt(variance) if variance > 0 else math.nan

    def derivatives(
        self, influence: Array, residuals: Array, moving: Array | None = None
    ) -> tuple[Array, Array, Array | None]:
        """In the residuals, in the influence, and in ``moving`` before it is partialled out."""
        twice = 2 * self.scale
        if not self.robust:
            return (
                twice * (influence @ influence) * residuals,
                twice * (residuals @ residuals) * influence,
                None,
            )
        spread = twice * self.spread(influence * residuals)
        return spread * influence, spread * residuals, None

    def spread(self, scores: Array) -> Array:
        """For each document, the weighted sum of the scores that may be correlated with its own."""
        if not self.groups:
            return scores
        sums = [self._smooth(np.bincount(codes, scores))[codes] for codes in self.groups]
        return sums[0] if len(sums) == 1 else sums[0] + sums[1] - sums[2]

    def _smooth(self, sums: Array) -> Array:
        return np.convolve(sums, self._bartlett)[self.lags : -self.lags] if self.lags else sums
