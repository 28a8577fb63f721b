import itertools
import json
from collections import Counter

import cloudpickle
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from scipy.stats import chisquare, kstest

import topicbounds as tb
from topicbounds.core.model import DirichletFit
from topicbounds.fit.gibbs import MONITORED, Chain, _judge, log_joint
from topicbounds.fit.priors import Priors
from topicbounds.kernels.gibbs import BATCH, STREAMS, fill_uniforms

TINY = tb.Corpus([[2, 1, 0], [0, 1, 2]])
SMALL = tb.Corpus(np.random.default_rng(0).poisson(1, (12, 15)))


def sample(corpus=SMALL, topics=3, **options):
    defaults = {"alpha": 1, "draws": 8, "chains": 2, "burn_in": 5, "thin": 2, "workers": 1}
    return tb.fit_gibbs(corpus, topics, **{**defaults, **options})


def parameters(posterior):
    return [(f.share_parameters.tolist(), f.topic_parameters.tolist()) for f in posterior.fits]


def tokens_of(chain):
    """Each token's document, term and topic. The last changes as the chain moves."""
    (documents, terms, assigned), width = chain.tokens, chain._term_counts.shape[1]
    own = slice(len(assigned))
    return np.argsort(chain._rows)[documents[own] // width], terms[own] // width, assigned


def enumerate_states(chain, shape, topics, alpha, eta):
    """Every assignment's log joint probability, as a product of Polya urn draws."""
    documents, terms, _ = tokens_of(chain)
    for assignment in itertools.product(range(topics), repeat=len(terms)):
        by_document = np.full((shape[0], topics), alpha)
        by_topic = np.full((topics, shape[1]), eta)
        total = 0.0
        for d, v, k in zip(documents, terms, assignment, strict=True):
            total += np.log(by_document[d, k] / by_document[d].sum())
            total += np.log(by_topic[k, v] / by_topic[k].sum())
            by_document[d, k] += 1
            by_topic[k, v] += 1
        yield assignment, total, by_document


@pytest.mark.parametrize(
    ("counts", "topics"),
    [
        ([[2, 1, 0], [0, 1, 2]], 2),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]], 3),
        pytest.param([[1, 0], [0, 1]], 35, marks=pytest.mark.slow),
    ],
)
def test_assignments_follow_the_enumerated_posterior(counts, topics):
    counts, alpha = tb.Corpus(counts).counts, np.linspace(0.4, 1.2, topics)
    chain = Chain(counts, Priors(alpha, 0.4), np.random.default_rng(0))
    every, seen = enumerate_states(chain, counts.shape, topics, alpha, 0.4), Counter()
    (states, log_joints, _), assigned = zip(*every, strict=True), tokens_of(chain)[2]
    for _ in range(12_000):
        chain.sweep(4)
        seen[tuple(assigned.tolist())] += 1
    assert chisquare([seen[state] for state in states], 12_000 * softmax(log_joints)).pvalue > 1e-3
    exact = log_joints[states.index(tuple(assigned.tolist()))]
    assert log_joint(chain.state()) == pytest.approx(exact)


def test_draws_have_the_exact_posterior_mean():
    chain = Chain(TINY.counts, Priors(np.ones(2), 1.0), np.random.default_rng(0))
    _, log_joints, shares = zip(*enumerate_states(chain, (2, 3), 2, 0.3, 0.2), strict=True)
    overlaps = [a @ b / (a.sum() * b.sum()) for a, b in shares]
    posterior = sample(TINY, 2, alpha=0.3, eta=0.2, draws=4000, chains=4, thin=5)
    drawn = [np.dot(*posterior.draw(j).shares) for j in range(4000)]
    assert np.mean(drawn) == pytest.approx(softmax(log_joints) @ overlaps, abs=0.015)
    assert posterior.warnings == ()
    assert posterior.diagnostics["r_hat"] < 1.01
    assert posterior.diagnostics["converged"] == 1


def test_states_are_counts_plus_the_prior():
    for state in sample(alpha=0.5, eta=0.25).fits:
        by_document, by_topic = state.share_parameters - 0.5, state.topic_parameters - 0.25
        np.testing.assert_array_equal(by_document.sum(axis=1), SMALL.lengths)
        np.testing.assert_array_equal(by_topic.sum(axis=0), SMALL.counts.sum(axis=0))
        np.testing.assert_array_equal(by_document.sum(axis=0), by_topic.sum(axis=1))


def test_more_draws_or_workers_keep_the_earlier_draws():
    posterior = sample(draws=11, chains=3)
    assert [posterior.group(j) for j in range(5)] == [0, 1, 2, 0, 1]
    assert parameters(sample(draws=11, chains=3, workers=3)) == parameters(posterior)
    for draws in (2, 7):
        assert parameters(sample(draws=draws, chains=3)) == parameters(posterior)[:draws]
    assert parameters(sample(draws=11, chains=3, seed=1)) != parameters(posterior)
    assert parameters(cloudpickle.loads(cloudpickle.dumps(posterior))) == parameters(posterior)
    assert json.loads(json.dumps(posterior.settings))["thin"] == 2


def test_stored_chains_are_used_unless_too_short():
    finished = {}
    sample(draws=4, finished=finished)
    longer = sample(draws=12, finished=finished)
    assert parameters(longer) == parameters(sample(draws=12))
    shorter, fresh = sample(finished=finished), sample()
    assert shorter.fits[0] is longer.fits[0]
    assert (shorter.diagnostics, shorter.warnings) == (fresh.diagnostics, fresh.warnings)
    assert len(finished[0]) == 6


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 90), st.integers(1, 60), st.sampled_from([0.02, 0.5, 4]), st.integers(1, 40))
def test_batches_hold_every_token_and_no_document_or_term_twice(documents, terms, mean, topics):
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(rng.poisson(mean, (documents, terms)), dtype="i")
    chain = Chain(counts, Priors(np.ones(topics), 1.0), rng)
    chain.sweep()
    rows, columns, assigned = tokens_of(chain)
    sizes = np.diff(chain.starts)
    assert sizes.max(initial=0) <= BATCH
    batches = np.arange(len(sizes)).repeat(sizes)
    rebuilt = sparse.csr_array((np.ones(len(rows)), (rows, columns)), counts.shape)
    assert (rebuilt != counts).nnz == 0
    shares, by_topic, _ = chain.state()
    for owners, found in (rows, shares), (columns, by_topic.T):
        assert len(set(zip(batches, owners, strict=True))) == len(assigned)
        np.subtract.at(found, (owners, assigned), 1)
        assert (found == 1).all()


@pytest.mark.parametrize("topics", [3, 8, 13, 21])
@pytest.mark.parametrize("common", [0, pytest.param(70_000, marks=pytest.mark.slow)])
def test_tokens_of_full_batches_are_drawn_from_their_conditionals(topics, common):
    """Replay the sweeps in plain NumPy. Topics are large, so most proposals are accepted."""
    rng, alpha, eta = np.random.default_rng(0), np.linspace(0.1, 1, topics), 0.2
    counts = rng.poisson(0.3, (70, 200))
    counts[:, 0] += common // 70
    chain = Chain(sparse.csr_array(counts, dtype="i"), Priors(alpha, eta), rng)
    (documents, terms, assigned), ranks, stays = tokens_of(chain), [], np.zeros(3)
    for _ in range(1 if common else 4):
        (by_document, by_topic, _), before = chain.state(), assigned.copy()
        totals = by_topic.sum(axis=1)
        chain.sweep()
        for d, v, old, new in zip(documents, terms, before, assigned, strict=True):
            change = np.eye(topics)
            by_document[d], by_topic[:, v] = (
                by_document[d] - change[old],
                by_topic[:, v] - change[old],
            )
            chances = by_document[d] * by_topic[:, v] / (totals := totals - change[old])
            chances /= chances.sum()
            ranks.append(chances[:new].sum() + rng.random() * chances[new])
            stays += new == old, chances[old], chances[old] * (1 - chances[old])
            by_document[d], by_topic[:, v] = (
                by_document[d] + change[new],
                by_topic[:, v] + change[new],
            )
            totals = totals + change[new]
    assert kstest(ranks, "uniform").pvalue > 1e-3
    assert abs(stays[0] - stays[1]) < 4 * np.sqrt(stays[2])


def test_the_generator_is_xoshiro128_plus():
    @numba.njit
    def draw(generator, out):
        for row in out:
            fill_uniforms(generator, row)

    out = np.empty((4, STREAMS), np.float32)
    draw(np.uint32([1, 2, 3, 4]).repeat(STREAMS), out)
    known = np.array([5, 12295, 25178119, 27286542])  # the first outputs from this state
    assert (out.ravel() * 2**24).tolist() == (known >> 8).repeat(STREAMS).tolist()


@pytest.mark.slow
def test_counts_beyond_a_short_integer_do_not_wrap():
    counts = np.ones((40, 3), int)
    counts[0, 0] = 70_000
    state = sample(tb.Corpus(counts), 1, alpha=1.0, eta=1.0).fits[0]
    assert (state.share_parameters[0, 0], state.topic_parameters[0, 0]) == (70_003, 70_040)


@pytest.mark.slow
def test_a_document_beyond_a_single_float_is_counted_exactly():
    counts = sparse.csr_array(np.full((1, 3), 2**23 + 1, np.int32))
    chain = Chain(counts, Priors(np.ones(1), 1.0), np.random.default_rng(0))
    assert chain.state().share_parameters[0, 0] == 3 * 2**23 + 4


def test_chains_that_have_not_burnt_in_say_so():
    corpus = tb.Corpus(np.kron(np.eye(3), np.full((10, 10), 5)))
    posterior = sample(corpus, draws=40, burn_in=0, thin=1)
    assert f"R-hat is {posterior.diagnostics['r_hat']:.2f}" in posterior.warnings[0]
    assert posterior.diagnostics["converged"] == 0


def test_chains_that_agree_but_move_slowly_say_so():
    wave = np.sin(np.arange(400) * 2 * np.pi / 100)
    run = tuple(DirichletFit(None, None, 0, dict.fromkeys(MONITORED, x)) for x in wave)
    assert "move slowly" in _judge([run, run])[1][0]


def test_too_few_draws_to_judge_is_not_convergence():
    posterior = sample(draws=3)
    assert "cannot be judged" in posterior.warnings[0]
    assert posterior.diagnostics == {"converged": 0}


def test_one_topic_has_nothing_to_mix():
    assert sample(topics=1).diagnostics["converged"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains"),
        ({"burn_in": -1}, "burn_in"),
        ({"thin": 0}, "thin"),
        ({"topics": 13}, "too many"),
        ({"draws": 10**13}, "at most 1,000,000 draws"),
        ({"chains": 10**13}, "at most 1,000,000 chains"),
        ({"corpus": tb.Corpus(np.full((3, 3), 2**30))}, "at most 2,147,483,647 tokens"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(tb.InputError, match=message):
        sample(progress=lambda *_: pytest.fail("work began"), **options)
