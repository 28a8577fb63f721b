"""Linear combinations of a regression's coefficients: contrasts and predictions."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import dates
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import Gradient, stored
from topicbounds.statistics.regression.estimates import Coefficients, Estimate, plain
from topicbounds.statistics.regression.least_squares import Solution
from topicbounds.statistics.regression.specification import Observations, Regression
from topicbounds.statistics.regression.variables import GRID_POINTS, Variables

MOST_VALUES, MOST_POINTS = 10, 250
SECOND_GRID = 5  # the points of a second column with many values, each of which is a line
Pairs = tuple[tuple[str, Any], ...]


@stored("combinations")
class Combinations(Estimate):
    weights: Array  # for each item, on the outcome's mean and then on each coefficient

    def values(self, shares: Array, topics: Array) -> Array:
        solution = Solution(self.design, shares, topics)
        return self.weights @ np.append(solution.mean, solution.coefficients())

    def gradient(self, shares: Array, topics: Array, item: int) -> Gradient:
        solution, weights = Solution(self.design, shares, topics), self.weights[item]
        of_slopes = solution.combined(np.append(0, weights[1:]))
        return solution.gradient(of_slopes, 1.0, by_mean=weights[0]), None

    def influence(self, item: int) -> Array:
        """Where only the outcome moves, the vector whose product with it is the item."""
        return self.design.combined(self.weights[item])


def contrast_weights(expression: str, coefficients: Estimate) -> dict[str, float] | None:
    """The weight on each coefficient in, say, ``x + 2 * x:z``; None if it names another."""
    spellings: dict[str, str] = {}
    items, terms = coefficients.items, coefficients.labels.terms
    for item, term in zip(items, terms, strict=True):
        names = [term, re.sub(r"\bC\(([^(),]*)\)", r"\1", term)] * (terms.count(term) == 1)
        for name in (*names, item.replace("[T.", "["), item):
            parts = plain(name).split(":")
            orders = permutations(parts) if len(parts) <= 4 else [tuple(parts)]
            spellings |= dict.fromkeys(map(":".join, orders), item)
    known = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    source = re.sub(
        rf"(?<![\w:.\[])(?:{known})(?![\w:.\[(])",
        lambda found: f"_{items.index(spellings[found[0]])}",
        plain(expression),
    )
    if re.search(r"[^-+*/()\d._]", re.sub(r"(?<=\d)e(?=[-+]?\d)", "", source)):
        return None
    try:
        weights = _linear(ast.parse(source, mode="eval").body, len(items))
    except (SyntaxError, ValueError, ZeroDivisionError, IndexError):
        weights = np.ones(1)
    if weights[0] or not weights.any() or not np.isfinite(weights).all():
        raise InputError(
            f"The contrast {expression!r} must be a sum of coefficients, each times a number, as "
            f'in "x + 2 * x:z". The coefficients are {listing(items, 20)}.',
            see="--contrast",
        )
    return {item: float(x) for item, x in zip(items, weights[1:], strict=True) if x}


def _linear(node: ast.expr, size: int) -> Array:
    """A constant, and then the weight on each coefficient."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return np.eye(1, 1 + size)[0] * value
        case ast.Name(id=name):
            return np.eye(1, 1 + size, 1 + int(name[1:]))[0]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _linear(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=operator, right=right):
            first, second = _linear(left, size), _linear(right, size)
            if isinstance(operator, ast.Add | ast.Sub):
                return first + second * (1 if isinstance(operator, ast.Add) else -1)
            if isinstance(operator, ast.Mult) and not first[1:].any():
                return first[0] * second
            if isinstance(operator, ast.Mult | ast.Div) and not second[1:].any():
                return first * float(second[0]) ** (1 if isinstance(operator, ast.Mult) else -1)
    raise ValueError


def predictions(
    regression: Regression, coefficients: Coefficients, model: Factorization, columns: Sequence[str]
) -> Iterator[tuple[Pairs, Pairs]]:
    """At each point, the columns' values, and the weights that move the outcome's mean there.

    There are none unless every column is a regressor whose effect the coefficients hold in full.
    """
    if not columns:
        return
    design, observed = coefficients.design, Observations(regression, model)
    terms = observed.terms
    factors = (factor for term in terms.regressors for factor in term.factors)
    used = {name for factor in factors for name in terms.codes[factor.expr].inputs}
    used -= {name for names in terms.effects for name in names}
    used -= {name for shift in terms.stand_ins.shifts.values() for name in shift.of.inputs}
    if not set(columns) <= used:
        return
    table = observed.table[np.isin(observed.panel.documents, design.rows)]
    variables, grids = Variables(terms, table, design.effects), list[list[Any]]()
    for name in columns:
        size = SECOND_GRID if any(len(each) > MOST_VALUES for each in grids) else GRID_POINTS
        grids.append(_grid(table[name], variables.coded(name), terms.inputs[name], size))
    if np.prod([len(each) for each in grids]) > MOST_POINTS:
        raise InputError(f"There would be over {MOST_POINTS} predictions. Take coarser columns.")
    values, weights = design.evaluate(model.shares, model.topics), design.weights
    moving = [np.prod([values[at] for at in each], axis=0) for each in design.factors[1:]]
    for point in product(*grids):
        shown, coded = zip(*point, strict=True)
        changed = variables.with_values(dict(zip(columns, coded, strict=True)))
        gaps = zip(changed - design.data[1:], moving, strict=True)
        moves = (float((gap * statistic) @ weights / weights.sum()) for gap, statistic in gaps)
        on_items = tuple(zip(coefficients.items, moves, strict=True))
        yield tuple(zip(columns, shown, strict=True)), on_items


def _grid(
    written: pd.Series, coded: pd.Series, categories: bool, size: int
) -> list[tuple[Any, Any]]:
    """Each point as it is shown, and as the formula takes it."""
    order = coded.reset_index(drop=True).drop_duplicates().sort_values().index
    if len(order) <= MOST_VALUES or categories or not is_numeric_dtype(coded):
        return [(_shown(written.iloc[at]), coded.iloc[at]) for at in order]
    grid = np.linspace(coded.min(), coded.max(), size)
    if is_numeric_dtype(written) or (days := dates(written)) is None:
        return [(float(f"{each:.10g}"), each) for each in grid]
    shown = pd.date_range(days.min(), days.max(), size).strftime("%Y-%m-%d")
    return list(zip(shown, grid, strict=True))


def _shown(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | float):
        return int(value) if value == int(value) else value
    return str(value)
