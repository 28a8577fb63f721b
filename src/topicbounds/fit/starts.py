"""The topics from which a sampler starts: Anchor-Bayes's, or those of a supplied model."""

import hashlib
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError
from topicbounds.core.model import Factorization
from topicbounds.fit.anchors.estimator import anchor_counts
from topicbounds.fit.hyperparameters import Alpha, is_learnt

ANCHORS, RANDOM = "anchors", "random"
Start: TypeAlias = Factorization | Literal["anchors", "random"] | None


def named_start(start: str | None, alpha: Alpha) -> str | None:
    """``ANCHORS``, or None for a random start, from which a learnt prior can lose a whole topic."""
    return ANCHORS if start == ANCHORS or (start is None and is_learnt(alpha)) else None


def anchor_topics(counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Array:
    """Anchor-Bayes topics (K x V) for D x V counts."""
    return normalize_rows(anchor_counts(counts, n_topics, rng).T)


def require_start(start: Start, corpus: Corpus, n_topics: int) -> None:
    if start is None or (isinstance(start, str) and start in (ANCHORS, RANDOM)):
        return
    if not isinstance(start, Factorization):
        given = repr(start) if isinstance(start, str) else f"a {type(start).__name__}"
        raise InputError(f"start must be a Factorization, {ANCHORS!r} or {RANDOM!r}, not {given}.")
    if start.topics.shape != (n_topics, len(corpus.terms)):
        raise InputError(
            f"The start has {len(start.topics)} topics and {len(start.terms):,} terms, but the fit "
            f"has {n_topics} and {len(corpus.terms):,}. Start from a model of the same size."
        )
    unnamed = start.terms == tuple(map(str, range(len(start.terms))))
    if not unnamed and start.terms != corpus.terms:
        theirs, ours = next(
            (a, b) for a, b in zip(start.terms, corpus.terms, strict=True) if a != b
        )
        raise InputError(
            f"The start has the term {theirs!r} where the counts have {ours!r}. Give both the "
            "same terms in the same order."
        )


def start_setting(start: Array | str | None) -> str | None:
    """A start as a JSON value: its name, or the hash of its array."""
    return hashlib.sha256(start.tobytes()).hexdigest() if isinstance(start, np.ndarray) else start


def shared_start_warnings(start: Start, fits: int) -> tuple[str, ...]:
    if start in (None, RANDOM) or fits == 1:
        return ()
    model = "the supplied model" if isinstance(start, Factorization) else "an Anchor-Bayes fit"
    fact = (
        f"Every fit began near {model}, so their agreement is no evidence that other starts would "
        "agree."
    )
    return (Caution(fact, "Start at random to check."),)
