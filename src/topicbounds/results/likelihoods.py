"""The fits that the sample method and the profile found, and the ranges that they span."""

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.witness import Witness
from topicbounds.store.stored_run import StoredRun


class Likelihoods:
    def __init__(self, run: StoredRun) -> None:
        values, attempts, self.places = [], [], []  # each witness's task, and its number there
        for task, record in enumerate(run.summaries()):
            values.append(record["values"])
            self.places += [(task, number) for number in range(len(record["values"]))]
            kind = "restart" if task < run.outcome.count else "path"
            attempts.append(pd.DataFrame({"kind": kind, **record.attempts}))
        table = pd.concat(attempts, ignore_index=True).rename_axis("witness").reset_index()
        self.values, self.allowed_loss = np.vstack(values), run.request.loss  # witnesses x rows
        best, own = table["loglik"].max(), run.outcome.own_loglik
        self.losses = best - table["loglik"].to_numpy()  # in nats
        self.own_loss = None if own is None else max(best - own, 0.0)  # that of the user's fit
        self.attempts = table.assign(loss=self.losses)

    def attaining(self, sign: int) -> Array:
        """For each row, the witness with the most extreme value within the allowed loss."""
        usable = (self.losses <= self.allowed_loss)[:, None] & np.isfinite(self.values)
        extreme = np.where(usable, sign * self.values, -np.inf).argmax(axis=0)
        return np.where(usable.any(axis=0), extreme, self.losses.argmin())

    def of_row(self, row: int) -> pd.DataFrame:
        return self.attempts.assign(value=self.values[:, row])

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
            outer_lower=np.nan,  # a proof covers one product, and these fits have many
            outer_upper=np.nan,
        )

    def envelope(self, row: int) -> pd.DataFrame:
        """The fits whose value is beyond that of every better fit, in order of value."""
        fits = self.of_row(row).dropna(subset="value")
        fits = fits.sort_values("loss", kind="stable").drop_duplicates("value")
        value = fits["value"]
        outermost = fits[(value == value.cummin()) | (value == value.cummax())]
        return outermost.sort_values("value")[["value", "loglik", "loss", "witness", "converged"]]
