"""Which topics of any fit have a term that nearly belongs to them alone."""

import numpy as np
import pandas as pd

from topicbounds.corpus import Corpus
from topicbounds.errors import InputError, listing, require_fraction
from topicbounds.fit.anchors.result import counts_in_terms
from topicbounds.model import Factorization


def separability(model: Factorization, corpus: Corpus, *, level: float = 0.9) -> pd.DataFrame:
    """A row a topic, with its near-anchor that is in the most documents.

    A near-anchor has ``posterior``, P(topic | term), of at least ``level``. Where a topic has none,
    ``near_anchor`` is False and the row shows its purest term. So the topics with a near-anchor in
    50 documents or more are those with ``near_anchor & (documents >= 50)``.
    """
    require_fraction("The level", level)
    rows = pd.Index(corpus.documents).get_indexer(model.documents)
    if missing := [model.documents[row] for row in np.flatnonzero(rows < 0)]:
        raise InputError(
            f"The counts have no words for the model's documents {listing(missing)}. Give the "
            "counts that the model was fitted to."
        )
    counts = counts_in_terms(corpus, model.terms)[0][rows]
    frequencies = np.bincount(counts.indices, minlength=len(model.terms))
    joint = (counts.sum(axis=1) @ model.shares)[:, None] * model.topics
    totals = joint.sum(axis=0)
    posteriors = np.divide(joint, totals, np.zeros_like(joint), where=totals * frequencies > 0)
    # Posteriors are at most one, so they rank below near-anchors and only break ties among them.
    best = (np.where(posteriors >= level, frequencies, 0) + posteriors).argmax(axis=1)
    topics = np.arange(len(best))
    return pd.DataFrame(
        {
            "topic": topics,
            "near_anchor": posteriors[topics, best] >= level,
            "term": [model.terms[term] for term in best],
            "posterior": posteriors[topics, best],
            "documents": frequencies[best],
        }
    )
