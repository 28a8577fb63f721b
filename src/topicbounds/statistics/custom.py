"""A user's own function as a statistic, checked before any search relies on it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, TopicBoundsError, listing
from topicbounds.core.labels import Labels
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import Gradient, Measure, Statistic, stored


@dataclass(frozen=True)
class Custom(Statistic):
    """Your own function as a statistic.

    function: takes a ``Factorization`` and returns a number, a vector or a Series, which must not
        depend on the order of the topics.
    gradient: ``gradient(model)`` returns the derivative in the shares (D x K), or a pair: those in
        the shares and in the topics (K x V). For several numbers it is ``gradient(model, item)``,
        where item counts from 0. Without it, the search uses numerical derivatives or the walk.
    name: of its rows; by default, the function's.

    It has a row for each number returned. A run folder holds no code, so cannot evaluate it again.
    """

    function: Callable[[Factorization], Any]
    gradient: Callable[..., Any] | None = None
    name: str | None = None

    def measures(self, model: Factorization) -> list[Measure]:
        name = self.name or getattr(self.function, "__name__", "<lambda>")
        name = "custom" if name == "<lambda>" else name
        labels = replace(model.labels, metadata=model.metadata.copy())
        try:
            result = self.function(_private_copy(model.shares, model.topics, labels))
            keys, items = _items(name, result, model)
            measure = FunctionMeasure(
                name=name,
                items=items,
                description=f"The function {name}",
                focus=tuple(range(len(items))),
                per_document=items == model.documents,
                differentiable=self.gradient is not None,
                fingerprint="",
                code=_Code(self, labels, keys),
            )
            values = measure.values(model.shares, model.topics)
            _check_values(measure, model, values)
            if self.gradient is not None:
                _check_gradient(measure, model)
        except TopicBoundsError:
            raise
        except Exception as error:
            raise InputError(
                f"The statistic {name!r} raised {type(error).__name__}: {error}. It is called "
                "with one Factorization, which has shares, topics, documents, terms and metadata."
            ) from error
        return [replace(measure, fingerprint=_fingerprint(self, values))]


class _Code(NamedTuple):
    statistic: Custom
    labels: Labels
    keys: pd.Index | None  # where the function returns a Series


@stored("function")
class FunctionMeasure(Measure):
    fingerprint: str
    code: _Code | None = field(default=None, metadata={"stored": False})
    storable = False

    @property
    def _live(self) -> _Code:
        if self.code is None:
            raise TopicBoundsError(
                f"{self.name!r} is a Python function, and a run folder holds no code. Load a "
                "witness and call the function on it."
            )
        return self.code

    def values(self, shares: Array, topics: Array) -> Array:
        code = self._live
        result = code.statistic.function(_private_copy(shares, topics, code.labels))
        if isinstance(result, pd.Series) and code.keys is not None:
            result = result.reindex(code.keys)  # it may be sorted by value
        values = np.array(result, dtype=np.float64, ndmin=1)
        if values.shape != (len(self.items),):
            raise InputError(
                f"The statistic {self.name!r} returned shape {values.shape}, after "
                f"{len(self.items)} numbers before. It must always return the same items."
            )
        return np.where(np.isfinite(values), values, np.nan)

    def rounding(self, shares: Array, topics: Array) -> Array:
        return super().rounding(shares, topics) if self.code else np.zeros(len(self.items))

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        code = self._live
        if code.statistic.gradient is None:
            raise TopicBoundsError(f"The statistic {self.name!r} has no gradient.")
        which = (item,) if len(self.items) > 1 else ()
        result = code.statistic.gradient(_private_copy(shares, topics, code.labels), *which)
        pair = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        by_shares, by_topics = (None if x is None else np.array(x, np.float64) for x in pair)
        for slopes, factor in (by_shares, shares), (by_topics, topics):
            if slopes is not None and slopes.shape != factor.shape:
                raise InputError(
                    f"The gradient of {self.name!r} has shape {slopes.shape}. Return one of shape "
                    f"{shares.shape} for the shares, or a pair with {topics.shape} for the topics."
                )
        return by_shares, by_topics


def _private_copy(shares: Array, topics: Array, labels: Labels) -> Factorization:
    # Copy-on-write, from pandas 3, makes a shallow copy private.
    metadata = labels.metadata.copy(deep=pd.__version__.startswith("2."))
    labels = replace(labels, metadata=metadata)
    return Factorization.trusted(np.maximum(shares, 0), np.maximum(topics, 0), labels)


def _items(name: str, result: Any, model: Factorization) -> tuple[pd.Index | None, tuple[str, ...]]:
    values = np.asarray(result)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size:
        raise InputError(
            f"The statistic {name!r} must return a number, a vector or a Series of numbers, not "
            f"a {type(result).__name__} of shape {values.shape}."
        )
    if isinstance(result, pd.Series) and not isinstance(result.index, pd.RangeIndex):
        items = tuple(str(key) for key in result.index)
        if len(set(items)) < len(items):
            raise InputError(f"The statistic {name!r} repeats a label. Give each item its own.")
        return result.index, items
    if values.ndim == 0:
        return None, ("value",)
    if len(values) == len(model.documents) and len(values) not in model.topics.shape:
        return None, model.documents
    return None, tuple(str(item) for item in range(len(values)))


def _check_values(measure: Measure, model: Factorization, values: Array) -> None:
    if (undefined := np.isnan(values)).any():
        raise InputError(
            f"The statistic {measure.name!r} is not finite for "
            f"{listing(np.array(measure.items)[undefined])}. Floor shares before a log or a "
            "division, and leave out missing values."
        )
    order, rng = np.arange(len(model.topics)), np.random.default_rng(0)
    tolerance = 1e-6 * np.abs(values) + 1e-9 * np.abs(values).max() + 1e-14
    for shuffled in (np.roll(order, 1), order[::-1], rng.permutation(order)):
        again = measure.values(model.shares[:, shuffled], model.topics[shuffled])
        if not (np.abs(again - values) <= tolerance).all():
            raise InputError(
                f"The statistic {measure.name!r} changes when the topics are reordered, or is "
                "random. A topic's number means nothing across factorizations: find the topic by "
                "its words inside the function, or use Share."
            )


def _check_gradient(measure: Measure, model: Factorization) -> None:
    """Central differences along random directions that keep each row's sum and every sign."""
    rng, shares, topics = np.random.default_rng(0), model.shares, model.topics
    for item in rng.permutation(len(measure.items))[:5].tolist():
        slopes = measure.gradient(shares, topics, item)
        for side, (factor, given) in enumerate(zip((shares, topics), slopes, strict=True)):
            noise = rng.standard_normal(factor.shape)
            step = 1e-6 * factor * (noise - (factor * noise).sum(axis=1, keepdims=True))
            moved = ((shares, x) if side else (x, topics) for x in (factor + step, factor - step))
            ends = [measure.value(left, right, item) for left, right in moved]
            found = (ends[0] - ends[1]) / 2
            claimed = 0.0 if given is None else float(np.vdot(given, step))
            if not abs(claimed - found) <= 1e-3 * abs(found) + 1e-13 * abs(ends[0]) + 1e-16:
                raise InputError(
                    f"The gradient of {measure.name!r} in the {('shares', 'topics')[side]} is "
                    f"wrong for {measure.items[item]!r}: along one direction it gives "
                    f"{claimed * 1e6:.6g} and finite differences give {found * 1e6:.6g}. Correct "
                    "it, or leave it out."
                )


def _fingerprint(statistic: Custom, values: Array) -> str:
    """The code, and its rounded values, which reflect the variables that the code refers to."""
    scale = np.abs(values).max() or 1.0
    digest = hashlib.sha256(f"{scale:.5e}".encode())
    digest.update(np.rint(values / scale * 1e4).astype(np.int64).tobytes())
    for function in (statistic.function, statistic.gradient):
        function = getattr(function, "func", function)  # a partial
        code = getattr(function, "__code__", getattr(type(function).__call__, "__code__", None))
        digest.update(_spelling(code).encode())
    return digest.hexdigest()[:24]


def _spelling(value: object) -> str:
    """Code without its file and line numbers, the same in every process."""
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, *map(_spelling, value.co_consts)])
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
