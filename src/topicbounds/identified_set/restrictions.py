"""What a user is prepared to assume about the topics, which narrows the set of factorizations.

Like the statistics, restrictions ignore the order of the topics: each says that *some* topic has
a property. Bound to a model's labels they become ``Rule``s, which a run folder stores.
"""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import Any, Literal, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.model import Factorization
from topicbounds.statistics.naming import TopicSpec, find_terms, name_topic

ROUNDING = 1e-9


@dataclass(frozen=True)
class Rule:
    kind: Literal["keywords", "dominant", "share"]
    description: str
    terms: tuple[int, ...]  # for a share, the keywords that name its topic
    lower: float = 0.0  # for dominant words, the level
    upper: float = 1.0
    document: int = 0

    def holds(self, shares: Array, topics: Array) -> bool:
        columns = topics[:, list(self.terms)]
        if self.kind == "keywords":
            return bool((columns >= columns.max(axis=0) - ROUNDING).all(axis=1).any())
        if self.kind == "dominant":
            enough = columns.max(axis=0) >= self.lower * columns.sum(axis=0) - ROUNDING
            return bool(enough.all()) and len(set(columns.argmax(axis=0))) == len(self.terms)
        share = shares[self.document, columns.sum(axis=1).argmax()]
        return bool(self.lower - ROUNDING <= share <= self.upper + ROUNDING)


@dataclass(frozen=True)
class Keywords:
    """A restriction that words belong together: in one topic, each is likelier than in any other.

    words: two or more terms of the model.
    """

    words: Sequence[str]

    def rule(self, model: Factorization) -> Rule:
        terms = tuple(find_terms(self.words, model.labels).tolist())
        if len(terms) < 2:
            raise InputError(
                "One keyword restricts nothing, since some topic always has the most of it. Give "
                "two or more, or make it a dominant word."
            )
        return Rule("keywords", f"keywords {_spelled(terms, model)}", terms)


@dataclass(frozen=True)
class DominantWords:
    """A restriction that each word has a topic of its own, with at least ``level`` of the word's
    probability summed over the topics. With one word for every topic, these are anchor words.

    words: one term of the model, or several: at most one for each topic.
    level: between 0.5 and 1.
    """

    words: str | Sequence[str]
    _: KW_ONLY
    level: float = 0.9

    def rule(self, model: Factorization) -> Rule:
        terms = tuple(find_terms(self.words, model.labels).tolist())
        if not 0.5 < self.level < 1:
            raise InputError(
                f"A dominant word's level must lie between 0.5 and 1, not {self.level}."
            )
        if len(terms) > len(model.topics):
            raise InputError(
                f"{len(terms)} dominant words need a topic each, but there are only "
                f"{len(model.topics)} topics. Give fewer words."
            )
        description = f"dominant ({self.level:.0%}) {_spelled(terms, model)}"
        return Rule("dominant", description, terms, lower=float(self.level))


@dataclass(frozen=True)
class ShareBound:
    """A restriction that one document's share of a named topic lies between two limits.

    document: the document's id.
    topic: keywords or a topic's number, as for ``Share``.
    lower, upper: the limits, with 0 <= lower < upper <= 1.
    """

    document: str
    topic: TopicSpec
    _: KW_ONLY
    lower: float = 0.0
    upper: float = 1.0

    def rule(self, model: Factorization) -> Rule:
        document = str(self.document)
        if document not in model.documents:
            raise InputError(
                f"There is no document {document!r}. {suggestion(document, model.documents)}"
            )
        if not 0 <= self.lower < self.upper <= 1:
            raise InputError(
                f"The bounds on the share of document {document!r} must have 0 <= lower < upper "
                f"<= 1, not {self.lower} and {self.upper}."
            )
        topic = name_topic(self.topic, model)
        description = f"share of {topic.name} in {document} from {self.lower:g} to {self.upper:g}"
        terms, row = tuple(sorted(topic.keywords.tolist())), model.documents.index(document)
        return Rule("share", description, terms, float(self.lower), float(self.upper), row)


Restriction: TypeAlias = Keywords | DominantWords | ShareBound


def bind_restrictions(restrictions: Any, model: Factorization) -> tuple[Rule, ...]:
    """Bind one restriction or several, and refuse any that contradict each other on their face."""
    several = isinstance(restrictions, Iterable | None) and not isinstance(restrictions, str)
    found = list(restrictions or ()) if several else [restrictions]
    for each in (each for each in found if not hasattr(each, "rule") or isinstance(each, type)):
        raise InputError(
            f"{each!r} is not a restriction. Use Keywords(...), DominantWords(...) or "
            "ShareBound(...)."
        )
    rules = tuple(dict.fromkeys(each.rule(model) for each in found))
    _refuse_words_both_together_and_apart(rules, model)
    _refuse_impossible_shares([rule for rule in rules if rule.kind == "share"])
    return rules


def keyword_groups(rules: Iterable[Rule]) -> list[set[int]]:
    """The sets of terms that must share a topic; keyword lists that overlap are one set."""
    groups: list[set[int]] = []
    for terms in (set(rule.terms) for rule in rules if rule.kind == "keywords"):
        joined = terms.union(*(group for group in groups if group & terms))
        groups = [*(group for group in groups if not group & terms), joined]
    return groups


def _refuse_words_both_together_and_apart(rules: Sequence[Rule], model: Factorization) -> None:
    for group in keyword_groups(rules):
        for rule in rules:
            if rule.kind == "dominant" and len(both := group & set(rule.terms)) > 1:
                raise InputError(
                    f"The restrictions contradict each other: {_spelled(sorted(both), model)} "
                    "must share a topic as keywords, but have a topic each as dominant words. "
                    "Drop one restriction, or make each word dominant by itself."
                )


def _refuse_impossible_shares(rules: list[Rule]) -> None:
    for first, second in combinations(rules, 2):
        same = (first.document, first.terms) == (second.document, second.terms)
        if same and max(first.lower, second.lower) >= min(first.upper, second.upper):
            raise InputError(
                f"The restrictions contradict each other: {first.description}, but also "
                f"{second.description}. Drop one."
            )
    for document in {rule.document for rule in rules}:
        own = sorted((rule for rule in rules if rule.document == document), key=lambda r: r.lower)
        least = {rule.terms: rule.lower for rule in own}
        if len(least) > 1 and sum(least.values()) >= 1:
            raise InputError(
                "The restrictions contradict each other: a document's shares sum to one, but "
                f"these need {sum(least.values()):g}: {listing(rule.description for rule in own)}."
            )


def _spelled(terms: Iterable[int], model: Factorization) -> str:
    return listing(np.take(model.terms, list(terms)), 6)
