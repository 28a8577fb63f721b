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
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.auditing.equal_lengths import subsample
from topicbounds.auditing.equations import Correction, Equation
from topicbounds.auditing.refits import BURN_IN, DRAWS, THIN, Fit, Refitter, mean_shares
from topicbounds.auditing.unbiased import UnbiasedShares, Words, degree, word_scores
from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.driver import Report
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.fit.gibbs import sample_chain
from topicbounds.statistics.regression.least_squares import Design

SUBSAMPLES = 8
_SPLIT, _SUBSAMPLING, _CHAINS = 2, 3, 4  # the random streams' numbers


def is_prone(equation: Equation) -> bool:
    """A share is pushed away from its mean in both directions, which leaves the mean as it is."""
    if equation.correction == Correction.UNBIASED:
        return degree(equation.design.sources[0]) != 1
    return equation.correction == Correction.EQUAL_LENGTHS


@dataclass(frozen=True, eq=False)
class Halving:
    """Two tasks, each a chain on half of the refits' documents that starts from the ``best``."""

    refitter: Refitter
    best: Fit

    def fit(self, half: int, threads: int = 1, report: Report | None = None) -> dict[str, Array]:
        seen, seed, best = self.refitter.seen, self.refitter.plan.seed, self.best
        rows = np.sort(task_rng(seed, _SPLIT, Stream.DRAW).permutation(seen.shape[0])[half::2])
        rng = task_rng(seed, _CHAINS + half, Stream.DRAW)
        options: dict[str, Any] = {"alpha": best.alpha, "start": best.topics, "report": report}
        sweeps: dict[str, Any] = {"burn_in": BURN_IN, "states": DRAWS, "thin": THIN}
        states = sample_chain(seen[rows], len(best.topics), rng, **options, **sweeps)
        total = sum(normalize_rows(state.topic_parameters) for state in states)
        return {"topics": np.divide(total, DRAWS), "documents": self.refitter.documents[rows]}


@dataclass(frozen=True, eq=False)
class Overfitting:
    """``halves`` are ``Halving``'s two results, and ``alpha`` is their prior."""

    words: Words
    halves: Sequence[Mapping[str, Array]]
    alpha: Array
    seed: int

    def of(self, equation: Equation, names: Array) -> Array:
        """What to take from each value of the weighted outcome. ``names`` locates named topics."""
        design = equation.corrected[0]
        score = self._unbiased if equation.correction == Correction.UNBIASED else self._subsampled
        own, other = (score(equation, names, second) for second in self._under_second)
        return uneven_part(design, (own - other) / 2, (own + other) / 2)

    @cached_property
    def _under_second(self) -> Array:
        """Which documents the second half scores: as their own half, and as the other (2 x D)."""
        chosen = np.zeros((2, len(self.words.lengths)), dtype=bool)
        chosen[0, self.halves[1]["documents"]] = chosen[1, self.halves[0]["documents"]] = True
        return chosen

    def _unbiased(self, equation: Equation, names: Array, second: Array) -> Array:
        design = equation.corrected[0]
        scores = np.vstack([word_scores(x["topics"], self.words.totals) for x in self.halves])
        unbiased = UnbiasedShares(Words(_side_by_side(self.words.counts, second)), scores)
        return design.variable(0, [unbiased.values(design.sources[0], names)[design.rows]])

    def _subsampled(self, equation: Equation, names: Array, second: Array) -> Array:
        design, topics = equation.corrected[0], np.hstack([x["topics"] for x in self.halves])
        rng = task_rng(self.seed, _SUBSAMPLING, Stream.DRAW)  # the same words under either half
        total = np.zeros(len(design.rows))
        for _ in range(SUBSAMPLES):
            words = _side_by_side(subsample(self.words.counts, equation.length, rng), second)
            shares = mean_shares(words, topics, self.alpha)
            total += design.variable(0, design.evaluate(shares, names))
        return total / SUBSAMPLES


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
