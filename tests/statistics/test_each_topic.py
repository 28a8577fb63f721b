"""``shares ~ x`` against one regression a topic."""

import json

import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import mixed, small_model
from topicbounds.statistics.binding import bind
from topicbounds.statistics.measure import find_measure
from topicbounds.statistics.storage import decode, encode

MODEL = small_model()


@pytest.mark.parametrize("formula", ["{} ~ x + z | firm", "scale(log({})) ~ x + entropy"])
def test_each_topic_gets_the_regression_of_its_own_share(formula):
    options, other = {"errors": "cluster(year)", "weights": "size", "where": "x < 1"}, mixed(MODEL)
    measures = bind(tb.Regression(formula.format("shares"), **options), MODEL)
    shares, topics = other.shares[:, ::-1], other.topics[::-1]
    for topic in range(4):
        for alone in bind(tb.Regression(formula.format(f"share({topic})"), **options), MODEL)[:4]:
            own = measures[find_measure(measures, f"{alone.name}[{topic}]")]
            assert (own.items, own.focus, own.topic) == (alone.items, alone.focus, topic)
            assert own.named_topics[0].locate(MODEL.topics) == topic
            np.testing.assert_array_equal(own.values(shares, topics), alone.values(shares, topics))
    assert [each.name for each in measures[16:]] == ["entropy"] * ("entropy" in formula)


def test_slopes_sum_to_zero_and_are_labelled_by_topic():
    slopes = tb.Regression("shares ~ x")(MODEL)
    assert list(slopes.index) == [(topic, "x") for topic in range(4)]
    assert slopes.sum() == pytest.approx(0, abs=1e-15)


def test_duplicates_and_regressors_are_left_out_with_a_note():
    topics = MODEL.topics[[0, 1, 2, 2]]
    model = tb.Factorization.trusted(MODEL.shares, topics, MODEL.labels)
    first, *rest = bind("shares ~ x + share(inflation)", model)
    assert [each.key for each in (first, *rest)] == ["coefficient[1]", "share(inflation)"]
    assert "a duplicate: '2', '3'" in first.notes[-2]
    assert "a regressor: '0'" in first.notes[-1]


def test_the_design_is_held_and_stored_once():
    model = small_model(documents=120, topics=12)
    formula = "{} ~ C(year) * x"
    value, arrays = encode(bind(formula.format("shares"), model))
    one = json.dumps(encode(bind(formula.format("share(0)"), model)[:1])[0])
    assert len(json.dumps(value)) < 12 * len(one) / 3
    assert len({id(each.design.influence) for each in decode(value, arrays)}) == 1


def test_a_topic_is_found_and_focused_by_its_key():
    measures = bind(["shares ~ x + z", "shares ~ z"], MODEL, focus="coefficient[2]:z")
    assert [(each.key, each.focus) for each in measures if each.focus] == [("coefficient[2]", (1,))]
    assert measures[find_measure(measures, "coefficient_2[1]")].topic == 1
    with pytest.raises(tb.InputError, match=r"a row for each topic.*coefficient\[0\]"):
        find_measure(measures, "coefficient")
