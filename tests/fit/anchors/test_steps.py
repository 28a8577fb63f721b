"""Each step of the estimator against a closed form or a plain version."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from topicbounds.core import parallel
from topicbounds.core.arrays import normalize_rows
from topicbounds.fit.anchors.gram import Gram, spectrum, topic_cooccurrence
from topicbounds.fit.anchors.recovery import EXACT, find_corners, recover_kl, recover_l2
from topicbounds.fit.em import Assignment, fold_in
from topicbounds.fit.evaluation import coherence, completion_perplexity
from topicbounds.kernels.em import ETA, INFLUENCE
from topicbounds.kernels.simd import padded

NONE = np.array([], dtype=np.int64)
SEEDS = st.integers(0, 10_000)


class ExactGram:
    def __init__(self, matrix):
        self.matrix, self.balance = matrix, (matrix.sum(axis=1) + 1 / len(matrix)) ** -0.5

    def __matmul__(self, other):
        return self.matrix @ other


def small_counts(seed):
    counts = np.random.default_rng(seed).poisson(0.5, (12, 7))
    counts[:, 0] += 1
    counts[0] = [0, 0, 1, 0, 0, 0, 0]
    return sparse.csr_array(counts.astype(np.int32))


def on_simplex(loss, size):
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    start, bounds = np.full(size, 1 / size), [(1e-12, 1)] * size
    return optimize.minimize(loss, start, bounds=bounds, constraints=total, tol=1e-13).fun


def test_the_gram_matrix_counts_ordered_pairs_of_words(monkeypatch):
    monkeypatch.setattr(parallel, "OPERATIONS", 100)
    counts, pairs = small_counts(0), np.zeros((7, 7))
    for row in counts.toarray():
        for first, second in permutations(np.arange(7).repeat(row), 2):
            pairs[first, second] += 1 / (row.sum() - 1)
    pairs /= pairs.sum()
    gram, order = Gram(counts), np.array([3, 0, 6, 2])
    assert np.allclose(gram @ np.eye(7), pairs, atol=1e-7)
    assert np.allclose(gram.dense(order), pairs[np.ix_(order, order)])
    assert np.allclose(gram.probabilities, pairs.sum(axis=1))
    assert np.array_equal(gram.document_frequencies, (counts.toarray()[1:] > 0).sum(axis=0))


@pytest.mark.parametrize("way", ["low-rank", "l2", "kl"])
@pytest.mark.parametrize(("size", "terms"), [(2, 9), (5, 40), (20, 150)])
def test_the_exact_gram_matrix_gives_back_the_topics_and_r(way, size, terms):
    rng = np.random.default_rng(size)
    topics = rng.dirichlet(np.full(terms, 0.8), size)
    anchors = rng.choice(terms, size, replace=False)
    topics[:, anchors] = np.diag(rng.uniform(0.001, 0.05, size))
    topics = normalize_rows(topics)
    shares = rng.dirichlet(rng.uniform(0.1, 1, size), 200)
    r = shares.T @ shares / 200
    gram = topics.T @ r @ topics
    p = gram.sum(axis=1)
    points = (spectrum(ExactGram(gram), size, rng)[1] if way == "low-rank" else gram) / p[:, None]
    assert sorted(find_corners(points, terms, size, NONE)) == sorted(anchors)
    hull = points[anchors]
    posteriors = recover_kl(points, hull)[0] if way == "kl" else recover_l2(points, hull, EXACT)
    recovered = normalize_rows(posteriors.T * p)
    assert np.abs(recovered - topics).max() < 1e-6
    assert np.abs(topic_cooccurrence(ExactGram(gram), recovered) - r).max() < 1e-6


@given(SEEDS, st.integers(1, 7))
def test_l2_recovery_matches_a_general_solver(seed, size):
    rng = np.random.default_rng(seed)
    corners, point = rng.normal(size=(size, 7)), rng.normal(size=7) * rng.uniform(0, 2)
    (weights,) = recover_l2(point[None], corners, EXACT)

    def loss(weights):
        return ((weights @ corners - point) ** 2).sum()

    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) <= on_simplex(loss, size) + 1e-7


@given(SEEDS, st.integers(2, 30))
def test_kl_recovery_matches_a_general_solver(seed, words):
    rng = np.random.default_rng(seed)
    corners = normalize_rows(rng.multinomial(25, np.full(12, 1 / 12), 5))
    point = normalize_rows(rng.multinomial(words, corners.mean(axis=0)))
    (weights,), unconverged = recover_kl(point[None], corners)

    def loss(weights):
        return -point[point > 0] @ np.log(weights @ corners[:, point > 0])

    assert not unconverged
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) <= on_simplex(loss, 5) + 1e-6


def test_swaps_usually_reach_the_largest_simplex():
    reached = 0
    for seed in range(40):
        points = np.random.default_rng(seed).normal(size=(10, 3))
        best = max(combinations(range(10), 3), key=lambda c: abs(np.linalg.det(points[list(c)])))
        reached += sorted(find_corners(points, 10, 3, NONE)) == list(best)
    assert reached >= 35


def test_corners_keep_fixed_rows_and_refuse_dependent_ones():
    points = np.array([[1.0, 0, 0], [0, 1, 0], [0, 1, 0], [0.5, 0.5, 0], [0.1, 0.1, 0.1]])
    assert find_corners(points, 4, 3, NONE) is None
    assert find_corners(points, 4, 3, np.array([1, 2])) is None
    assert list(find_corners(points, 2, 3, np.array([4]))) in ([4, 0, 1], [4, 1, 0])


@pytest.mark.parametrize("size", [3, 20])
def test_the_e_step_matches_plain_numpy(size):
    counts, alpha = small_counts(1), 0.3
    expected = np.random.default_rng(0).gamma(1, 2, (7, size))
    assignment = Assignment(counts, size, alpha)
    updated = assignment.step(padded(expected + ETA))[:, :size] - ETA
    dense, totals = counts.toarray(), (expected + ETA).sum(axis=0)
    documents = (dense.sum(axis=1) / size + alpha)[:, None, None]
    own = normalize_rows(documents * (expected + ETA) / totals)
    weights = np.maximum(expected + ETA - own, ETA) / totals
    weights *= np.maximum(documents - INFLUENCE * own, alpha)
    assigned = dense[:, :, None] * normalize_rows(weights)
    predicted = weights.sum(axis=2)[counts.nonzero()]
    assert np.allclose(updated, assigned.sum(axis=0), rtol=1e-4)
    assert np.allclose(assignment.shares(), normalize_rows(assigned.sum(axis=1) + alpha), rtol=1e-4)
    assert np.allclose(assignment.evidence, predicted, rtol=1e-4)


@pytest.mark.parametrize("size", [3, 20, 70])
def test_folding_in_reaches_the_fixed_point_of_plain_rounds(size, monkeypatch):
    monkeypatch.setattr(parallel, "OPERATIONS", 100 * size)
    monkeypatch.setattr("topicbounds.fit.em.MOST_ENTRIES", 6 * size)
    rng = np.random.default_rng(0)
    topics, alpha = rng.dirichlet(np.full(60, 0.5), size), rng.uniform(0.5, 1, size)
    counts = rng.poisson(0.7, (20, 60))
    documents = counts.sum(axis=1, keepdims=True) / size + alpha
    for _ in range(300):
        own = normalize_rows(documents[:, None] * topics.T)
        weights = topics.T * np.maximum(documents[:, None] - INFLUENCE * own, alpha)
        documents = alpha + (counts[:, :, None] * normalize_rows(weights)).sum(axis=1)
    shares = fold_in(sparse.csr_array(counts.astype(np.int32)), topics, alpha)
    assert np.allclose(shares, normalize_rows(documents), atol=1e-4)


@given(SEEDS)
def test_r_is_valid_and_no_worse_than_other_valid_matrices(seed):
    rng = np.random.default_rng(seed)
    gram, topics = Gram(small_counts(seed)), rng.dirichlet(np.ones(7), 3)
    r = topic_cooccurrence(gram, topics)
    scale = np.outer(*[gram.balance] * 2)

    def misfit(matrix):
        return np.linalg.norm(scale * (gram @ np.eye(7) - topics.T @ matrix @ topics))

    assert np.array_equal(r, r.T)
    assert r.min() >= 0
    assert r.sum() == pytest.approx(1)
    assert np.linalg.eigvalsh(r)[0] > -1e-12
    for shares in rng.dirichlet(np.ones(3), (10, 2)):
        assert misfit(r) <= misfit(0.9 * r + 0.1 * shares.T @ shares / 2) * 1.001


def test_perplexity_of_known_models():
    counts = sparse.csr_array(np.kron(np.eye(2, dtype=np.int32), np.full((3, 5), 40, np.int32)))
    halves = np.kron(np.eye(2), np.full(5, 0.2))
    assert completion_perplexity(np.full((1, 10), 0.1), counts, 0.1, 0) == pytest.approx(10)
    assert completion_perplexity(halves, counts, 0.1, 0) == pytest.approx(5, rel=0.002)


@pytest.mark.parametrize(
    ("counts", "score"),
    [
        ([[1, 2], [0, 0]], 1),
        ([[1, 0], [0, 3]], -1),
        ([[1, 1], [1, 0], [0, 1], [0, 0]], 0),
        ([[1, 1], [1, 1]], 0),
        ([[1, 1], [1, 0], [0, 0], [0, 0]], np.log(2) / np.log(4)),
    ],
)
def test_coherence_of_two_words(counts, score):
    assert coherence(np.array([[0.6, 0.4]]), sparse.csr_array(counts)) == pytest.approx([score])
