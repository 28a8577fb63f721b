"""What a correction is. Each is one class in a file of this package, marked ``@correcting``."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.corrections.published import Published
from topicbounds.fit.ensemble import Member
from topicbounds.statistics.regression.least_squares import Design

if TYPE_CHECKING:
    from topicbounds.corrections.regressions import AuditedRegression

_Kind = TypeVar("_Kind", bound=type["Correction"])
_CORRECTIONS: dict[str, "Correction"] = {}


class Case(NamedTuple):
    """A regression at one fit."""

    regression: "AuditedRegression"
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

    def noisy(self, topics: Array) -> Any:
        """``NoisyShares``, or what has the same members."""
        return self.published.unshrunk if self.published else NoisyShares(self.words, topics)


class Correction(ABC):
    name: ClassVar[str]  # as folders store it
    brief: ClassVar[str]  # beside the step "corrected"
    sentence: ClassVar[str]  # follows "Because the prior shrinks short documents most,"
    repeatable: ClassVar[bool] = (
        True  # it draws no random numbers, so verify and simulations run it
    )

    @abstractmethod
    def applies(self, design: Design) -> bool: ...

    @abstractmethod
    def words_needed(self, design: Design, lengths: Array) -> int:
        """Of each document, given the lengths of those that the regression uses."""

    @abstractmethod
    def estimate(self, cases: Sequence[Case], scoring: Scoring) -> list[Array]:
        """For each case, 3 x rows: estimates, their sampling errors, and errors from the topics."""

    def needs_jackknife(self, design: Design) -> bool:
        """Whether a document's own influence on the topics biases the outcome; see ``outcome``."""
        return False

    def outcome(self, case: Case, words: WordCounts, halves: Sequence[Member], seed: int) -> Array:
        """The weighted outcome, from counts that have each half's terms side by side."""
        raise NotImplementedError

    def for_simulation(self, case: Case, real: Scoring, shares: Array) -> "AuditedRegression":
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
        member, by_draw = scoring.member, []
        for at, topics in enumerate(member.draws if len(member.draws) else [member.topics]):
            noisy = scoring.noisy(topics.astype(np.float64))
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


@cache
def corrections() -> Mapping[str, Correction]:
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__, f"{__package__}."):
        importlib.import_module(module.name)
    return _CORRECTIONS


def correction_for(design: Design) -> Correction | None:
    return next((each for each in corrections().values() if each.applies(design)), None)
