"""From terms and a table to columns of numbers, with a base level wherever one is needed."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype, is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.metadata.columns import group_codes
from topicbounds.core.metadata.parsing import as_text
from topicbounds.statistics.regression.fixed_effects import Absorber
from topicbounds.statistics.regression.formula import Terms

MOST_FACTORS = 4  # in an interaction whose margins are looked for among the fixed effects


class Coder:
    """formulaic, on one table whose columns have their stand-ins' names."""

    def __init__(
        self,
        terms: Terms,
        table: pd.DataFrame,
        categories: Mapping[str, bool],
        effects: tuple[Array, ...] = (),
    ) -> None:
        self._terms, self._names = terms, terms.stand_ins.names
        columns = {self._names[x]: _for_formulaic(table[x], categories[x]) for x in categories}
        self.table = pd.DataFrame(columns, index=table.index)
        self._absorb = Absorber(effects, np.ones(len(table))) if effects else None

    def matrix(self, terms: Sequence[Term]) -> tuple[Array, ModelSpec]:
        """N x columns, and which columns each term made."""
        return self._computed(SimpleFormula(terms, _ordering="degree"), self.table)

    def at(self, spec: ModelSpec, column: str, values: Array) -> Array:
        """The matrix at these values of one column, with the others as in the first row."""
        table = self.table.iloc[[0] * len(values)].reset_index(drop=True)
        return self._computed(spec, table.assign(**{self._names[column]: values}))[0]

    def with_values(self, spec: ModelSpec, values: Mapping[str, Any]) -> Array:
        """The matrix with some columns set. The real rows follow, so that no level goes missing."""
        table, size = pd.concat([self.table] * 2, ignore_index=True), len(self.table)
        for name, value in values.items():
            column = table[name := self._names[name]]
            column = column.astype(float) if isinstance(value, float) else column
            table[name] = column.where(table.index >= size, value)
        return self._computed(spec, table)[0][:size]

    def absorbed_margins(self, terms: Iterable[Term], skip: set[Factor]) -> list[Term]:
        """The lower-order parts of interactions that the fixed effects span, less any with a
        factor to ``skip``. Told of these, formulaic gives ``C(year):treat`` a base level."""
        margins: dict[Term, None] = {}
        for term in (each for each in terms if len(each.factors) <= MOST_FACTORS):
            own = [x for x in term.factors if x.eval_method is not Factor.EvalMethod.LITERAL]
            for size in range(1, len(own)):
                parts = combinations([each for each in own if each not in skip], size)
                margins |= dict.fromkeys(map(Term, parts))
        return [margin for margin in margins if self._spans(self.matrix([margin])[0])]

    def _spans(self, columns: Array) -> bool:
        """One random combination of the columns stands for them all."""
        if self._absorb is None or not np.isfinite(columns).all():
            return False
        mixed = columns @ np.random.default_rng(0).standard_normal(columns.shape[1])
        return bool(np.linalg.norm(self._absorb(mixed)) <= 1e-11 * np.linalg.norm(mixed))

    def _computed(self, terms: Any, table: pd.DataFrame) -> tuple[Array, ModelSpec]:
        context = {"i": self._indicators, "c": lambda *levels: list(levels)}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():  # the caller names a NaN
                warnings.simplefilter("error", DataMismatchWarning)  # levels=[...] omits some
                matrix = terms.get_model_matrix(table, context=context, na_action="ignore")
                return matrix.to_numpy(dtype=np.float64), matrix.model_spec
        except (DataMismatchWarning, FormulaicError, TypeError, ValueError) as error:
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            text, cause = self._terms.text, self._terms.stand_ins.as_written(str(error))
            raise InputError(f"The formula {text!r} cannot be computed: {cause}") from None

    def _indicators(self, factor: Any, var: Any = 1.0, ref: Any = None) -> dict[str, Array]:
        """fixest's ``i``: ``var`` within each level of ``factor``, less the levels in ``ref``."""
        codes, levels = group_codes(pd.Series(factor))
        if not is_numeric_dtype(np.asarray(var)):
            raise InputError(
                "The second argument of i() must be numbers, as in i(year, treat) or "
                "i(year, party == 'D'). For two sets of categories, write C(year):party."
            )
        values = np.broadcast_to(np.asarray(var, dtype=np.float64), len(codes))
        bases = [] if ref is None else list(map(as_text, ref if isinstance(ref, list) else [ref]))
        for base in (each for each in bases if each not in levels):
            raise InputError(f"The sample has no base level {base!r}. {suggestion(base, levels)}")
        if ref is None and self._spans(values[:, None]):
            bases = [levels[codes[values != 0].min(initial=len(levels) - 1)]]
        return {x: values * (codes == at) for at, x in enumerate(levels) if x not in bases}


def _for_formulaic(values: pd.Series, as_categories: bool) -> pd.Series:
    """Only the sample's categories, and 1993 for 1993.0 in their names."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories()
    if is_float_dtype(values) and as_categories and values.mod(1).eq(0).all():
        return values.astype("int64")
    known = is_numeric_dtype(values) or is_datetime64_any_dtype(values)
    return values if known else values.astype(str).astype(object)
