"""The fitted curve of a spline: the outcome on a grid, with the other regressors at their means."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.statistics.measure import Measure, TopicWords
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Inference,
    Spline,
    WithErrors,
    plain,
)
from topicbounds.statistics.regression.least_squares import Solution


@stored("curve")
class Curve(WithErrors):
    """The outcome's mean plus ``contrasts @ coefficients``, or an end of its confidence band.

    The regressors come from the metadata alone, so each item is linear in the outcome.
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


def curve_advice(name: str) -> str:
    """For a focus that was not found, and may have been meant for a curve."""
    return (
        " A curve needs a statistic as the outcome, regressors from the metadata alone, and a "
        "spline such as bs(x, df=5) whose column is in no other term."
    ) * plain(name).startswith("curve")


def curves_in_focus(measures: Sequence[Measure], focus: Iterable[str]) -> list[Curve]:
    """The curves that ``focus`` asks for and ``measures`` lack. Only these become rows of a run."""
    wanted, present = set(map(plain, focus)), {each.name for each in measures}
    lacking = (each for each in fitted_curves(measures) if each.name not in present)
    return [each for each in lacking if plain(f"curve({each.column})") in wanted]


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
