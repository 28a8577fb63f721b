"""gensim's LdaModel and LdaMulticore."""

import copy
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.core.posterior import Posterior
from topicbounds.readers.models.alignment import from_dirichlet
from topicbounds.readers.models.training_data import model_terms, training_corpus, weighed


def from_gensim(model: Any, data: Any, terms: Any, documents: Any) -> Posterior:
    topics, width = model.state.get_lambda(), model.num_terms
    named = type(model.id2word).__name__ != "FakeDict"
    own = [model.id2word[number] for number in range(width)] if named else None
    if not (data is None or isinstance(data, Corpus) or hasattr(data, "shape")):
        data = _from_bags(data, width)
    corpus = training_corpus(data, model_terms(own, terms, width), documents, width)
    counts = corpus.counts
    bags = [
        list(zip(counts.indices[start:end].tolist(), counts.data[start:end].tolist(), strict=True))
        for start, end in pairwise(counts.indptr)
    ]
    # Inference starts from random values, and would advance the user's generator.
    seeded = copy.copy(model)
    seeded.random_state = np.random.RandomState(0)
    shares = seeded.inference(bags)[0]
    posterior = from_dirichlet(shares, topics, corpus.labels, "gensim", model.alpha, model.eta)
    return weighed(posterior, corpus, model.state.sstats.sum(dtype=float))


def _from_bags(bags: Any, width: int) -> sparse.csr_array:
    try:
        rows = [np.array(bag, dtype=float).reshape(-1, 2) for bag in bags]
        numbers, counts = np.concatenate(rows).T
        documents = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return sparse.csr_array((counts, (documents, numbers.astype(int))), (len(rows), width))
    except (TypeError, ValueError):
        raise InputError(
            "The data must be the model's own corpus: a list of (term number, count) pairs for "
            "each document, as from Dictionary.doc2bow."
        ) from None
