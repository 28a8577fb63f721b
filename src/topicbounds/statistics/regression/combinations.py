"""Linear combinations of a regression's coefficients: contrasts and predictions."""

import ast
import re
from itertools import permutations

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.statistics.measure import Gradient
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.estimates import Estimate, plain
from topicbounds.statistics.regression.least_squares import Solution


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
            spellings |= dict.fromkeys(map(":".join, permutations(parts[:4])), item)
            spellings[plain(name)] = item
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
