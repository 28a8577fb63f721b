"""What each topic of a model is about, and whether it is dead.

A dead topic is one to which the fit gives no words. Its shares hardly vary, so a coefficient on it
is huge, and nothing stops the other topics from mixing with it.
"""

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import Caution, require_count
from topicbounds.core.model import Factorization, Posterior, point_of

EXCLUSIVITY = 0.7  # its weight against frequency, in what makes a word distinctive
# Mean shares are in units of an average topic's, 1 / K.
LEAST_USE = 0.02  # above each document's smallest share, which is what the prior alone gives
SMALL = 0.1
FLAT = 0.25  # in total variation from equal word probabilities
LARGE_SHARE = 0.5  # a topic with so much of any one document is rare, and not dead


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


def dead_topics(model: Factorization) -> Array:
    """A flag for each of the K topics."""
    n_topics, n_terms = model.topics.shape
    use = model.shares - model.shares.min(axis=1, keepdims=True)
    unused = (n_topics * use.mean(axis=0) < LEAST_USE) & (use.max(axis=0) < LARGE_SHARE)
    small = n_topics * model.shares.mean(axis=0) < SMALL
    flat = np.abs(model.topics - 1 / n_terms).sum(axis=1) / 2 < FLAT
    # In short documents the prior gives a dead topic a fair share, but never the largest.
    leads = np.isin(np.arange(n_topics), model.shares.argmax(axis=1))
    return unused & (small | flat) & ~leads


def dead_topic_warnings(model: Factorization) -> tuple[Caution, ...]:
    dead = [str(number) for number in np.flatnonzero(dead_topics(model))]
    if not dead:
        return ()
    which = f"Topic {dead[0]} is" if len(dead) == 1 else f"Topics {', '.join(dead)} are"
    fact = (
        f"{which} dead: the fit gives {'it' if len(dead) == 1 else 'them'} almost no words. Dead "
        "topics can make a range many times too wide."
    )
    return (Caution(fact, "Fit fewer topics, or drop them with `topicbounds topics`."),)


def without_dead_topics(model: Factorization) -> Factorization:
    """The other topics, numbered afresh with their labels. Shares are rescaled to sum to one."""
    kept = np.flatnonzero(~dead_topics(model)).tolist()
    labelled = model.labels.topic_names
    names = {new: labelled[old] for new, old in enumerate(kept) if old in labelled}
    shares = normalize_rows(model.shares[:, kept])
    return Factorization.trusted(shares, model.topics[kept], model.labels.naming(names))
