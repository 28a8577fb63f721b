"""The fits that the sample method and the profile found, and the ranges that they span."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.witness import Witness
from topicbounds.store.stored_run import StoredRun


@dataclass(frozen=True, eq=False)
class Likelihoods:
    values: Array  # witnesses x rows
    places: list[tuple[int, int]]  # each witness's task, and its number there
    attempts: pd.DataFrame  # a row a witness
    allowed_loss: float
    own_loss: float | None  # by which the user's fit falls short of the best, where it is known

    @classmethod
    def read(cls, run: StoredRun) -> "Likelihoods":
        values, places, attempts = [], [], []
        for task, record in enumerate(run.summaries()):
            values.append(record["values"])
            places += [(task, number) for number in range(len(record["values"]))]
            kind = "restart" if task < run.outcome.count else "path"
            attempts.append(pd.DataFrame({"kind": kind, **record.attempts}))
        table = pd.concat(attempts, ignore_index=True).rename_axis("witness").reset_index()
        table["loss"] = table["loglik"].max() - table["loglik"]
        own = run.outcome.own_loglik
        own_loss = None if own is None else max(table["loglik"].max() - own, 0.0)
        return cls(np.vstack(values), places, table, run.request.loss, own_loss)

    @property
    def losses(self) -> Array:
        """In nats, from the best fit found overall."""
        return self.attempts["loss"].to_numpy()

    def attaining(self, sign: int) -> Array:
        """For each row, the witness with the most extreme value within the allowed loss."""
        usable = (self.losses <= self.allowed_loss)[:, None] & np.isfinite(self.values)
        extreme = np.where(usable, sign * self.values, -np.inf).argmax(axis=0)
        return np.where(usable.any(axis=0), extreme, self.losses.argmin())

    def of_row(self, row: int) -> pd.DataFrame:
        return self.attempts.assign(value=self.values[:, row])

    def choices(self, row: int, end: str) -> tuple[Array, int]:
        """Which fits give a row a value, and the one that attains this end."""
        attaining = self.attaining(1 if end == "upper" else -1)
        return np.isfinite(self.values[:, row]), int(attaining[row])

    def witness(self, run: StoredRun, row: int, end: str, draw: int) -> Witness:
        task, number = self.places[draw]
        return run.record(task).witness(number)

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        columns, best = np.arange(len(rows)), self.values[self.losses.argmin()]
        lower, upper = self.attaining(-1), self.attaining(1)
        other = (self.values * best < 0) & (np.abs(self.values) > rows["rounding"].to_numpy())
        costs = np.where(other, self.losses[:, None], np.inf).min(axis=0)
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
        fits = self.of_row(row).dropna(subset="value")
        fits = fits.sort_values("loss", kind="stable").drop_duplicates("value")
        value = fits["value"]
        outermost = fits[(value == value.cummin()) | (value == value.cummax())]
        return outermost.sort_values("value")[["value", "loglik", "loss", "witness", "converged"]]
