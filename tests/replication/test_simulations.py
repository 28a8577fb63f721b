import pytest

from benchmarks import simulations, simulations_coverage


@pytest.mark.parametrize("topics", [2, 5])
def test_a_second_factorization_has_the_same_product_and_lies_in_the_range(topics):
    found = simulations.second_factorization(topics)
    assert found["largest difference of the products"] < 1e-15
    assert found["distance to the nearest old topic"] > 0.01
    assert found["lower"] < found["first"] < found["second"] < found["upper"]


@pytest.mark.parametrize("topics", [2, 5])
@pytest.mark.parametrize(("words", "documents"), [(True, True), (True, False), (False, True)])
def test_only_both_kinds_of_anchor_give_a_point(topics, words, documents):
    width = sum(simulations.anchored_range(topics, words, documents).values())
    assert width < 1e-6 if words and documents else width > 0.01


@pytest.mark.slow
def test_the_two_methods_converge_as_documents_lengthen():
    short, long = (simulations.distances(2, length, seed=0) for length in (100, 100_000))
    for name in ("posterior to sample", "posterior to truth", "sample to truth"):
        assert long[name] < short[name] / 5


def test_long_documents_shrink_the_usual_interval_but_not_the_robust_one():
    found = simulations_coverage.trial(2, "evenly mixed", "variational", 20_000, seed=1)
    assert found["robust covers"]
    assert not found["usual covers"]
    assert found["robust width"] > 10 * found["usual width"]


def test_a_share_of_one_still_has_an_error():
    trials = [{"covers": True, "width": width} for width in (1.0, 3.0)]
    covers, width = simulations.long_rows("coverage", 2, "", trials)
    assert (covers["value"], covers["error"]) == pytest.approx((1, (2 / 9 / 6) ** 0.5))
    assert (width["value"], width["error"]) == pytest.approx((2, 1))
