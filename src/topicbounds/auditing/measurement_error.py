"""Least squares with shares as regressors, corrected for the noise in each document's shares.

Noise inflates the regressors' cross products, by ``sum(weight * (1 - leverage) * covariance)`` once
controls and fixed effects are partialled out. That is subtracted, and the sandwich uses the
corrected moments. See Fuller (1987), "Measurement Error Models", section 3.1.

A variable is ``A @ shares @ loadings``. The sparse N x D matrix A holds the weights, any
interaction, and any lag or mean by period. With M the residual maker, a document's noise enters the
product of two variables with the factor ``(A.T @ M @ B)[d, d]``; the above is the simplest case.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from topicbounds.auditing.few_clusters import TwoWayOrJackknife
from topicbounds.auditing.linear_maps import matrix_of, unmapped
from topicbounds.auditing.unbiased import UnbiasedShares
from topicbounds.core.arrays import Array
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.variance import Variance

LEAST_RELIABILITY = 0.5  # below it, most of a regressor's own variance is noise
LEVERAGE_PROBES = 64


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
            @ matrix_of(source)[design.rows]
            for column, source in self._sources.items()
        ]
        if design.share_controls:
            identity = sparse.eye_array(n_documents, format="csr")
            maps.append(sparse.diags_array(design.root) @ identity[design.rows])
        self._factors = _noise_factors(design, maps)
        # A document's noise is charged to the observations that it enters, in proportion.
        self._charges = [abs(each) / np.maximum(abs(each).sum(axis=0), 1e-300) for each in maps]

    def estimates(
        self,
        variance: Variance,
        items: tuple[int, ...],
        unbiased: UnbiasedShares,
        names: Array,
        controls: int,
    ) -> Array:
        """The items' coefficients and variances (2 x items), with ``controls`` shares as controls.

        ``names`` locates named topics. All is NaN where noise is most of a regressor's variance.
        """
        design, blocks = self.design, self._blocks(names, controls)
        values = [unbiased.values(source, names)[design.rows] for source in design.sources]
        columns = np.array([design.variable(at, values) for at in self._variables])
        columns = np.vstack([columns, unbiased.shares[design.rows, :controls].T * design.root])
        partialled = design.partial(columns)
        products = partialled @ partialled.T
        corrected = products - self._noise_products(blocks, unbiased)
        named = [design.moving.index(item) for item in items if item in design.moving]
        if not _reliable(products[1:, 1:], corrected[1:, 1:], named):
            return np.full((2, len(items)), np.nan)
        inverse = np.linalg.inv(corrected[1:, 1:])
        combination = np.append(1, -inverse @ corrected[1:, 0])  # of the columns: the residual
        residuals, moving = combination @ partialled, partialled[1:]
        noise = self._noise_with(blocks, unbiased, combination)[1:]
        found = []
        for item in items:
            if item in design.moving:
                column = design.moving.index(item)
                coefficient, own, weights = -combination[1 + column], 0.0, inverse[column]
            else:
                own = design.influence[design.fixed.index(item)]
                coefficient, weights = own @ (combination @ columns), -inverse @ (columns[1:] @ own)
            influence = own + weights @ moving
            scores = influence * residuals - weights @ noise
            found.append((coefficient, _sandwich(variance, scores, influence, residuals, moving)))
        return np.array(found).T

    def _blocks(self, names: Array, controls: int) -> list[tuple[slice, Array]]:
        """Each block's columns, and its loadings on the K shares."""
        identity, first = np.eye(len(names)), len(self._variables)
        blocks = [
            (slice(column, column + 1), unmapped(source).values(identity, names)[:, None])
            for column, source in self._sources.items()
        ]
        return blocks + [(slice(first, first + controls), identity[:, :controls])] * bool(controls)

    def _noise_products(self, blocks: list[tuple[slice, Array]], unbiased: UnbiasedShares) -> Array:
        """What the noise adds, on average, to the cross products of the partialled columns."""
        noise = np.zeros((blocks[-1][0].stop,) * 2)
        for (a, (rows, left)), (b, (columns, right)) in product(enumerate(blocks), repeat=2):
            if self._factors[a, b].any():
                noise[rows, columns] = (
                    left.T @ unbiased.summed_covariance(self._factors[a, b]) @ right
                )
        return noise

    def _noise_with(
        self, blocks: list[tuple[slice, Array]], unbiased: UnbiasedShares, combination: Array
    ) -> Array:
        """What it adds, by observation, to each column's product with a combination of them."""
        noise = np.zeros((len(combination), len(self.design.rows)))
        for (a, (rows, left)), (b, (columns, right)) in product(enumerate(blocks), repeat=2):
            if (factors := self._factors[a, b][:, None]).any():
                covariances = unbiased.covariances(left, right @ combination[columns])
                noise[rows] += (self._charges[a] @ np.where(factors, factors * covariances, 0)).T
        return noise


def _noise_factors(design: Design, maps: list[sparse.csr_array]) -> dict[tuple[int, int], Array]:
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
    yield np.linalg.qr(design.within)[0]
    if design.absorb is None:
        return
    codes = max(design.effects, key=np.max)
    entries = design.root / np.sqrt(np.bincount(codes, design.weights))[codes]
    yield (largest := sparse.csr_array((entries, (np.arange(len(codes)), codes))))
    rng = np.random.default_rng(0)
    for _ in range(LEVERAGE_PROBES if len(design.effects) > 1 else 0):
        signs = rng.choice([-1.0, 1.0], (len(codes), 1))
        rest = signs - largest @ (largest.T @ signs) - design.absorb(signs)
        yield rest / np.sqrt(LEVERAGE_PROBES)


def _reliable(products: Array, corrected: Array, columns: list[int]) -> bool:
    """Whether signal is left in every direction, and is most of these columns' own variance."""
    sizes = np.sqrt(products.diagonal())
    if not (sizes.all() and np.isfinite(corrected).all()):
        return False
    if np.linalg.eigvalsh(corrected / np.outer(sizes, sizes))[0] < 1e-10:
        return False
    reliability = np.linalg.inv(products).diagonal() / np.linalg.inv(corrected).diagonal()
    return bool((reliability[columns] >= LEAST_RELIABILITY).all())


def _sandwich(
    variance: Variance, scores: Array, influence: Array, residuals: Array, moving: Array
) -> float:
    """The corrected scores' variance, inflated as the jackknife inflates that of the plain ones."""
    if isinstance(variance, TwoWayOrJackknife):
        one_way = _sandwich(variance.one_way, scores, influence, residuals, moving)
        return float(np.maximum(Variance.of(variance, scores, np.ones(len(scores))), one_way))
    plain = Variance.of(variance, influence, residuals)
    inflation = variance.of(influence, residuals, moving) / plain if plain else 1.0
    return Variance.of(variance, scores, np.ones(len(scores))) * inflation
