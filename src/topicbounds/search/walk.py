"""A random walk over exact factorizations, for statistics that have no gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from topicbounds.arrays import Array
from topicbounds.errors import require_count
from topicbounds.kernels.walk import sweep
from topicbounds.model import Factorization
from topicbounds.search.problem import Problem
from topicbounds.tasks import checkpoint
from topicbounds.witness import Witness


@dataclass(frozen=True, kw_only=True)
class Walk:
    """Mix each topic with a random other, ``sweeps`` times, and look at every ``thin``-th result.

    With many topics it stays near the middle of the set and understates the range badly.
    """

    name: ClassVar[str] = "walk"
    sweeps: int = 5000
    thin: int = 5

    def __post_init__(self) -> None:
        require_count("thin", self.thin)
        require_count("The number of sweeps", self.sweeps, least=self.thin)

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        return self.wander(target, np.eye(len(target.topics)), rng)

    def wander(
        self, target: Factorization, start: Array, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Walk from the factorization that the mixing matrix ``start`` gives."""
        size, mixing = len(start), start.copy()
        for _ in range(self.sweeps // self.thin):
            checkpoint()
            # Starting afresh from the mixing matrix stops rounding errors from adding up.
            by_topic = np.linalg.inv(mixing).T @ target.shares.T
            topics = mixing @ target.topics
            partners = (np.arange(size) + rng.integers(1, size, (self.thin, size))) % size
            places = rng.beta(0.5, 0.5, (self.thin, size))
            for partner, place in zip(partners, places, strict=True):
                sweep(by_topic, topics, mixing, partner, place)
            yield Witness.mixed(target.shares, target.topics, mixing.copy())
