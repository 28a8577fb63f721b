"""A regression on a concept that a random sample of the documents is coded for.

Each code is completed: its prediction, plus the error of that over its chance if it is coded. That
is unbiased whatever the predictions, and so are the cross products once the noise of completing is
taken out. See Angelopoulos, Bates, Fannjiang, Jordan and Zrnic (2023), "Prediction-powered
inference", and Egami, Hinck, Stewart and Wei (2023), "Using imperfect surrogates for downstream
inference". The estimate is then mixed with that from the codes alone, as in Angelopoulos, Duchi
and Zrnic (2023), "PPI++". The noise is independent between documents, so any robust variance of
the completed scores allows for it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr, ndtri, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.corrections import findings
from topicbounds.corrections.coding import TOO_FEW, Alone, Coding, coded_sources
from topicbounds.corrections.correction import (
    JUDGED,
    AuditedRegression,
    Case,
    Correction,
    Scoring,
    correcting,
)
from topicbounds.corrections.findings import Agreement, AuditedCoefficient, Conclusion, Span
from topicbounds.corrections.measurement_error import CorrectedFit, noise_factors
from topicbounds.corrections.verdicts import Figures
from topicbounds.statistics.regression.least_squares import Design

NO_VARIATION = findings.Obstacle(
    TOO_FEW,
    "Once the controls and fixed effects are out, these codes leave too little variation to "
    "estimate from. Code at least as many documents again, or use coarser fixed effects.",
)
MOST_TRAINED = 1_000  # the work is cubic in these; further coded documents are predicted from them
ROUNDS = 3
_LEAST_WEIGHT, _LEAST_NOISE = 1e-4, 0.01  # as shares of the codes' variance

Features: TypeAlias = Array | sparse.csr_array  # a row for each document


@correcting
class PredictionPowered(Correction):
    name, brief = "codes", "codes and predictions, at one fit"
    sentence = (
        "We predicted each document's code from its words, its topic shares and the regression's "
        "other variables, leaving out its own code, and corrected the regression by the errors of "
        "prediction in the random sample that was coded (Angelopoulos et al., 2023; Egami et "
        "al., 2023). The interval allows for sampling error and for which documents were coded, "
        "and does not assume that the topics or the predictions are right."
    )

    def applies(self, design: Design) -> bool:
        return bool(coded_sources(design))

    def for_simulation(self, case: Case, real: Scoring, shares: Array) -> AuditedRegression:
        """The topics leave no bias to measure."""
        return replace(case.regression, correction="none")

    def estimate(self, cases: Sequence[Case], scoring: Scoring) -> list[Array]:
        """The sampling error is that with all documents coded, and the third row coding's own."""
        counts, published = scoring.words.counts, scoring.published
        shares = published.shares if published else scoring.member.word_shares(counts)
        return [estimates(each.regression, shares, counts) for each in cases]


def estimates(regression: AuditedRegression, shares: Array, counts: sparse.csr_array) -> Array:
    """3 x targets, as ``Correction.estimate`` gives them."""
    design, coding = regression.corrected.design, regression.coding
    assert coding
    uses = (counts[design.rows] != 0).astype(np.float64)
    words = sparse.diags_array(1 / np.sqrt(np.maximum(uses.sum(axis=1), 1))) @ uses
    own = shares[design.rows].clip(0)
    completed = _Completed(design, coding, [np.c_[own, np.sqrt(own)], words, *_features(design)])
    pairs = zip(regression.weights(), map(regression.codes_alone, regression.targets), strict=True)
    return np.array([_mixed(regression, completed, *each) for each in pairs]).T


def _features(design: Design) -> Iterator[Features]:
    """Blocks that the design knows: its other variables, fixed effects and own predictions."""
    blocks = [design.data[1:].T]
    if not design.factors[0]:
        blocks.append((design.partial(design.data[0] * design.root) / design.root)[:, None])
    groups = [each for each in design.effects if each.any()]
    for source in coded_sources(design):
        for values, is_label in zip(source.predictions, source.are_labels, strict=True):
            own = values[design.rows]
            (groups if is_label else blocks).append(own.astype(int) if is_label else own[:, None])
    for block in blocks:
        if (block := block[:, np.ptp(block, axis=0) > 0]).size:
            yield ((block - block.mean(axis=0)) / block.std(axis=0)).clip(-5, 5)
    yield from (sparse.csr_array((np.ones(len(x)), (np.arange(len(x)), x))) for x in groups)


class _Completed:
    """Least squares on completed codes. Its variables are the outcome and the coded regressors."""

    def __init__(self, design: Design, coding: Coding, features: list[Features]) -> None:
        self.weights, self.uncoded, coded = coding.weights, coding.uncoded, coding.coded
        variables, size = [0, *(item + 1 for item in design.moving)], len(design.rows)
        factors = [design.factors[at] for at in variables]
        found = {tuple[int, ...](): np.array([np.ones(size), np.zeros(size), np.zeros(size)])}
        for each in set(factors) - {()}:
            codes = math.prod(coded_sources(design)[at].codes[design.rows[coded]] for at in each)
            mean, variance = predict(features, coded, np.asarray(codes))
            errors = np.zeros(size)
            errors[coded] = codes - mean[coded]
            found[each] = np.array([mean, errors, np.sqrt(variance)])
        data = np.array([design.fixed_part.scaled[at] for at in variables])
        predicted, self._errors, self._spread = np.stack([found[x] for x in factors], 1) * data
        self._same = np.array([[x == y for x in factors] for y in factors])
        self.left = noise_factors(design, [sparse.eye_array(size, format="csr")])[0, 0]
        columns, self.predicted = predicted + self.weights * self._errors, design.partial(predicted)
        noise = [self._noise(each, self.weights).sum(axis=1) for each in np.eye(len(variables))]
        self.fit = CorrectedFit(design, columns, np.array(noise), 1e-8)

    def _noise(self, combination: Array, weights: Array | float) -> Array:
        """What completing adds to each variable's product with a combination, by observation."""
        seen = weights * self._errors * (combination @ self._errors)
        expected = self._spread * ((self._same * combination) @ self._spread)
        return self.left * (weights - 1) * (seen + expected)

    def target(self, weights: Array) -> tuple[float, Array, Array, Array]:
        """Its estimate and scores, and its scores and influence under the predictions alone."""
        estimate, fixed, direction = self.fit.target(weights)
        residual, scores = self.fit.residual, []
        for columns, own in ((self.fit.partialled, self.weights), (self.predicted, 0.0)):
            influence, noise = fixed + direction @ columns[1:], self._noise(residual, own)[1:]
            scores.append(influence * (residual @ columns) - direction @ noise)
        return estimate, scores[0], scores[1], influence


def _mixed(
    regression: AuditedRegression, completed: _Completed, weights: Array, alone: Alone | None
) -> tuple[float, float, float]:
    """The estimate, and two errors whose root sum of squares, times z, is the interval's margin."""
    estimate, scores, predicted, influence = completed.target(weights)
    variance, margin = regression.corrected.variance, math.nan
    quantile, uncoded = (1 + variance.level) / 2, completed.uncoded
    if np.isfinite(estimate):
        if alone and (gap := scores - alone.scores).any():
            share = float(np.clip(-(alone.scores @ gap) / (gap @ gap), 0, 1))
            estimate = share * estimate + (1 - share) * alone.span.estimate
            scores, predicted = alone.scores + share * gap, share * predicted
        moving = completed.predicted[1:] if len(completed.predicted) > 1 else None
        residuals = completed.fit.residual @ completed.fit.partialled
        coding = uncoded @ np.square(scores - predicted) / completed.left.mean()
        total = max(variance.of_scores(scores, influence, residuals, moving), coding)
        # A few large errors of prediction make up most of the variance, which is then uncertain.
        fourth = uncoded @ np.square(np.square(scores - predicted))
        degrees = min(variance.degrees(influence, moving), 2 * total**2 / max(fourth, 1e-300))
        margin = stdtrit(degrees, quantile) * math.sqrt(total)
    if alone and not margin < (theirs := alone.span.upper - alone.span.estimate):
        estimate, scores, margin = alone.span.estimate, alone.scores, theirs
        total = max((margin / ndtri(quantile)) ** 2, scores @ scores)
        coding = uncoded @ np.square(scores)
    if not margin > 0:
        return math.nan, math.nan, math.nan
    part = max(1 - coding / max(total, scores @ scores), 0)
    error = margin / ndtri(quantile)
    return estimate, error * math.sqrt(part), error * math.sqrt(1 - part)


class CodedFigures(Figures):
    """Every fit gives a valid estimate, so their mean is valid with no variance between them."""

    @cached_property
    def _fits(self) -> Array:
        """Estimates, errors with every document coded, and errors."""
        fits = (self.refits if len(self.refits) else self.reference).estimated()
        return np.array([fits.estimate, fits.sampling_error, fits.error])

    @cached_property
    def obstacle(self) -> findings.Obstacle:
        return self.found.obstacle or (findings.NO_OBSTACLE if self._fits.size else NO_VARIATION)

    @cached_property
    def p_value(self) -> float:
        if self.obstacle:
            return math.nan
        return float(2 * ndtr(-abs(self._fits[0].mean()) / self._fits[2].mean()))

    def finding(self, p_holm: float, size: float) -> AuditedCoefficient:
        critical = float(ndtri((1 + self.found.level) / 2))
        nearby = np.hstack([[], *(each.estimated().estimate for each, _ in self.nearby)])
        found = self._steps(critical, self.reference.error)
        found = replace(found, nearby=Span.of(nearby), in_nearby=Agreement(*[len(nearby)] * 3))
        if self.obstacle:
            return replace(found, borderline=False)
        estimate, least, error = self._fits.mean(axis=1)
        overall = Span.around(estimate, critical * error)
        ends = np.abs(self._fits[0]) - critical * self._fits[2]
        is_close = bool(abs(ends.mean()) < 2 * ends.std() / math.sqrt(len(ends)))
        return replace(
            found,
            overall=overall,
            verdict=Conclusion.HOLDS if overall.sign() else Conclusion.NO_CLEAR_EFFECT,
            borderline=is_close and found.role in JUDGED,
            codes=_with_plan(found.codes, float(least / error)),
        )


def _with_plan(codes: findings.Codes, least: float) -> findings.Codes:
    """The variance from coding falls as 1/n - 1/N, and the rest stays."""
    if least >= 0.5 or codes.coded == codes.documents:
        return codes._replace(least_width=least)
    part = (0.25 - least**2) / (1 - least**2)
    needed = 1 / (part / codes.coded + (1 - part) / codes.documents)
    more = min(50 * math.ceil((needed - codes.coded) / 50), codes.documents - codes.coded)
    return codes._replace(least_width=least, to_halve=more)


def predict(blocks: Sequence[Features], coded: Array, codes: Array) -> tuple[Array, Array]:
    """Each document's expected code and its variance, from the ``codes`` of the rows ``coded``.

    It is a ridge regression on blocks of features, such as the words and the shares. The marginal
    likelihood sets each block's weight (MacKay, 1992, "Bayesian interpolation"). A coded document
    is predicted without its own code, which has a closed form, so nothing is random. A poor
    prediction only widens an interval.
    """
    (low, high), size = (codes.min(), codes.max()), blocks[0].shape[0]
    if low == high:
        return np.full(size, low), np.zeros(size)
    scaled, step = (codes - low) / (high - low), -(-len(coded) // MOST_TRAINED)
    scores = _ridge(blocks, coded[::step], scaled[::step])
    if np.isin(scaled, (0, 1)).all():
        mean = _logistic(scores, coded, scaled)
        variance = mean * (1 - mean)
    else:
        mean = scores.clip(0, 1)
        variance = np.full(size, np.square(scaled - mean[coded]).mean())
    return low + (high - low) * mean, (high - low) ** 2 * variance


def _ridge(blocks: Sequence[Features], seen: Array, codes: Array) -> Array:
    kernels, count, spread = [], len(seen), max(codes.var(), 1e-6)
    for block in blocks:
        gram = block[seen] @ block[seen].T
        gram = gram.toarray() if isinstance(gram, sparse.sparray) else gram
        kernels.append(gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean())
    stack = np.array([*kernels, np.eye(count)])
    sizes = np.maximum(np.einsum("bnn->b", stack) / count, 1e-6)
    least = spread * np.append(np.full(len(blocks), _LEAST_WEIGHT), _LEAST_NOISE) / sizes
    weights = spread / len(stack) / sizes
    for left in range(ROUNDS, -1, -1):
        inverse = np.linalg.inv(np.tensordot(weights, stack, 1))
        inverse -= np.outer(ones := inverse.sum(axis=1), ones) / ones.sum()  # a free intercept
        dual = inverse @ codes
        if left:
            gains = stack @ dual @ dual / np.maximum(np.tensordot(stack, inverse, 2), 1e-12)
            weights = np.maximum(weights * gains, least)
    scores = weights[:-1] @ np.array([each @ (each[seen].T @ dual) for each in blocks])
    scores += (codes - scores[seen]).mean()
    scores[seen] = codes - dual / inverse.diagonal()
    return scores


def _logistic(scores: Array, coded: Array, codes: Array) -> Array:
    """Platt's scaling, held loosely to the curve that follows the scores at one half."""
    columns, start, penalty = np.c_[np.ones(len(scores)), scores - 0.5], np.array([0, 4.0]), 0.02
    own, slopes = columns[coded], start.copy()
    for _ in range(12):
        chances = expit(own @ slopes)
        curvature = (own.T * chances * (1 - chances)) @ own + penalty * np.eye(2)
        step = np.linalg.solve(curvature, (codes - chances) @ own - penalty * (slopes - start))
        slopes += step / max(1, np.abs(step).max() / 3)
    return expit(columns @ slopes)
