"""From the steps' figures for each coefficient to its verdict, and whether that is borderline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.corrections import findings
from topicbounds.corrections.correction import JUDGED
from topicbounds.corrections.findings import Agreement, AuditedCoefficient, Conclusion, Span, Step
from topicbounds.corrections.pooling import FitEstimates, Pooled, pool
from topicbounds.fit.matching import LEAST_RECURRENCE

MOST_FAILED = 0.25  # the share of the fits in which the correction may fail
RESAMPLES = 200
BORDERLINE = 0.15  # the chance, over resamples, of holding where it does not or the reverse


@dataclass(frozen=True, eq=False, kw_only=True)
class Figures:
    """What is known of one coefficient."""

    found: AuditedCoefficient  # at the reference model, with any obstacle that no fit can remove
    degrees: float
    rounding: float  # the size up to which a value has no sign
    widening: Span  # the identified set at a draw, less its estimate
    reference: FitEstimates  # one entry, or none without counts
    refits: FitEstimates
    # For each nearby number of topics, its fits and whether it predicts as well.
    nearby: Sequence[tuple[FitEstimates, bool]] = ()
    biases: Array = field(default_factory=lambda: np.empty(0))  # of the simulations that gave one
    design_effect: float = 1.0

    @cached_property
    def obstacle(self) -> findings.Obstacle:
        agreement = self.refits.agreement()
        if self.found.obstacle:
            return self.found.obstacle
        if agreement.found < LEAST_RECURRENCE * agreement.fits:
            return findings.lacking(agreement)
        enough = agreement.estimated > (1 - MOST_FAILED) * agreement.found
        return findings.NO_OBSTACLE if enough else findings.TOO_NOISY

    @cached_property
    def pooled(self) -> Pooled:
        return self._pool(np.arange, self.biases)[0]

    @cached_property
    def p_value(self) -> float:
        return math.nan if self.obstacle else self.pooled.p_value()

    def finding(self, p_holm: float, size: float) -> AuditedCoefficient:
        """``size`` is that of the test which Holm's rule leaves for this coefficient."""
        critical = float(stdtrit(self.degrees, (1 + self.found.level) / 2))
        found = replace(self._steps(critical, self.reference.sampling_error), p_holm=p_holm)
        if not self.obstacle:
            found = replace(found, overall=self.pooled.interval(found.level))
            found = replace(found, undone_by=self._undone_by(found), **self._matters(found))
        verdict, nearby = self._verdict(found), [each.agreement() for each, _ in self.nearby]
        least = min((x.similarity for x in nearby if x.found), default=math.nan)
        every = [x.estimated().estimate for x in (self.refits, *(x for x, _ in self.nearby))]
        return replace(
            found,
            nearby=Span.of(np.array([each for each, _ in self._medians(np.arange)])),
            in_nearby=Agreement._make([*(sum(x[at] for x in nearby) for at in range(3)), least]),
            verdict=verdict,
            borderline=found.role in JUDGED and self._is_borderline(verdict, size),
            sign_survives=bool(Span.of(np.hstack([found.usual.estimate, *every])).sign()),
        )

    def _steps(self, critical: float, errors: Array) -> AuditedCoefficient:
        """With the steps that every rule shares. ``errors`` are for the reference's interval."""
        own, known = self.reference, self.reference.estimated()
        corrected = Span.around(own.estimate[0], critical * errors[0]) if known else Span()
        return replace(
            self.found,
            critical=critical,
            corrected=corrected,
            refits=Span.of(self.refits.estimated().estimate),
            in_refits=self.refits.agreement(),
            p_value=self.p_value,
            obstacle=self.obstacle,
        )

    def _medians(self, choose: Any) -> list[tuple[Array, bool]]:
        """Of each nearby number of topics that gave an estimate, and whether its size counts."""
        pairs = ((fits.estimated(), len(fits), as_good) for fits, as_good in self.nearby)
        return [
            (np.median(own.estimate[choose(len(own))], axis=-1), as_good and 2 * len(own) > count)
            for own, count, as_good in pairs
            if len(own)
        ]

    def _pool(self, choose: Any, biases: Array) -> tuple[Pooled, list[Array]]:
        """``choose(count)`` picks among fits: all of them, or resamples."""
        refits, medians = self.refits.estimated(), self._medians(choose)
        parts = self.degrees, self.found.level, self.widening, biases, self.design_effect
        pooled = pool(refits[choose(len(refits))], *parts, [x for x, counts in medians if counts])
        return pooled, [each for each, _ in medians]

    def _undone_by(self, found: AuditedCoefficient) -> Step | None:
        """The first step after which an effect is no longer shown."""
        pooled, level = self.pooled, found.level
        if not (sign := found.overall.sign(self.rounding)):
            if found.corrected.known and not found.corrected.sign():
                return Step.CORRECTION
            if abs(found.refits.estimate) < found.critical * pooled.sampling_error:
                return Step.REFITS
            undoing = (x for x in pooled.parts if not pooled.interval(level, x).sign(self.rounding))
            return next(undoing, Step.REFITS)
        if self.nearby and {np.sign(each) for each, _ in self._medians(np.arange)} != {sign}:
            return Step.NEARBY
        return Step.MULTIPLE_TESTING if found.p_holm >= 1 - level else None

    def _verdict(self, found: AuditedCoefficient) -> Conclusion:
        sign = found.overall.sign(self.rounding)
        if found.equivalent.lower < -self.rounding <= self.rounding < found.equivalent.upper:
            return Conclusion.NOT_IDENTIFIED
        if self.obstacle:
            return Conclusion.CANNOT_TELL
        if sign * found.usual.estimate < -self.rounding:
            return Conclusion.REVERSED
        if not found.undone_by:
            return Conclusion.HOLDS
        claimed = sign or found.usual.sign(self.rounding)
        return Conclusion.FRAGILE if claimed else Conclusion.NO_CLEAR_EFFECT

    def _is_borderline(self, verdict: Conclusion, size: float) -> bool:
        """Resample the fits and the simulations, and see how often the result holds."""
        agreement, level = self.refits.agreement(), self.found.level
        if self.found.obstacle or verdict is Conclusion.NOT_IDENTIFIED or agreement.estimated < 2:
            return False
        rng, biases = np.random.default_rng(0), self.biases
        if len(biases) > 1:  # all begin at one draw, so their mean's error is taken twice
            error = 2 * biases.std(ddof=1) / np.sqrt(len(biases))
            biases = biases + error * rng.standard_normal((RESAMPLES, 1))
        pooled, medians = self._pool(lambda n: rng.integers(n, size=(RESAMPLES, n)), biases)
        lower, upper = pooled.ends(level if verdict is Conclusion.REVERSED else 1 - size)
        sign = (lower > self.rounding) * 1 - (upper < -self.rounding)
        holds = (sign != 0) & bool(medians or not self.nearby)
        for each in medians:
            holds &= np.sign(each) == sign
        count = -(-agreement.fits // 2)  # since the topic that they are matched to moves as well
        found = rng.binomial(count, agreement.found / agreement.fits, RESAMPLES)
        estimated = rng.binomial(found, agreement.estimated / agreement.found)
        holds &= (found >= LEAST_RECURRENCE * count) & (estimated > (1 - MOST_FAILED) * found)
        claimed = verdict in (Conclusion.HOLDS, Conclusion.REVERSED)
        return bool(np.mean(holds != claimed) > BORDERLINE)

    def _matters(self, found: AuditedCoefficient) -> dict[str, Any]:
        centre, nearby, refits = self.pooled.estimate, self.pooled.parts[Step.NEARBY], found.refits
        movements: dict[Step, Any] = {
            Step.SAMPLING: found.critical * self.pooled.sampling_error,
            Step.CORRECTION: abs(found.corrected.estimate - found.usual.estimate),
            Step.IDENTIFIED_SET: max(-self.widening.lower, self.widening.upper),
            Step.REFITS: max(refits.estimate - refits.lower, refits.upper - refits.estimate),
            Step.NEARBY: max(centre - nearby[0], nearby[1] - centre),
        }
        step = max(movements, key=lambda each: float(np.nan_to_num(movements[each])))
        return {"matters": step, "movement": float(movements[step])}


def judge(every: Sequence[Figures]) -> list[AuditedCoefficient]:
    """Holm's correction is for each regressor, over all the topics of ``shares ~ x``."""
    families: dict[tuple[str, str], list[Figures]] = {}
    for each in every:
        if each.found.topic is not None and each.found.role in JUDGED:
            families.setdefault((each.found.statistic, each.found.item), []).append(each)
    adjusted: dict[Figures, tuple[float, float]] = {}
    for family in families.values():
        p_values, size = holm(np.array([x.p_value for x in family])), 1 - family[0].found.level
        left = len(family) - np.sum(p_values < size) + (p_values < size)
        adjusted |= dict(zip(family, zip(p_values, size / left, strict=True), strict=True))
    return [x.finding(*adjusted.get(x, (math.nan, 1 - x.found.level))) for x in every]


def holm(p_values: Array) -> Array:
    """Holm's (1979) adjustment. A missing value stays missing, and still counts as a test."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
