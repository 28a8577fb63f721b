"""Statistics with no unbiased form, scored on the same number of words from every document.

Equal lengths remove the effect of length, as in Hansen, McMahon and Prat (2018), "Transparency and
deliberation within the FOMC". The scores are still attenuated, and biased by an amount that depends
on the topic. Both are sized on documents simulated from the fit, whose true values are known.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from topicbounds.auditing.refits import Fit, mean_shares
from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint
from topicbounds.core.posterior import dirichlet_rows
from topicbounds.fit.generative import draw_counts
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.standard_errors import Variance

TOO_SHORT = 0.01  # the share of the documents that may be left out to keep the others longer
LEAST_LENGTH = 5
SUBSAMPLES, SIMULATIONS, TOPIC_DRAWS = 8, 8, 6
LEAST_CORRELATION = 0.2  # of simulated scores with the true values


def common_length(lengths: Array) -> int:
    """The number of words that all but a few of the documents have."""
    return max(int(np.quantile(lengths, TOO_SHORT, method="lower")), LEAST_LENGTH)


class EqualLengths:
    """One fit's scores of the documents at ``length`` words. Each is D x K, made when needed."""

    def __init__(
        self, counts: sparse.csr_array, fit: Fit, length: int, rng: np.random.Generator
    ) -> None:
        self._counts, self._fit, self._length, self._rng = counts, fit, length, rng

    def estimates(
        self,
        regressions: list[tuple[Design, Variance, tuple[int, ...], Array | float]],
        names: list[Array],
    ) -> list[Array]:
        """For each regression, its items' estimates and standard errors (2 x items).

        They are NaN where scores of so few words say next to nothing about the statistic.
        A regression's last part is its outcome's overfitting, and ``names`` has what locates
        its named topics.
        """

        def outcomes(all_shares: Iterator[Array]) -> list[Array]:
            """For each regression, a row for each set of shares."""
            designs = [(design, own) for (design, *_), own in zip(regressions, names, strict=True)]
            rows = [
                [design.variable(0, design.evaluate(shares, own)) for design, own in designs]
                for shares in all_shares
            ]
            return [np.array(each) for each in zip(*rows, strict=True)]

        parts = map(outcomes, (self._subsampled(), self._under_draws(), self._simulated()))
        return [
            _calibrated(*regression, *own)
            for regression, *own in zip(regressions, *parts, strict=True)
        ]

    def _subsampled(self) -> Iterator[Array]:
        for _ in range(SUBSAMPLES):
            words = subsample(self._counts, self._length, self._rng)
            yield mean_shares(words, self._fit.topics, self._fit.alpha)

    def _under_draws(self) -> Iterator[Array]:
        words, draws = subsample(self._counts, self._length, self._rng), self._fit.draws
        for topics in draws[:: -(-len(draws) // TOPIC_DRAWS)]:
            yield mean_shares(words, topics, self._fit.alpha)

    def _simulated(self) -> Iterator[Array]:
        """In turn: shares from the fit's posterior, and the scores of words drawn from them."""
        topics, alpha = self._fit.topics, self._fit.alpha
        parameters = self._fit.share_parameters(self._counts)
        lengths = np.full(len(parameters), self._length)
        for _ in range(SIMULATIONS):
            yield (shares := dirichlet_rows(parameters, self._rng))
            yield mean_shares(draw_counts(shares, topics, lengths, self._rng), topics, alpha)


def _calibrated(
    design: Design,
    variance: Variance,
    items: tuple[int, ...],
    overfitting: Array | float,
    subsampled: Array,
    under_draws: Array,
    simulated: Array,
) -> Array:
    """Take out both biases, undo the attenuation, and widen the interval by each bias."""
    true, scored = simulated[0::2], simulated[1::2]
    left, right = design.partial(true).ravel(), design.partial(scored).ravel()
    if not left @ right > LEAST_CORRELATION * np.linalg.norm(left) * np.linalg.norm(right):
        return np.full((2, len(items)), np.nan)
    attenuation = left @ right / (left @ left)
    outcome, influence = subsampled.mean(axis=0) - overfitting, design.influence[list(items)]
    residuals = design.partial(outcome)
    sampling = np.array([variance.of(row, residuals) for row in influence])
    between = (under_draws @ influence.T).var(axis=0, ddof=min(1, len(under_draws) - 1))
    bias = influence @ (scored - attenuation * true).mean(axis=0)
    doubt = np.abs(bias) + np.abs((influence * overfitting).sum(axis=1))
    with np.errstate(invalid="ignore"):  # a two-way variance can be negative
        error = np.sqrt(sampling + between) + doubt / variance.critical
    return np.array([influence @ outcome - bias, error]) / attenuation


def subsample(counts: sparse.csr_array, length: int, rng: np.random.Generator) -> sparse.csr_array:
    """``length`` words of each document without replacement, or all those of a shorter one."""
    lengths = counts.sum(axis=1, dtype=np.int64)
    tokens, starts = counts.indices.repeat(counts.data), np.cumsum(lengths) - lengths
    rows, terms = [], []
    for taken in range(min(length, lengths.max())):  # Fisher-Yates, in all documents at once
        checkpoint()
        left = np.flatnonzero(lengths > taken).astype(np.int32)
        chosen = starts[left] + rng.integers(taken, lengths[left])
        rows.append(left)
        terms.append(tokens[chosen])
        tokens[chosen] = tokens[starts[left] + taken]
    cells = np.concatenate(rows), np.concatenate(terms)
    return sparse.csr_array((np.ones(len(cells[0]), np.int32), cells), shape=counts.shape)
