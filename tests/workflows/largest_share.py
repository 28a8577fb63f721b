"""A whole statistic in one file: each document's largest share."""

from dataclasses import dataclass

import numpy as np

from topicbounds.statistics.measure import spelled, stored
from topicbounds.statistics.per_document import DocumentStatistic, RowMeasure


def largest_share(shares):
    return shares.max(axis=1)


@stored("largest_of_a_document")
@dataclass(frozen=True, eq=False, kw_only=True)
class LargestMeasure(RowMeasure):
    def values(self, shares, topics):
        return largest_share(shares)

    def pullback(self, shares, topics, weights):
        return np.eye(len(topics))[shares.argmax(axis=1)] * weights[:, None]


@spelled("largest", bare=True)
class Largest(DocumentStatistic):
    def measure(self, model):
        return LargestMeasure(name="largest", items=model.documents, description="Largest share")
