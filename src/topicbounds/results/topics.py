"""What each topic of a model is about."""

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import require_count
from topicbounds.core.model import Factorization, Posterior, point_of
from topicbounds.fit.usage import dead_topics

EXCLUSIVITY = 0.7  # its weight against frequency, in what makes a word distinctive


def describe_topics(
    model: Factorization | Posterior, words: int = 10, documents: int = 3
) -> pd.DataFrame:
    """A row for each of the K topics of a model; of a ``Posterior``, those of its ``mean()``.

    words, documents: how many to list for each topic.

    The columns are ``topic``, its number; ``label``, if one was saved; ``prevalence``, its mean
    share; ``dead``, if the fit gives it almost no words; and the lists ``top_words``,
    ``distinctive_words`` and ``top_documents``.
    """
    model = point_of(model)
    require_count("The number of words", words)
    require_count("The number of documents", documents)
    numbers = range(len(model.topics))
    columns = {
        "topic": numbers,
        "label": [model.labels.topic_names.get(number, "") for number in numbers],
        "prevalence": model.shares.mean(axis=0),
        "dead": dead_topics(model),
        "top_words": model.top_words(words),
        "distinctive_words": _highest(_frex(model), model.terms, words),
        "top_documents": _highest(model.shares.T, model.documents, documents),
    }
    return pd.DataFrame(columns)


def _frex(model: Factorization) -> Array:
    """The harmonic mean (K x V) of a term's ranks in a topic by frequency and by exclusivity.

    See Bischof and Airoldi (2012), "Summarizing topical content with word frequency and
    exclusivity".
    """
    exclusivity = model.topics / np.maximum(model.topics.sum(axis=0), 1e-300)
    frequent, exclusive = (pd.DataFrame(x).rank(axis=1) for x in (model.topics, exclusivity))
    return 1 / ((1 - EXCLUSIVITY) / frequent + EXCLUSIVITY / exclusive).to_numpy()


def _highest(scores: Array, names: tuple[str, ...], count: int) -> list[list[str]]:
    return [[names[at] for at in pd.Series(row).nlargest(count).index] for row in scores]
