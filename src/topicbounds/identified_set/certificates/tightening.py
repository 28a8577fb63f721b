"""Building the proof of one end: the linear programme, then best-first branch and bound."""

from dataclasses import dataclass, field

import numpy as np

from topicbounds.identified_set.certificates.branching import End, Split, Tree, halves
from topicbounds.identified_set.certificates.cuts import Cuts, Multipliers
from topicbounds.identified_set.certificates.programme import best_multipliers
from topicbounds.identified_set.certificates.region import Region


@dataclass(eq=False)
class _Node:
    region: Region | None
    bound: float = -np.inf
    multipliers: Multipliers = field(default_factory=Multipliers.none)
    split: tuple[int, float, "_Node", "_Node"] | None = None

    def tree(self) -> Tree:
        if self.split is None:
            return self.multipliers
        entry, at, below, above = self.split
        return Split(entry, at, below.tree(), above.tree())


def tighten(end: End, region: Region, splits: int = 0, enough: float = -np.inf) -> Tree:
    """A proof for the end, with at most ``splits`` splits, and none once it is below ``enough``."""
    root = _solved(end, region, Multipliers.none(), -np.inf)
    leaves = [root]
    for _ in range(splits):
        worst = max(leaves, key=lambda leaf: leaf.bound)
        if worst.region is None or worst.bound < enough:
            break
        unmixing = worst.region.box.unmixing
        entry = int(unmixing.radius.argmax())
        at = float(unmixing.middle.flat[entry])
        parts = halves(worst.region, entry, at)
        below, above = (_solved(end, part, worst.multipliers, enough) for part in parts)
        worst.split = entry, at, below, above
        leaves = [*(leaf for leaf in leaves if leaf is not worst), below, above]
    return root.tree()


def _solved(end: End, region: Region | None, start: Multipliers, enough: float) -> _Node:
    if region is None:
        return _Node(None)
    form, bound = end.expand(region)
    if bound < enough:
        return _Node(region, bound)
    by_cuts, multipliers = best_multipliers(Cuts.of(region), form, start, enough)
    return _Node(region, min(bound, by_cuts), multipliers)
