"""The kinds of standard error that a user can state. Each is one class, listed in ``KINDS``."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.metadata.columns import cell, group_codes, in_order
from topicbounds.statistics.language import build
from topicbounds.statistics.measure import recast
from topicbounds.statistics.regression.estimates import Estimate, Inference
from topicbounds.statistics.regression.least_squares import Design, nested, overlap
from topicbounds.statistics.regression.variance import (
    Jackknife,
    TwoWayOrJackknife,
    Variance,
    effective_count,
)

FEW_CLUSTERS = 30  # or periods
FEW_EFFECTIVE_CLUSTERS = 10
MOST_JACKKNIFE_ENTRIES = 5 * 10**7
_TOO_SMALL = "tend to be too small"

Warnings = tuple[tuple[str, str], ...]  # each a fact and an advice


def parse_errors(text: str, time: str | None) -> "ErrorKind":
    makers = {example.partition("(")[0]: partial(kind, time) for example, kind in KINDS.items()}
    makers |= {name.upper(): make for name, make in makers.items()}
    return build(text, makers, f"Write the errors as one of {', '.join(KINDS)}.")


class ErrorKind:
    """It is made from the regression's time column, and then the arguments of its spelling."""

    name: ClassVar[str]
    robust = True
    columns: tuple[str, ...] = ()  # the clusters, or the time
    lags = 0
    assumption = ""  # a sentence for the statement of its convention

    def __init__(self, time: str | None) -> None:
        self.time = time

    def __str__(self) -> str:
        return f"{self.name} errors" + f" by {' and '.join(self.columns)}" * bool(self.columns)

    def inference(self, slopes: Estimate, sample: pd.DataFrame, level: float) -> Inference:
        """The slopes' t, with a statement of the small-sample convention."""
        design, count, groups = slopes.design, len(sample), self._groups(sample)
        for name, codes in zip(self.columns or ["the sample"], groups, strict=False):
            if codes.max() < max(1, self.lags):
                raise InputError(
                    f"{self} need at least {max(1, self.lags) + 1} groups or periods, but "
                    f"{name} has {codes.max() + 1}. Choose other errors."
                )
        k = self._parameters(design, groups)
        if count <= k:
            raise InputError(
                f"{count} documents leave no degrees of freedom for errors on {k} parameters. "
                "Use fewer regressors or fixed effects."
            )
        factor, scale, freedom = self._factor(count, k, groups)
        variance = Variance(self.robust, groups, self.lags, scale, freedom=freedom, level=level)
        convention = (
            f"{self}: the variance has the factor {factor}; N = {count:,}, k = {k:,}. "
            f"{100 * level:g}% intervals use the critical value {variance.critical:.4f}, from t "
            f"with {freedom:,} degrees of freedom.{self.assumption}"
        )
        conventions = (*slopes.conventions, convention)
        return recast(slopes, Inference, name="t", variance=variance, conventions=conventions)

    def warnings(self, t: Inference) -> Warnings:
        """Where the errors of the coefficients in focus rest on too few clusters or periods."""
        return ()

    def for_corrected(self, t: Inference) -> tuple[Variance, str]:
        """The variance of an audit's corrected estimates, and a sentence if it is another."""
        return t.variance, ""

    def _groups(self, sample: pd.DataFrame) -> tuple[Array, ...]:
        return ()

    def _parameters(self, design: Design, groups: tuple[Array, ...]) -> int:
        return design.parameters

    def _factor(self, count: int, k: int, groups: tuple[Array, ...]) -> tuple[str, float, int]:
        """In words, as a number, and the degrees of freedom."""
        return "N/(N-k)", count / (count - k), count - k


class Classical(ErrorKind):
    name, robust = "Classical", False

    def for_corrected(self, t: Inference) -> tuple[Variance, str]:
        said = "The corrected estimates have HC1 errors, since their noise varies with length."
        return replace(t.variance, robust=True, scale=t.variance.scale * len(t.design.rows)), said

    def _factor(self, count: int, k: int, groups: tuple[Array, ...]) -> tuple[str, float, int]:
        return "1/(N-k)", 1 / (count - k), count - k


class HC1(ErrorKind):
    name = "HC1"


class Clustered(ErrorKind):
    name = "Clustered"

    def __init__(self, time: str | None, first: str, second: str | None = None) -> None:
        self.columns = tuple(str(each) for each in (first, second) if each is not None)
        if second is not None:
            self.assumption = (
                " A two-way variance can be negative; t and the interval are then undefined."
            )

    def warnings(self, t: Inference) -> Warnings:
        count, (name, codes) = t.variance.freedom + 1, self._fewer(t.variance)
        advice = f"Use the cluster jackknife: the errors crv3({name})."
        if count < FEW_CLUSTERS:
            fact = f"With only {count} clusters of {name}, clustered errors {_TOO_SMALL}."
            return ((fact, advice),)
        sizes = (effective_count(each, codes) for each in _influences(t))
        if (effective := min(sizes, default=count)) < FEW_EFFECTIVE_CLUSTERS:
            fact = f"A coefficient rests on about {effective:.0f} of the {count:,} clusters"
            return ((f"{fact} of {name}, so its clustered errors {_TOO_SMALL}.", advice),)
        return ()

    def for_corrected(self, t: Inference) -> tuple[Variance, str]:
        """Few clusters get the jackknife, unless it would be too slow."""
        one_way = _jackknife(t.variance, t.design, self._fewer(t.variance)[1])
        if not (one_way and self.warnings(t)):
            return t.variance, ""
        said = "As the clusters are few, the corrected estimates use the cluster jackknife (CRV3)."
        two_way = recast(t.variance, TwoWayOrJackknife, one_way=one_way)
        return (two_way if len(self.columns) == 2 else one_way), said

    def _fewer(self, variance: Variance) -> tuple[str, Array]:
        """The column that has the fewest clusters, and its codes."""
        return min(zip(self.columns, variance.groups, strict=False), key=lambda x: x[1].max())

    def _groups(self, sample: pd.DataFrame) -> tuple[Array, ...]:
        groups = [group_codes(sample[name])[0] for name in self.columns]
        return (*groups, overlap(groups)) if len(groups) == 2 else tuple(groups)

    def _parameters(self, design: Design, groups: tuple[Array, ...]) -> int:
        """Less the fixed effects that are nested in the clusters."""
        inner = (x for x in design.effects if any(nested(x, each) for each in groups[:2]))
        return design.parameters - sum(int(codes.max()) for codes in inner)

    def _factor(self, count: int, k: int, groups: tuple[Array, ...]) -> tuple[str, float, int]:
        freedom = min(int(codes.max()) for codes in groups)
        words = f"G/(G-1) x (N-1)/(N-k), with G = {freedom + 1:,}"
        return words, (freedom + 1) / freedom * (count - 1) / (count - k), freedom


class ClusterJackknife(Clustered):
    name = "Cluster-jackknife (CRV3)"
    for_corrected = ErrorKind.for_corrected

    def __init__(self, time: str | None, cluster: str) -> None:
        super().__init__(time, cluster)

    def inference(self, slopes: Estimate, sample: pd.DataFrame, level: float) -> Inference:
        t = super().inference(slopes, sample, level)
        if not (jackknife := _jackknife(t.variance, t.design, t.variance.groups[0])):
            raise InputError(
                f"{self} would be too slow with so many regressors and levels of fixed effects "
                f"that cut across clusters. Use cluster({self.columns[0]}), or fewer effects."
            )
        return replace(t, variance=jackknife)

    def warnings(self, t: Inference) -> Warnings:
        assert isinstance(t.variance, Jackknife)
        if not any(np.isnan(t.variance.leverage()(x)).any() for x in _influences(t)):
            return ()
        fact = f"A coefficient rests on one cluster of {self.columns[0]}, so it has no error."
        return ((fact, "No cluster-robust error is valid for it."),)


class NeweyWest(ErrorKind):
    name = "Newey-West"
    shares_periods = False  # whether several documents may be in one

    def __init__(self, time: str | None, lags: int) -> None:
        require_count("The number of lags", lags, 0)
        self.columns, self.lags = () if time is None else (time,), lags
        self.assumption = (
            " No time column was given, so the documents' order is taken as that of time."
            if time is None
            else " Consecutive periods in the sample count as one lag apart, gaps or not."
        )

    def __str__(self) -> str:
        return f"{super().__str__()}, {self.lags} lags"

    def _groups(self, sample: pd.DataFrame) -> tuple[Array, ...]:
        if not self.columns:
            return (np.arange(len(sample)),)
        periods = group_codes(in_order(sample[self.columns[0]]))[0]
        if not self.shares_periods and (again := pd.Index(periods).duplicated()).any():
            raise InputError(
                f"{cell(sample[self.columns[0]][again])}, as an earlier one does. Newey-West "
                f"errors need one document a period: use driscoll_kraay({self.lags})."
            )
        return (periods,)


class DriscollKraay(NeweyWest):
    name = "Driscoll-Kraay"
    shares_periods = True
    _factor = Clustered._factor

    def __init__(self, time: str | None, lags: int) -> None:
        super().__init__(time, lags)
        if time is None:
            raise InputError(
                "Driscoll-Kraay errors need each document's period. Give a time column.",
                see="--time",
            )

    def warnings(self, t: Inference) -> Warnings:
        count = t.variance.freedom + 1
        fact = f"With only {count} periods, Driscoll-Kraay errors {_TOO_SMALL}."
        return ((fact, "Compare them with clustered errors."),) * (count < FEW_CLUSTERS)


KINDS: dict[str, type[ErrorKind]] = {  # by an example of the spelling
    "classical": Classical,
    "hc1": HC1,
    "cluster(firm)": Clustered,
    "cluster(firm, year)": Clustered,
    "crv3(firm)": ClusterJackknife,
    "newey_west(4)": NeweyWest,
    "driscoll_kraay(4)": DriscollKraay,
}


def _jackknife(plain: Variance, design: Design, clusters: Array) -> Jackknife | None:
    """None if the regressors and dummies are too many."""
    dummies = sum(int(x.max()) + 1 for x in design.effects if not nested(x, clusters))
    size = len(design.data) + design.share_controls + dummies
    if max(len(clusters), (int(clusters.max()) + 1) * size) * size > MOST_JACKKNIFE_ENTRIES:
        return None
    return recast(plain, Jackknife, groups=(clusters,), regressors=design.fixed_part)


def _influences(t: Inference) -> Array:
    """Of the coefficients in focus, where they are the same in every factorization."""
    return t.design.influence[list(t.focus) * t.design.linear]
