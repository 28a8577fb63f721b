import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy

from topicbounds import Corpus, Factorization, InputError, Restarts, sample_bounds
from topicbounds.identified_set.search.restarts import maximize_likelihood


def simulated(length, terms=40):
    rng = np.random.default_rng(0)
    product = rng.dirichlet(np.full(3, 0.3), 50) @ rng.dirichlet(np.full(terms, 0.2), 3)
    return rng.multinomial(length, product), product


def fit(counts, topics=3, start=None, **options):
    rng = np.random.default_rng(1)
    return maximize_likelihood(Corpus(counts), topics, rng, Restarts(**options), start)


@pytest.mark.parametrize(("length", "terms"), [(500, 40), (20, 400)], ids=["dense", "sparse"])
@pytest.mark.parametrize("extrapolate", [True, False])
def test_the_end_is_a_maximum_and_its_likelihood_is_recorded(length, terms, extrapolate):
    counts, truth = simulated(length, terms)
    witness = fit(counts, extrapolate=extrapolate)
    product = witness.shares @ witness.topics
    assert witness.diagnostics["loglik"] == pytest.approx(xlogy(counts, product).sum(), abs=1e-7)
    assert witness.diagnostics["loglik"] > xlogy(counts, truth).sum()
    assert witness.diagnostics["converged"] and witness.accepted
    gains = (counts / product) @ witness.topics.T / length
    assert np.abs(witness.shares * (gains - 1)).max() < 1e-3


def test_one_topic_gives_the_word_frequencies():
    counts, _ = simulated(100)
    np.testing.assert_allclose(fit(counts, 1).topics[0], counts.sum(0) / counts.sum(), atol=1e-7)


def test_zeros_in_a_start_do_not_trap_it():
    counts, _ = simulated(500)
    topics = np.zeros((3, 40))
    topics[[0, 1, 2], [0, 1, 2]] = 1
    start = Factorization(np.eye(3)[np.arange(50) % 2], topics)
    best = fit(counts).diagnostics["loglik"]
    assert fit(counts, start=start).diagnostics["loglik"] == pytest.approx(best, abs=0.1)


def test_a_start_at_a_maximum_stays_there():
    counts, _ = simulated(500)
    first = fit(counts)
    again = fit(counts, start=Factorization(first.shares, first.topics))
    np.testing.assert_allclose(again.shares, first.shares, atol=0.01)


@pytest.mark.parametrize("limit", [5, 450])
def test_the_iteration_limit_is_kept_and_reported(limit):
    counts = np.random.default_rng(0).poisson(5, (60, 80))
    diagnostics = fit(counts, 15, max_iterations=limit).diagnostics
    assert (diagnostics["iterations"], diagnostics["converged"]) == (limit, 0)


def test_sparse_counts_are_never_made_dense():
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(5000), 10), rng.integers(5000, size=50_000)
    counts = sparse.coo_array((np.ones(50_000, int), cells))
    fit(counts, max_iterations=1)  # compiles
    tracemalloc.start()
    fit(counts, max_iterations=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 5000


def test_other_weights_and_a_start_of_the_wrong_size_are_refused():
    counts, _ = simulated(100)
    with pytest.raises(InputError, match="by its length"):
        fit(counts, weights="probability")
    with pytest.raises(InputError, match="does not have the counts' documents and terms"):
        sample_bounds(Corpus(counts), "herfindahl", start=Factorization(np.eye(2), np.eye(2)))
