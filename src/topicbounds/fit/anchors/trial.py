"""Compare candidate topics cheaply: how well do they complete a sample of the documents?"""

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.fit.anchors.refinement import Assignment

CELLS_A_TOPIC, LEAST_CELLS = 800, 40_000
ROUNDS = 20  # fewer would favour topics that are too distinct, since their shares settle sooner
FLATTER = (3, 10, 30)  # multiples of alpha


class Trial:
    """Random documents of two words or more, each split at random into two halves."""

    def __init__(self, counts: sparse.csr_array, topics: int, rng: np.random.Generator) -> None:
        rows = rng.permutation(np.flatnonzero(counts.sum(axis=1) > 1))
        cells = max(LEAST_CELLS, CELLS_A_TOPIC * topics)
        enough = np.searchsorted(np.cumsum(np.diff(counts.indptr)[rows]), cells) + 1
        self._seen, unseen = halves(counts[np.sort(rows[:enough])], rng)
        self._unseen = unseen.tocoo()
        self.terms = np.union1d(self._seen.indices, unseen.indices)

    def score(self, topics: Array, alpha: float) -> float:
        """The log probability of the second halves, with shares from the first."""
        assignment = Assignment(self._seen, len(topics), alpha)
        assignment.settle(topics, ROUNDS)
        shares, unseen = assignment.shares().astype(np.float32), self._unseen
        columns = np.ascontiguousarray(topics.T, np.float32)
        probabilities = np.einsum("ck,ck->c", shares[unseen.row], columns[unseen.col])
        return float(unseen.data @ np.log(probabilities, dtype=np.float64))

    def best_score(self, topics: Array, alpha: float) -> float:
        """The same under flatter priors too, as too small an alpha favours blurred topics."""
        best = self.score(topics, alpha)
        for factor in FLATTER:
            if (score := self.score(topics, factor * alpha)) <= best:
                break
            best = score
        return best


def halves(
    counts: sparse.csr_array, rng: np.random.Generator
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Deal each word to one of two matrices, by the toss of a coin."""
    first = counts.copy()
    first.data = rng.binomial(counts.data, 0.5).astype(counts.dtype)
    first.eliminate_zeros()
    return first, counts - first
