"""Planning an ensemble: how many topics and refits, which nearby numbers, and what sample."""

from collections.abc import Iterable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.memory import require_memory
from topicbounds.core.parallel import Execution, complete
from topicbounds.fit.ensemble import (
    LARGEST_LOSS,
    REFITS,
    EnsemblePlan,
    default_refits,
    default_sample,
    shortfall,
)
from topicbounds.fit.matching import match_topics

CHOSEN = "choice of topics"  # under which a folder keeps the sentence on why
LADDER = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
TRIALS = 3  # fits at each rung
LEAST_SHARED = 0.6  # of their topics, that two of them have in common on average
MOST_WORDS = 400_000
MOST_REFITS = 1_000


def planned(
    corpus: Corpus, n_topics: int, count: int | None, nearby: Any, sample: int | None, seed: int
) -> EnsemblePlan:
    """Check the options, and fill in those that are None."""
    require_count("The seed", seed, least=0)
    count = default_refits(corpus.counts.sum(), n_topics) if count is None else count
    require_count("The number of refits", count)
    if count > MOST_REFITS:
        raise InputError(f"At most {MOST_REFITS:,} refits can be made.", see="--refits or --fits")
    if sample is not None:
        require_count("The size of the sample", sample, least=2 * n_topics)
    (documents, terms), used = corpus.counts.shape, np.count_nonzero(corpus.counts.sum(axis=0))
    if nearby is None:  # a fifth fewer and a fifth more, where the counts allow
        step = max(1, round(n_topics / 5))
        nearby = [x for x in (n_topics - step, n_topics + step) if 2 <= x <= min(documents, used)]
    sizes = list(nearby) if isinstance(nearby, Iterable) else [nearby]
    corpus.require_room_for(n_topics)
    for size in sizes:
        require_count("A nearby number of topics", size, least=2)
        corpus.require_room_for(size)
    require_memory(
        24.0 * documents * max([n_topics, *sizes]) + 12.0 * REFITS * n_topics * terms,
        f"Refits of {n_topics} topics to {documents:,} documents",
        "Ask for fewer topics.",
    )
    sample = default_sample(corpus.counts) if sample is None else int(sample)
    others = tuple(sorted({int(size) for size in sizes} - {n_topics}))
    sample = sample if (sample or 0) < documents else None
    return EnsemblePlan(n_topics, int(count), others, sample, int(seed))


def choose_topics(counts: sparse.csr_array, execution: Execution) -> tuple[int, str]:
    """The most that predict better and still recur, whatever the seed, and a sentence on why."""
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
