import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import topicbounds as tb
from tests.statistics.catalogue import small_model

chances = st.floats(0.01, 0.99)


@given(chances, chances)
def test_two_by_two_closed_form(p1, p2):
    assume(abs(p1 - p2) > 1e-3)
    model = tb.Factorization([[p1, 1 - p1], [p2, 1 - p2]], np.eye(2))
    row = tb.bounds(model, "herfindahl").tidy().iloc[0]
    a = p1 / p2 if p2 > 2 * p1 else (1 - p1) / (1 - p2) if p2 < 2 * p1 - 1 else 0.5
    assert row["search"] == "exact"
    assert row["lower"] == pytest.approx(a**2 + (1 - a) ** 2, abs=1e-8)
    assert row["upper"] == pytest.approx(1, abs=1e-8)


def on_a_grid(model, statistic, steps=41):
    """The statistic over the rectangle of positions that the two topics can take."""
    first, second = model.topics
    places, ratios = model.shares[:, 0], second / (second - first)
    values = []
    for a in np.linspace(places.max(), ratios[ratios > 0].min(), steps):
        for b in np.linspace(ratios[ratios < 0].max(), places.min(), steps):
            mixing = np.array([[a, 1 - a], [b, 1 - b]])
            moved = np.abs(model.shares @ np.linalg.inv(mixing)), np.abs(mixing @ model.topics)
            values.append(statistic.values(*moved))
    return np.array(values)


@pytest.mark.parametrize(
    ("statistic", "search"),
    [
        (tb.Regression("herfindahl ~ treated + x + z", focus=["treated", "x", "z"]), "exact"),
        (tb.Regression("share(inflation) ~ x"), "exact"),
        (tb.Herfindahl(), "exact"),
        (tb.Similarity("dot"), "exact"),
        (tb.Regression("entropy ~ x"), "direct"),
    ],
)
def test_agrees_with_a_grid(statistic, search):
    model = small_model(documents=18, topics=2, terms=8, seed=3)
    values = on_a_grid(model, statistic.measures(model)[0])
    table = tb.bounds(model, statistic).tidy().head(values.shape[1])
    width = np.ptp(values, axis=0)
    assert set(table["search"]) == {search}
    inside = 1e-12 if search == "exact" else 2e-3 * width
    for beyond in values.min(axis=0) - table["lower"], table["upper"] - values.max(axis=0):
        assert (beyond >= -inside).all() and (beyond <= 0.01 * width).all()
