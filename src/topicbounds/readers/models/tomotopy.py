"""tomotopy's LDAModel, and those of its other models that are one factorization."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, make_labels, without_empty
from topicbounds.core.model import Factorization
from topicbounds.readers.models.alignment import Model, from_dirichlet, relabelled
from topicbounds.readers.vocabulary import words_of

_POINT_MODELS = ("CTModel", "DMRModel", "GDMRModel", "SLDAModel")


def from_tomotopy(model: Any, data: Any, terms: Any, documents: Any) -> Model:
    kind = type(model).__name__
    if kind != "LDAModel" and kind not in _POINT_MODELS:
        raise InputError(f"tomotopy's {kind} is not supported. Use LDAModel, or two matrices.")
    if int(model.tw) != 0:
        raise InputError("The model weights its terms. Fit it to counts, with tw=TermWeight.ONE.")
    if not model.global_step:
        raise InputError("The model has not been trained. Call its train method first.")
    if terms is not None and not set(model.used_vocabs) <= set(words_of(terms, [])):
        raise InputError(
            f"tomotopy names its own terms ({listing(model.used_vocabs, 3)}), and others were "
            "given. Leave them out."
        )
    docs = list(model.docs)
    used = [bool((np.asarray(doc.topics) >= 0).any()) for doc in docs]
    added = _added(data, len(docs))
    labels = _labels(used, added, documents, list(model.used_vocabs))
    raw = kind == "LDAModel"
    shares = [
        doc.get_topic_dist(normalize=not raw) for doc, keep in zip(docs, used, strict=True) if keep
    ]
    topics = [model.get_topic_word_dist(topic, normalize=not raw) for topic in range(model.k)]
    if not raw:
        return relabelled(Factorization(shares, topics), labels)
    fit = from_dirichlet(shares, topics, labels, "tomotopy", model.alpha, model.eta)
    corpus = Corpus(_counts(docs, len(labels.terms)))
    corpus.labels = labels
    corpus.input_rows = np.flatnonzero(added)[corpus.input_rows]
    return replace(fit, corpus=corpus)


def _counts(docs: list[Any], width: int) -> sparse.csr_array:
    """Words that the model removed have the topic -1."""
    words = [np.asarray(doc.words)[np.asarray(doc.topics) >= 0] for doc in docs]
    rows = np.repeat(np.arange(len(docs)), list(map(len, words)))
    return sparse.csr_array((np.ones(len(rows)), (rows, np.concatenate(words))), (len(docs), width))


def _added(data: Any, held: int) -> list[bool]:
    """Which of the user's documents, as token lists or counts, tomotopy took in."""
    if isinstance(data, Corpus) or getattr(data, "ndim", 1) == 2:
        corpus = data if isinstance(data, Corpus) else Corpus(data)
        rows = len(corpus.documents) + len(corpus.labels.dropped)
        return [True] * rows if rows == held else np.isin(range(rows), corpus.input_rows).tolist()
    return [True] * held if data is None else [len(tokens) > 0 for tokens in data]


def _labels(used: list[bool], added: list[bool], documents: Any, terms: list[str]) -> Labels:
    names = None if documents is None else list(documents)
    if sum(added) != len(used) or len(added if names is None else names) != len(added):
        raise InputError(
            f"The model holds {len(used):,} documents, not {len(names or added):,}. tomotopy drops "
            "empty ones: pass every token list, the empty ones too, as data."
        )
    remaining = iter(used)
    labels = make_labels((len(added), len(terms)), names, terms)
    return without_empty(labels, [present and next(remaining) for present in added])
