import json
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.special import digamma
from sklearn.decomposition import LatentDirichletAllocation

import topicbounds as tb
from benchmarks.variational import sklearn_bound
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.fit.variational import updates
from topicbounds.fit.variational.updates import Block, DenseBlock, cut_into_blocks


def simulate(documents, terms, length, topics=4):
    rng = np.random.default_rng(0)
    truth = tb.Factorization(
        rng.dirichlet(np.full(topics, 0.5), documents), rng.dirichlet(np.full(terms, 0.1), topics)
    )
    return tb.Corpus(rng.multinomial(length, truth.shares @ truth.topics)), truth


DENSE, TRUTH = simulate(60, 30, 400)
SPARSE, _ = simulate(150, 400, 40)
both = pytest.mark.parametrize("corpus", [DENSE, SPARSE], ids=["dense", "sparse"])


def fit(corpus=DENSE, topics=4, **options):
    return tb.fit_variational(corpus, topics, **{"fits": 1, "workers": 1, **options})


def plain_iteration(counts, shares, topics, alpha, eta, most_updates=200):
    """Hoffman's local step for each document in turn, then the update of the topics."""
    right = np.exp(digamma(topics) - digamma(topics.sum(axis=1, keepdims=True)))
    shares, updated = shares.copy(), np.full_like(topics, eta)
    for row, share in zip(counts, shares, strict=True):
        for _ in range(most_updates):
            left, before = np.exp(digamma(share)), share.copy()
            share[:] = alpha + left * (right @ (row / (left @ right)))
            if np.abs(share - before).mean() < 1e-3:
                break
        joint = np.exp(digamma(share))[:, None] * right
        updated += row * joint / joint.sum(axis=0)
    return shares, updated


def same(left, right):
    return all(
        np.array_equal(a.share_parameters, b.share_parameters)
        and np.array_equal(a.topic_parameters, b.topic_parameters)
        and a.diagnostics == b.diagnostics
        for a, b in zip(left, right, strict=True)
    )


def test_the_two_corpora_take_the_two_paths():
    assert [type(cut_into_blocks(c.counts, 4)[0]) for c in (DENSE, SPARSE)] == [DenseBlock, Block]


@both
@pytest.mark.parametrize(("alpha", "eta"), [(1.0, 0.1), (0.05, 0.01)])
def test_a_plain_iteration_finds_the_fit_converged(corpus, alpha, eta):
    (made,) = fit(corpus, 6, alpha=alpha, eta=eta).fits
    before = made.share_parameters, made.topic_parameters
    bound = sklearn_bound(corpus.counts, *before, alpha, eta)
    after = plain_iteration(corpus.counts.toarray(), *before, alpha, eta)
    assert made.diagnostics["converged"]
    assert made.diagnostics["bound"] == pytest.approx(bound, rel=1e-9)
    assert sklearn_bound(corpus.counts, *after, alpha, eta) - bound < 1e-7 * abs(bound)


@both
def test_the_bound_is_as_high_as_scikit_learns(corpus):
    peer = LatentDirichletAllocation(
        4, doc_topic_prior=1.0, topic_word_prior=0.1, max_iter=12, random_state=0
    ).fit(corpus.counts)
    assert fit(corpus).diagnostics["best_bound"] > -np.log(peer.bound_) * corpus.lengths.sum()


def test_the_true_topics_are_recovered():
    errors = np.abs(fit().mean().topics[:, None] - TRUTH.topics).sum(axis=2)
    assert errors[linear_sum_assignment(errors)].max() < 0.2


@both
def test_one_topic_gives_the_exact_posterior(corpus):
    (made,) = fit(corpus, 1, alpha=2.0, eta=0.3).fits
    np.testing.assert_allclose(made.topic_parameters[0], corpus.counts.sum(axis=0) + 0.3, rtol=1e-5)
    np.testing.assert_allclose(made.share_parameters[:, 0], corpus.lengths + 2.0, rtol=1e-5)


@given(
    seed=st.integers(0, 1000),
    alpha=st.sampled_from([1e-6, 0.01, 1.0, 1e6]),
    eta=st.sampled_from([1e-6, 0.01, 1.0, 1e6]),
    largest=st.sampled_from([1, 50, 2**31 - 1]),
    density=st.sampled_from([0.05, 0.8]),
    online_steps=st.sampled_from([None, 2]),
)
def test_every_token_is_accounted_for(seed, alpha, eta, largest, density, online_steps):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, largest + 1, (8, 30)) * (rng.random((8, 30)) < density)
    counts[:, -1] = 0
    corpus = tb.Corpus(np.maximum(counts, np.eye(8, 30)))
    posterior = fit(corpus, 5, alpha=alpha, eta=eta, max_iterations=300, online_steps=online_steps)
    (made,), draw = posterior.fits, posterior.draw(0)
    np.testing.assert_allclose((made.share_parameters - alpha).sum(1), corpus.lengths, rtol=1e-5)
    assert np.isfinite(list(made.diagnostics.values())).all()
    np.testing.assert_allclose((draw.shares @ draw.topics).sum(axis=1), 1)


def test_more_iterations_never_lower_the_bound():
    start = fit(topics=8, max_iterations=4).mean()
    limits = range(20, 300, 20)
    bounds = [
        fit(topics=8, start=start, max_iterations=n).diagnostics["best_bound"] for n in limits
    ]
    assert bounds == sorted(bounds)
    assert bounds[-1] > bounds[0]


def test_an_unconverged_fit_says_so():
    posterior = fit(max_iterations=10, fits=2)
    assert posterior.diagnostics["unconverged_fits"] == 2
    assert "2 of 2" in posterior.warnings[0]
    assert "Allow more iterations" in repr(posterior)
    assert fit().warnings == ()


@both
def test_one_online_step_is_hoffmans(corpus):
    counts, documents = corpus.counts.toarray(), len(corpus.documents)
    first = task_rng(3, 0, Stream.FIT).gamma(100, 0.01, (counts.shape[1], 4)).T
    shares, target = plain_iteration(counts, np.ones((documents, 4)), first, 1.25, 0.025, 2000)
    posterior = fit(corpus, alpha=1.25, eta=0.025, online_steps=1, seed=3)
    expected = first + 1025**-0.7 * (target - first)
    np.testing.assert_allclose(posterior.fits[0].topic_parameters, expected, rtol=1e-4)
    np.testing.assert_allclose(posterior.fits[0].share_parameters, shares, atol=0.01)
    assert "after 1 online step," in posterior.warnings[0]


def test_online_batches_are_scaled_up_to_the_corpus():
    (made,) = fit(online_steps=30, batch_size=7).fits
    kept = np.prod(1 - (1024.0 + np.arange(1, 31)) ** -0.7)
    expected = kept * 4 * 30 + (1 - kept) * (DENSE.lengths.sum() + 4 * 30 * 0.1)
    assert made.topic_parameters.sum() == pytest.approx(expected, rel=2e-3)
    weights = np.exp(digamma(made.share_parameters))
    assert (np.ptp(weights, axis=1) > 1).all()  # every document has had its local step


def test_a_start_keeps_its_topics_in_order():
    posterior = fit(start=TRUTH, fits=2)
    assert np.abs(posterior.mean().topics - TRUTH.topics).sum(axis=1).max() < 0.2
    assert "supplied model" in posterior.warnings[0]
    assert posterior.settings["start"] != fit(start=posterior.mean()).settings["start"]


def test_fits_differ_and_do_not_depend_on_draws_workers_or_executor():
    three = fit(fits=3).fits
    assert not same(three[:1], three[1:2])
    assert same(fit(fits=3, draws=2).fits, three[:2])
    assert same(fit(fits=3, workers=2).fits, three)

    class Pickling(ThreadPoolExecutor):
        def submit(self, *task):
            return super().submit(*cloudpickle.loads(cloudpickle.dumps(task)))

    with Pickling(2) as executor:
        assert same(fit(fits=3, executor=executor).fits, three)


@both
def test_blocks_on_threads_give_the_same_fit(corpus, monkeypatch):
    whole = fit(corpus, max_iterations=30).fits[0]
    monkeypatch.setattr(updates, "LEAST_CELLS", 200)
    monkeypatch.setattr(updates, "CELLS_A_TERM", 0)
    assert len(cut_into_blocks(corpus.counts, 4)) > 3
    serial = fit(corpus, max_iterations=30).fits
    assert same(fit(corpus, max_iterations=30, workers=3).fits, serial)
    np.testing.assert_allclose(serial[0].share_parameters, whole.share_parameters, rtol=1e-2)


def test_finished_fits_are_kept_and_not_made_again():
    finished = {}
    first = fit(fits=3, max_iterations=10, finished=finished)
    del finished[1]
    again = fit(fits=3, max_iterations=10, finished=finished)
    assert again.fits[0] is first.fits[0]
    assert same(again.fits, first.fits)
    assert (again.warnings, again.diagnostics) == (first.warnings, first.diagnostics)
    assert sorted(finished) == [0, 1, 2]


def test_progress_rises_within_a_fit_and_ends_complete():
    calls = []
    fit(fits=2, workers=2, progress=lambda stage, done, total: calls.append(done / total))
    assert calls == sorted(calls)
    assert (calls[0], calls[-1]) == (0, 1)
    assert len(set(calls)) > 10


def test_settings_are_json_even_from_numpy_numbers():
    posterior = fit(topics=np.int64(3), alpha=np.float32(2), seed=np.int64(1), fits=np.int8(1))
    assert json.loads(json.dumps([posterior.settings, posterior.diagnostics]))[0]["alpha"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": np.ones((5, 5))}, "must be a Corpus"),
        ({"topics": 31}, "too many"),
        ({"alpha": 0}, "alpha must be"),
        ({"eta": 1e-9}, "eta must lie between"),
        ({"draws": 0}, "draws"),
        ({"seed": -1}, "seed"),
        ({"fits": 1.5}, "fits"),
        ({"tolerance": 0}, "tolerance"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"workers": 0}, "workers"),
        ({"online_steps": 0}, "online_steps"),
        ({"batch_size": 5}, "Give online_steps"),
        ({"fits": 10**12}, "at most 1,000,000 fits"),
        ({"start": TRUTH.topics}, "must be a Factorization"),
        ({"start": TRUTH, "topics": 3}, "has 4 topics"),
        ({"start": tb.Factorization(TRUTH.shares, TRUTH.topics, terms=range(1, 31))}, "term '1'"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(tb.InputError, match=message):
        fit(progress=lambda *_: pytest.fail("work began"), **options)


def test_long_documents_converge_as_strictly_as_plain_iterations(shared):
    table = np.loadtxt(
        shared / "data/fomc/fomc1_counts.csv", delimiter=",", skiprows=1, usecols=range(1, 201)
    )
    corpus = tb.Corpus(table)
    for made in fit(corpus, 40, alpha=1.25, eta=0.025, fits=3).fits:
        after = plain_iteration(table, made.share_parameters, made.topic_parameters, 1.25, 0.025)
        bound = made.diagnostics["bound"]
        assert sklearn_bound(corpus.counts, *after, 1.25, 0.025) - bound < 1e-7 * abs(bound)
