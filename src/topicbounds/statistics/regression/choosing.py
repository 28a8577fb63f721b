"""``choose_errors``: the standard errors that fit a design, where the user states none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.statistics.regression.adjusted import Adjusted, Dependence, Terms
from topicbounds.statistics.regression.fixed_effects import nested, overlap
from topicbounds.statistics.regression.groupings import Grouping, Known
from topicbounds.statistics.regression.least_squares import Design, Solution
from topicbounds.statistics.regression.persistence import CLEAR, Persistence, merged, persistence
from topicbounds.statistics.regression.specification import Regression
from topicbounds.statistics.regression.variance import Variance

LEAST_CLUSTERS = 10
# A dependence that is not known beforehand must raise the variance so much, and be so significant.
MATERIAL, SIGNIFICANT = 1.15, 0.01
NEGLIGIBLE = 1.02  # a rise in the variance, as from a few copies among thousands
UNEXPECTED = 2 * CLEAR  # the evidence that a file's order needs, since it is seldom that of time
CONTRADICTED = 1.2  # the design's own interval over a stated one's


class Untestable(NamedTuple):
    """Why no error is valid: in two or three words, and in full with the remedy."""

    brief: str
    reason: str


@dataclass(frozen=True)
class Choice:
    """For each design a variance, and for each of its combinations whether it can be tested."""

    variances: Sequence[Adjusted]
    untestable: Sequence[Sequence[Untestable | None]]
    reasons: Sequence[str]  # clauses that can follow "because"
    notes: Sequence[str]
    columns: Sequence[str]  # of the metadata, that the choice rests on


def choose_errors(
    designs: Sequence[Design], combinations: Array, regression: Regression, known: Known
) -> Choice:
    """``designs`` differ in their outcome alone, and ``combinations`` weigh their coefficients.

    Dependence is judged at the reference model, from the residuals and the regressor together.
    """
    chooser = _Chooser(designs, combinations, regression, known)
    for grouping in sorted(known.clusters(regression), key=lambda each: each.codes.max()):
        chooser.consider_clusters(grouping)
    stated = regression.error_kind
    if periods := known.periods(regression):
        chooser.consider_time(periods)
    elif not (stated and (stated.columns or stated.lags)):  # those say what the order means
        chooser.consider_order()
    return chooser.choice()


def contradiction(
    stated: Variance, choice: Choice, designs: Sequence[Design], combinations: Array, known: Known
) -> tuple[str, str] | None:
    """A fact and an advice, where the design calls for a clearly wider interval than is stated."""
    advice = "Leave the errors unstated, and they are chosen from the design."
    if found := [each for own in choice.untestable for each in own if each]:
        fact, _, remedy = found[0].reason.partition(". ")
        return f"The stated errors may not be valid. {fact}.", remedy
    ratios = []
    for design, chosen in zip(designs, choice.variances, strict=True):
        solution = Solution(design, known.model.shares, known.model.topics)
        residuals, moving = solution.residual(solution.outcome), solution.moving
        for influence in map(solution.combined, combinations):
            margins = [
                stdtrit(x.degrees(influence, moving), 0.975) * x.error(influence, residuals, moving)
                for x in (chosen, stated)
            ]
            ratios.append(margins[0] / margins[1])
    if not (ratio := float(np.median(ratios))) > CONTRADICTED:
        return None
    why = " and ".join(choice.reasons)
    return f"The design calls for intervals {ratio:.1f} times as wide as stated: {why}.", advice


class _Scores(NamedTuple):
    """One combination in one design."""

    place: tuple[int, int]
    influence: Array
    residuals: Array
    moving: Array | None


@dataclass(eq=False)
class _Chooser:
    designs: Sequence[Design]
    combinations: Array
    regression: Regression
    known: Known
    clusters: list[Dependence] = field(default_factory=list)
    serial: dict[int, Dependence] = field(default_factory=dict)  # by design
    untestable: dict[tuple[int, int], Untestable] = field(default_factory=dict)
    used: list[Grouping] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def consider_clusters(self, grouping: Grouping) -> None:
        """Coarser ones come first. One that is too coarse serves only if it is seen to matter."""
        own = Dependence(name=grouping.name, codes=overlap([grouping.codes[self._rows]]))
        if own.count == len(self._rows) or any(nested(own.codes, x.codes) for x in self.clusters):
            return
        if self._is_negligible(own):
            return
        lost = self._resting_on_one(own)
        if (lost or own.count < LEAST_CLUSTERS) and not self._matters(own):
            self.notes.append(
                f"The grouping by {own.name} is too coarse for clustered errors, with "
                f"{'one group that a coefficient rests on' if lost else f'{own.count} groups'}. "
                "The errors assume that documents in one of them are no more alike than others."
            )
            return
        reason = (
            f"The coefficient rests on one cluster ({grouping.reason}), whose documents are alike, "
            "so its error cannot be estimated. It needs several treated clusters."
        )
        self.untestable |= dict.fromkeys(lost, Untestable("one cluster", reason))
        self.clusters.append(own)
        self.used.append(grouping)

    def consider_time(self, grouping: Grouping) -> None:
        """Clusters that span the periods, as a panel's do, already allow for serial correlation."""
        periods = merged(self._coarsened(overlap([grouping.codes[self._rows]])))
        own = Dependence(name=grouping.name, codes=periods)
        if own.count < LEAST_CLUSTERS or (own.count < len(periods) and self._resting_on_one(own)):
            return self.consider_clusters(grouping)
        found = self._persistence(periods)
        inside = [each for each in self.clusters if nested(each.codes, periods)]
        if len(inside) < len(self.clusters) and not (self._matters(own) or self._is_serial(found)):
            return None
        remedy = "Regress the changes instead, with diff(), or add a lag of the outcome."
        return self._use_serial(grouping, periods, found, remedy)

    def consider_order(self) -> None:
        """A file that is sorted by the outcome shows a dependence that is not there."""
        design, runs = self.designs[0], np.arange(len(self._rows))
        steps = np.diff(design.data[0])
        if steps.any() and not design.factors[0] and ((steps >= 0).all() or (steps <= 0).all()):
            return
        if self.clusters:
            runs = np.cumsum(
                np.diff(self.clusters[0].codes, prepend=self.clusters[0].codes[0]) != 0
            )
        if runs[-1] < 2 * LEAST_CLUSTERS:
            return
        if not self._is_serial(found := self._persistence(periods := merged(runs)), UNEXPECTED):
            return
        if key := self.known.sort_key:
            self.notes.append(
                f"Neighbouring rows are alike because the file is sorted by {key}, which needs no "
                "allowance. If that is also the order of time, give --time."
            )
            return
        remedy = (
            "If the rows are in the order of time, name that column with --time and regress the "
            "changes, with diff(). If they are grouped, cluster the errors by the groups. If they "
            "are independent and merely sorted, state --errors hc1."
        )
        if not self.clusters and (names := list(self._explaining(runs))):
            remedy = (
                f"The column {listing(names, 3)} would explain that as clusters: if it is right, "
                f'state --errors "cluster({names[0]})".'
            )
            self.notes.append(f"Neighbouring rows of the file are alike. {remedy}")
        grouping = Grouping("the file's order", runs, "neighbouring rows of the file are alike")
        self._use_serial(grouping, periods, found, remedy)

    def choice(self) -> Choice:
        design, size = self.designs[0], len(self._rows)
        reason = (
            "The coefficient rests on one document, whose residual is zero, so its error cannot be "
            "estimated. It needs several such documents: merge rare categories, or collect more."
        )
        alone = self._resting_on_one(Dependence(name="", codes=np.arange(size)))
        self.untestable |= dict.fromkeys(alone, Untestable("one document", reason))
        k = len(design.data) - 1 + design.share_controls + bool(design.effects)
        k += sum(int(codes.max()) for codes in design.effects)
        plain = Adjusted(
            robust=True,
            groups=(),
            lags=0,
            scale=1.0,
            freedom=max(size - k, 1),
            level=float(self.regression.level),
            regressors=design.fixed_part,
            dependences=tuple(self.clusters),
        )
        variances = {
            x: replace(plain, dependences=(x, *self.clusters)) for x in self.serial.values()
        }
        places = range(len(self.designs))
        return Choice(
            [variances[self.serial[at]] if self.serial else plain for at in places],
            [
                [self.untestable.get((at, x)) for x in range(len(self.combinations))]
                for at in places
            ],
            [each.reason for each in self.used] or ["a few documents can have great leverage"],
            self.notes,
            [name for each in self.used for name in each.columns],
        )

    @property
    def _rows(self) -> Array:
        return self.designs[0].rows

    @cached_property
    def _root(self) -> Array:
        return self.designs[0].root

    def _scores(self, designs: int | None = None) -> Iterator[_Scores]:
        model = self.known.model
        for at, design in enumerate(self.designs[:designs]):
            solution = Solution(design, model.shares, model.topics)
            residuals = solution.residual(solution.outcome)
            for row, influence in enumerate(map(solution.combined, self.combinations)):
                if np.isfinite(residuals).all() and influence.any():
                    yield _Scores((at, row), influence, residuals, solution.moving)

    def _resting_on_one(self, dependence: Dependence) -> list[tuple[int, int]]:
        part = self.designs[0].fixed_part
        rows = [
            each.place[1]
            for each in self._scores(1)
            if Terms.of(dependence, each.influence, part, each.moving).lost is not None
        ]
        return [(at, row) for at in range(len(self.designs)) for row in rows]

    def _is_negligible(self, dependence: Dependence) -> bool:
        """Whether no likeness within its groups could raise a variance noticeably."""
        return all(
            np.square(np.bincount(dependence.codes, abs(x.influence))).sum()
            < NEGLIGIBLE * (x.influence @ x.influence)
            for x in self._scores(1)
        )

    def _matters(self, dependence: Dependence) -> bool:
        """Whether the residuals are alike within its groups, and that raises a variance."""
        codes, root = dependence.codes, self._root
        for _, influence, residuals, _ in self._scores():
            mean_square = residuals @ residuals / len(root)
            pooled = dependence.pooled_variance(influence, residuals, root, 0)
            if pooled > MATERIAL * mean_square * (influence @ influence):
                squares = np.square(np.bincount(codes, root * residuals)) / np.bincount(
                    codes, root**2
                )
                chance = chdtrc(dependence.count - 1, squares.sum() / mean_square)
                if chance < SIGNIFICANT / len(self.designs):
                    return True
        return False

    def _persistence(self, periods: Array) -> dict[tuple[int, int], Persistence]:
        return {
            each.place: persistence(periods, each.influence, each.residuals, self._root)
            for each in self._scores()
        }

    def _is_serial(self, found: dict[tuple[int, int], Persistence], least: float = CLEAR) -> bool:
        least += 2 * np.log(len(self.designs))
        return any(x.evidence > least and x.inflation > MATERIAL for x in found.values())

    def _coarsened(self, periods: Array) -> Array:
        """Where a cluster is a run of periods, as a month is of days, the runs are the periods."""
        for each in self.clusters:
            if nested(periods, each.codes):
                in_time = each.codes[np.unique(periods, return_index=True)[1]]
                if np.count_nonzero(changes := np.diff(in_time, prepend=in_time[0])) < each.count:
                    return np.cumsum(changes != 0)[periods]
        return periods

    def _use_serial(
        self,
        grouping: Grouping,
        periods: Array,
        found: dict[tuple[int, int], Persistence],
        remedy: str,
    ) -> None:
        made: dict[tuple[int, float], Dependence] = {}  # so that topics that agree share the work
        for at in range(len(self.designs)):
            own = [(x.cosines, round(x.seen, 2)) for place, x in found.items() if place[0] == at]
            cosines, seen = key = min(own, default=(1, 1.0))
            dependence = Dependence(name=grouping.name, codes=periods, cosines=cosines, seen=seen)
            self.serial[at] = made.setdefault(key, dependence)
        reason = (
            f"Both the regressor and the residuals are too persistent along {grouping.name} to "
            f"test: unrelated series of this kind often seem related. {remedy}"
        )
        strong = [place for place, each in found.items() if each.too_strong]
        self.untestable |= dict.fromkeys(strong, Untestable("too persistent", reason))
        self.clusters = [each for each in self.clusters if not nested(each.codes, periods)]
        self.used.append(grouping)

    def _explaining(self, runs: Array) -> Iterator[str]:
        """The columns whose groups are stretches of the file, within which little is left."""
        table, root = self.known.model.metadata.iloc[self._rows], self._root
        found = self._persistence(periods := merged(runs))
        worst = max(found, key=lambda place: found[place].inflation)
        _, influence, residuals, _ = next(x for x in self._scores() if x.place == worst)
        table = table.drop(columns=[x for x in table.select_dtypes(float) if (table[x] % 1).any()])
        sizes = {name: pd.factorize(values)[0] + 1 for name, values in table.items()}
        for name in sorted(sizes, key=lambda name: sizes[name].max()):
            codes = overlap([sizes[name]])
            count, stretches = codes.max() + 1, np.count_nonzero(np.diff(codes)) + 1
            if not (4 <= count <= len(codes) / 2 and stretches <= 1.5 * count):
                continue
            means = np.bincount(codes, root * residuals) / np.bincount(codes, root**2)
            left = persistence(periods, influence, residuals - root * means[codes], root)
            if left.inflation - 1 < 0.25 * (found[worst].inflation - 1):
                yield str(name)
