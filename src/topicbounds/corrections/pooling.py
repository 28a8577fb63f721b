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
# The estimate is a mean over fits, and so moves less between two studies than one fit's does. This
# weight on the variance between the fits was set by auditing random halves of real corpora.
BETWEEN = 0.2
# The sampler takes a repeated word for fresh evidence, so its draws and its fits differ too little.
# Most of those corpora had design effects up to this one, and the weight rises with greater ones.
USUAL_DESIGN_EFFECT = 2.0
# Fitted topics are easier to find again than true ones were, so simulations show only part of the
# bias. The real bias, and its standard error, over the simulated one in corpora with a known truth:
GAIN, DOUBT = 2, 0.6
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

    def estimated(self) -> "FitEstimates":
        return self[np.isfinite(self.estimate + self.error)]

    def agreement(self) -> Agreement:
        found = self.similarity[~(self.similarity < LEAST_SIMILARITY)]  # NaN where none is named
        least = float(min(found, default=np.nan))
        return Agreement(len(self), len(found), len(self.estimated()), least)


@dataclass(frozen=True, eq=False)
class Pooled:
    """Each part has two ends, to which a margin is added for the sampling and the topics' error.

    The ``spread`` between the refits is no matter of chance in the documents, so it is allowed for
    at one level, whatever the size of a test.
    """

    estimate: Array
    sampling_error: Array
    topic_error: Array
    degrees: float
    spread: Array  # a margin
    parts: dict[Step, tuple[Array, Array]]

    def ends(self, level: float, step: Step | None = None) -> tuple[Array, Array]:
        """Of the whole interval, or of one step's part."""
        return self._ends(ndtri((1 + level) / 2), [step] if step else list(self.parts))

    def interval(self, level: float, step: Step | None = None) -> Span:
        return Span(*map(float, (self.estimate, *self.ends(level, step))))

    def p_value(self) -> float:
        """One less the highest level at which the interval excludes zero."""

        def distance(z: float) -> float:
            lower, upper = self._ends(z, list(self.parts))
            return float(max(lower, -upper))

        if distance(0) <= 0:
            return 1.0
        return float(2 * ndtr(-(brentq(distance, 0, 30, xtol=1e-9) if distance(30) < 0 else 30)))

    def _ends(self, z: float, steps: Sequence[Step]) -> tuple[Array, Array]:
        t = min(abs(stdtrit(self.degrees, ndtr(-z))), 1e100)
        chance, ends = np.hypot(t * self.sampling_error, z * self.topic_error), []
        for step in steps:
            margin = np.hypot(chance, self.spread) if step is Step.REFITS else chance
            ends.append((self.parts[step][0] - margin, self.parts[step][1] + margin))
        return np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]


def pool(
    refits: FitEstimates,
    degrees: float,
    level: float,
    widening: Span,
    biases: Array,
    design_effect: float,
    others: Sequence[Array],
) -> Pooled:
    """``refits`` all have estimates, and ``degrees`` of freedom belong to their sampling errors.

    ``widening`` is the identified set less its estimate, ``biases`` has one for each simulation,
    bursts raise the counts' variance by the ``design_effect``, and ``others`` are the estimates at
    other numbers of topics.
    """
    estimates, count = _pulled_in(refits.estimate), len(refits)
    sampling = np.sqrt(np.square(refits.sampling_error).mean(axis=-1))
    between = estimates.var(axis=-1, ddof=1) if count > 1 else 0.0
    bias, size = (biases.mean(-1), np.square(biases).mean(-1)) if biases.size else (0.0, 0.0)
    of_draws = np.square(refits.error).mean(axis=-1) - sampling**2
    mean, errors = estimates.mean(axis=-1), sampling**2 + design_effect * of_draws
    centre, z = mean - GAIN * bias, ndtri((1 + level) / 2)
    # What attenuates an estimate attenuates its error, so undoing that must not make a finding.
    stretch = 1 + np.maximum(abs(centre) - abs(mean), 0) / np.maximum(abs(mean), z * sampling)
    total = np.maximum(errors, (LEAST_INFLATION * sampling) ** 2) + DOUBT**2 * size
    shared = np.maximum(total, stretch**2 * errors) - sampling**2
    weight = np.clip(BETWEEN * design_effect / USUAL_DESIGN_EFFECT, BETWEEN, 1)
    spread = z * stretch * np.sqrt(between * (weight + 1 / count))
    below, above = np.nan_to_num(widening[1:])
    moved = [centre, *(centre + x - np.median(refits.estimate, axis=-1) for x in others)]
    parts = {
        Step.TOPIC_ERROR: (centre, centre),
        Step.REFITS: (centre, centre),
        Step.IDENTIFIED_SET: (centre + below, centre + above),
        Step.NEARBY: (np.min(moved, axis=0), np.max(moved, axis=0)),
    }
    return Pooled(centre, sampling, np.sqrt(shared), degrees, spread, parts)


def _pulled_in(estimates: Array) -> Array:
    """A stray fit should not decide the width, but a second mode must count in full."""
    if estimates.shape[-1] * PULLED < 1:
        return estimates
    low, middle, high = np.quantile(estimates, [PULLED, 0.5, 1 - PULLED], axis=-1, keepdims=True)
    reach = REACH * 1.4826 * np.median(np.abs(estimates - middle), axis=-1, keepdims=True)
    return np.clip(estimates, np.minimum(middle - reach, low), np.maximum(middle + reach, high))
