"""The package's exceptions and warnings, and the checks and phrases that their messages share."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

AUDIT = "Run `topicbounds audit` to see whether the result holds."


class TopicBoundsError(Exception):
    """Base of every error raised on purpose. The message names the cause and the remedy.

    The message suits Python and the command line alike, so it names no flags. ``see`` holds the
    flags that carry out the remedy, and only the command line prints them.
    """

    def __init__(self, *args: object, see: str = "") -> None:
        super().__init__(*args)
        self.see = see

    def with_flags(self) -> str:
        """The message as the command line prints it."""
        return f"{self} See {self.see}." if self.see else str(self)


class InputError(TopicBoundsError, ValueError):
    """A file, array or option cannot be used as given."""


class Caution(str):
    """A warning: a fact that a paper can state, and then advice that is for the user alone.

    Those of one ``kind`` give the same warning in other words.
    """

    fact: str
    advice: str
    kind: str

    def __new__(cls, fact: str, advice: str = "", kind: str = "") -> "Caution":
        caution = super().__new__(cls, f"{fact} {advice}".rstrip())
        caution.fact, caution.advice, caution.kind = fact, advice, kind
        return caution

    @classmethod
    def of(cls, warning: str) -> "Caution":
        return warning if isinstance(warning, cls) else cls(warning)


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def suggestion(name: str, known: Iterable[object]) -> str:
    """A sentence with the nearest known name, or else the known names."""
    by_folded = {str(each).casefold(): str(each) for each in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), 12)}." if by_folded else "There are none."


def not_transposed(evidence: str) -> InputError:
    advice = "If the documents are in the columns, transpose."
    return InputError(f"{evidence} {advice}", see="--transpose")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above zero, not {value!r}.")


def require_fraction(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")


def require_choice(name: str, value: object, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(str(value), known)}")
