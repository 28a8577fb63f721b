"""Good multipliers for the cuts, from a linear programme solved by cutting planes (Kelley, 1960).

Nothing here is part of a proof: ``Cuts.maximum`` turns any multipliers into a valid bound.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # loads its slow optimize module on first use
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.cuts import Cuts, Multipliers
from topicbounds.identified_set.certificates.expansions import Form

ROUNDS = 8
NEW_CUTS = 12  # in a round, for each row and each column of M
MOST_CUTS = 500  # after the first round; with more, the solver's factors fill in and it crawls
MOST_PIVOTS = 20_000  # a limit on time would make results differ between machines
NEGLIGIBLE = 1e-3  # of the most that a cut can vary in the box
PROGRESS = 0.005  # rounds stop when one gains less than this much of the form's range


def best_multipliers(
    cuts: Cuts, form: Form, known: Multipliers, enough: float = -np.inf
) -> tuple[float, Multipliers]:
    """The least upper bound found on the form, and its proof. It stops once below ``enough``.

    The programme starts with the cuts of ``known``.
    """
    quick = cuts.quick_multipliers(form)
    best = min(((cuts.maximum(form, x), x) for x in (known, quick)), key=lambda pair: pair[0])
    if isinstance(form.slopes, float) or best[0] < enough:
        return best
    least_gain, previous = PROGRESS * form.range(cuts.region.matrix).radius / 2, np.inf
    for multipliers in _Programme(cuts, form.slopes).rounds(known):
        bound = cuts.maximum(form, multipliers)
        best = min(best, (bound, multipliers), key=lambda pair: pair[0])
        if bound < enough or previous - bound < least_gain:
            break
        previous = bound
    return best


class _Programme:
    """Maximise ``sum(slopes * M)`` where M is in the box and its rows sum to one.

    The variables are how far each entry moves up, and down, from the fit, as fractions of its
    room. Entries that do not matter then stay at the fit, where they break no cut.
    """

    def __init__(self, cuts: Cuts, slopes: Array) -> None:
        self.cuts, self.matrix, count = cuts, cuts.region.matrix, len(slopes)
        self.start = np.clip(np.eye(count), self.matrix.lower, self.matrix.upper)
        rooms = (end.ravel() - self.start.ravel() for end in (self.matrix.upper, self.matrix.lower))
        self.moves = sparse.hstack([sparse.diags_array(room) for room in rooms], format="csr")
        gains = (slopes - slopes.diagonal()[:, None]).ravel() @ self.moves
        self.unit = np.abs(gains).max() + 1e-100
        self.gains = gains / self.unit
        scales = 1 / self.matrix.radius.max(axis=1)
        self.sums = sparse.kron(sparse.diags_array(scales), np.ones((1, count))) @ self.moves
        self.shortfalls = scales * (1 - self.start.sum(axis=1))

    def rounds(self, known: Multipliers) -> Iterator[Multipliers]:
        point = self._point(self.gains > 0)
        point += np.diag(1 - point.sum(axis=1))
        chosen = np.array([known.topics, known.places])
        for number in range(ROUNDS):
            new = _most_violated(self.cuts, point)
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
        return self.start + (self.moves @ variables).reshape(self.start.shape)

    def _solve(self, topics: Array, places: Array) -> tuple[Array, Array, Array] | None:
        """The best M under these cuts, their multipliers and their slacks."""
        entries, slopes, constants = self.cuts.rows(topics, places)
        sizes = (np.abs(slopes) * self.matrix.radius.ravel()[entries]).sum(axis=1) + 1e-100
        starts = entries.shape[1] * np.arange(len(entries) + 1)
        rows = sparse.csr_array(
            ((slopes / sizes[:, None]).ravel(), entries.ravel(), starts),
            shape=(len(entries), self.start.size),
        )
        solved = scipy.optimize.linprog(
            1e-7 - self.gains,  # the small cost keeps an entry from moving both ways at once
            -rows @ self.moves,
            np.minimum(constants / sizes + rows @ self.start.ravel(), 1e6),
            self.sums,
            self.shortfalls,
            bounds=(0, 1),
            method="highs-ds",
            options={"presolve": False, "maxiter": MOST_PIVOTS},
        )
        if solved.status:
            return None
        return self._point(solved.x), -solved.ineqlin.marginals * self.unit / sizes, solved.slack


def _most_violated(cuts: Cuts, point: Array) -> Array:
    """2 x n: the topics and places of the cuts that this M breaks most, the worst first."""
    found, amounts = [], []
    for slacks, first in zip(cuts.slacks(point), (0, len(cuts.region.shares)), strict=True):
        most = min(NEW_CUTS, slacks.shape[1])
        worst = np.argpartition(slacks, most - 1, axis=1)[:, :most]
        topics, ranks = np.nonzero(np.take_along_axis(slacks, worst, axis=1) < -NEGLIGIBLE)
        found.append(np.array([topics, first + worst[topics, ranks]]))
        amounts.append(slacks[topics, worst[topics, ranks]])
    return np.hstack(found)[:, np.argsort(np.concatenate(amounts), kind="stable")]
