import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import topicbounds as tb


@pytest.fixture(scope="session")
def true_topics():
    """Four topics over 60 terms; topic k alone uses term k."""
    shared = np.random.default_rng(7).dirichlet(np.full(56, 2.0), 4)
    return np.hstack([0.05 * np.eye(4), 0.95 * shared])


@pytest.fixture(scope="session")
def simulated(true_topics):
    return tb.simulate_corpus(true_topics, 2_000, 100, alpha=0.2)


@pytest.fixture(scope="session")
def error():
    def mean_l1(estimate, truth):
        distances = cdist(estimate, truth, "cityblock")
        return distances[linear_sum_assignment(distances)].mean()

    return mean_l1
