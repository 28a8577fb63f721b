"""A regression as an audit holds it, and what a correction of it must provide.

Each correction is one class in a file of this package, marked ``@correcting``.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.corrections.published import Published
from topicbounds.fit.ensemble import Member
from topicbounds.statistics.measure import import_modules, recast, stored
from topicbounds.statistics.regression.combinations import Combinations
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.variance import Variance

if TYPE_CHECKING:
    from topicbounds.corrections.coding import Alone, Coding

FOCUS, CONTRAST, CONTROL, PREDICTION = "focus", "contrast", "control", "prediction"
JUDGED = (FOCUS, CONTRAST)  # the roles that get a verdict
_Kind = TypeVar("_Kind", bound=type["Correction"])
_CORRECTIONS: dict[str, "Correction"] = {}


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
    coding: "Coding | None" = None  # with it the fit only predicts, and names no topic
    lengths: Array | None = None  # of the documents, where they stand in for the counts

    @property
    def method(self) -> "Correction | None":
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

    def codes_alone(self, target: Target) -> "Alone | None":
        return self.coding.alone(target, self.design.rows) if self.coding else None

    def key_of(self, target: Target) -> str:
        """Of the one among ``measures`` that has this target."""
        combined = target.role in (CONTRAST, PREDICTION)
        return self.key.replace("coefficient", "combination") if combined else self.key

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


class Case(NamedTuple):
    """A regression at one fit."""

    regression: AuditedRegression
    names: Array  # K x V, in which its keywords find their topics' partners
    overfitting: Array | float = 0.0  # what to take from the weighted outcome


@dataclass(frozen=True, eq=False)
class Scoring:
    """Counts and a fit. Without ``errors``, only the estimates are wanted."""

    words: WordCounts
    member: Member
    seed: int
    errors: bool = True
    published: Published | None = None  # where there are no counts


class Correction(ABC):
    name: ClassVar[str]  # as folders store it
    brief: ClassVar[str]  # beside the step "corrected"
    sentence: ClassVar[str]  # follows "Because the prior shrinks short documents most,"
    repeatable: ClassVar[bool] = True  # with no random numbers, so verify and simulations run it

    @abstractmethod
    def applies(self, design: Design) -> bool: ...

    def words_needed(self, design: Design, lengths: Array) -> int:
        """Of each document, given the lengths of those that the regression uses."""
        return 2  # with fewer, its noise is unknown

    @abstractmethod
    def estimate(self, cases: Sequence[Case], scoring: Scoring) -> list[Array]:
        """For each case, 3 x rows: estimates, their sampling errors, and errors from the topics."""

    def needs_jackknife(self, design: Design) -> bool:
        """Whether a document's own influence on the topics biases the outcome; see ``outcome``."""
        return False

    def outcome(self, case: Case, doubled: Scoring) -> Array:
        """The weighted outcome, from counts and topics that have two halves' terms side by side."""
        raise NotImplementedError

    def for_simulation(self, case: Case, real: Scoring, shares: Array) -> AuditedRegression:
        """The regression to run on a corpus drawn from these true ``shares``."""
        return case.regression


class OfNoisyShares(Correction):
    """A correction that needs only the unbiased shares and their noise."""

    @abstractmethod
    def at(self, case: Case, noisy: NoisyShares, errors: bool) -> tuple[Array, Array]:
        """The rows' estimates and, if ``errors`` are wanted, their variances."""

    def estimate(self, cases: Sequence[Case], scoring: Scoring) -> list[Array]:
        """The mean over the fit's draws of the topics, as in Rubin's (1987) multiple imputation.

        Mean topics are blurred, which would exaggerate differences between shares.
        """
        member, published, by_draw = scoring.member, scoring.published, []
        for at, topics in enumerate(member.draws if len(member.draws) else [member.topics]):
            noisy: Any = published and published.unshrunk  # which has the same members
            noisy = noisy or NoisyShares(scoring.words, topics.astype(np.float64))
            by_draw.append([self.at(each, noisy, scoring.errors and not at) for each in cases])
            del noisy  # so that two draws' shares are never held at once
        found = []
        for own in zip(*by_draw, strict=True):
            estimates, variances = np.array([each for each, _ in own]), own[0][1]
            errors = np.sqrt(np.where(variances > 0, variances, np.nan))  # two-way can be negative
            mean = np.where(np.isnan(errors) & scoring.errors, np.nan, estimates.mean(axis=0))
            found.append(np.array([mean, errors, estimates.std(axis=0)]))
        return found


def correcting(kind: _Kind) -> _Kind:
    _CORRECTIONS[kind.name] = kind()
    return kind


def corrections() -> Mapping[str, Correction]:
    import_modules(__package__)
    return _CORRECTIONS
