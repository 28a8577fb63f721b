"""The likelihood profile: the best fit found as a statistic is moved away from a start.

Each point maximises the likelihood under a quadratic penalty on the statistic's distance from a
target value, by EM from the point before (the penalty method: Nocedal and Wright, *Numerical
Optimization*, 2006, section 17.1). A linear penalty would jump over the stretches where the profile
is not concave. A quadratic one weakens as the statistic nears its target, so it can stop on them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.model import Witness
from topicbounds.fit.multiplicative import (
    ABSENT,
    SINGLE,
    Iterate,
    LinearisedPenalty,
    Schedule,
    descend,
)
from topicbounds.identified_set.certificates.certificate import Goal
from topicbounds.identified_set.search.restarts import Likelihood, lifted

_PLANNED_STEPS = 16  # from the top to twice the loss, evenly spaced if the curve is a parabola
_MAX_STEPS = 40
_MAX_STEPS_TO_ZERO = 60
_MAX_REFINEMENTS = 4
_TOLERANCE = 2e-5  # EM stops when an iteration gains less than this part of the allowed loss
_MAX_ITERATIONS = 3_000  # of EM, for each point
_PENALTY_WEIGHT = 0.3  # over the sensitivity; momentum is unstable past a third
_STALLS = 6  # steps in a row without progress, after which the statistic is at its limit

# Gives a path's fit by its number, from where it was kept or else by calling the function.
Recall: TypeAlias = Callable[[int, Callable[[], Witness]], Witness]


@dataclass(frozen=True, eq=False)
class _Point:
    witness: Witness
    value: float  # of the goal, so it rises along the path
    multiplier: float = 0.0  # the nats lost for each further unit
    weight: float = math.inf  # of the penalty


class ProfilePath:
    """Pushes the goal up from ``start`` until twice ``loss`` nats are lost, yielding each fit.

    Losses count from the best fit on the path. Extra points fall just inside ``loss`` and, for a
    signed measure, just past zero, which the path pursues beyond twice the loss. It ends early
    where the statistic is undefined, at its limit, or would take a name to another topic. Each
    step follows from those before it, so with ``recall`` an interrupted path goes on as before.
    """

    def __init__(
        self, corpus: Corpus, start: Witness, goal: Goal, loss: float, recall: Recall | None = None
    ) -> None:
        self.start, self.goal, self.loss = start, goal, loss
        self.likelihood, self.lengths = Likelihood(corpus, len(start.topics)), corpus.lengths
        self.owners = self.owners_in(start.topics)
        self.schedule = Schedule(_TOLERANCE * loss, _MAX_ITERATIONS)
        self.rise = math.sqrt(2 * loss) / _PLANNED_STEPS  # in the root of the loss, each step
        self.best, self.recall, self.made = -math.inf, recall, 0

    def __iter__(self) -> Iterator[Witness]:
        point = first = self._fit(self.start, 0.0, 0.0)
        if not math.isfinite(point.value):
            return
        yield point.witness
        step, stalls = 0.0, 0
        for taken in range(_MAX_STEPS_TO_ZERO):
            far = taken >= _MAX_STEPS or self._lost(point) >= 2 * self.loss
            if far and not (self.goal.measure.signed and point.value <= 0):
                return
            if stalls == _STALLS or not (sensitivity := self._sensitivity_at(point)) > 0:
                return
            if not stalls:  # no fit loses more than one step of EM would, so this much is safe
                step = max(step, self.rise * math.sqrt(2 * sensitivity))
            reached = self._step(point, step)
            if not math.isfinite(reached.value):
                return
            yield from self._landmarks(point, reached, step)
            yield reached.witness
            progress = reached.value - point.value
            if not reached.witness.diagnostics["converged"] and progress < step / 10:
                step, stalls = step / 2, stalls + 1  # something is in the way: creep up to it
            elif progress <= 1e-3 * max(step, point.value - first.value):
                point, step, stalls = reached, 4 * step, stalls + 1
            else:
                point, step, stalls = reached, step * self._growth(point, reached), 0

    def _lost(self, point: _Point) -> float:
        return self.best - point.witness.diagnostics["loglik"]

    def _growth(self, before: _Point, after: _Point) -> float:
        """By how much to lengthen the step, so that the root of the loss rises evenly."""
        roots = math.sqrt(self._lost(before)), math.sqrt(self._lost(after))
        wanted = self.rise if self._lost(after) < 2 * self.loss else roots[1] / 3
        return max(0.5, wanted / max(roots[1] - roots[0], wanted / 1.5))

    def _landmarks(self, near: _Point, far: _Point, step: float) -> Iterator[Witness]:
        if self.goal.measure.signed and near.value <= 0 < far.value:
            margin = (far.value - near.value) / 20
            yield from self._close_in(near, far, step, lambda point: point.value / margin - 1)
        if self._lost(near) <= self.loss < self._lost(far):
            yield from self._close_in(
                near, far, step, lambda point: 100 * (self._lost(point) / self.loss - 1) + 1
            )

    def _close_in(
        self, near: _Point, far: _Point, step: float, miss: Callable[[_Point], float]
    ) -> Iterator[Witness]:
        """Shorten the step by false position until the miss is between -1 and 1."""
        for _ in range(_MAX_REFINEMENTS):
            if miss(near) > -1 or miss(far) < 1:
                return
            part = step * miss(near) / (miss(near) - miss(far))
            point = self._step(near, part)
            if not math.isfinite(point.value):
                return
            yield point.witness
            near, far, step = (point, far, step - part) if miss(point) < 0 else (near, point, part)

    def _sensitivity_at(self, point: _Point) -> float:
        """How far a unit multiplier moves the goal in one step of EM."""
        factors = lifted(point.witness.shares, point.witness.topics)
        tokens = self.lengths, self.lengths @ factors[0]
        sides = zip(factors, _centred_gradients(self.goal, *factors), tokens, strict=True)
        return sum(
            float((factor * gradient**2).sum(axis=1) @ (1 / counts))
            for factor, gradient, counts in sides
            if gradient is not None
        )

    def owners_in(self, topics: Array) -> tuple[int, ...]:
        """The topic that holds each name."""
        return tuple(named.locate(topics) for named in self.goal.measure.named_topics)

    def _step(self, point: _Point, step: float) -> _Point:
        sensitivity = self._sensitivity_at(point)
        # Near the statistic's limit the sensitivity vanishes, so the weight's growth is capped.
        weight = min(
            _PENALTY_WEIGHT / sensitivity if sensitivity > 0 else math.inf, 4 * point.weight
        )
        target_value = point.value + point.multiplier / weight + step
        return self._fit(point.witness, weight, target_value)

    def _fit(self, start: Witness, weight: float, target_value: float) -> _Point:
        """The best fit near ``start`` under a penalty; its value is NaN if it cannot be used."""
        make = partial(_QuadraticPenalty(self, weight, target_value).fit, start)
        self.made += 1
        witness = self.recall(self.made, make) if self.recall else make()
        if self.owners_in(witness.topics) != self.owners:
            return _Point(witness, math.nan)
        value = self.goal(witness.shares, witness.topics)
        self.best = max(self.best, witness.diagnostics["loglik"])
        return _Point(witness, value, weight * (target_value - value), weight or math.inf)


@dataclass(frozen=True, eq=False)
class _QuadraticPenalty:
    """Minus the log-likelihood, plus ``weight * (target_value - goal) ** 2 / 2``."""

    path: ProfilePath
    weight: float
    target_value: float
    dtype = SINGLE

    def fit(self, start: Witness) -> Witness:
        factors = lifted(start.shares, start.topics)
        return self.path.likelihood.witness(descend(self, *factors, self.path.schedule))

    def value(self, shares: Array, topics: Array) -> float:
        path = self.path
        if path.owners_in(topics) != path.owners:
            return math.inf
        residual = self.target_value - path.goal(normalize_rows(shares), normalize_rows(topics))
        return path.likelihood.loss.value(shares, topics) + self.weight * residual * residual / 2

    def advance(self, iterate: Iterate, momenta: Array) -> None:
        """The statistic is linearised once a stride, so the kernels need not call Python."""
        factors = normalize_rows(iterate.shares), normalize_rows(iterate.topics)
        goal, scale = self.path.goal, math.sqrt(self.weight)
        by_shares, by_topics = (
            ABSENT if gradient is None else np.ascontiguousarray(scale * gradient, np.float32)
            for gradient in _centred_gradients(goal, *factors)
        )
        residual = scale * (self.target_value - goal(*factors))
        penalty = LinearisedPenalty(by_shares, by_topics, residual)
        self.path.likelihood.loss.advance(iterate, momenta, penalty)


def _centred_gradients(goal: Goal, shares: Array, topics: Array) -> Iterator[Array | None]:
    both = goal.measure.gradient(shares, topics, goal.item)
    for gradient, factor in zip(both, (shares, topics), strict=True):
        if gradient is not None:
            gradient = np.where(np.isfinite(gradient), goal.sign * gradient, 0)
            gradient = gradient - np.einsum("ij,ij->i", gradient, factor)[:, None]
        yield gradient
