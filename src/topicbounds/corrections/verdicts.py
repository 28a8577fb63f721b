"""From the steps' figures for each coefficient to its verdict, and whether that is borderline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.corrections.findings import (
    LACKING,
    TOO_NOISY,
    Agreement,
    AuditedCoefficient,
    Conclusion,
    Obstacle,
    Span,
    Step,
    lacking,
)
from topicbounds.corrections.pooling import FitEstimates, Pooled, pool
from topicbounds.corrections.regressions import JUDGED
from topicbounds.fit.matching import LEAST_RECURRENCE

MOST_FAILED = 0.25  # the share of the fits in which the correction may fail
RESAMPLES = 200
BORDERLINE = 0.15  # the chance, over resamples, of holding where it does not or the reverse


@dataclass(frozen=True, eq=False, kw_only=True)
class Figures:
    """What is known of one coefficient. ``identity`` has the fields that only pass through."""

    identity: dict[str, Any]
    level: float
    degrees: float
    rounding: float  # the size up to which a value has no sign
    usual: Span
    equivalent: Span
    widening: Span  # the identified set at a draw, less its estimate
    reference: FitEstimates  # one entry, or none without counts
    refits: FitEstimates
    # For each nearby number of topics, its fits and whether it predicts as well.
    nearby: Sequence[tuple[FitEstimates, bool]] = ()
    biases: Array = field(default_factory=lambda: np.empty(0))
    design_effect: float = 1.0
    known_obstacle: Obstacle | None = None

    @cached_property
    def obstacle(self) -> Obstacle | None:
        if self.known_obstacle:
            return self.known_obstacle
        agreement = self.refits.agreement()
        if agreement.found < LEAST_RECURRENCE * agreement.fits:
            return lacking(agreement)
        return None if agreement.estimated > (1 - MOST_FAILED) * agreement.found else TOO_NOISY

    @cached_property
    def pooled(self) -> Pooled | None:
        return None if self.obstacle else self._pool(np.arange, self._biases)[0]

    @cached_property
    def p_value(self) -> float:
        return self.pooled.p_value() if self.pooled else math.nan

    def finding(self, p_holm: float, size: float) -> AuditedCoefficient:
        """``size`` is that of the test which Holm's rule leaves for this coefficient."""
        critical, own = (
            float(stdtrit(self.degrees, (1 + self.level) / 2)),
            self.reference.estimated(),
        )
        corrected = (
            Span.around(own.estimate[0], critical * own.sampling_error[0]) if own else Span()
        )
        overall = self.pooled.interval(self.level) if self.pooled else Span()
        refits, medians = self.refits.estimated().estimate, self._medians(np.arange)
        undone_by = self._undone_by(overall, corrected, p_holm) if self.pooled else None
        nearby = [each.agreement() for each, _ in self.nearby]
        least = min((x.similarity for x in nearby if x.found), default=math.nan)
        every = np.hstack(
            [self.usual.estimate, refits, *(x.estimated().estimate for x, _ in self.nearby)]
        )
        verdict = self._verdict(overall, undone_by)
        return AuditedCoefficient(
            **self.identity,
            level=self.level,
            critical=critical,
            usual=self.usual,
            equivalent=self.equivalent,
            corrected=corrected,
            refits=Span.of(refits),
            nearby=Span.of(np.array([each for each, _ in medians])),
            overall=overall,
            in_refits=self.refits.agreement(),
            in_nearby=Agreement._make([*(sum(x[at] for x in nearby) for at in range(3)), least]),
            p_value=self.p_value,
            p_holm=p_holm,
            verdict=verdict,
            borderline=self.identity["role"] in JUDGED and self._is_borderline(verdict, size),
            obstacle=self.obstacle or Obstacle(),
            undone_by=undone_by,
            sign_survives=bool(Span.of(every).sign()),
            **self._matters(corrected, critical, refits),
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
        parts = self.degrees, self.level, self.widening, biases, self.design_effect
        pooled = pool(refits[choose(len(refits))], *parts, [x for x, counts in medians if counts])
        return pooled, [each for each, _ in medians]

    @property
    def _biases(self) -> Array:
        return self.biases[np.isfinite(self.biases)]

    def _undone_by(self, overall: Span, corrected: Span, p_holm: float) -> Step | None:
        """The first step after which an effect is no longer shown."""
        assert self.pooled
        if not (sign := overall.sign(self.rounding)):
            if corrected.known and not corrected.sign():
                return Step.CORRECTION
            refits, parts = self.refits.estimated(), self.pooled.parts
            margin = stdtrit(self.degrees, (1 + self.level) / 2) * self.pooled.sampling_error
            if abs(refits.estimate.mean()) < margin:
                return Step.REFITS
            undoing = (
                x for x in parts if not self.pooled.interval(self.level, x).sign(self.rounding)
            )
            return next(undoing, Step.REFITS)
        if self.nearby and {np.sign(each) for each, _ in self._medians(np.arange)} != {sign}:
            return Step.NEARBY
        return Step.MULTIPLE_TESTING if p_holm >= 1 - self.level else None

    def _verdict(self, overall: Span, undone_by: Step | None) -> Conclusion:
        sign = overall.sign(self.rounding)
        if self.equivalent.lower < -self.rounding <= self.rounding < self.equivalent.upper:
            return Conclusion.NOT_IDENTIFIED
        if self.obstacle:
            return Conclusion.CANNOT_TELL
        if sign * self.usual.estimate < -self.rounding:
            return Conclusion.REVERSED
        if not undone_by:
            return Conclusion.HOLDS
        claimed = sign or self.usual.sign(self.rounding)
        return Conclusion.FRAGILE if claimed else Conclusion.NO_CLEAR_EFFECT

    def _is_borderline(self, verdict: Conclusion, size: float) -> bool:
        """Resample the fits and the simulations, and see how often the result holds."""
        other_obstacle = self.obstacle and self.obstacle.brief not in (LACKING, TOO_NOISY.brief)
        if (
            other_obstacle
            or verdict is Conclusion.NOT_IDENTIFIED
            or len(self.refits.estimated()) < 2
        ):
            return False
        rng, biases = np.random.default_rng(0), self._biases
        if len(biases) > 1:  # all begin at one draw, so their mean's error is taken twice
            error = 2 * biases.std(ddof=1) / np.sqrt(len(biases))
            biases = biases + error * rng.standard_normal((RESAMPLES, 1))
        pooled, medians = self._pool(lambda n: rng.integers(n, size=(RESAMPLES, n)), biases)
        lower, upper = pooled.ends(self.level if verdict is Conclusion.REVERSED else 1 - size)
        sign = (lower > self.rounding) * 1 - (upper < -self.rounding)
        holds = (sign != 0) & bool(medians or not self.nearby)
        for each in medians:
            holds &= np.sign(each) == sign
        agreement = self.refits.agreement()
        count = -(-agreement.fits // 2)  # since the topic that they are matched to moves as well
        found = rng.binomial(count, agreement.found / agreement.fits, RESAMPLES)
        estimated = rng.binomial(found, agreement.estimated / agreement.found)
        holds &= (found >= LEAST_RECURRENCE * count) & (estimated > (1 - MOST_FAILED) * found)
        claimed = verdict in (Conclusion.HOLDS, Conclusion.REVERSED)
        return bool(np.mean(holds != claimed) > BORDERLINE)

    def _matters(self, corrected: Span, critical: float, refits: Array) -> dict[str, Any]:
        if not self.pooled:
            return {}
        centre, parts = self.pooled.estimate, self.pooled.parts
        movements = {
            Step.SAMPLING: critical * self.pooled.sampling_error,
            Step.CORRECTION: abs(corrected.estimate - self.usual.estimate),
            Step.IDENTIFIED_SET: max(-self.widening.lower, self.widening.upper),
            Step.REFITS: np.abs(refits - refits.mean()).max(),
            Step.NEARBY: max(centre - parts[Step.NEARBY][0], parts[Step.NEARBY][1] - centre),
        }
        step = max(movements, key=lambda each: float(np.nan_to_num(movements[each])))
        return {"matters": step, "movement": float(movements[step])}


def judge(every: Sequence[Figures]) -> list[AuditedCoefficient]:
    """Holm's correction is for each regressor, over all the topics of ``shares ~ x``."""
    families: dict[tuple[str, str], list[Figures]] = {}
    for each in every:
        own = each.identity
        if own["topic"] is not None and own["role"] in JUDGED:
            families.setdefault((own["statistic"], own["item"]), []).append(each)
    adjusted: dict[Figures, tuple[float, float]] = {}
    for family in families.values():
        p_values, size = holm(np.array([x.p_value for x in family])), 1 - family[0].level
        left = len(family) - np.sum(p_values < size) + (p_values < size)
        adjusted |= dict(zip(family, zip(p_values, size / left, strict=True), strict=True))
    return [x.finding(*adjusted.get(x, (math.nan, 1 - x.level))) for x in every]


def holm(p_values: Array) -> Array:
    """Holm's (1979) adjustment. A missing value stays missing, and still counts as a test."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
