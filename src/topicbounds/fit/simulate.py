"""Corpora drawn from a topic model, without forming its word probabilities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, require_choice, require_count, require_positive
from topicbounds.core.model import Factorization, probability_rows
from topicbounds.core.parallel import checkpoint

BLOCK_TOKENS = 2_000_000
KINDS = ("pure", "dirichlet", "correlated", "pachinko")
GROUP_CORRELATION = 0.5
GROUP_CONCENTRATION = 0.3


def draw_counts(
    shares: Array, topics: Array, lengths: Array, rng: np.random.Generator
) -> sparse.csr_array:
    """Row d is multinomial with ``lengths[d]`` trials and probabilities ``shares[d] @ topics``."""

    def draw(rows: slice) -> sparse.csr_array:
        return _draw_block(rng.multinomial(lengths[rows], shares[rows]), topics, rng)

    return _in_blocks(draw, lengths, topics.shape[1])


def draw_bursts(
    shares: Array, topics: Array, lengths: Array, burstiness: Array, rng: np.random.Generator
) -> sparse.csr_array:
    """The same, but one of two words of row d repeats the other with chance ``burstiness[d]``.

    This is Polya's urn: each word is fresh, or else a copy of an earlier one.
    """

    def draw(rows: slice) -> sparse.csr_array:
        own, concentrations = lengths[rows], 1 / np.maximum(burstiness[rows], 1e-12) - 1
        owners, tokens = np.arange(len(own)).repeat(own), np.arange(own.sum())
        earlier = tokens - (np.cumsum(own) - own)[owners]
        picks = rng.random(len(tokens)) * (earlier + concentrations[owners])
        copied = tokens - 1 - np.minimum(picks, earlier).astype(int)
        sources = np.where(picks < earlier, copied, tokens)
        while (sources != (first := sources[sources])).any():
            sources = first
        fresh = sources == tokens
        uses = rng.multinomial(np.bincount(owners, fresh).astype(int), normalize_rows(shares[rows]))
        counts = _draw_block(uses, topics, rng)
        # Within a document, the fresh words take the bursts' sizes in a random order.
        order = np.argsort(owners[fresh] + rng.random(int(fresh.sum())) / 2)
        sizes = np.bincount(sources, minlength=len(tokens))[fresh][order]
        counts.data = np.add.reduceat(sizes, np.cumsum(counts.data) - counts.data).astype(np.int32)
        return counts

    return _in_blocks(draw, lengths, topics.shape[1])


def _in_blocks(draw: Callable[[slice], Any], lengths: Array, terms: int) -> sparse.csr_array:
    """Draw the documents of about ``BLOCK_TOKENS`` words at a time, and stack them.

    ``sparse.vstack`` would hold all the counts twice. Unused room costs no memory.
    """
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // BLOCK_TOKENS)) + 1
    room = int(np.minimum(lengths, terms).sum())
    data, indices = np.empty(room, np.int32), np.empty(room, np.int32)
    ends = [np.zeros(1, np.int32 if room < 2**31 else np.int64)]
    for block in map(draw, map(slice, [0, *cuts], [*cuts, None])):
        cells = slice(ends[-1][-1], ends[-1][-1] + block.nnz)
        data[cells], indices[cells] = block.data, block.indices
        ends.append(block.indptr[1:] + ends[-1][-1])
    return sparse.csr_array((data, indices, np.concatenate(ends)), (len(lengths), terms))


def _draw_block(uses: Array, topics: Array, rng: np.random.Generator) -> sparse.csr_array:
    """Draw each topic's words at once, then deal them to the documents that use it."""
    checkpoint()
    documents = np.arange(len(uses), dtype=np.int32)
    terms = np.arange(topics.shape[1], dtype=np.int32)
    rows = np.concatenate([rng.permutation(documents.repeat(use)) for use in uses.T])
    columns = np.concatenate([terms.repeat(n) for n in rng.multinomial(uses.sum(axis=0), topics)])
    tokens = (np.ones(len(rows), dtype=np.int32), (rows, columns))
    return sparse.csr_array(tokens, shape=(len(documents), len(terms)))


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
