"""Short strings such as ``share(inflation, price)``. They are parsed, and never run as code."""

import ast
import inspect
import keyword
import re
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, TypeAlias

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.metadata.expressions import QUOTED, parse
from topicbounds.statistics.measure import Statistic
from topicbounds.statistics.measure import spellings as registered
from topicbounds.statistics.naming import Names
from topicbounds.statistics.per_document import DocumentStatistic, OneOfShares, Share
from topicbounds.statistics.transforms import Transform

Spellings: TypeAlias = Mapping[str, Callable[..., Any]]

_KEYWORD_ARGUMENT = rf"(?<=[(\[,=])\s*({'|'.join(keyword.kwlist)})\s*(?=[,)\]])"


def statistic_spellings(
    names: Names = None, family: type = Statistic, topic: int | None = None
) -> Spellings:
    """What builds each registered statistic of a ``family``. ``shares`` stands for ``topic``."""
    found: dict[str, Callable[..., Any]] = {}
    for name, statistic in registered().items():
        if not issubclass(statistic, family):
            continue
        found[name] = statistic
        if issubclass(statistic, Transform):
            found[name] = _transforming(statistic, names, topic)
        elif "names" in inspect.signature(statistic).parameters:
            found[name] = partial(statistic, names=names)
    return found | ({"shares": lambda: OneOfShares(topic)} if topic is not None else {})


def document_statistic(
    statistic: DocumentStatistic | str, names: Names = None, topic: int | None = None
) -> DocumentStatistic:
    """A statistic that each document has, from itself or from its spelling."""
    if isinstance(statistic, DocumentStatistic):
        return statistic
    known = statistic_spellings(names, DocumentStatistic, topic)
    advice = f"Use a sum of shares, or one of {', '.join(known)}."
    if not isinstance(statistic, str):
        raise InputError(f"{statistic!r} is not a statistic that each document has. {advice}")
    return build(statistic, known, advice)


def _transforming(transform: type, names: Names, topic: int | None) -> Callable[..., Any]:
    @wraps(transform, updated=())
    def make(statistic: DocumentStatistic | str, *arguments: Any, **options: Any) -> Any:
        return transform(document_statistic(statistic, names, topic), *arguments, **options)

    return make


def build(text: str, spellings: Spellings, advice: str) -> Any:
    """What ``name`` or ``name(arguments)`` stands for. Bare words among the arguments are text."""
    try:
        if not isinstance(text, str):
            raise SyntaxError("it is not text")
        return _call(parse(quote_keywords(text)), spellings)
    except SyntaxError as error:
        cause = error.msg if error.msg.endswith((".", "?")) else f"{error.msg}."
        raise InputError(f"Cannot read {text!r}: {cause} {advice}") from None


def quote_keywords(text: str, within: str = r"\w+") -> str:
    """Let ``share(yield)`` and ``share(import)`` through Python's parser."""

    def quoted(call: re.Match[str]) -> str:
        pattern = f"{QUOTED}|{_KEYWORD_ARGUMENT}"
        return re.sub(pattern, lambda found: repr(found[1]) if found[1] else found[0], call[0])

    return re.sub(rf"\b{within}\([^()]*\)", quoted, text)


def _call(node: ast.expr, spellings: Spellings) -> Any:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _call(node.left, spellings), _call(node.right, spellings)
        if not (isinstance(left, Share) and isinstance(right, Share)):
            raise SyntaxError("only shares can be added")
        return left + right
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func).removeprefix("np.")
    if name == "I" and len(call.args) == 1:
        return _call(call.args[0], spellings)
    if name not in spellings:
        close = suggestion(name, spellings)
        raise SyntaxError(f"{name!r} is unknown" + (f". {close}" if close[0] == "D" else ""))
    arguments = [_argument(each, spellings) for each in call.args]
    options = {str(each.arg): _argument(each.value, spellings) for each in call.keywords}
    try:
        inspect.signature(spellings[name]).bind(*arguments, **options)
    except TypeError as error:
        raise SyntaxError(f"{name}: {error}") from None
    return spellings[name](*arguments, **options)


def _argument(node: ast.expr, spellings: Spellings) -> Any:
    if isinstance(node, ast.Name):
        return node.id.strip("`")
    if isinstance(node, ast.List | ast.Tuple):
        return [_argument(each, spellings) for each in node.elts]
    if isinstance(node, ast.Call) or isinstance(getattr(node, "right", None), ast.Call):
        return _call(node, spellings)
    try:
        return ast.literal_eval(node)
    except (TypeError, ValueError):
        raise SyntaxError(f"put {ast.unparse(node)} in quotes") from None
