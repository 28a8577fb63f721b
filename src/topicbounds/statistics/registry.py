"""Where a statistic says how it is spelt in a formula and under what kind it is stored.

A statistic is one file: a ``Statistic`` marked ``@spelled`` and a ``Measure`` marked ``@stored``.
Files in this package are found by themselves; one outside it registers when it is imported.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar, dataclass_transform

from topicbounds.core.errors import TopicBoundsError

_Instance = TypeVar("_Instance")
_Class = TypeVar("_Class", bound=type)
_KINDS: dict[str, type] = {}
_SPELLINGS: dict[str, Any] = {}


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
