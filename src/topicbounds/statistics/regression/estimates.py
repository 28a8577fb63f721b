"""What a regression reports (coefficients, t, limits, R squared and curves), and its focus."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import TypeVar

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.statistics.measure import Gradient, Measure, TopicWords, stored
from topicbounds.statistics.regression.least_squares import Design, Solution
from topicbounds.statistics.regression.variance import Variance

TIMES = " \N{MULTIPLICATION SIGN} "
_Kind = TypeVar("_Kind", bound=Measure)


@stored("spline")
@dataclass(frozen=True)
class Spline:
    """What a spline's curve is drawn from."""

    column: str
    first: int  # its first coefficient
    grid: tuple[float, ...]
    basis: tuple[tuple[float, ...], ...]  # a row for each point of the grid
    family: str = "spline"  # or "polynomial"


@stored("dummies")
@dataclass(frozen=True)
class Dummies:
    """The consecutive coefficients of a term with one set of levels, such as an event study's."""

    column: str
    first: int
    levels: tuple[str, ...]
    bases: tuple[str, ...]  # the sample's other levels


@stored("regression_labels")
@dataclass(frozen=True, kw_only=True)
class RegressionLabels:
    """What a table or a paragraph calls the parts of a regression."""

    formula: str
    outcome: str
    terms: tuple[str, ...]  # for each coefficient, the term of the formula that it belongs to
    effects: tuple[str, ...] = ()  # the fixed effects, such as "firm" or "industry:year"
    errors: str = ""  # such as "Clustered errors by firm"
    weights: str = ""
    where: str = ""
    aggregate: str = ""  # what an observation is, where it is not a document
    splines: tuple[Spline, ...] = ()
    dummies: tuple[Dummies, ...] = ()
    # For the outcome and each regressor, its factors from the metadata, such as "party = Labour".
    titles: tuple[tuple[str, ...], ...] = ()
    clusters: tuple[str, ...] = ()  # the columns of the errors' clusters or periods


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(Measure):
    design: Design
    labels: RegressionLabels = RegressionLabels(formula="", outcome="", terms=())

    def variable_words(self, at: int, topic_words: TopicWords) -> str:
        """For the outcome (0) or a regressor (from 1)."""
        statistics = (self.design.sources[x].words(topic_words) for x in self.design.factors[at])
        return TIMES.join([*statistics, *self.labels.titles[at]])

    def items_called(self, name: str) -> list[int]:
        """The regressor of that name, or else the columns of that term, such as its dummies."""
        wanted = plain(name)
        if exact := [at for at, item in enumerate(self.items) if plain(item) == wanted]:
            return exact
        terms = self.labels.terms
        return [at for at, term in enumerate(terms) if plain(term) in (wanted, f"C({wanted})")]


def plain(name: str) -> str:
    """A name without the quotes and spaces that differ between two ways of typing it."""
    return re.sub(r"""[\s`'"]""", "", str(name))


@stored("coefficients")
class Coefficients(Estimate):
    def values(self, shares: Array, topics: Array) -> Array:
        return Solution(self.design, shares, topics).coefficients()

    def value(self, shares: Array, topics: Array, item: int) -> float:
        solution = Solution(self.design, shares, topics)
        return float(solution.influence(item) @ solution.outcome)

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        design = self.design
        if design.linear and len(design.sources) == 1:  # the usual case needs no solution
            weights = np.zeros(len(shares))
            weights[design.rows] = design.influence[item] * design.data[0] * design.root
            return design.sources[0].pullback(shares, topics, weights), None
        solution = Solution(design, shares, topics)
        return solution.gradient(solution.influence(item), 1.0), None

    def rounding(self, shares: Array, topics: Array) -> Array:
        return Solution(self.design, shares, topics).rounding()


@dataclass(frozen=True, eq=False, kw_only=True)
class WithErrors(Estimate):
    """Numbers that are linear in the outcome or, given a ``variance``, their t or limits."""

    variance: Variance | None = None
    side: int = 0  # 0 for t; -1 and 1 for the confidence interval's lower and upper ends

    def values(self, shares: Array, topics: Array) -> Array:
        return np.array(self._values(shares, topics, range(len(self.items))))

    def value(self, shares: Array, topics: Array, item: int) -> float:
        return float(self._values(shares, topics, [item])[0])

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        solution = Solution(self.design, shares, topics)
        centre, influence = self._centre(solution, item)
        if self.variance is None:
            return solution.gradient(influence, 1.0), None
        residuals = solution.residual(solution.outcome)
        error = self.variance.error(influence, residuals, solution.moving)
        if self.side:
            by_centre, by_error = 1.0, self.side * self.variance.critical
        else:
            by_centre, by_error = 1 / error, -centre / error**2
        by_variance = by_error / (2 * error)
        derivatives = self.variance.derivatives(influence, residuals, solution.moving)
        chained = [by_variance * each for each in derivatives if each is not None]
        return solution.gradient(influence, by_centre, *chained), None

    def _centre(self, solution: Solution, item: int) -> tuple[float, Array]:
        """The number itself, and its influence."""
        influence = solution.influence(item)
        return float(influence @ solution.outcome), influence

    def _values(self, shares: Array, topics: Array, items: Iterable[int]) -> list[float]:
        solution = Solution(self.design, shares, topics)
        centres = (self._centre(solution, item) for item in items)
        if (variance := self.variance) is None:
            return [centre for centre, _ in centres]
        residuals, margin = solution.residual(solution.outcome), self.side * variance.critical
        pairs = ((x, variance.error(row, residuals, solution.moving)) for x, row in centres)
        return [centre + margin * error if self.side else centre / error for centre, error in pairs]


@stored("inference")
class Inference(WithErrors):
    variance: Variance = field()

    def rounding(self, shares: Array, topics: Array) -> Array:
        """Where the standard error is itself rounding, no value of t means anything."""
        solution = Solution(self.design, shares, topics)
        sizes = solution.rounding()
        if self.side:
            return (1 + self.variance.critical) * sizes
        residuals = solution.residual(solution.outcome)
        influences = map(solution.influence, range(len(self.items)))
        errors = np.abs([self.variance.of(x, residuals, solution.moving) for x in influences])
        return np.divide(sizes, np.sqrt(errors), np.full(len(sizes), np.inf), where=errors != 0)


@stored("r_squared")
class RSquared(Estimate):
    """For an outcome from the metadata, about its weighted mean; fixed effects count as fit."""

    def words(self, topic_words: TopicWords) -> str:
        return "R squared"

    def items_called(self, name: str) -> list[int]:
        return [0] if plain(name) in self.items else []

    @cached_property
    def _total(self) -> float:
        outcome, weights = self.design.data[0], self.design.weights
        return float(weights @ (outcome - np.average(outcome, weights=weights)) ** 2)

    def values(self, shares: Array, topics: Array) -> Array:
        solution = Solution(self.design, shares, topics)
        residuals = solution.residual(solution.outcome)
        return np.array([1 - residuals @ residuals / self._total])

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        solution = Solution(self.design, shares, topics)
        residuals = solution.residual(solution.outcome)
        return solution.gradient(np.zeros(len(residuals)), 0.0, -2 / self._total * residuals), None


@stored("curve")
class Curve(WithErrors):
    """A spline's fitted outcome, with other regressors at their means, or an end of its band.

    That is the outcome's mean plus ``contrasts @ coefficients``, which is linear in the outcome.
    """

    column: str
    grid: Array  # the column's value for each item
    contrasts: Array  # items x regressors: the spline's basis there, less its mean

    def words(self, topic_words: TopicWords) -> str:
        return f"fitted {self.variable_words(0, topic_words) or 'outcome'} over {self.column}"

    def items_called(self, name: str) -> list[int]:
        wanted = not self.side and plain(name) == plain(f"curve({self.column})")
        return list(range(len(self.items))) if wanted else []

    def influence(self, item: int) -> Array:
        """The vector whose product with the outcome, times the root of the weights, is the item."""
        return self.contrasts[item] @ self.design.influence + self.design.averaging

    def _centre(self, solution: Solution, item: int) -> tuple[float, Array]:
        influence = self.influence(item)
        return solution.origin + float(influence @ solution.outcome), influence


def fitted_curves(measures: Sequence[Measure]) -> list[Curve]:
    """For every spline in these regressions, its ``Curve`` and, with errors, the band's ends.

    There is none where a statistic is a regressor, or without an intercept or fixed effects.
    """
    variances = {m.design: m.variance for m in measures if isinstance(m, Inference)}
    curves = []
    for each in measures:
        if not (isinstance(each, Coefficients) and each.design.linear and each.design.effects):
            continue
        for spline in each.labels.splines:
            curves.append(curve := _curve(each, spline))
            variance = variances.get(each.design)
            for end, side in (("lower", -1), ("upper", 1)) if variance else ():
                name = f"curve_{end}({spline.column})"
                said = f"{curve.description}, {end} end of its confidence band"
                band = replace(curve, name=name, description=said, quadratic=False)
                curves.append(replace(band, variance=variance, side=side))
    return curves


def _curve(coefficients: Coefficients, spline: Spline) -> Curve:
    design, basis = coefficients.design, np.array(spline.basis)
    own = slice(spline.first, spline.first + basis.shape[1])
    contrasts = np.zeros((len(basis), len(coefficients.items)))
    contrasts[:, own] = basis - np.average(design.data[1:][own], axis=1, weights=design.weights)
    return Curve(
        name=f"curve({spline.column})",
        items=_distinct_labels(spline.grid),
        description=f"Fitted curve over {spline.column} of {coefficients.description}",
        quadratic=coefficients.quadratic,
        named_topics=coefficients.named_topics,
        topic=coefficients.topic,
        design=design,
        labels=coefficients.labels,
        column=spline.column,
        grid=np.array(spline.grid),
        contrasts=contrasts,
    )


def _distinct_labels(grid: Sequence[float]) -> tuple[str, ...]:
    spelt = (tuple(f"{value:.{digits}g}" for value in grid) for digits in range(6, 18))
    return next(labels for labels in spelt if len(set(labels)) == len(grid))


def with_curves(measures: Sequence[_Kind], focus: Sequence[str]) -> list[_Kind | Curve]:
    """The measures, and the curves that ``focus`` asks for. Only those become rows of a run."""
    wanted, present = set(map(plain, focus)), {each.name for each in measures}
    lacking = (each for each in fitted_curves(measures) if each.name not in present)
    return [*measures, *(each for each in lacking if plain(f"curve({each.column})") in wanted)]


def focused(measures: Sequence[_Kind], focus: Sequence[str], within: str = "") -> list[_Kind]:
    """With just these in focus. Each is a regressor, or else a statistic or one of its items."""
    chosen: list[set[int]] = [set() for _ in measures]
    for name in map(str, focus):
        found = [m.items_called(name) if isinstance(m, Estimate) else [] for m in measures]
        if not any(found):
            found = [_items_named(name, measure) for measure in measures]
        if not any(found):
            regressors = [item for m in measures if isinstance(m, Estimate) for item in m.items]
            choices = dict.fromkeys([*regressors, *(measure.name for measure in measures)])
            hint = "".join(f" Did you mean {x!r}?" for x in get_close_matches(name, regressors, 1))
            if plain(name).startswith("curve"):
                hint = (
                    " A curve needs a statistic as the outcome, regressors from the metadata "
                    "alone, and a spline such as bs(x, df=5) whose column is in no other term."
                )
            raise InputError(
                f"There is nothing called {name!r} to focus on{within}.{hint} Choose from "
                f"{listing(choices, 30)}, 'all', or one item, such as "
                f"'{measures[-1].key}:{measures[-1].items[0]}'."
            )
        for items, more in zip(chosen, found, strict=True):
            items.update(more)
    return [replace(m, focus=tuple(sorted(x))) for m, x in zip(measures, chosen, strict=True)]


def _items_named(name: str, measure: Measure) -> list[int]:
    """All of a measure's items, or the one in ``statistic:item``. Either part may hold a colon."""
    own = plain(measure.name), plain(measure.key)
    if name == "all" or plain(name) in own:
        return list(range(len(measure.items)))
    for colon in (at for at, character in enumerate(name) if character == ":"):
        if plain(name[:colon]) in own and name[colon + 1 :] in measure.items:
            return [measure.items.index(name[colon + 1 :])]
    return []
