"""Linear inequalities that M obeys in a region, and the bound that any multipliers on them give.

This is weak duality (Lemma 3 of docs/proofs.md). A solver may propose the multipliers, but
the bound is computed here, so the solver is never trusted (Neumaier and Shcherbina, 2004).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.expansions import Form
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.packing import Packing, good_prices
from topicbounds.identified_set.certificates.region import Region


class Multipliers(NamedTuple):
    """Each cut says that one entry of a new factor is not negative."""

    topics: Array  # the entry's topic
    places: Array  # its document, or D plus its term
    weights: Array

    @classmethod
    def none(cls) -> "Multipliers":
        return cls(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Cuts:
    region: Region

    @classmethod
    def of(cls, region: Region) -> "Cuts":
        """One for each region, so that what it computes is kept."""
        return region.cache.setdefault(cls, cls(region))

    @cached_property
    def new_topics(self) -> Interval:
        """K x V."""
        box, topics = self.region.box, self.region.topics
        if not box.row_sums.lower.min() > 0:
            return Interval(np.zeros(topics.shape), np.ones(topics.shape))
        scaled = Interval(topics + box.mixing.lower @ topics, topics + box.mixing.upper @ topics)
        rounding = MARGIN * topics.max(axis=0) * (1 + box.mixing.size.sum(axis=1).max())
        return (scaled.widened(rounding) * box.row_sums.reciprocal()[:, None]).clipped(0, 1)

    @cached_property
    def _packing(self) -> Packing:
        matrix = self.region.matrix
        top = np.maximum(matrix.upper, 0)
        return Packing(self.region.shares, top, (top - matrix.lower) * (1 - np.eye(len(top))))

    def quick_multipliers(self, form: Form) -> Multipliers:
        """Multipliers on the shares' cuts, found for each column of M alone and with no solver."""
        if isinstance(form.slopes, float):
            return Multipliers.none()
        packing = self._packing
        gains = np.maximum(form.slopes.diagonal()[:, None] - form.slopes, 0) * packing.depths
        weights = good_prices(gains.T[:, None], packing.loads)[:, 0] / packing.room
        topics, ranks = np.nonzero(weights)
        return Multipliers(topics, packing.rows[topics, ranks], weights[topics, ranks])

    def rows(self, topics: Array, places: Array) -> tuple[Array, Array, Array]:
        """For n cuts: the K entries of M that each involves (n x K, as flat indices), their
        coefficients, and a constant. Each sum is at least zero."""
        shares = self.region.shares
        count, of_shares = shares.shape[1], places < len(shares)
        every = np.arange(count)
        entries = np.where(
            of_shares[:, None], every * count + topics[:, None], topics[:, None] * count + every
        )
        slopes, constants = np.empty(entries.shape), np.full(len(places), MARGIN)
        slopes[of_shares] = shares[places[of_shares]]
        if not of_shares.all():
            slopes[~of_shares], constants[~of_shares] = self._of_topics(
                topics[~of_shares], places[~of_shares] - len(shares)
            )
        return entries, slopes, constants

    def _of_topics(self, topics: Array, terms: Array) -> tuple[Array, Array]:
        """The old topic is M times the new ones, of which its own part is not negative. Each other
        part is concave in its entry of M at worst, and so lies above the secant."""
        entries, new = self.region.matrix.off_diagonal()[topics], self.new_topics.transposed[terms]
        first, last = (new * entries.lower).lower, (new * entries.upper).lower
        widths = entries.upper - entries.lower
        slopes = np.divide(last - first, widths, out=np.zeros(widths.shape), where=widths > 0)
        own = self.region.topics[topics, terms]
        intercepts = np.minimum(first - slopes * entries.lower, last - slopes * entries.upper)
        rounding = MARGIN * (own + (entries.size * new.upper).sum(axis=1) + 0.1)
        return -slopes, own - intercepts.sum(axis=1) + rounding

    def slacks(self, point: Array) -> tuple[Array, Array]:
        """Every cut at one M, as a fraction of how much it can vary: K x D and K x V."""
        region, new = self.region, self.new_topics
        of_shares = point.T @ region.shares.T / (region.matrix.radius.T @ region.shares.T + 1e-100)
        entries = region.matrix.off_diagonal()
        along = np.clip((point - entries.lower) / (2 * entries.radius + 1e-100), 0, 1)
        parts = np.array([(1 - along) * entries.lower, along * entries.upper])
        negative, positive = np.minimum(parts, 0).sum(axis=0), np.maximum(parts, 0).sum(axis=0)
        of_topics = region.topics - negative @ new.upper - positive @ new.lower
        return of_shares, of_topics / (entries.radius @ new.upper + 1e-100)

    def quick_maximum(self, form: Form) -> float:
        """An upper bound that needs no solver."""
        by_columns = form.maximum_by_columns(self.region.box.directions, self.region.box.scales)
        return min(by_columns, self.maximum(form, self.quick_multipliers(form)))

    def maximum(self, form: Form, multipliers: Multipliers) -> float:
        """An upper bound on the form, which is valid whatever the multipliers are."""
        matrix, weights = self.region.matrix, np.maximum(multipliers.weights, 0)
        if not len(weights):
            return form.maximum(matrix)
        if not 0 <= multipliers.topics.min() <= multipliers.topics.max() < len(matrix.lower):
            raise ValueError("a proof names a topic that the fit does not have")
        entries, slopes, constants = self.rows(multipliers.topics, multipliers.places)
        added = np.bincount(entries.ravel(), (weights[:, None] * slopes).ravel(), matrix.lower.size)
        rounding = 1e-3 * MARGIN * matrix.size.max() * (weights @ np.abs(slopes).sum(axis=1))
        constant = float(weights @ constants + rounding)
        return (form + Form(added.reshape(matrix.lower.shape), constant, constant)).maximum(matrix)
