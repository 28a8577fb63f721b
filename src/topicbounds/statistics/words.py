"""The probabilities of words in a named topic."""

from collections.abc import Sequence

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import Gradient, Measure, Statistic, TopicWords, spelled, stored
from topicbounds.statistics.naming import Names, TopicSpec, find_terms, name_topic, naming_note

TOP_WORDS = 10


@stored("word_probability")
class WordMeasure(Measure):
    terms: Array  # each item's term number

    def words(self, topic_words: TopicWords) -> str:
        return f"word probability in the topic {topic_words(self.named_topics[0])}"

    def values(self, shares: Array, topics: Array) -> Array:
        return topics[self.named_topics[0].locate(topics), self.terms]

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        slopes = np.zeros(topics.shape)
        slopes[self.named_topics[0].locate(topics), self.terms[item]] = 1
        return None, slopes


@spelled("word_probability")
class WordProbability(Statistic):
    """The probability of each of ``words`` in one topic.

    *topic, names: as for ``Share``.
    words: terms of the model; by default, the topic's ten most probable in the model at hand.

    Its rows are ``word_probability(...)``, one for each word.
    """

    def __init__(
        self, *topic: TopicSpec, words: Sequence[str] | None = None, names: Names = None
    ) -> None:
        self._topic, self._words, self._names = topic, words, names

    def __repr__(self) -> str:
        return f"WordProbability({', '.join(map(repr, self._topic))}, words={self._words!r})"

    def measures(self, model: Factorization) -> list[Measure]:
        topic = name_topic(self._topic, model, self._names)
        if self._words is None:
            terms = np.argsort(-model.topics[topic.locate(model.topics)], kind="stable")[:TOP_WORDS]
        else:
            terms = find_terms(self._words, model.labels)
        return [
            WordMeasure(
                name=f"word_probability({topic.name})",
                items=tuple(model.terms[term] for term in terms),
                description=f"Word probabilities in topic {topic.name!r}",
                focus=tuple(range(len(terms))),
                named_topics=(topic,),
                conventions=(naming_note(topic, model),),
                terms=terms,
            )
        ]
