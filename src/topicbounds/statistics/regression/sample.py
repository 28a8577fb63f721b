"""Which documents a regression uses, and whether its regressors can be told apart in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import cell, group_codes
from topicbounds.core.metadata.filters import selection
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.fixed_effects import overlap, singletons
from topicbounds.statistics.regression.least_squares import COLLINEAR, Design


class Sample:
    """The documents still in, with a note for each reason that some are out."""

    def __init__(self, ids: pd.Index, notes: Sequence[str] = ()) -> None:
        self._ids = ids.to_numpy()
        self.kept = np.ones(len(self._ids), dtype=bool)
        self.notes = list(notes)

    def leave_out(self, documents: Array, reason: str) -> None:
        if not (leaving := documents & self.kept).any():
            return
        self.kept = self.kept & ~leaving
        if not self.kept.any():
            raise InputError(
                f"No document is left for the regression once those {reason} are out. Check that "
                "column, or remove it."
            )
        self.notes.append(
            f"Left out of the regression, but not the topic model, {reason}: "
            f"{listing(self._ids[leaving], 20)}."
        )

    def keep_where(self, metadata: pd.DataFrame, condition: str) -> None:
        chosen, unknown = selection(metadata, condition)
        self.leave_out(unknown, f"with a missing value in the filter {condition!r}")
        self.kept &= chosen

    def keep_complete(self, table: pd.DataFrame) -> None:
        for name, values in table.items():
            self.leave_out(values.isna().to_numpy(), f"with {name!r} missing")

    def keep_weighted(self, weights: pd.Series | None) -> None:
        if weights is None:
            return
        self.keep_complete(weights.to_frame())
        if (bad := self.kept & ~weights.between(0, np.inf, "left").to_numpy()).any():
            raise InputError(f"{cell(weights[bad])}. A weight must be finite and not negative.")
        self.leave_out((weights == 0).to_numpy(), f"with a {weights.name!r} of zero")

    def fixed_effects(self, table: pd.DataFrame, effects: list[list[str]]) -> tuple[Array, ...]:
        """Level numbers in the sample, once documents alone in a level are out of it."""
        codes = [
            overlap([group_codes(table[name][self.kept])[0] for name in names]) for names in effects
        ]
        alone = np.zeros(len(self.kept), dtype=bool)
        alone[self.kept] = single = singletons(codes)
        self.leave_out(alone, "alone in a level of a fixed effect")
        return tuple(overlap([each[~single]]) for each in codes)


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
    lengths = np.linalg.norm(
        np.vstack([design.data[1:][design.fixed] * design.root, moving]), axis=1
    )
    within = np.hstack([design.within, design.absorb(moving.T) if design.absorb else moving.T])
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
