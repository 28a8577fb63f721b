"""The ranges at each draw, and the table that averages them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.witness import Witness
from topicbounds.results.inference import (
    mean_over_draws,
    monte_carlo_error,
    robust_credible_interval,
    share_of_draws,
)
from topicbounds.results.outer import OuterDraws
from topicbounds.store.stored_run import StoredRun


@dataclass(frozen=True, eq=False)
class Draws:
    estimate: Array  # draws x rows, like lower and upper
    lower: Array
    upper: Array
    groups: Array
    feasible: Array
    moved: Array  # the largest mean change in a document's shares that any witness made
    near_zero: Array  # the fraction of shares that are all but zero
    attempts: pd.DataFrame
    level: float
    outer: OuterDraws

    @classmethod
    def read(cls, run: StoredRun) -> "Draws":
        shape = len(run.outcome.tasks), sum(len(measure.items) for measure in run.measures)
        columns: dict[str, Array] = {
            name: np.empty(shape) for name in ("estimate", "lower", "upper")
        }
        columns |= {name: np.empty(shape[0]) for name in ("feasible", "moved", "near_zero")}
        attempts, outer = [], OuterDraws.blank(shape, len(run.measures))
        for draw, record in enumerate(run.summaries()):
            for name, column in columns.items():
                column[draw] = record[name]
            outer.add(draw, record)
            if record.attempts:
                attempts.append(pd.DataFrame({"draw": draw, **record.attempts}))
        table = pd.concat(attempts, ignore_index=True) if attempts else pd.DataFrame()
        groups, level = np.array(run.outcome.groups), run.outcome.level
        return cls(**columns, groups=groups, attempts=table, level=level, outer=outer)

    def of_row(self, row: int) -> pd.DataFrame:
        ends = {name: getattr(self, name)[:, row] for name in ("estimate", "lower", "upper")}
        return pd.DataFrame({"draw": range(len(self.groups)), "fit": self.groups, **ends})

    def by_fit(self, values: Array) -> Array:
        """Draws x rows to fits x rows: the mean over each fit's draws."""
        fits = np.unique(self.groups)
        return np.array([mean_over_draws(values[self.groups == fit]) for fit in fits])

    def choices(self, row: int, end: str) -> tuple[Array, int]:
        """Which draws have a witness of a row, and the one to take by default."""
        defined = np.isfinite(self.lower[:, row])
        return defined, int(defined.argmax())

    def witness(self, run: StoredRun, row: int, end: str, draw: int) -> Witness:
        record = run.record(draw)
        return record.witness(int(record[f"{end}_witness"][row]))

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        table = rows.assign(
            estimate=mean_over_draws(self.estimate),
            lower=mean_over_draws(self.lower),
            upper=mean_over_draws(self.upper),
        ).join(
            self.outer.columns(rows, np.asarray(np.isfinite(self.lower).all(axis=0)), self.level)
        )
        if len(self.groups) == 1:
            return table
        intervals = np.full((len(rows), 2), np.nan)
        for row in np.flatnonzero(rows["optimised"]):
            ends = self.lower[:, row], self.upper[:, row]
            intervals[row] = robust_credible_interval(*ends, self.level)
        return table.assign(
            lower_error=monte_carlo_error(self.lower, self.groups),
            upper_error=monte_carlo_error(self.upper, self.groups),
            draws=np.isfinite(self.lower).sum(axis=0),
            credible_lower=intervals[:, 0],
            credible_upper=intervals[:, 1],
        ).join(self._signs(rows[rows["signed"]]))

    def _signs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """How often each sign occurs, beyond rounding."""
        lower, upper = self.lower[:, rows.index], self.upper[:, rows.index]
        least, optimised = rows["rounding"].to_numpy(), np.where(rows["optimised"], 1, np.nan)
        columns = {
            "both_signs": share_of_draws((lower < -least) & (upper > least), lower),
            "lower_probability": share_of_draws(lower > least, lower) * optimised,
            "upper_probability": share_of_draws(upper > least, lower) * optimised,
            "negative_draws": (upper < -least).sum(axis=0),
            "positive_draws": (lower > least).sum(axis=0),
            "negative_fits": (self.by_fit(upper) < -least).sum(axis=0),
            "positive_fits": (self.by_fit(lower) > least).sum(axis=0),
        }
        return pd.DataFrame(columns, rows.index)
