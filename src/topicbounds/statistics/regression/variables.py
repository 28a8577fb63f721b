"""A formula's variables in one sample: the outcome, each regressor, and the splines among them."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype, is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.metadata.columns import dates, group_codes
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.estimates import Dummies, Spline
from topicbounds.statistics.regression.formula import MOST_COLUMNS, SPLINES, Code, Terms
from topicbounds.statistics.regression.least_squares import COLLINEAR, Absorber, Design
from topicbounds.statistics.regression.syntax import INTERCEPT

MOST_FACTORS = 4  # in an interaction whose margins are looked for among the fixed effects
MOST_ENTRIES = 10**8
GRID_POINTS = 21


class Coder:
    """formulaic, on one table whose columns have their stand-ins' names."""

    def __init__(
        self,
        terms: Terms,
        table: pd.DataFrame,
        categories: Mapping[str, bool],
        effects: tuple[Array, ...] = (),
    ) -> None:
        self._terms, names = terms, terms.stand_ins.names
        columns = {names[x]: _for_formulaic(table[x], categories[x]) for x in categories}
        self.table = pd.DataFrame(columns, index=table.index)
        self._absorb = Absorber(effects, np.ones(len(table))) if effects else None

    def matrix(self, terms: Sequence[Term]) -> tuple[Array, ModelSpec]:
        """N x columns, and which columns each term made."""
        return self.computed(SimpleFormula(terms, _ordering="degree"), self.table)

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

    def computed(self, terms: Any, table: pd.DataFrame) -> tuple[Array, ModelSpec]:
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
        real = slice(-len(self.table), None)  # a prediction puts other rows before these
        if ref is None and self._spans(values[real, None]):
            bases = [levels[codes[real][values[real] != 0].min(initial=len(levels) - 1)]]
        return {x: values * (codes == at) for at, x in enumerate(levels) if x not in bases}


def _for_formulaic(values: pd.Series, as_categories: bool) -> pd.Series:
    """Only the sample's categories, and 1993 for 1993.0 in their names."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories()
    if is_float_dtype(values) and as_categories and values.mod(1).eq(0).all():
        return values.astype("int64")
    known = is_numeric_dtype(values) or is_datetime64_any_dtype(values)
    return values if known else values.astype(str).astype(object)


class Variable(NamedTuple):
    """A column of the regression: ``data`` times the statistics, which are given by spelling."""

    name: str
    term: str
    data: Array
    statistics: tuple[str, ...]
    levels: tuple[tuple[Code, str | None], ...]  # each factor from the metadata, and its level
    place: int  # among formulaic's columns

    @property
    def titles(self) -> tuple[str, ...]:
        return tuple(part for code, level in self.levels for part in _in_words(code, level))


class Variables:
    """``sample`` has a column for each of ``terms.inputs``; ``effects`` are level numbers."""

    def __init__(self, terms: Terms, sample: pd.DataFrame, effects: tuple[Array, ...]) -> None:
        years = _dates_in_splines(terms, sample)
        self._terms, self._sample = terms, sample.assign(**years)
        self._require_few_dummies()
        table = self._sample[list(terms.inputs)].assign(**dict.fromkeys(terms.statistics, 1.0))
        categories = terms.inputs | dict.fromkeys(terms.statistics, False)
        self._coder = Coder(terms, table, categories, effects)
        self.notes = self._date_notes()
        self.notes += [f"In its spline, the date {name!r} is measured in years." for name in years]
        self.outcome = self._outcome()
        self.regressors: list[Variable] = []  # in the order written
        self.splines: list[Spline] = []
        self.dummies: list[Dummies] = []
        if terms.regressors:
            self._code_regressors()

    def coded(self, name: str) -> pd.Series:
        """A column as the formula takes it."""
        return self._coder.table[self._terms.stand_ins.names[name]]

    def with_values(self, values: Mapping[str, object]) -> Array:
        """The regressors' data (regressors x N), were these columns to have these values."""
        # The real rows follow, so that no level goes missing.
        table, size = pd.concat([self._coder.table] * 2, ignore_index=True), len(self._sample)
        for name, value in values.items():
            column = table[name := self._terms.stand_ins.names[name]]
            column = column.astype(float) if isinstance(value, float) else column
            table[name] = column.where(table.index >= size, value)
        matrix = self._coder.computed(self._spec, table)[0]
        for each in self.regressors:
            if not np.allclose(matrix[size:, each.place], each.data):
                raise InputError(
                    f"{each.term} depends on other documents, so it has no value to predict at. "
                    "Use center() or scale(), or write the number out.",
                    see="--predict",
                )
        return matrix[:size].T[[each.place for each in self.regressors]]

    def _outcome(self) -> Variable:
        term = self._terms.outcome
        found = self._columns(term, *self._coder.matrix([self._coded(term)]))
        if len(found) != 1 or found[0].name != found[0].term:
            raise InputError(f"The outcome {str(term)!r} must be one column of numbers.")
        return found[0]

    def _code_regressors(self) -> None:
        terms, coded = self._terms, map(self._coded, self._terms.regressors)
        moving = {terms.codes[spelling].factor for spelling in terms.statistics}
        absorbed = self._coder.absorbed_margins(coded, moving) if terms.effects else []
        shown = [term for term in terms.regressors if self._coded(term) not in absorbed]
        if left_out := [_spelling(term) for term in terms.regressors if term not in shown]:
            self.notes.append(f"The fixed effects absorb these main effects: {listing(left_out)}.")
        every = [INTERCEPT] * terms.intercept + absorbed + [self._coded(term) for term in shown]
        values, self._spec = self._coder.matrix(every)
        for term in shown:
            columns = self._columns(term, values, self._spec)
            if spline := self._spline(term):
                self.splines.append(spline)
            else:
                columns = self._without_empty_cells(columns)
                self.dummies += self._dummies(columns)
            self.regressors += columns

    def _coded(self, term: Term) -> Term:
        return Term([self._terms.codes[factor.expr].factor for factor in term.factors])

    def _columns(self, term: Term, values: Array, spec: ModelSpec) -> list[Variable]:
        terms = self._terms
        if not (places := spec.term_indices[self._coded(term)]):
            raise InputError(
                f"The regressor {str(term)!r} has one value in the sample, or repeats another "
                "term. Remove it."
            )
        statistics = tuple(f.expr for f in term.factors if f.expr in terms.statistics)
        names = [terms.stand_ins.as_written(spec.column_names[at]) for at in places]
        for row, at in np.argwhere(~np.isfinite(values[:, places]))[:1]:
            raise InputError(
                f"{names[at]} is {values[row, places[at]]} for document "
                f"{self._sample.index[row]!r}. Correct the metadata, or filter such documents out.",
                see="--where",
            )
        levels = (self._levels(term, spec.column_names[at]) for at in places)
        return [
            Variable(name, _spelling(term), values[:, at], statistics, own, at)
            for name, at, own in zip(names, places, levels, strict=True)
        ]

    def _levels(self, term: Term, column: str) -> tuple[tuple[Code, str | None], ...]:
        """formulaic gives a column's levels only in its name, as in "a[T.x]:b"."""
        codes = {self._terms.codes[f.expr].factor.expr: f.expr for f in term.factors}
        factor = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
        found = re.finditer(rf"(?s)({factor})(?:\[(?:T\.)?(.*?)\])?(?=:(?:{factor})|\Z)", column)
        of_data = (each for each in found if codes[each[1]] not in self._terms.statistics)
        return tuple((self._terms.codes[codes[each[1]]], each[2]) for each in of_data)

    def _dummies(self, columns: list[Variable]) -> list[Dummies]:
        """One, if these columns differ in the level of one metadata column alone."""
        if len(columns) < 2 or len({len(each.levels) for each in columns}) > 1:
            return []
        factors = zip(*(each.levels for each in columns), strict=True)
        varying = [pairs for pairs in factors if len({level for _, level in pairs}) > 1]
        if len(varying) != 1 or (code := varying[0][0][0]).function in SPLINES:
            return []
        name, levels = code.words[0], tuple(str(level) for _, level in varying[0])
        present = group_codes(self._sample[name])[1] if name in self._sample else ()
        bases = tuple(x for x in present if x not in levels) if {*levels} <= {*present} else ()
        return [Dummies(name, len(self.regressors), levels, bases)]

    def _without_empty_cells(self, columns: list[Variable]) -> list[Variable]:
        empty = [each.name for each in columns if not each.data.any()]
        if len(empty) in (0, len(columns)):
            return columns
        self.notes.append(f"These dummies are zero throughout, and left out: {listing(empty)}.")
        return [each for each in columns if each.data.any()]

    def _spline(self, term: Term) -> Spline | None:
        """If the term is one, in no interaction, and no other regressor uses its column."""
        codes = self._terms.codes
        code = codes[term.factors[0].expr]
        if len(term.factors) > 1 or code.function not in SPLINES or len(code.inputs) != 1:
            return None
        (name,) = code.inputs
        factors = (factor for each in self._terms.regressors for factor in each.factors)
        alone = sum(name in codes[factor.expr].inputs for factor in factors) == 1
        if not (alone and is_numeric_dtype(self._sample[name])):
            return None
        grid = np.unique(self._sample[name].to_numpy(np.float64))
        if len(grid) > GRID_POINTS:
            grid = np.linspace(grid[0], grid[-1], GRID_POINTS)
        table = pd.DataFrame({self._terms.stand_ins.names[name]: grid})
        basis = self._coder.computed(self._spec.subset([self._coded(term)]), table)[0]
        defined = np.isfinite(basis).all(axis=1)
        rows = tuple(map(tuple, basis[defined].tolist()))
        family = "polynomial" if code.function == "poly" else "spline"
        return Spline(name, len(self.regressors), tuple(grid[defined].tolist()), rows, family)

    def _dummy_columns(self, term: Term) -> list[str]:
        """The columns that a term takes as categories."""
        found = []
        for factor in (each for each in term.factors if each.expr not in self._terms.statistics):
            for name, as_categories in self._terms.codes[factor.expr].inputs.items():
                is_words = factor.expr == name and not is_numeric_dtype(self._sample[name])
                found += [name] * (as_categories or is_words)
        return found

    def _require_few_dummies(self) -> None:
        for term in (self._terms.outcome, *self._terms.regressors):
            count = math.prod(self._sample[name].nunique() for name in self._dummy_columns(term))
            if count > MOST_COLUMNS or count * len(self._sample) > MOST_ENTRIES:
                raise InputError(
                    f"The term {str(term)!r} would make {count:,} columns of dummies. Absorb it "
                    "as a fixed effect: y ~ x | COLUMN."
                )

    def _date_notes(self) -> list[str]:
        names = {x: None for term in self._terms.regressors for x in self._dummy_columns(term)}
        return [
            f"The column {name!r} holds dates, and each gets a dummy of its own. For a trend, add "
            "a column of numbers."
            for name in names
            if not self._terms.inputs[name]
            and not is_numeric_dtype(self._sample[name])
            and dates(self._sample[name].drop_duplicates()) is not None
        ]


def require_independent(
    design: Design, names: Sequence[str], terms: Sequence[str], model: Factorization
) -> None:
    """Name the first regressor that the intercept, fixed effects and earlier regressors explain."""
    order = [*design.fixed, *design.moving]
    several = {names[at]: term for at, term in enumerate(terms) if terms.count(term) > 1}
    names = [names[item] for item in order] + ["shares"] * design.share_controls
    if len(design.rows) < len(names) + bool(design.effects):
        raise InputError(
            f"The regression has {len(design.rows)} documents for {len(names)} regressors. Use "
            "fewer regressors."
        )
    moving = design.moving_columns(design.evaluate(model.shares, model.topics), model.shares)
    lengths = np.linalg.norm(design.data[1:][design.fixed] * design.root, axis=1)
    lengths = np.append(lengths, np.linalg.norm(moving, axis=1))
    part = design.fixed_part
    within = np.hstack([part.within, part.absorb(moving.T) if part.absorb else moving.T])
    triangle = np.asarray(np.linalg.qr(within, mode="r"))
    sizes = np.linalg.norm(triangle, axis=0)
    absorbed = "the fixed effects" if any(map(np.any, design.effects)) else "the intercept"
    for at, name in enumerate(names):
        least = 1e-12 if at < len(design.fixed) else COLLINEAR
        if abs(triangle[at, at]) > max(COLLINEAR * sizes[at], least * lengths[at]):
            continue
        others = absorbed if lengths[at] else "nothing: it is zero throughout the sample"
        if sizes[at] > least * lengths[at]:
            parts = np.abs(np.linalg.solve(triangle[:at, :at], triangle[:at, at])) * sizes[:at]
            involved = np.flatnonzero(parts > 1e-6 * sizes[at])
            others = listing(dict.fromkeys(names[each] for each in involved))
            others += f", given {absorbed}" if design.effects else ""
        remedy = (
            "Remove a regressor, or fit fewer topics if some are unused or duplicated."
            if name == "shares"
            else "Remove it from the formula."
        )
        if name in several:
            remedy = (
                f"Remove a term, or take a column out of {several[name]!r}: with more base levels, "
                "as in i(year, treat, ref=[2001, 2002]), or for a natural spline with "
                "cr(x, df=4, constraints='center')."
            )
        raise InputError(f"The regressor {name!r} is collinear with {others}. {remedy}")


def _dates_in_splines(terms: Terms, sample: pd.DataFrame) -> dict[str, pd.Series]:
    """Each column of dates that is in splines alone, as years such as 1993.87."""
    years = {}
    for name in (each for each in terms.inputs if not is_numeric_dtype(sample[each])):
        uses = (code for code in terms.codes.values() if name in code.inputs)
        if all(x.function in SPLINES for x in uses) and (parsed := dates(sample[name])) is not None:
            since = parsed.dt.tz_localize(None) - pd.Timestamp("2000-01-01")
            years[name] = 2000 + since / pd.Timedelta(days=365.2425)
    return years


def _in_words(code: Code, level: str | None) -> tuple[str, ...]:
    if level in (None, "True"):
        return code.words
    first, *rest = code.words
    if code.function in SPLINES:
        return (f"{first}, term {level}",)
    return f"not {first}" if level == "False" else f"{first} = {level}", *rest


def _spelling(term: Term) -> str:
    return ":".join(factor.expr for factor in term.factors)
