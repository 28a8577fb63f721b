"""The proof of one tightened end: a tree that halves the box, with multipliers at each leaf."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.cuts import Cuts, Multipliers
from topicbounds.identified_set.certificates.enclosure import Box, sweep
from topicbounds.identified_set.certificates.expansions import Form, NoProofError
from topicbounds.identified_set.certificates.intervals import Interval
from topicbounds.identified_set.certificates.measures import ONE, expand_item
from topicbounds.identified_set.certificates.region import Region
from topicbounds.statistics.measure import Measure

SWEEPS_AFTER_A_SPLIT = 2


@dataclass(eq=False)
class Tree:
    multipliers: Multipliers  # which prove the bound at a leaf
    # Otherwise: an entry of F as a flat index, where it is split, and the trees below and above.
    split: tuple[int, float, "Tree", "Tree"] | None = None


class End(NamedTuple):
    """One end of one item, as a number to bound from above."""

    measure: Measure
    item: int
    sign: int  # -1 for the lower end, 1 for the upper

    def expand(self, region: Region) -> tuple[Form, float]:
        """Its form, and the bound that needs no multipliers."""
        try:
            expansion = expand_item(self.measure, region, self.item).scaled(self.sign)
        except NoProofError:
            return Form(0.0, -np.inf, np.inf), np.inf
        return expansion.weighted(ONE), float(expansion.bounds.upper)

    def maximum(self, region: Region | None, tree: Tree) -> float:
        """The bound that a tree proves. Any tree proves one, since its leaves cover the region."""
        if region is None:
            return -np.inf
        form, bound = self.expand(region)
        if tree.split is None:
            return min(bound, Cuts.of(region).maximum(form, tree.multipliers))
        entry, at, *trees = tree.split
        return min(bound, max(map(self.maximum, halves(region, entry, at), trees)))

    def narrow(self, ends: Array, region: Region, tree: Tree) -> None:
        """Move this one of an item's two outer ``ends`` in to the bound that a tree proves."""
        side = int(self.sign > 0)
        ends[side] = self.sign * min(self.sign * ends[side], self.maximum(region, tree))


def halves(region: Region, entry: int, at: float) -> list[Region | None]:
    """The parts where one entry of F is at most and at least ``at``; None for an empty one."""
    unmixing = region.box.unmixing
    chosen = (np.arange(unmixing.lower.size) == entry).reshape(unmixing.lower.shape)
    below = Interval(unmixing.lower, np.where(chosen, at, unmixing.upper))
    above = Interval(np.where(chosen, at, unmixing.lower), unmixing.upper)
    by_topic, parts = np.ascontiguousarray(region.shares.T), []
    for half in below, above:
        box: Box | None = Box(region.box.mixing, unmixing & half)
        for _ in range(SWEEPS_AFTER_A_SPLIT):
            box = box and sweep(by_topic, region.topics, box)
        parts.append(Region(region.shares, region.topics, box) if box else None)
    return parts
