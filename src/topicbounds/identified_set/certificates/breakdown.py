"""The breakdown level: how much of its keywords a topic must produce for a sign to be proved.

This is Theorem 6 of docs/proofs.md. It needs no box, so it works where topics are not pure.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.expansions import NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, WORST_CONDITION
from topicbounds.identified_set.certificates.regression import require_understood
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.per_document import ShareMeasure
from topicbounds.statistics.regression.estimates import Coefficients


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The coefficient has this ``sign`` wherever the named topic produces more than ``level`` of
    its keywords' uses. In the fit itself it produces ``produced`` of them."""

    sign: int
    level: float
    produced: float
    # The proof: multipliers on the wrong sign, and on some documents' uses of the keywords.
    price: float
    documents: Array
    multipliers: Array


class ShareCoefficient:
    """A coefficient that is ``weights`` times the documents' shares of one named topic."""

    def __init__(self, measure: Measure, item: int, shares: Array, topics: Array) -> None:
        """It raises ``NoProofError`` for any other kind of measure."""
        if type(measure) is not Coefficients:
            raise NoProofError("it is not a coefficient")
        design = measure.design
        require_understood(design, "regression")
        outcome = [design.sources[source] for source in design.factors[0]]
        named = [name for source in outcome for name in source.named_topics]
        if not (design.linear and [*map(type, outcome)] == [ShareMeasure] and len(named) == 1):
            raise NoProofError("its outcome is not one named share")
        weights = design.influence[item] * design.data[0] * design.root
        self.shares, self.topics, self.name = shares, topics, named[0]
        self.weights = np.bincount(design.rows, weights, len(shares))
        mass = topics[:, self.name.keywords].sum(axis=1)
        uses, by_topic = shares @ mass, shares.sum(axis=0) * mass
        self.uses = uses / (uses.mean() + 1e-300)  # the keywords' probability in each document
        self.produced = float(by_topic[self.name.locate(topics)] / (by_topic.sum() + 1e-300))

    @cached_property
    def least_singular_value(self) -> float:
        """Of the shares. It is zero unless both factors are clearly of rank K."""
        grams = self.shares.T @ self.shares, self.topics @ self.topics.T
        values = [np.linalg.eigvalsh(gram) for gram in grams]
        if any(not each[0] > each[-1] / WORST_CONDITION**2 for each in values):
            return 0.0
        return float(np.sqrt(values[0][0]) / 2)  # halved, to cover its rounding

    def signed_sums(self, sign: int) -> Array:
        """For each topic, its coefficient times the sign, less the margin for rounding."""
        return (sign * self.weights - MARGIN * np.abs(self.weights)) @ self.shares

    def level(self, sign: int, price: float, documents: Array, multipliers: Array) -> float:
        """The level that these multipliers prove, whatever they are."""
        if not (self.least_singular_value > 0 and price >= 0 and self.uses.any()):
            return np.inf
        rows, uses = self.shares[documents], self.uses
        terms = [self.shares.sum(axis=0), -price * self.signed_sums(sign), -multipliers @ rows]
        rounding = 1e-3 * MARGIN * (len(uses) + np.abs(multipliers).sum())
        residual = np.linalg.norm(sum(terms)) + rounding
        total = np.maximum(multipliers, 0) @ uses[documents]
        total += residual * np.linalg.norm(uses) / self.least_singular_value
        return float(total / uses.sum() + MARGIN)
