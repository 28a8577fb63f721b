"""Reading a formula: its three parts, its size, and what other programs spell differently."""

import re
from itertools import pairwise
from math import comb
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Factor, Term

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.expressions import Expression
from topicbounds.statistics.language import quote_keywords
from topicbounds.statistics.registry import spellings

INTERCEPT = Term([Factor("1", eval_method="literal")])
MOST_TERMS = 2_000
MOST_PRODUCTS = 200_000  # formulaic forms all a**n products of a power, and then drops the repeats

# Functions of R, fixest, stm and Stata, and how to write them here.
OTHER_FUNCTIONS = {
    "factor": "C({})",
    "ordered": "C({})",
    "relevel": "C({}, contr.treatment(base=LEVEL))",
    "ln": "log({})",
    "log1p": "log(1 + {})",
    "sqrt": "np.sqrt({})",
    "asinh": "np.arcsinh({})",
    "s": "bs({}, df=10)",
    "ns": "cr({}, df=4, constraints='center')",
    "l": "lag({})",
    "f": "lag({}, -1)",
    "lead": "lag({}, -1)",
    "d": "diff({})",
    "std": "scale({})",
}
STATA_PREFIXES = {"i": "C({})", "c": "{}", "l": "lag({})", "f": "lag({}, -1)", "d": "diff({})"}
_OTHER_SYNTAX = {
    r"\bas\.factor\(": "Write C(year) for as.factor(year).",
    r"\bas\.(numeric|integer)\(": "Leave as.numeric() out: a column of numbers is read as such.",
    "#": "Write C(a):x for Stata's i.a#c.x, and C(a) * x for i.a##c.x.",
}
_EXAMPLE = 'Write it like "herfindahl ~ x + z | firm", with awkward column names in backticks.'


def split(text: str) -> tuple[Term, list[Term], list[Term]]:
    """The outcome, the regressors as written, and the fixed effects."""
    if not isinstance(text, str):
        raise InputError(f"A formula is text, not {type(text).__name__}. {_EXAMPLE}")
    try:
        source = quote_keywords(text, within="share")
        _refuse_powers(source)
        _require_few_terms(source)
        formula = Formula(source, _ordering="none")
    except (FormulaicError, SyntaxError, StopIteration) as error:
        cause = str(getattr(error, "msg", error)).partition("\n")[0].rstrip(".")
        advice = next((x for key, x in _OTHER_SYNTAX.items() if re.search(key, text)), _EXAMPLE)
        raise InputError(f"Cannot read the formula {text!r}: {cause}. {advice}") from None
    outcome, right = getattr(formula, "lhs", ()), getattr(formula, "rhs", ())
    parts = right if isinstance(right, tuple) else (right, [])
    if isinstance(outcome, tuple) or len(outcome) != 1 or len(parts) != 2:
        raise InputError(
            f"The formula {text!r} needs one outcome, a ~ and at most one |. {_EXAMPLE} A sum is "
            "written I(share(0) + share(1))."
        )
    for term in (outcome[0], *parts[0], *parts[1]):
        for factor in (x for x in term.factors if x.eval_method is Factor.EvalMethod.PYTHON):
            _refuse_other_functions(Expression(factor.expr))
    return outcome[0], list(parts[0]), [term for term in parts[1] if term != INTERCEPT]


def _refuse_other_functions(code: Expression) -> None:
    for name in sorted(code.functions() - spellings().keys()):
        if ours := OTHER_FUNCTIONS.get(name.lower()):
            example = ours.format(code.columns()[0] if len(code.columns()) == 1 else "x")
            raise InputError(f"Formulas have no function {name!r}. Write {example}.")


def _refuse_powers(text: str) -> None:
    """formulaic reads x^2 as x, without a word."""
    tokens = [token.token for token in tokenize(text)]
    for before, token in pairwise(tokens):
        if token in ("^", "**") and before != ")":
            raise InputError(
                f"In a formula, {before}{token} is not a power. Write I({before}**2) for a "
                "square, and a:b for combined fixed effects."
            )


def _require_few_terms(text: str) -> None:
    """Count the terms from the syntax tree, since expanding them can take hours."""
    nodes: list[Any] = [DefaultFormulaParser().get_ast(text)]
    for node in nodes:  # this list grows, with every node after its parent
        nodes += node.args if isinstance(node, ASTNode) else []
    counts: dict[int, float] = {}
    for node in reversed(nodes):
        counts[id(node)] = _count(node, counts) if isinstance(node, ASTNode) else 1
        if counts[id(node)] > MOST_TERMS:
            raise InputError(
                f"The formula {text!r} expands to too many terms; the limit is {MOST_TERMS:,}. "
                "Write out the interactions that you need."
            )


def _count(node: ASTNode, counts: dict[int, float]) -> float:
    """At least as many as the terms that a node makes."""
    sizes, symbol = [counts[id(each)] for each in node.args], node.operator.symbol
    if symbol == ":":
        return sizes[0] * sizes[1]
    if symbol == "*":
        return sizes[0] * sizes[1] + sum(sizes)
    if symbol in ("**", "^") and (written := str(list(node.args)[1])).isdecimal():
        size, power = int(sizes[0]), int(written)
        if power > MOST_TERMS or size**power > MOST_PRODUCTS:
            return float("inf")
        return sum(comb(size, order) for order in range(1, power + 1))
    return sum(sizes)
