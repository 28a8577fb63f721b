"""A random walk over exact factorizations, for statistics that have no gradient."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import require_count
from topicbounds.core.evidence import WALK
from topicbounds.core.model import LARGEST_MIXING, Factorization, Witness
from topicbounds.core.parallel import checkpoint
from topicbounds.identified_set.search.problem import Problem, Search
from topicbounds.kernels.mixing import sweep


@dataclass(frozen=True, kw_only=True)
class Walk(Search):
    """Mix each topic with a random other, ``sweeps`` times, and look at every ``thin``-th result.

    This is the random walk of Laursen and Hobolth (2022, *SIAM Journal on Matrix Analysis and
    Applications*). Its witnesses are exact, and it needs no gradient. With many topics it stays
    near the middle of the set and understates the range badly.

    sweeps: how many times to move every topic.
    thin: the number of sweeps between witnesses.
    """

    name = WALK.label
    witnesses = "exact"
    sweeps: int = 5000
    thin: int = 5

    def __post_init__(self) -> None:
        require_count("thin", self.thin)
        require_count("The number of sweeps", self.sweeps, least=self.thin)

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield a witness every ``thin`` sweeps, starting from the target."""
        return self.wander(target, np.eye(len(target.topics)), rng)

    def wander(
        self, target: Factorization, start: Array, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Walk from the factorization that the K x K mixing matrix ``start`` gives."""
        n_topics, mixing, inverse = len(start), start, np.linalg.inv(start)
        for _ in range(self.sweeps // self.thin):
            checkpoint()
            # Starting afresh from the mixing matrix stops rounding errors from adding up.
            by_topic, topics = inverse.T @ target.shares.T, mixing @ target.topics
            trial, offsets = mixing.copy(), rng.integers(1, n_topics, (self.thin, n_topics))
            partners = (np.arange(n_topics) + offsets) % n_topics
            places = rng.beta(0.5, 0.5, (self.thin, n_topics))
            for partner, place in zip(partners, places, strict=True):
                sweep(by_topic, topics, trial, partner, place)
            # Below full rank, nothing else keeps the walk away from a singular mixing.
            with suppress(np.linalg.LinAlgError):
                trial_inverse = np.linalg.inv(trial)
                if max(np.abs(trial).max(), np.abs(trial_inverse).max()) < LARGEST_MIXING:
                    mixing, inverse = trial, trial_inverse
                    yield Witness.mixed(target.shares, target.topics, mixing)
