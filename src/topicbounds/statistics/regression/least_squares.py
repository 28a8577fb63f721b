"""Weighted least squares where the outcome and some regressors move with the factorization.

What comes from the metadata is factorised once. Each factorization then costs a projection of the
moving columns alone (Frisch-Waugh-Lovell). Vectors here are multiplied by the root of the weights.
"""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from topicbounds.core.arrays import Array
from topicbounds.core.errors import TopicBoundsError
from topicbounds.statistics.measure import PRECISION, NamedTopic, stored
from topicbounds.statistics.per_document import DocumentMeasure

MOST_LEVELS_INVERTED = 500
COLLINEAR = 1e-7  # a moving column with less of its length left is explained by the others
DATA_PRECISION = 1e-14  # of a number from the metadata, after the algebra


class Absorber:
    """Residuals on the fixed effects, for columns already multiplied by ``root`` weights.

    The effect with most levels is a group mean. The others solve what is left of the normal
    equations: by a stored inverse where they have few levels, else by conjugate gradients.
    """

    def __init__(self, effects: tuple[Array, ...], root: Array) -> None:
        largest, *others = sorted(effects, key=lambda codes: -codes.max())
        self._largest = unit_indicators(largest, root)
        self._largest_t = self._largest.T
        self._others = None
        if not others:
            return
        self._others = sparse.hstack([unit_indicators(codes, root) for codes in others], "csr")
        self._others_t = self._others.T
        self._gram = (self._others_t @ self._others).tocsr()
        self._cross = (self._largest_t @ self._others).tocsr()
        self._inverse = None
        if self._others.shape[1] <= MOST_LEVELS_INVERTED:
            reduced = (self._gram - self._cross.T @ self._cross).toarray()
            self._inverse = linalg.pinvh(reduced, atol=1e-11, rtol=0)

    def __call__(self, columns: Array) -> Array:
        within = self._demeaned(columns)
        if self._others is None:
            return within
        totals = self._others_t @ within
        if self._inverse is not None:
            effects = self._inverse @ totals
        else:
            effects = np.zeros(totals.shape)
            for index in np.ndindex(columns.shape[1:]):
                each = (slice(None), *index)
                effects[each] = self._iterate(totals[each], float(np.linalg.norm(columns[each])))
        return within - self._demeaned(self._others @ effects)

    def _demeaned(self, columns: Array) -> Array:
        return columns - self._largest @ (self._largest_t @ columns)

    def _iterate(self, totals: Array, size: float) -> Array:
        if not np.isfinite(size):
            return np.full(len(totals), np.nan)
        back = self._cross.T
        reduced = LinearOperator(
            self._gram.shape, lambda x: self._gram @ x - back @ (self._cross @ x), dtype=float
        )
        effects, unfinished = cg(reduced, totals, rtol=0, atol=1e-14 * size)
        if unfinished:
            raise TopicBoundsError(
                "The fixed effects are too thinly connected to be absorbed accurately. Drop one."
            )
        return effects


def singletons(effects: list[Array]) -> Array:
    """The rows alone in a level, and those left alone once these are gone."""
    kept = np.ones(len(effects[0]), dtype=bool)
    while True:
        alone = np.zeros(len(kept), dtype=bool)
        for codes in effects:
            alone |= kept & (np.bincount(codes, kept)[codes] == 1)
        if not alone.any():
            return ~kept
        kept &= ~alone


def overlap(groupings: list[Array]) -> Array:
    """Level numbers, without gaps, for the combinations that occur."""
    codes = np.zeros(len(groupings[0]), dtype=np.int64)
    for each in groupings:
        codes = np.unique(codes * (each.max() + 1) + each, return_inverse=True)[1]
    return codes


def nested(effect: Array, clusters: Array) -> bool:
    return overlap([effect, clusters]).max() == effect.max()


def unit_indicators(codes: Array, root: Array) -> sparse.csr_array:
    """One stored number a row; the columns are orthonormal."""
    entries = root / np.sqrt(np.bincount(codes, root * root))[codes]
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)))


@stored("fixed_part")
@dataclass(frozen=True, eq=False)
class FixedPart:
    """The algebra of a design that depends on the metadata alone."""

    data: Array
    fixed: tuple[int, ...]
    weights: Array
    effects: tuple[Array, ...]

    @cached_property
    def root(self) -> Array:
        return np.sqrt(self.weights)

    @cached_property
    def averaging(self) -> Array:
        return self.root / self.weights.sum()

    @cached_property
    def scaled(self) -> dict[int, Array]:
        """The data of the outcome (0) and of each moving regressor."""
        moving = (at for at in range(len(self.data)) if at - 1 not in self.fixed)
        return {at: self.data[at] * self.root for at in moving}

    @cached_property
    def absorb(self) -> Absorber | None:
        return Absorber(self.effects, self.root) if self.effects else None

    @cached_property
    def indicators(self) -> list[sparse.csr_array]:
        return [unit_indicators(codes, self.root) for codes in self.effects]

    @cached_property
    def within(self) -> Array:
        """N x fixed regressors, less the effects. A second pass removes a large mean's rounding."""
        columns = (self.data[1:][list(self.fixed)] * self.root).T
        return self.absorb(self.absorb(columns)) if self.absorb else columns

    @cached_property
    def influence(self) -> Array:
        basis, triangle = self._factorised
        return np.linalg.inv(triangle) @ basis.T

    @cached_property
    def _factorised(self) -> tuple[Array, Array]:
        return np.linalg.qr(self.within)

    @cached_property
    def projection(self) -> tuple[Absorber | None, Array]:
        basis = self._factorised[0].T
        if len(self.effects) == 1 and not self.effects[0].any():  # an intercept is one more row
            return None, np.vstack([basis, self.root / np.linalg.norm(self.root)])
        return self.absorb, np.ascontiguousarray(basis)


_IN_USE: WeakValueDictionary[tuple[object, ...], FixedPart] = WeakValueDictionary()


@stored("design")
class Design:
    """A regression's data. Each variable is a row of ``data`` times some of the ``sources``."""

    rows: Array  # the N documents in the sample
    data: Array  # (1 + regressors) x N, the outcome first
    sources: tuple[DocumentMeasure, ...]
    factors: tuple[tuple[int, ...], ...]  # for each variable, the sources that multiply it
    weights: Array
    effects: tuple[Array, ...]  # level numbers for each fixed effect; an intercept has one level
    share_controls: int = 0  # how many columns of the shares are further regressors

    @property
    def root(self) -> Array:
        return self.fixed_part.root

    @cached_property
    def fixed(self) -> list[int]:
        """The regressors that come from the metadata alone."""
        return [item for item, factors in enumerate(self.factors[1:]) if not factors]

    @cached_property
    def moving(self) -> list[int]:
        return [item for item, factors in enumerate(self.factors[1:]) if factors]

    @cached_property
    def linear(self) -> bool:
        """Only the outcome moves, so a coefficient is a fixed weighted sum of it."""
        return not self.moving and not self.share_controls

    @cached_property
    def fixed_part(self) -> FixedPart:
        """One for all the designs that hold the same arrays, as those of ``shares ~ x`` do."""
        part = FixedPart(self.data, tuple(self.fixed), self.weights, self.effects)
        key = (id(self.data), part.fixed, id(self.weights), *map(id, self.effects))
        return _IN_USE.setdefault(key, part)

    @property
    def parameters(self) -> int:
        """The slopes, the intercept, and each fixed effect's levels less one."""
        levels = sum(int(codes.max()) for codes in self.effects)
        return len(self.data) - 1 + self.share_controls + bool(self.effects) + levels

    @property
    def averaging(self) -> Array:
        """The vector whose product with a variable is its weighted mean."""
        return self.fixed_part.averaging

    @property
    def influence(self) -> Array:
        """Fixed regressors x N: the rows that give their coefficients, were there no others."""
        return self.fixed_part.influence

    def combined(self, weights: Array) -> Array:
        """The same for one or each row of ``weights`` on the outcome's mean and the slopes."""
        return weights[..., 1:] @ self.influence + weights[..., :1] * self.averaging

    def partial(self, vectors: Array) -> Array:
        """Residuals on the fixed effects and fixed regressors, of one vector or of each row."""
        absorb, basis = self.fixed_part.projection
        if absorb:
            vectors = absorb(vectors.T).T
        return vectors - (vectors @ basis.T) @ basis

    @cached_property
    def _named(self) -> tuple[NamedTopic, ...]:
        named = [topic for source in self.sources for topic in source.named_topics]
        return tuple({frozenset(topic.keywords): topic for topic in named}.values())

    def evaluate(self, shares: Array, topics: Array) -> list[Array]:
        """Each source's values in the sample; NaN if two names fall on one topic."""
        if len(named := self._named) > 1 and len({x.locate(topics) for x in named}) < len(named):
            return [np.full(len(self.rows), np.nan)] * len(self.sources)
        values = [source.values(shares, topics) for source in self.sources]
        return values if len(self.rows) == len(shares) else [each[self.rows] for each in values]

    def variable(self, at: int, values: list[Array], without: int | None = None) -> Array:
        """The outcome (0) or a moving regressor; ``without`` a source, its derivative in that."""
        product = self.fixed_part.scaled[at]
        for source in self.factors[at]:
            if source != without:
                product = product * values[source]
        return product

    def moving_columns(self, values: list[Array], shares: Array) -> Array:
        """A row for each moving regressor, then for each share that is a control."""
        columns = np.empty((len(self.moving) + self.share_controls, len(self.rows)))
        for row, item in enumerate(self.moving):
            columns[row] = self.variable(item + 1, values)
        if self.share_controls:
            columns[len(self.moving) :] = shares[self.rows, : self.share_controls].T * self.root
        return columns

    def pullback(
        self, shares: Array, topics: Array, values: list[Array], outcome: Array, columns: Array
    ) -> Array:
        """From derivatives in the outcome and the moving columns to those in the shares."""
        weights = np.zeros((len(self.sources), len(shares)))
        sample = slice(None) if len(self.rows) == len(shares) else self.rows
        for at, slopes in zip(self.fixed_part.scaled, (outcome, *columns), strict=False):
            for source in self.factors[at]:
                weights[source, sample] += slopes * self.variable(at, values, without=source)
        parts = (s.pullback(shares, topics, w) for s, w in zip(self.sources, weights, strict=True))
        total = next(parts) if self.sources else np.zeros(shares.shape)
        for part in parts:
            total += part
        if self.share_controls:
            total[sample, : self.share_controls] += (columns[len(self.moving) :] * self.root).T
        return total


class Solution:
    """The regression at one factorization. Everything is NaN where the regressors are collinear."""

    def __init__(self, design: Design, shares: Array, topics: Array) -> None:
        self.design, self._shares, self._topics = design, shares, topics
        self._values = design.evaluate(shares, topics)
        outcome = design.variable(0, self._values)
        # Taking out the origin changes no slope, and a constant outcome gets slopes of exactly 0.
        self.origin = outcome[0] / design.root[0] if design.effects else 0.0
        self.mean, self.outcome = outcome @ design.averaging, outcome - design.root * self.origin
        self.moving: Array | None = None  # the regressors that move, less what the others explain
        if not design.linear:
            self._columns = design.moving_columns(self._values, shares)
            self.moving = self._partialled = design.partial(self._columns)
            self._inverse = _left_inverse(self._partialled, self._columns)

    def coefficients(self) -> Array:
        design = self.design
        if design.linear:
            return design.influence @ self.outcome
        slopes, moving = np.empty(len(design.data) - 1), self._inverse @ self.outcome
        slopes[design.moving] = moving[: len(design.moving)]
        slopes[design.fixed] = design.influence @ (self.outcome - moving @ self._columns)
        return slopes

    def influence(self, item: int) -> Array:
        """The vector whose product with the outcome is this coefficient."""
        design = self.design
        if item in design.moving:
            return self._inverse[design.moving.index(item)]
        alone = design.influence[design.fixed.index(item)]
        return alone if design.linear else alone - (self._columns @ alone) @ self._inverse

    def combined(self, weights: Array) -> Array:
        """The same for a combination, with ``weights`` on the outcome's mean and the slopes."""
        total = weights[0] * self.design.averaging
        for item in np.flatnonzero(weights[1:]).tolist():
            total += weights[1 + item] * self.influence(item)
        return total

    def residual(self, vector: Array) -> Array:
        left = self.design.partial(vector)
        return left if self.design.linear else left - (self._inverse @ left) @ self._partialled

    def rounding(self) -> Array:
        """The most that errors of each variable's ``rounding`` move each coefficient, to first
        order: db = H(dy - dX b) + HH'dX'e."""
        design, shares, values = self.design, self._shares, self._values
        errors = [each.rounding(shares, self._topics)[design.rows] for each in design.sources]

        def error_in(at: int) -> Array:
            parts = (abs(design.variable(at, values, s)) * errors[s] for s in design.factors[at])
            return sum(parts, start=DATA_PRECISION * abs(design.variable(at, values)))

        if design.linear:
            return np.abs(design.influence) @ error_in(0)
        controls = [PRECISION * design.root] * design.share_controls
        columns = np.array([error_in(item + 1) for item in design.moving] + controls)
        influence = np.array([self.influence(item) for item in range(len(design.data) - 1)])
        direct = abs(influence) @ (error_in(0) + abs(self._inverse @ self.outcome) @ columns)
        tilt = abs(influence @ self._inverse.T) @ (columns @ abs(self.residual(self.outcome)))
        return direct + tilt

    def gradient(
        self,
        influence: Array,
        by_coefficient: float,
        by_residuals: Array | None = None,
        by_influence: Array | None = None,
        by_moving: Array | None = None,
        *,
        by_mean: float = 0.0,
    ) -> Array:
        """The derivative in the shares of a function of a coefficient, residuals and influence.

        With H the left inverse of the regressors X, M their residual maker, b = Hy, e = My, and
        h a row of H: de = M(dy - dX b) - H'dX'e, and dh = M dX Hh - H'dX'h.
        """
        outcome = by_coefficient * influence
        if by_residuals is not None:
            outcome += self.residual(by_residuals)
        columns = np.empty((0, 0))
        if not self.design.linear:
            inverse, residuals = self._inverse, self.residual(self.outcome)
            left = [-(inverse @ self.outcome), inverse @ influence]
            right = [outcome, by_coefficient * residuals]
            if by_residuals is not None:
                left.append(-(inverse @ by_residuals))
                right.append(residuals)
            if by_influence is not None:
                right[1] += self.residual(by_influence)
                left.append(-(inverse @ by_influence))
                right.append(influence)
            columns = np.array(left).T @ np.array(right)
            if by_moving is not None:
                left_over = self.design.partial(by_moving)
                columns += left_over - (left_over @ inverse.T) @ self._partialled
        if by_mean:
            outcome += by_mean * self.design.averaging
        return self.design.pullback(self._shares, self._topics, self._values, outcome, columns)


def _left_inverse(partialled: Array, columns: Array) -> Array:
    gram = partialled @ partialled.T
    try:
        inverse = np.linalg.inv(gram)
    except np.linalg.LinAlgError:
        return np.full(columns.shape, np.nan)
    inflation = inverse.diagonal() * np.einsum("qn,qn->q", columns, columns)
    worst = inflation.max()
    if not (inflation.min() > 0 and worst < COLLINEAR**-2):
        return np.full(columns.shape, np.nan)
    result = inverse @ partialled
    if worst > 1e4:  # the normal equations square the condition number; this step undoes that
        result = np.linalg.inv(result @ partialled.T) @ result
    return result
