"""Matching topics, the consensus of several fits, and how many topics and refits there are."""

import numpy as np
import pytest
from scipy import sparse

from topicbounds.core.parallel import Execution
from topicbounds.fit.ensemble import Ensemble, EnsemblePlan, default_sample
from topicbounds.fit.matching import Matching, blend, consensus, match_topics
from topicbounds.fit.planning import choose_topics
from topicbounds.fit.simulate import draw_counts

TOPICS = np.kron(np.eye(6), np.ones(5)) * 0.18 + 0.1 / 30
TOTALS = np.full(30, 100)


def test_a_topic_that_a_fit_lacks_is_not_found_and_takes_no_other():
    matching = match_topics(TOPICS[:4], TOPICS[[5, 2, 0, 1]], TOTALS)
    assert matching.found.tolist() == [True, True, True, False]
    assert matching.partners[:3].tolist() == [2, 3, 1]
    assert not matching.names(TOPICS[:4])[0].any()


def test_a_merged_topic_is_the_partner_of_one_only():
    merged = np.array([0.6 * TOPICS[0] + 0.4 * TOPICS[1], TOPICS[2]])
    assert match_topics(TOPICS[:3], merged, TOTALS).partners.tolist() == [0, -1, 1]


def test_the_consensus_keeps_the_topics_that_recur():
    fits = [TOPICS[rows] for rows in ([0, 1, 3], [2, 0, 4], [5, 2, 1])]
    found = consensus(fits, TOTALS)
    assert found[np.argsort(found.argmax(axis=1))] == pytest.approx(TOPICS[:3])


def test_a_blend_is_taken_apart():
    weights = np.array([0.6, 0, 0.3, 0.1, 0, 0])
    assert blend(weights @ TOPICS, TOPICS) == pytest.approx(weights, abs=0.005)


def test_a_refit_is_dropped_only_if_clearly_and_materially_worse():
    best, noise = np.ones(400), np.resize([1.0, -1.0], 400)
    gains = [best, best - 0.01, best - 0.05, best - 0.05 + noise, best + 0.1]
    plan = EnsemblePlan(3, 5, (), None, 0)
    losses, retained = Ensemble(plan, lambda name, skip: {"gains": gains[int(name[-3:])]}).losses
    assert losses == pytest.approx([0, 0.01, 0.05, 0.05, -0.1])
    assert retained.tolist() == [True, True, False, True, True]


def test_a_loosely_matched_topic_goes_where_its_keywords_do():
    whole = np.vstack([0.45 * TOPICS[0] + 0.55 * TOPICS[1], TOPICS[2]])
    matching, keywords = match_topics(whole, TOPICS[:3], TOTALS), np.eye(3)
    assert matching.partners.tolist() == [1, 2]
    assert matching.following(0, keywords[1]).partners.tolist() == [1, 2]
    assert matching.following(0, keywords[0]).partners.tolist() == [0, 2]
    assert matching.following(1, keywords[0]).partners[1] == 2  # a close match stands


@pytest.mark.parametrize("size", [2, 5])
def test_the_true_number_of_topics_is_chosen(size):
    rng = np.random.default_rng(size)
    counts = draw_counts(rng.dirichlet([0.3] * size, 300), TOPICS[:size], np.full(300, 40), rng)
    chosen, why = choose_topics(counts, Execution(1))
    assert chosen == size
    assert "more predicted no better" in why


def test_only_a_large_corpus_is_sampled():
    def sample(documents):
        return default_sample(sparse.csr_array(np.full((documents, 1), 200)))

    assert (sample(45_000), sample(750_000)) == (None, 40_000)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_topic_without_a_partner_follows_its_keywords_in_any_order(order):
    table = np.array([[0.7, 0.1], [0.1, 0.95], [0.65, 0.1]])[:, order]
    matching = Matching(np.array([*order, -1]), np.array([0.7, 0.95, 0.0]), table)
    followed = matching.following(2, np.array([0.3, 0.01])[order])
    assert (followed.partners[2], followed.found[2]) == (order[0], True)
