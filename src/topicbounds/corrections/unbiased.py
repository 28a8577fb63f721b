"""An outcome that has an unbiased form: a share, the Herfindahl index or dot similarity."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.corrections.correction import Case, OfNoisyShares, Scoring, correcting
from topicbounds.corrections.noisy_shares import NoisyShares
from topicbounds.fit.em import word_scores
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
        own, influences = case.regression.corrected, case.regression.influences
        outcome = _outcome(case, noisy) - case.overfitting
        if not errors:
            return influences @ outcome, np.zeros(len(influences))
        residuals = own.design.partial(outcome)
        return influences @ outcome, np.array([own.variance.of(x, residuals) for x in influences])

    def outcome(self, case: Case, doubled: Scoring) -> Array:
        topics, totals = doubled.member.topics, doubled.words.totals.reshape(2, -1).sum(axis=0)
        scores = np.vstack([word_scores(half, totals) for half in np.hsplit(topics, 2)])
        return _outcome(case, NoisyShares(doubled.words, topics, scores))


def _outcome(case: Case, noisy: NoisyShares) -> Array:
    design = case.regression.corrected.design
    return design.variable(0, [design.sources[0].unbiased(noisy, case.names)[design.rows]])
