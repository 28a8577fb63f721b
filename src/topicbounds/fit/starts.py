"""The topics from which a sampler starts: Anchor-Bayes's, or those of a supplied model."""

from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.fit.anchors.estimator import ALPHA, fit_anchors
from topicbounds.fit.hyperparameters import FIRST_CONCENTRATION, Alpha, is_learnt

ANCHORS, RANDOM = "anchors", "random"
START_WORDS, START_WORDS_A_TOPIC, START_DOCUMENTS = 5_000_000, 80_000, 20_000  # at least these
Start: TypeAlias = Factorization | Literal["anchors", "random"] | None


def checked_start(start: Start, corpus: Corpus, n_topics: int, alpha: Alpha) -> Array | str | None:
    """A model's expected counts (K x V), ``ANCHORS``, or None for a random start.

    A learnt alpha gets anchors by default, since from a random start it can lose a whole topic.
    """
    if start is None or (isinstance(start, str) and start in (ANCHORS, RANDOM)):
        return ANCHORS if start == ANCHORS or (start is None and is_learnt(alpha)) else None
    if not isinstance(start, Factorization):
        given = repr(start) if isinstance(start, str) else f"a {type(start).__name__}"
        raise InputError(f"start must be a Factorization, {ANCHORS!r} or {RANDOM!r}, not {given}.")
    if start.topics.shape != (n_topics, len(corpus.terms)):
        raise InputError(
            f"The start has {len(start.topics)} topics and {len(start.terms):,} terms, but the fit "
            f"has {n_topics} and {len(corpus.terms):,}. Start from a model of the same size."
        )
    unnamed = start.terms == tuple(map(str, range(len(start.terms))))
    for theirs, ours in zip(start.terms, corpus.terms, strict=True):
        if theirs != ours and not unnamed:
            raise InputError(
                f"The start has the term {theirs!r} where the counts have {ours!r}. Give both the "
                "same terms in the same order."
            )
    return _expected_counts(start, corpus.lengths.sum())


def anchor_counts(counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Array:
    """The expected counts (K x V) of an Anchor-Bayes fit.

    A start needs only to find every topic, so a large corpus gives a sample of its documents.
    """
    words, sample = counts.data.sum(), counts
    if (share := max(START_WORDS, START_WORDS_A_TOPIC * n_topics) / words) < 1:
        sample = counts[rng.random(counts.shape[0]) < max(share, START_DOCUMENTS / counts.shape[0])]
    alpha, seed = min(ALPHA, FIRST_CONCENTRATION / n_topics), int(rng.integers(2**32))
    fit = fit_anchors(Corpus(sample), n_topics, alpha=alpha, seed=seed)
    return _expected_counts(fit.model, words)


def _expected_counts(model: Factorization, words: int) -> Array:
    """How often each topic would produce each term. One with no share still has its shape."""
    return model.topics * np.maximum(words * model.shares.mean(axis=0), 1e-9)[:, None]
