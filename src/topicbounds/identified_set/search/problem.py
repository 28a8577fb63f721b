"""What every search is given, and what it says of the rows that it finds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.evidence import KNOWN, Found
from topicbounds.core.model import Factorization, Witness
from topicbounds.identified_set.records import Coverage
from topicbounds.identified_set.restrictions import Rule
from topicbounds.statistics.measure import Measure

_USUAL_OWNERS = 60  # of the ends of many rows: the same few witnesses attain most of them


class Goal(NamedTuple):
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


class Search(ABC):
    """A frozen dataclass of options, with a way to find factorizations.

    Only ``name`` and ``explore`` are needed. What a name proves is in ``evidence``.
    """

    name: str
    witnesses = "approximate"  # or "exact": each is a mixing of the target
    imposes_restrictions = False

    @abstractmethod
    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield factorizations of ``target.shares @ target.topics``. The caller keeps the ends."""

    def how_found(self, measure: Measure, n_topics: int, unrestricted_full_rank: bool) -> Found:
        """The labels of a measure's rows."""
        return Found(self.name, self.name)

    def expected_attempts(self, problem: Problem) -> int:
        """How many witnesses with diagnostics one target yields, for showing progress."""
        return len(problem.goals)

    def whole_witnesses(self, rows: int) -> int:
        """The most that one target keeps as both factors, rather than as a mixing matrix."""
        return 0 if self.witnesses == "exact" else 2 * min(rows, _USUAL_OWNERS)

    def coverage(self, fewest_accepted: int) -> Coverage | None:
        """What the search promises about further attempts, if anything."""
        return None


class OwnSearch(Search):
    """A user's object with a ``name`` and ``explore``, which yields models or mixing matrices."""

    def __init__(self, own: Any) -> None:
        self.own, self.witnesses = own, getattr(own, "witnesses", "approximate")
        name = str(getattr(own, "name", type(own).__name__))
        self.name = f"own {name}" if name in KNOWN else name  # a name alone must earn no trust

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        shapes = target.shares.shape, target.topics.shape
        for x in self.own.explore(target, problem, rng):
            if isinstance(x, Witness):
                yield x
            elif isinstance(x, Factorization) and (x.shares.shape, x.topics.shape) == shapes:
                yield Witness.fitted(x.shares, x.topics)
            elif isinstance(x, np.ndarray) and x.shape == (len(target.topics),) * 2:
                yield Witness.mixed(target.shares, target.topics, x.astype(np.float64))
            else:
                raise InputError(
                    f"The search {self.name!r} must yield K x K mixing matrices, or Factorizations "
                    f"of the target's shape, and this {type(x).__name__} is neither."
                )


def as_search(search: object) -> Search:
    if isinstance(search, Search):
        return search
    if isinstance(search, type) or not hasattr(search, "explore"):
        raise InputError(f"search must be Direct(), Restarts() or Walk(), not {search!r}.")
    return OwnSearch(search)


def options_of(search: Search) -> dict[str, object]:
    """What tells one search of a kind from another."""
    holder = search.own if isinstance(search, OwnSearch) else search
    names: list[str] = [field.name for field in fields(holder)] if is_dataclass(holder) else []
    return {name: getattr(holder, name) for name in names}


def goals_of(measures: Iterable[Measure]) -> tuple[Goal, ...]:
    """Both ends of every item in focus that can move."""
    return tuple(
        Goal(measure, item, sign)
        for measure in measures
        for item in measure.focus
        if item not in measure.invariant
        for sign in (-1, 1)
    )
