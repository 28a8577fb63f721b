"""Numbers that each document has: its concentration, and its share of named topics."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.statistics import naming
from topicbounds.statistics.measure import (
    PRECISION,
    Gradient,
    Measure,
    Statistic,
    TopicWords,
    spelled,
    stored,
)

FLOOR = 1e-12  # what a smaller share counts as inside a logarithm or a root


class Noisy(Protocol):
    """Unbiased shares (D x K), and the summed variance (D) of each document's."""

    shares: Array

    @property
    def total_variance(self) -> Array: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class DocumentMeasure(Measure):
    """One value a document. Means and regressions are built on these through ``pullback``."""

    per_document: bool = True

    @property
    def degree(self) -> int | None:
        """Of a polynomial in the shares that has an ``unbiased`` form, from so many words."""
        return None

    def unbiased(self, noisy: Noisy, names: Array) -> Array:
        """Values whose mean is the truth. ``names`` are topics that locate the named ones."""
        return self.values(noisy.shares, names)

    def matrix(self) -> sparse.csr_array:
        """The D x D map of any lags, means and standard scores, up to a constant. If they are not
        affine, it only shows which documents a value is made from."""
        return sparse.eye_array(len(self.items), format="csr")

    def with_fixed_scales(self, model: Factorization) -> "DocumentMeasure":
        """The same, with any standard score in this model's units."""
        return self

    @abstractmethod
    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        """A new array: the derivative of ``weights @ values`` with respect to the shares."""

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        weights = np.zeros(len(shares))
        weights[item] = 1
        return self.pullback(shares, topics, weights), None

    def rounding(self, shares: Array, topics: Array) -> Array:
        largest = np.fmax.reduce(np.abs(self.values(shares, topics)), initial=0)
        return np.full(len(shares), PRECISION * largest)


class RowMeasure(DocumentMeasure):
    """A document's value needs its own shares alone, so one item costs one row."""

    def value(self, shares: Array, topics: Array, item: int) -> float:
        return float(self.values(shares[item : item + 1], topics)[0])

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        slopes = np.zeros(shares.shape)
        slopes[item] = self.pullback(shares[item : item + 1], topics, np.ones(1))[0]
        return slopes, None


@stored("herfindahl")
class HerfindahlMeasure(RowMeasure):
    degree = 2

    def words(self, topic_words: TopicWords) -> str:
        return "Herfindahl index of topic shares"

    def unbiased(self, noisy: Noisy, names: Array) -> Array:
        return self.values(noisy.shares, names) - noisy.total_variance

    def values(self, shares: Array, topics: Array) -> Array:
        return np.einsum("dk,dk->d", shares, shares)

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        return shares * (2 * weights)[:, None]


@stored("entropy")
class EntropyMeasure(RowMeasure):
    def words(self, topic_words: TopicWords) -> str:
        return "entropy of topic shares"

    def values(self, shares: Array, topics: Array) -> Array:
        kept = np.maximum(shares, 0)
        return -np.einsum("dk,dk->d", kept, floored_log(kept))

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        slopes = floored_log(shares)
        slopes += 1
        slopes *= -weights[:, None]
        return slopes


@stored("share")
class ShareMeasure(RowMeasure):
    """The summed shares of ``named_topics``."""

    degree = 1

    def words(self, topic_words: TopicWords) -> str:
        *others, last = map(topic_words, self.named_topics)
        if others:
            return f"share of the topics {', '.join(others)} and {last}"
        return f"share of the topic {last}" if last else "share of each topic"

    def values(self, shares: Array, topics: Array) -> Array:
        places = [topic.locate(topics) for topic in self.named_topics]
        if len(set(places)) < len(places):
            return np.full(len(shares), np.nan)
        return sum((shares[:, place] for place in places[1:]), start=shares[:, places[0]].copy())

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        slopes = np.zeros(shares.shape)
        for topic in self.named_topics:
            slopes[:, topic.locate(topics)] = weights
        return slopes

    def rounding(self, shares: Array, topics: Array) -> Array:
        return np.full(len(shares), PRECISION)


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedMeasure(DocumentMeasure):
    """A ``map`` of another measure's values. An affine one is unbiased where the source is."""

    source: DocumentMeasure

    @property
    def degree(self) -> int | None:
        return self.source.degree

    def values(self, shares: Array, topics: Array) -> Array:
        return self.map(self.source.values(shares, topics))  # type: ignore[attr-defined]

    def unbiased(self, noisy: Noisy, names: Array) -> Array:
        return self.map(self.source.unbiased(noisy, names))  # type: ignore[attr-defined]

    def matrix(self) -> sparse.csr_array:
        return self.source.matrix()

    def with_fixed_scales(self, model: Factorization) -> DocumentMeasure:
        source = self.source.with_fixed_scales(model)
        return self if source is self.source else replace(self, source=source)


@stored("log")
class LogMeasure(DerivedMeasure):
    degree = None

    def words(self, topic_words: TopicWords) -> str:
        return f"log {self.source.words(topic_words)}"

    def map(self, values: Array) -> Array:
        return floored_log(values)

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        inner = self.source.values(shares, topics)
        scaled = np.divide(weights, inner, out=np.zeros(len(inner)), where=inner > FLOOR)
        return self.source.pullback(shares, topics, scaled)


def floored_log(values: Array) -> Array:
    floored = np.maximum(values, FLOOR)
    return np.log(floored, out=floored)


class DocumentStatistic(Statistic):
    """A statistic that formulas, group means and differences can be built on."""

    @abstractmethod
    def measure(self, model: Factorization) -> DocumentMeasure:
        """Bind it to the model, with no item in focus."""

    def measures(self, model: Factorization) -> list[Measure]:
        return [replace(self.measure(model), focus=tuple(range(len(model.documents))))]


@spelled("herfindahl", bare=True)
@dataclass(frozen=True)
class Herfindahl(DocumentStatistic):
    """Each document's sum of squared shares, from 1/K (spread evenly) to 1 (one topic).

    It has no parameters. Its rows are ``herfindahl``, one for each document.
    """

    def measure(self, model: Factorization) -> DocumentMeasure:
        return HerfindahlMeasure(
            name="herfindahl",
            items=model.documents,
            description="Herfindahl index of each document's shares",
            quadratic=True,
        )


@spelled("entropy", bare=True)
@dataclass(frozen=True)
class Entropy(DocumentStatistic):
    """Each document's entropy in nats, from 0 (one topic) to log K (spread evenly).

    It has no parameters. Its rows are ``entropy``, one for each document.
    """

    def measure(self, model: Factorization) -> DocumentMeasure:
        description = "Entropy of each document's shares, in nats"
        return EntropyMeasure(name="entropy", items=model.documents, description=description)


@spelled("share")
class Share(DocumentStatistic):
    """Each document's share of one topic: ``Share("inflation", "price")`` or ``Share(0)``.

    *topic: keywords, which name the topic in which they are together most probable; a label in
        ``names``; or a topic's number, which stands for its most distinctive terms.
    names: labels for topics, each with its keywords.

    Its rows are ``share(...)``, one for each document. Add two for the sum of their shares.
    """

    def __init__(self, *topic: naming.TopicSpec, names: naming.Names = None) -> None:
        self._parts: list[tuple[tuple[naming.TopicSpec, ...], naming.Names]] = [(topic, names)]

    def __add__(self, other: "Share") -> "Share":
        if not isinstance(other, Share):
            return NotImplemented
        total = Share()
        total._parts = self._parts + other._parts
        return total

    def __repr__(self) -> str:
        return " + ".join(f"Share({', '.join(map(repr, topic))})" for topic, _ in self._parts)

    def measure(self, model: Factorization) -> DocumentMeasure:
        named = [naming.name_topic(topic, model, names) for topic, names in self._parts]
        name = " + ".join(f"share({topic.name})" for topic in named)
        if len(naming.distinct_names(named, model)) < len(named):
            raise InputError(f"{name} counts one topic twice. Remove the repeat.")
        return ShareMeasure(
            name=name,
            items=model.documents,
            description=f"Each document's {name}",
            quadratic=True,
            named_topics=tuple(named),
            conventions=tuple(naming.naming_note(topic, model) for topic in named),
        )


@dataclass(frozen=True)
class OneOfShares(DocumentStatistic):
    """What ``shares`` stands for as an outcome, in the regression of one topic."""

    topic: int

    def measure(self, model: Factorization) -> DocumentMeasure:
        note = (
            f"Each topic is known by up to {naming.KEYWORDS_FOR_A_NUMBER} terms that set it "
            "furthest apart from the others. In each factorization it is the topic in which those "
            "terms together are most probable."
        )
        share, description = Share(self.topic).measure(model), "Each document's share of one topic"
        return replace(share, name="shares", description=description, conventions=(note,))
