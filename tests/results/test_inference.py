from itertools import combinations
from math import ceil

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from topicbounds.results.ranges import monte_carlo_error, robust_credible_interval


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([0.5, 0.7, 0.95]))
def test_credible_interval_is_the_shortest_over_all_subsets(seed, draws, level):
    rng = np.random.default_rng(seed)
    lower = rng.normal(size=draws).round(1)
    upper = lower + rng.exponential(size=draws).round(1)
    needed = ceil(round(level * draws, 6))
    subsets = map(list, combinations(range(draws), needed))
    low, high = robust_credible_interval(lower, upper, level)
    assert high - low == pytest.approx(min(upper[s].max() - lower[s].min() for s in subsets))
    assert ((lower >= low) & (upper <= high)).sum() >= needed


def test_monte_carlo_error_is_clustered_by_fit():
    rng = np.random.default_rng(0)
    groups = np.arange(43) % 8
    values = rng.normal(size=8)[groups] + rng.normal(size=43)
    expected = sm.OLS(values, np.ones(43)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    np.testing.assert_allclose(monte_carlo_error(values[:, None], groups), expected)


def test_monte_carlo_error_of_one_fit_skips_undefined_draws():
    values = np.array([[1.0, np.nan], [2.0, 5.0], [np.nan, np.nan], [6.0, np.nan]])
    error = monte_carlo_error(values, np.zeros(4, int))
    np.testing.assert_allclose(error, [np.std([1, 2, 6], ddof=1) / np.sqrt(3), np.nan])
