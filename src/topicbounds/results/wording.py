"""How numbers and lists are written, in the terminal and in reports."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TypeVar

FEW = 3  # verdicts, notes or rows that are spelt out; more are counted
_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
OUTER = "outer"  # a column's heading
OUT_OF_FOCUS = "the row is undefined or out of focus"


def number(value: float, digits: int = 4) -> str:
    return "" if math.isnan(value) else f"{value:.{digits}g}"


def interval(lower: float, upper: float, digits: int = 4) -> str:
    if math.isnan(lower):
        return "undefined"
    return f"[{number(lower, digits)}, {number(upper, digits)}]"


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    text = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < share < 1 else text


def some_of(names: Collection[str], total: int) -> str:
    """Count some rows, and name the first few."""
    named = "; ".join(list(names)[:FEW])
    return f"{len(names):,} of {total:,} rows ({'such as ' * (len(names) > FEW)}{named})"


def first_notes(notes: list[str]) -> list[str]:
    rest = f"summary.txt has {len(notes) - FEW + 1} more notes on the data."
    return notes if len(notes) <= FEW else [*notes[: FEW - 1], rest]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nats(loss: float) -> str:
    return f"{loss:,.0f} nats" if loss >= 100 else f"{number(loss, 3)} nats"


def joined(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def quoted(text: str) -> str:
    return f"“{text}”"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def distinct(items: Iterable[_Item]) -> list[_Item]:
    """In order, without blanks or repeats."""
    return list(dict.fromkeys(filter(None, items)))


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for each in items:
        groups.setdefault(key(each), []).append(each)
    return groups


def outer_interval(lower: float, upper: float, digits: int = 4) -> str:
    """Rounded outwards, so that what is printed is proved too. Empty where nothing is."""
    if math.isnan(lower):
        return ""
    down, up = (Context(digits, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    ends = down.create_decimal_from_float(lower), up.create_decimal_from_float(upper)
    return interval(float(ends[0]), float(ends[1]), digits)
