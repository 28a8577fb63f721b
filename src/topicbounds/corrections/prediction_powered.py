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
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.corrections.coding import TOO_FEW, Alone, Coding, coded_sources
from topicbounds.corrections.correction import Case, Correction, Scoring, correcting
from topicbounds.corrections.findings import (
    Agreement,
    AuditedCoefficient,
    Codes,
    Conclusion,
    Obstacle,
    Span,
)
from topicbounds.corrections.measurement_error import noise_factors
from topicbounds.corrections.predicting import Features, predict
from topicbounds.corrections.regressions import JUDGED, AuditedRegression
from topicbounds.corrections.verdicts import Figures
from topicbounds.statistics.regression.least_squares import Design

NO_VARIATION = Obstacle(
    TOO_FEW,
    "Once the controls and fixed effects are out, these codes leave too little variation to "
    "estimate from. Code at least as many documents again, or use coarser fixed effects.",
)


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

    def words_needed(self, design: Design, lengths: Array) -> int:
        return 0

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
        self.design, self.weights, coded = design, coding.weights, coding.coded
        self.uncoded = coding.uncoded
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
        self.columns = predicted + self.weights * self._errors
        self.partialled, self.predicted = design.partial(self.columns), design.partial(predicted)
        noise = [self._noise(each, self.weights).sum(axis=1) for each in np.eye(len(variables))]
        products = self.partialled @ self.partialled.T - np.array(noise)
        sizes = np.linalg.norm(self.partialled[1:], axis=1) + 1e-300
        is_valid = (np.linalg.eigvalsh(products[1:, 1:] / np.outer(sizes, sizes)) > 1e-8).all()
        self._inverse = np.linalg.inv(products[1:, 1:]) if is_valid else products[1:, 1:] * np.nan
        self.residual = np.append(1, -self._inverse @ products[1:, 0])  # as a sum of the variables

    def _noise(self, combination: Array, weights: Array | float) -> Array:
        """What completing adds to each variable's product with a combination, by observation."""
        seen = weights * self._errors * (combination @ self._errors)
        expected = self._spread * ((self._same * combination) @ self._spread)
        return self.left * (weights - 1) * (seen + expected)

    def target(self, weights: Array) -> tuple[float, Array, Array, Array]:
        """Its estimate and scores, and its scores and influence under the predictions alone."""
        design, on_coded = self.design, weights[1:][self.design.moving]
        fixed = weights[1:][design.fixed] @ design.influence
        mean = weights[0] * design.averaging
        direction = self._inverse @ (on_coded - self.columns[1:] @ fixed)
        estimate = fixed @ (self.residual @ self.columns) - on_coded @ self.residual[1:]
        scores = []
        for columns, own in ((self.partialled, self.weights), (self.predicted, 0.0)):
            influence = fixed + mean + direction @ columns[1:]
            noise = direction @ self._noise(self.residual, own)[1:]
            scores.append(influence * (self.residual @ columns) - noise)
        return estimate + mean @ self.columns[0], scores[0], scores[1], influence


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
        residuals = completed.residual @ completed.partialled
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


@dataclass(frozen=True, eq=False, kw_only=True)
class CodedFigures(Figures):
    """Every fit gives a valid estimate, so their mean is valid with no variance between them."""

    codes: Codes
    alone: Span

    @cached_property
    def _fits(self) -> Array:
        """Estimates, errors with every document coded, and errors."""
        fits = (self.refits if len(self.refits) else self.reference).estimated()
        return np.array([fits.estimate, fits.sampling_error, fits.error])

    @cached_property
    def obstacle(self) -> Obstacle | None:
        return self.known_obstacle or (None if self._fits.size else NO_VARIATION)

    @cached_property
    def p_value(self) -> float:
        if self.obstacle:
            return math.nan
        return float(2 * ndtr(-abs(self._fits[0].mean()) / self._fits[2].mean()))

    def finding(self, p_holm: float, size: float) -> AuditedCoefficient:
        critical, own = float(ndtri((1 + self.level) / 2)), self.reference.estimated()
        overall, codes, verdict, borderline = Span(), self.codes, Conclusion.CANNOT_TELL, False
        if not self.obstacle:
            estimate, least, error = self._fits.mean(axis=1)
            overall = Span.around(estimate, critical * error)
            verdict = Conclusion.HOLDS if overall.sign() else Conclusion.NO_CLEAR_EFFECT
            ends = np.abs(self._fits[0]) - critical * self._fits[2]
            borderline = abs(ends.mean()) < 2 * ends.std() / math.sqrt(len(ends))
            codes = _with_plan(codes, float(least / error))
        nearby = np.hstack([[], *(each.estimated().estimate for each, _ in self.nearby)])
        return AuditedCoefficient(
            **self.identity,
            level=self.level,
            critical=critical,
            usual=self.usual,
            equivalent=Span(),
            corrected=Span.around(own.estimate[0], critical * own.error[0]) if own else Span(),
            refits=Span.of(self.refits.estimated().estimate),
            nearby=Span.of(nearby),
            overall=overall,
            in_refits=self.refits.agreement(),
            in_nearby=Agreement(*[len(nearby)] * 3),
            p_value=self.p_value,
            verdict=verdict,
            borderline=bool(borderline) and self.identity["role"] in JUDGED,
            obstacle=self.obstacle or Obstacle(),
            codes=codes,
            codes_alone=self.alone,
        )


def _with_plan(codes: Codes, least: float) -> Codes:
    """The variance from coding falls as 1/n - 1/N, and the rest stays."""
    if least >= 0.5 or codes.coded == codes.documents:
        return codes._replace(least_width=least)
    part = (0.25 - least**2) / (1 - least**2)
    needed = 1 / (part / codes.coded + (1 - part) / codes.documents)
    more = min(50 * math.ceil((needed - codes.coded) / 50), codes.documents - codes.coded)
    return codes._replace(least_width=least, to_halve=more)
