"""The ranges at each draw, and the table that averages them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from topicbounds.arrays import Array
from topicbounds.results.inference import (
    mean_over_draws,
    monte_carlo_error,
    robust_credible_interval,
    share_of_draws,
)
from topicbounds.results.rows import OPTIMISED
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

    @classmethod
    def read(cls, run: StoredRun) -> "Draws":
        shape = len(run.result["tasks"]), sum(len(measure.items) for measure in run.measures)
        columns: dict[str, Array] = {
            name: np.empty(shape) for name in ("estimate", "lower", "upper")
        }
        columns |= {name: np.empty(shape[0]) for name in ("feasible", "moved", "near_zero")}
        attempts = []
        for draw, record in enumerate(run.summaries()):
            for name, column in columns.items():
                column[draw] = record[name]
            if record.attempts:
                attempts.append(pd.DataFrame({"draw": draw, **record.attempts}))
        table = pd.concat(attempts, ignore_index=True) if attempts else pd.DataFrame()
        return cls(**columns, groups=np.array(run.result["groups"]), attempts=table)

    def of_row(self, row: int) -> pd.DataFrame:
        ends = {name: getattr(self, name)[:, row] for name in ("estimate", "lower", "upper")}
        return pd.DataFrame({"draw": range(len(self.groups)), "fit": self.groups, **ends})

    def table(self, rows: pd.DataFrame, level: float) -> pd.DataFrame:
        table = rows.assign(
            estimate=mean_over_draws(self.estimate),
            lower=mean_over_draws(self.lower),
            upper=mean_over_draws(self.upper),
        )
        if len(self.groups) == 1:
            return table
        signed, optimised = rows["signed"].to_numpy(), rows["search"].isin(OPTIMISED).to_numpy()
        intervals = np.full((len(rows), 2), np.nan)
        for row in np.flatnonzero(optimised):
            intervals[row] = robust_credible_interval(self.lower[:, row], self.upper[:, row], level)

        def share(condition: Array, wanted: Array) -> Array:
            shares = np.full(len(rows), np.nan)
            shares[wanted] = share_of_draws(condition[:, wanted], self.lower[:, wanted])
            return shares

        return table.assign(
            lower_error=monte_carlo_error(self.lower, self.groups),
            upper_error=monte_carlo_error(self.upper, self.groups),
            draws=np.isfinite(self.lower).sum(axis=0),
            both_signs=share((self.lower < 0) & (self.upper > 0), signed),
            credible_lower=intervals[:, 0],
            credible_upper=intervals[:, 1],
            lower_probability=share(self.lower > 0, signed & optimised),
            upper_probability=share(self.upper > 0, signed & optimised),
        )
