"""``choose_errors``: the standard errors that fit a design, or a check of those that are stated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, gammaln, logsumexp, pdtrc, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import column, dates, group_codes, in_order
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.estimates import Inference
from topicbounds.statistics.regression.formula import Terms
from topicbounds.statistics.regression.least_squares import Design, Solution, nested, overlap
from topicbounds.statistics.regression.persistence import CLEAR, Persistence, merged, persistence
from topicbounds.statistics.regression.specification import Regression
from topicbounds.statistics.regression.variance import Adjusted, Dependence, Squares, Variance

LEAST_COPIED = 4  # words; people give the same shorter answers without copying
SORTED = 0.95  # the share of a column's steps that go one way, less that of the others
_COMPARED = 200  # documents, under whose shares a text's chance is found
LEAST_CLUSTERS = 10
# A dependence that is not known beforehand must raise the variance so much, and be so significant.
MATERIAL, SIGNIFICANT = 1.15, 0.01
NEGLIGIBLE = 1.02  # a rise in the variance, as from a few copies among thousands
UNEXPECTED = 2 * CLEAR  # the evidence that a file's order needs, since it is seldom that of time
CONTRADICTED = 1.2  # the design's own interval over a stated one's
_Found = dict[tuple[int, int], Persistence]  # by design and combination


@dataclass(frozen=True, eq=False)
class Known:
    """The groupings of a corpus. Without its ``counts``, copies cannot be seen."""

    model: Factorization
    counts: sparse.csr_array | None

    def clusters(self, regression: Regression) -> Iterator[Dependence]:
        metadata = self.model.metadata
        if unit := regression.unit:
            yield self._by((unit,), f"the panel's unit is {unit}")
        used = Terms(regression.formula, metadata).categories()
        joined = {tuple(keys): x for x, keys in self.model.labels.joined_on.items() if x in used}
        for keys, name in joined.items():
            if set(keys) <= set(metadata.columns):
                yield self._by(keys, f"{name} has one value a {' and '.join(keys)}")
        yield from self._sources
        yield from self._copies if regression.aggregate is None else ()

    def periods(self, regression: Regression) -> Dependence | None:
        """Numbered in the order of time."""
        if (name := regression.time_column) is None:
            return self._dated
        times = column(regression.with_period_starts(self.model.metadata), name)
        try:
            codes = group_codes(in_order(times.dropna()).reindex(times.index))[0]
        except InputError:
            if regression.time is None:  # what the documents are aggregated by is not a time
                return None
            raise
        codes = np.where(codes < 0, codes.max() + 1, codes)
        return Dependence(name, codes, f"{name} orders the observations", (name,))

    @cached_property
    def sort_key(self) -> str | None:
        """A measurement by which the rows are sorted, if nothing suggests the order of time.

        They may be sorted within a few groups. Ids, dates, integers and even steps can be time.
        """
        metadata, ids, keys = self.model.metadata, pd.Series(self.model.documents), []
        numbers = metadata.select_dtypes("number").astype(float)
        if any(dates(metadata[x][:20]) is not None for x in metadata if x not in numbers):
            return None
        order = ids.str.extract(r"(\d+)")[0].astype(float).rename(None)
        for values in (order, *(numbers[name] for name in numbers)):
            steps = values.diff().dropna().loc[lambda x: x != 0]
            if len(steps) > 10 and abs(np.sign(steps).mean()) > SORTED:
                even = np.isclose(steps, steps.median(), 0.2, 0).mean() > 0.5
                keys.append(None if even or not (steps % 1).any() else str(values.name))
        return keys[0] if keys and all(keys) else None

    def _by(self, names: tuple[str, ...], reason: str) -> Dependence:
        """A document with a missing value is in a group of its own."""
        codes = [group_codes(column(self.model.metadata, name))[0] for name in names]
        groups = overlap([np.where(x < 0, len(x) + np.arange(len(x)), x) for x in codes])
        return Dependence(" and ".join(names), groups, reason, names)

    @cached_property
    def _sources(self) -> list[Dependence]:
        wholes = pd.Series(self.model.documents).str.extract(r"(?s)^(.+)#\d+$")[0]
        if wholes.isna().any() or wholes.is_unique or wholes.nunique() == 1:
            return []
        reason = f"the documents are pieces of {wholes.nunique():,} texts"
        return [Dependence("source document", pd.factorize(wholes)[0], reason)]

    @cached_property
    def _dated(self) -> Dependence | None:
        ids = pd.Series(self.model.documents)
        if ids[0].isdecimal() or dates(ids[:20]) is None or (parsed := dates(ids)) is None:
            return None
        return Dependence("the ids' dates", group_codes(parsed)[0], "the ids are dates")

    @cached_property
    def _copies(self) -> list[Dependence]:
        if (counts := self.counts) is None:
            return []
        marks = np.random.default_rng(0).integers(2**62, size=counts.shape[1], dtype=np.uint64)
        sums = counts.astype(np.uint64) @ marks
        _, first, codes, sizes = np.unique(sums, True, True, True)
        copied = (sizes > 1) & (counts.sum(axis=1)[first] >= LEAST_COPIED)
        expected = len(codes) * self._chances(counts[first[copied]])
        copied[copied] = pdtrc(sizes[copied] - 2, 3 * expected) < 1 / len(codes)
        if not (repeats := int((sizes[copied] - 1).sum())):
            return []
        codes = overlap([np.where(copied[codes], codes, len(codes) + np.arange(len(codes)))])
        reason = f"{repeats:,} of the {len(codes):,} documents repeat another's counts"
        return [Dependence("copies of a text", codes, reason)]

    def _chances(self, texts: sparse.csr_array) -> Array:
        """That a document of the same length has just these counts, under the topic model."""
        shares = self.model.shares[:: -(-len(self.model.shares) // _COMPARED)]
        used = np.unique(texts.indices)
        logs = texts[:, used] @ np.log(self.model.topics.T[used] @ shares.T + 1e-300)
        repeats = np.add.reduceat(gammaln(texts.data + 1), texts.indptr[:-1])
        orders = gammaln(texts.sum(axis=1) + 1) - repeats
        return np.exp(logsumexp(logs, axis=1) + orders) / len(shares)


@dataclass(frozen=True)
class Errors:
    """The variances of one outcome's usual and corrected estimates, and what is said of them."""

    usual: Variance
    corrected: Variance
    kind: str
    reason: str = ""  # can follow "because"; empty where they were stated
    # By combination, why no error is valid: in two or three words, and in full with the remedy.
    untestable: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    warnings: Sequence[tuple[str, str]] = ()
    columns: Sequence[str] = ()  # of the metadata, that the choice rests on


def choose_errors(
    outcomes: Sequence[Inference], combinations: Array, regression: Regression, known: Known
) -> list[Errors]:
    """``outcomes`` differ in their outcome alone, and ``combinations`` weigh their coefficients.

    Dependence is judged at the reference model, from the residuals and the regressor together.
    """
    chooser = _Chooser([each.design for each in outcomes], combinations, known)
    for grouping in sorted(known.clusters(regression), key=lambda each: each.count):
        chooser.consider_clusters(grouping)
    stated, first = regression.error_kind, outcomes[0]
    if periods := known.periods(regression):
        chooser.consider_time(periods)
    elif not (stated and (stated.columns or stated.lags)):  # those say what the order means
        chooser.consider_order()
    chosen = chooser.choice(float(regression.level))
    if stated is None:
        return chosen
    focus = tuple(np.flatnonzero(combinations[:, 1:].any(axis=0)).tolist())
    variance, change = stated.for_corrected(replace(first, focus=focus))
    warnings = [(fact, change or advice) for fact, advice in first.warnings]
    notes, kind = [change] * bool(change and not warnings), str(stated).replace(" errors", "")
    warnings += chooser.contradictions(variance, chosen)
    return [Errors(first.variance, variance, kind, notes=notes, warnings=warnings)] * len(outcomes)


class _Scores(NamedTuple):
    """One combination in one design."""

    place: tuple[int, int]
    influence: Array
    residuals: Array
    moving: Array | None

    def margin(self, variance: Variance) -> float:
        critical = stdtrit(variance.degrees(self.influence, self.moving), 0.975)
        return critical * variance.error(self.influence, self.residuals, self.moving)


class _Chooser:
    def __init__(self, designs: Sequence[Design], combinations: Array, known: Known) -> None:
        self.designs, self.combinations, self.known = designs, combinations, known
        self._rows, self._root = designs[0].rows, designs[0].root
        self.clusters: list[Dependence] = []
        self.serial: list[Dependence] = []  # by design
        self.untestable: dict[tuple[int, int], tuple[str, str]] = {}
        self.used: list[Dependence] = []
        self.notes: list[str] = []

    def consider_clusters(self, grouping: Dependence) -> None:
        """Coarser ones come first. One that is too coarse serves only if it is seen to matter."""
        own = grouping.among(self._rows)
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
        self.untestable |= dict.fromkeys(lost, ("one cluster", reason))
        self.clusters.append(own)
        self.used.append(grouping)

    def consider_time(self, grouping: Dependence) -> None:
        """Clusters that span the periods, as a panel's do, already allow for serial correlation."""
        periods = merged(self._coarsened(grouping.among(self._rows).codes))
        own = replace(grouping, codes=periods)
        if own.count < LEAST_CLUSTERS or (own.count < len(periods) and self._resting_on_one(own)):
            return self.consider_clusters(grouping)
        found = self._persistence(periods)
        inside = [each for each in self.clusters if nested(each.codes, periods)]
        if len(inside) < len(self.clusters) and not (self._matters(own) or self._is_serial(found)):
            return None
        remedy = "Regress the changes instead, with diff(), or add a lag of the outcome."
        return self._use_serial(own, found, remedy)

    def consider_order(self) -> None:
        """A file that is sorted by the outcome shows a dependence that is not there."""
        design, runs = self.designs[0], np.arange(len(self._rows))
        steps = np.diff(design.data[0])
        if steps.any() and not design.factors[0] and ((steps >= 0).all() or (steps <= 0).all()):
            return
        if self.clusters:
            codes = self.clusters[0].codes
            runs = np.cumsum(np.diff(codes, prepend=codes[0]) != 0)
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
        if not self.clusters and (names := list(self._explaining(periods, found))):
            remedy = (
                f"The column {listing(names, 3)} would explain that as clusters: if it is right, "
                f'state --errors "cluster({names[0]})".'
            )
            self.notes.append(f"Neighbouring rows of the file are alike. {remedy}")
        order = Dependence("the file's order", periods, "neighbouring rows of the file are alike")
        self._use_serial(order, found, remedy)

    def choice(self, level: float) -> list[Errors]:
        design, size = self.designs[0], len(self._rows)
        reason = (
            "The coefficient rests on one document, whose residual is zero, so its error cannot be "
            "estimated. It needs several such documents: merge rare categories, or collect more."
        )
        alone = self._resting_on_one(Dependence("", np.arange(size)))
        self.untestable |= dict.fromkeys(alone, ("one document", reason))
        freedom, chosen = max(size - design.parameters, 1), []
        make = cache(partial(Adjusted, freedom=freedom, level=level, regressors=design.fixed_part))
        why = " and ".join(x.reason for x in self.used) or "a few documents can have great leverage"
        columns = [name for each in self.used for name in each.columns]
        for at in range(len(self.designs)):
            own = make(dependences=(*self.serial[at : at + 1], *self.clusters))
            untestable = {row: x for (place, row), x in self.untestable.items() if place == at}
            chosen.append(Errors(own, own, str(own), why, untestable, self.notes, (), columns))
        return chosen

    def contradictions(self, stated: Variance, chosen: list[Errors]) -> list[tuple[str, str]]:
        """A warning, if the design calls for a clearly wider interval than the stated errors'."""
        if self.untestable:
            fact, _, remedy = self.untestable[min(self.untestable)][1].partition(". ")
            return [(f"The stated errors may not be valid. {fact}.", remedy)]
        ratios = [x.margin(chosen[x.place[0]].usual) / x.margin(stated) for x in self._scores()]
        if not (ratios and (ratio := np.median(ratios)) > CONTRADICTED):
            return []
        fact = f"The design calls for intervals {ratio:.1f} times as wide as stated"
        advice = "Leave the errors unstated, and they are chosen from the design."
        return [(f"{fact}: {chosen[0].reason}.", advice)]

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
        terms = {x.place: Squares(dependence, x.influence, part, x.moving) for x in self._scores(1)}
        rows = [row for (_, row), each in terms.items() if each.rests_on_one]
        return list(product(range(len(self.designs)), rows))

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
                between = np.square(self._means(codes, residuals)) @ np.bincount(codes, root**2)
                chance = chdtrc(dependence.count - 1, between / mean_square)
                if chance < SIGNIFICANT / len(self.designs):
                    return True
        return False

    def _persistence(self, periods: Array) -> _Found:
        return {
            each.place: persistence(periods, each.influence, each.residuals, self._root)
            for each in self._scores()
        }

    def _is_serial(self, found: _Found, least: float = CLEAR) -> bool:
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

    def _means(self, codes: Array, residuals: Array) -> Array:
        return np.bincount(codes, self._root * residuals) / np.bincount(codes, self._root**2)

    def _use_serial(self, grouping: Dependence, found: _Found, remedy: str) -> None:
        made = cache(partial(replace, grouping))  # so that topics that agree share the work
        for at in range(len(self.designs)):
            own = [(x.cosines, round(x.seen, 2)) for place, x in found.items() if place[0] == at]
            cosines, seen = min(own, default=(1, 1.0))
            self.serial.append(made(cosines=cosines, seen=seen))
        reason = (
            f"Both the regressor and the residuals are too persistent along {grouping.name} to "
            f"test: unrelated series of this kind often seem related. {remedy}"
        )
        strong = [place for place, each in found.items() if each.too_strong]
        self.untestable |= dict.fromkeys(strong, ("too persistent", reason))
        self.clusters = [each for each in self.clusters if not nested(each.codes, grouping.codes)]
        self.used.append(grouping)

    def _explaining(self, periods: Array, found: _Found) -> Iterator[str]:
        """The columns whose groups are stretches of the file, within which little is left."""
        table, root = self.known.model.metadata.iloc[self._rows], self._root
        worst = max(found, key=lambda place: found[place].inflation)
        _, influence, residuals, _ = next(x for x in self._scores() if x.place == worst)
        table = table.drop(columns=[x for x in table.select_dtypes(float) if (table[x] % 1).any()])
        sizes = {name: pd.factorize(values)[0] + 1 for name, values in table.items()}
        for name in sorted(sizes, key=lambda name: sizes[name].max()):
            codes = overlap([sizes[name]])
            count, stretches = codes.max() + 1, np.count_nonzero(np.diff(codes)) + 1
            if not (4 <= count <= len(codes) / 2 and stretches <= 1.5 * count):
                continue
            within = residuals - root * self._means(codes, residuals)[codes]
            left = persistence(periods, influence, within, root)
            if left.inflation - 1 < 0.25 * (found[worst].inflation - 1):
                yield str(name)
