from itertools import combinations

import numpy as np
import pytest

import topicbounds as tb
from topicbounds.fit.anchors.assumption import _denoised_shares


def test_the_check_accepts_anchors_for_any_number_of_workers(simulated):
    corpus = simulated[0]
    fit = tb.fit_anchors(corpus, 4)
    one, two = (tb.check_anchors(fit, corpus, replicates=19, workers=n) for n in (1, 2))
    assert np.array_equal(one.simulated, two.simulated)
    assert one.p_value > 0.05
    assert "does not show" in repr(one)


def test_the_simulated_shares_vary_like_the_true_ones(true_topics):
    corpus, truth = tb.simulate_corpus(true_topics, 4_000, 40, alpha=1)
    fit = tb.fit_anchors(corpus, 4, steps=0)
    true, fitted, denoised = (
        shares.var(axis=0).sum()
        for shares in (truth.shares, fit.model.shares, _denoised_shares(fit, corpus.lengths))
    )
    assert fitted > 1.2 * true
    assert denoised == pytest.approx(true, rel=0.1)


def test_the_check_rejects_topics_that_share_every_term():
    topics = np.zeros((4, 60))
    for term, pair in enumerate(list(combinations(range(4), 2)) * 10):
        topics[pair, term] = 1 / 30
    corpus, _ = tb.simulate_corpus(topics, 1_000, 60)
    check = tb.check_anchors(tb.fit_anchors(corpus, 4), corpus, replicates=39)
    assert check.p_value == 1 / 40
    assert "The data contradict" in repr(check)


def test_the_check_rejects_a_wrong_supplied_anchor_and_names_the_right_one(simulated):
    corpus = simulated[0]
    fit = tb.fit_anchors(corpus, 4, anchors=["0", "1", "2", "30"])
    check = tb.check_anchors(fit, corpus, replicates=19)
    assert (check.p_value, check.outside["term"][0]) == (0.05, "3")


def test_the_check_refuses_what_it_cannot_test(simulated):
    corpus = simulated[0]
    fit = tb.fit_anchors(corpus, 4)
    with pytest.raises(tb.InputError, match="at least 19"):
        tb.check_anchors(fit, corpus, replicates=5)
    with pytest.raises(tb.InputError, match="other documents"):
        tb.check_anchors(fit, tb.Corpus(corpus.counts[:50]))
    with pytest.raises(tb.InputError, match="one topic"):
        tb.check_anchors(tb.fit_anchors(corpus, 1), corpus)


def test_separability_weighs_topics_by_their_words_and_ignores_unused_terms():
    terms = ["rare", "common", "shared", "unused"]
    topics = [[0.1, 0.4, 0.5, 0.0], [0.0, 0.1, 0.6, 0.3]]
    model = tb.Factorization([[1, 0], [0, 1]], topics, ["a", "b"], terms)
    corpus = tb.Corpus([[0, 9, 1, 0], [0, 15, 12, 3]], ["b", "a"], terms[::-1])
    table = tb.separability(model, corpus)
    assert table[["near_anchor", "term", "documents"]].to_numpy().tolist() == [
        [True, "common", 2],
        [False, "shared", 2],
    ]
    assert list(table["posterior"]) == pytest.approx([12 / 13, 6 / 21])
    assert tb.separability(model, corpus, level=0.95)["term"][0] == "rare"
    with pytest.raises(tb.InputError, match="no words for the model's documents 'b'"):
        tb.separability(model, tb.Corpus([[1, 1, 1, 1]], ["a"], terms))
