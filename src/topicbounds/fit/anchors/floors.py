"""Choose the least number of documents that an anchor must be in.

A rare word's point is mostly noise, so it looks like a corner; a common word is seldom a true one.
"""

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array, normalize_rows
from topicbounds.fit.anchors.corners import find_corners
from topicbounds.fit.anchors.embedding import Words
from topicbounds.fit.anchors.recovery import recover_l2
from topicbounds.fit.anchors.refinement import ETA, Assignment

LOWEST_FLOOR = 2
CELLS_A_TOPIC, LEAST_CELLS = 800, 40_000
TRIAL_ROUNDS = 6
PATIENCE = 2
# EM removes an anchor's noise but cannot supply a missing topic, so it is better off with more
# candidates than the unrefined topics are.
LOWER_BEFORE_EM = 3


def choose_floor(
    counts: sparse.csr_array,
    words: Words,
    topics: int,
    fixed: Array,
    alpha: float,
    rng: np.random.Generator,
) -> int:
    """The floor whose topics best predict each word of a sample from the rest of its document.

    Each floor tried admits twice as many words as the last, until two in a row do worse.
    """
    sample = _sample(counts, max(LEAST_CELLS, CELLS_A_TOPIC * topics), rng)[:, words.terms]
    seen = np.unique(sample.indices)
    sample, points = sample[np.diff(sample.indptr) > 0][:, seen], words.points[seen]
    frequencies = counts.sum() * words.probabilities[seen, None]
    scores: dict[int, float] = {}
    best = LOWEST_FLOOR
    for floor in _ladder(words, topics):
        corners = find_corners(words.points, words.reaching(floor), topics, fixed)
        if corners is None:
            continue
        expected = frequencies * recover_l2(points, words.points[corners])
        assignment = Assignment(sample, topics, alpha)
        assignment.settle(normalize_rows(expected.T + ETA), TRIAL_ROUNDS)
        scores[floor] = assignment.log_likelihood()
        best = max(scores, key=scores.__getitem__)
        if sum(tried < best for tried in scores) == PATIENCE:
            break
    return best


def _ladder(words: Words, topics: int) -> list[int]:
    sizes = np.minimum(4 * topics * 2 ** np.arange(24), len(words.terms))
    floors = np.maximum(words.document_frequencies[sizes - 1], LOWEST_FLOOR)
    return sorted(set(floors.tolist()), reverse=True)


def _sample(counts: sparse.csr_array, cells: int, rng: np.random.Generator) -> sparse.csr_array:
    """Random documents of two words or more, with about this many cells in all."""
    rows = rng.permutation(np.flatnonzero(counts.sum(axis=1) > 1))
    enough = np.searchsorted(np.cumsum(np.diff(counts.indptr)[rows]), cells) + 1
    return counts[np.sort(rows[:enough])]
