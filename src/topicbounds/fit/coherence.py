"""How well a topic's top words go together.

The measure is that of Lau, Newman and Baldwin (2014), "Machine reading tea leaves".
"""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array

TOP_WORDS = 10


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
