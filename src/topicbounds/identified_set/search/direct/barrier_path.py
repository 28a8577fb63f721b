"""A log-barrier interior-point method over the K x K mixing matrix Q.

The exact factorizations of ``shares @ topics`` are ``(shares @ inv(Q), Q @ topics)``, where Q's
rows sum to one and both factors stay non-negative. Each stage maximises the merit function
``objective / weight + sum(log(slacks))`` by truncated primal-dual Newton steps with a backtracking
line search, and the next stage lowers the barrier weight. The stages trace the central path (Boyd
and Vandenberghe, *Convex Optimization*, 2004, sections 11.3 and 11.7). The set is not convex, so a
path ends at a local optimum. ``kernels.barrier`` finds a move, and ``kernels.mixing`` tries it.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import LARGEST_MIXING
from topicbounds.core.parallel import checkpoint
from topicbounds.identified_set.search.direct.constraints import Constraints
from topicbounds.kernels.barrier import Linearised, Move, NewtonSystem, Pair, newton_move
from topicbounds.kernels.mixing import LEAST_PREDICTED, Trial, lower_ratios, try_move


class Stage(NamedTuple):
    """How closely a part of the path is followed."""

    shrink: float  # of the barrier weight, from one stage to the next
    centred: float  # a step that promises less merit than this ends it; less with few topics
    iterations: int  # of conjugate gradients, at most
    leverage: float  # over the mean: a constraint with less is only approximated in a Newton step


# Early stages choose among the optima, so they are short, but rough steps serve. Late ones move
# along the boundary, where the barrier is nearly flat and only an accurate step finds the way.
EARLY, LATE = Stage(0.44, 700.0, 14, 1.4), Stage(0.2, 100.0, 28, 0.06)
LATE_FROM, LEAST_WEIGHT = 0.28, 2e-9  # barrier weights, relative to the first
STEPS_PER_STAGE = 60
HALVINGS = 30
HISTORY = 20
STEP_GAP = 0.2  # a step that promises less than this much of the allowed gap ends a stage too
TO_BOUNDARY = 0.89  # the most of any slack that a step plans to use
LEAST_KEPT = 0.03  # the least of any slack that it must really leave
# With many rows few ever come near zero, and only a working set of them is in the barrier.
ALL_ROWS_UP_TO = 1_500
_SMALLEST, _LARGEST = 12, 2  # entries of each topic, whose rows are in the first working set
_APPROACHING = 0.6  # a row joins when one step takes its slack below this fraction


class Objective:
    """A function of D x K shares and K x V topics. ``inverse`` takes the target's shares there.

    This one is zero, so that the barrier alone leads to the centre of the set.
    """

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return 0.0

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        """The K x K derivative in E, at E = 0, of the value after mixing by ``I + E``."""
        return np.zeros_like(inverse)


class BarrierPoint:
    """A strictly feasible point that moves. Its arrays are replaced, never written to."""

    def __init__(self, shares: Array, topics: Array, mixing: Array, constraints: Constraints):
        """``mixing`` (K x K) leads from the target to these shares and topics."""
        self.shares, self.terms = np.ascontiguousarray(shares), np.ascontiguousarray(topics.T)
        self.mixing, self.inverse = mixing, np.linalg.inv(mixing)
        self.constraints, self.linearised = constraints, constraints.linearised(shares, topics)
        # Entries may dip so far below zero, so that a start on the boundary can move. Clipping them
        # then changes the product by well under 1e-8.
        self.margins = 1e-11, min(1e-11, 2e-9 / len(self.terms))
        self.working_set = _first_rows(self.shares), _first_rows(self.terms)  # None is all rows
        self.duals: Any = (np.empty((0, len(mixing)), np.float32),) * 2
        self._extend_duals()
        self.previous, self.ridge = np.zeros_like(mixing), 0.0
        self.history: tuple[Array, ...] = ()  # the mixing matrices before this one, latest first
        self.near_pole = False  # whether a step has been tried at which the objective is undefined

    @property
    def topics(self) -> Array:
        return self.terms.T

    def satisfies(self, constraints: Constraints) -> bool:
        return bool((constraints.slacks(self.shares, self.topics) > 0).all())

    def under(self, constraints: Constraints) -> "BarrierPoint":
        """A copy with these constraints, which must hold here, in place of its own."""
        point = copy(self)
        point.constraints, point.ridge = constraints, 0.0
        point.linearised = constraints.linearised(self.shares, self.topics)
        return point

    def centre(self) -> "BarrierPoint":
        """A copy near the analytic centre of the set, from which any number of paths can start."""
        centre = self._off_the_boundary()
        for _ in range(2):  # the way from the boundary can be long, since slacks start at 1e-11
            if centre._recentre(Objective(), 1.0, 0.0, EARLY)[1]:
                break
        centre.previous, centre.ridge = np.zeros_like(self.mixing), 0.0
        return centre

    def _off_the_boundary(self) -> "BarrierPoint":
        """A copy in which each topic has a little of every other, as far as the shares allow.

        Newton steps would only double the smallest probabilities of terms each time.
        """
        spare = self.shares.min(axis=0) / 2
        if self.history or spare.min() < 0:  # it has left already, or would pass the margin
            return copy(self)
        change = spare + (1 - spare.sum()) * np.eye(len(spare))
        moved, inverse = copy(self), np.linalg.inv(change)
        moved.shares, moved.terms = self.shares @ inverse, self.terms @ change.T
        moved.mixing, moved.inverse = change @ self.mixing, self.inverse @ inverse
        return (moved if moved.satisfies(self.constraints) else self).under(self.constraints)

    def first_weight(self, objective: Objective) -> float:
        """The barrier weight at which the central path is about one stage from the centre."""
        gradient = objective.gradient(self.shares, self.topics, self.inverse)
        largest = np.abs(gradient - np.diag(gradient)[:, None]).max()
        if not 0 < largest < np.inf:
            return 0.0
        scale = 1e8 / largest  # makes the barrier's gradient, small at a centre, negligible
        gain = newton_move(self._system(gradient * scale, EARLY)).gain
        return float(np.sqrt(max(gain, 0.0) / (4.8 * gradient.size)) / scale)

    def follow_path(
        self,
        objective: Objective,
        weight: float,
        gap: float,
        done: Callable[["BarrierPoint"], bool] = lambda _: False,
    ) -> tuple["BarrierPoint", bool]:
        """Lower the weight until the duality gap is under ``gap`` of the objective's whole rise.

        Returns the best point, and whether the path was followed to its end.
        """
        here, best = copy(self), self
        lowest = value = highest = objective(self.shares, self.topics, self.inverse)
        if not weight > 0 or not np.isfinite(value):
            return self, True
        first_weight, shrink = weight, 0.5
        while weight > LEAST_WEIGHT * first_weight:
            stage = LATE if weight < LATE_FROM * first_weight else EARLY
            before, origin, allowed = value, here.inverse, gap * (highest - lowest)
            value, centred = here._recentre(objective, weight, value, stage, STEP_GAP * allowed)
            lowest = min(lowest, value)
            if value > highest:
                best, highest = copy(here), value
            if done(here):
                return here, True
            # The gap falls with the weight. At a vertex, K^2 constraints each add the weight to it.
            left = max((value - before) * shrink / (1 - shrink), weight * self.mixing.size)
            if centred and left < allowed:
                return best, not here.near_pole
            shrink = float(np.clip(0.85 * allowed / left, stage.shrink, 0.5))  # no more than needed
            weight *= shrink
            here.duals = here.duals[0] / shrink, here.duals[1] / shrink
            # The next stage mostly goes on in the direction of this one.
            here.previous = here.mixing @ origin - np.eye(len(origin))
        return best, centred and not here.near_pole

    def _recentre(
        self, objective: Objective, weight: float, value: float, stage: Stage, slight: float = 0.0
    ) -> tuple[float, bool]:
        """Step to the central path at one weight, or until a step promises only a ``slight`` rise.

        Returns the value, and whether it got there.
        """
        enough = max(stage.centred * min(1, self.mixing.size / 1500), slight / weight)
        for _ in range(STEPS_PER_STAGE):
            checkpoint()
            gradient = objective.gradient(self.shares, self.terms.T, self.inverse)
            system, working_set = self._system(gradient / weight, stage), self.working_set
            move = newton_move(system)
            if not 1e-12 < move.gain < np.inf:
                return value, bool(move.gain <= 1e-12)
            # A ridge hides part of the gain, so a damped step must promise less to count.
            damped = self.ridge * move.norm > 0.3 * move.gain
            reached = self._step(objective, weight, value, system, move)
            if grown := self.working_set is not working_set:
                self._extend_duals()
            if reached is None:
                return value, move.gain < enough
            value = reached
            if move.gain < enough * (0.02 if damped else 1) and not grown:
                return value, True
        return value, False

    def _working_rows(self) -> Pair:
        documents, terms = self.working_set
        return (
            self.shares if documents is None else self.shares.take(documents, axis=0),
            self.terms if terms is None else self.terms.take(terms, axis=0),
        )

    def _extend_duals(self) -> None:
        """Rows that join the working set start with the duals of the central path."""
        self.duals = tuple(
            np.concatenate([duals, np.ones(rows[len(duals) :].shape, np.float32)])
            for duals, rows in zip(self.duals, self._working_rows(), strict=True)
        )

    def _system(self, pull: Array, stage: Stage) -> NewtonSystem:
        rows = self._working_rows()
        # Leverages sum to K (K - 1) at most. With few rows the cap keeps nearly all of them in.
        mean_leverage = min(len(self.mixing) / (len(rows[0]) + len(rows[1])), 0.12)
        here = rows, self.margins, self.duals, self.linearised, pull, self.previous, self.ridge
        return NewtonSystem(*here, stage.iterations, stage.leverage * mean_leverage)

    def _step(
        self, objective: Objective, weight: float, value: float, system: NewtonSystem, move: Move
    ) -> float | None:
        """Take as much of a move as raises the merit; return the new value, or None if stuck.

        A step that bends towards the boundary is refused even if the merit rises. The barrier
        charges little for a lost slack, but later steps along that boundary could only be tiny.
        """
        planned = length = min(1.0, TO_BOUNDARY / max(move.used, 1e-9))
        for _ in range(HALVINGS):
            trial = try_move(system, (self.mixing, self.inverse), move, length)
            if trial.kept > LEAST_KEPT and -np.inf < trial.rise < np.inf and not trial.bent:
                shares, terms, spared = self._move_the_rest(trial)
                if spared <= LEAST_KEPT:  # a row outside the barrier is in the way, not curvature
                    planned = length = length * 0.5 / (1 - spared)
                    continue
                linearised, rise = self._move_constraints(shares, terms, move.matrix[0], length)
                reached = objective(shares, terms.T, trial.mixings[1])
                self.near_pole |= math.isnan(reached)
                if (reached - value) / weight + trial.rise + rise > 1e-4 * length * move.gain:
                    if trial.largest > LARGEST_MIXING:
                        return None
                    self._damp(move, planned / length)
                    self.history = (self.mixing, *self.history[:HISTORY])
                    self.shares, self.terms, self.linearised = shares, terms, linearised
                    (self.mixing, self.inverse), self.duals = trial.mixings, trial.duals
                    self.previous = move.matrix[0]
                    return reached
            length /= 2
        return None

    def _move_constraints(
        self, shares: Array, terms: Array, move: Array, length: float
    ) -> tuple[Linearised, float]:
        """The constraints at a trial and the rise of their barrier: minus infinity if one bent."""
        if not self.constraints.parts:
            return self.linearised, 0.0
        (left, right, old), new = self.linearised, self.constraints.linearised(shares, terms.T)
        predicted = old + length * np.einsum("nk,nk->n", left @ move, right)
        straight = (new[2] > LEAST_PREDICTED * predicted).all()
        return new, float(np.log(new[2] / old).sum()) if straight else -np.inf

    def _move_the_rest(self, trial: Trial) -> tuple[Array, Array, float]:
        """Extend a trial from the working set to all rows, and add any that it brings near zero."""
        moved, working_set, spared = list(trial.factors), list(self.working_set), 1.0
        for side, old in enumerate((self.shares, self.terms)):
            if (rows := working_set[side]) is not None:
                matrix, margin = trial.matrices[side], self.margins[side]
                moved[side], joining, least = _move_all_rows(old, matrix, margin, rows)
                spared = min(spared, least)
                if len(joining):
                    working_set[side] = np.concatenate([rows, joining])
                    self.working_set = working_set[0], working_set[1]
        return moved[0], moved[1], spared

    def _damp(self, move: Move, cut: float) -> None:
        """Shorten later moves where the constraints or the objective curved away from the model.

        Cutting the step alone would also cut its part that leaves a near boundary, and the path
        would stall there. A Levenberg-Marquardt ridge shortens only the part along the boundary.
        """
        curvature = move.gain / move.norm
        if cut > 1:
            self.ridge = min(max(2 * self.ridge, cut * curvature), 1e30)
        else:
            self.ridge = 0.3 * self.ridge if self.ridge > 1e-3 * curvature else 0.0


def _first_rows(factor: Array) -> Array | None:
    """The rows of each topic's smallest and largest entries; None where all are affordable."""
    count, size = factor.shape
    if count <= max(ALL_ROWS_UP_TO, 2 * _SMALLEST * size):
        return None
    ranked = (np.argpartition(column, (_SMALLEST, -_LARGEST - 1)) for column in factor.T)
    return np.unique([np.r_[order[:_SMALLEST], order[-_LARGEST:]] for order in ranked])


def _move_all_rows(
    old: Array, matrix: Array, margin: float, working: Array
) -> tuple[Array, Array, float]:
    """``old @ matrix``; the rows outside ``working`` that this brings nearest to zero, a few
    for each topic; and the smallest ratio of a new slack to the old among them."""
    new, ratios, topics = old @ matrix, np.full(len(old), _APPROACHING), np.empty(len(old), np.intp)
    ratios[working] = -np.inf
    lower_ratios(old, new, margin, ratios, topics)
    ratios[working] = _APPROACHING
    rows = np.flatnonzero(ratios < _APPROACHING)
    rows = rows[np.lexsort((ratios[rows], topics[rows]))]
    rank_in_topic = np.arange(len(rows)) - np.searchsorted(topics[rows], topics[rows])
    return new, rows[rank_in_topic < max(8, old.shape[1] // 2)], float(ratios.min())
