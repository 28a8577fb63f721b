"""The shares of new documents under a model's topics."""

from typing import Any

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus, in_terms
from topicbounds.core.errors import InputError, require_positive
from topicbounds.core.model import Factorization, Model, Posterior, point_of
from topicbounds.core.pairing import numbering
from topicbounds.fit.em import fold_in
from topicbounds.fit.priors import dirichlet_like, is_learnt, recorded_prior, require_priors
from topicbounds.fit.topics import dead_topics
from topicbounds.readers.models.alignment import with_terms
from topicbounds.readers.text.counting import OUTSIDE
from topicbounds.readers.texts import CountedTexts, count_texts


def score_documents(
    model: Factorization | Posterior, documents: Any, *, alpha: float | None = None, **options: Any
) -> Factorization:
    """The shares of new documents under a model's topics, which do not change.

    model: any model of K topics and V terms; of a ``Posterior``, its ``mean()``.
    documents: a ``Corpus``, or texts as for ``count_texts``, which are counted as the model's were.
    alpha: the Dirichlet prior of the shares. By default it is the model's own, or else the one that
        has the mean and variance of the model's shares.
    options: for texts, those of ``count_texts``, such as ``text_column`` and ``metadata``.

    Returns a ``Factorization`` with the new documents' shares (D x K), each from its own words
    alone, and the model's topics. Terms are matched by name. Those that the model lacks, and
    documents that have no others, are left out and named in its ``notes``.
    """
    if not isinstance(documents, Corpus):
        documents = count_texts(documents, point_of(model), **options)
    elif options:
        raise InputError(f"{next(iter(options))} applies to texts, and not to a Corpus.")
    return score_corpus(model, documents, alpha)[0]


def score_corpus(
    source: Model, corpus: Corpus, alpha: float | None = None
) -> tuple[Factorization, Corpus]:
    """``score_documents``, and the counts that were scored, in the model's terms."""
    model = point_of(source)
    if alpha is not None:
        require_positive("alpha", alpha)
        require_priors(alpha, alpha, len(model.topics))
    known = _in_terms_of(model, corpus)
    prior: Any = alpha
    if alpha is None and isinstance(source, Posterior):
        prior = recorded_prior(source, "alpha")
    labels = known.labels.like(model.labels)
    if _lost_in_counting(corpus):
        share = unknown_share(corpus, known)
        labels = labels.noting(
            f"Terms that the topics lack, {share:.1%} of the words, were ignored."
        )
    if prior is None or is_learnt(prior):
        prior = dirichlet_like(model.shares)
        labels = labels.noting(
            "The model does not record its prior, so the shares were estimated under one that "
            f"matches its own documents' shares (mean alpha {prior.mean():.2g})."
        )
    known.labels = labels
    return Factorization.trusted(_shares(known, model, prior), model.topics, labels), known


def _shares(corpus: Corpus, model: Factorization, prior: Any) -> Array:
    """A dead topic gets the prior's share alone: being flat, it would take every unusual word."""
    alpha, live = np.full(len(model.topics), prior, np.float64), ~dead_topics(model)
    parameters = np.tile(alpha, (len(corpus.documents), 1))
    totals = corpus.lengths[:, None] + alpha[live].sum()
    parameters[:, live] = totals * fold_in(corpus.counts, model.topics[live], alpha[live])
    return normalize_rows(parameters)


def _in_terms_of(model: Factorization, corpus: Corpus) -> Corpus:
    """By name, or by position where the terms of one side are only numbered."""
    usable, sides = model.topics[~dead_topics(model)].max(axis=0) > 0, (model.terms, corpus.terms)
    numbered = [numbering(terms) is not None for terms in sides]
    if any(numbered) and len(model.terms) == len(corpus.terms):
        corpus = with_terms(corpus, model.terms)
        return in_terms(corpus, corpus.terms, usable)
    named = not all(term.isdecimal() for terms in sides for term in terms)
    if (any(numbered) and named) or (all(numbered) and ("0" in sides[0]) != ("0" in sides[1])):
        raise InputError(
            f"The model has {len(model.terms):,} terms and the counts {len(corpus.terms):,}, and "
            "they cannot be matched by their numbers. Name the terms of both.",
            see="--vocabulary",
        )
    return in_terms(corpus, model.terms, usable)


def unknown_share(corpus: Corpus, known: Corpus) -> float:
    """The share of the new documents' words that ``score_corpus`` could not use."""
    return 1 - known.lengths.sum() / (corpus.lengths.sum() + _lost_in_counting(corpus))


def _lost_in_counting(corpus: Corpus) -> int:
    return corpus.dropped_tokens.get(OUTSIDE, 0) if isinstance(corpus, CountedTexts) else 0
