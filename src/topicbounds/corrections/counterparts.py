"""The way on from a topic that does not recur: the recurring topics of which it is a blend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.correction import CONTRAST, FOCUS, AuditedRegression
from topicbounds.fit.matching import LEAST_RECURRENCE, SAME_TOPIC, Matching, blend, match_topics
from topicbounds.statistics.measure import NamedTopic
from topicbounds.statistics.regression.choosing import Known

LEAST_WEIGHT, MOST_COUNTERPARTS = 0.05, 5
AT_RISK = 0.7  # a topic in fewer of the first refits may yet prove not to recur


@dataclass(frozen=True, eq=False)
class Recurring:
    """The K x V topics of the reference and of the consensus, each with its recurrence."""

    reference: Array
    recurrence: Array
    consensus: Array
    consensus_recurrence: Array
    totals: Array

    @property
    def is_own(self) -> bool:
        return self.reference is self.consensus

    def weakest(self, named: Sequence[NamedTopic]) -> int:
        """The place in the reference of the one that recurs least."""
        return min((x.locate(self.reference) for x in named), key=self.recurrence.__getitem__)

    def parts(self, topic: int) -> list[tuple[int, float]]:
        """The recurring topics that make up a reference topic, the largest first."""
        others = self._recurring[(self._recurring != topic) | (not self.is_own)]
        weights = blend(self.reference[topic], self.consensus[others]) if len(others) else others
        ranked = np.argsort(-weights, kind="stable")[:MOST_COUNTERPARTS]
        return [(int(others[x]), float(weights[x])) for x in ranked if weights[x] >= LEAST_WEIGHT]

    def followed(self, topic: NamedTopic) -> int | None:
        """The recurring topic that keywords lead to, unless that is their topic's own partner."""
        place, mass = topic.locate(self.reference), self.consensus[:, topic.keywords].sum(axis=1)
        if not (topic.by_keywords and len(self._recurring)):
            return None
        best = int(self._recurring[mass[self._recurring].argmax()])
        partner, similarity = self._matching.partners[place], self._matching.similarities[place]
        recurs = self.recurrence[place] >= LEAST_RECURRENCE
        stays = recurs and (similarity >= SAME_TOPIC or mass[partner] >= mass[best] / 2)
        return None if stays or mass[best] < mass.max() / 2 else best

    def partner(self, topic: NamedTopic) -> int:
        led = self.followed(topic)
        return int(self._matching.partners[topic.locate(self.reference)]) if led is None else led

    @cached_property
    def _recurring(self) -> Array:
        return np.flatnonzero(self.consensus_recurrence >= LEAST_RECURRENCE)

    @cached_property
    def _matching(self) -> Matching:
        return match_topics(self.reference, self.consensus, self.totals)


def stand_ins(
    spec: AuditSpec,
    bound: Sequence[AuditedRegression],
    recurring: Recurring,
    known: Callable[[], Known],
    lengths: Array,
) -> Iterator[AuditedRegression]:
    """Each regression again, with recurring topics in the place of those that may not recur.

    ``known()`` has the consensus as its model. That is costly, and often not needed.
    """
    for name in dict.fromkeys(each.name for each in bound):
        family = [each for each in bound if each.name == name]
        regression = spec.regressions[int(name.partition("_")[2] or 1) - 1]
        targets = family[0].targets
        focus, contrasts = ([x.name for x in targets if x.role == y] for y in (FOCUS, CONTRAST))
        predict = spec.predict if any(each.values for each in targets) else ()
        for number, names in enumerate(_namings(family, recurring), start=1):
            again = replace(regression, names={**(regression.names or {}), **names}, focus=None)
            asked = AuditSpec([again], focus, contrasts, predict)
            with suppress(InputError):  # two names would fall on one topic
                for each in bind_regressions(asked, known(), lengths):
                    yield replace(each, name=f"{name}.{number}", stands_for=name, frame=1)


def _namings(family: Sequence[AuditedRegression], recurring: Recurring) -> list[dict[str, int]]:
    """For each stand-in, the consensus topic of each name in the formula."""
    first = family[0]
    named = first.named_topics[first.topic is not None :]
    partners = {topic.name: recurring.partner(topic) for topic in named}
    outcomes = [each.topic for each in family if each.topic is not None]
    at_risk = not recurring.is_own and any(recurring.recurrence[x] < AT_RISK for x in outcomes)
    namings = [partners] * (at_risk or any(recurring.followed(x) is not None for x in named))
    names = {topic.locate(recurring.reference): topic.name for topic in named}
    if named and recurring.recurrence[weakest := recurring.weakest(named)] < AT_RISK:
        namings += [partners | {names[weakest]: part} for part, _ in recurring.parts(weakest)]
    return [each for at, each in enumerate(namings) if each not in namings[:at]]
