"""Dead topics: those to which a fit gives no words.

Their shares hardly vary, so a coefficient on one is huge, and nothing stops the other topics from
mixing with them.
"""

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import Caution
from topicbounds.core.model import Factorization

# Mean shares are in units of an average topic's, 1 / K.
LEAST_USE = 0.02  # above each document's smallest share, which is what the prior alone gives
SMALL = 0.1
FLAT = 0.25  # in total variation from equal word probabilities
LARGE_SHARE = 0.5  # a topic with so much of any one document is rare, and not dead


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
