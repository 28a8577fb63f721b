from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicbounds as tb
from tests.statistics.catalogue import small_model
from topicbounds.core.labels import Labels
from topicbounds.statistics.naming import find_terms, name_topic

MODEL = small_model()
STEMMED = Labels(("d",), ("inflat", "price", "interest_rate", "café", "monetari_polici"))


def test_keywords_are_stemmed_as_the_terms_were():
    words = ["Inflation", "prices", "price", "interest rates", "cafe\u0301", "monetary policy"]
    assert find_terms(words, replace(STEMMED, language="english")).tolist() == [0, 1, 2, 3, 4]


def test_without_a_known_stemmer_the_stem_is_suggested():
    with pytest.raises(tb.InputError, match="write 'inflat'"):
        find_terms(["inflation"], STEMMED)


@given(st.integers(0, 1000), st.permutations(range(5)))
def test_a_number_becomes_keywords_that_follow_the_topic(seed, order):
    rng = np.random.default_rng(seed)
    model = tb.Factorization(rng.dirichlet([1] * 5, 8), rng.dirichlet([1] * 80, 5))
    for number in range(5):
        topic = name_topic(number, model)
        assert (model.topics[:, topic.keywords].argmax(axis=0) == number).all()
        assert order[topic.locate(model.topics[order])] == number
        np.testing.assert_array_equal(tb.Share(number)(model), model.shares[:, number])


def test_the_note_lists_the_keywords():
    (measure,) = tb.Share("prices", names={"prices": 0}).measures(MODEL)
    assert measure.name == "share(prices)"
    assert "'inflation'" in measure.conventions[0]


def test_two_names_on_one_topic_give_nan():
    topics = MODEL.topics.copy()
    topics[0, 2] = 0.9  # "job" now belongs with "inflation"
    for statistic in (
        tb.Share("inflation") + tb.Share("job"),
        tb.Regression("share(inflation) ~ share(job) + x"),
    ):
        assert np.isnan(statistic.measures(MODEL)[0].values(MODEL.shares, topics)).all()


def test_a_topic_that_nothing_tells_apart_is_refused():
    model = tb.Factorization(
        np.eye(3), [[0.8, 0.2, 0], [0.5, 0.5, 0], [0.2, 0.8, 0]], terms=list("abc")
    )
    with pytest.raises(tb.InputError, match="No term is more probable in topic 1"):
        name_topic(1, model)
    with pytest.raises(tb.InputError, match="equally probable"):
        name_topic("c", model)
