"""Least squares with shares as regressors, corrected for the noise in each document's shares.

Noise inflates the regressors' cross products, by ``sum(weight * (1 - leverage) * covariance)`` once
controls and fixed effects are partialled out. That is subtracted, and the sandwich uses the
corrected moments. See Fuller (1987), "Measurement Error Models", section 3.1.

A variable is ``A @ shares @ loadings``. The sparse N x D matrix A holds the weights, any
interaction, and any lag or mean by period. With M the residual maker, a document's noise enters the
product of two variables with the factor ``(A.T @ M @ B)[d, d]``; the above is the simplest case.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.corrections.correction import (
    AuditedRegression,
    Case,
    OfNoisyShares,
    Scoring,
    correcting,
)
from topicbounds.corrections.noisy_shares import NoisyShares
from topicbounds.statistics.regression.least_squares import Design, unit_indicators
from topicbounds.statistics.transforms import per_document

LEAST_RELIABILITY = 0.5  # below it, most of a regressor's own variance is noise
MATERIAL = 0.1  # the part of a coefficient's variance that comes from its shares as controls
LEVERAGE_PROBES = 64
_Block = tuple[slice, Array]  # some columns, and their loadings on the K shares


@correcting
class MeasurementError(OfNoisyShares):
    name, brief = "measurement error", "for noise in the shares"
    sentence = (
        "we use shares that are unbiased at any document length (Arora et al., 2016), and correct "
        "the regression for their measurement error (Fuller, 1987), allowing for repeated words"
    )

    def __init__(self) -> None:
        self._algebra: WeakKeyDictionary[Design, NoisyRegression] = WeakKeyDictionary()

    def applies(self, design: Design) -> bool:
        degrees = ([design.sources[at].degree for at in each] for each in design.factors)
        return not design.linear and all(each in ([], [1]) for each in degrees)

    def at(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        return self._of(case).estimates(case, noisy, errors)

    def for_simulation(self, case: Case, real: Scoring, shares: Array) -> AuditedRegression:
        """The drawn shares know nothing of the outcome, so it is given the real slopes on them."""
        regression, own, algebra = case.regression, case.regression.corrected, self._of(case)
        fit = algebra.solve(case, NoisyShares(real.words, real.member.draws[0]))
        if own.design.factors[0] or not fit.is_valid:
            return regression
        design, shares = own.design, normalize_rows(shares)
        moving = design.moving_columns(design.evaluate(shares, case.names), shares)
        drawn = np.linalg.lstsq(design.partial(moving).T, design.data[0] * design.root)[0]
        data = design.data.copy()
        data[0] -= (fit.residual[1:] + drawn) @ moving / design.root
        changed: Any = replace(own, design=replace(design, data=data))
        return replace(regression, adjusted=changed)

    def _of(self, case: Case) -> "NoisyRegression":
        design = case.regression.corrected.design
        if design not in self._algebra:  # it holds a copy, or its key would never be let go
            self._algebra[design] = NoisyRegression(replace(design), case.regression.n_documents)
        return self._algebra[design]


class CorrectedFit:
    """Least squares of the first of ``columns`` on the others and on a design's fixed part, once
    ``noise`` is taken from their cross products. It is NaN if that leaves less than ``least``."""

    def __init__(self, design: Design, columns: Array, noise: Array, least: float) -> None:
        self.design, self.columns, self.partialled = design, columns, design.partial(columns)
        products = self.partialled @ self.partialled.T
        self.plain, self.corrected = products[1:, 1:], (products - noise)[1:, 1:]
        sizes = np.sqrt(self.plain.diagonal())
        self.is_valid = (
            sizes.all()
            and np.isfinite(products - noise).all()
            and (np.linalg.eigvalsh(self.corrected / np.outer(sizes, sizes)) > least).all()
        )
        self._inverse = np.linalg.inv(self.corrected) if self.is_valid else self.plain * np.nan
        # The combination of the columns that is the residual.
        self.residual = np.append(1, -self._inverse @ (products - noise)[1:, 0])

    def target(self, weights: Array) -> tuple[float, Array, Array]:
        """Its estimate, and its influence in two parts: through the fixed part, and as weights on
        the partialled regressors."""
        design, columns, moving = self.design, self.columns, np.zeros(len(self.plain))
        moving[: len(design.moving)] = weights[1:][design.moving]
        fixed, mean = weights[1:][design.fixed] @ design.influence, weights[0] * design.averaging
        slopes = fixed @ (self.residual @ columns) - moving @ self.residual[1:]
        direction = self._inverse @ (moving - columns[1:] @ fixed)
        return slopes + mean @ columns[0], fixed + mean, direction


class NoisyRegression:
    """A design in which each moving variable is one share, or sum of shares, times metadata.

    Its columns are the outcome, the moving regressors, and any shares that are controls. Those with
    noise form blocks: one for each such variable, and one for all the controls.
    """

    def __init__(self, design: Design, n_documents: int) -> None:
        self.design = design
        self._variables = [0, *(item + 1 for item in design.moving)]
        self._sources = {
            column: design.sources[source]
            for column, at in enumerate(self._variables)
            for source in design.factors[at]
        }
        maps = [
            sparse.diags_array(design.data[self._variables[column]] * design.root)
            @ source.matrix()[design.rows]
            for column, source in self._sources.items()
        ]
        if design.share_controls:
            identity = sparse.eye_array(n_documents, format="csr")
            maps.append(sparse.diags_array(design.root) @ identity[design.rows])
        self._factors = noise_factors(design, maps)
        # A document's noise is charged to the observations that it enters, in proportion.
        self._charges = [abs(each) / np.maximum(abs(each).sum(axis=0), 1e-300) for each in maps]

    def solve(self, case: Case, noisy: NoisyShares) -> CorrectedFit:
        design, controls = self.design, self._controls(case)
        values = [source.unbiased(noisy, case.names)[design.rows] for source in design.sources]
        columns = np.array([design.variable(at, values) for at in self._variables])
        columns = np.vstack([columns, noisy.shares[design.rows, :controls].T * design.root])
        noise = np.zeros((len(columns), len(columns)))
        for _, factors, (rows, left), (others, right) in self._pairs(case):
            noise[rows, others] = left.T @ noisy.summed_covariance(factors) @ right
        return CorrectedFit(design, columns, noise, 1e-10)

    def estimates(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        """A row's estimate and variance are NaN where most of what it rests on is noise."""
        fit, weights = self.solve(case, noisy), case.regression.weights(corrected=True)
        found = np.full((2, len(weights)), np.nan)
        if not (errors and fit.is_valid):
            return np.array([fit.target(each)[0] for each in weights]), found[1]
        residuals, moving = fit.residual @ fit.partialled, fit.partialled[1:]
        noise = self._noise_with(case, noisy, fit.residual)
        variance = case.regression.corrected.variance
        for row, (estimate, own, direction) in enumerate(map(fit.target, weights)):
            through = direction @ fit.plain @ direction
            noisy_mostly = direction @ fit.corrected @ direction < LEAST_RELIABILITY * through
            if not (noisy_mostly and through > MATERIAL * (through + own @ own)):
                influence = own + direction @ moving
                scores = influence * residuals - direction @ noise[1:]
                found[:, row] = estimate, variance.of_scores(scores, influence, residuals, moving)
        return found[0], found[1]

    def _controls(self, case: Case) -> int:
        """A fit with another number of topics has other shares as controls."""
        spare = len(case.names) - case.regression.n_topics
        return self.design.share_controls and self.design.share_controls + spare

    def _pairs(self, case: Case) -> Iterator[tuple[int, Array, _Block, _Block]]:
        """The blocks that share noise: the first one's place, the factors on it, and the two."""
        identity, first, count = np.eye(len(case.names)), len(self._variables), self._controls(case)
        blocks = [
            (slice(column, column + 1), per_document(source).values(identity, case.names)[:, None])
            for column, source in self._sources.items()
        ]
        blocks += [(slice(first, first + count), identity[:, :count])] * bool(count)
        for a, b in product(range(len(blocks)), repeat=2):
            if self._factors[a, b].any():
                yield a, self._factors[a, b], blocks[a], blocks[b]

    def _noise_with(self, case: Case, noisy: NoisyShares, combination: Array) -> Array:
        """What noise adds, by observation, to each column's product with a combination of them."""
        noise = np.zeros((len(combination), len(self.design.rows)))
        for at, factors, (rows, left), (others, right) in self._pairs(case):
            covariances = noisy.covariances(left, right @ combination[others]).T
            noise[rows] += np.where(factors, factors * covariances, 0) @ self._charges[at].T
        return noise


def noise_factors(design: Design, maps: list[sparse.csr_array]) -> dict[tuple[int, int], Array]:
    """``(A.T @ M @ B)[d, d]`` for each pair of maps, where M is the design's residual maker."""
    pairs = list(product(range(len(maps)), repeat=2))
    factors = {(a, b): (maps[a] * maps[b]).sum(axis=0) for a, b in pairs}
    for basis in _projection_bases(design):
        images = [each.T @ basis for each in maps]
        for a, b in pairs:
            factors[a, b] -= (images[a] * images[b]).sum(axis=1)
    return factors


def _projection_bases(design: Design) -> Iterator[Array | sparse.csr_array]:
    """Matrices U whose ``U @ U.T`` sum to the projection on the fixed regressors and effects.

    The sum is exact but for the part of a second or later fixed effect, which random signs estimate
    without bias, as in Kline, Saggio and Soelvsten (2020), "Leave-out estimation of variance
    components". Their error averages out over the documents.
    """
    absorb, basis = design.fixed_part.projection
    yield basis.T
    if absorb is None:
        return
    yield (largest := unit_indicators(max(design.effects, key=np.max), design.root))
    rng = np.random.default_rng(0)
    for _ in range(LEVERAGE_PROBES if len(design.effects) > 1 else 0):
        signs = rng.choice([-1.0, 1.0], (len(design.rows), 1))
        rest = signs - largest @ (largest.T @ signs) - absorb(signs)
        yield rest / np.sqrt(LEVERAGE_PROBES)
