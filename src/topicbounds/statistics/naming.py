"""From a user's keywords, label or topic number to a name that follows its topic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import Stemmer

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import NamedTopic

# A topic's number in the model at hand, a keyword or label, or several keywords.
TopicSpec: TypeAlias = int | str | Sequence[str]
Names: TypeAlias = Mapping[str, TopicSpec] | None

KEYWORDS_FOR_A_NUMBER = 5


class NameClashError(InputError):
    """Two names belong to one topic of the model at hand."""


def find_terms(words: Iterable[str], labels: Labels) -> Array:
    """The words' distinct term numbers. They are stemmed as the terms were, where that is known."""
    words = _flattened(words)
    if not words or not all(isinstance(word, str) for word in words):
        raise InputError(f"Keywords must be one or more strings, not {words!r}.")
    numbers = {as_text(term): number for number, term in enumerate(labels.terms)}
    found = [numbers[_find_term(word, numbers, labels)] for word in words]
    return np.array(list(dict.fromkeys(found)), dtype=np.int64)


def name_topic(
    spec: TopicSpec | Sequence[TopicSpec], model: Factorization, names: Names = None
) -> NamedTopic:
    """Name a topic by keywords, a label in ``names`` or saved with the model, or its number."""
    if not isinstance(names, Mapping | None):
        raise InputError("names maps labels to keywords, as in {'prices': ['inflation', 'cpi']}.")
    parts = _flattened(spec)
    label = parts[0] if len(parts) == 1 else None
    if names and (name := ", ".join(map(str, parts))) in names:
        return replace(name_topic(names[name], model), name=name)
    for number, saved in model.labels.topic_names.items():
        if label == saved:
            return NamedTopic(saved, _distinctive_terms(number, model))
    if isinstance(label, Integral) and not isinstance(label, bool):
        return NamedTopic(str(label), _distinctive_terms(int(label), model))
    if not all(isinstance(part, str) for part in parts):
        raise InputError(
            f"A topic is named by one number or by keywords, not by {listing(parts)}. For a sum, "
            "write share(0) + share(1); put a keyword that is a number in quotes."
        )
    topic = NamedTopic(", ".join(parts), find_terms(parts, model.labels), by_keywords=True)
    mass = model.topics[:, topic.keywords].sum(axis=1)
    if len(tied := np.flatnonzero(mass == mass.max())) > 1:
        raise InputError(
            f"The keywords {listing(parts)} are equally probable in topics {listing(tied)}, so "
            "they name none. Add a keyword that tells them apart."
        )
    return topic


def distinct_names(topics: Iterable[NamedTopic], model: Factorization) -> tuple[NamedTopic, ...]:
    """Drop repeats, and refuse two sets of keywords that name one topic of this model."""
    owners: dict[int, NamedTopic] = {}
    for topic in topics:
        place = topic.locate(model.topics)
        owner = owners.setdefault(place, topic)
        if set(owner.keywords) != set(topic.keywords):
            raise NameClashError(
                f"The names {owner.name!r} and {topic.name!r} both belong to topic {place} "
                f"({', '.join(model.top_words(5)[place])}). Use one of them, or other keywords."
            )
    return tuple(owners.values())


def naming_note(topic: NamedTopic, model: Factorization) -> str:
    keywords = listing((model.terms[term] for term in topic.keywords), 20)
    return (
        f"In each factorization, topic {topic.name!r} is the one in which these terms together "
        f"are most probable: {keywords}."
    )


def _flattened(spec: object) -> list[Any]:
    if isinstance(spec, str) or not isinstance(spec, Iterable):
        return [spec]
    return [part for each in spec for part in _flattened(each)]


def _distinctive_terms(number: int, model: Factorization) -> Array:
    count = len(model.topics)
    if not 0 <= number < count:
        raise InputError(f"There is no topic {number}: they are numbered from 0 to {count - 1}.")
    lead = model.topics[number] - np.delete(model.topics, number, axis=0).max(axis=0, initial=0)
    best = np.argsort(-lead, kind="stable")[:KEYWORDS_FOR_A_NUMBER]
    if lead[best[0]] <= 0:
        raise InputError(
            f"No term is more probable in topic {number} than in every other, so nothing tells "
            "it apart once topics are mixed. Name it by keywords, or fit fewer topics."
        )
    return best[lead[best] > 0].astype(np.int64)


def _find_term(word: str, known: Mapping[str, int], labels: Labels) -> str:
    folded, language = as_text(word.lower()), labels.language
    spellings = [as_text(word), folded, "_".join(folded.split())]
    if language and language in Stemmer.algorithms():
        spellings += _stems(folded, language)
    for spelling in spellings:
        if spelling in known:
            return spelling
    stems = [stem for stem in _stems(folded, "english") + _stems(folded, "porter") if stem in known]
    remedy = f"The terms look stemmed: write {stems[0]!r}." if stems else suggestion(word, known)
    if saved := list(labels.topic_names.values()):
        remedy += f" The topics' labels are {listing(saved, 20)}."
    raise InputError(f"The keyword {word!r} is not among the model's terms. {remedy}")


def _stems(phrase: str, language: str) -> list[str]:
    stems = Stemmer.Stemmer(language).stemWords(phrase.replace("_", " ").split())
    return ["_".join(stems), " ".join(stems)]
