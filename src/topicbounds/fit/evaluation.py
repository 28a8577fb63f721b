"""How good a fit's topics are: how they complete documents, and how their top words cohere.

For completion see Wallach, Murray, Salakhutdinov and Mimno (2009), "Evaluation methods for topic
models". Coherence is that of Lau, Newman and Baldwin (2014), "Machine reading tea leaves".
"""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.fit.em import fold_in
from topicbounds.kernels.products import on_cells

ROUNDS = 20  # fewer would favour topics that are too distinct, since their shares settle sooner
CELLS_A_TOPIC, LEAST_CELLS = 800, 40_000
HELD_OUT = 10  # one document in this many
TOP_WORDS = 10


def split_words(
    counts: sparse.csr_array, rng: np.random.Generator, share: float = 0.5
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Two D x V matrices that sum to the counts. A word is in the first with this probability."""
    first = counts.copy()
    first.data = rng.binomial(counts.data, share).astype(counts.dtype)
    first.eliminate_zeros()
    return first, counts - first


def completion_log_likelihoods(
    topics: Array, alpha: Array | float, seen: sparse.csr_array, unseen: sparse.csr_array
) -> Array:
    """The log probability (D) of each document's unseen words, with shares from its seen ones.

    ``topics`` is K x V, ``alpha`` a number or K of them, and both count matrices are D x V.
    """
    return log_likelihoods(fold_in(seen, topics, alpha, ROUNDS), topics, unseen)


def log_likelihoods(shares: Array, topics: Array, counts: sparse.csr_array) -> Array:
    """The log probability (D) of each row of D x V counts under ``shares @ topics``."""
    logs = counts.data * np.log(on_cells(counts, shares, topics.T))
    return sparse.csr_array((logs, counts.indices, counts.indptr), counts.shape).sum(axis=1)


def trial_halves(
    counts: sparse.csr_array, n_topics: int, rng: np.random.Generator
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Enough random documents of two words or more to compare topics on, each split in two."""
    rows = rng.permutation(np.flatnonzero(counts.sum(axis=1) > 1))
    cells = max(LEAST_CELLS, CELLS_A_TOPIC * n_topics)
    enough = np.searchsorted(np.cumsum(np.diff(counts.indptr)[rows]), cells) + 1
    return split_words(counts[np.sort(rows[:enough])], rng)


def hold_out(corpus: Corpus, seed: int) -> tuple[Corpus, sparse.csr_array]:
    """The documents to fit, and the counts of every tenth from number ``seed`` on, cyclically."""
    held = np.arange(len(corpus.documents)) % HELD_OUT == seed % HELD_OUT
    if held.all() or not held.any():
        raise InputError("There are too few documents to hold any out.")
    return Corpus(corpus.counts[~held], terms=corpus.terms), corpus.counts[held]


def completion_perplexity(
    topics: Array, counts: sparse.csr_array, alpha: float, seed: int
) -> float:
    """Estimate each document's shares from a random half of its words, and score the rest."""
    seen, unseen = split_words(counts, np.random.default_rng(seed))
    if not unseen.nnz:
        raise InputError("There are too few words to hold any out.")
    total = log_likelihoods(fold_in(seen, topics, alpha), topics, unseen).sum()
    return float(np.exp(-total / unseen.data.sum()))


def coherence(topics: Array, counts: sparse.csr_array) -> Array:
    """Each topic's mean normalised PMI over pairs of its top words, by documents in common.

    It runs from -1 (never together) through 0 (independent) to 1 (only together).
    """
    present = sparse.csc_array(counts > 0, dtype=np.float64)
    tops = np.argsort(-topics, axis=1, kind="stable")[:, :TOP_WORDS]
    return np.array([_mean_npmi(present[:, top]) for top in tops])


def _mean_npmi(present: sparse.csc_array) -> float:
    joint = (present.T @ present).toarray() / present.shape[0]
    first, second = np.triu_indices(len(joint), 1)
    both, apart = joint[first, second], joint[first, first] * joint[second, second]
    scores = np.where(both == 0, -1.0, 0.0)  # words in every document are independent
    plain = (both > 0) & (both < 1)
    scores[plain] = np.log(apart[plain]) / np.log(both[plain]) - 1
    return float(scores.mean()) if scores.size else 0.0
