"""An outcome that has an unbiased form: a share, the Herfindahl index or dot similarity."""

from collections.abc import Sequence

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.corrections.correction import Case, OfNoisyShares, correcting
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts, word_scores
from topicbounds.fit.ensemble import Member
from topicbounds.statistics.regression.least_squares import Design


@correcting
class Unbiased(OfNoisyShares):
    name, brief = "unbiased", "unbiased at any length"
    sentence = (
        "we use estimates of the outcome that are unbiased at any document length, from a linear "
        "left inverse of the topics (Arora et al., 2016)"
    )

    def applies(self, design: Design) -> bool:
        return design.linear and len(design.factors[0]) == 1 and bool(design.sources[0].degree)

    def words_needed(self, design: Design, lengths: Array) -> int:
        return design.sources[0].degree or 1

    def needs_jackknife(self, design: Design) -> bool:
        """A share is pushed away from its mean in both directions, which leaves the mean alone."""
        return design.sources[0].degree != 1

    def at(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        regression, outcome = case.regression, _outcome(case, noisy) - case.overfitting
        influences = regression.influences
        if not errors:
            return influences @ outcome, np.zeros(len(influences))
        residuals, variance = (
            regression.corrected.design.partial(outcome),
            regression.corrected.variance,
        )
        return influences @ outcome, np.array([variance.of(x, residuals) for x in influences])

    def outcome(self, case: Case, words: WordCounts, halves: Sequence[Member], seed: int) -> Array:
        totals = words.totals.reshape(2, -1).sum(axis=0)
        scores = np.vstack([word_scores(each.topics, totals) for each in halves])
        return _outcome(case, NoisyShares(words, np.hstack([x.topics for x in halves]), scores))


def _outcome(case: Case, noisy: NoisyShares) -> Array:
    design = case.regression.corrected.design
    return design.variable(0, [design.sources[0].unbiased(noisy, case.names)[design.rows]])
