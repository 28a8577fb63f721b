"""The corrected estimates' errors where clusters are few, and clustered errors too small."""

from dataclasses import dataclass

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.statistics.registry import stored
from topicbounds.statistics.regression.estimates import Inference
from topicbounds.statistics.regression.jackknife import Jackknife
from topicbounds.statistics.regression.standard_errors import ErrorType
from topicbounds.statistics.regression.variance import Variance

ADVICE = "The corrected estimates therefore use the cluster jackknife (CRV3)."


@stored("two_way_or_jackknife")
@dataclass(frozen=True, eq=False, kw_only=True)
class TwoWayOrJackknife(Variance):
    """The larger of a two-way variance and the jackknife over the fewer clusters.

    Taking the largest follows MacKinnon, Nielsen and Webb (2024), "Jackknife inference with
    two-way clustering".
    """

    one_way: Jackknife

    def of(self, influence: Array, residuals: Array, moving: Array | None = None) -> float:
        one_way = self.one_way.of(influence, residuals, moving)
        return float(np.maximum(super().of(influence, residuals), one_way))


def jackknife_errors(errors: str, inference: Inference) -> str:
    """How to ask for the jackknife, if these ``errors`` are clustered and warn of few clusters."""
    asked = ErrorType.parse(errors, time="")
    if asked.kind != "Clustered" or not inference.warnings:
        return ""
    return f"crv3({asked.fewer_clusters(inference.variance)[0]!r})"


def with_jackknife(clustered: Variance, jackknife: Variance) -> Variance:
    assert isinstance(jackknife, Jackknife)
    if len(clustered.groups) == 1:
        return jackknife
    names = Variance.__dataclass_fields__
    return TwoWayOrJackknife(**{x: getattr(clustered, x) for x in names}, one_way=jackknife)
