"""What a box says about the shares and topics of the factorizations in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates.enclosure import Box, enclose
from topicbounds.identified_set.certificates.expansions import Expansion, Form, NoProofError
from topicbounds.identified_set.certificates.intervals import MARGIN, Interval
from topicbounds.statistics.measure import NamedTopic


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

    def inner_products(self, first: Array, second: Array) -> Expansion:
        """The product of each row of ``first @ M`` with the same row of ``second @ M``."""
        middle, radius = self.matrix.middle, self.matrix.radius
        reach = radius @ radius.T

        def weighted(weights: Array) -> Form:
            gram = first.T @ (weights[:, None] * second)
            gram = (gram + gram.T) / 2
            slopes, squares = gram @ middle, gram.diagonal() * reach.diagonal()
            crossed = (np.abs(gram) * reach).sum() - np.abs(squares).sum()
            spread = crossed + MARGIN * np.abs(weights).sum() * (1 + self.matrix.size.max()) ** 2
            constant = -(slopes * middle).sum()
            least, most = np.minimum(squares, 0).sum(), np.maximum(squares, 0).sum()
            return Form(2 * slopes, constant + least - spread, constant + most + spread)

        left = self.new_shares.bounds if first is self.shares else self.mixed(first).bounds
        right = left if second is first else self.mixed(second).bounds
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
