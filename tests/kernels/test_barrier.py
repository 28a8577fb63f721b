from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topicbounds.kernels.barrier import Move, NewtonSystem, newton_move
from topicbounds.kernels.mixing import lower_ratios, sweep, try_move

MARGINS = 1e-11, 1e-11


def factors(rng, size=4, documents=30):
    shares = rng.dirichlet([3] * size, documents)
    return shares, np.ascontiguousarray(rng.dirichlet([3] * 20, size).T)


def central(*arrays):
    return tuple(np.ones(each.shape, np.float32) for each in arrays)


@pytest.mark.parametrize("size", [4, 9])
@pytest.mark.parametrize("documents", [23, 30])  # the preconditioner is exact for the fewer
def test_newton_move_solves_the_dense_system(size, documents):
    rng = np.random.default_rng(0)
    shares, terms = factors(rng, size, documents)
    (left, right), slack = rng.normal(size=(2, 3, size)), rng.uniform(1, 2, 3)
    duals = tuple(rng.uniform(0.5, 2, each.shape).astype(np.float32) for each in (shares, terms))
    gradient, ridge = 50 * rng.normal(size=(size, size)), 7.0
    unit = np.eye(size)
    basis = [np.outer(unit[i], unit[j] - unit[i]) for i, j in permutations(range(size), 2)]
    jacobian = np.array(
        [
            np.r_[
                (-shares @ e / shares).ravel(),
                (terms @ e.T / terms).ravel(),
                (left @ e * right).sum(1) / slack,
            ]
            for e in basis
        ]
    )
    rhs = jacobian.sum(axis=1) + [(gradient * e).sum() for e in basis]
    weighted = jacobian * np.r_[duals[0].ravel(), duals[1].ravel(), np.ones(3)]
    solution = np.linalg.solve(weighted @ jacobian.T + ridge * np.eye(len(basis)), rhs)
    exact = np.tensordot(solution, basis, 1)

    def solve(previous, least_leverage=0.0):
        problem = (shares, terms), MARGINS, duals, (left, right, slack), gradient
        return newton_move(NewtonSystem(*problem, previous, ridge, 50, least_leverage))

    assert solve(0 * exact).gain == pytest.approx(rhs @ solution, rel=0.02)
    assert solve(0 * exact, 0.02).gain == pytest.approx(rhs @ solution, rel=0.15)
    move, fall, _, used, norm = solve(3 * exact)  # with deflation
    assert norm == pytest.approx((move[0] ** 2).sum())
    np.testing.assert_allclose(move[0], exact, atol=1e-5)
    np.testing.assert_allclose(move[1].sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(fall, shares @ exact, atol=1e-5)
    assert used == pytest.approx(-(solution @ jacobian).min(), rel=1e-3)


def test_the_correction_keeps_a_share_near_zero_on_its_linear_course():
    rng = np.random.default_rng(0)
    shares, terms = factors(rng)
    shares[0] = 0.001, 0.3, 0.3, 0.399
    none = np.empty((0, 4)), np.empty((0, 4)), np.empty(0)
    problem = (shares, terms), MARGINS, central(shares, terms), none, 500 * rng.normal(size=(4, 4))
    move, correction = newton_move(NewtonSystem(*problem, np.zeros((4, 4)), 0.0, 50, 0.0)).matrix
    move, correction = move / 1e3, correction / 1e6  # a short step, where higher orders vanish
    linear = (shares - shares @ move)[0, 0]
    straight, curved = (
        abs((shares @ np.linalg.inv(np.eye(4) + each))[0, 0] - linear)
        for each in (move, move + correction)
    )
    assert straight > 1e-9 and curved < 0.2 * straight


@given(st.integers(0, 999), st.sampled_from([0.01, 5.0]), st.sampled_from([4, 11]))
def test_try_move_matches_numpy(seed, length, size):
    rng = np.random.default_rng(seed)
    shares, terms = factors(rng, size)
    move = rng.normal(size=(2, size, size)) / 10
    move -= move.sum(axis=2, keepdims=True) * np.eye(size)
    change = np.eye(size) + length * move[0] + length**2 * move[1]
    fall, before = (shares @ move[0]).astype(np.float32), rng.dirichlet([1] * size, size)
    system = NewtonSystem((shares, terms), MARGINS, central(shares, terms), *[None] * 6)
    trial = try_move(system, (before, np.linalg.inv(before)), Move(move, fall, 0, 0, 0), length)
    np.testing.assert_allclose(trial.factors[0] @ change, shares, atol=1e-8)
    np.testing.assert_allclose(trial.factors[1], terms @ change.T, atol=1e-12)
    np.testing.assert_allclose(trial.mixings[0], change @ before, atol=1e-12)
    np.testing.assert_allclose(before @ trial.mixings[1] @ change, np.eye(size), atol=1e-6)
    ratios = np.r_[(trial.factors[0] / shares).ravel(), (trial.factors[1] / terms).ravel()]
    assert trial.kept == pytest.approx(ratios.min(), rel=1e-6)
    if trial.kept > 0:
        assert trial.rise == pytest.approx(np.log(ratios).sum(), abs=1e-6)


@given(st.integers(0, 999))
def test_lower_ratios_match_numpy(seed):
    rng = np.random.default_rng(seed)
    old, multiplier = factors(rng)[0], np.eye(4) + rng.normal(size=(4, 4)) / 8
    least, topics, ratios = np.full(30, 0.6), np.full(30, -1), old @ multiplier / old
    lower_ratios(old, old @ multiplier, 0.0, least, topics)
    np.testing.assert_allclose(least, np.minimum(ratios.min(axis=1), 0.6), atol=1e-12)
    assert topics.tolist() == np.where(least < 0.6, ratios.argmin(axis=1), -1).tolist()


@pytest.mark.parametrize("place", [0.0, 0.4, 1.0])
def test_a_sweep_keeps_the_product_and_reaches_the_boundary(place):
    shares, terms = factors(np.random.default_rng(1))
    by_topic, topics, mixing = shares.T.copy(), terms.T.copy(), np.eye(4)
    sweep(by_topic, topics, mixing, np.array([1, 2, 3, 0]), np.full(4, place))
    np.testing.assert_allclose(by_topic.T @ topics, shares @ terms.T, atol=1e-14)
    np.testing.assert_allclose(mixing @ terms.T, topics, atol=1e-14)
    smallest = min(by_topic.min(), topics.min())
    assert smallest > 1e-6 if place == 0.4 else abs(smallest) < 1e-14
