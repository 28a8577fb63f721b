"""Measures as JSON and arrays, and back, without pickle and without evaluating anything.

The registered kinds and their classes' fields are a stored format: add to them, never rename.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, TopicBoundsError
from topicbounds.statistics.measure import Measure, kinds

LONGEST_IN_JSON = 32
# Fields that describe a measure and change none of its values. They never refer to an array.
PROSE = frozenset({"description", "notes", "conventions", "warnings", "labels"})


def encode(measures: Iterable[Measure]) -> tuple[list[Any], dict[str, Array]]:
    """A JSON value and the arrays it refers to.

    An array's key is a hash of its content, so it is stored once and the JSON identifies it all.
    """
    entries, arrays, seen = list[Any](), dict[str, Array](), dict[Any, Any]()
    first: dict[str, int] = {}  # the regressions of later topics are stored as changes to these
    for at, measure in enumerate(tuple(measures)):
        entry = _encode(measure, arrays, seen)
        if measure.topic is not None and (like := first.setdefault(measure.name, at)) != at:
            entry = {"like": like, "but": _changes(entries[like], entry)}
        entries.append(entry)
    return entries, arrays


def decode(value: Any, arrays: Mapping[str, Array]) -> tuple[Measure, ...]:
    """The measures that ``encode`` was given."""
    try:
        whole = [_changed(value[x["like"]], x["but"]) if "like" in x else x for x in value]
        measures = _decode(whole, arrays, {})
        if not all(isinstance(measure, Measure) for measure in measures):
            raise ValueError("an entry is not a statistic")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The stored statistics cannot be read ({type(error).__name__}: {error}). The run is "
            "damaged, or a newer topicbounds wrote it, or it has a statistic of your own whose "
            "module must be imported first."
        ) from None
    return measures


def without_prose(value: Any) -> Any:
    """What ``encode`` gave, less the fields that can be reworded without changing a run."""
    if isinstance(value, list):
        return [without_prose(each) for each in value]
    if isinstance(value, dict):
        return {key: without_prose(each) for key, each in value.items() if key not in PROSE}
    return value


def with_texts_changed(
    value: Any,
    arrays: Mapping[str, Array],
    in_json: Callable[[Any], Any],
    in_array: Callable[[Array], Array],
) -> tuple[Any, dict[str, Array]]:
    """What ``encode`` gave, with other ids or notes. An array that changes gets its new key."""
    text, changed = json.dumps(in_json(value)), {}
    for key, array in arrays.items():
        new = in_array(array)
        if new is not array and key == _key(array):
            text, key = text.replace(key, _key(new)), _key(new)
        changed[key] = new
    return json.loads(text), changed


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Each stored kind within a value, once."""
    seen = set() if seen is None else seen
    if isinstance(value, tuple | list) and value and not isinstance(value[0], str | int):
        for each in value:
            yield from parts_of(each, seen)
    elif type(value) in kinds().values() and id(value) not in seen:
        seen.add(id(value))
        yield value
        for field in fields(value):
            yield from parts_of(getattr(value, field.name), seen)


def _changes(old: Any, new: Any) -> list[Any]:
    """Pairs of a path and a value, which turn one JSON value into another."""
    if old == new:
        return []
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        places: Iterable[Any] = new
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        places = range(len(new))
    else:
        return [[[], new]]
    return [[[at, *path], x] for at in places for path, x in _changes(old[at], new[at])]


def _changed(value: Any, changes: list[Any]) -> Any:
    for path, new in changes:
        if path:
            value = value.copy()
            value[path[0]] = _changed(value[path[0]], [[path[1:], new]])
        else:
            value = new
    return value


def _encode(value: Any, arrays: dict[str, Array], seen: dict[Any, Any], prose: bool = False) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if (key := (id(value), prose)) in seen:  # measures share their ids and their design
        return seen[key]
    is_long = isinstance(value, tuple) and len(value) > LONGEST_IN_JSON and not prose
    if isinstance(value, np.ndarray) or (is_long and isinstance(value[0], str | int)):
        array = np.asarray(value)
        arrays[name := _key(array)] = array
        seen[key] = {"tuple" if is_long else "array": name}
    elif isinstance(value, tuple):
        seen[key] = [_encode(each, arrays, seen, prose) for each in value]
    elif kind := next((x for x, holder in kinds().items() if holder is type(value)), None):
        stored = [field.name for field in fields(value) if field.metadata.get("stored", True)]
        content = {x: _encode(getattr(value, x), arrays, seen, prose or x in PROSE) for x in stored}
        seen[key] = {"kind": kind, **content}
    else:
        raise TopicBoundsError(
            f"A {type(value).__name__} cannot be stored. Write the statistic as a function."
        )
    return seen[key]


def _key(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(array.tobytes())
    return f"a{digest.hexdigest()[:24]}"


def _decode(value: Any, arrays: Mapping[str, Array], seen: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(each, arrays, seen) for each in value)
    if not isinstance(value, dict):
        return value
    key = json.dumps(value, sort_keys=True)  # equal parts become one object, with one cache
    if key in seen:
        return seen[key]
    if "kind" in value:
        content = {name: _decode(value[name], arrays, seen) for name in value if name != "kind"}
        seen[key] = kinds()[value["kind"]](**content)
    else:
        (name,) = value.values()
        if _key(array := arrays[name]) != name:
            raise ValueError(f"the array {name} has been changed")
        seen[key] = tuple(array.tolist()) if "tuple" in value else array
    return seen[key]
