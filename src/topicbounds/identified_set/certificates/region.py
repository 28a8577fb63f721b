"""What a box says about the shares and topics of the factorizations in it.

That includes cuts: linear inequalities that M obeys. Any multipliers on them give a bound, by weak
duality (Lemma 3 of docs/proofs.md). A solver may propose the multipliers, but the bound is computed
here, so the solver is never trusted (Neumaier and Shcherbina, 2004).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates.enclosure import Box, enclose
from topicbounds.identified_set.certificates.expansions import Expansion, Form, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.identified_set.certificates.packing import Packing, good_prices
from topicbounds.statistics.measure import NamedTopic


class Multipliers(NamedTuple):
    """Each cut says that one entry of a new factor is not negative."""

    topics: Array  # the entry's topic
    places: Array  # its document, or D plus its term
    weights: Array

    @classmethod
    def none(cls) -> "Multipliers":
        return cls(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Region:
    """The exact factorizations of ``shares @ topics`` (D x K and K x V) in a bounded box."""

    shares: Array
    topics: Array
    box: Box
    cache: dict[Any, Any] = field(default_factory=dict)  # what several statistics are built on

    @property
    def matrix(self) -> Interval:
        return self.box.matrix

    @cached_property
    def new_shares(self) -> Expansion:
        return self.mixed(self.shares)

    def mixed(self, rows: Array) -> Expansion:
        """``rows @ M`` (n x K), where the rows are documents' shares or means of them."""
        return _shares_in(rows, self.matrix, lambda weights: rows.T @ weights)

    def share_of(self, names: Sequence[NamedTopic]) -> Expansion:
        """Each document's summed shares of the topics with these names."""
        chosen = np.isin(range(len(self.topics)), [self.locate(name) for name in names])
        columns = self.matrix[:, chosen].sum(axis=1) & -self.matrix[:, ~chosen].sum(axis=1) + 1
        return _shares_in(self.shares, columns, lambda x: np.outer(x @ self.shares, chosen))

    def inner_products(self, rows: Array) -> Expansion:
        """The product of each document's new shares with its row of ``rows @ M``."""
        middle, radius = self.matrix.middle, self.matrix.radius
        reach = radius @ radius.T

        def weighted(weights: Array) -> Form:
            gram = self.shares.T @ (weights[:, None] * rows)
            gram = (gram + gram.T) / 2
            slopes, squares = gram @ middle, gram.diagonal() * reach.diagonal()
            crossed = (np.abs(gram) * reach).sum() - np.abs(squares).sum()
            spread = crossed + MARGIN * np.abs(weights).sum() * (1 + self.matrix.size.max()) ** 2
            constant = -(slopes * middle).sum()
            least, most = np.minimum(squares, 0).sum(), np.maximum(squares, 0).sum()
            return Form(2 * slopes, constant + least - spread, constant + most + spread)

        left = self.new_shares.bounds
        right = left if rows is self.shares else self.mixed(rows).bounds
        ends = (np.einsum("dk,dk->d", *x) for x in zip(left.ends, right.ends, strict=True))
        return Expansion(Interval(*ends).widened().clipped(0, 1 + MARGIN), weighted)

    def probabilities(self, values: Array) -> Interval:
        """``Q @ values``, for a vector of K sums of the topics' entries."""
        if not self.box.row_sums.lower.min() > 0:
            return Interval(0 * values, 0 * values + 1)
        mixing, scales = self.box.mixing, self.box.row_sums.reciprocal()
        bounds = (mixing * (values - values[:, None])).sum(axis=1) * scales + values
        bounds &= ((mixing * values).sum(axis=1) + values) * scales  # the better in a wide box
        return bounds.widened(MARGIN * (values.max() + 0.1))

    def locate(self, name: NamedTopic) -> int:
        """The fit's topic that this name follows in every factorization, if that is proved."""
        place = name.locate(self.topics)
        mass = self.probabilities(self.topics[:, name.keywords].sum(axis=1))
        if not mass.lower[place] > np.delete(mass.upper, place).max(initial=0):
            raise NoProofError(f"the name {name.name!r} may pass to another topic")
        return place

    @cached_property
    def new_topics(self) -> Interval:
        """K x V."""
        box, topics = self.box, self.topics
        if not box.row_sums.lower.min() > 0:
            return Interval(np.zeros(topics.shape), np.ones(topics.shape))
        scaled = Interval(topics + box.mixing.lower @ topics, topics + box.mixing.upper @ topics)
        rounding = MARGIN * topics.max(axis=0) * (1 + box.mixing.size.sum(axis=1).max())
        return (scaled.widened(rounding) * box.row_sums.reciprocal()[:, None]).clipped(0, 1)

    @cached_property
    def _packing(self) -> Packing:
        top = np.maximum(self.matrix.upper, 0)
        return Packing(self.shares, top, (top - self.matrix.lower) * (1 - np.eye(len(top))))

    def quick_multipliers(self, form: Form) -> Multipliers:
        """Multipliers on the shares' cuts, found for each column of M alone and with no solver."""
        if isinstance(form.slopes, float):
            return Multipliers.none()
        packing = self._packing
        gains = np.maximum(form.slopes.diagonal()[:, None] - form.slopes, 0) * packing.depths
        weights = good_prices(gains.T[:, None], packing.loads)[:, 0] / packing.room
        topics, ranks = np.nonzero(weights)
        return Multipliers(topics, packing.rows[topics, ranks], weights[topics, ranks])

    def cuts(self, topics: Array, places: Array) -> tuple[Array, Array, Array]:
        """For n cuts: the K entries of M that each involves (n x K, as flat indices), their
        coefficients, and a constant. Each sum is at least zero."""
        documents, count = self.shares.shape
        of_shares = places < documents
        every = np.arange(count)
        entries = np.where(
            of_shares[:, None], every * count + topics[:, None], topics[:, None] * count + every
        )
        slopes, constants = np.empty(entries.shape), np.full(len(places), MARGIN)
        slopes[of_shares] = self.shares[places[of_shares]]
        if not of_shares.all():
            slopes[~of_shares], constants[~of_shares] = self._cuts_of_topics(
                topics[~of_shares], places[~of_shares] - documents
            )
        return entries, slopes, constants

    def _cuts_of_topics(self, topics: Array, terms: Array) -> tuple[Array, Array]:
        """The old topic is M times the new ones, of which its own part is not negative. Each other
        part is concave in its entry of M at worst, and so lies above the secant."""
        entries, new = self.matrix.off_diagonal()[topics], self.new_topics.transposed[terms]
        first, last = (new * entries.lower).lower, (new * entries.upper).lower
        widths = entries.upper - entries.lower
        slopes = np.divide(last - first, widths, out=np.zeros(widths.shape), where=widths > 0)
        own = self.topics[topics, terms]
        intercepts = np.minimum(first - slopes * entries.lower, last - slopes * entries.upper)
        rounding = MARGIN * (own + (entries.size * new.upper).sum(axis=1) + 0.1)
        return -slopes, own - intercepts.sum(axis=1) + rounding

    def slacks(self, point: Array) -> tuple[Array, Array]:
        """Every cut at one M, as a fraction of how much it can vary: K x D and K x V."""
        shares, new, entries = self.shares, self.new_topics, self.matrix.off_diagonal()
        of_shares = point.T @ shares.T / (self.matrix.radius.T @ shares.T + 1e-100)
        along = np.clip((point - entries.lower) / (2 * entries.radius + 1e-100), 0, 1)
        parts = np.array([(1 - along) * entries.lower, along * entries.upper])
        negative, positive = np.minimum(parts, 0).sum(axis=0), np.maximum(parts, 0).sum(axis=0)
        of_topics = self.topics - negative @ new.upper - positive @ new.lower
        return of_shares, of_topics / (entries.radius @ new.upper + 1e-100)

    def quick_maximum(self, form: Form) -> float:
        """An upper bound that needs no solver.

        Each column of M is a direction times a scale. A share's sign does not depend on its
        scale, so bounding by columns can prove one in a wide box.
        """
        terms = (self.box.directions * form.slopes).widened().sum(axis=0) * self.box.scales
        by_columns = float(form.most + terms.widened().upper.sum())
        return min(by_columns, self.maximum(form, self.quick_multipliers(form)))

    def maximum(self, form: Form, multipliers: Multipliers) -> float:
        """An upper bound on the form, which is valid whatever the multipliers are."""
        matrix, weights = self.matrix, np.maximum(multipliers.weights, 0)
        if not len(weights):
            return form.maximum(matrix)
        if not 0 <= multipliers.topics.min() <= multipliers.topics.max() < len(matrix.lower):
            raise ValueError("a proof names a topic that the fit does not have")
        entries, slopes, constants = self.cuts(multipliers.topics, multipliers.places)
        added = np.bincount(entries.ravel(), (weights[:, None] * slopes).ravel(), matrix.lower.size)
        rounding = 1e-3 * MARGIN * matrix.size.max() * (weights @ np.abs(slopes).sum(axis=1))
        constant = float(weights @ constants + rounding)
        return (form + Form(added.reshape(matrix.lower.shape), constant, constant)).maximum(matrix)


def _shares_in(rows: Array, columns: Interval, slopes: Callable[[Array], Array]) -> Expansion:
    """``rows @ columns``, which are shares. ``slopes`` gives a weighted sum's derivative in M."""

    def weighted(weights: Array) -> Form:
        rounding = MARGIN * float(np.abs(weights).sum())
        return Form(slopes(weights), -rounding, rounding)

    bounds = Interval(rows @ columns.lower, rows @ columns.upper)
    return Expansion(bounds.widened(MARGIN).clipped(0, 1), weighted)


def enclose_fit(model: Factorization) -> Region | None:
    """The region that holds all the model's exact factorizations, or None if none is proved."""
    box = enclose(model.shares, model.topics)
    return None if box is None else Region(model.shares, model.topics, box)
