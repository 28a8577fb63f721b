"""The cluster jackknife (CRV3), which keeps its size with few clusters far better than CRV1.

MacKinnon, Nielsen and Webb (2023), "Fast and reliable jackknife and bootstrap methods for
cluster-robust inference", Journal of Applied Econometrics 38(5). Leaving out cluster g changes a
coefficient by h_g' (I - P_g)^-1 e_g, where h is its influence, e the residuals and P_g the
cluster's block of the hat matrix. With P = UU', Woodbury's identity needs only U_g'U_g.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.fixed_effects import Absorber, nested
from topicbounds.statistics.regression.least_squares import FixedPart
from topicbounds.statistics.regression.variance import Variance

SINGULAR = 1e-9  # a direction with less of its squared length outside a cluster lies within it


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
    """``scale`` times the sum of a coefficient's squared changes as each cluster is left out."""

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
