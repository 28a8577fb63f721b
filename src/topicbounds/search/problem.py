"""What every search is given, and the one method that it has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from topicbounds.arrays import Array
from topicbounds.model import Factorization
from topicbounds.restrictions import Rule
from topicbounds.statistics.measure import Measure
from topicbounds.witness import Witness


@dataclass(frozen=True, eq=False)
class Goal:
    """One end of one item, as a function to maximise."""

    measure: Measure
    item: int
    sign: int  # -1 for the lower end, 1 for the upper

    def __call__(self, shares: Array, topics: Array) -> float:
        return self.sign * self.measure.value(shares, topics, self.item)


@dataclass(frozen=True, eq=False)
class Problem:
    measures: tuple[Measure, ...]
    goals: tuple[Goal, ...]
    rules: tuple[Rule, ...] = ()
    threads: int = 1  # cores left over for one target; results must not depend on it


class Search(Protocol):
    """A frozen dataclass of options."""

    name: ClassVar[str]

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield factorizations of ``target.shares @ target.topics``. The caller keeps the ends."""
        ...


def goals_of(measures: Iterable[Measure]) -> tuple[Goal, ...]:
    """Both ends of every item in focus that can move."""
    return tuple(
        Goal(measure, item, sign)
        for measure in measures
        for item in measure.focus
        if item not in measure.invariant
        for sign in (-1, 1)
    )
