"""A formula's terms, split into statistics and the metadata that formulaic turns into columns."""

import ast
import builtins
import re
from difflib import get_close_matches
from typing import NamedTuple

import pandas as pd
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from pandas.api.types import is_datetime64_any_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import backticked, column, no_answer_error, typed
from topicbounds.core.metadata.expressions import (
    MODULES,
    Expression,
    compared_with_text,
    parse,
    unnamed_codes,
)
from topicbounds.statistics.coded import Coded
from topicbounds.statistics.language import build
from topicbounds.statistics.measure import spellings
from topicbounds.statistics.per_document import DocumentStatistic
from topicbounds.statistics.regression.syntax import INTERCEPT, for_stata_prefix, split
from topicbounds.statistics.transforms import Transform, require_periods, shift_in_words

SHIFTS = ("lag", "diff")
SPLINES = ("bs", "cr", "cs", "cc", "poly")
MOST_COLUMNS = 500  # that one term may make
_FUNCTIONS = {*TRANSFORMS, *vars(builtins), *SHIFTS, "i", "c"}
_WORDS = {
    **dict.fromkeys(("I", "C"), "{}"),
    **dict.fromkeys(SPLINES, "spline in {}"),
    "poly": "polynomial in {}",
    "scale": "standardised {}",
    "center": "centred {}",
    "log": "log {}",
}
CODED = r"""coded\((?:`[^`]*`|"[^"]*"|'[^']*'|[^()`"'])*\)"""


class Code(NamedTuple):
    factor: Factor  # in stand-ins
    inputs: dict[str, bool]  # each column or shift, and whether it is taken as categories
    function: str = ""  # the outermost
    words: tuple[str, ...] = ()  # as a paper would write it; i() has a part for each argument


class Shift(NamedTuple):
    of: Code
    periods: int
    difference: bool


class StandIns:
    """A formula's code with a plain stand-in for each column, lag and difference.

    formulaic keeps columns and functions in one namespace, so that a column called ``log``, ``C``
    or ``Intercept`` would hide something of its own; and its ``lag`` knows nothing of time or
    panels.
    """

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # the stand-in of each column and shift
        self.shifts: dict[str, Shift] = {}  # by spelling, each after those that it needs
        self._written: dict[str, str] = {}  # the user's words for each piece of our code

    def lookup(self, name: str) -> Code:
        stand_in = self.names.setdefault(name, f"_v{len(self.names)}_")
        self._written[stand_in] = name
        return Code(Factor(stand_in, eval_method="lookup"), {name: False}, words=(name,))

    def code(self, factor: Factor) -> Code:
        if factor.eval_method is Factor.EvalMethod.LITERAL:
            return Code(factor, {})
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            return self.lookup(factor.expr)
        code = self._code(parse(factor.expr), False)
        self._written[code.factor.expr] = factor.expr
        return code

    def as_written(self, text: str) -> str:
        """A column's name or a message of formulaic's, in the user's words."""
        longest_first = sorted((each for each in self._written if each in text), key=len)[::-1]
        pattern = "|".join(map(re.escape, longest_first))
        return re.sub(pattern, lambda found: self._written[found[0]], text) if pattern else text

    def _code(self, node: ast.expr, categories: bool) -> Code:
        function, inputs = _function(node), dict[str, bool]()
        parts = [node]
        if function == "i" and isinstance(node, ast.Call):
            parts = [*node.args[:2], *(each.value for each in node.keywords if each.arg == "var")]
        words = tuple(map(self._words, parts))
        node = self._replace(node, categories or function == "C", inputs)
        method = "lookup" if isinstance(node, ast.Name) else "python"
        return Code(Factor(ast.unparse(node), eval_method=method), inputs, function, words)

    def _words(self, node: ast.expr) -> str:
        function = _function(node)
        if isinstance(node, ast.Call) and node.args:
            inner = self._words(node.args[0])
            if function in SHIFTS:
                more = [*node.args[1:], *(each.value for each in node.keywords)]
                periods = ast.unparse(more[0]) if more else 1
                return shift_in_words(inner, periods, function == "diff")
            if function in _WORDS:
                compound = isinstance(node.args[0], ast.BinOp) and _WORDS[function] != "{}"
                return _WORDS[function].format(f"({inner})" if compound else inner)
        return _name(node).replace("`", "").replace(" == ", " = ")

    def _replace(self, node: ast.expr, categories: bool, inputs: dict[str, bool]) -> ast.expr:
        function = _function(node)
        if isinstance(node, ast.Attribute) and _name(node.value) in MODULES:
            return ast.Attribute(ast.Name(_name(node.value)), node.attr)
        if isinstance(node, ast.Name) or function in SHIFTS:
            name = self._shift(node, categories) if function else _name(node)
            inputs[name] = inputs.get(name, True) and categories
            return ast.Name(self.lookup(name).factor.expr)
        if isinstance(node, ast.Call) and function:
            self._check(node, function)
            for at, argument in enumerate(node.args):
                as_categories = categories or (function == "i" and at == 0)
                node.args[at] = self._replace(argument, as_categories, inputs)
            for keyword in node.keywords:
                keyword.value = self._replace(keyword.value, categories, inputs)
            return ast.Call(ast.Name(function), node.args, node.keywords)
        match node:
            case ast.BinOp(base, ast.BitXor(), ast.Constant(n) as power) if not isinstance(n, bool):
                ours = ast.unparse(ast.BinOp(base, ast.Pow(), power))
                raise InputError(f"In a formula, ^ is not a power. Write I({ours}).")
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = [self._replace(each, categories, inputs) for each in value]
            elif isinstance(value, ast.AST):
                setattr(node, field, self._replace(value, categories, inputs))  # type: ignore[arg-type]
        return node

    def _shift(self, node: ast.expr, categories: bool) -> str:
        assert isinstance(node, ast.Call)
        name, function = ast.unparse(node), _function(node)
        more = [*node.args[1:], *(each.value for each in node.keywords)]
        if not node.args or len(more) > 1 or any(each.arg != "k" for each in node.keywords):
            raise InputError(f"Write {name} like {function}(x), or {function}(x, 2).")
        try:
            periods = ast.literal_eval(more[0]) if more else 1
        except ValueError:
            periods = ast.unparse(more[0])
        require_periods(periods)
        of = self._code(node.args[0], categories and function == "lag")
        self.shifts[name] = Shift(of, periods, difference=function == "diff")
        return name

    def _check(self, call: ast.Call, function: str) -> None:
        if function not in _FUNCTIONS:
            raise InputError(
                f"Formulas have no function {function!r}. They have log, exp, I, C, i, scale, "
                "center, lag, diff, poly, bs and cr, and NumPy's as np.NAME."
            )
        if function in SPLINES:
            sizes = call.args[1:2] + [x.value for x in call.keywords if x.arg in ("df", "degree")]
            numbers = [each.value for each in sizes if isinstance(each, ast.Constant)]
            if any(isinstance(each, int) and each > MOST_COLUMNS for each in numbers):
                raise InputError(f"{ast.unparse(call)} has over {MOST_COLUMNS} columns. Use fewer.")


class Terms:
    """``outcome ~ regressors | fixed effects``, read against the metadata's column names."""

    def __init__(self, text: str, metadata: pd.DataFrame) -> None:
        self.text, self._columns = text, metadata.columns
        self.outcome, regressors, effects = split(text)
        self.intercept = bool(effects) or INTERCEPT in regressors
        self.effects = [[_effect_column(factor) for factor in term.factors] for term in effects]
        self.regressors = [term for term in regressors if term != INTERCEPT]
        factors = [factor for term in (self.outcome, *self.regressors) for factor in term.factors]
        self.has_shifts = any(_functions_in(factor) & set(SHIFTS) for factor in factors)
        self.statistics = list(dict.fromkeys(f.expr for f in factors if self._is_statistic(f)))
        self._data_factors = [factor for factor in factors if factor.expr not in self.statistics]
        if not self.statistics:
            raise self._nothing_moves()
        self.stand_ins = StandIns()
        # A statistic enters as a column of ones, so its interactions are coded as any number's.
        self.codes = {spelling: self.stand_ins.lookup(spelling) for spelling in self.statistics}
        self.codes |= {factor.expr: self.stand_ins.code(factor) for factor in self._data_factors}
        self.inputs = _merged([self.codes[factor.expr].inputs for factor in self._data_factors])
        # The outcome's statistics that are of `shares`, and so ask for a regression a topic.
        self.each_topic = [f.expr for f in self.outcome.factors if self._is_of_shares(f)]
        self.all_shares = self._take_out_shares()  # as controls

    def categories(self) -> dict[str, bool]:
        """Each metadata column in use, and whether it is only ever taken as categories."""
        shifts = self.stand_ins.shifts
        used = _merged([self.inputs, *(shift.of.inputs for shift in shifts.values())])
        return {name: flag for name, flag in used.items() if name not in shifts}

    def columns(self, metadata: pd.DataFrame, chosen: Array) -> dict[str, pd.Series]:
        """The metadata that the outcome and regressors use. What is inside C() stays as it is."""
        categories = self.categories()
        table = {name: _column(metadata, name) for name in categories}
        for name in (factor.expr for factor in self._data_factors if factor.expr in table):
            if is_datetime64_any_dtype(table[name]):
                raise InputError(
                    f"The column {name!r} holds dates. Add a column of numbers for a trend, or "
                    f"write | {backticked(name)} for fixed effects."
                )
        table |= {name: typed(table[name]) for name, raw in categories.items() if not raw}
        for factor in self._data_factors:
            if factor.eval_method is Factor.EvalMethod.PYTHON:
                table |= compared_with_text(table, Expression(factor.expr))
        for name in (name for name, raw in categories.items() if not raw):
            self._refuse_codes(table[name], chosen)
        return table

    def _refuse_codes(self, values: pd.Series, chosen: Array) -> None:
        """A code for no answer must not enter as a number. A lag reaches past the rows that the
        filter has ``chosen``."""
        lagged = any(values.name in each.of.inputs for each in self.stand_ins.shifts.values())
        name, used = backticked(values.name), chosen | lagged
        if f"I({name})" not in self.text and (codes := unnamed_codes(values, used, self.text)):
            other = "" if lagged else ', or use the filter "{}"'
            remedy = f"{other}. If it is a true value, write I({name}) for {name}."
            raise no_answer_error(values[used], codes, remedy)

    def _take_out_shares(self) -> bool:
        found = [str(t) for t in self.regressors if any(map(self._is_of_shares, t.factors))]
        if found and (self.each_topic or found != ["shares"]):
            raise InputError(
                f"In {self.text!r}, `shares` can only be the outcome or stand alone among the "
                "regressors. For anything else, name one topic: share(KEYWORD)."
            )
        if found:
            self.statistics.remove("shares")
            self.regressors = [term for term in self.regressors if str(term) != "shares"]
        return bool(found)

    def _is_of_shares(self, factor: Factor) -> bool:
        if factor.expr not in self.statistics or "shares" not in _columns_in(factor):
            return False
        return not _functions_in(factor) & _statistic_names()  # share(shares) has a keyword

    def _is_statistic(self, factor: Factor) -> bool:
        if _functions_in(factor) & _statistic_names():
            return True
        for name in (name for name in _columns_in(factor) if name in _bare_names()):
            if name not in self._columns:
                return True
            if re.search(rf"(?<![\w`'\"]){name}(?![\w`'\"(])", self.text):
                statistic = "rename the column" if name == "shares" else f"write {name}()"
                raise InputError(
                    f"{name!r} is both a statistic and a metadata column. Write `{name}` in "
                    f"backticks for the column, or {statistic} for the statistic."
                )
        return False

    def _nothing_moves(self) -> InputError:
        used = (name for factor in self._data_factors for name in _columns_in(factor))
        unknown = [name.lower() for name in used if name not in self._columns]
        close = [match for name in unknown for match in get_close_matches(name, _bare_names(), 1)]
        return InputError(
            f"Nothing in {self.text!r} comes from the topic model. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + "Put a statistic on either side, such as herfindahl, entropy or share(KEYWORD)."
        )


def coded_in(formula: str) -> list[tuple[str, ...]]:
    """For each ``coded()`` in a formula its columns, with that of the codes first."""
    outcome, regressors, _ = split(formula)
    factors = (factor for term in (outcome, *regressors) for factor in term.factors)
    spelt = (re.search(CODED, x.expr) for x in factors if "coded" in _functions_in(x))
    advice = "Write it like coded(health), with an awkward column name in backticks."
    return [build(each[0], {"coded": Coded}, advice).columns for each in spelt if each]


def _function(node: ast.expr) -> str:
    named = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return _name(node.func) if named else ""  # type: ignore[attr-defined]


def _name(node: ast.expr) -> str:
    return ast.unparse(node).strip("`")


def _merged(inputs: list[dict[str, bool]]) -> dict[str, bool]:
    as_numbers = {name for each in inputs for name, categories in each.items() if not categories}
    return {name: name not in as_numbers for each in inputs for name in each}


def _column(metadata: pd.DataFrame, name: str) -> pd.Series:
    prefixed = name not in metadata and name.partition(".")[2] in metadata
    if prefixed and (ours := for_stata_prefix(name)):
        raise InputError(f"{name} is Stata's spelling. Write {ours} for {name}.")
    return column(metadata, name)


def _statistic_names() -> set[str]:
    """The functions that come from the topic model, whatever their arguments."""
    own = {name: each for name, each in spellings().items() if issubclass(each, DocumentStatistic)}
    return {name for name, each in own.items() if not issubclass(each, Transform)}


def _bare_names() -> list[str]:
    return [*(name for name, each in spellings().items() if each.bare), "shares"]


def _functions_in(factor: Factor) -> set[str]:
    is_code = factor.eval_method is Factor.EvalMethod.PYTHON
    return Expression(factor.expr).functions() if is_code else set()


def _columns_in(factor: Factor) -> list[str]:
    if factor.eval_method is Factor.EvalMethod.PYTHON:
        return Expression(factor.expr).columns()
    return [factor.expr] if factor.eval_method is Factor.EvalMethod.LOOKUP else []


def _effect_column(factor: Factor) -> str:
    names = _columns_in(factor)
    if len(names) != 1 or factor.expr.replace("`", "") not in (names[0], f"C({names[0]})"):
        raise InputError(f"A fixed effect is a metadata column or a:b, not {factor.expr!r}.")
    return names[0]
