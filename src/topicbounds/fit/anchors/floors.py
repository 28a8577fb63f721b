"""Choose the least number of documents that an anchor must be in.

A rare word's point is mostly noise, so it looks like a corner; a common word is seldom a true one.
"""

import numpy as np

from topicbounds.arrays import Array, normalize_rows
from topicbounds.fit.anchors.corners import find_corners
from topicbounds.fit.anchors.embedding import Words
from topicbounds.fit.anchors.gram import Gram
from topicbounds.fit.anchors.recovery import recover_l2
from topicbounds.fit.anchors.refinement import ETA
from topicbounds.fit.anchors.trial import Trial

LOWEST_FLOOR = 2
PATIENCE = 2
# EM removes an anchor's noise but cannot supply a missing topic, so it is better off with more
# candidates than the unrefined topics are.
LOWER_BEFORE_EM = 3


def choose_floor(
    trial: Trial, gram: Gram, words: Words, topics: int, fixed: Array, alpha: float
) -> int:
    """The floor whose topics score best in the trial.

    Each floor tried admits twice as many words as the last, until two in a row do worse.
    """
    tried = np.isin(words.terms, trial.terms)
    points, frequencies = words.points[tried], gram.tokens * words.probabilities[tried, None]
    expected = np.zeros((len(gram.probabilities), topics))
    scores: dict[int, float] = {}
    best = LOWEST_FLOOR
    for floor in _ladder(words, topics):
        corners = find_corners(words.points, words.reaching(floor), topics, fixed)
        if corners is None:
            continue
        expected[words.terms[tried]] = frequencies * recover_l2(points, words.points[corners])
        scores[floor] = trial.score(normalize_rows(expected.T + ETA), alpha)
        best = max(scores, key=scores.__getitem__)
        if sum(lower < best for lower in scores) == PATIENCE:
            break
    return best


def _ladder(words: Words, topics: int) -> list[int]:
    sizes = np.minimum(4 * topics * 2 ** np.arange(24), len(words.terms))
    floors = np.maximum(words.document_frequencies[sizes - 1], LOWEST_FLOOR)
    return sorted(set(floors.tolist()), reverse=True)
