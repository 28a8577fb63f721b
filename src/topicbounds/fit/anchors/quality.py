"""How well topics predict unseen words, and how well their top words go together."""

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.corpus import Corpus
from topicbounds.errors import InputError
from topicbounds.fit.anchors.refinement import fold_in
from topicbounds.fit.anchors.trial import halves

HELD_OUT = 10  # one document in this many
TOP_WORDS = 10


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
    seen, unseen = halves(counts, np.random.default_rng(seed))
    if not unseen.nnz:
        raise InputError("There are too few words to hold any out.")
    shares, columns = fold_in(seen, topics, alpha), np.ascontiguousarray(topics.T)
    total = sum(
        unseen.data[start:stop] @ np.log(columns[unseen.indices[start:stop]] @ share)
        for start, stop, share in zip(unseen.indptr[:-1], unseen.indptr[1:], shares, strict=True)
    )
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
