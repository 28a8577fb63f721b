"""Corpora drawn from the abstract topic model: any topics, and shares of any distribution."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import (
    InputError,
    require_choice,
    require_count,
    require_positive,
)
from topicbounds.core.model import Factorization, probability_rows
from topicbounds.fit.generative import draw_counts

KINDS = ("pure", "dirichlet", "correlated", "pachinko")
GROUP_CORRELATION = 0.5
GROUP_CONCENTRATION = 0.3


def simulate_corpus(
    topics: ArrayLike,
    documents: int,
    length: int,
    *,
    shares: str | ArrayLike = "dirichlet",
    alpha: float = 0.1,
    seed: int = 0,
) -> tuple[Corpus, Factorization]:
    """Draw documents of ``length`` words from K x V ``topics``; return them and the true model.

    The result is a ``Corpus`` and a ``Factorization``, and ``seed`` fixes both.

    ``shares`` is a documents x K matrix, or the name of its distribution. For the last two,
    neighbouring topics form about sqrt(K) groups. A smaller ``alpha`` concentrates the shares.

    - ``"pure"``: one topic a document.
    - ``"dirichlet"``: symmetric Dirichlet(alpha), as in LDA.
    - ``"correlated"``: logistic-normal, with variance ``1 / alpha`` and correlation 0.5 within
      a group.
    - ``"pachinko"``: Dirichlet(0.3) over the groups, then a Dirichlet over the topics for each
      group, with parameter ``3 * alpha`` on its own topics and ``alpha / 10`` on the others.
    """
    require_count("The number of documents", documents)
    require_count("The length", length)
    require_count("The seed", seed, 0)
    require_positive("alpha", alpha)
    rows = probability_rows("topics", topics)
    rng = np.random.default_rng(seed)
    if isinstance(shares, str):
        require_choice("shares", shares, KINDS)
        shares = _draw_shares(shares, documents, len(rows), alpha, rng)
    truth = Factorization(shares, rows)
    if len(truth.shares) != documents:
        raise InputError(
            f"The shares have {len(truth.shares):,} rows for {documents:,} documents. Give one "
            "row a document."
        )
    return Corpus(draw_counts(truth.shares, rows, np.full(documents, length), rng)), truth


def _draw_shares(
    kind: str, size: int, topics: int, alpha: float, rng: np.random.Generator
) -> Array:
    if kind == "pure":
        return np.eye(topics)[rng.integers(topics, size=size)]
    if kind == "dirichlet":
        return rng.dirichlet(np.full(topics, alpha), size)
    groups = np.arange(topics) * round(math.sqrt(topics)) // topics
    if kind == "correlated":
        common = rng.standard_normal((size, groups[-1] + 1))[:, groups]
        own = rng.standard_normal((size, topics))
        logits = math.sqrt(GROUP_CORRELATION) * common + math.sqrt(1 - GROUP_CORRELATION) * own
        return softmax(logits / math.sqrt(alpha), axis=1)
    weights = rng.dirichlet(np.full(groups[-1] + 1, GROUP_CONCENTRATION), size)
    shares = np.zeros((size, topics))
    for group, weight in enumerate(weights.T):
        prior = np.where(groups == group, 3 * alpha, alpha / 10)
        shares += weight[:, None] * rng.dirichlet(prior, size)
    return normalize_rows(shares)
