"""The ranges at J draws, and inference from them. Arrays are draws x rows, NaN where undefined."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.witness import Witness
from topicbounds.identified_set.certificates.certificate import Claims
from topicbounds.identified_set.records import Record
from topicbounds.results.outer import OUT_OF_FOCUS
from topicbounds.store.stored_run import StoredRun

NO_CERTIFICATE = "the run has no certificate"


@dataclass(frozen=True, eq=False)
class OuterDraws:
    """What the draws' certificates prove together."""

    lower: Array  # draws x rows, NaN where nothing is proved
    upper: Array
    reasons: list[Counter[str]]  # for each measure, at how many draws each reason applied
    # By row and draw: the sign, the level and the fraction produced.
    breakdowns: dict[int, dict[int, Array]] = field(default_factory=dict)

    @classmethod
    def blank(cls, shape: tuple[int, int], measures: int) -> "OuterDraws":
        reasons: list[Counter[str]] = [Counter() for _ in range(measures)]
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), reasons)

    def add(self, draw: int, record: Record) -> None:
        claims = Claims.read(record.arrays)
        for place, tally in enumerate(self.reasons):
            tally.update(filter(None, [claims.reasons[place] if claims else NO_CERTIFICATE]))
        if claims:
            self.lower[draw], self.upper[draw] = claims.ends
            for row, *claim in claims.breakdowns:
                self.breakdowns.setdefault(int(row), {})[draw] = np.array(claim)

    def columns(self, rows: pd.DataFrame, defined: Array, level: float) -> pd.DataFrame:
        """A row has outer figures only if it is ``defined`` and bounded at every draw."""
        count, rounding = len(self.lower), rows["rounding"].to_numpy()
        bounded = np.isfinite(self.lower).sum(axis=0)
        whole = np.where((bounded == count) & defined, 1, np.nan)
        positive, negative = (
            (self.lower > rounding).sum(axis=0),
            (self.upper < -rounding).sum(axis=0),
        )
        reasons = np.array(
            [max(x, key=x.__getitem__, default=OUT_OF_FOCUS) for x in self.reasons], dtype=object
        )
        columns = {
            "outer_lower": self.lower.mean(axis=0) * whole,
            "outer_upper": self.upper.mean(axis=0) * whole,
            "bounded_draws": bounded,
            "proved_positive": positive,
            "proved_negative": negative,
            "unproved": np.where(bounded < count, reasons[rows["measure"]], ""),
        }
        if count > 1:
            intervals = np.full((len(rows), 2), np.nan)
            for row in np.flatnonzero((whole == 1) & (rows["optimised"] | ~rows["per_document"])):
                ends = self.lower[:, row], self.upper[:, row]
                intervals[row] = robust_credible_interval(*ends, level)
            signed = np.where(rows["signed"], whole, np.nan)
            columns |= {
                "outer_credible_lower": intervals[:, 0],
                "outer_credible_upper": intervals[:, 1],
                "outer_lower_probability": positive / count * signed,
                "outer_upper_probability": (1 - negative / count) * signed,
            }
        return pd.DataFrame(columns, rows.index).join(self._breakdown_columns())

    def _breakdown_columns(self) -> pd.DataFrame:
        """Where every draw has a level, for one sign: the highest, and the least produced."""
        found = {}
        for row, claims in self.breakdowns.items():
            signs, levels, produced = np.transpose(list(claims.values()))
            if len(claims) == len(self.lower) and np.ptp(signs) == 0:
                found[row] = signs[0], levels.max(), produced.min()
        names = ["breakdown_sign", "breakdown_level", "breakdown_produced"]
        return pd.DataFrame(list(found.values()), list(found), names if found else None)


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


def share_of_draws(condition: Array, values: Array) -> Array:
    """The share that meets a condition, of the draws at which the values are defined."""
    return mean_over_draws(np.where(np.isfinite(values), condition, np.nan))
