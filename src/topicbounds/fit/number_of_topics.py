"""Choose the number of topics: add topics while they predict better and still recur."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.parallel import Execution, complete
from topicbounds.fit.ensemble import LARGEST_LOSS, EnsemblePlan, default_sample, shortfall
from topicbounds.fit.matching import match_topics

CHOSEN = "choice of topics"  # under which a folder keeps the sentence on why
LADDER = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
TRIALS = 3  # fits at each rung
LEAST_SHARED = 0.6  # of their topics, that two of them have in common on average
MOST_WORDS = 400_000


def choose_topics(counts: sparse.csr_array, execution: Execution) -> tuple[int, str]:
    """The number, and a sentence on why. It does not depend on the user's seed."""
    fitter = EnsemblePlan(0, 0, (), default_sample(counts, MOST_WORDS), 0).on(counts)
    totals = fitter.seen.sum(axis=0, dtype=np.int64)
    chosen, best, failures, why = 2, None, 0, "no more were tried"
    for size in (each for each in LADDER if each <= most_topics(counts)):
        fits: list[Any] = [None] * TRIALS
        work = partial(fitter.refit, [(size, number) for number in range(TRIALS)])
        complete([False] * TRIALS, work, fits.__setitem__, execution, f"Trying {size} topics")
        gains = np.mean(sorted((x["gains"] for x in fits), key=np.sum)[1:], axis=0)
        pairs = combinations((each["topics"] for each in fits), 2)
        shared = np.mean([match_topics(*pair, totals).found for pair in pairs])
        better = best is None or shortfall(best, gains, LARGEST_LOSS)[1]
        if better and (shared >= LEAST_SHARED or best is None):
            chosen, best, failures, why = size, gains, 0, "no more were tried"
            continue
        if not failures:
            why = "more did not recur between fits" if better else "more predicted no better"
        if (failures := failures + 1) == 2:  # one rung can fail by chance
            break
    return chosen, (
        f"The number of topics, {chosen}, was raised for as long as that clearly improved the "
        f"prediction of held-out words and the topics recurred; {why}."
    )


def most_topics(counts: sparse.csr_array) -> int:
    return max(min(counts.shape[0] // 5, len(np.unique(counts.indices[:1_000_000])) // 2), 2)
