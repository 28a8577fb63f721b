"""What is proved at one fit, with the proofs, and the arrays in which a run stores it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.branching import Tree
from topicbounds.identified_set.certificates.breakdown import Breakdown
from topicbounds.identified_set.certificates.cuts import Multipliers
from topicbounds.identified_set.certificates.enclosure import Box
from topicbounds.identified_set.certificates.intervals import Interval
from topicbounds.statistics.measure import Measure

LEAF = -1
PROOFS = ("proof_box", "proof_ends", "proof_nodes", "proof_cuts", "proof_breakdowns")
TIGHTENED = "outer_tightened"  # true in a record whose every row was tightened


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
        if self.trees:
            found |= _tree_arrays(self.trees)
        if self.breakdowns:
            found |= _breakdown_arrays(self.breakdowns)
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


class Claims(NamedTuple):
    """A stored certificate without its proofs, which is all that results need."""

    ends: Array
    reasons: list[str]
    breakdowns: Array  # n x 4: the row, sign, level and fraction produced

    @classmethod
    def read(cls, arrays: Mapping[str, Array]) -> "Claims | None":
        """None for a draw that has no certificate."""
        if "outer_lower" not in arrays:
            return None
        ends = np.array([arrays["outer_lower"], arrays["outer_upper"]])
        breakdowns = arrays.get("breakdowns", np.zeros((0, 5)))[:, :4]
        return cls(ends, arrays["outer_reasons"].tolist(), breakdowns)


def first_rows(measures: Sequence[Measure]) -> Iterator[tuple[int, Measure]]:
    """Each measure, after the row of its first item."""
    first = 0
    for measure in measures:
        yield first, measure
        first += len(measure.items)


def _tree_arrays(trees: Mapping[tuple[int, int], Tree]) -> dict[str, Array]:
    """Nodes are in preorder: an entry and where it is split, or LEAF and its number of cuts."""
    nodes, cuts, waiting = [], [], list(trees.values())[::-1]
    while waiting:
        if (node := waiting.pop()).split:
            nodes.append(node.split[:2])
            waiting += [node.split[3], node.split[2]]
        else:
            nodes.append((LEAF, len(node.multipliers.weights)))
            cuts.append(np.column_stack(node.multipliers))
    return {
        "proof_ends": np.array(list(trees)),
        "proof_nodes": np.array(nodes, dtype=float),
        "proof_cuts": np.vstack(cuts),
    }


def _read_trees(arrays: Mapping[str, Array]) -> dict[tuple[int, int], Tree]:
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


def _breakdown_arrays(breakdowns: Mapping[int, Breakdown]) -> dict[str, Array]:
    claims = [(row, b.sign, b.level, b.produced, b.price) for row, b in breakdowns.items()]
    proofs = [
        np.column_stack([np.full(len(each.documents), row), each.documents, each.multipliers])
        for row, each in breakdowns.items()
    ]
    return {"breakdowns": np.array(claims), "proof_breakdowns": np.vstack(proofs)}


def _read_breakdowns(arrays: Mapping[str, Array]) -> dict[int, Breakdown]:
    found, proofs = {}, arrays["proof_breakdowns"]
    for row, sign, level, produced, price in arrays["breakdowns"].tolist():
        _, documents, multipliers = proofs[proofs[:, 0] == row].T
        proof = price, documents.astype(int), multipliers
        if int(row) in found:
            raise ValueError("a row has more than one breakdown level")
        found[int(row)] = Breakdown(int(sign), level, produced, *proof)
    return found
