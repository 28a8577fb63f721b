import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

from topicbounds.fit import multiplicative
from topicbounds.fit.multiplicative import (
    DOUBLE,
    DenseLoss,
    ProductLoss,
    Schedule,
    SparseLoss,
    descend,
)


def factors(seed, documents=40, topics=4, terms=30, concentration=1.0):
    rng = np.random.default_rng(seed)
    return (
        rng.dirichlet(np.full(topics, concentration), documents),
        rng.dirichlet(np.full(terms, concentration), topics),
    )


def algorithm_3(target, weights, shares, topics, iterations):
    weights = np.broadcast_to(weights, target.shape)
    for _ in range(iterations):
        shares = shares * ((weights * target / (shares @ topics)) @ topics.T) / (weights @ topics.T)
        topics = topics * (shares.T @ (weights * target / (shares @ topics))) / (shares.T @ weights)
    sums = topics.sum(axis=1)
    return shares * sums, topics / sums[:, None]


def weights_of(kind, target):
    rng = np.random.default_rng(5)
    return {
        "uniform": np.ones((len(target), 1)),
        "document": rng.uniform(0.1, 1, (len(target), 1)),
        "entry": rng.uniform(0.1, 1, target.shape),
        "probability": target,
    }[kind]


KINDS = ["uniform", "document", "entry", "probability"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("blocks", [False, True])
def test_plain_updates_are_algorithm_3(kind, blocks, monkeypatch):
    monkeypatch.setattr(multiplicative, "SMALL", 1)  # blocks of 64 rows
    truth, start = factors(0, 150), factors(1, 150)
    target = truth[0] @ truth[1]
    weights = weights_of(kind, target)
    loss = (
        ProductLoss(*truth, None if kind == "probability" else weights, alternate=True)
        if blocks
        else DenseLoss(target, weights, alternate=True)
    )
    end = descend(loss, *start, Schedule(0, 30, extrapolate=False))
    shares, topics = algorithm_3(target, weights, *start, 30)
    np.testing.assert_allclose(end.shares, shares, atol=1e-5)
    np.testing.assert_allclose(end.topics, topics, atol=1e-5)
    assert (end.iterations, end.converged) == (30, False)
    fall = (weights * (kl_div(target, start[0] @ start[1]) - kl_div(target, shares @ topics))).sum()
    assert loss.value(*start) - end.loss == pytest.approx(fall, rel=1e-4)


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.slow
def test_double_precision_keeps_the_depth_of_a_gamma_start(blocks):
    truth, rng = factors(0), np.random.default_rng(1)
    target = truth[0] @ truth[1]
    start = [rng.gamma(0.03, 1 / 0.03, factor.shape) for factor in truth]
    loss = (
        ProductLoss(*truth, None, True, DOUBLE)
        if blocks
        else DenseLoss(target, target, True, DOUBLE)
    )
    end = descend(loss, *start, Schedule(0, 10, extrapolate=False))
    shares, _ = algorithm_3(target, target, *start, 10)
    assert shares.min() < 1e-40
    np.testing.assert_allclose(end.shares, shares, rtol=1e-6, atol=1e-100)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_plain_updates_match_scikit_learn_across_several_kernel_blocks():
    truth, start = factors(0, 150, 40, 200), factors(1, 150, 40, 200)
    target = truth[0] @ truth[1]
    loss = DenseLoss(target, np.ones((150, 1)), alternate=True)
    end = descend(loss, *start, Schedule(0, 20, extrapolate=False))
    shares, topics, _ = non_negative_factorization(
        target, *start, 40, init="custom", solver="mu", beta_loss=1, tol=0, max_iter=20
    )
    np.testing.assert_allclose(end.shares @ end.topics, shares @ topics, rtol=1e-4)


@pytest.mark.parametrize("alternate", [False, True])
def test_sparse_counts_take_the_same_steps_as_dense(alternate):
    counts = np.random.default_rng(0).poisson(0.1, (40, 30))
    counts[:, 0] += 1
    lengths = counts.sum(axis=1, keepdims=True).astype(float)
    schedule = Schedule(0, 12, extrapolate=not alternate)
    dense = descend(DenseLoss(counts / lengths, lengths, alternate), *factors(1), schedule)
    loss = SparseLoss(sparse.csr_array(counts.astype(np.int32)), 4, alternate)
    end = descend(loss, *factors(1), schedule)
    np.testing.assert_allclose(end.shares, dense.shares, atol=1e-4)
    np.testing.assert_allclose(end.topics, dense.topics, atol=1e-4)
    assert end.loss == pytest.approx(dense.loss, rel=1e-6)


@given(st.integers(0, 1000), st.sampled_from(KINDS), st.booleans())
def test_tiny_entries_and_unused_terms_give_a_finite_loss_that_never_rises(seed, kind, extrapolate):
    shares, topics = factors(seed, concentration=0.05)
    topics[:, 0], topics[:, 1], shares[0, 1:] = 0, 1e-300, 1e-300
    topics[:, 2] += 0.1
    shares[:, 0] += 0.1
    target = shares @ topics
    target /= target.sum(axis=1, keepdims=True)
    weights, start = weights_of(kind, target), factors(seed + 1, concentration=0.01)
    loss = DenseLoss(target, weights, not extrapolate)
    ends = [descend(loss, *start, Schedule(0, n, extrapolate)) for n in (25, 50, 100, 200)]
    losses = [
        (weights * kl_div(target, end.shares.astype(float) @ end.topics)).sum() for end in ends
    ]
    assert np.isfinite(losses).all()
    assert (np.diff(losses) <= 1e-12).all()
    assert ends[-1].topics[:, :2].max() < 1e-9


def test_extrapolation_reaches_the_plain_loss_in_a_fifth_of_the_iterations():
    truth = factors(0, 60, 10, 80)
    target, weights = truth[0] @ truth[1], np.ones((60, 1))
    start = factors(1, 60, 10, 80)
    plain = descend(DenseLoss(target, weights, True), *start, Schedule(0, 2000, False))
    assert descend(DenseLoss(target, weights, False), *start, Schedule(0, 400)).loss < plain.loss


def test_a_loss_that_is_undefined_next_to_the_start_is_not_called_converged():
    shares, topics = factors(0)

    class Undefined(DenseLoss):
        def value(self, moved, topics):
            return 0.0 if np.allclose(moved, shares) else np.nan

    target = np.matmul(*factors(1))
    end = descend(Undefined(target, np.ones((40, 1)), False), shares, topics, Schedule(1, 1000))
    np.testing.assert_allclose(end.shares, shares, rtol=1e-6)
    assert not end.converged and end.iterations < 100
