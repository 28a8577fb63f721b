"""A regression as an audit holds it: with its correction, its errors and what is asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.corrections.coding import Alone, Coding
from topicbounds.corrections.correction import Correction, corrections
from topicbounds.statistics.registry import recast, stored
from topicbounds.statistics.regression.combinations import Combinations
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.variance import Variance

FOCUS, CONTRAST, CONTROL, PREDICTION = "focus", "contrast", "control", "prediction"
JUDGED = (FOCUS, CONTRAST)  # the roles that get a verdict


@stored("target")
@dataclass(frozen=True)
class Target:
    """One number that is asked of a regression: a coefficient, or a combination of them."""

    name: str
    role: str
    weights: tuple[tuple[str, float], ...]  # by coefficient; a prediction adds the outcome's mean
    values: tuple[tuple[str, Any], ...] = ()  # of a prediction's columns
    untestable: tuple[str, ...] = ()  # in brief and in full, where no error is valid


@stored("audited_equation")
class AuditedRegression(Coefficients):
    """With one outcome, as the user wrote it."""

    variance: Variance
    n_documents: int
    correction: str = "none"
    length: int = 1  # the words that the correction needs of a document
    # The regression that is corrected, where that lacks shorter documents, holds a scale fixed or
    # has other errors.
    adjusted: Inference | None = None
    n_topics: int = 0
    targets: tuple[Target, ...] = ()
    errors: str = ""  # their kind, in brief
    errors_reason: str = ""  # a clause on why they were chosen; empty if they were stated
    columns: tuple[str, ...] = ()  # of the metadata, that the errors or predictions use
    frame: int = 0  # its names refer to the reference model (0) or to the consensus (1)
    stands_for: str = ""  # the regression in which it puts a recurring topic
    coding: Coding | None = None  # with it the fit only predicts, and names no topic
    lengths: Array | None = None  # of the documents, where they stand in for the counts

    @property
    def method(self) -> Correction | None:
        return corrections().get(self.correction)

    @property
    def corrected(self) -> "Inference | AuditedRegression":
        """What has the design and the variance of the corrected regression."""
        return self.adjusted or self

    @property
    def needs_jackknife(self) -> bool:
        return bool(self.method and self.method.needs_jackknife(self.corrected.design))

    def weights(self, corrected: bool = False) -> Array:
        """Targets x (1 + regressors): on the outcome's mean, and then on each coefficient."""
        return target_weights(self.targets, self.corrected.items if corrected else self.items)

    @property
    def estimable(self) -> Array:
        """For each target, whether the corrected regression's sample still has its regressors."""
        items = set(self.corrected.items)
        return np.array([items >= dict(each.weights).keys() for each in self.targets])

    @property
    def influences(self) -> Array:
        """Targets x N. Where only the outcome moves, its product with these is the estimates."""
        return self.corrected.design.combined(self.weights(corrected=True))

    def codes_alone(self, target: Target) -> Alone | None:
        if not self.coding or target.role == PREDICTION:
            return None
        return self.coding.alone(dict(target.weights), self.design.rows)

    def measures(self, roles: tuple[str, ...]) -> list[Coefficients | Combinations]:
        """To search the identified set: its coefficients and its combinations in ``roles``."""
        own = recast(self, Coefficients)
        if not (asked := [x for x in self.targets if x.role in set(roles) - {FOCUS, CONTROL}]):
            return [own]
        combined = recast(
            self,
            Combinations,
            name=self.name.replace("coefficient", "combination"),
            items=tuple(each.name for each in asked),
            focus=tuple(range(len(asked))),
            invariant=(),
            weights=target_weights(asked, self.items),
        )
        return [own, combined]


def target_weights(targets: Sequence[Target], items: tuple[str, ...]) -> Array:
    rows = ((each.role == PREDICTION, dict(each.weights)) for each in targets)
    return np.array([[mean, *(own.get(item, 0.0) for item in items)] for mean, own in rows])
