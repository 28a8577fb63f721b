"""Running multiplicative updates to convergence, with momentum and a loss that never rises.

The updates are Lee and Seung's (2001) for the I-divergence, with the weights of the paper's
Algorithm 3. ``losses`` applies them to each kind of target.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint
from topicbounds.kernels.multiplicative import FLOORS

STRIDE = 25  # iterations between evaluations of the loss, which costs about two of them
WINDOW = 100  # iterations over which an extrapolated descent is judged: momentum builds slowly
LARGEST_MOMENTUM = 0.99


class Iterate(NamedTuple):
    """The factors, and those of one iteration before."""

    shares: Array
    topics: Array
    shares_before: Array
    topics_before: Array


class Loss(Protocol):
    @property
    def dtype(self) -> np.dtype:
        """The precision of the updates."""

    def value(self, shares: Array, topics: Array) -> float:
        """The loss up to a constant, in double precision."""

    def advance(self, iterate: Iterate, momenta: Array) -> None:
        """Take one iteration for each momentum, in place."""


@dataclass(frozen=True)
class Schedule:
    tolerance: float  # stop when the loss falls by less than this an iteration
    max_iterations: int
    extrapolate: bool = True


@dataclass(frozen=True, eq=False)
class Descent:
    """Where the updates ended."""

    shares: Array
    topics: Array
    loss: float
    iterations: int
    converged: bool

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"iterations": float(self.iterations), "converged": float(self.converged)}


def descend(loss: Loss, shares: Array, topics: Array, schedule: Schedule) -> Descent:
    """Lower the loss from D x K ``shares`` and K x V ``topics``, and return where it ended.

    A stride that raises it is undone and tried again without the momentum built up so far, and
    then at half the length, until a single plain update fails.
    """
    floor = FLOORS[loss.dtype.itemsize]
    factors = [np.maximum(each, floor).astype(loss.dtype, order="C") for each in (shares, topics)]
    best = Iterate(*factors, *factors)
    lowest = loss.value(best.shares, best.topics)
    window = WINDOW if schedule.extrapolate else STRIDE
    history = deque([(0, lowest)])
    done, age, stride, converged = 0, 0, STRIDE, False
    while done < schedule.max_iterations and not converged:
        checkpoint()
        steps = min(stride, schedule.max_iterations - done)
        trial = Iterate(*(each.copy() for each in best))
        loss.advance(trial, _momenta(age, steps) * schedule.extrapolate)
        value = loss.value(trial.shares, trial.topics)
        done += steps
        if value < lowest:
            best, lowest, age, stride = trial, value, age + steps, min(2 * stride, STRIDE)
            history.append((done, lowest))
            converged = _has_levelled(history, window, schedule.tolerance)
        elif age:
            age = 0
        elif steps > 1:
            stride = steps // 2
        else:  # a plain update cannot raise the loss, except by rounding or where it is undefined
            converged = value - lowest <= schedule.tolerance
            break
    return Descent(best.shares, best.topics, lowest, done, converged)


def _momenta(age: int, steps: int) -> Array:
    ages = np.arange(age, age + steps)
    return np.minimum(ages / (ages + 3), LARGEST_MOMENTUM)


def _has_levelled(history: deque[tuple[int, float]], window: int, tolerance: float) -> bool:
    now, lowest = history[-1]
    while now - history[1][0] >= window:
        history.popleft()
    then, earlier = history[0]
    return now - then >= window and earlier - lowest <= tolerance * (now - then)
