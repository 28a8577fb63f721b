"""The variance that an audit uses when none is stated: robust, and honest in small samples.

A robust variance sums squared terms, one for each document, cluster or cosine over time. Fitting
shrinks each term by a factor that is known for independent errors of one size, and it is undone
here; for single documents that is HC2. The same model gives the degrees of freedom, as in Bell and
McCaffrey (2002), "Bias reduction in standard errors for linear regression with multi-stage
samples". The cosines are those of Lazarus, Lewis, Stock and Watson (2018), "HAR inference".

Shares are skewed, so a few documents' own residuals often understate their variance. With few
degrees of freedom, the interval is therefore at least the one that all the residuals imply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.fixed_effects import overlap
from topicbounds.statistics.regression.least_squares import FixedPart
from topicbounds.statistics.regression.variance import Variance

FEW_DEGREES = 25  # below this the pooled variance is a full floor, and above it a fading one
_LOST = 1e-6  # a term with less of its variance left has been fitted away
_KEPT = 2**23  # entries of influences whose adjustments are kept


@stored("dependence")
@dataclass(frozen=True, eq=False)
class Dependence:
    """Groups whose errors may be correlated. With ``cosines`` they are periods, in order."""

    name: str
    codes: Array
    reason: str = ""  # a clause on what makes the groups
    columns: tuple[str, ...] = ()  # of the metadata, that they come from
    cosines: int = 0
    seen: float = 1.0  # the share of the long-run variance that so many cosines take in

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def among(self, rows: Array) -> "Dependence":
        """In some observations. Groups are numbered afresh, and periods keep their distances."""
        codes = self.codes[rows]
        return replace(self, codes=codes if self.cosines else overlap([codes]))

    @cached_property
    def waves(self) -> Array:
        """Cosines x periods."""
        phases = np.outer(np.arange(1, self.cosines + 1), np.arange(self.count) + 0.5)
        return np.cos(np.pi * phases / self.count)

    def pooled_variance(self, influence: Array, residuals: Array, root: Array, k: float) -> float:
        """A coefficient's variance were all groups alike (Moulton, 1986), after k parameters."""
        alone = residuals @ residuals / (len(root) - k) * (influence @ influence)
        weights = root * root
        if self.count == len(root) or (pairs := self._pairs(weights)) <= 1e-9 * (weights @ weights):
            return alone
        covariance = max(self._pairs(residuals * root) / pairs, 0.0)  # of two errors in one group
        return alone + covariance * self._pairs(influence * root)

    def _pairs(self, values: Array) -> float:
        """The sum of the products of two different members of one group."""
        return np.square(np.bincount(self.codes, values)).sum() - values @ values


class Squares:
    """One coefficient's squared terms under one dependence: the ``factors`` on them, their
    ``degrees`` of freedom, and whether it ``rests_on_one`` group, which shows no residual."""

    def __init__(
        self, dependence: Dependence, influence: Array, part: FixedPart, moving: Array | None
    ) -> None:
        self.dependence = dependence
        codes, size = dependence.codes, len(influence)
        by_group = sparse.csr_array((influence, (codes, np.arange(size))))
        whole = np.bincount(codes, influence * influence)
        absorb, basis = part.projection
        if moving is not None:
            basis = np.vstack([basis, np.linalg.qr(moving.T)[0].T])
        # The parts of the terms that are fitted away. Two fixed effects are taken as orthogonal.
        fitted = [by_group @ basis.T]
        fitted += [by_group @ each for each in part.indicators] if absorb else []
        taken = sum((each * each).sum(axis=1) for each in fitted)
        left, largest = np.maximum(whole - taken, 0.02 * whole), int(whole.argmax())
        alone = np.where(codes == largest, influence, 0)
        alone = absorb(alone) if absorb else alone
        left[largest] = max(np.square(alone - (basis @ alone) @ basis).sum(), 1e-300)
        lost = left[largest] < _LOST * whole[largest]
        self.rests_on_one = lost and whole[largest] > 0.01 * whole.sum()
        if dependence.cosines:
            waves = dependence.waves
            gram = (waves * (left + taken)) @ waves.T
            gram -= sum((x := (each.T @ waves.T)).T @ x for each in fitted)
            trace = max(np.trace(gram), 1e-300)
            degrees = min(trace**2 / max(np.square(gram).sum(), 1e-300), dependence.cosines)
            factors = whole.sum() / trace / dependence.seen
        else:
            factors = np.divide(whole, left, np.zeros(len(left)), where=left > _LOST * whole)
            scaled = [sparse.diags_array(np.sqrt(factors)) @ each for each in fitted]
            across = sum(((x := a.T @ b) * x).sum() for a, b in product(scaled, repeat=2))
            squares = whole @ whole + max(across - np.square(factors * taken).sum(), 0)
            degrees = whole.sum() ** 2 / squares
        self.factors, self.degrees = factors, max(degrees, 1)

    def variance(self, scores: Array) -> float:
        sums = np.bincount(self.dependence.codes, scores)
        sums = self.dependence.waves @ sums if self.dependence.cosines else sums
        return float((self.factors * sums) @ sums)


@stored("adjusted_variance")
class Adjusted(Variance):
    """With no ``dependences``, each document is a group. ``freedom`` is N - k."""

    regressors: FixedPart
    dependences: tuple[Dependence, ...]

    def terms(self, influence: Array, moving: Array | None = None) -> list[Squares]:
        """For each dependence, and then for the overlap of each later one with the first."""
        key = hash(influence.tobytes()) if moving is None else None
        if (found := self._kept.get(key)) is None:
            found = [Squares(each, influence, self.regressors, moving) for each in self._parts]
            if moving is None and len(self._kept) * len(influence) < _KEPT:
                self._kept[key] = found
        return found

    def degrees(self, influence: Array, moving: Array | None = None) -> float:
        return min(self.freedom, *(each.degrees for each in self.terms(influence, moving)))

    def of(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        return self.of_scores(influence * residuals, influence, residuals, moving)

    def of_scores(
        self, scores: Array, influence: Array, residuals: Array, moving: Array | None
    ) -> float:
        if not np.isfinite(scores).all():
            return np.nan
        terms, count = self.terms(influence, moving), len(self.dependences) or 1
        parts = [each.variance(scores) for each in terms]
        robust = max(*parts[:count], sum(parts[:count]) - sum(parts[count:]))
        degrees, root = min(self.freedom, *(x.degrees for x in terms)), self.regressors.root
        pooled = max(
            each.pooled_variance(influence, residuals, root, len(root) - self.freedom)
            * (stdtrit(min(self.freedom, each.count - 1), 0.975) / stdtrit(degrees, 0.975)) ** 2
            for each in self._parts[:count]
        )
        return robust + min(1, FEW_DEGREES / degrees) ** 4 * max(pooled - robust, 0)

    def words(self, clusters: Sequence[str]) -> str:
        parts = [
            f"robust to serial correlation along {x.name} (equal-weighted cosine)"
            if x.cosines
            else f"clustered by {x.name} ({x.count:,} clusters)"
            for x in self.dependences
        ]
        kind = " and ".join(parts) or "heteroskedasticity-robust (HC2)"
        return f"{kind}, with Bell and McCaffrey's adjustment for small samples"

    @property
    def clusters(self) -> list[int]:
        return [each.count for each in self.dependences if not each.cosines]

    def __str__(self) -> str:
        parts = [
            f"serial along {x.name}" if x.cosines else f"clustered by {x.name}"
            for x in self.dependences
        ]
        return " and ".join(parts) or "HC2"

    @cached_property
    def _kept(self) -> dict[int | None, list[Squares]]:
        return {}

    @cached_property
    def _parts(self) -> list[Dependence]:
        if not self.dependences:
            return [Dependence("", np.arange(len(self.regressors.root)))]
        first, *others = self.dependences
        shared = [Dependence("", overlap([first.codes, x.codes])) for x in others]
        return [first, *others, *shared]
