"""scikit-learn's LatentDirichletAllocation and NMF, alone or as a step of a Pipeline."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import normalize_rows
from topicbounds.core.corpus import Corpus, as_matrix, split_ids
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import without_empty
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import Posterior
from topicbounds.readers.models.alignment import Model, from_dirichlet
from topicbounds.readers.models.training_data import (
    model_terms,
    require_data,
    training_corpus,
    weighed,
)


def from_scikit_learn(model: Any, data: Any, terms: Any, documents: Any) -> Model:
    steps = [step for _, step in getattr(model, "steps", [("", model)]) if hasattr(step, "fit")]
    fitters = [at for at, step in enumerate(steps) if _is(step, "LatentDirichletAllocation", "NMF")]
    if len(fitters) != 1:
        names = listing(type(step).__name__ for step in steps)
        raise InputError(f"A Pipeline must have one LatentDirichletAllocation or NMF, not {names}.")
    model, before = steps[fitters[0]], steps[: fitters[0]]
    if not hasattr(model, "components_"):
        raise InputError("The model has not been fitted. Call its fit method first.")
    require_data(data)
    own = getattr(model, "feature_names_in_", None)
    if before:
        data, own, documents = _through(before, data, documents)
    terms = model_terms(own, terms, model.components_.shape[1])
    model = copy.copy(model)
    vars(model).pop("feature_names_in_", None)  # paired here; it would warn of bare counts
    return (_from_nmf if _is(model, "NMF") else _from_lda)(model, data, terms, documents)


def _from_lda(model: Any, data: Any, terms: Any, documents: Any) -> Posterior:
    topics, eta = model.components_, model.topic_word_prior_
    corpus = training_corpus(data, terms, documents, topics.shape[1])
    shares = model.transform(corpus.counts, normalize=False)
    fit = from_dirichlet(shares, topics, corpus.labels, "scikit-learn", model.doc_topic_prior_, eta)
    return weighed(fit, corpus, (topics - eta).sum())


def _from_nmf(model: Any, data: Any, terms: Any, documents: Any) -> Factorization:
    """W H with rows scaled to sum to one: the scale of each row of H moves into W."""
    components = model.components_
    corpus, values = _weights(data, terms, documents, components.shape[1])
    sizes = components.sum(axis=1, dtype=np.float64)
    weights = model.transform(values.astype(components.dtype)) * sizes
    used = weights.sum(axis=1) > 0
    labels = corpus.labels
    if not used.all():
        kept = without_empty(replace(labels, notes=()), used)
        lost = f"Left out because the fit gives them no weight: {listing(kept.dropped)}."
        metadata = labels.metadata[used] if len(labels.metadata) else labels.metadata
        dropped = (*labels.dropped, *kept.dropped)
        labels = replace(kept, metadata=metadata, dropped=dropped, notes=(*labels.notes, lost))
    if not sizes.all():
        empty = listing(np.flatnonzero(sizes == 0))
        labels = labels.noting(f"Empty components were left out, and the rest renumbered: {empty}.")
    if (values.data != np.rint(values.data)).any():
        labels = labels.noting(
            "The NMF was fitted to weights such as tf-idf, so its shares and topics describe "
            "those weights, not word probabilities."
        )
    shares, topics = weights[used][:, sizes > 0], components[sizes > 0]
    return Factorization.trusted(normalize_rows(shares), normalize_rows(topics), labels)


def _weights(data: Any, terms: Any, documents: Any, width: int) -> tuple[Corpus, Any]:
    """The data's labels and values. The values need not be counts, which a Corpus requires."""
    if isinstance(data, Corpus):
        corpus = training_corpus(data, terms, documents, width)
        return corpus, corpus.counts
    columns = None
    if isinstance(data, pd.DataFrame):
        data, ids = split_ids(data)
        documents, columns = ids if documents is None else documents, data.columns
    values = sparse.csr_array(as_matrix(data), dtype=np.float64, copy=True)
    if columns is None and values.shape[1] == width:
        columns = terms
    values.sum_duplicates()
    if not (np.isfinite(values.data) & (values.data >= 0)).all():
        raise InputError(
            "The data has negative or missing values. Pass what the NMF was fitted to."
        )
    # Numbering the entries lets them follow the corpus's choice and order of rows and columns.
    places = values.copy()
    places.data = np.where(values.data > 0, np.arange(1, values.nnz + 1), 0)
    corpus = training_corpus(Corpus(places, documents, columns), terms, None, width)
    chosen = corpus.counts.astype(np.float64)
    chosen.data = values.data[corpus.counts.data - 1]
    return corpus, chosen


def _through(steps: list[Any], data: Any, documents: Any) -> tuple[Any, Any, Any]:
    """The data as the topic model saw it, the names of its columns, and the documents' ids."""
    counted = isinstance(data, Corpus) or sparse.issparse(data)
    if counted and any(hasattr(step, "build_analyzer") for step in steps):
        raise InputError("This Pipeline counts the words itself. Pass its texts as data.")
    if documents is None and isinstance(data, pd.Series | pd.DataFrame):
        named = data.index.name is not None or data.index.dtype.kind not in "iu"
        documents = data.index if named else None
    names = None
    try:
        for step in steps:
            data = step.transform(data)
            names = (
                step.get_feature_names_out(names)
                if hasattr(step, "get_feature_names_out")
                else None
            )
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The Pipeline cannot transform the data ({error}). Pass what it was fitted to."
        ) from None
    return data, names, documents


def _is(step: Any, *names: str) -> bool:
    """MiniBatchNMF shares a base class with NMF."""
    kinds = {kind.__name__.removeprefix("_Base") for kind in type(step).__mro__}
    return bool(kinds & set(names))
