"""The expressions of formulas and filters: their columns, and habits from other programs."""

import ast
import keyword
import re

from topicbounds.core.errors import InputError

_MODULES = ("np", "contr")
_QUOTED = r"""`.*?`|".*?"|'.*?'"""
_BARE_DATE = re.compile(
    r"(?<![\w.*/+-])(?:(?P<year>[12]\d{3})([-/])(?P<month>\d\d|\d(?=\2))(?:\2(?P<day>\d\d?))?"
    r"|\d\d?([-/])\d\d?\5[12]\d{3})(?![\w.])"
)


def backticked(name: object) -> str:
    """A column's name as a formula or filter must spell it."""
    name = str(name)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def masked(text: str) -> str:
    """With each quoted name or text turned into one word of the same length."""
    return re.sub(_QUOTED, lambda part: "_" * len(part[0]), text)


def refuse_other_habits(text: str) -> None:
    """In a formula or filter. Python would take a date without quotes for arithmetic."""
    if date := _BARE_DATE.search(masked(text)):
        parts = filter(None, date.group("year", "month", "day"))
        advice = f"Write '{'-'.join(each.zfill(2) for each in parts)}' for {date[0]}."
        if date["year"] is None:
            advice = f"Write {date[0]} with the year first, like '1993-11-16'."
        raise InputError(f"A date needs quotes, or it would be arithmetic. {advice}")
    if truth := re.search(r"(?<=[(,])\s*((\w+)\s*=\s*(TRUE|FALSE))\b", masked(text)):
        raise InputError(
            f"This is R's spelling. Write {truth[2]}={truth[3].title()} for {truth[1]}."
        )
    if test := re.search(r"([\w.]+)\s*%in%\s*c\(([^()]*)\)", masked(text)):
        old, name, values = (text[slice(*test.span(at))] for at in range(3))
        raise InputError(f"There is no %in%. Write {name}.isin([{values}]) for {old}.")


class Expression:
    """Columns may be in backticks, and ``&`` and ``|`` bind loosely, as they do in pandas.

    formulaic's own list of columns misses those in ``poly(x, 2)``.
    """

    def __init__(self, text: str) -> None:
        self._quoted: dict[str, str] = {}
        source = re.sub(f"{_QUOTED}|[&|]", self._respell, text)
        self.tree = ast.parse(source.strip(), mode="eval")

    def columns(self, node: ast.AST | None = None) -> list[str]:
        """Those in the whole expression, or in one part of it."""
        nodes = list(ast.walk(node or self.tree))
        functions = {each.func for each in nodes if isinstance(each, ast.Call)}
        names = [each.id for each in nodes if isinstance(each, ast.Name) and each not in functions]
        return list(dict.fromkeys(self._quoted.get(x, x) for x in names if x not in _MODULES))

    def functions(self) -> set[str]:
        return {ast.unparse(x.func) for x in ast.walk(self.tree) if isinstance(x, ast.Call)}

    def _respell(self, part: re.Match[str]) -> str:
        if part[0].startswith("`"):
            stand_in = f"_{len(self._quoted)}_"
            self._quoted[stand_in] = part[0][1:-1]
            return stand_in
        return {"&": " and ", "|": " or "}.get(part[0], part[0])
