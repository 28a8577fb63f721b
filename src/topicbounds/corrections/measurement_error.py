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
from topicbounds.corrections.correction import Case, OfNoisyShares, Scoring, correcting
from topicbounds.corrections.noisy_shares import NoisyShares
from topicbounds.corrections.regressions import AuditedRegression
from topicbounds.statistics.regression.least_squares import Design

LEAST_RELIABILITY = 0.5  # below it, most of a regressor's own variance is noise
MATERIAL = 0.1  # the part of a coefficient's variance that comes from its shares as controls
LEVERAGE_PROBES = 64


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

    def words_needed(self, design: Design, lengths: Array) -> int:
        return 2

    def at(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        return self._of(case).estimates(case, noisy, errors)

    def for_simulation(self, case: Case, real: Scoring, shares: Array) -> AuditedRegression:
        """The drawn shares know nothing of the outcome, so it is given the real slopes on them."""
        regression, own, algebra = case.regression, case.regression.corrected, self._of(case)
        solved = algebra.solve(case, NoisyShares(real.words, real.member.draws[0]))
        if own.design.factors[0] or solved is None:
            return regression
        design, shares = own.design, normalize_rows(shares)
        moving = design.moving_columns(design.evaluate(shares, case.names), shares)
        drawn = np.linalg.lstsq(design.partial(moving).T, design.data[0] * design.root)[0]
        data = design.data.copy()
        data[0] -= (solved[-1][1:] + drawn) @ moving / design.root
        changed: Any = replace(own, design=replace(design, data=data))
        return replace(regression, adjusted=changed)

    def _of(self, case: Case) -> "NoisyRegression":
        design = case.regression.corrected.design
        if design not in self._algebra:  # it holds a copy, or its key would never be let go
            self._algebra[design] = NoisyRegression(replace(design), case.regression.n_documents)
        return self._algebra[design]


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

    def solve(self, case: Case, noisy: NoisyShares) -> tuple[Array, ...] | None:
        """The columns, and once partialled out; their plain and corrected products; and the
        combination of them that is the residual. None if the noise leaves no signal."""
        design, controls = self.design, self._controls(case)
        values = [source.unbiased(noisy, case.names)[design.rows] for source in design.sources]
        columns = np.array([design.variable(at, values) for at in self._variables])
        columns = np.vstack([columns, noisy.shares[design.rows, :controls].T * design.root])
        partialled = design.partial(columns)
        products = partialled @ partialled.T
        corrected = products - self._noise_products(self._blocks(case.names, controls), noisy)
        sizes = np.sqrt(products.diagonal()[1:])
        if not (sizes.all() and np.isfinite(corrected).all()):
            return None
        if np.linalg.eigvalsh(corrected[1:, 1:] / np.outer(sizes, sizes))[0] < 1e-10:
            return None
        combination = np.append(1, -np.linalg.solve(corrected[1:, 1:], corrected[1:, 0]))
        return columns, partialled, products[1:, 1:], corrected[1:, 1:], combination

    def estimates(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        """A row's estimate and variance are NaN where most of what it rests on is noise."""
        design, weights = self.design, case.regression.weights(corrected=True)
        found = np.full((2, len(weights)), np.nan)
        if (solved := self.solve(case, noisy)) is None:
            return found[0], found[1]
        columns, partialled, products, corrected, combination = solved
        inverse, residuals, moving = (
            np.linalg.inv(corrected),
            combination @ partialled,
            partialled[1:],
        )
        blocks = self._blocks(case.names, self._controls(case))
        noise = self._noise_with(blocks, noisy, combination)[1:] if errors else moving[:0]
        mean = design.root / design.weights.sum()
        for row, each in enumerate(weights):
            on_moving = np.zeros(len(moving))
            on_moving[: len(design.moving)] = each[1:][design.moving]
            fixed = each[1:][design.fixed] @ design.influence
            direction = inverse @ (on_moving - columns[1:] @ fixed)
            own, through = fixed + each[0] * mean, direction @ products @ direction
            noisy_mostly = direction @ corrected @ direction < LEAST_RELIABILITY * through
            if errors and noisy_mostly and through > MATERIAL * (through + own @ own):
                continue
            found[0, row] = fixed @ (combination @ columns) - on_moving @ combination[1:]
            found[0, row] += each[0] * mean @ columns[0]
            if errors:
                influence = own + direction @ moving
                scores = influence * residuals - direction @ noise
                variance = case.regression.corrected.variance
                found[1, row] = variance.of_scores(scores, influence, residuals, moving)
        return found[0], found[1]

    def _controls(self, case: Case) -> int:
        """A fit with another number of topics has other shares as controls."""
        spare = len(case.names) - case.regression.n_topics
        return self.design.share_controls and self.design.share_controls + spare

    def _blocks(self, names: Array, controls: int) -> list[tuple[slice, Array]]:
        """Each block's columns, and its loadings on the K shares."""
        identity, first = np.eye(len(names)), len(self._variables)
        blocks = [
            (slice(column, column + 1), source.unmapped().values(identity, names)[:, None])
            for column, source in self._sources.items()
        ]
        return blocks + [(slice(first, first + controls), identity[:, :controls])] * bool(controls)

    def _noise_products(self, blocks: list[tuple[slice, Array]], noisy: NoisyShares) -> Array:
        """What the noise adds, on average, to the cross products of the partialled columns."""
        noise = np.zeros((blocks[-1][0].stop,) * 2)
        for (a, (rows, left)), (b, (columns, right)) in product(enumerate(blocks), repeat=2):
            if self._factors[a, b].any():
                noise[rows, columns] = left.T @ noisy.summed_covariance(self._factors[a, b]) @ right
        return noise

    def _noise_with(
        self, blocks: list[tuple[slice, Array]], noisy: NoisyShares, combination: Array
    ) -> Array:
        """What it adds, by observation, to each column's product with a combination of them."""
        noise = np.zeros((len(combination), len(self.design.rows)))
        for (a, (rows, left)), (b, (columns, right)) in product(enumerate(blocks), repeat=2):
            if (factors := self._factors[a, b][:, None]).any():
                covariances = noisy.covariances(left, right @ combination[columns])
                noise[rows] += (self._charges[a] @ np.where(factors, factors * covariances, 0)).T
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
