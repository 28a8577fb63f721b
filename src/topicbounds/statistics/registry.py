"""Where a statistic says how it is spelt in a formula and under what kind it is stored.

A statistic is one file: a ``Statistic`` marked ``@spelled`` and a ``Measure`` marked ``@stored``.
Files in this package are found by themselves; one outside it registers when it is imported.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from topicbounds.core.errors import TopicBoundsError

_Class = TypeVar("_Class", bound=type)
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Spelling:
    statistic: type
    bare: bool  # a formula may write it without brackets, as it would a column


_KINDS: dict[str, type] = {}
_SPELLINGS: dict[str, Spelling] = {}


def stored(kind: str) -> Callable[[_Class], _Class]:
    """Let run folders hold a dataclass of numbers, text, tuples, arrays and other stored kinds.

    ``kind`` and the names of the fields are a file format. Add a field with ``added``.
    """

    def register(holder: _Class) -> _Class:
        _require_free(kind, _KINDS.get(kind, holder), holder)
        _KINDS[kind] = holder
        return holder

    return register


def added(default: _Value) -> _Value:
    """Marks a later field of a stored kind. Folders that lack it are read with ``default``."""
    return default


def spelled(name: str, *, bare: bool = False) -> Callable[[_Class], _Class]:
    """Let text such as ``name(arguments)`` stand for a statistic; ``bare`` allows ``name`` alone
    in a formula. A class with the parameter ``names`` is given the user's labels of topics."""

    def register(statistic: _Class) -> _Class:
        _require_free(name, _SPELLINGS.get(name, Spelling(statistic, bare)).statistic, statistic)
        _SPELLINGS[name] = Spelling(statistic, bare)
        return statistic

    return register


def kinds() -> Mapping[str, type]:
    _import_built_in()
    return _KINDS


def spellings() -> Mapping[str, Spelling]:
    _import_built_in()
    return dict(sorted(_SPELLINGS.items()))


def _require_free(name: str, owner: Any, claimant: Any) -> None:
    """A class may be defined again, as it is when a notebook's cell is run twice."""
    if (owner.__module__, owner.__qualname__) != (claimant.__module__, claimant.__qualname__):
        raise TopicBoundsError(f"The name {name!r} belongs to {owner.__name__}. Choose another.")


@cache
def _import_built_in() -> None:
    package = importlib.import_module(__name__.rpartition(".")[0])
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
