"""From the steps' figures for one coefficient to its overall interval and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from topicbounds.auditing.equations import Correction, Equation
from topicbounds.auditing.matching import LEAST_SIMILARITY
from topicbounds.core.arrays import Array

# All fits share an error in the topics that comes from the prior, and that no draw shows. This
# floor on the average fit's standard error, over its sampling error, was set by simulation.
LEAST_INFLATION = 1.2


class Verdict(StrEnum):
    """In the order in which they are tried."""

    NOT_IDENTIFIED = "not identified"
    CANNOT_TELL = "cannot tell"
    REVERSED = "reversed"
    HOLDS = "holds"
    FRAGILE = "fragile"
    NO_CLEAR_EFFECT = "no clear effect"


class Obstacle(Enum):
    """Why nothing can be told."""

    NO_COUNTS = auto()
    NO_CORRECTION = auto()
    TOO_SHORT = auto()
    TOPIC_LACKING = auto()
    TOO_NOISY = auto()


class Step(Enum):
    """What moves a coefficient, or undoes a result."""

    SAMPLING = auto()
    CORRECTION = auto()
    TOPIC_ERROR = auto()
    EXACT_RANGE = auto()
    REFITS = auto()
    NEARBY = auto()
    MULTIPLE_TESTING = auto()


class Span(NamedTuple):
    """An estimate within an interval or a range. All three are NaN for a step not taken."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan

    @property
    def known(self) -> bool:
        return not math.isnan(self.lower + self.upper)

    def sign(self, rounding: float = 0.0) -> int:
        """That of the whole span, or 0 if it reaches zero or is unknown."""
        return int(self.lower > rounding) - int(self.upper < -rounding)

    @classmethod
    def of(cls, values: Array) -> "Span":
        return cls(values.mean(), values.min(), values.max()) if len(values) else cls()


@dataclass(frozen=True, eq=False)
class AtFits:
    """One coefficient as ``Estimation`` gives it. Each array has an entry for each fit."""

    estimate: Array
    error: Array
    sampling_error: Array
    similarity: Array

    def __len__(self) -> int:
        return len(self.estimate)

    def __getitem__(self, chosen: Array) -> "AtFits":
        return AtFits(*(each[chosen] for each in vars(self).values()))

    def with_topic(self) -> "AtFits":
        return self[~(self.similarity < LEAST_SIMILARITY)]

    @property
    def least_similarity(self) -> float:
        """Among the fits that have the topics; NaN where the regression names none."""
        return float(min(self.with_topic().similarity, default=math.nan))

    def estimated(self) -> "AtFits":
        return self[np.isfinite(self.estimate + self.error)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    """All that an audit found about one coefficient."""

    equation: Equation
    item: str
    label: str  # of the topic in ``shares ~ x``; else empty
    correction: Correction | None  # None without counts
    critical: float
    freedom: int
    rounding: float  # the size up to which a value has no sign
    usual: Span
    equivalent: Span
    outer: Span
    widening: Span  # the exact range at a draw of our fit, less its estimate
    reference: AtFits  # one entry, or none without counts
    refits: AtFits  # the retained fits with the reference's number of topics, itself among them
    nearby: AtFits
    adjusted_p: float = math.nan  # Holm's, over the topics of ``shares ~ x``

    @property
    def statistic(self) -> str:
        return self.equation.name

    @property
    def topic(self) -> int | None:
        return self.equation.topic

    @property
    def level(self) -> float:
        return self.equation.variance.level

    @property
    def steps(self) -> dict[str, Span]:
        """By their names in audit.csv."""
        return {
            "usual": self.usual,
            "equivalent": self.equivalent,
            "corrected": self.corrected,
            "refits": self.over_refits,
            "topics": self.over_nearby,
            "overall": self.overall,
        }

    @cached_property
    def corrected(self) -> Span:
        return self._union(self.reference.estimated())

    @cached_property
    def over_refits(self) -> Span:
        return Span.of(self.refits.estimated().estimate)

    @cached_property
    def over_nearby(self) -> Span:
        return Span.of(self.nearby.estimated().estimate)

    @cached_property
    def overall(self) -> Span:
        """It holds each fit's interval, and the average fit's widened by the exact range.

        Fits differ in the directions that the exact range covers, so widening each by that range
        would count them twice.
        """
        lower, upper, errors = self._parts
        if not len(errors):
            return Span()
        margins = self.critical * errors
        return Span(self.over_refits.estimate, min(lower - margins), max(upper + margins))

    @cached_property
    def p_value(self) -> float:
        """One less the highest level at which the overall interval excludes zero."""
        lower, upper, errors = self._parts
        if not len(errors):
            return math.nan
        distance = max(min(lower / errors), min(-upper / errors), 0.0)
        return float(2 * stdtr(self.freedom, -distance))

    @cached_property
    def obstacle(self) -> Obstacle | None:
        if self.correction is None:
            return Obstacle.NO_COUNTS
        if self.correction is Correction.NONE:
            return Obstacle.TOO_SHORT if self.equation.length > 1 else Obstacle.NO_CORRECTION
        found, others = self.refits.with_topic(), len(self.refits) - 1
        if len(self.refits) - len(found) > others / 2:  # the reference itself always has the topic
            return Obstacle.TOPIC_LACKING
        return Obstacle.TOO_NOISY if len(found.estimated()) < len(found) else None

    @cached_property
    def verdict(self) -> Verdict:
        if self.equivalent.lower < -self.rounding <= self.rounding < self.equivalent.upper:
            return Verdict.NOT_IDENTIFIED
        if self.obstacle:
            return Verdict.CANNOT_TELL
        if self.sign * self.usual.estimate < -self.rounding:
            return Verdict.REVERSED
        if not self.undone_by:
            return Verdict.HOLDS
        claimed = self.sign or self.usual.sign(self.rounding)
        return Verdict.FRAGILE if claimed else Verdict.NO_CLEAR_EFFECT

    @property
    def sign(self) -> int:
        """That of the overall interval."""
        return self.overall.sign(self.rounding)

    @cached_property
    def undone_by(self) -> Step | None:
        """The first step after which an effect is no longer shown."""
        if not self.sign:
            if not self.corrected.sign():
                return Step.CORRECTION
            if not self._union(self.refits.estimated()).sign():
                return Step.REFITS
            unwidened = replace(self, widening=Span(0, 0, 0))
            return Step.EXACT_RANGE if unwidened.sign else Step.TOPIC_ERROR
        if len(self.nearby) and self.over_nearby.sign() != self.sign:
            return Step.NEARBY
        return Step.MULTIPLE_TESTING if self.adjusted_p >= 1 - self.level else None

    @property
    def sign_survives(self) -> bool:
        """Whether the usual estimate and every corrected one have one sign."""
        estimates = (each.estimated().estimate for each in (self.refits, self.nearby))
        return bool(Span.of(np.hstack([self.usual.estimate, *estimates])).sign())

    @property
    def movements(self) -> dict[Step, float]:
        """How far each step moves the estimate, at most, in either direction."""
        centre = self.over_refits.estimate
        sampling = self.critical * float(np.mean(self.refits.estimated().sampling_error))
        return {
            Step.SAMPLING: sampling,
            Step.CORRECTION: abs(self.corrected.estimate - self.usual.estimate),
            Step.EXACT_RANGE: max(-self.widening.lower, self.widening.upper),
            Step.REFITS: max(centre - self.over_refits.lower, self.over_refits.upper - centre),
        }

    def _union(self, fits: AtFits) -> Span:
        if not len(fits):
            return Span()
        margins = self.critical * fits.error
        return Span(
            fits.estimate.mean(), min(fits.estimate - margins), max(fits.estimate + margins)
        )

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """The ends to which a margin of error is added, and the standard error of each pair."""
        fits = self.refits.estimated()
        if not len(fits):
            return fits.estimate, fits.estimate, fits.error
        error = max(
            _root_mean_square(fits.error), LEAST_INFLATION * _root_mean_square(fits.sampling_error)
        )
        lower, upper = fits.estimate.mean() + np.nan_to_num(self.widening[1:])
        return np.r_[fits.estimate, lower], np.r_[fits.estimate, upper], np.r_[fits.error, error]


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))


def with_adjusted_p(findings: Sequence[Finding]) -> list[Finding]:
    """Add Holm's p-values, for each regressor over all the topics of ``shares ~ x``."""
    families: dict[tuple[str, str], list[Finding]] = {}
    for each in (each for each in findings if each.topic is not None):
        families.setdefault((each.statistic, each.item), []).append(each)
    adjusted: dict[Finding, float] = {}
    for family in families.values():
        adjusted |= dict(zip(family, holm(np.array([x.p_value for x in family])), strict=True))
    return [replace(each, adjusted_p=adjusted.get(each, math.nan)) for each in findings]


def holm(p_values: Array) -> Array:
    """Holm's (1979) adjustment. A missing value stays missing, and still counts as a test."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
