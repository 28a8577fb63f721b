"""Expansions of a regression's coefficients and standard errors (Lemmas 4 and 5).

The lemmas are in docs/proofs.md. Variables are taken about the middles of their bounds. What
is linear in their changes is kept as a form, and the rest is bounded by norms. Vectors are
multiplied by the root of the weights.
"""

from dataclasses import fields
from functools import cached_property, reduce
from operator import add, mul
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.expansions import Expansion, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, WORST_CONDITION, Interval
from topicbounds.identified_set.certificates.region import Region
from topicbounds.statistics.regression.invariants import (
    DEPENDS_ON_ORDER,
    intercepts,
    spans_constant,
)
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.variance import Jackknife, Variance

# The proofs read these fields. Any other must be at its default, or it could change the meaning.
UNDERSTOOD = {
    Design: {"rows", "data", "sources", "factors", "weights", "effects", "share_controls"},
    Variance: {"robust", "groups", "lags", "scale", "freedom", "level"},
}
UNDERSTOOD[Jackknife] = UNDERSTOOD[Variance] | {"regressors"}
FEW_CLUSTERS = 50  # up to this many, each cluster's score is bounded by a form of its own
COLLINEAR = "the regressors may become collinear"


def require_understood(part: Any, what: str) -> None:
    known = UNDERSTOOD.get(type(part))
    if known is None or any(
        each.name not in known and not np.array_equal(getattr(part, each.name), each.default)  # type: ignore[arg-type]
        for each in fields(part)
    ):
        raise NoProofError(f"there is no proof for this kind of {what}")


class Perturbation:
    """A regression at the middle of a region, and how far its solution can move within it."""

    def __init__(self, design: Design, region: Region, sources: list[Expansion]) -> None:
        """``sources`` are the expansions of the design's own."""
        require_understood(design, "regression")
        self.design, self.region, self.sources = design, region, sources
        self.outcome = self._variable(0)
        self.moving = [self._variable(item + 1) for item in design.moving]
        # Shares that are all controls span the same space in every factorization.
        if 0 < design.share_controls < len(region.topics) - spans_constant(design):
            raise NoProofError("only some of the shares are controls")
        self.unordered = intercepts(design) if design.share_controls else ()
        controls = region.shares[design.rows, : design.share_controls].T * design.root
        self.columns = np.vstack([*(each.middle for each in self.moving), controls])
        self.radii = np.vstack([*(each.bounds.radius for each in self.moving), 0 * controls])
        self.partialled = design.partial(self.columns) if len(self.columns) else self.columns
        self.whitening = _whitening(self.partialled, self.columns)
        self.inverse = self.whitening @ self.whitening.T @ self.partialled
        self.slopes = self.inverse @ design.partial(self.outcome.middle)
        self.residuals = self.residual(self.outcome.middle)
        self.tilt = _norm(np.abs(self.whitening.T) @ self.radii)  # kappa
        if not self.tilt < 0.9:
            raise NoProofError(COLLINEAR)

    def _variable(self, at: int) -> Expansion:
        design = self.design
        scale = design.data[at] * design.root
        parts = [self.sources[source].take(design.rows) for source in design.factors[at]]
        constant = Expansion.constant(Interval.around(scale))
        return reduce(mul, parts).scaled(scale) if parts else constant

    def residual(self, vector: Array) -> Array:
        left = self.design.partial(vector)
        return left - (self.inverse @ left) @ self.partialled

    def influence(self, item: int) -> Array:
        design = self.design
        if item in self.unordered:
            raise NoProofError(DEPENDS_ON_ORDER)
        if item in design.moving:
            return self.inverse[design.moving.index(item)]
        alone = design.influence[design.fixed.index(item)]
        return alone - (self.columns @ alone) @ self.inverse

    def _change(self, variable: Expansion, weights: Array) -> Expansion:
        total = variable.dot(weights, self.region.matrix)
        return total.shifted(-weights @ variable.middle)

    @cached_property
    def shift(self) -> float:
        """The largest length of v, the change in the outcome less that in its fitted value."""
        return _norm(self.outcome.bounds.radius + np.abs(self.slopes) @ self.radii)

    @cached_property
    def absorbed(self) -> float:
        """The largest length of the part of the residuals that the moved regressors explain."""
        products = [float(self._change(each, self.residuals).bounds.size) for each in self.moving]
        return _norm(np.abs(self.whitening.T[:, : len(products)]) @ products) / (1 - self.tilt)

    @property
    def residual_change(self) -> float:
        return float(np.hypot(self.shift, self.absorbed))

    def _leverage(self, influence: Array) -> tuple[Array, float]:
        """The item's row c of the inverse of X'X, and the largest length of dX c."""
        row = self.inverse @ influence
        return row, _norm(np.abs(row) @ self.radii)

    def coefficient(self, influence: Array) -> Expansion:
        """The coefficient that has this influence at the middle."""
        matrix = self.region.matrix
        direct = self.outcome.dot(influence, matrix)
        if not self.moving:
            return direct
        row, length = self._leverage(influence)
        parts = [
            self._change(each, entry * self.residuals - slope * influence)
            for each, entry, slope in zip(self.moving, row, self.slopes, strict=False)
        ]
        move = (self.shift + self.absorbed) / (1 - self.tilt)
        rest = _norm(influence) * self.tilt * move + length * self.residual_change
        rest += MARGIN * WORST_CONDITION**0.5 * _norm(influence) * _norm(self.outcome.middle)
        total = reduce(add, parts, direct + Expansion.constant(Interval.around(0.0, rest)))
        return total.dot(np.array(1.0), matrix)

    def error(self, influence: Array, variance: Variance) -> Expansion:
        """The standard error of one coefficient."""
        require_understood(variance, "standard error")
        if isinstance(variance, Jackknife):
            if not self.design.linear:
                raise NoProofError("there is no proof for the jackknife with shares as regressors")
            influence = variance.leverage()(influence)
        if not np.isfinite(influence).all():
            raise NoProofError("the standard error is undefined")
        if self.moving:
            total = Expansion.constant(self._variance_by_norms(influence, variance))
        else:
            total = self._variance_by_forms(influence, variance)
        if not total.bounds.lower > 0:
            raise NoProofError("the standard error may be zero")
        return total.scaled(variance.scale).sqrt()

    def _variance_by_forms(self, influence: Array, variance: Variance) -> Expansion:
        """Only the outcome moves, so the variance is a quadratic form in it."""
        if not variance.robust:
            influence = np.full(len(influence), _norm(influence))
        spread = influence * variance.spread(influence * self.residuals)
        at_middle = float(spread @ self.residuals)
        linear = self._change(self.outcome, 2 * self.residual(spread))
        squares = [self._score_change(influence, x, variance) ** 2 for x in _groupings(variance)]
        rest = Interval(
            np.array(at_middle - sum(squares[2:])), np.array(at_middle + sum(squares[:2]))
        )
        return linear + Expansion.constant(rest.widened(self._rounding(influence, variance)))

    def _score_change(self, influence: Array, codes: Array | None, variance: Variance) -> float:
        """The largest length of the change in the groups' summed scores."""
        by_norms = _gain(influence, codes, variance.lags) * self.shift
        if codes is None or codes.max() >= FEW_CLUSTERS:
            return by_norms
        rows = (self.residual(influence * (codes == group)) for group in range(codes.max() + 1))
        sizes = np.array([self._change(self.outcome, row).bounds.size for row in rows])
        return min(by_norms, _norm(sizes) * (variance.lags + 1) ** 0.5)

    def _variance_by_norms(self, influence: Array, variance: Variance) -> Interval:
        turned = _norm(influence) * self.tilt / (1 - self.tilt)
        influence_change = float(np.hypot(turned, self._leverage(influence)[1]))
        residuals, residual_change = self.residuals, self.residual_change
        rounding = self._rounding(influence, variance)
        if not variance.robust:
            first = _squared(_norm(influence), influence_change)
            return (first * _squared(_norm(residuals), residual_change)).widened(rounding)
        parts = []
        for codes in _groupings(variance):
            change = _gain(influence, codes, variance.lags) * residual_change
            change += _gain(residuals, codes, variance.lags) * influence_change
            change += influence_change * residual_change * (variance.lags + 1) ** 0.5
            parts.append(_squared(_length(influence * residuals, codes, variance.lags), change))
        total = parts[0] if len(parts) == 1 else parts[0] + parts[1] + -parts[2]
        return total.widened(rounding)

    def _rounding(self, influence: Array, variance: Variance) -> float:
        """Keeps a variance that is only rounding error from counting as positive."""
        error = MARGIN * _norm(influence) * _norm(self.outcome.bounds.size)
        return error**2 * (variance.lags + 1)


def _whitening(partialled: Array, columns: Array) -> Array:
    """W such that the rows of ``W.T @ partialled`` are orthonormal."""
    if not len(columns):
        return np.zeros((0, 0))
    lengths = np.maximum(np.linalg.norm(columns, axis=1), 1e-100)
    unit = partialled / lengths[:, None]
    values, vectors = np.linalg.eigh(unit @ unit.T)
    if not values.min() > 1 / WORST_CONDITION:
        raise NoProofError(COLLINEAR)
    return (vectors / np.sqrt(values)) @ vectors.T / lengths[:, None]


def _groupings(variance: Variance) -> tuple[Array | None, ...]:
    """With three, the variance is the sum of the first two parts less the third."""
    return variance.groups or (None,)


def _gain(vector: Array, codes: Array | None, lags: int) -> float:
    """The most that ``_length(vector * x)`` can be for an x of length one."""
    squares = vector**2 if codes is None else np.bincount(codes, vector**2)
    return float(np.sqrt(squares.max() * (lags + 1)))


def _length(scores: Array, codes: Array | None, lags: int) -> float:
    """The root of a variance: Bartlett's weights give the mean square of moving sums."""
    sums = scores if codes is None else np.bincount(codes, scores)
    return _norm(np.convolve(sums, np.ones(lags + 1))) / (lags + 1) ** 0.5


def _squared(length: float, change: float) -> Interval:
    return Interval(np.array(max(length - change, 0) ** 2), np.array((length + change) ** 2))


def _norm(values: Array) -> float:
    return float(np.linalg.norm(values))
