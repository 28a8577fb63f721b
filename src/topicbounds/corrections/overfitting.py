"""The part of a document's score that comes from its own words having shaped the topics.

A document looks more concentrated under topics that were fitted to it, and a long one more so. That
alone can give a regressor that goes with length a coefficient. The topics are therefore fitted
again to each half of the documents. A document has twice the weight there, so half the gap between
its scores under its own half and under the other estimates its influence in the whole fit. This is
the half-sample jackknife of Quenouille (1949).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.driver import Report
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.corrections.correction import Case
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.fit.ensemble import Fitter, Member
from topicbounds.statistics.regression.least_squares import Design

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


@dataclass(frozen=True, eq=False)
class Overfitting:
    """``halves`` are the two results of ``fit_half``."""

    words: WordCounts
    halves: Sequence[Mapping[str, Array]]
    seed: int

    def of(self, case: Case) -> Array:
        """What to take from each value of the weighted outcome."""
        correction, members = case.regression.method, self._members
        assert correction
        own, other = (correction.outcome(case, x, members, self.seed) for x in self._doubled)
        return uneven_part(case.regression.corrected.design, (own - other) / 2, (own + other) / 2)

    @cached_property
    def _members(self) -> list[Member]:
        return [Member.given(each["topics"], each["alpha"]) for each in self.halves]

    @cached_property
    def _doubled(self) -> list[WordCounts]:
        """The counts, with each document under its own half's terms, and under the other's."""
        second = np.zeros((2, len(self.words.lengths)), dtype=bool)
        second[0, self.halves[1]["documents"]] = second[1, self.halves[0]["documents"]] = True
        return [WordCounts(_side_by_side(self.words.counts, each)) for each in second]


def uneven_part(design: Design, influence: Array, outcome: Array) -> Array:
    """The documents' ``influence``, less its mean and what is proportional to the ``outcome``.

    Those two parts offset the blurring of estimated topics, and give no coefficient a sign.
    """
    residuals = design.partial(outcome)
    spread = residuals @ residuals
    uneven = influence - outcome * (residuals @ influence / spread if spread > 0 else 0.0)
    return uneven - design.root * (design.root @ uneven) / (design.root @ design.root)


def _side_by_side(counts: sparse.csr_array, second: Array) -> sparse.csr_array:
    """D x 2V counts, with the chosen documents' words in a second copy of the terms."""
    documents, terms = counts.shape
    shifts = (second * terms).astype(counts.indices.dtype).repeat(np.diff(counts.indptr))
    cells = counts.data, counts.indices + shifts, counts.indptr
    return sparse.csr_array(cells, shape=(documents, 2 * terms))
