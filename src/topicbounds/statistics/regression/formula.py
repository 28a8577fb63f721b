"""A formula's terms, split into statistics and the metadata that formulaic turns into columns."""

import re
from difflib import get_close_matches

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from pandas.api.types import is_datetime64_any_dtype

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import column, no_answer_error, typed
from topicbounds.core.metadata.expressions import Expression, backticked
from topicbounds.core.metadata.filters import compared_with_text, selection, unnamed_codes
from topicbounds.statistics.coded import Coded
from topicbounds.statistics.language import build
from topicbounds.statistics.per_document import DocumentStatistic
from topicbounds.statistics.registry import spellings
from topicbounds.statistics.regression.stand_ins import SHIFTS, StandIns
from topicbounds.statistics.regression.syntax import INTERCEPT, for_stata_prefix, split
from topicbounds.statistics.transforms import Transform

CODED = r"""coded\((?:`[^`]*`|"[^"]*"|'[^']*'|[^()`"'])*\)"""


class Terms:
    """``outcome ~ regressors | fixed effects``, read against the metadata's column names."""

    def __init__(self, text: str, metadata: pd.DataFrame, timed: bool = False) -> None:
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
        self.stand_ins = StandIns(timed)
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

    def columns(self, metadata: pd.DataFrame, where: str | None = None) -> dict[str, pd.Series]:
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
            self._refuse_codes(table[name], metadata, where)
        return table

    def _refuse_codes(self, values: pd.Series, metadata: pd.DataFrame, where: str | None) -> None:
        """A code for no answer must not enter as a number. A lag reaches past the filter."""
        name, used = backticked(values.name), np.ones(len(values), dtype=bool)
        if f"I({name})" in self.text or not unnamed_codes(values, used, self.text):
            return
        lagged = any(values.name in each.of.inputs for each in self.stand_ins.shifts.values())
        used = used if where is None or lagged else selection(metadata, where)[0]
        if codes := unnamed_codes(values, used, self.text):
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
