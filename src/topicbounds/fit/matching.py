"""Which topics of two fits are the same, and which recur in many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from topicbounds.core.arrays import Array, normalize_rows

LEAST_SIMILARITY = 0.6  # two topics of one fit rarely pass 0.3
SAME_TOPIC = 0.9  # which two fits of one topic pass
LEAST_RECURRENCE = 0.5  # the share of the refits that must have a topic
ROUNDS, BLEND_STEPS = 4, 100


@dataclass(frozen=True, eq=False)
class Matching:
    """For each reference topic, its partner in the fit (-1 for none) and their similarity."""

    partners: Array
    similarities: Array
    table: Array  # the similarity of every reference topic to each of the fit's

    @property
    def found(self) -> Array:
        return self.similarities >= LEAST_SIMILARITY

    def following(self, topic: int, keywords: Array) -> "Matching":
        """The matching in which a loosely matched reference ``topic`` goes where its keywords do.

        ``keywords`` is their probability in each of the fit's topics. A fit may split "Bush, court,
        torture" in two, of which "court, torture" is the more similar half, but not Bush's topic.
        """
        partner, best = self.partners[topic], int(keywords.argmax())
        has_keywords = partner >= 0 and keywords[partner] >= keywords[best] / 2
        if self.similarities[topic] >= SAME_TOPIC or has_keywords:
            return self
        partners, similarities = self.partners.copy(), self.similarities.copy()
        similarities[partners == best] = 0
        partners[topic], similarities[topic] = best, self.table[topic, best]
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
    """The one-to-one matching of K x V and K' x V topics, given the V words' totals or shares.

    It maximises the summed similarity of the pairs that are alike enough to count.
    """
    table = np.clip(_directions(reference, totals) @ _directions(topics, totals).T, -1, 1)
    # A pair below the threshold gains next to nothing, so it cannot displace one above it.
    gains = np.where(table >= LEAST_SIMILARITY, table, table / 1e3)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    partners, values = np.full(len(reference), -1), np.zeros(len(reference))
    partners[rows], values[rows] = columns, table[rows, columns]
    return Matching(partners, values, table)


def _directions(topics: Array, totals: Array) -> Array:
    """Two topics' similarity is the cosine between their departures from the word frequencies.

    Each departure is over the root of the frequency, as in a chi-squared distance. So the common
    words that all topics share count for nothing: unrelated topics score about 0, and equal ones 1.
    """
    frequencies = np.where(totals > 0, totals, totals[totals > 0].min() / 2) / totals.sum()
    departures = (topics - frequencies) / np.sqrt(frequencies)
    return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-300)


def blend(topic: Array, topics: Array) -> Array:
    """The weights of the mixture of K x V ``topics`` under which one ``topic`` is most likely."""
    weights = np.full(len(topics), 1 / len(topics))
    for _ in range(BLEND_STEPS):
        weights *= topics @ (topic / np.maximum(weights @ topics, 1e-300))
    return weights / weights.sum()


def consensus(fits: Sequence[Array], totals: Array) -> Array:
    """The K topics that recur most in several K x V fits, each the median of its copies.

    A mean would blur the topics, and a further chain would wander off in a small corpus. The median
    is as in cNMF (Kotliar and others, 2019).
    """
    centres = _most_supported(fits, totals)
    for _ in range(ROUNDS):
        matchings = [match_topics(centres, each, totals) for each in fits]
        pairs = list(zip(fits, matchings, strict=True))
        copies = [
            [fit[x.partners[topic]] for fit, x in pairs if x.found[topic]] or [centres[topic]]
            for topic in range(len(centres))
        ]
        centres = np.array([np.mean(each, axis=0) for each in copies])
    return normalize_rows(np.array([np.median(each, axis=0) for each in copies]))


def _most_supported(fits: Sequence[Array], totals: Array) -> Array:
    """Take the topic that is most like one in each other fit, set those aside, and repeat."""
    count, size = len(fits), len(fits[0])
    pool = np.vstack([_directions(each, totals).astype(np.float32) for each in fits])
    table = pool @ pool.T
    table[table < LEAST_SIMILARITY] = 0
    np.fill_diagonal(table, 1)
    by_fit, chosen = table.reshape(len(pool), count, size), list[Array]()
    support = by_fit.max(axis=2)
    while len(chosen) < size:
        best = by_fit[np.argmax(support.sum(axis=1))]
        places = np.flatnonzero(best.max(axis=1) > 0)
        copies = best.argmax(axis=1)[places]
        alike = [fits[int(x)][y] for x, y in zip(places, copies, strict=True)]
        chosen.append(np.mean(alike, axis=0))
        table[places * size + copies] = table[:, places * size + copies] = 0
        support[places * size + copies] = 0
        touched = np.flatnonzero(support[:, places].any(axis=1))
        support[touched] = by_fit[touched].max(axis=2)
    return np.array(chosen)
