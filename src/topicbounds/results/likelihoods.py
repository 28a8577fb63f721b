"""The fits that the sample method and the profile found, and the ranges that they span."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from topicbounds.arrays import Array
from topicbounds.store.stored_run import StoredRun


@dataclass(frozen=True, eq=False)
class Likelihoods:
    values: Array  # witnesses x rows
    places: list[tuple[int, int]]  # each witness's task, and its number there
    attempts: pd.DataFrame  # a row a witness
    allowed_loss: float

    @classmethod
    def read(cls, run: StoredRun) -> "Likelihoods":
        values, places, attempts = [], [], []
        for task, record in enumerate(run.summaries()):
            values.append(record["values"])
            places += [(task, number) for number in range(len(record["values"]))]
            kind = "path" if run.result["tasks"][task].startswith("paths") else "restart"
            attempts.append(pd.DataFrame({"kind": kind, **record.attempts}))
        table = pd.concat(attempts, ignore_index=True).rename_axis("witness").reset_index()
        table["loss"] = table["loglik"].max() - table["loglik"]
        return cls(np.vstack(values), places, table, run.request.get("loss", np.inf))

    @property
    def losses(self) -> Array:
        """In nats, from the best fit found overall."""
        return self.attempts["loss"].to_numpy()

    def attaining(self, sign: int) -> Array:
        """For each row, the witness with the most extreme value within the allowed loss."""
        usable = (self.losses <= self.allowed_loss)[:, None] & np.isfinite(self.values)
        extreme = np.where(usable, sign * self.values, -np.inf).argmax(axis=0)
        return np.where(usable.any(axis=0), extreme, self.losses.argmin())

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        columns, best = np.arange(len(rows)), self.values[self.losses.argmin()]
        lower, upper = self.attaining(-1), self.attaining(1)
        costs = np.where(self.values * best < 0, self.losses[:, None], np.inf).min(axis=0)
        return rows.assign(
            estimate=best,
            lower=self.values[lower, columns],
            upper=self.values[upper, columns],
            lower_gap=self.losses[lower],
            upper_gap=self.losses[upper],
            sign_cost=np.where(rows["signed"] & np.isfinite(costs), costs, np.nan),
        )

    def envelope(self, row: int) -> pd.DataFrame:
        """The fits whose value is beyond that of every better fit, in order of value."""
        fits = self.attempts.assign(value=self.values[:, row]).dropna(subset="value")
        fits = fits.sort_values("loss", kind="stable").drop_duplicates("value")
        value = fits["value"]
        outermost = fits[(value == value.cummin()) | (value == value.cummax())]
        return outermost.sort_values("value")[["value", "loglik", "loss", "witness", "converged"]]
