"""A coefficient's variance. A robust one is a quadratic form in its scores."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.statistics.registry import stored


@stored("variance")
@dataclass(frozen=True, eq=False)
class Variance:
    """``scale * scores @ spread(scores)``, or the classical variance where it is not ``robust``."""

    robust: bool = True
    groups: tuple[Array, ...] = ()  # clusters or periods; or two clusterings and their overlap
    lags: int = 0  # of Bartlett weights between consecutive groups
    scale: float = 1.0
    _: KW_ONLY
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

    def of_scores(
        self, scores: Array, influence: Array, residuals: Array, moving: Array | None
    ) -> float:
        """The same for corrected ``scores``, inflated as the plain ones are by any jackknife."""
        plain = Variance.of(self, influence, residuals)
        inflation = self.of(influence, residuals, moving) / plain if plain else 1.0
        return Variance.of(self, scores, np.ones(len(scores))) * inflation

    def degrees(self, influence: Array, moving: Array | None = None) -> float:
        """Of freedom, for this coefficient."""
        return self.freedom

    def words(self, clusters: Sequence[str]) -> str:
        """What follows "Standard errors are", given the columns of the clusters or periods."""
        if not self.groups:
            return "heteroskedasticity-robust" if self.robust else "classical"
        counts = [int(codes.max()) + 1 for codes in self.groups[:2]]
        if self.lags:
            kind = "Newey-West" if counts[0] == len(self.groups[0]) else "Driscoll-Kraay"
            return f"{kind}, with {self.lags} lag{'s' * (self.lags > 1)}"
        if counts == [len(self.groups[0])] and not clusters:
            return "heteroskedasticity-robust"  # which is Newey-West with no lags
        by = f" by {' and '.join(clusters)}" * bool(clusters)
        return f"clustered{by} ({' and '.join(f'{count:,}' for count in counts)} clusters)"

    @property
    def clusters(self) -> list[int]:
        """How many there are in each clustering."""
        counts = [int(codes.max()) + 1 for codes in self.groups[:2]]
        return [] if self.lags or counts[:1] == [len(x) for x in self.groups[:1]] else counts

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
            by_residuals = twice * (influence @ influence) * residuals
            return by_residuals, twice * (residuals @ residuals) * influence, None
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


def effective_count(influence: Array, clusters: Array | None = None) -> float:
    """How many equally influential clusters, or documents, would be as informative of a variance.

    Carter, Schnepel and Steigerwald (2017), "Asymptotic behavior of a t-test robust to cluster
    heterogeneity", for errors uncorrelated within the clusters.
    """
    squares = np.square(influence / max(np.abs(influence).max(), 1e-300))
    parts = squares if clusters is None else np.bincount(clusters, squares)
    return float(parts.sum() ** 2 / max(parts @ parts, 1e-300))
