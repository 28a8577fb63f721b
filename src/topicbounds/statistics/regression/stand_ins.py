"""A formula's code with a plain stand-in for each column, lag and difference.

formulaic keeps columns and functions in one namespace, so that a column called ``log``, ``C`` or
``Intercept`` would hide something of its own; and its ``lag`` knows nothing of time or panels.
"""

import ast
import builtins
import re
from typing import NamedTuple

from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from topicbounds.core.errors import InputError
from topicbounds.statistics.transforms import require_periods, shift_in_words

SHIFTS = ("lag", "diff")
SPLINES = ("bs", "cr", "cs", "cc", "poly")
MOST_COLUMNS = 500  # that one term may make
_FUNCTIONS = {*TRANSFORMS, *vars(builtins), *SHIFTS, "i", "c"}
_MODULES = ("np", "contr")
_WORDS = {
    **dict.fromkeys(("I", "C"), "{}"),
    **dict.fromkeys(SPLINES, "spline in {}"),
    "poly": "polynomial in {}",
    "scale": "standardised {}",
    "center": "centred {}",
    "log": "log {}",
}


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
    """Without a time column, ``lag`` is left to formulaic, which takes the rows as they come."""

    def __init__(self, timed: bool) -> None:
        self._timed = timed
        self.names: dict[str, str] = {}  # the stand-in of each column and shift
        self.shifts: dict[str, Shift] = {}  # by spelling, each after those that it needs
        self._written: dict[str, str] = {}  # the user's words for each piece of our code
        self._quoted: list[str] = []

    def lookup(self, name: str) -> Code:
        stand_in = self.names.setdefault(name, f"_v{len(self.names)}_")
        self._written[stand_in] = name
        return Code(Factor(stand_in, eval_method="lookup"), {name: False}, words=(name,))

    def code(self, factor: Factor) -> Code:
        if factor.eval_method is Factor.EvalMethod.LITERAL:
            return Code(factor, {})
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            return self.lookup(factor.expr)
        source = re.sub(r"""`(.*?)`|".*?"|'.*?'""", self._unquote, factor.expr)
        code = self._code(ast.parse(source.strip(), mode="eval").body, False)
        self._written[code.factor.expr] = factor.expr
        return code

    def as_written(self, text: str) -> str:
        """A column's name or a message of formulaic's, in the user's words."""
        longest_first = sorted((each for each in self._written if each in text), key=len)[::-1]
        pattern = "|".join(map(re.escape, longest_first))
        return re.sub(pattern, lambda found: self._written[found[0]], text) if pattern else text

    def _code(self, node: ast.expr, categories: bool) -> Code:
        function, inputs = self._function(node), dict[str, bool]()
        parts = [node]
        if function == "i" and isinstance(node, ast.Call):
            parts = [*node.args[:2], *(each.value for each in node.keywords if each.arg == "var")]
        words = tuple(map(self._words, parts))
        node = self._replace(node, categories or function == "C", inputs)
        method = "lookup" if isinstance(node, ast.Name) else "python"
        return Code(Factor(ast.unparse(node), eval_method=method), inputs, function, words)

    def _words(self, node: ast.expr) -> str:
        function = self._function(node)
        if isinstance(node, ast.Call) and node.args:
            inner = self._words(node.args[0])
            if function in SHIFTS:
                more = [*node.args[1:], *(each.value for each in node.keywords)]
                return shift_in_words(inner, self._text(more[0]) if more else 1, function == "diff")
            if function in _WORDS:
                compound = isinstance(node.args[0], ast.BinOp) and _WORDS[function] != "{}"
                return _WORDS[function].format(f"({inner})" if compound else inner)
        return self._name(node).replace("`", "").replace(" == ", " = ")

    def _replace(self, node: ast.expr, categories: bool, inputs: dict[str, bool]) -> ast.expr:
        function = self._function(node)
        if isinstance(node, ast.Attribute) and self._name(node.value) in _MODULES:
            return ast.Attribute(ast.Name(self._name(node.value)), node.attr)
        if isinstance(node, ast.Name) or function == "diff" or (function == "lag" and self._timed):
            name = self._shift(node, categories) if function else self._name(node)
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
                ours = self._text(ast.BinOp(base, ast.Pow(), power))
                raise InputError(f"In a formula, ^ is not a power. Write I({ours}).")
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = [self._replace(each, categories, inputs) for each in value]
            elif isinstance(value, ast.AST):
                setattr(node, field, self._replace(value, categories, inputs))  # type: ignore[arg-type]
        return node

    def _shift(self, node: ast.expr, categories: bool) -> str:
        assert isinstance(node, ast.Call)
        name, function = self._text(node), self._function(node)
        more = [*node.args[1:], *(each.value for each in node.keywords)]
        if not node.args or len(more) > 1 or any(each.arg != "k" for each in node.keywords):
            raise InputError(f"Write {name} like {function}(x), or {function}(x, 2).")
        try:
            periods = ast.literal_eval(more[0]) if more else 1
        except ValueError:
            periods = self._text(more[0])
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
                raise InputError(f"{self._text(call)} has over {MOST_COLUMNS} columns. Use fewer.")

    def _function(self, node: ast.expr) -> str:
        named = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        return self._name(node.func) if named else ""  # type: ignore[attr-defined]

    def _name(self, node: ast.expr) -> str:
        return self._text(node).strip("`")

    def _unquote(self, part: re.Match[str]) -> str:
        if part[1] is None:
            return part[0]
        self._quoted.append(part[0])
        return f"_q{len(self._quoted) - 1}_"

    def _text(self, node: ast.expr) -> str:
        return re.sub(r"\b_q(\d+)_", lambda found: self._quoted[int(found[1])], ast.unparse(node))
