"""Building the proof of one end: the linear programme, then best-first branch and bound."""

from typing import NamedTuple

import numpy as np

from topicbounds.identified_set.certificates.branching import End, Tree, halves
from topicbounds.identified_set.certificates.cuts import Cuts, Multipliers
from topicbounds.identified_set.certificates.programme import best_multipliers
from topicbounds.identified_set.certificates.region import Region


class _Leaf(NamedTuple):
    bound: float
    region: Region | None  # None if it is empty
    tree: Tree


def tighten(end: End, region: Region, splits: int, enough: float) -> Tree:
    """A proof for the end, with at most ``splits`` splits, and none once it is below ``enough``."""
    leaves = [root := _solved(end, region, Multipliers.none(), -np.inf)]
    for _ in range(splits):
        bound, part, tree = leaves.pop(int(np.argmax([leaf.bound for leaf in leaves])))
        if part is None or bound < enough:
            break
        entry = int(part.box.unmixing.radius.argmax())
        at = float(part.box.unmixing.middle.flat[entry])
        leaves += (_solved(end, half, tree.multipliers, enough) for half in halves(part, entry, at))
        tree.split = entry, at, leaves[-2].tree, leaves[-1].tree
    return root.tree


def _solved(end: End, region: Region | None, start: Multipliers, enough: float) -> _Leaf:
    if region is None:
        return _Leaf(-np.inf, None, Tree(Multipliers.none()))
    form, bound = end.expand(region)
    if bound < enough:
        return _Leaf(bound, region, Tree(Multipliers.none()))
    by_cuts, multipliers = best_multipliers(Cuts.of(region), form, start, enough)
    return _Leaf(min(bound, by_cuts), region, Tree(multipliers))
