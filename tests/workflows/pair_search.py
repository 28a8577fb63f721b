"""A whole search in one file: move each topic along the line to another, as far as it can go."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np


@dataclass(frozen=True)
class PairSearch:
    name = "pairs"
    witnesses = "exact"

    def explore(self, target, problem, rng):
        shares, topics = target.shares, target.topics
        for i, j in permutations(range(len(topics)), 2):
            rising = topics[i] < topics[j]
            away = (topics[i, rising] / (topics[i, rising] - topics[j, rising])).max()
            for step in away, (shares[:, j] / (shares[:, i] + shares[:, j])).min():
                mixing = np.eye(len(topics))
                mixing[i, [i, j]] = 1 - step, step
                yield mixing
