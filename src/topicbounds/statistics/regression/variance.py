"""A coefficient's variance. A robust one is a quadratic form in its scores."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.statistics.measure import stored
from topicbounds.statistics.regression.least_squares import Absorber, FixedPart, nested, overlap

SINGULAR = 1e-9  # a direction with less of its squared length outside a cluster lies within it
FEW_DEGREES = 25  # below this the pooled variance is a full floor, and above it a fading one
_LOST = 1e-6  # a term with less of its variance left has been fitted away
_KEPT = 2**23  # entries of influences whose adjustments are kept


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


class Leverage:
    """Multiplies each cluster's part of a vector by (I - P_g)^-1, for an N x p ``basis`` of P."""

    def __init__(self, basis: Array, clusters: Array) -> None:
        self.basis, self._clusters = basis, clusters
        self.totals = sparse.csr_array((np.ones(len(basis)), (clusters, np.arange(len(basis)))))
        blocks = (basis[rows] for rows in np.split(self.totals.indices, self.totals.indptr[1:-1]))
        grams = np.array([block.T @ block for block in blocks])
        inside, self._directions = np.linalg.eigh(grams)
        self._lost = 1 - inside < SINGULAR
        self._factors = np.where(self._lost, 0, 1 / np.maximum(1 - inside, SINGULAR))

    def __call__(self, vector: Array) -> Array:
        """NaN if the vector needs a direction that is lost with some cluster."""
        sums = self.totals.multiply(vector) @ self.basis
        along = np.einsum("gp,gpq->gq", sums, self._directions)
        if np.linalg.norm(along[self._lost]) > 1e-4 * np.linalg.norm(vector):
            return np.full(len(vector), np.nan)
        solved = np.einsum("gpq,gq->gp", self._directions, along * self._factors)
        return vector + np.einsum("np,np->n", self.basis, solved[self._clusters])


@stored("jackknife")
class Jackknife(Variance):
    """``scale`` times the sum of a coefficient's squared changes as each cluster is left out.

    This (CRV3) keeps its size with few clusters far better than CRV1; see MacKinnon, Nielsen and
    Webb (2023), "Fast and reliable jackknife and bootstrap methods for cluster-robust inference",
    Journal of Applied Econometrics 38(5). Leaving out cluster g changes a coefficient by
    h_g' (I - P_g)^-1 e_g, where h is its influence, e the residuals and P_g the cluster's block of
    the hat matrix. With P = UU', Woodbury's identity needs only U_g'U_g.
    """

    regressors: FixedPart

    def of(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        if moving is not None and not np.isfinite(moving).all():
            return np.nan
        return super().of(self.leverage(moving)(influence), residuals)

    def derivatives(
        self, influence: Array, residuals: Array, moving: Array | None = None
    ) -> tuple[Array, Array, Array | None]:
        if moving is not None and not np.isfinite(moving).all():
            return residuals * np.nan, residuals * np.nan, None
        leverage = self.leverage(moving)
        inflated = leverage(influence), leverage(residuals)
        changes = 2 * self.scale * self.spread(inflated[0] * residuals)
        by_residuals, by_influence = changes * inflated[0], changes * inflated[1]
        if moving is None:
            return by_residuals, by_influence, None
        # With H the left inverse of the moving regressors X, dP = M dX H + H' dX' M.
        inverse = np.linalg.pinv(moving)
        sums = [(leverage.totals @ (inverse * x[:, None]))[self.groups[0]].T for x in inflated]
        return by_residuals, by_influence, sums[0] * by_influence + sums[1] * by_residuals

    def words(self, clusters: Sequence[str]) -> str:
        return f"{super().words(clusters)}, from the jackknife"

    def leverage(self, moving: Array | None = None) -> Leverage:
        """Of the regressors from the metadata, and of any ``moving`` ones as ``of`` takes them."""
        if moving is None:
            return self._fixed
        return Leverage(np.hstack([self._fixed.basis, np.linalg.qr(moving.T)[0]]), self.groups[0])

    @cached_property
    def _fixed(self) -> Leverage:
        """An effect nested in the clusters leaves with its cluster. Others are estimated anew."""
        part, clusters = self.regressors, self.groups[0]
        inner = tuple(codes for codes in part.effects if nested(codes, clusters))
        columns = [part.within / np.linalg.norm(part.within, axis=0)]
        for codes in (each for each in part.effects if not nested(each, clusters)):
            dummies = np.equal.outer(codes, np.arange(codes.max() + 1)) * part.root[:, None]
            dummies /= np.linalg.norm(dummies, axis=0)
            columns.append(Absorber(inner, part.root)(dummies) if inner else dummies)
        vectors, lengths, _ = np.linalg.svd(np.hstack(columns), full_matrices=False)
        return Leverage(vectors[:, : np.count_nonzero(lengths > 1e-10)], clusters)


@stored("two_way_or_jackknife")
class TwoWayOrJackknife(Variance):
    """The larger of a two-way variance and the jackknife over the fewer clusters.

    Taking the largest follows MacKinnon, Nielsen and Webb (2024), "Jackknife inference with
    two-way clustering".
    """

    one_way: Jackknife

    def of(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        one_way = self.one_way.of(influence, residuals, moving)
        return float(np.maximum(super().of(influence, residuals), one_way))

    def of_scores(
        self, scores: Array, influence: Array, residuals: Array, moving: Array | None
    ) -> float:
        one_way = self.one_way.of_scores(scores, influence, residuals, moving)
        return float(np.maximum(super().of(scores, np.ones(len(scores))), one_way))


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
    """What an audit uses when no errors are stated. Its ``freedom`` is N - k.

    A robust variance sums squared terms, one for each document, cluster or cosine over time.
    Fitting shrinks each term by a factor that is known for independent errors of one size, and it
    is undone here; for single documents that is HC2. The same model gives the degrees of freedom,
    as in Bell and McCaffrey (2002), "Bias reduction in standard errors for linear regression with
    multi-stage samples". The cosines are those of Lazarus, Lewis, Stock and Watson (2018), "HAR
    inference". Shares are skewed, so a few documents' own residuals often understate their
    variance. With few degrees of freedom, the interval is therefore at least the one that all the
    residuals imply.
    """

    regressors: FixedPart
    dependences: tuple[Dependence, ...]  # with none, each document is a group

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
