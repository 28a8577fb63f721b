"""The linear programmes that propose proofs, of an outer end or of a breakdown level.

An end is tightened by branch and bound, with cutting planes at each leaf (Kelley, 1960). Nothing
here is part of a proof: any tree and any multipliers give a valid bound.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # loads its slow optimize module on first use
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.breakdown import Breakdown, ShareCoefficient
from topicbounds.identified_set.certificates.certificate import Goal, Tree, halves
from topicbounds.identified_set.certificates.region import Multipliers, Region

ROUNDS = 8
NEW_CUTS = 12  # in a round, for each row and each column of M
MOST_CUTS = 500  # after the first round; with more, the solver's factors fill in and it crawls
MOST_PIVOTS = 20_000  # a limit on time would make results differ between machines
NEGLIGIBLE = 1e-3  # of the most that a cut can vary in the box
PROGRESS = 0.005  # rounds stop when one gains less than this much of the form's range
BREAKDOWN_ROUNDS = 25
PADDING = 1e-6  # so that a machine that rounds differently confirms the level


class _Leaf(NamedTuple):
    bound: float
    region: Region | None  # None if it is empty
    tree: Tree


def tighten(end: Goal, region: Region, splits: int, enough: float) -> Tree:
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


def _solved(end: Goal, region: Region | None, known: Multipliers, enough: float) -> _Leaf:
    """The least bound found, from the cuts of ``known`` onward. It stops below ``enough``."""
    if region is None:
        return _Leaf(-np.inf, None, Tree(Multipliers.none()))
    form, plain = end.expand(region)
    if plain < enough:
        return _Leaf(plain, region, Tree(Multipliers.none()))
    tried = [(region.maximum(form, x), x) for x in (known, region.quick_multipliers(form))]
    if not isinstance(form.slopes, float) and min(x for x, _ in tried) >= enough:
        least_gain, previous = PROGRESS * form.range(region.matrix).radius / 2, np.inf
        for multipliers in _Programme(region, form.slopes).rounds(known):
            tried.append((bound := region.maximum(form, multipliers), multipliers))
            if bound < enough or previous - bound < least_gain:
                break
            previous = bound
    bound, best = min(tried, key=lambda pair: pair[0])
    return _Leaf(min(plain, bound), region, Tree(best))


class _Programme:
    """Maximise ``sum(slopes * M)`` where M is in the box and its rows sum to one.

    The variables are how far each entry moves up, and down, from the fit, as fractions of its
    room. Entries that do not matter then stay at the fit, where they break no cut.
    """

    def __init__(self, region: Region, slopes: Array) -> None:
        self.region, self.matrix, count = region, region.matrix, len(slopes)
        self.start = np.clip(np.eye(count), self.matrix.lower, self.matrix.upper)
        self.rooms = np.array([self.matrix.upper, self.matrix.lower]) - self.start
        gains = ((slopes - slopes.diagonal()[:, None]) * self.rooms).ravel()
        self.unit = np.abs(gains).max() + 1e-100
        self.gains = gains / self.unit
        scales = 1 / self.matrix.radius.max(axis=1)
        self.sums = self._rows(np.arange(count**2).reshape(count, count), scales[:, None])
        self.shortfalls = scales * (1 - self.start.sum(axis=1))

    def rounds(self, known: Multipliers) -> Iterator[Multipliers]:
        point = self._point(self.gains > 0)
        point += np.diag(1 - point.sum(axis=1))
        chosen = np.array([known.topics, known.places])
        for number in range(ROUNDS):
            new = _most_violated(self.region, point)
            new = new[:, : max(0, MOST_CUTS - chosen.shape[1])] if number else new
            if not new.size:
                return
            chosen = np.hstack([chosen, new])
            if (solved := self._solve(*chosen)) is None:
                return
            point, weights, slacks = solved
            yield Multipliers(chosen[0, weights > 0], chosen[1, weights > 0], weights[weights > 0])
            chosen = chosen[:, slacks < NEGLIGIBLE]

    def _point(self, variables: Array) -> Array:
        return self.start + (self.rooms * variables.reshape(self.rooms.shape)).sum(axis=0)

    def _rows(self, entries: Array, slopes: Array) -> sparse.csr_array:
        """Weighted sums of K entries of M each (n x K, as flat indices), in the variables."""
        values = np.hstack([slopes * room.ravel()[entries] for room in self.rooms])
        columns = np.hstack([entries, entries + self.start.size])
        parts = values.ravel(), columns.ravel(), np.arange(0, values.size + 1, values.shape[1])
        return sparse.csr_array(parts, shape=(len(entries), self.rooms.size))

    def _solve(self, topics: Array, places: Array) -> tuple[Array, Array, Array] | None:
        """The best M under these cuts, their multipliers and their slacks."""
        entries, slopes, constants = self.region.cuts(topics, places)
        sizes = (np.abs(slopes) * self.matrix.radius.ravel()[entries]).sum(axis=1) + 1e-100
        at_start = constants + (slopes * self.start.ravel()[entries]).sum(axis=1)
        solved = scipy.optimize.linprog(
            1e-7 - self.gains,  # the small cost keeps an entry from moving both ways at once
            self._rows(entries, -slopes / sizes[:, None]),
            np.minimum(at_start / sizes, 1e6),
            self.sums,
            self.shortfalls,
            bounds=(0, 1),
            method="highs-ds",
            options={"presolve": False, "maxiter": MOST_PIVOTS},
        )
        if solved.status:
            return None
        return self._point(solved.x), -solved.ineqlin.marginals * self.unit / sizes, solved.slack


def _most_violated(region: Region, point: Array) -> Array:
    """2 x n: the topics and places of the cuts that this M breaks most, the worst first."""
    found, amounts = [], []
    for slacks, first in zip(region.slacks(point), (0, len(region.shares)), strict=True):
        most = min(NEW_CUTS, slacks.shape[1])
        worst = np.argpartition(slacks, most - 1, axis=1)[:, :most]
        topics, ranks = np.nonzero(np.take_along_axis(slacks, worst, axis=1) < -NEGLIGIBLE)
        found.append(np.array([topics, first + worst[topics, ranks]]))
        amounts.append(slacks[topics, worst[topics, ranks]])
    return np.hstack(found)[:, np.argsort(np.concatenate(amounts), kind="stable")]


def find_breakdown(coefficient: ShareCoefficient) -> Breakdown | None:
    """The level for the fit's own sign, or None if the fit itself does not reach it."""
    own = coefficient.shares[:, coefficient.name.locate(coefficient.topics)]
    sign = 1 if coefficient.weights @ own > 0 else -1
    if not coefficient.least_singular_value > 0 or not (
        proof := _breakdown_multipliers(coefficient, sign)
    ):
        return None
    level = coefficient.level(sign, *proof) + PADDING
    if not level < coefficient.produced:
        return None
    return Breakdown(sign, level, coefficient.produced, *proof)


def _breakdown_multipliers(
    coefficient: ShareCoefficient, sign: int
) -> tuple[float, Array, Array] | None:
    """The dual of: maximise sum(S u), where 0 <= S u <= uses and the sign is wrong."""
    shares, uses, wrong = coefficient.shares, coefficient.uses, coefficient.signed_sums(sign)
    scales, unit, step = uses + 1e-4, np.abs(wrong).max() + 1e-300, 2 * shares.shape[1]
    limit = np.linalg.norm(uses) / coefficient.least_singular_value  # no solution goes so far
    chosen = np.union1d((shares / scales[:, None]).argmax(axis=0), np.argsort(uses)[:step])
    for _ in range(BREAKDOWN_ROUNDS):
        rows, tops = shares[chosen] / scales[chosen, None], uses[chosen] / scales[chosen]
        solved = scipy.optimize.linprog(
            -shares.mean(axis=0),
            np.vstack([rows, -rows, wrong / unit]),
            np.concatenate([tops, 0 * tops, [0]]),
            bounds=(-limit, limit),
            method="highs-ds",
            options={"presolve": False},
        )
        if solved.status:
            return None
        made = shares @ solved.x
        excess = np.maximum(-made, made - uses) / scales
        excess[chosen] = 0
        worst = np.argsort(-excess)[:step]
        duals, solved_on = -solved.ineqlin.marginals * len(shares), chosen
        if excess[worst[0]] < 1e-4:
            break
        chosen = np.union1d(chosen, worst[excess[worst] > 0])
    multipliers = np.subtract(*duals[:-1].reshape(2, -1)) / scales[solved_on]
    return max(duals[-1] / unit, 0.0), solved_on[multipliers != 0], multipliers[multipliers != 0]
