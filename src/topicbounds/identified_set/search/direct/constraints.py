"""Linear constraints beyond non-negativity, in the form that the barrier takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from topicbounds.core.arrays import Array
from topicbounds.identified_set.restrictions import Rule, keyword_groups
from topicbounds.statistics.measure import NamedTopic

_MARGIN = 1e-12  # lets a search start from a tie


@dataclass(frozen=True, eq=False)
class Constraint:
    """``weights @ p >= 0``, where p is each topic's probability of some terms, or else one
    document's shares."""

    weights: Array  # n x K
    terms: Array | None = None
    document: int = 0

    def profile(self, shares: Array, topics: Array) -> Array:
        return shares[self.document] if self.terms is None else topics[:, self.terms].sum(axis=1)


@dataclass(frozen=True, eq=False)
class Constraints:
    parts: tuple[Constraint, ...] = ()

    def slacks(self, shares: Array, topics: Array) -> Array:
        """One number a constraint, positive where it holds."""
        return self.linearised(shares, topics)[2]

    def scales(self, shares: Array, topics: Array) -> Array:
        """What each slack is a part of, so that rare and common words count alike."""
        totals = [part.profile(shares, topics).sum() + _MARGIN for part in self.parts]
        return np.repeat(totals, [len(part.weights) for part in self.parts])

    def linearised(self, shares: Array, topics: Array) -> tuple[Array, Array, Array]:
        """Left (n x K), right (n x K) and the n slacks.

        A small move E changes slack n by ``left[n] @ E @ right[n]``.
        """
        count = sum(len(part.weights) for part in self.parts)
        left, right = np.empty((2, count, len(topics)))
        slacks, first = np.empty(count), 0
        for part in self.parts:
            profile, rows = part.profile(shares, topics), slice(first, first + len(part.weights))
            sides = (-profile, part.weights) if part.terms is None else (part.weights, profile)
            left[rows], right[rows] = sides
            slacks[rows], first = part.weights @ profile + _MARGIN, rows.stop
        return left, right, slacks


def most_probable_in(topic: int, terms: Array, n_topics: int) -> Constraint:
    """The terms, together, are more probable in one topic than in any other."""
    identity = np.eye(n_topics)
    return Constraint(identity[topic] - np.delete(identity, topic, axis=0), terms)


def holding(names: Iterable[NamedTopic], topics: Array, others: Constraints) -> Constraints:
    """The other constraints, and those that keep each name with the topic that has it now."""
    named = (most_probable_in(each.locate(topics), each.keywords, len(topics)) for each in names)
    return Constraints((*others.parts, *named))


def enforcing(rules: Sequence[Rule], topics: Array) -> Constraints:
    """The rules' constraints, each given to the topics that come nearest to meeting it."""
    n_topics, identity = len(topics), np.eye(len(topics))
    homes: dict[int, int] = {}
    parts: list[Constraint] = []
    for group in map(sorted, keyword_groups(rules)):
        topic = int(_concentration(topics, group).sum(axis=1).argmax())
        homes |= dict.fromkeys(group, topic)
        parts += [most_probable_in(topic, np.array([term]), n_topics) for term in group]
    for rule in rules:
        if rule.kind == "dominant":
            fit = _concentration(topics, rule.terms)
            for column, term in enumerate(rule.terms):
                if term in homes:
                    fit[homes[term], column] += n_topics
            pairs = scipy.optimize.linear_sum_assignment(fit.T, maximize=True)
            for term, topic in zip(rule.terms, pairs[1], strict=True):
                homes[term] = topic
                parts.append(Constraint(identity[[topic]] - rule.lower, np.array([term])))
    for rule in rules:
        if rule.kind == "share":
            terms = np.array(rule.terms)
            topic = int(topics[:, terms].sum(axis=1).argmax())
            topic = homes.get(rule.terms[0], topic) if len(terms) == 1 else topic
            limits = np.array([identity[topic] - rule.lower, rule.upper - identity[topic]])
            share = Constraint(limits[[rule.lower > 0, rule.upper < 1]], document=rule.document)
            parts += [most_probable_in(topic, terms, n_topics), share]
    return Constraints(tuple(parts))


def _concentration(topics: Array, terms: Sequence[int]) -> Array:
    columns = topics[:, list(terms)]
    return columns / (columns.sum(axis=0) + _MARGIN)
