import numpy as np
import pytest
from scipy import stats

from topicbounds.core.model import dirichlet_rows


def test_a_share_has_its_beta_distribution():
    rows = dirichlet_rows(np.tile([0.5, 2.0, 3.0], (5000, 1)), np.random.default_rng(0))
    assert stats.kstest(rows[:, 0], stats.beta(0.5, 5.0).cdf).pvalue > 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiny_parameters_give_vertices_in_proportion(dtype):
    rows = dirichlet_rows(
        np.tile(np.array([1e-6, 3e-6], dtype), (4000, 1)), np.random.default_rng(0)
    )
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    assert rows[:, 0].mean() == pytest.approx(0.25, abs=0.03)
