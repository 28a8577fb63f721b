"""What a search needs from a statistic.

A ``Statistic`` is what a user writes. Bound to one model's labels it gives ``Measure``s: frozen
dataclasses of plain values, which a run folder stores and ``verify`` evaluates again without
reading a formula. Every measure ignores the order of the topics, since a named topic is looked up
afresh in each factorization.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from topicbounds.arrays import Array
from topicbounds.model import Factorization

# With respect to the shares (D x K) and the topics (K x V); None where it is zero throughout.
Gradient: TypeAlias = tuple[Array | None, Array | None]


@dataclass(frozen=True, eq=False)
class NamedTopic:
    """A name belongs to the topic in which its keywords, taken together, are most probable."""

    name: str
    keywords: Array  # term numbers

    def locate(self, topics: Array) -> int:
        return int(np.argmax(topics[:, self.keywords].sum(axis=1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Measure(ABC):
    """A vector of numbers, one an item, as a function of the shares and topics.

    Entries may be zero or up to 1e-11 below it. A value is NaN where it is undefined.
    """

    name: str  # the `statistic` column of ranges.csv
    items: tuple[str, ...]
    description: str = ""  # one line for tables and reports
    focus: tuple[int, ...] = ()  # the items optimised unless the user says otherwise
    signed: bool = False  # the sign is the finding, so a verdict is given on it
    per_document: bool = False  # the items are the document ids
    invariant: tuple[int, ...] = ()  # items proved equal in every factorization of one product
    quadratic: bool = False  # a polynomial of degree <= 2 in the shares: solvable at K = 2
    differentiable: bool = True
    named_topics: tuple[NamedTopic, ...] = ()  # a search keeps these names where they are
    shares_as_regressors: bool = False  # so noise in short documents' shares biases it
    notes: tuple[str, ...] = ()

    @property
    def storable(self) -> bool:
        """Whether a run folder can evaluate it again; it cannot where a user's code is needed."""
        return True

    @abstractmethod
    def values(self, shares: Array, topics: Array) -> Array:
        """Every item."""

    def value(self, shares: Array, topics: Array, item: int) -> float:
        """One item. Searches call this at every step, so override it where that saves work."""
        return float(self.values(shares, topics)[item])

    @abstractmethod
    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        """One item's partial derivatives. A constant added to any one row makes no difference."""


def invariant_rows(measures: Sequence[Measure]) -> Array:
    """A flag for each item of each measure in turn."""
    return np.concatenate([np.isin(range(len(m.items)), m.invariant) for m in measures])


class Statistic(ABC):
    """A number, or several, to be computed from a factorization."""

    @abstractmethod
    def measures(self, model: Factorization) -> list[Measure]:
        """Check this against the model's labels and bind it to them; the main measure is first."""

    def __call__(self, model: Factorization) -> pd.Series:
        measure = self.measures(model)[0]
        values = measure.values(model.shares, model.topics)
        return pd.Series(values, index=list(measure.items), name=measure.name)
