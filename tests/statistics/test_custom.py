import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.statistics.catalogue import cubes, small_model
from topicbounds.statistics.binding import bind

MODEL = small_model()


def test_items_follow_what_the_function_returns():
    number, vector, series = bind(
        [
            cubes,
            lambda model: model.shares.max(axis=1),
            tb.Custom(lambda m: pd.Series(m.shares.max(axis=1), m.metadata.id)[:2], name="top"),
        ],
        MODEL,
    )
    assert (number.name, number.items, number.differentiable) == ("cubes", ("value",), False)
    assert (vector.items, vector.per_document) == (MODEL.documents, True)
    assert (series.name, series.items, series.focus) == ("top", ("d0", "d1"), (0, 1))


def test_a_series_sorted_by_value_keeps_its_labels():
    (measure,) = bind(lambda m: pd.Series(m.shares.max(axis=1), m.documents).sort_values(), MODEL)
    shares = MODEL.shares[::-1]
    expected = pd.Series(shares.max(axis=1), MODEL.documents)[list(measure.items)]
    np.testing.assert_array_equal(measure.values(shares, MODEL.topics), expected)


def test_the_function_sees_no_negative_entry_and_corrupts_nothing():
    def careless(model):
        result = np.sqrt(model.shares).sum() + model.metadata["x"].sum()
        model.shares[:] = 0
        model.metadata.loc["d0", "x"] += 1
        return result

    model = small_model()
    (measure,) = bind(careless, model)
    shares = model.shares.copy()
    shares[0, 0] = -1e-11
    assert measure.value(shares, model.topics, 0) == measure.value(shares, model.topics, 0)
    np.testing.assert_array_equal(model.shares, MODEL.shares)
    pd.testing.assert_frame_equal(model.metadata, MODEL.metadata)


def test_a_gradient_for_several_items_takes_the_item():
    def powers(model):
        return [(model.shares**2).sum(), (model.shares**3).sum()]

    statistic = tb.Custom(powers, lambda model, item: (item + 2) * model.shares ** (item + 1))
    (measure,) = statistic.measures(MODEL)
    by_shares, by_topics = measure.gradient(MODEL.shares, MODEL.topics, 1)
    np.testing.assert_allclose(by_shares, 3 * MODEL.shares**2)
    assert by_topics is None


def test_a_right_gradient_passes_where_terms_cancel_and_on_a_large_model():
    model = small_model(documents=5000)
    signs = np.resize([1e4, -1e4], 5000)[:, None]
    for statistic in [
        tb.Custom(lambda m: (signs * m.shares**2).sum(), lambda m: 2 * signs * m.shares),
        tb.Custom(lambda m: (m.shares**2).sum(axis=1).mean(), lambda m: 2 * m.shares / 5000),
    ]:
        assert statistic.measures(model)[0].differentiable


@pytest.mark.parametrize(
    ("function", "gradient", "message"),
    [
        (lambda m: m.shares[:, 0].mean(), None, "changes when the topics are reordered"),
        (lambda m: m.shares.mean(axis=0), None, "changes when the topics are reordered"),
        (lambda m: [1, np.inf], None, "not finite for '1'"),
        (lambda m: m.shares, None, "must return a number"),
        (lambda m: None, None, "must return a number"),
        (lambda m: pd.Series([1, 2], ["a", "a"]), None, "repeats a label"),
        (lambda shares, topics: 0, None, "raised TypeError.*one Factorization"),
        (cubes, lambda m: (2.9 * m.shares**2, 2 * m.topics), "in the shares is wrong"),
        (cubes, lambda m: 3 * m.shares**2, "in the topics is wrong"),
        (cubes, lambda m: m.shares.T, "has shape"),
    ],
)
def test_an_unusable_function_is_refused_at_once(function, gradient, message):
    with pytest.raises(tb.InputError, match=message):
        bind(tb.Custom(function, gradient), MODEL)
