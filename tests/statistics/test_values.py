"""Document statistics, means and word probabilities against SciPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import topicbounds as tb
from tests.statistics.catalogue import small_model, with_columns
from tests.statistics.test_measure import assert_gradient

MODEL = small_model()
DATA = MODEL.metadata
SHARES = pd.DataFrame(MODEL.shares, index=DATA.index)


def test_concentration_and_shares():
    np.testing.assert_allclose(tb.Herfindahl()(MODEL), (SHARES**2).sum(axis=1))
    np.testing.assert_allclose(tb.Entropy()(MODEL), stats.entropy(SHARES, axis=1))
    np.testing.assert_allclose((tb.Share("bank") + tb.Share(0))(MODEL), SHARES[2] + SHARES[0])
    assert tb.Entropy()(tb.Factorization([[1, 0]], np.eye(2))).iloc[0] == 0


@pytest.mark.parametrize(
    ("kind", "compare"),
    [
        ("dot", lambda shares, means: (shares * means).sum(axis=1)),
        ("bhattacharyya", lambda shares, means: np.sqrt(shares * means).sum(axis=1)),
        ("kl", lambda shares, means: np.exp(-stats.entropy(means, shares, axis=1))),
    ],
)
def test_similarity_to_a_groups_mean(kind, compare):
    means = SHARES.groupby(DATA["year"]).transform("mean")
    np.testing.assert_allclose(tb.Similarity(kind, by="year")(MODEL), compare(SHARES, means))
    means = SHARES[DATA["x"] > 0].groupby(DATA["firm"]).mean().loc[DATA["firm"]].to_numpy()
    found = tb.Similarity(kind, by="firm", to="x > 0")(MODEL)
    np.testing.assert_allclose(found, compare(SHARES, means))


def test_kl_counts_a_zero_share_as_the_floor():
    model = tb.Factorization([[1, 0], [0, 1]], np.eye(2))
    np.testing.assert_allclose(tb.Similarity("kl")(model), 2e-6)


@pytest.mark.parametrize("kind", ["dot", "bhattacharyya", "kl"])
def test_documents_without_a_mean_are_named_and_left_out(kind):
    spelling = f"similarity({kind}, by=year, to='year != 1991')"
    coefficient, similarity = tb.Regression(f"{spelling} ~ x").measures(MODEL)
    undefined = np.isnan(similarity.values(MODEL.shares, MODEL.topics))
    np.testing.assert_array_equal(undefined, DATA["year"] == 1991)
    assert "N = 54" in coefficient.description
    assert "'d6'" in coefficient.notes[0]
    assert_gradient(coefficient, MODEL, 0)
    assert_gradient(tb.GroupMeans(spelling).measures(MODEL)[0], MODEL, 0)


def test_means_by_group_and_period():
    model = with_columns(MODEL, year=DATA["year"].where(DATA.index != "d7"))
    means = tb.GroupMeans("share(0)", by="year", where="year < 1995")
    expected = SHARES[0].groupby(model.metadata["year"]).mean()[:5]
    np.testing.assert_allclose(means(model), expected)
    assert list(means(model).index) == ["1990", "1991", "1992", "1993", "1994"]
    assert "'d7'" in means.measures(model)[0].notes[-1]
    dates = pd.to_datetime(DATA["date"])
    expected = SHARES[0].groupby(dates.dt.to_period("Q")).mean()
    for model in (MODEL, with_columns(MODEL, date=dates)):
        found = tb.GroupMeans(tb.Share(0), by="date", period="quarter")(model)
        np.testing.assert_allclose(found, expected)
        assert found.index[0] == "1990Q1"


def test_percent_difference():
    means = SHARES[1].groupby(DATA["firm"]).mean()
    difference = tb.PercentDifference(tb.Share(1), by="firm", base="f2")
    np.testing.assert_allclose(difference(MODEL), 100 * (means.drop("f2") / means["f2"] - 1))
    assert difference(MODEL).index[2] == "f3 vs f2"
    for item in range(5):
        assert_gradient(difference.measures(MODEL)[0], MODEL, item)


def test_word_probabilities():
    found = tb.WordProbability("job", words=["wage", "bank"])(MODEL)
    assert found.to_dict() == {"wage": MODEL.topics[1, 3], "bank": MODEL.topics[1, 4]}
    assert list(tb.WordProbability(2)(MODEL).index) == MODEL.top_words()[2]
