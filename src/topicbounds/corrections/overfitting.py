"""The part of a document's score that comes from its own words having shaped the topics.

A document looks more concentrated under topics that were fitted to it, and a long one more so. That
alone can give a regressor that goes with length a coefficient. The topics are therefore fitted
again to each half of the documents. A document has twice the weight there, so half the gap between
its scores under its own half and under the other estimates its influence in the whole fit. This is
the half-sample jackknife of Quenouille (1949).
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import Report, Stream, task_rng
from topicbounds.corrections.correction import Case, Scoring
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.fit.ensemble import Fitter, Member

_SPLIT, _CHAINS = 2, 4  # the random streams' numbers


def fit_half(
    fitter: Fitter, start: Member, half: int, threads: int = 1, report: Report | None = None
) -> dict[str, Array]:
    """A chain on one half of the refits' documents."""
    order = task_rng(fitter.seed, _SPLIT, Stream.DRAW).permutation(len(fitter.documents))
    rows, rng = np.sort(order[half::2]), task_rng(fitter.seed, _CHAINS + half, Stream.DRAW)
    size = len(start.topics)
    member = fitter.chain(fitter.seen[rows], size, start.topics, rng, report, 0, alpha=start.alpha)
    return {"topics": member.topics, "alpha": start.alpha, "documents": fitter.documents[rows]}


def side_by_side(
    words: WordCounts, halves: Sequence[Mapping[str, Array]], seed: int
) -> Iterator[Scoring]:
    """The two results of ``fit_half`` as one fit to D x 2V counts, which have the terms twice.

    At first each document's words are under its own half's terms, and then under the other's.
    """
    counts, (documents, terms) = words.counts, words.counts.shape
    both = Member.given(np.hstack([each["topics"] for each in halves]), halves[0]["alpha"])
    for half in reversed(halves):
        shifts = np.zeros(documents, counts.indices.dtype)
        shifts[half["documents"]] = terms
        cells = counts.data, counts.indices + shifts.repeat(np.diff(counts.indptr)), counts.indptr
        yield Scoring(WordCounts(sparse.csr_array(cells, (documents, 2 * terms))), both, seed)


def overfitting(case: Case, doubled: Sequence[Scoring]) -> Array:
    """What to take from the weighted outcome, given the two results of ``side_by_side``.

    It is each document's influence, less its mean and what is proportional to the outcome. Those
    two parts offset the blurring of estimated topics, and give no coefficient a sign.
    """
    design, correction = case.regression.corrected.design, case.regression.method
    assert correction
    own, other = (correction.outcome(case, each) for each in doubled)
    influence, outcome = (own - other) / 2, (own + other) / 2
    residuals = design.partial(outcome)
    spread = residuals @ residuals
    uneven = influence - outcome * (residuals @ influence / spread if spread > 0 else 0.0)
    return uneven - design.root * (design.averaging @ uneven)
