import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import topicbounds as tb
from topicbounds.fit import em
from topicbounds.fit.anchors import estimator, gram

WAYS = [{}, {"method": "gram"}, {"method": "gram", "recovery": "kl"}]


@pytest.mark.parametrize("options", WAYS)
def test_the_anchors_topics_shares_and_r_are_found(simulated, options):
    corpus, truth = simulated
    fit = tb.fit_anchors(corpus, 4, **options)
    order = np.argsort(fit.anchors)
    assert sorted(fit.anchors) == ["0", "1", "2", "3"]
    assert np.abs(fit.model.topics[order] - truth.topics).sum(axis=1).max() < 0.1
    assert np.abs(fit.model.shares[:, order] - truth.shares).mean() < 0.08
    r = truth.shares.T @ truth.shares / 2_000
    assert np.abs(fit.cooccurrence[np.ix_(order, order)] - r).max() < 0.03
    assert np.count_nonzero(fit.model.topics[:, :4]) == 4
    assert fit.warnings == ()


@pytest.mark.parametrize("method", ["low-rank", "gram"])
@pytest.mark.parametrize("kind", ["pure", "dirichlet", "correlated", "pachinko"])
def test_the_error_falls_with_the_number_of_documents(true_topics, error, kind, method):
    corpora = (tb.simulate_corpus(true_topics, n, 80, shares=kind)[0] for n in (150, 1_000, 8_000))
    few, more, most = (
        error(tb.fit_anchors(corpus, 4, method=method).model.topics, true_topics)
        for corpus in corpora
    )
    assert most < 0.8 * more < 0.64 * few


@pytest.fixture(scope="module")
def many_rare_terms():
    topics = np.random.default_rng(3).gamma(0.1, size=(8, 2_000)) / np.arange(10, 2_010)
    return tb.simulate_corpus(topics / topics.sum(axis=1, keepdims=True), 1_500, 50)


def test_the_chosen_floor_and_em_each_beat_going_without(many_rare_terms, error):
    corpus, topics = many_rare_terms[0], many_rare_terms[1].topics
    default, unrefined, no_floor = (
        error(tb.fit_anchors(corpus, 8, **options).model.topics, topics)
        for options in ({}, {"steps": 0}, {"steps": 0, "floor": 1})
    )
    assert default < 0.9 * unrefined < 0.7 * no_floor


def test_rough_topics_are_near_the_truth_unless_words_are_few(simulated, true_topics, error):
    counts, rng = simulated[0].counts, np.random.default_rng(0)
    assert error(estimator.rough_topics(counts, 4, rng), true_topics) < 0.15
    assert estimator.rough_topics(counts[:, :7], 4, rng) is None


def test_em_is_dropped_where_it_would_bias_the_topics(simulated, true_topics, error):
    chosen, forced = (tb.fit_anchors(simulated[0], 4, steps=steps) for steps in (None, 10))
    assert (chosen.steps, forced.steps) == (0, 10)
    assert error(chosen.model.topics, true_topics) < error(forced.model.topics, true_topics)


def test_one_seed_gives_one_fit(simulated):
    first, second = (tb.fit_anchors(simulated[0], 4, seed=5) for _ in range(2))
    assert np.array_equal(first.model.shares, second.model.shares)


def test_supplied_anchors_lead_in_their_order(simulated):
    corpus, truth = simulated
    fit = tb.fit_anchors(corpus, 4, anchors=["3", "1", "0", "2"], steps=9)
    assert np.abs(fit.model.topics - truth.topics[[3, 1, 0, 2]]).sum(axis=1).max() < 0.1
    assert fit.steps == 9
    partly = tb.fit_anchors(corpus, 4, anchors=["2"])
    assert (partly.anchors[0], sorted(partly.anchors)) == ("2", ["0", "1", "2", "3"])


def test_the_fit_can_start_variational_bayes(simulated):
    fit = tb.fit_anchors(simulated[0], 4)
    posterior = tb.fit_variational(
        simulated[0], 4, alpha=0.2, draws=1, start=fit.model, tolerance=1e-4
    )
    assert np.abs(posterior.mean().topics - fit.model.topics).sum(axis=1).max() < 0.2


def test_new_documents_are_matched_by_term_and_losses_are_named(simulated, true_topics):
    fit = tb.fit_anchors(simulated[0], 4, anchors=["0", "1", "2", "3"])
    new, truth = tb.simulate_corpus(true_topics, 5, 5_000, alpha=1, seed=9)
    counts = np.zeros((6, 61))
    counts[1:, :60], counts[0, 60] = new.counts.toarray()[:, ::-1], 3
    metadata = pd.DataFrame({"id": list("abcdef"), "x": range(6)})
    result = fit.shares_for(tb.Corpus(counts, list("abcdef"), [*new.terms[::-1], "z"], metadata))
    assert np.abs(result.shares - truth.shares).max() < 0.08
    assert np.array_equal(result.shares, fit.shares_for(new).shares)
    assert (result.documents, list(result.metadata["x"])) == (tuple("bcdef"), [1, 2, 3, 4, 5])
    assert "'z'" in result.notes[0]
    assert "'a'" in result.notes[1]
    with pytest.raises(tb.InputError, match="none of the model's terms"):
        fit.shares_for(tb.Corpus([[1, 2]], terms=["p", "q"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anchors": ["inflation"]}, "Did you mean 'inflat'"),
        ({"anchors": "wage"}, "as a list"),
        ({"anchors": ["wage", "wage"]}, "repeat: 'wage'"),
        ({"anchors": ["wage", "job", "inflat"]}, "3 anchors for 2 topics"),
        ({"anchors": ["unused"]}, "never occur"),
        ({"recovery": "kl"}, "gram method"),
        ({"method": "lowrank"}, "Did you mean 'low-rank'"),
        ({"floor": 50}, "Too few usable words.*Lower the floor"),
        ({"steps": -1}, "at least 0"),
        ({"alpha": 1e-60}, "between"),
    ],
)
def test_bad_options_are_refused(options, message):
    counts = np.hstack([np.random.default_rng(0).poisson(2, (20, 3)), np.zeros((20, 1))])
    with pytest.raises(tb.InputError, match=message):
        tb.fit_anchors(tb.Corpus(counts, terms=["inflat", "wage", "job", "unused"]), 2, **options)


@pytest.mark.parametrize(
    ("counts", "topics", "message"),
    [
        (np.eye(6), 2, "Every document has one word"),
        (np.kron(np.eye(4), np.ones(3)), 2, "Too few usable words"),
        (np.ones((3, 9)), 5, "too many for 3 documents"),
    ],
)
def test_unusable_corpora_are_refused(counts, topics, message):
    with pytest.raises(tb.InputError, match=message):
        tb.fit_anchors(tb.Corpus(counts), topics)


def test_supplied_anchors_with_the_same_neighbours_are_refused():
    counts = np.tile([[1, 0, 2, 1], [0, 1, 2, 1], [0, 0, 1, 5]], (5, 1))
    with pytest.raises(tb.InputError, match="same words as a mixture"):
        tb.fit_anchors(tb.Corpus(counts), 2, anchors=["0", "1"], method="gram")


def test_the_gram_method_refuses_a_large_vocabulary(simulated, monkeypatch):
    monkeypatch.setattr(gram, "LARGEST_DENSE_VOCABULARY", 50)
    with pytest.raises(tb.InputError, match="at most 50 terms, not 60"):
        tb.fit_anchors(simulated[0], 4, method="gram")


def test_doubtful_fits_carry_warnings(simulated, many_rare_terms, monkeypatch):
    counts = simulated[0].counts.toarray()
    assert "about 4 topics above sampling noise" in tb.fit_anchors(simulated[0], 7).warnings[0]
    single = tb.fit_anchors(tb.Corpus(np.vstack([np.eye(60)[:1], counts])), 4)
    assert single.warnings == ("Documents of one word had no part in finding the anchors: '0'.",)
    assert "fewer than 10 documents" in tb.fit_anchors(tb.Corpus(counts[:8]), 2).warnings[-1]
    for module in (estimator, em):
        monkeypatch.setattr(module, "MOST_STEPS", 2)
    assert "still improving" in tb.fit_anchors(many_rare_terms[0], 8).warnings[0]


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from(WAYS))
def test_any_small_corpus_gives_a_valid_fit_or_a_clear_error(seed, topics, options):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0.1, 0.5, 3]), rng.integers(1, 12, 2))
    counts = np.tile(counts * rng.choice([1, 1, 10**6]), (rng.integers(1, 3), 1))
    try:
        fit = tb.fit_anchors(tb.Corpus(counts), topics, **options)
    except tb.InputError:
        return
    assert len(set(fit.anchors)) == topics
    for rows in (fit.model.shares, fit.model.topics, fit.cooccurrence.reshape(1, -1)):
        assert rows.min() >= 0
        assert np.allclose(rows.sum(axis=1), 1)
