"""What the barrier method maximises: a statistic or, in phase I, the restrictions' slacks."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.search.direct.barrier_path import BarrierPoint, Objective
from topicbounds.identified_set.search.direct.constraints import Constraints
from topicbounds.identified_set.search.problem import Goal
from topicbounds.kernels.mixing import quadratic_form

_STEP = 1e-7
_CLEARANCE = 0.005  # aim this far inside the constraints, so as to arrive strictly inside


@dataclass(frozen=True, eq=False)
class StatisticObjective(Objective):
    """One end of one item, as a function of D x K shares and K x V topics."""

    goal: Goal

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return self.goal(shares, topics)

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        if not self.goal.measure.differentiable:
            return self._numerical_gradient(shares, topics)
        by_shares, by_topics = self.goal.measure.gradient(shares, topics, self.goal.item)
        gradient = np.zeros_like(inverse) if by_shares is None else -(shares.T @ by_shares)
        if by_topics is not None:
            gradient += by_topics @ topics.T
        return self.goal.sign * gradient

    def _numerical_gradient(self, shares: Array, topics: Array) -> Array:
        """Forward differences along the K (K - 1) moves that mix one topic with another."""
        here, gradient = self.goal(shares, topics), np.zeros((len(topics), len(topics)))
        for i, j in permutations(range(len(topics)), 2):
            moved_shares, moved_topics = shares.copy(), topics.copy()
            moved_topics[i] += _STEP * (topics[j] - topics[i])
            shift = shares[:, i] * (_STEP / (1 - _STEP))
            moved_shares[:, i] += shift
            moved_shares[:, j] -= shift
            gradient[i, j] = (self.goal(moved_shares, moved_topics) - here) / _STEP
        return np.nan_to_num(gradient)


@dataclass(frozen=True, eq=False)
class QuadraticObjective(Objective):
    """``sum(M * (quadratic @ M + linear))``, for the inverse mixing M; all are K x K.

    Up to a constant, this is a share, a Herfindahl index or a dot similarity, or any weighted sum
    of one over the documents, such as a coefficient. It needs no pass over the documents.
    """

    quadratic: Array
    linear: Array

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return quadratic_form(self.quadratic, self.linear, inverse, np.empty((1, *inverse.shape)))

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        quadratic_form(self.quadratic, self.linear, inverse, out := np.empty((2, *inverse.shape)))
        return out[1]


def objective_for(goal: Goal, start: BarrierPoint) -> Objective:
    """The goal, in its cheapest form, for a path from ``start`` that keeps the names in place."""
    general = StatisticObjective(goal)
    if not (goal.measure.quadratic and goal.measure.differentiable):
        return general
    shares, topics, mixing = start.shares, start.topics, start.mixing
    # The gradient is affine in the shares, so two values of it give the whole form.
    at_one, at_two = (-general.gradient(n * shares, topics, start.inverse) / n for n in (1, 2))
    quadratic, linear = (at_two - at_one) / 2, 2 * at_one - at_two
    form = QuadraticObjective(mixing.T @ quadratic @ mixing, mixing.T @ linear)
    # A quadratic can also multiply one topic's shares by another's, which this form leaves out.
    probe = np.random.default_rng(0).dirichlet(np.ones(len(mixing)), len(mixing))
    here, there = (shares, topics, start.inverse), (shares @ probe, topics, start.inverse @ probe)
    change = general(*there) - general(*here)
    return form if abs(form(*there) - form(*here) - change) < 1e-8 * abs(change) else general


@dataclass(frozen=True, eq=False)
class FeasibilityObjective(Objective):
    """Minus the squared distance by which a factorization violates some constraints."""

    constraints: Constraints
    scales: Array

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return -float(np.square(self._shortfalls(shares, topics)).sum())

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        left, right, _ = self.constraints.linearised(shares, topics)
        return (left.T * (2 * self._shortfalls(shares, topics) / self.scales)) @ right

    def _shortfalls(self, shares: Array, topics: Array) -> Array:
        return np.maximum(_CLEARANCE - self.constraints.slacks(shares, topics) / self.scales, 0)
