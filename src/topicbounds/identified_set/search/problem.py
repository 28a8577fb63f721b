"""What every search is given, and what it must yield."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from topicbounds.core.errors import InputError
from topicbounds.core.evidence import KNOWN
from topicbounds.core.model import Factorization, Witness
from topicbounds.identified_set.certificates.certificate import Goal
from topicbounds.identified_set.restrictions import Rule
from topicbounds.statistics.measure import Measure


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
    witnesses = "approximate"  # and so whole, each with its residual; or "exact", and mixings

    @abstractmethod
    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield factorizations of ``target.shares @ target.topics``. The caller keeps the ends."""

    @property
    def count(self) -> int:
        """How many witnesses it seeks at one target; zero where that depends on the problem."""
        return 0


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
            if isinstance(x, Factorization) and (x.shares.shape, x.topics.shape) == shapes:
                x = Witness.fitted(x.shares, x.topics)
            elif isinstance(x, np.ndarray) and x.shape == (len(target.topics),) * 2:
                x = Witness.mixed(target.shares, target.topics, x.astype(np.float64))
            elif not isinstance(x, Witness):
                raise InputError(
                    f"The search {self.name!r} must yield K x K mixing matrices, or Factorizations "
                    f"of the target's shape, and this {type(x).__name__} is neither."
                )
            if self.witnesses != "exact":
                whole = Witness.fitted(x.shares, x.topics)
                residual = {"residual": whole.residual(target.shares, target.topics)}
                x = replace(whole, diagnostics={**x.diagnostics, **residual}, accepted=x.accepted)
            elif x.mixing is None:
                raise InputError(
                    "A search whose witnesses are exact must yield them as K x K mixing matrices."
                )
            yield x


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
