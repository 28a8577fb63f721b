"""A log-barrier interior-point method over the K x K mixing matrix Q.

The exact factorizations of ``shares @ topics`` are ``(shares @ inv(Q), Q @ topics)``, where Q's
rows sum to one and both factors stay non-negative. Each stage maximises the merit function
``objective / weight + sum(log(slacks))`` by truncated primal-dual Newton steps with a backtracking
line search, and the next stage lowers the barrier weight. The stages trace the central path (Boyd
and Vandenberghe, *Convex Optimization*, 2004, sections 11.3 and 11.7). The set is not convex, so a
path ends at a local optimum. ``kernels.barrier`` finds a move, and ``kernels.mixing`` tries it.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint
from topicbounds.core.witness import LARGEST_MIXING
from topicbounds.identified_set.search.direct.constraints import Constraints
from topicbounds.identified_set.search.direct.working_set import first_rows, move_all_rows
from topicbounds.kernels.barrier import Linearised, Pair, newton_move
from topicbounds.kernels.mixing import LEAST_PREDICTED, Trial, try_move

CG_STEPS = 24
LEAST_LEVERAGE = 0.3  # over the mean: a constraint with less is only approximated in a Newton step
EXACT_ROWS = 24  # the most constraints on a topic's shares that the preconditioner inverts
STEPS_PER_STAGE = 60
HALVINGS = 30
HISTORY = 20
EARLY_SHRINK, SHRINK = 0.55, 0.45  # of the barrier weight; the early stages choose the optimum
LEAST_WEIGHT = 1e-9  # relative to the first
CENTRED = 30.0  # a step that promises less merit than this ends a stage; less with few topics
STEP_GAP = 0.05  # a step that promises less than this much of the allowed gap does too
TO_BOUNDARY = 0.8  # the most of any slack that a step plans to use
LEAST_KEPT = 0.1  # the least of any slack that it must really leave


class Objective(Protocol):
    """A function of D x K shares and K x V topics. ``inverse`` takes the target's shares there."""

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float: ...

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        """The K x K derivative in E, at E = 0, of the value after mixing by ``I + E``."""
        ...


class ZeroObjective:
    """No objective: the barrier alone leads to the centre of the set."""

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return 0.0

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        return np.zeros_like(inverse)


def is_small(documents: int, terms: int, size: int) -> bool:
    """Whether a step costs so little that extra accuracy and extra starts are nearly free."""
    return (documents + terms) * size * size <= 1e5


def margins_for(terms: int) -> tuple[float, float]:
    """How far shares and topics may dip below zero, so that a start on the boundary can move.

    Clipping what is below zero then changes the product by well under 1e-8.
    """
    return 1e-11, min(1e-11, 2e-9 / terms)


class Move(NamedTuple):
    matrix: Array  # 2 x K x K: the move and its second-order correction
    gain: float  # in the merit, as the quadratic model predicts it
    used: float  # the largest fraction of a slack that the whole move would take
    fall: Array  # of the shares in the working set, to first order
    norm: float  # the move's sum of squares


@dataclass
class BarrierPoint:
    """A strictly feasible point that moves. Its arrays are replaced, never written to."""

    shares: Array  # D x K
    terms: Array  # V x K, the transpose of the topics
    mixing: Array  # K x K, from the target to here
    inverse: Array  # of the mixing
    constraints: Constraints
    linearised: Linearised  # the constraints here
    working_set: tuple[Array | None, Array | None]  # row numbers of each factor; None is all
    duals: Pair  # for the working set: multiplier times slack, over the barrier weight
    previous: Array  # the last move
    ridge: float = 0.0
    history: tuple[Array, ...] = ()  # the mixing matrices before this one, latest first
    near_pole: bool = False  # whether a step has been tried at which the objective is undefined

    @classmethod
    def at(
        cls,
        shares: Array,
        topics: Array,
        mixing: Array,
        constraints: Constraints,
        every_row: bool = False,
    ) -> "BarrierPoint":
        """The start of a path. With ``every_row``, there is no working set."""
        shares, terms = np.ascontiguousarray(shares), np.ascontiguousarray(topics.T)
        working_set = (None, None) if every_row else (first_rows(shares), first_rows(terms))
        share_duals, term_duals = (
            np.ones((len(factor if rows is None else rows), len(topics)), np.float32)
            for factor, rows in zip((shares, terms), working_set, strict=True)
        )
        return cls(
            shares=shares,
            terms=terms,
            mixing=mixing,
            inverse=np.linalg.inv(mixing),
            constraints=constraints,
            linearised=constraints.linearised(shares, topics),
            working_set=working_set,
            duals=(share_duals, term_duals),
            previous=np.zeros_like(mixing),
        )

    @property
    def topics(self) -> Array:
        return self.terms.T

    def satisfies(self, constraints: Constraints) -> bool:
        return bool((constraints.slacks(self.shares, self.topics) > 0).all())

    def under(self, constraints: Constraints) -> "BarrierPoint":
        """A copy with these constraints, which must hold here, in place of its own."""
        point = copy.copy(self)
        point.constraints, point.ridge = constraints, 0.0
        point.linearised = constraints.linearised(self.shares, self.topics)
        return point

    def centre(self) -> "BarrierPoint":
        """A copy at the analytic centre of the set, from which any number of paths can start."""
        centre = self._off_the_boundary()
        for _ in range(2):  # the way from the boundary can be long, since slacks start at 1e-11
            if centre.recentre(ZeroObjective(), 1.0, 0.0)[1]:
                break
        centre.previous, centre.ridge = np.zeros_like(self.mixing), 0.0
        return centre

    def _off_the_boundary(self) -> "BarrierPoint":
        """A copy in which each topic has a little of every other, as far as the shares allow.

        Newton steps would only double the smallest probabilities of terms each time.
        """
        spare = self.shares.min(axis=0) / 2
        if self.history or spare.min() < 0:  # it has left already, or would pass the margin
            return copy.copy(self)
        change = spare + (1 - spare.sum()) * np.eye(len(spare))
        moved, inverse = copy.copy(self), np.linalg.inv(change)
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
        gain = self._newton(self._working_rows(), gradient, 1 / scale).gain
        return float(np.sqrt(max(gain, 0.0) / (0.6 * gradient.size)) / scale)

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
        here, best = copy.copy(self), self
        lowest = value = highest = objective(self.shares, self.topics, self.inverse)
        if not weight > 0 or not np.isfinite(value):
            return self, True
        first_weight = weight
        while weight > LEAST_WEIGHT * first_weight:
            before, origin, allowed = value, here.inverse, gap * (highest - lowest)
            value, centred = here.recentre(objective, weight, value, STEP_GAP * allowed)
            lowest = min(lowest, value)
            if value > highest:
                best, highest = copy.copy(here), value
            if done(here):
                return here, True
            # At a vertex K^2 constraints bind, and each adds the weight to the duality gap.
            if centred and max(weight * self.mixing.size, (value - before) / 3) < allowed:
                return best, not here.near_pole
            shrink = SHRINK if weight < 0.1 * first_weight else EARLY_SHRINK
            weight *= shrink
            here.duals = here.duals[0] / shrink, here.duals[1] / shrink
            # The next stage mostly goes on in the direction of this one.
            here.previous = here.mixing @ origin - np.eye(len(origin))
        return best, centred and not here.near_pole

    def recentre(
        self, objective: Objective, weight: float, value: float, negligible: float = 0.0
    ) -> tuple[float, bool]:
        """Step to the central path at one weight, or until a step promises a negligible rise.

        Returns the value, and whether it got there.
        """
        enough = max(min(CENTRED, CENTRED * self.mixing.size / 1500), negligible / weight)
        for _ in range(STEPS_PER_STAGE):
            checkpoint()
            rows, working_set = self._working_rows(), self.working_set
            gradient = objective.gradient(self.shares, self.terms.T, self.inverse)
            move = self._newton(rows, gradient, weight)
            if not 1e-12 < move.gain < np.inf:
                return value, bool(move.gain <= 1e-12)
            # A ridge hides part of the gain, so a damped step must promise less to count.
            damped = self.ridge * move.norm > 0.3 * move.gain
            reached = self._step(objective, weight, value, rows, move)
            if self.working_set is not working_set:
                self._extend_duals()
            if reached is None:
                return value, move.gain < enough
            value = reached
            if move.gain < enough * (0.02 if damped else 1) and self.working_set is working_set:
                return value, True
        return value, False

    def _working_rows(self) -> Pair:
        documents, terms = self.working_set
        return (
            self.shares if documents is None else self.shares.take(documents, axis=0),
            self.terms if terms is None else self.terms.take(terms, axis=0),
        )

    def _newton(self, rows: Pair, objective_gradient: Array, weight: float) -> Move:
        # Leverages sum to K (K - 1) at most. With few rows the cap keeps nearly all of them in.
        mean_leverage = min(len(self.mixing) / (len(rows[0]) + len(rows[1])), 0.12)
        return Move(
            *newton_move(
                rows,
                margins_for(len(self.terms)),
                self.duals,
                self.linearised,
                objective_gradient,
                weight,
                self.previous,
                self.ridge,
                CG_STEPS,
                LEAST_LEVERAGE * mean_leverage,
                EXACT_ROWS,
            )
        )

    def _step(
        self, objective: Objective, weight: float, value: float, rows: Pair, move: Move
    ) -> float | None:
        """Take as much of a move as raises the merit; return the new value, or None if stuck.

        A step that bends towards the boundary is refused even if the merit rises. The barrier
        charges little for a lost slack, but later steps along that boundary could only be tiny.
        """
        here = rows, margins_for(len(self.terms)), self.duals, (self.mixing, self.inverse)
        planned = length = min(1.0, TO_BOUNDARY / max(move.used, 1e-9))
        for _ in range(HALVINGS):
            trial = try_move(*here, move.matrix, move.fall, length)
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
        if self.working_set[0] is None and self.working_set[1] is None:
            return *trial.factors, 1.0
        moved, working_set, spared = list(trial.factors), list(self.working_set), 1.0
        for side, old in enumerate((self.shares, self.terms)):
            if (rows := working_set[side]) is not None:
                matrix, margin = trial.matrices[side], margins_for(len(self.terms))[side]
                moved[side], joining, least = move_all_rows(old, matrix, margin, rows)
                spared = min(spared, least)
                if len(joining):
                    working_set[side] = np.concatenate([rows, joining])
                    self.working_set = working_set[0], working_set[1]
        return moved[0], moved[1], spared

    def _extend_duals(self) -> None:
        """Rows that joined the working set start with the duals of the central path."""
        duals = list(self.duals)
        for side, rows in enumerate(self.working_set):
            if rows is not None:
                joined = np.ones((len(rows) - len(duals[side]), len(self.mixing)), np.float32)
                duals[side] = np.concatenate([duals[side], joined])
        self.duals = duals[0], duals[1]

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
