"""The fitted curve of a spline: the outcome on a grid, with the other regressors at their means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.statistics.measure import Gradient, Measure, TopicWords
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Estimate,
    Inference,
    Spline,
    plain,
)
from topicbounds.statistics.regression.least_squares import Solution
from topicbounds.statistics.regression.variance import Variance


@stored("curve")
@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Estimate):
    """The outcome's mean plus ``contrasts @ coefficients``, or an end of its confidence band.

    The regressors come from the metadata alone, so each item is linear in the outcome.
    """

    column: str
    grid: Array  # the column's value for each item
    contrasts: Array  # items x regressors: the spline's basis there, less its mean
    variance: Variance | None = None
    side: int = 0  # -1 and 1 for the band's lower and upper ends

    def words(self, topic_words: TopicWords) -> str:
        return f"fitted {self.variable_words(0, topic_words) or 'outcome'} over {self.column}"

    def items_called(self, name: str) -> list[int]:
        wanted = not self.side and plain(name) == plain(f"curve({self.column})")
        return list(range(len(self.items))) if wanted else []

    def values(self, shares: Array, topics: Array) -> Array:
        return self._values(shares, topics, range(len(self.items)))

    def value(self, shares: Array, topics: Array, item: int) -> float:
        return float(self._values(shares, topics, [item])[0])

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        solution, influence = Solution(self.design, shares, topics), self.influence(item)
        if self.variance is None:
            return solution.gradient(influence, 1.0), None
        residuals = solution.residual(solution.outcome)
        factor = (
            self.side * self.variance.critical / (2 * self.variance.error(influence, residuals))
        )
        by_residuals = factor * self.variance.derivatives(influence, residuals)[0]
        return solution.gradient(influence, 1.0, by_residuals), None

    def influence(self, item: int) -> Array:
        """The vector whose product with the outcome, times the root of the weights, is the item."""
        design = self.design
        return self.contrasts[item] @ design.influence + design.root / design.weights.sum()

    def _values(self, shares: Array, topics: Array, items: Iterable[int]) -> Array:
        design, found = self.design, []
        outcome = design.variable(0, design.evaluate(shares, topics))
        residuals = design.partial(outcome) if self.variance else outcome
        for influence in map(self.influence, items):
            found.append(influence @ outcome)
            if self.variance:
                error = self.variance.error(influence, residuals)
                found[-1] += self.side * self.variance.critical * error
        return np.array(found)


def fitted_curves(measures: Sequence[Measure]) -> list[Curve]:
    """For every spline in these regressions, its ``Curve`` and, with errors, the band's ends.

    There is none where a statistic is a regressor, or without an intercept or fixed effects.
    """
    variances = {id(m.design): m.variance for m in measures if isinstance(m, Inference)}
    curves = []
    for each in measures:
        if not (isinstance(each, Coefficients) and each.design.linear and each.design.effects):
            continue
        for spline in each.labels.splines:
            curves.append(curve := _curve(each, spline))
            if variance := variances.get(id(each.design)):
                curves += [
                    replace(
                        curve,
                        name=f"curve_{end}({spline.column})",
                        description=f"{curve.description}, {end} end of its confidence band",
                        quadratic=False,
                        variance=variance,
                        side=side,
                    )
                    for end, side in (("lower", -1), ("upper", 1))
                ]
    return curves


def curve_advice(name: str) -> str:
    """For a focus that was not found, and may have been meant for a curve."""
    return (
        " A curve needs a statistic as the outcome, regressors from the metadata alone, and a "
        "spline such as bs(x, df=5) whose column is in no other term."
    ) * plain(name).startswith("curve")


def curves_in_focus(measures: Sequence[Measure], focus: Iterable[str]) -> list[Curve]:
    """The curves that ``focus`` asks for and ``measures`` lack. Only these become rows of a run."""
    present = {each.column for each in measures if isinstance(each, Curve)}
    wanted = {plain(name) for name in focus} - {plain(f"curve({x})") for x in present}
    if not any(name.startswith("curve(") for name in wanted):
        return []
    return [x for x in fitted_curves(measures) if plain(f"curve({x.column})") in wanted]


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
