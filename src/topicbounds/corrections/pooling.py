"""The rule for the overall interval: from the estimates at each fit to an interval and a p-value.

The interval holds three, each about the refits' mean less the simulated bias. The first allows for
the variance between the refits. The second reaches across the identified set instead, since fits
differ in those same directions. The third reaches to the estimates at other numbers of topics that
fit as well. Each converges as refits are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.corrections.findings import Agreement, Span, Step
from topicbounds.fit.matching import LEAST_SIMILARITY

# An estimate is pulled in to so many robust deviations, but no more than this share on each side.
REACH, PULLED = 2.5, 0.1
DOUBT = 0.5  # the standard error of the simulated bias, over its size
# All fits share an error in the topics that neither draws nor simulations show. This floor on a
# fit's standard error, over its sampling error, was set on corpora with a known truth.
LEAST_INFLATION = 1.2


@dataclass(frozen=True, eq=False)
class FitEstimates:
    """One coefficient as ``Estimation`` gives it. Each array has the fits on its last axis."""

    estimate: Array
    sampling_error: Array
    error: Array
    similarity: Array

    def __len__(self) -> int:
        return self.estimate.shape[-1]

    def __getitem__(self, chosen: Array) -> "FitEstimates":
        return FitEstimates(*(each[chosen] for each in vars(self).values()))

    def with_topic(self) -> "FitEstimates":
        return self[~(self.similarity < LEAST_SIMILARITY)]

    def estimated(self) -> "FitEstimates":
        return self[np.isfinite(self.estimate + self.error)]

    def agreement(self) -> Agreement:
        found = self.with_topic()
        least = float(min(found.similarity, default=np.nan))
        return Agreement(len(self), len(found), len(self.estimated()), least)


@dataclass(frozen=True, eq=False)
class Pooled:
    """Each part has two ends, and a standard error that is added to the sampling error there."""

    estimate: Array
    sampling_error: Array
    degrees: float
    parts: dict[Step, tuple[Array, Array, Array]]

    def ends(self, level: float, step: Step | None = None) -> tuple[Array, Array]:
        """Of the whole interval, or of one step's part."""
        z = ndtri((1 + level) / 2)
        parts = self.parts.values() if step is None else [self.parts[step]]
        ends = [(x - self._margin(z, error), y + self._margin(z, error)) for x, y, error in parts]
        return np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]

    def interval(self, level: float, step: Step | None = None) -> Span:
        return Span(*map(float, (self.estimate, *self.ends(level, step))))

    def p_value(self) -> float:
        """One less the highest level at which the interval excludes zero."""

        def distance(z: float) -> float:
            parts = [(x, y, self._margin(z, error)) for x, y, error in self.parts.values()]
            return float(max(min(x - m for x, _, m in parts), min(-y - m for _, y, m in parts)))

        if distance(0) <= 0:
            return 1.0
        return float(2 * ndtr(-(brentq(distance, 0, 30, xtol=1e-9) if distance(30) < 0 else 30)))

    def _margin(self, z: float, error: Array) -> Array:
        t = min(abs(stdtrit(self.degrees, ndtr(-z))), 1e100)
        return np.hypot(t * self.sampling_error, z * error)


def pool(
    refits: FitEstimates, degrees: float, widening: Span, biases: Array, others: Sequence[Array]
) -> Pooled:
    """``refits`` all have estimates, and ``degrees`` of freedom belong to their sampling errors.

    ``widening`` is the identified set less its estimate, ``biases`` has one for each simulation,
    and ``others`` are the estimates at other numbers of topics.
    """
    estimates, count = _pulled_in(refits.estimate), len(refits)
    sampling = np.sqrt(np.square(refits.sampling_error).mean(axis=-1))
    between = estimates.var(axis=-1, ddof=1) * (1 + 1 / count) if count > 1 else 0.0
    bias, size = (biases.mean(), np.square(biases).mean()) if len(biases) else (0.0, 0.0)
    shared = np.maximum(np.square(refits.error).mean(axis=-1), (LEAST_INFLATION * sampling) ** 2)
    shared = np.maximum(shared - sampling**2, 0) + DOUBT**2 * size
    centre, error = estimates.mean(axis=-1) - bias, np.sqrt(shared)
    below, above = np.nan_to_num(widening[1:])
    moved = [centre, *(centre + x - np.median(refits.estimate, axis=-1) for x in others)]
    parts = {
        Step.TOPIC_ERROR: (centre, centre, error),
        Step.REFITS: (centre, centre, np.sqrt(shared + between)),
        Step.IDENTIFIED_SET: (centre + below, centre + above, error),
        Step.NEARBY: (np.min(moved, axis=0), np.max(moved, axis=0), error),
    }
    return Pooled(centre, sampling, degrees, parts)


def _pulled_in(estimates: Array) -> Array:
    """A stray fit should not decide the width, but a second mode must count in full."""
    if estimates.shape[-1] * PULLED < 1:
        return estimates
    low, middle, high = np.quantile(estimates, [PULLED, 0.5, 1 - PULLED], axis=-1, keepdims=True)
    reach = REACH * 1.4826 * np.median(np.abs(estimates - middle), axis=-1, keepdims=True)
    return np.clip(estimates, np.minimum(middle - reach, low), np.maximum(middle + reach, high))
