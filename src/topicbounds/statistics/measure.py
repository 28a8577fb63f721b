"""What a statistic must provide, and how it makes itself known.

A statistic is one file: a ``Statistic`` marked ``@spelled`` and a ``Measure`` marked ``@stored``.
Files in this package are found by themselves; one outside it registers when it is imported.

A ``Statistic`` is what a user writes. Bound to one model's labels it gives ``Measure``s: frozen
dataclasses of plain values, which a run folder stores and ``verify`` evaluates again without
reading a formula. Every measure ignores the order of the topics, since a named topic is looked up
afresh in each factorization.
"""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, TypeAlias, TypeVar, dataclass_transform

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, TopicBoundsError, listing, suggestion
from topicbounds.core.model import Factorization

_Instance = TypeVar("_Instance")
_Class = TypeVar("_Class", bound=type)
_KINDS: dict[str, type] = {}
_SPELLINGS: dict[str, Any] = {}
# With respect to the shares (D x K) and the topics (K x V); None where it is zero throughout.
Gradient: TypeAlias = tuple[Array | None, Array | None]
# How well a witness's shares are known: 100 times what clipping at zero can move one by.
PRECISION = 1e-9


@dataclass_transform(
    frozen_default=True, eq_default=False, kw_only_default=True, field_specifiers=(field,)
)
def stored(kind: str) -> Callable[[_Class], _Class]:
    """Make a frozen dataclass of numbers, text, tuples, arrays and other stored kinds, which run
    folders can hold. Unless it is one already, its fields are keywords and it equals only itself.

    ``kind`` and the fields' names are a file format. Older folders get a new field's default.
    """

    def register(holder: Any) -> Any:
        if "__dataclass_fields__" not in vars(holder):
            holder = dataclass(frozen=True, eq=False, kw_only=True)(holder)
        return _register(_KINDS, kind, holder)

    return register


def spelled(name: str, *, bare: bool = False) -> Callable[[_Class], _Class]:
    """Let text such as ``name(arguments)`` stand for a statistic; ``bare`` allows ``name`` alone
    in a formula. A class with the parameter ``names`` is given the user's labels of topics."""

    def register(statistic: Any) -> Any:
        statistic.bare = bare
        return _register(_SPELLINGS, name, statistic)

    return register


def recast(source: Any, kind: type[_Instance], /, **changes: Any) -> _Instance:
    """``dataclasses.replace`` into another class, which takes the fields that the two share."""
    shared = {x.name for x in fields(source) if x.init} & {x.name for x in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: getattr(source, name) for name in shared} | changes)


def kinds() -> Mapping[str, type]:
    import_modules(__package__)
    return _KINDS


def spellings() -> Mapping[str, Any]:
    import_modules(__package__)
    return dict(sorted(_SPELLINGS.items()))


def _register(table: dict[str, Any], name: str, claimant: type) -> type:
    """A class may be defined again, as it is when a notebook's cell is run twice."""
    owner = table.get(name, claimant)
    if (owner.__module__, owner.__qualname__) != (claimant.__module__, claimant.__qualname__):
        raise TopicBoundsError(f"The name {name!r} belongs to {owner.__name__}. Choose another.")
    table[name] = claimant
    return claimant


@cache
def import_modules(package: str) -> None:
    """So that what they define registers itself."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


@stored("named_topic")
@dataclass(frozen=True, eq=False)
class NamedTopic:
    """A name belongs to the topic in which its keywords, taken together, are most probable."""

    name: str
    keywords: Array  # term numbers
    by_keywords: bool = False  # the user gave them, and not the topic's number or label

    def locate(self, topics: Array) -> int:
        return int(np.argmax(topics[:, self.keywords].sum(axis=1)))


# A topic's name in quotation marks, or nothing where a share stands for that of each topic.
TopicWords: TypeAlias = Callable[[NamedTopic], str]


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
    notes: tuple[str, ...] = ()  # what was left out of the data, or assumed about them
    conventions: tuple[str, ...] = ()  # how it is computed, for those who ask
    warnings: tuple[tuple[str, str], ...] = ()  # each a fact and an advice
    # For `shares ~ x`, the outcome's number in the model at hand. It is ``named_topics[0]``.
    topic: int | None = None
    storable: ClassVar[bool] = True  # a run folder can evaluate it again, with no user's code

    @property
    def key(self) -> str:
        """Unique in a run, where the regressions of all the topics share one ``name``."""
        return self.name if self.topic is None else f"{self.name}[{self.topic}]"

    def words(self, topic_words: TopicWords) -> str:
        """A phrase for a paper, which can follow "the"."""
        return self.name

    @abstractmethod
    def values(self, shares: Array, topics: Array) -> Array:
        """Every item."""

    def value(self, shares: Array, topics: Array, item: int) -> float:
        """One item. Searches call this at every step, so override it where that saves work."""
        return float(self.values(shares, topics)[item])

    @abstractmethod
    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        """One item's partial derivatives. A constant added to any one row makes no difference."""

    def rounding(self, shares: Array, topics: Array) -> Array:
        """For each item, the size up to which a value may be rounding error and so has no sign.

        It is in the item's own units: about how far the item moves when the factors move by
        ``PRECISION``. Here they are jittered; a measure that knows its derivatives does better.
        """
        rng, values = np.random.default_rng(0), self.values(shares, topics)
        sizes = PRECISION * np.abs(values)
        for _ in range(3):
            moved = (x * (1 + PRECISION * rng.standard_normal(x.shape)) for x in (shares, topics))
            sizes = np.fmax(sizes, np.abs(self.values(*moved) - values))
        return sizes


def invariant_rows(measures: Sequence[Measure]) -> Array:
    """A flag for each item of each measure in turn."""
    return np.concatenate([np.isin(range(len(m.items)), m.invariant) for m in measures])


def find_measure(measures: Sequence[Measure], statistic: str) -> int:
    """The place of the measure with this ``key``, or of the only one with this ``name``."""
    named = [at for at, each in enumerate(measures) if statistic in (each.name, each.key)]
    if not named:
        known = dict.fromkeys(each.name for each in measures)
        raise InputError(f"This run has no statistic {statistic!r}. {suggestion(statistic, known)}")
    if len(named) > 1:
        keys = listing((measures[at].key for at in named), 4)
        raise InputError(f"{statistic!r} has a row for each topic. Choose one of {keys}.")
    return named[0]


class Statistic(ABC):
    """A number, or several, to be computed from a factorization."""

    @abstractmethod
    def measures(self, model: Factorization) -> Sequence[Measure]:
        """Check this against the model's labels and bind it to them; the main measure is first."""

    def __call__(self, model: Factorization) -> pd.Series:
        """The main measure at this model, by item; for ``shares ~ x``, by topic and item."""
        measures = self.measures(model)
        main = {
            each.topic: pd.Series(each.values(model.shares, model.topics), list(each.items))
            for each in measures
            if each.name == measures[0].name
        }
        values = main[None] if None in main else pd.concat(main, names=["topic", "item"])
        return values.rename(measures[0].name)


def all_values(measures: Sequence[Measure], shares: Array, topics: Array) -> Array:
    return np.concatenate([measure.values(shares, topics) for measure in measures])
