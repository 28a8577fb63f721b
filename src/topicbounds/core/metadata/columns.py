"""Metadata columns as numbers, groups and periods, with nothing misread in silence."""

import keyword
import re

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.metadata.parsing import (
    NAMED_MONTH,
    are_lists,
    as_text,
    date_readings,
    from_numbers,
    is_date,
    is_missing_number,
    is_number,
    merged_codes,
)

ALIASES = "aliases"  # in the metadata's attrs: other names of columns, such as a survey's questions
LEFT_OUT = "left out"  # there too: why a stored result may lack a column, and the remedy
_R_TRUTH = {"TRUE": True, "T": True, "FALSE": False, "F": False}
_NO_ANSWER = re.compile(r"-[789]|-?(?:9+[6-9]|([678])\1+)")  # such as -9, -99, 88 and 997
_SORTS_AS_TIME = r"\d{4}[-/:.\dTQqMmWw ]*"


def column(metadata: pd.DataFrame, name: str) -> pd.Series:
    """One column, with blank text as missing."""
    name, names = str(name), [str(each) for each in metadata.columns]
    if name not in names:
        name = name.strip("`")
    own = name if name in names else metadata.attrs.get(ALIASES, {}).get(name)
    if own not in names:
        raise _no_column(name, names, metadata.attrs.get(LEFT_OUT, ""))
    if names.count(own) > 1:
        raise InputError(f"The metadata has two columns named {name!r}. Rename one.")
    values = metadata.iloc[:, names.index(own)].rename(name)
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
    text, parsed = _parsed(values)
    chosen, name = isinstance(values.dtype, pd.CategoricalDtype), backticked(values.name)
    if parsed.notna().all():
        return values if chosen else parsed.reindex(values.index)
    times = text.value_counts()
    times = times[[not is_missing_number(each) for each in times.index]]
    if are_lists(times.index):
        if chosen or not all(map(is_number, times.index)):
            return values
        raise InputError(
            f"{cell(text[text.str.contains(',')])}, which may list ticked boxes or have a decimal "
            f"comma. Write C({name}) for categories, or put decimal points in the column."
        )
    like = np.array([is_number(each) for each in times.index], dtype=bool)
    if like.any() and (times[like].sum() >= times.sum() / 2 or like.mean() > 0.5):
        raise _not_a_number(text[parsed.isna()], f", or write C({name}) for categories")
    return values


def numbers(values: pd.Series) -> pd.Series:
    """Floats, or an error that names a cell that is not one."""
    if is_numeric_dtype(converted := typed(values)):
        return converted
    text, parsed = _parsed(values)
    if parsed.isna().any():
        raise _not_a_number(text[parsed.isna()])
    return parsed.reindex(values.index)


def no_answer_codes(values: pd.Series) -> list[int]:
    """Values such as -99 or 999 that lie far from all others, as a survey's missing answers do."""
    distinct = np.unique(values.dropna()) if is_numeric_dtype(values) else np.empty(0)
    coded = np.array([bool(_NO_ANSWER.fullmatch(as_text(each))) for each in distinct], dtype=bool)
    if len(others := distinct[~coded].astype(float)) < 2:
        return []
    low, high, reach = others[0], others[-1], 2 * (others[-1] - others[0])
    far = (x for x in distinct[coded] if x < 0 <= low or not low - reach <= x <= high + reach)
    return [int(each) for each in far]


def no_answer_error(values: pd.Series, codes: list[int], remedy: str) -> InputError:
    """``remedy`` has {} for the condition that leaves the codes out."""
    condition = " and ".join(f"{backticked(values.name)} != {code}" for code in codes)
    return InputError(
        f"{cell(values[values.isin(codes)])}, which is far from its other values and may be a code "
        f"for no answer. If so, empty those cells{remedy.replace('{}', condition)}",
        see="--where" * ("{}" in remedy),
    )


def require_distinct_numbers(values: pd.Series, remedy: str) -> None:
    """Refuse to take codes as numbers where that would merge two of them."""
    if not is_numeric_dtype(values) and (codes := merged_codes(values.dropna().tolist())):
        raise InputError(
            f"The metadata column {values.name!r} holds the codes {codes[0]!r} and {codes[1]!r}, "
            f"which would be one number. {remedy}"
        )


def group_codes(values: pd.Series) -> tuple[Array, tuple[str, ...]]:
    """Each document's group number (-1 where missing), and the groups' names in order."""
    codes, levels = pd.factorize(values, sort=True)
    return codes.astype(np.int64), tuple(map(as_text, levels))


def dates(values: pd.Series) -> pd.Series | None:
    """The column as dates, if every cell is one and there is only one way to read them."""
    if is_datetime64_any_dtype(values):
        return values
    if is_numeric_dtype(values):
        return from_numbers(values)
    text = values.dropna().astype(str)
    if len(readings := date_readings([NAMED_MONTH.sub(r"1 \1 \2", x) for x in text])) != 1:
        return None
    parsed = np.array(readings[0], dtype="datetime64[s]")
    return pd.Series(parsed, text.index, name=values.name).reindex(values.index)


def in_order(values: pd.Series) -> pd.Series:
    """The column in a form that sorts as time does. Text must be dates, or like 1993Q4."""
    if is_numeric_dtype(values) or getattr(values.dtype, "ordered", False):
        return values
    if (parsed := dates(values)) is not None:
        return parsed
    text, parsed = _parsed(values)
    remedy = (
        "Use numbers, or dates of one layout with the year first, such as 1993-11-16 or 1993Q4."
    )
    if parsed.notna().all():
        require_distinct_numbers(values, remedy)
        return numbers(values)
    if (odd := _out_of_order(text)).any():
        raise InputError(f"{cell(text[odd])}, which cannot be put in order for certain. {remedy}")
    return values.astype("string")


def cell(values: pd.Series) -> str:
    """The start of a message about the first of these cells."""
    return (
        f"The metadata column {values.name!r} holds {as_text(values.iloc[0])!r} for document "
        f"{str(values.index[0])!r}"
    )


def _no_column(name: str, names: list[str], left_out: str) -> InputError:
    if not (names or left_out):
        return InputError(
            f"The column {name!r} is needed, but there is no metadata. Give a table with a row "
            "for each document.",
            see="--metadata",
        )
    if name in _R_TRUTH:
        left_out, hint = "", f"Write {_R_TRUTH[name]} for {name}."
    else:
        hint = f"It has {listing(names, 12) or 'none'}." if left_out else suggestion(name, names)
    said = f"The metadata has no column {name!r}. {hint} {left_out}".rstrip()
    return InputError(said, see="--metadata" * bool(left_out))


def _parsed(values: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells that are present as text, and as floats with NaN for those that are none."""
    text = values.dropna().astype(str)
    return text, pd.to_numeric(text, errors="coerce").astype("float64")


def _out_of_order(text: pd.Series) -> pd.Series:
    """The cells to blame: the few that are unlike the rest, if there are such."""
    layouts = text.str.replace(r"\d", "0", regex=True)
    odd = ~text.str.fullmatch(_SORTS_AS_TIME) | (layouts != layouts.mode()[0])
    for test in (is_date, is_number) if odd.any() else ():
        unlike = ~text.map({each: test(each) for each in set(text)}).astype(bool)
        if 0 < unlike.mean() <= 0.5:
            return unlike
    return odd


def _not_a_number(cells: pd.Series, alternative: str = "") -> InputError:
    # One word keeps a column as text, and then its 1,5 and $2 look wrong too. Blame the word.
    words = cells[[not (is_number(each) or is_missing_number(each)) for each in cells]]
    return InputError(
        f"{cell(words if len(words) else cells)}, which is not a number. Correct the cell or "
        f"leave it empty{alternative}."
    )


def backticked(name: object) -> str:
    """A column's name as a formula or filter must spell it."""
    name = str(name)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
