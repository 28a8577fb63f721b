"""The outcome at chosen values of some columns, averaged over the sample's other regressors."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import dates
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.estimates import Coefficients
from topicbounds.statistics.regression.observations import Observations
from topicbounds.statistics.regression.specification import Regression
from topicbounds.statistics.regression.variables import GRID_POINTS, Variables

MOST_VALUES, MOST_POINTS = 10, 250
SECOND_GRID = 5  # the points of a second column with many values, each of which is a line

Pairs = tuple[tuple[str, Any], ...]


def predictions(
    regression: Regression, coefficients: Coefficients, model: Factorization, columns: Sequence[str]
) -> Iterator[tuple[Pairs, Pairs]]:
    """At each point, the columns' values, and the weights that move the outcome's mean there.

    There are none unless every column is a regressor whose effect the coefficients hold in full.
    """
    if not columns:
        return
    design, observed = coefficients.design, Observations(regression, model)
    terms = observed.terms
    factors = (factor for term in terms.regressors for factor in term.factors)
    used = {name for factor in factors for name in terms.codes[factor.expr].inputs}
    used -= {name for names in terms.effects for name in names}
    used -= {name for shift in terms.stand_ins.shifts.values() for name in shift.of.inputs}
    if not set(columns) <= used:
        return
    table = observed.table[np.isin(observed.panel.documents, design.rows)]
    variables, grids = Variables(terms, table, design.effects), list[list[Any]]()
    for name in columns:
        size = SECOND_GRID if any(len(each) > MOST_VALUES for each in grids) else GRID_POINTS
        grids.append(_grid(table[name], variables.coded(name), terms.inputs[name], size))
    if np.prod([len(each) for each in grids]) > MOST_POINTS:
        raise InputError(f"There would be over {MOST_POINTS} predictions. Take coarser columns.")
    values, weights = design.evaluate(model.shares, model.topics), design.weights
    moving = [np.prod([values[at] for at in each], axis=0) for each in design.factors[1:]]
    for point in product(*grids):
        shown, coded = zip(*point, strict=True)
        changed = variables.with_values(dict(zip(columns, coded, strict=True)))
        gaps = zip(changed - design.data[1:], moving, strict=True)
        moves = (float((gap * statistic) @ weights / weights.sum()) for gap, statistic in gaps)
        on_items = tuple(zip(coefficients.items, moves, strict=True))
        yield tuple(zip(columns, shown, strict=True)), on_items


def _grid(
    written: pd.Series, coded: pd.Series, categories: bool, size: int
) -> list[tuple[Any, Any]]:
    """Each point as it is shown, and as the formula takes it."""
    order = coded.reset_index(drop=True).drop_duplicates().sort_values().index
    if len(order) <= MOST_VALUES or categories or not is_numeric_dtype(coded):
        return [(_shown(written.iloc[at]), coded.iloc[at]) for at in order]
    grid = np.linspace(coded.min(), coded.max(), size)
    if is_numeric_dtype(written) or (days := dates(written)) is None:
        return [(float(f"{each:.10g}"), each) for each in grid]
    shown = pd.date_range(days.min(), days.max(), size).strftime("%Y-%m-%d")
    return list(zip(shown, grid, strict=True))


def _shown(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | float):
        return int(value) if value == int(value) else value
    return str(value)
