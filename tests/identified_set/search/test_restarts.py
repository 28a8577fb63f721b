import tracemalloc

import cloudpickle
import numpy as np
import pytest

from topicbounds import Factorization, InputError, Restarts
from topicbounds.identified_set.search.problem import Problem


def model(documents=20, topics=3, terms=15):
    rng = np.random.default_rng(0)
    return Factorization(
        rng.dirichlet(np.ones(topics), documents), rng.dirichlet(np.ones(terms), topics)
    )


def explore(search, target=None, threads=1, seed=0):
    problem = Problem((), (), threads=threads)
    return list(search.explore(target or model(), problem, np.random.default_rng(seed)))


def test_the_count_follows_from_epsilon_and_delta():
    assert Restarts().count == 120
    assert Restarts(epsilon=0.1, delta=0.05).count == 74
    assert Restarts(restarts=7).count == 7


def test_the_guarantee_inverts_the_count():
    def guarantee(search, accepted):
        coverage = search.coverage(accepted)
        return coverage.epsilon, coverage.delta

    assert guarantee(Restarts(), 120) == pytest.approx((0.0588, 0.0588), abs=5e-5)
    epsilon, delta = guarantee(Restarts(epsilon=0.1, delta=0.01), 50)
    assert 2 / epsilon * np.log(2 / delta) == pytest.approx(50)
    assert delta == pytest.approx(epsilon / 10)
    assert guarantee(Restarts(), 0) == guarantee(Restarts(), 1) == (1, 1)


@pytest.mark.parametrize("weights", ["uniform", "probability", np.arange(1, 21), np.ones((20, 15))])
@pytest.mark.parametrize("starts", ["flat", "gamma"])
def test_each_witness_records_its_own_residual(weights, starts):
    target = model()
    witnesses = explore(Restarts(restarts=4, weights=weights, starts=starts), target)
    assert sum(each.accepted for each in witnesses) == 4
    for each in witnesses:
        shares, topics = (x / x.sum(axis=1, keepdims=True, dtype=float) for x in each.stored)
        gaps = np.abs(shares @ topics - target.shares @ target.topics)
        assert set(each.diagnostics) == {"residual", "iterations", "converged"}
        assert each.diagnostics["residual"] == pytest.approx(gaps.sum(axis=1).mean() / 2, abs=1e-14)
        assert each.accepted == (each.diagnostics["residual"] <= 0.002)


def test_restarts_spread_within_the_two_by_two_closed_form():
    target = Factorization(np.eye(2), [[0.2, 0.8], [0.6, 0.4]])
    witnesses = explore(Restarts(restarts=60), target)
    values = [(each.shares[0] ** 2).sum() for each in witnesses if each.accepted]
    assert 5 / 9 - 0.005 < min(values) < 0.7 and max(values) > 0.95


def test_rejected_restarts_are_replaced_alike_for_any_number_of_threads():
    first = explore(Restarts(restarts=9, max_iterations=20, max_residual=None))
    median = np.median([each.diagnostics["residual"] for each in first])
    search = cloudpickle.loads(
        cloudpickle.dumps(Restarts(restarts=9, max_iterations=20, max_residual=median))
    )
    alone, together = explore(search), explore(search, threads=3)
    assert sum(each.accepted for each in alone) == 9 < len(alone) and alone[-1].accepted
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_array_equal(one.shares, other.shares)
    assert not np.array_equal(alone[0].shares, explore(search, seed=1)[0].shares)


def test_the_search_gives_up_after_the_stated_attempts():
    search = Restarts(restarts=3, max_iterations=1)
    witnesses = explore(search)
    assert len(witnesses) == search.max_attempts
    assert not any(each.accepted or each.diagnostics["converged"] for each in witnesses)


def test_the_tolerance_is_in_units_of_the_weighted_loss():
    def iterations(weight, tolerance):
        search = Restarts(restarts=1, weights=np.full(20, weight), tolerance=tolerance)
        return explore(search)[0].diagnostics["iterations"]

    assert iterations(1e40, 1e36) == iterations(1, 1e-4) < iterations(1, 1e-12)


def test_a_large_target_is_never_formed():
    target = model(3000, 3, 3000)
    search = Restarts(restarts=1, max_iterations=2, max_residual=None)
    explore(search, model(600, 3, 2000))  # compiles
    tracemalloc.start()
    (witness,) = explore(search, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 4 / 2
    gaps = np.abs(witness.shares @ witness.topics - target.shares @ target.topics)
    assert witness.diagnostics["residual"] == pytest.approx(gaps.sum() / 2 / 3000)


def test_one_topic_is_recovered():
    target = model(topics=1)
    (witness,) = explore(Restarts(restarts=1), target)
    np.testing.assert_allclose(witness.topics, target.topics, rtol=1e-5)
    assert witness.diagnostics["converged"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restarts": 0}, "restarts must be"),
        ({"epsilon": 1}, "epsilon"),
        ({"delta": 0}, "delta"),
        ({"tolerance": -1}, "tolerance"),
        ({"max_iterations": 2.5}, "max_iterations"),
        ({"max_residual": float("nan")}, "max_residual"),
        ({"extrapolate": "no"}, "True or False"),
        ({"starts": "gama"}, "Did you mean 'gamma'"),
        ({"weights": "probabilty"}, "Did you mean 'probability'"),
        ({"weights": [1, 0]}, "above zero"),
        ({"weights": 2}, "one a document"),
        ({"weights": [1, "a"]}, "must be numbers"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Restarts(**options)


def test_weights_of_the_wrong_shape_are_refused():
    with pytest.raises(InputError, match="20 documents and 15 terms"):
        explore(Restarts(weights=np.ones((15, 20))))


@pytest.mark.parametrize("case", ["fomc1_k3", "fomc1_k40", "fomc1_k40_sparse"])
def test_the_defaults_accept_starts_on_real_fits(shared, case):
    arrays = np.load(shared / "cases" / f"{case}.npz")
    witnesses = explore(Restarts(restarts=2), Factorization(arrays["shares"], arrays["topics"]))
    assert [each.accepted and each.diagnostics["converged"] for each in witnesses] == [1, 1]
