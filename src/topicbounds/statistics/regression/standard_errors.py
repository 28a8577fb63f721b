"""The kinds of standard error: their spellings, small-sample factors and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.metadata.columns import cell, group_codes, in_order
from topicbounds.statistics.language import Spellings, build
from topicbounds.statistics.regression.fixed_effects import nested, overlap
from topicbounds.statistics.regression.jackknife import Jackknife
from topicbounds.statistics.regression.least_squares import Design, FixedPart
from topicbounds.statistics.regression.variance import Variance

SPELLINGS = (
    "classical, hc1, cluster(firm), cluster(firm, year), crv3(firm), newey_west(4) or "
    "driscoll_kraay(4)"
)
JACKKNIFE = "Cluster-jackknife (CRV3)"
FEW_CLUSTERS = 30  # or periods
FEW_EFFECTIVE_CLUSTERS = 10
MOST_JACKKNIFE_ENTRIES = 5 * 10**7


@dataclass(frozen=True)
class ErrorType:
    kind: str
    columns: tuple[str, ...] = ()  # the clusters, or the time
    lags: int = 0

    @classmethod
    def parse(cls, text: str, time: str | None) -> "ErrorType":
        def lagged(kind: str, lags: int) -> "ErrorType":
            require_count("The number of lags", lags, 0)
            return cls(kind, () if time is None else (time,), lags)

        def clustered(first: str, second: str | None = None) -> "ErrorType":
            return cls("Clustered", tuple(str(x) for x in (first, second) if x is not None))

        spellings: Spellings = {
            "classical": lambda: cls("Classical"),
            "hc1": lambda: cls("HC1"),
            "HC1": lambda: cls("HC1"),
            "cluster": clustered,
            "crv3": lambda cluster: cls(JACKKNIFE, (str(cluster),)),
            "CRV3": lambda cluster: cls(JACKKNIFE, (str(cluster),)),
            "newey_west": lambda lags: lagged("Newey-West", lags),
            "driscoll_kraay": lambda lags: lagged("Driscoll-Kraay", lags),
        }
        chosen = build(text, spellings, f"Write the errors as {SPELLINGS}.")
        if chosen.kind == "Driscoll-Kraay" and time is None:
            raise InputError(
                "Driscoll-Kraay errors need each document's period. Give a time column.",
                see="--time",
            )
        return chosen

    def __str__(self) -> str:
        columns = f" by {' and '.join(self.columns)}" if self.columns else ""
        lags = f", {self.lags} lags" if self.over_time else ""
        return f"{self.kind} errors{columns}{lags}"

    @property
    def over_time(self) -> bool:
        return self.kind in ("Newey-West", "Driscoll-Kraay")

    @property
    def clustered(self) -> bool:
        return self.kind in ("Clustered", JACKKNIFE)

    def variance(self, sample: pd.DataFrame, design: Design, level: float) -> tuple[Variance, str]:
        """The variance for this sample, and a statement of its small-sample convention."""
        count, groups = len(sample), self._groups(sample)
        slopes, effects = len(design.data) - 1 + design.share_controls, design.effects
        counted = [
            codes
            for codes in effects
            if not (self.clustered and any(nested(codes, each) for each in groups[:2]))
        ]
        k = slopes + bool(effects) + sum(int(codes.max()) for codes in counted)
        if count <= k:
            raise InputError(
                f"{count} documents leave no degrees of freedom for errors on {k} parameters. "
                "Use fewer regressors or fixed effects."
            )
        factor, scale, freedom = "N/(N-k)", count / (count - k), count - k
        if self.kind == "Classical":
            factor, scale = "1/(N-k)", 1 / (count - k)
        elif self.clustered or self.kind == "Driscoll-Kraay":
            freedom = min(int(codes.max()) for codes in groups)
            factor = f"G/(G-1) x (N-1)/(N-k), with G = {freedom + 1:,}"
            scale = (freedom + 1) / freedom * (count - 1) / (count - k)
        robust = self.kind != "Classical"
        variance = Variance(
            robust=robust, groups=groups, lags=self.lags, scale=scale, freedom=freedom, level=level
        )
        if self.kind == JACKKNIFE:
            variance = self._jackknife(variance, design)
        return variance, (
            f"{self}: the variance has the factor {factor}; N = {count:,}, k = {k:,}. "
            f"{100 * level:g}% intervals use the critical value {variance.critical:.4f}, from t "
            f"with {freedom:,} degrees of freedom.{self._assumption(groups)}"
        )

    def warnings(
        self, variance: Variance, design: Design, focus: Sequence[int]
    ) -> tuple[tuple[str, str], ...]:
        """Facts and advice, where the errors rest on too few clusters or periods to be trusted."""
        count, harm = variance.freedom + 1, "tend to be too small"
        influences = design.influence[list(focus)] if design.linear else ()
        if self.kind == "Driscoll-Kraay" and count < FEW_CLUSTERS:
            fact = f"With only {count} periods, Driscoll-Kraay errors {harm}."
            return ((fact, "Compare them with clustered errors."),)
        if isinstance(variance, Jackknife) and any(
            np.isnan(variance.leverage()(each)).any() for each in influences
        ):
            fact = f"A coefficient rests on one cluster of {self.columns[0]}, so it has no error."
            return ((fact, "No cluster-robust error is valid for it."),)
        if self.kind != "Clustered":
            return ()
        name, codes = self.fewer_clusters(variance)
        advice = f"Use the cluster jackknife: the errors crv3({name})."
        if count < FEW_CLUSTERS:
            return ((f"With only {count} clusters of {name}, clustered errors {harm}.", advice),)
        effective = min((_effective(each, codes) for each in influences), default=count)
        if effective < FEW_EFFECTIVE_CLUSTERS:
            fact = f"A coefficient rests on about {effective:.0f} of the {count:,} clusters"
            return ((f"{fact} of {name}, so its clustered errors {harm}.", advice),)
        return ()

    def fewer_clusters(self, variance: Variance) -> tuple[str, Array]:
        """The column that has the fewest clusters, and its codes."""
        return min(zip(self.columns, variance.groups, strict=False), key=lambda x: x[1].max())

    def _jackknife(self, variance: Variance, design: Design) -> Jackknife:
        clusters = variance.groups[0]
        dummies = sum(int(x.max()) + 1 for x in design.effects if not nested(x, clusters))
        size = len(design.data) + design.share_controls + dummies
        if max(len(clusters), (int(clusters.max()) + 1) * size) * size > MOST_JACKKNIFE_ENTRIES:
            raise InputError(
                f"{self} would be too slow with {size:,} regressors and levels of fixed effects "
                f"that cut across clusters. Use cluster({self.columns[0]}), or fewer effects."
            )
        regressors = FixedPart(design.data, tuple(design.fixed), design.weights, design.effects)
        return Jackknife(**vars(variance), regressors=regressors)

    def _groups(self, sample: pd.DataFrame) -> tuple[Array, ...]:
        keys = (sample[name] for name in self.columns)
        groups = [group_codes(in_order(each) if self.over_time else each)[0] for each in keys]
        if self.kind == "Newey-West" and not groups:
            groups = [np.arange(len(sample))]
        elif self.kind == "Newey-West" and (again := pd.Index(groups[0]).duplicated()).any():
            raise InputError(
                f"{cell(sample[self.columns[0]][again])}, as an earlier one does. Newey-West "
                f"errors need one document a period: use driscoll_kraay({self.lags})."
            )
        for name, codes in zip(self.columns or ["the sample"], groups, strict=False):
            if codes.max() < max(1, self.lags):
                raise InputError(
                    f"{self} need at least {max(1, self.lags) + 1} groups or periods, but "
                    f"{name} has {codes.max() + 1}. Choose other errors."
                )
        return (*groups, overlap(groups)) if len(groups) == 2 else tuple(groups)

    def _assumption(self, groups: tuple[Array, ...]) -> str:
        if self.over_time and not self.columns:
            return " No time column was given, so the documents' order is taken as that of time."
        if self.over_time:
            return " Consecutive periods in the sample count as one lag apart, gaps or not."
        if len(groups) > 1:
            return " A two-way variance can be negative; t and the interval are then undefined."
        return ""


def _effective(influence: Array, clusters: Array) -> float:
    """The effective number of clusters of Carter, Schnepel and Steigerwald (2017), "Asymptotic
    behavior of a t-test robust to cluster heterogeneity", for errors uncorrelated within them."""
    parts = np.bincount(clusters, np.square(influence / np.abs(influence).max()))
    return float(parts.sum() ** 2 / (parts @ parts))
