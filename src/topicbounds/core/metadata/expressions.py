"""Expressions over the metadata, in formulas and in filters such as ``year >= 1990``."""

import ast
import re
from collections.abc import Iterator

import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.metadata import columns
from topicbounds.core.metadata.parsing import as_text, is_date, is_number

MODULES = ("np", "contr")
QUOTED = r""""[^"]*"|'[^']*'|`[^`]*`"""
_BARE_DATE = re.compile(
    r"(?<![\w.*/+-])(?:(?P<year>[12]\d{3})([-/])(?P<month>\d\d|\d(?=\2))(?:\2(?P<day>\d\d?))?"
    r"|\d\d?([-/])\d\d?\5[12]\d{3})(?![\w.])"
)
_LOOSE = {"&": " and ", "|": " or "}
_OPERANDS = (ast.Name, ast.Constant, ast.List, ast.Tuple)


def masked(text: str) -> str:
    """With each quoted name or text turned into one word of the same length."""
    return re.sub(QUOTED, lambda part: "_" * len(part[0]), text)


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


def parse(text: str) -> ast.expr:
    """Python's syntax tree, in which a name may be in backticks. It keeps them."""
    stand_ins = {x: f"_q{at}_" for at, x in enumerate(re.findall(QUOTED, text)) if x[0] == "`"}
    tree = ast.parse(re.sub(QUOTED, lambda x: stand_ins.get(x[0], x[0]), text).strip(), mode="eval")
    written = {stand_in: name for name, stand_in in stand_ins.items()}
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.Name)):
        node.id = written.get(node.id, node.id)
    return tree.body


class Expression:
    """Columns may be in backticks, and ``&`` and ``|`` bind loosely, as they do in pandas.

    formulaic's own list of columns misses those in ``poly(x, 2)``.
    """

    def __init__(self, text: str) -> None:
        self.tree = parse(re.sub(f"{QUOTED}|[&|]", lambda x: _LOOSE.get(x[0], x[0]), text))

    def columns(self, node: ast.AST | None = None) -> list[str]:
        """Those in the whole expression, or in one part of it."""
        nodes = list(ast.walk(node or self.tree))
        functions = {each.func for each in nodes if isinstance(each, ast.Call)}
        names = [each.id for each in nodes if isinstance(each, ast.Name) and each not in functions]
        return list(dict.fromkeys(x.strip("`") for x in names if x not in MODULES))

    def functions(self) -> set[str]:
        return {ast.unparse(x.func) for x in ast.walk(self.tree) if isinstance(x, ast.Call)}

    def comparisons(self) -> Iterator[ast.Compare]:
        """``x.between(a, b)`` counts as ``a <= x <= b``."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare():
                    yield node
                case ast.Call(func=ast.Attribute(value=owner, attr="between"), args=[low, high]):
                    yield ast.Compare(low, [ast.LtE(), ast.LtE()], [owner, high])


def selection(metadata: pd.DataFrame, condition: str) -> tuple[Array, Array]:
    """The documents that meet a condition, and those for which a missing value leaves it open."""
    if not isinstance(condition, str):
        raise InputError(f'A filter is text, such as "year >= 1990", not {type(condition)}.')
    refuse_other_habits(condition)
    try:
        table = _columns(metadata, expression := Expression(condition))
        met = table.eval(condition.strip(), engine="python", local_dict={}, global_dict={})
        if not isinstance(met, pd.Series) or not met.dropna().isin([0, 1]).all():
            raise ValueError("it is not true or false for each document")
    except InputError:
        raise
    except Exception as error:  # pandas passes on whatever the expression raises
        raise InputError(
            f"The filter {condition!r} cannot be used: {getattr(error, 'msg', error)}. Write it "
            "like \"year >= 1990 and party == 'D'\", with awkward column names in backticks."
        ) from None
    unknown = table[_needed(expression, expression.tree)].isna().any(axis=1).to_numpy()
    kept = (met == 1).fillna(False).to_numpy(dtype=bool) & ~unknown
    if not kept.any():
        raise InputError(f"No document meets the filter {condition!r}. Check its values.")
    for test in filter(_is_ordering, expression.comparisons()):
        for values in (table[name] for name in expression.columns(test)):
            if codes := unnamed_codes(values, kept, condition):
                name = columns.backticked(values.name)
                keep = f"{name} >= {codes[0]}" if codes[0] < 0 else f"{name} <= {codes[-1]}"
                remedy = f', or add "and {{}}" to the filter. If not, add "and {keep}".'
                raise columns.no_answer_error(values[kept], codes, remedy)
    return kept, unknown


def _needed(condition: Expression, part: ast.expr) -> list[str]:
    """The columns in which a document needs a value: not those of a part that tests for one."""
    if isinstance(part, ast.BoolOp) and isinstance(part.op, ast.And):
        return [name for each in part.values for name in _needed(condition, each)]
    return [] if re.search(r"\.(is|not)(na|null)\(", ast.unparse(part)) else condition.columns(part)


def unnamed_codes(values: pd.Series, used: Array, text: str) -> list[int]:
    """The codes for no answer in the rows ``used``, unless a formula or filter names one."""
    codes = [code for code in columns.no_answer_codes(values) if (values[used] == code).any()]
    return [] if any(re.search(rf"(?<![\w.]){code}(?![\w.])", text) for code in codes) else codes


def compared_with_text(table: dict[str, pd.Series], expression: Expression) -> dict[str, pd.Series]:
    """The columns that are compared with text, spelt so that the comparison means what it says."""
    found: dict[str, pd.Series] = {}
    for test in sorted(expression.comparisons(), key=_is_ordering, reverse=True):
        direct = all(isinstance(x, _OPERANDS) for x in (test.left, *test.comparators))
        words = [each for each in _literals(test) if isinstance(each, str)]
        for name in expression.columns(test) if direct else ():
            values = found.get(name, table[name])
            if words:
                found[name] = _as_words(values, words, _is_ordering(test))
            elif _is_ordering(test) and not _literals(test) and _are_written_dates(values):
                found[name] = _as_words(values, ["1993-11-16"], True)  # laid out as any day is
    return found


def _columns(metadata: pd.DataFrame, condition: Expression) -> pd.DataFrame:
    """Each column as what it is compared with, since pandas calls 1 and "1" unequal."""
    raw = {name: columns.column(metadata, name) for name in condition.columns()}
    table = compared_with_text(raw, condition)
    # As in code.str[:2] or date.dt.year, where the user has the column's own type in mind.
    owners = [x.value for x in ast.walk(condition.tree) if isinstance(x, ast.Attribute)]
    kept = {name for owner in owners for name in condition.columns(owner)}
    tests = [x for x in condition.comparisons() if set(map(type, _literals(x))) - {str}]
    with_numbers = {name for test in tests for name in condition.columns(test)}
    equated = {name for test in tests if not _is_ordering(test) for name in condition.columns(test)}
    for name in [name for name in raw if name not in table]:
        values = raw[name]
        long_codes = is_integer_dtype(values) and values.abs().gt(2**53).any()
        if name in kept or is_bool_dtype(values) or long_codes:
            table[name] = values
            continue
        if name in equated:
            columns.require_distinct_numbers(values, "Put the value in the filter in quotes.")
        table[name] = columns.numbers(values) if name in with_numbers else columns.typed(values)
    return pd.DataFrame(table)


def _as_words(values: pd.Series, words: list[str], ordering: bool) -> pd.Series:
    values = columns.in_order(values) if ordering else values
    if is_numeric_dtype(values):
        if is_number(words[0]):
            raise InputError(
                f"The column {values.name!r} holds numbers, so leave the quotes out of "
                f"{words[0]!r}."
            )
        if (parsed := columns.dates(values)) is None:
            raise InputError(
                f"The column {values.name!r} holds numbers, such as {as_text(values.max())}. "
                f"Compare it with one, and not with {words[0]!r}."
            )
        values = parsed
    if getattr(values.dtype, "ordered", False):
        return values
    text = values.astype(object).map(as_text, na_action="ignore").astype("string")
    if ordering and text.dropna().str.fullmatch(r"\d{4}-\d\d(-01)?").all():
        # Months are spelt as the words are, since 2020-11 sorts before 2020-11-01.
        text = text.str[:7] + "-01" * any(len(word) > 7 for word in words)
    known = sorted(set(text.dropna()))
    for word in words if known else ():
        if ordering and not _same_layout(word, known[0]):
            raise InputError(
                f"To be compared with the column {values.name!r}, {word!r} must have its year "
                f"first and be laid out like {known[0]!r}."
            )
        if not ordering and word not in known:
            raise InputError(
                f"The column {values.name!r} is compared with {word!r}, which it never holds. "
                f"{suggestion(word, known)}"
            )
    return text


def _are_written_dates(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and any(is_date(as_text(x)) for x in values.dropna().head(1))


def _literals(test: ast.Compare) -> list[object]:
    return [each.value for each in ast.walk(test) if isinstance(each, ast.Constant)]


def _is_ordering(test: ast.Compare) -> bool:
    return any(isinstance(each, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for each in test.ops)


def _same_layout(word: str, example: str) -> bool:
    """Then the two compare as text just as they do as dates."""
    first, second = re.sub(r"\d", "0", word), re.sub(r"\d", "0", example)
    return first.startswith(second) or re.match(re.escape(first) + "(?!0)", second) is not None
