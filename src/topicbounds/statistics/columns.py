"""Metadata columns as numbers, groups, periods and filters, with nothing misread in silence."""

import ast
import re

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from topicbounds.arrays import Array
from topicbounds.errors import InputError, suggestion

# What a person would take for a number: 1,5 and $1,200 and 12% too.
_NUMBER_LIKE = r"[-+\u2212($€£\s]*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[%)$€£\s]*"
_SORTS_AS_TIME = r"\d{4}[-/:.\dTQqMmWw ]*"


def column(metadata: pd.DataFrame, name: str) -> pd.Series:
    """One column, with blank text as missing."""
    if not len(metadata.columns):
        raise InputError(
            f"The column {name!r} is needed, but there is no metadata. Give a table with a row "
            "for each document (--metadata)."
        )
    names = [str(each) for each in metadata.columns]
    if name not in names and str(name).strip("`") in names:
        name = str(name).strip("`")
    if name not in names:
        raise InputError(f"The metadata has no column {name!r}. {suggestion(str(name), names)}")
    if names.count(name) > 1:
        raise InputError(f"The metadata has two columns named {name!r}. Rename one.")
    values = metadata.iloc[:, names.index(name)].rename(name)
    if is_numeric_dtype(values) or is_datetime64_any_dtype(values):
        return values
    return values.mask(values.astype(str).str.strip() == "")


def typed(values: pd.Series) -> pd.Series:
    """Floats where the column holds numbers, and as it is where it holds words or dates."""
    if is_numeric_dtype(values):
        return values.astype("float64")
    if is_datetime64_any_dtype(values):
        return values
    if pd.api.types.infer_dtype(values) == "boolean":
        return values.astype("boolean").astype("float64")
    text = values.dropna().astype(str)
    parsed = pd.to_numeric(text, errors="coerce")
    if parsed.notna().all():
        chosen = isinstance(values.dtype, pd.CategoricalDtype)
        return values if chosen else parsed.astype("float64").reindex(values.index)
    like = text.str.fullmatch(_NUMBER_LIKE)
    if like.mean() >= 0.5 or text[like].nunique() > text.nunique() / 2:
        raise _not_a_number(text[parsed.isna()], f", or write C({values.name}) for categories")
    return values


def numbers(values: pd.Series) -> pd.Series:
    """Floats, or an error that names the first cell that is not one."""
    if is_numeric_dtype(converted := typed(values)):
        return converted
    text = values.dropna().astype(str)
    parsed = pd.to_numeric(text, errors="coerce")
    if parsed.isna().any():
        raise _not_a_number(text[parsed.isna()])
    return parsed.astype("float64").reindex(values.index)


def group_codes(values: pd.Series) -> tuple[Array, tuple[str, ...]]:
    """Each document's group number (-1 where missing), and the groups' names in order."""
    codes, levels = pd.factorize(values, sort=True)
    if isinstance(levels, pd.DatetimeIndex):
        levels = levels.astype(str)
    return codes.astype(np.int64), tuple(level_name(level) for level in levels)


def level_name(level: object) -> str:
    """1993 and not 1993.0, which a missing value would otherwise turn it into."""
    whole = isinstance(level, float) and level.is_integer()
    return f"{level:.0f}" if whole else str(level)


def period_codes(values: pd.Series) -> Array:
    """Each document's rank in time. Text counts only where it sorts as time does."""
    if is_datetime64_any_dtype(values) or getattr(values.dtype, "ordered", False):
        return group_codes(values)[0]
    text = values.astype(str)
    if not is_numeric_dtype(values) and pd.to_numeric(text, errors="coerce").isna().any():
        bad = ~text.str.fullmatch(_SORTS_AS_TIME) | (text.str.len() != len(text.iloc[0]))
        if bad.any():
            raise InputError(
                f"{cell(text[bad])}, which cannot be put in order of time. Use numbers, or dates "
                "of one length with the year first, such as 1993-11-16 or 1993Q4."
            )
        return group_codes(text)[0]
    return group_codes(numbers(values))[0]


def selection(metadata: pd.DataFrame, condition: str) -> tuple[Array, Array]:
    """The documents that meet a condition, and those for which a missing value leaves it open."""
    if not isinstance(condition, str):
        raise InputError(f'A filter is text, such as "year >= 1990", not {type(condition)}.')
    try:
        table = _condition_columns(metadata, condition)
        met = table.eval(condition, engine="python", local_dict={}, global_dict={})
        if not isinstance(met, pd.Series) or not met.dropna().isin([0, 1]).all():
            raise ValueError("it is not true or false for each document")
    except InputError:
        raise
    except Exception as error:  # pandas passes on whatever the expression raises
        raise InputError(
            f"The filter {condition!r} cannot be used: {error}. Write it like "
            "\"year >= 1990 and party == 'D'\", with awkward column names in backticks."
        ) from None
    unknown = table.isna().any(axis=1).to_numpy()
    if re.search(r"\.(is|not)(na|null)\(", condition):  # the user has dealt with missing values
        unknown = np.zeros(len(table), dtype=bool)
    kept = (met == 1).fillna(False).to_numpy(dtype=bool) & ~unknown
    if not kept.any():
        raise InputError(f"No document meets the filter {condition!r}. Check its values.")
    return kept, unknown


def cell(values: pd.Series) -> str:
    """The start of a message about the first of these cells."""
    return (
        f"The metadata column {values.name!r} holds {level_name(values.iloc[0])!r} for document "
        f"{str(values.index[0])!r}"
    )


def _not_a_number(cells: pd.Series, alternative: str = "") -> InputError:
    return InputError(
        f"{cell(cells)}, which is not a number. Correct the cell or leave it empty{alternative}."
    )


def _condition_columns(metadata: pd.DataFrame, condition: str) -> pd.DataFrame:
    """The columns that a condition uses: as text where it compares them with text."""
    quoted = {f"_{number}_": name for number, name in enumerate(re.findall("`(.*?)`", condition))}
    stand_ins = iter(quoted)
    tree = ast.parse(re.sub("`.*?`", lambda _: next(stand_ins), condition).strip(), mode="eval")

    def used(node: ast.AST) -> set[str]:
        functions = {each.func for each in ast.walk(node) if isinstance(each, ast.Call)}
        found = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        return {quoted.get(each.id, each.id) for each in found if each not in functions}

    textual: set[str] = set()
    for node in ast.walk(tree):
        literals = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
        if isinstance(node, ast.Compare | ast.Call) and any(isinstance(x, str) for x in literals):
            textual |= used(node)
    table = {name: column(metadata, name) for name in sorted(used(tree))}
    for name, values in table.items():
        if name in textual and is_numeric_dtype(values):
            raise ValueError(f"{name!r} holds numbers, so leave the quotes out")
        if name not in textual and not pd.api.types.is_bool_dtype(values):
            table[name] = numbers(values) if not is_datetime64_any_dtype(values) else values
    return pd.DataFrame(table)
