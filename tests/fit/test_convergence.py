import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from topicbounds.fit.convergence import effective_sample_size, r_hat

NOISE = np.random.default_rng(0).normal(size=(4, 100_001))


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.5, 0.9])
def test_autoregressive_chains_have_the_known_effective_size(correlation):
    chains = lfilter([1], [1, -correlation], NOISE)
    expected = chains.size * (1 - correlation) / (1 + correlation)
    assert effective_sample_size(chains) == pytest.approx(expected, rel=0.1)
    assert r_hat(chains) == pytest.approx(1, abs=0.005)


def test_shifted_chains_have_the_known_r_hat():
    shifts = np.array([-0.5, -0.5, 0.5, 0.5])
    expected = np.sqrt(1 + np.repeat(shifts, 2).var(ddof=1))
    assert r_hat(NOISE + shifts[:, None]) == pytest.approx(expected, abs=0.01)
    assert effective_sample_size(NOISE + shifts[:, None]) < 50


def test_a_shared_trend_and_unequal_spreads_are_caught():
    assert r_hat(NOISE + np.linspace(0, 3, NOISE.shape[1])) > 1.1
    assert r_hat(NOISE * np.array([[1], [1], [5], [5]])) > 1.1


@given(seed=st.integers(0, 1000), chains=st.integers(1, 4), draws=st.integers(4, 30))
def test_units_do_not_matter(seed, chains, draws):
    values = np.random.default_rng(seed).integers(0, 5, (chains, draws))
    assert r_hat(4 * values - 7) == pytest.approx(r_hat(values))
    assert effective_sample_size(np.exp(values)) == pytest.approx(effective_sample_size(values))
    assert effective_sample_size(values) > 0


def test_chains_that_never_move():
    assert (r_hat(np.ones((2, 6))), effective_sample_size(np.ones((2, 6)))) == (1, 12)
    assert r_hat([[0] * 6, [1] * 6]) == np.inf


@pytest.mark.parametrize("measure", [r_hat, effective_sample_size])
def test_what_cannot_be_judged(measure):
    assert np.isnan(measure(NOISE[:, :3]))
    assert np.isnan(measure([[0, 1, np.nan, 2, 3]]))
