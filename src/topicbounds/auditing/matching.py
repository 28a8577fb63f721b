"""Match a fit's topics one to one with the reference model's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from topicbounds.core.arrays import Array

LEAST_SIMILARITY = 0.6  # two topics of one fit rarely pass 0.3
SAME_TOPIC = 0.9  # which two fits of one topic pass


@dataclass(frozen=True, eq=False)
class Matching:
    """For each reference topic, its partner in the fit (-1 for none) and their similarity."""

    partners: Array
    similarities: Array
    table: Array  # the similarity of every reference topic to each of the fit's

    @property
    def found(self) -> Array:
        return self.similarities >= LEAST_SIMILARITY

    def following(self, topic: int, by_keywords: int) -> "Matching":
        """The matching in which a loosely matched reference ``topic`` goes where its keywords do.

        A fit may split "Bush, court, torture" in two, of which "court, torture" is the more similar
        half. That is not Bush's topic. The other half is, if it is alike enough and has no partner.
        """
        loose = LEAST_SIMILARITY <= self.similarities[topic] < SAME_TOPIC
        if not loose or by_keywords == self.partners[topic]:
            return self
        partners, similarities = self.partners.copy(), self.similarities.copy()
        taken = by_keywords in partners[self.found]
        partners[topic] = by_keywords
        similarities[topic] = 0 if taken else self.table[topic, by_keywords]
        return Matching(partners, similarities, self.table)

    def names(self, reference: Array) -> Array:
        """The reference's topics in their partners' rows, and zeros in the other rows.

        A measure that looks up its keywords in these takes the partner's share, whichever of the
        fit's topics the keywords themselves would pick.
        """
        names = np.zeros((self.table.shape[1], reference.shape[1]))
        names[self.partners[self.found]] = reference[self.found]
        return names


def match_topics(reference: Array, topics: Array, totals: Array) -> Matching:
    """The one-to-one matching of K x V and K' x V topics, given the V word totals.

    It maximises the summed similarity of the pairs that are alike enough to count.
    """
    table = similarities(reference, topics, totals)
    # A pair below the threshold gains next to nothing, so it cannot displace one above it.
    gains = np.where(table >= LEAST_SIMILARITY, table, table / 1e3)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    partners, values = np.full(len(reference), -1), np.zeros(len(reference))
    partners[rows], values[rows] = columns, table[rows, columns]
    return Matching(partners, values, table)


def similarities(first: Array, second: Array, totals: Array) -> Array:
    """The cosine between topics' departures from the corpus's word frequencies.

    Each departure is over the root of the frequency, as in a chi-squared distance. So the common
    words that all topics share count for nothing: unrelated topics score about 0, and equal ones 1.
    """
    frequencies = np.maximum(totals, 0.5) / totals.sum()

    def directions(topics: Array) -> Array:
        departures = (topics - frequencies) / np.sqrt(frequencies)
        return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-300)

    return np.clip(directions(first) @ directions(second).T, -1, 1)


def recurring_topics(fits: Sequence[Array], totals: Array, wanted: int) -> Array:
    """The ``wanted`` topics that recur most in several K x V fits, each the mean of its copies.

    Where the fits have fewer distinct topics than that, the word frequencies stand for the rest.
    """
    pool, (count, size) = np.vstack(fits), (len(fits), len(fits[0]))
    table = similarities(pool, pool, totals)
    table[table < LEAST_SIMILARITY] = 0
    np.fill_diagonal(table, 1)
    chosen: list[Array] = []
    unused = np.ones(len(pool), dtype=bool)
    while len(chosen) < wanted and unused.any():
        by_fit = (table * unused * unused[:, None]).reshape(len(pool), count, size)
        support = by_fit[np.argmax(by_fit.max(axis=2).sum(axis=1))]
        copies = (np.arange(count) * size + support.argmax(axis=1))[support.max(axis=1) > 0]
        chosen.append(pool[copies].mean(axis=0))
        unused[copies] = False
    return np.array(chosen + [totals / totals.sum()] * (wanted - len(chosen)))
