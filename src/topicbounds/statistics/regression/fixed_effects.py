"""Take fixed effects out of a column without a column of dummies for each level."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from topicbounds.core.arrays import Array
from topicbounds.core.errors import TopicBoundsError

MOST_LEVELS_INVERTED = 500


class Absorber:
    """Residuals on the fixed effects, for columns already multiplied by ``root`` weights.

    The effect with most levels is a group mean. The others solve what is left of the normal
    equations: by a stored inverse where they have few levels, else by conjugate gradients.
    """

    def __init__(self, effects: tuple[Array, ...], root: Array) -> None:
        largest, *others = sorted(effects, key=lambda codes: -codes.max())
        self._largest = unit_indicators(largest, root)
        self._largest_t = self._largest.T
        self._others = None
        if not others:
            return
        self._others = sparse.hstack([unit_indicators(codes, root) for codes in others], "csr")
        self._others_t = self._others.T
        self._gram = (self._others_t @ self._others).tocsr()
        self._cross = (self._largest_t @ self._others).tocsr()
        self._inverse = None
        if self._others.shape[1] <= MOST_LEVELS_INVERTED:
            reduced = (self._gram - self._cross.T @ self._cross).toarray()
            self._inverse = linalg.pinvh(reduced, atol=1e-11, rtol=0)

    def __call__(self, columns: Array) -> Array:
        within = self._demeaned(columns)
        if self._others is None:
            return within
        totals = self._others_t @ within
        if self._inverse is not None:
            effects = self._inverse @ totals
        else:
            effects = np.zeros(totals.shape)
            for index in np.ndindex(columns.shape[1:]):
                each = (slice(None), *index)
                effects[each] = self._iterate(totals[each], float(np.linalg.norm(columns[each])))
        return within - self._demeaned(self._others @ effects)

    def _demeaned(self, columns: Array) -> Array:
        return columns - self._largest @ (self._largest_t @ columns)

    def _iterate(self, totals: Array, size: float) -> Array:
        if not np.isfinite(size):
            return np.full(len(totals), np.nan)
        back = self._cross.T
        reduced = LinearOperator(
            self._gram.shape, lambda x: self._gram @ x - back @ (self._cross @ x), dtype=float
        )
        effects, unfinished = cg(reduced, totals, rtol=0, atol=1e-14 * size)
        if unfinished:
            raise TopicBoundsError(
                "The fixed effects are too thinly connected to be absorbed accurately. Drop one."
            )
        return effects


def singletons(effects: list[Array]) -> Array:
    """The rows alone in a level, and those left alone once these are gone."""
    kept = np.ones(len(effects[0]), dtype=bool)
    while True:
        alone = np.zeros(len(kept), dtype=bool)
        for codes in effects:
            alone |= kept & (np.bincount(codes, kept)[codes] == 1)
        if not alone.any():
            return ~kept
        kept &= ~alone


def overlap(groupings: list[Array]) -> Array:
    """Level numbers, without gaps, for the combinations that occur."""
    codes = np.zeros(len(groupings[0]), dtype=np.int64)
    for each in groupings:
        codes = np.unique(codes * (each.max() + 1) + each, return_inverse=True)[1]
    return codes


def nested(effect: Array, clusters: Array) -> bool:
    return overlap([effect, clusters]).max() == effect.max()


def unit_indicators(codes: Array, root: Array) -> sparse.csr_array:
    """One stored number a row; the columns are orthonormal."""
    entries = root / np.sqrt(np.bincount(codes, root * root))[codes]
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)))
