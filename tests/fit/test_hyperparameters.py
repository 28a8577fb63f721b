"""Learnt and vector priors, and anchor starts, in both samplers."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, minimize, minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import dirichlet_multinomial

import topicbounds as tb
from topicbounds.fit.evaluation import completion_log_likelihoods, split_words
from topicbounds.fit.priors import prior_like
from topicbounds.kernels.minka import update_alpha, update_eta
from topicbounds.workflows.bias import prior_warnings

ALPHA, ETA = np.array([0.1, 0.2, 0.3, 0.6]), 0.1
SAMPLERS = [
    partial(tb.fit_gibbs, draws=1, burn_in=200, workers=1),
    partial(tb.fit_variational, draws=1, workers=1),
]
samplers = pytest.mark.parametrize("fit", SAMPLERS, ids=["gibbs", "variational"])


def simulate(alpha, documents=600):
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet(np.full(200, ETA), 4), rng.dirichlet(alpha, documents)
    return tb.Corpus(rng.multinomial(60, shares @ topics)), shares, topics


CORPUS, SHARES, TOPICS = simulate(ALPHA)


def test_the_fixed_points_maximise_the_dirichlet_multinomial_likelihood():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 40, 200)
    counts = rng.multinomial(lengths, rng.dirichlet(ALPHA, 200))

    def loss(logs):
        return -dirichlet_multinomial.logpmf(counts, np.exp(logs) * np.ones(4), lengths).sum()

    alpha, eta = np.ones(4), 1.0
    for _ in range(20):
        alpha, eta = update_alpha(counts, lengths, alpha), update_eta(counts.T, lengths, eta)
    assert alpha == pytest.approx(np.exp(minimize(loss, np.zeros(4)).x), rel=1e-4)
    assert eta == pytest.approx(np.exp(minimize_scalar(loss, bounds=(-5, 5)).x), rel=1e-4)


@samplers
def test_an_anchor_start_with_learnt_priors_recovers_the_truth(fit):
    posterior = fit(CORPUS, 4, alpha="learn", eta="learn", start="anchors")
    distances = cdist(TOPICS, posterior.mean().topics, "cityblock")
    rows, order = linear_sum_assignment(distances)
    settings = json.loads(json.dumps(posterior.settings))
    assert distances[rows, order].max() < 0.2
    assert (settings["alpha"], settings["eta"], settings["start"]) == ("learn", "learn", "anchors")
    assert np.array(settings["learnt_alpha"])[order] == pytest.approx(ALPHA, rel=0.25)
    assert settings["learnt_eta"] == pytest.approx(ETA, rel=0.3)
    prior = prior_like(posterior).fits[0]
    assert prior.share_parameters[0].tolist() == settings["learnt_alpha"]
    assert prior.topic_parameters[0, 0] == settings["learnt_eta"]
    counts = posterior.fits[0].share_parameters - settings["learnt_alpha"]
    np.testing.assert_allclose(counts.sum(axis=1), CORPUS.lengths, rtol=1e-5)
    assert prior_warnings(posterior, CORPUS.counts) == ()


@samplers
def test_a_vector_prior_and_a_supplied_start_keep_the_order_of_the_topics(fit):
    posterior = fit(CORPUS, 4, alpha=ALPHA, eta="learn", start=tb.Factorization(SHARES, TOPICS))
    assert np.abs(posterior.mean().topics - TOPICS).sum(axis=1).max() < 0.2
    assert posterior.fits[0].share_parameters.min(axis=0) == pytest.approx(ALPHA, abs=0.03)
    assert posterior.settings["alpha"] == ALPHA.tolist()
    assert "learnt_alpha" not in posterior.settings


@samplers
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": "auto"}, "a number above zero or 'learn'"),
        ({"alpha": [1, 2]}, "one for each topic"),
        ({"alpha": [1, 2, 0, 1]}, "above zero"),
        ({"eta": [1, 2]}, "above zero"),
        ({"start": "anchor"}, "or 'random', not 'anchor'"),
    ],
)
def test_bad_priors_and_starts_are_refused(fit, options, message):
    with pytest.raises(tb.InputError, match=message):
        fit(CORPUS, 4, **options)


@pytest.mark.parametrize(
    ("true", "stated", "effect"),
    [(1, 1, None), (0.1, 0.1, None), (0.2, 1, "shrinks"), (2, 0.1, "exaggerates")],
)
def test_counts_reject_only_a_wrong_prior(true, stated, effect):
    corpus = simulate(np.full(4, true), 300)[0]
    warnings = prior_warnings(SAMPLERS[1](corpus, 4, alpha=stated), corpus.counts)
    assert [effect in warning for warning in warnings] == ([True] if effect else [])


def test_completion_is_close_to_the_exact_predictive_probability():
    seen, unseen = split_words(CORPUS.counts[:40], np.random.default_rng(0))
    assert (seen + unseen != CORPUS.counts[:40]).nnz == 0
    words = np.random.default_rng(1).dirichlet(ALPHA, 20_000) @ TOPICS + 1e-300
    logs = seen @ np.log(words).T
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    predictive = weights @ words / weights.sum(axis=1, keepdims=True)
    exact = (unseen.toarray() * np.log(predictive)).sum(axis=1)
    assert completion_log_likelihoods(TOPICS, ALPHA, seen, unseen) == pytest.approx(exact, abs=0.5)
