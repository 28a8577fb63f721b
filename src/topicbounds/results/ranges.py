"""The ranges that a run's tasks span: over draws, or over the fits that a likelihood reached."""

import math
from statistics import mode

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.model import Witness
from topicbounds.identified_set.records import Record
from topicbounds.results.wording import OUT_OF_FOCUS
from topicbounds.store.stored_run import StoredRun

NO_CERTIFICATE = "the run has no certificate"


class Draws:
    def __init__(self, run: StoredRun) -> None:
        blank = np.full(sum(len(each.items) for each in run.measures), np.nan)
        uncertified = dict.fromkeys(("outer_lower", "outer_upper"), blank)
        uncertified["outer_reasons"] = np.full(len(run.measures), NO_CERTIFICATE)
        records = [Record({**uncertified, **each.arrays}) for each in run.summaries()]

        def stacked(*names: str) -> list[Array]:
            return [np.array([each[name] for each in records]) for name in names]

        self.estimate, self.lower, self.upper = stacked("estimate", "lower", "upper")
        self.outer_lower, self.outer_upper, self.reasons = stacked(*uncertified)
        # One figure a draw. The last two are the largest mean change in a document's shares that
        # any witness made, and the fraction of shares that are all but zero.
        self.feasible, self.moved, self.near_zero = stacked("feasible", "moved", "near_zero")
        self.groups, self.level = np.array(run.outcome.groups), run.outcome.level
        levels = ({row[0]: row[:4] for row in x.arrays.get("breakdowns", ())} for x in records)
        self.breakdowns = [each for by_row in levels for each in by_row.values()]  # one a draw
        tried = [
            pd.DataFrame({"draw": at, **x.attempts}) for at, x in enumerate(records) if x.attempts
        ]
        self.attempts = pd.concat(tried or [pd.DataFrame()], ignore_index=True)

    def of_row(self, row: int) -> pd.DataFrame:
        ends = {name: getattr(self, name)[:, row] for name in ("estimate", "lower", "upper")}
        return pd.DataFrame({"draw": range(len(self.groups)), "fit": self.groups, **ends})

    def by_fit(self, values: Array) -> Array:
        """Draws x rows to fits x rows: the mean over each fit's draws."""
        fits = np.unique(self.groups)
        return np.array([mean_over_draws(values[self.groups == fit]) for fit in fits])

    def witness(self, run: StoredRun, row: int, end: str, draw: int) -> Witness:
        record = run.record(draw)
        return record.witness(int(record[f"{end}_witness"][row]))

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        means = {x: mean_over_draws(getattr(self, x)) for x in ("estimate", "lower", "upper")}
        table = rows.assign(**means, **self._proved(rows)).join(self._breakdowns())
        if len(self.groups) == 1:
            return table
        table = table.assign(
            lower_error=monte_carlo_error(self.lower, self.groups),
            upper_error=monte_carlo_error(self.upper, self.groups),
            draws=np.isfinite(self.lower).sum(axis=0),
            **self._credible("credible", self.lower, self.upper, rows["optimised"]),
        )
        return table.join(self._signs(table[table["signed"]]))

    def _credible(self, name: str, lower: Array, upper: Array, usable: Array) -> dict[str, Array]:
        ends = np.full((2, len(usable)), np.nan)
        for row in np.flatnonzero(usable):
            ends[:, row] = robust_credible_interval(lower[:, row], upper[:, row], self.level)
        return {f"{name}_lower": ends[0], f"{name}_upper": ends[1]}

    def _signs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """How often each sign occurs, beyond rounding."""
        lower, upper = self.lower[:, rows.index], self.upper[:, rows.index]
        least, optimised = rows["rounding"].to_numpy(), np.where(rows["optimised"], 1, np.nan)
        columns = {
            "both_signs": ((lower < -least) & (upper > least)).sum(axis=0) / rows["draws"],
            "lower_probability": (lower > least).sum(axis=0) / rows["draws"] * optimised,
            "upper_probability": (upper > least).sum(axis=0) / rows["draws"] * optimised,
            "negative_draws": (upper < -least).sum(axis=0),
            "positive_draws": (lower > least).sum(axis=0),
            "negative_fits": (self.by_fit(upper) < -least).sum(axis=0),
            "positive_fits": (self.by_fit(lower) > least).sum(axis=0),
        }
        return pd.DataFrame(columns, rows.index)

    def _proved(self, rows: pd.DataFrame) -> dict[str, Array]:
        """A row has outer figures only if it is defined and bounded at every draw."""
        lower, upper, count = self.outer_lower, self.outer_upper, len(self.groups)
        bounded, least = np.isfinite(lower).sum(axis=0), rows["rounding"].to_numpy()
        whole = (bounded == count) & np.isfinite(self.lower).all(axis=0)
        reasons = [mode([*filter(None, each)] or [OUT_OF_FOCUS]) for each in self.reasons.T]
        columns = {
            "outer_lower": np.where(whole, lower.mean(axis=0), np.nan),
            "outer_upper": np.where(whole, upper.mean(axis=0), np.nan),
            "bounded_draws": bounded,
            "proved_positive": (lower > least).sum(axis=0),
            "proved_negative": (upper < -least).sum(axis=0),
            "unproved": np.where(bounded < count, np.take(reasons, rows["measure"]), ""),
        }
        if count > 1:
            usable = whole & (rows["optimised"] | ~rows["per_document"])
            signed = np.where(whole & rows["signed"], 1, np.nan)
            columns |= self._credible("outer_credible", lower, upper, usable)
            columns["outer_lower_probability"] = columns["proved_positive"] / count * signed
            columns["outer_upper_probability"] = (1 - columns["proved_negative"] / count) * signed
        return columns

    def _breakdowns(self) -> pd.DataFrame:
        """Where every draw has a level, for one sign: the highest, and the least produced."""
        claims = pd.DataFrame(self.breakdowns, columns=["row", "sign", "level", "produced"])
        by_row = claims.groupby(claims["row"].astype(int))
        whole = (by_row.size() == len(self.groups)) & (by_row["sign"].nunique() == 1)
        found = by_row.agg({"sign": "first", "level": "max", "produced": "min"})[whole]
        return found.add_prefix("breakdown_") if len(found) else pd.DataFrame()


def mean_over_draws(values: Array) -> Array:
    counts = np.isfinite(values).sum(axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def monte_carlo_error(values: Array, groups: Array) -> Array:
    """The standard error of the mean. Draws from one fit are not independent, so it is clustered
    by fit; with a single fit it is conditional on that fit."""
    clusters = groups if len(np.unique(groups)) > 1 else np.arange(len(values))
    centre, defined = mean_over_draws(values), np.isfinite(values)
    squares, present = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for cluster in np.unique(clusters):
        squares += np.nansum(values[clusters == cluster] - centre, axis=0) ** 2
        present += defined[clusters == cluster].any(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(squares * present / (present - 1)) / defined.sum(axis=0)
    return np.where(present > 1, error, np.nan)


def robust_credible_interval(lower: Array, upper: Array, level: float) -> tuple[float, float]:
    """The shortest interval that contains ``ceil(level * J)`` of one row's J ranges."""
    defined = np.isfinite(lower)
    if not defined.any():
        return math.nan, math.nan
    order = np.argsort(lower[defined])
    lower, upper = lower[defined][order], upper[defined][order]
    needed = math.ceil(level * len(lower) - 1e-9)
    candidates = [
        (float(lower[first]), float(np.partition(upper[first:], needed - 1)[needed - 1]))
        for first in range(len(lower) - needed + 1)
    ]
    return min(candidates, key=lambda ends: ends[1] - ends[0])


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
