"""What is proved at one fit, with the proofs, and the arrays in which a run stores it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.breakdown import Breakdown
from topicbounds.identified_set.certificates.enclosure import Box, sweep
from topicbounds.identified_set.certificates.expansions import Form, NoProofError
from topicbounds.identified_set.certificates.intervals import Interval
from topicbounds.identified_set.certificates.measures import ONE, expand_item
from topicbounds.identified_set.certificates.region import Multipliers, Region
from topicbounds.statistics.measure import Measure

LEAF = -1
SWEEPS_AFTER_A_SPLIT = 2
PROOFS = ("proof_box", "proof_ends", "proof_nodes", "proof_cuts", "proof_breakdowns")
TIGHTENED = "outer_tightened"  # true in a record whose every row was tightened


@dataclass(eq=False)
class Tree:
    """The proof of one tightened end: it halves the box, and has multipliers at each leaf."""

    multipliers: Multipliers  # which prove the bound at a leaf
    # Otherwise: an entry of F as a flat index, where it is split, and the trees below and above.
    split: tuple[int, float, "Tree", "Tree"] | None = None

    def preorder(self) -> Iterator["Tree"]:
        yield self
        for half in self.split[2:] if self.split else ():
            yield from half.preorder()


class Goal(NamedTuple):
    """One end of one item, as a number that a search maximises and a proof bounds above."""

    measure: Measure
    item: int
    sign: int  # -1 for the lower end, 1 for the upper

    def __call__(self, shares: Array, topics: Array) -> float:
        return self.sign * self.measure.value(shares, topics, self.item)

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
            return min(bound, region.maximum(form, tree.multipliers))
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


@dataclass(frozen=True, eq=False)
class Certificate:
    """Rows are the measures' items in turn."""

    ends: Array  # 2 x rows: the outer bounds, NaN where nothing is proved
    reasons: tuple[str, ...]  # for each measure, why some item has no bounds; or empty
    box: Box | None = None
    trees: Mapping[tuple[int, int], Tree] = field(default_factory=dict)  # by row and sign
    breakdowns: Mapping[int, Breakdown] = field(default_factory=dict)  # by row

    def arrays(self) -> dict[str, Array]:
        """The names are a file format. Those in ``PROOFS`` are only for checking."""
        found = dict(zip(("outer_lower", "outer_upper"), self.ends, strict=True))
        found["outer_reasons"] = np.array(self.reasons, dtype=str)
        if (box := self.box) is not None:
            found["proof_box"] = np.array([[x.lower, x.upper] for x in (box.mixing, box.unmixing)])
        if nodes := [node for tree in self.trees.values() for node in tree.preorder()]:
            rows = [x.split[:2] if x.split else (LEAF, len(x.multipliers.weights)) for x in nodes]
            cuts = np.vstack([np.column_stack(x.multipliers) for x in nodes if not x.split])
            found["proof_ends"] = np.array(list(self.trees))
            found |= {"proof_nodes": np.array(rows, dtype=float), "proof_cuts": cuts}
        if levels := self.breakdowns.items():
            claims = [(row, x.sign, x.level, x.produced, x.price) for row, x in levels]
            proofs = [
                (row, *x) for row, y in levels for x in zip(y.documents, y.multipliers, strict=True)
            ]
            found["breakdowns"] = np.array(claims)
            found["proof_breakdowns"] = np.reshape(proofs, (-1, 3))
        return found

    @classmethod
    def read(cls, arrays: Mapping[str, Array]) -> "Certificate":
        """The inverse of ``arrays``. It raises ``ValueError`` for a proof that is malformed."""
        if not all(np.isfinite(arrays[name]).all() for name in PROOFS if name in arrays):
            raise ValueError("a proof holds something that is not a number")
        box = Box(*(Interval(*x) for x in arrays["proof_box"])) if "proof_box" in arrays else None
        trees = _read_trees(arrays) if "proof_ends" in arrays else {}
        breakdowns = _read_breakdowns(arrays) if "breakdowns" in arrays else {}
        ends = np.array([arrays["outer_lower"], arrays["outer_upper"]])
        return cls(ends, tuple(arrays["outer_reasons"].tolist()), box, trees, breakdowns)


def first_rows(measures: Sequence[Measure]) -> Iterator[tuple[int, Measure]]:
    """Each measure, after the row of its first item."""
    first = 0
    for measure in measures:
        yield first, measure
        first += len(measure.items)


def _read_trees(arrays: Mapping[str, Array]) -> dict[tuple[int, int], Tree]:
    """Nodes are in preorder: an entry and where it is split, or LEAF and its number of cuts."""
    nodes, cuts = arrays["proof_nodes"], arrays["proof_cuts"]
    built: list[Tree] = []
    for entry, value in nodes[::-1]:
        if entry == LEAF:
            cuts, own = np.split(cuts, [len(cuts) - int(value)])
            built.append(Tree(Multipliers(own[:, 0].astype(int), own[:, 1].astype(int), own[:, 2])))
        else:
            built.append(Tree(Multipliers.none(), (int(entry), value, built.pop(), built.pop())))
    ends = [(row, sign) for row, sign in arrays["proof_ends"].tolist()]
    return dict(zip(ends, built[::-1], strict=True))


def _read_breakdowns(arrays: Mapping[str, Array]) -> dict[int, Breakdown]:
    found, proofs = {}, arrays["proof_breakdowns"]
    for row, sign, level, produced, price in arrays["breakdowns"].tolist():
        _, documents, multipliers = proofs[proofs[:, 0] == row].T
        proof = price, documents.astype(int), multipliers
        if int(row) in found:
            raise ValueError("a row has more than one breakdown level")
        found[int(row)] = Breakdown(int(sign), level, produced, *proof)
    return found
