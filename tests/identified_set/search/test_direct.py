import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicbounds as tb
from tests.statistics.catalogue import STATISTICS, largest_share, small_model
from topicbounds.identified_set.certificates.certificate import Goal
from topicbounds.identified_set.search.direct import barrier_path
from topicbounds.identified_set.search.direct.search import (
    QuadraticObjective,
    StatisticObjective,
    feasible_start,
    objective_for,
)
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.measure import Measure

CASES = ["fomc1_k40", "fomc2_k40", "fomc1_k10", "fomc1_k3", "fomc1_k2", "fomc1_k40_sparse"]
SLOPE = "herfindahl ~ treated + x"


def fomc_case(shared, name):
    model = tb.read_model(
        shared / "cases" / f"{name}.npz", metadata=shared / "data/fomc/covariates.csv"
    )
    return model, f"herfindahl ~ transparency + recession + epu + two_day + phds + stems_{name[:5]}"


def assert_is_witness(witness, model):
    for factor in witness.shares, witness.topics:
        assert factor.min() >= 0
        np.testing.assert_allclose(factor.sum(axis=1), 1, rtol=0, atol=1e-12)
    product = witness.shares @ witness.topics
    np.testing.assert_allclose(product, model.shares @ model.topics, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_is_nearly_as_wide_as_the_record(shared, name):
    model, formula = fomc_case(shared, name)
    record = pd.read_csv(shared / "cases/records.csv", index_col="case").loc[name]
    result = tb.bounds(model, formula)
    row = result.tidy().iloc[0]
    needed = 0.95 if "sparse" in name else 0.99
    assert row["upper"] - row["lower"] >= needed * (record["best_upper"] - record["best_lower"])
    assert row["estimate"] == pytest.approx(record["estimate"], abs=1e-6)
    weights = np.load(shared / "cases" / f"{name}.npz")["weights"]
    for end in ("lower", "upper"):
        witness = result.witness("coefficient", "transparency", end)
        assert_is_witness(witness, model)
        assert weights @ (witness.shares**2).sum(axis=1) == pytest.approx(row[end], abs=1e-10)
    assert any("pinned" in warning for warning in result.warnings) == ("sparse" in name)


def test_does_not_jam_on_single_documents(shared):
    """These pull hard on a few curved constraints. A jammed path stops far short, at a place that
    depends on rounding, so a finer search of the same goals would disagree."""
    model, _ = fomc_case(shared, "fomc1_k40")
    focus = [f"herfindahl:{document}" for document in model.documents[7::40]]
    usual, fine = (
        tb.bounds(model, "herfindahl", focus=focus, search=tb.Direct(gap=gap))
        for gap in (2e-3, 5e-4)
    )
    assert usual.attempts()["converged"].all()
    np.testing.assert_allclose(usual.tidy()["upper"][7::40], fine.tidy()["upper"][7::40], rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x == "both_sides")) for x in STATISTICS]
)
def test_contains_the_walk(name):
    model = small_model()
    first = STATISTICS[name].measures(model)[0]
    focus = "all" if len(first.items) < 20 and "~" not in first.description else None
    if first.per_document:
        focus = [f"{first.name}:{item}" for item in first.items[:3]]
    direct = tb.bounds(model, STATISTICS[name], focus=focus).tidy()
    walk = tb.bounds(model, STATISTICS[name], search=tb.Walk(sweeps=1000, thin=4)).tidy()
    optimised = direct["search"].isin(["direct", "exact"])
    assert optimised.any()
    slack = 0.01 * (walk["upper"] - walk["lower"]) + 1e-9
    assert (direct["lower"] <= walk["lower"] + slack)[optimised].all()
    assert (direct["upper"] >= walk["upper"] - slack)[optimised].all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_an_end_at_a_pole_is_not_lost_to_rounding(seed):
    """This two-way variance passes through zero, beyond which t is undefined."""
    result = tb.bounds(small_model(), STATISTICS["two_way"], seed=seed)
    assert result.tidy().query("statistic == 't'")["lower"].iloc[0] < -1000
    assert any("stopped before converging" in each for each in result.warnings)


@given(topics=st.integers(2, 6), alpha=st.sampled_from([0.02, 0.3, 3.0]), seed=st.integers(0, 99))
def test_every_end_has_an_exact_witness(topics, alpha, seed):
    rng = np.random.default_rng(seed)
    model = tb.Factorization(
        rng.dirichlet([alpha] * topics, 12), rng.dirichlet([alpha] * 9, topics)
    )
    result = tb.bounds(model, "entropy", focus="entropy:0", search=tb.Direct(starts=1))
    row = result.tidy().iloc[0]
    assert row["lower"] <= row["estimate"] <= row["upper"]
    for end in ("lower", "upper"):
        witness = result.witness("entropy", "0", end)
        assert_is_witness(witness, model)
        assert tb.Entropy()(witness).iloc[0] == pytest.approx(row[end], abs=1e-12)


def test_a_barrier_path_gives_the_range_of_all_the_constraints(monkeypatch):
    model = small_model(documents=2500, topics=5, terms=2200)
    search = tb.Direct(starts=1)
    some = tb.bounds(model, SLOPE, search=search)
    monkeypatch.setattr(barrier_path, "ALL_ROWS_UP_TO", 10**9)
    every = tb.bounds(model, SLOPE, search=search).tidy().iloc[0]
    row, width = some.tidy().iloc[0], every["upper"] - every["lower"]
    assert row["upper"] - row["lower"] >= 0.99 * width > 0
    assert_is_witness(some.witness("coefficient", "treated", "upper"), model)


def test_a_range_never_narrows_when_another_statistic_joins():
    model = small_model()
    alone = tb.bounds(model, SLOPE).tidy().iloc[0]
    together = tb.bounds(model, [SLOPE, "y ~ share(inflation) + x"]).tidy().iloc[0]
    assert together["lower"] <= alone["lower"] and together["upper"] >= alone["upper"]
    assert together["estimate"] == alone["estimate"]


def test_a_function_without_a_gradient_says_how_it_was_searched():
    model = small_model()
    numerical = tb.bounds(model, lambda fit: (fit.shares**2).sum(axis=1).mean())
    analytic = tb.bounds(model, tb.GroupMeans("herfindahl")).tidy().iloc[0]
    row = numerical.tidy().iloc[0]
    assert (row["search"], row["derivatives"]) == ("direct", "numerical")
    assert "numerical derivatives" in numerical.summary()
    assert row[["lower", "upper"]].tolist() == pytest.approx(
        analytic[["lower", "upper"]].tolist(), rel=1e-3
    )
    walked = tb.bounds(model, largest_share, search=tb.Direct(numerical_up_to=3)).tidy().iloc[0]
    assert walked["search"] == "walk" and walked["lower"] < walked["estimate"] < walked["upper"]


def test_an_invariant_is_an_exact_point():
    row = tb.bounds(small_model(), "y ~ treated + shares").tidy().iloc[0]
    assert row["search"] == "exact" and row["lower"] == row["estimate"] == row["upper"]


@pytest.mark.parametrize("search", [tb.Direct(), tb.Walk(), tb.Restarts()])
def test_one_topic_gives_a_point(search):
    table = tb.bounds(small_model(topics=1), "herfindahl", search=search).tidy()
    assert (table[["estimate", "lower", "upper"]] == 1).all(axis=None)
    assert set(table["search"]) == {"exact"}


def test_one_topic_gives_no_verdict_on_rounding_error():
    result = tb.bounds(small_model(topics=1), SLOPE)
    assert not result.verdicts and "With one topic" in result.warnings[0]


@pytest.mark.parametrize("topics", [2, 4])
def test_duplicated_topics_warn_and_are_never_called_exact(topics):
    model = small_model(topics=topics)
    words = np.vstack([model.topics[:-1], model.topics[:1]])
    result = tb.bounds(tb.Factorization.trusted(model.shares, words, model.labels), SLOPE)
    assert any(f"rank {topics - 1}" in warning for warning in result.warnings)
    assert "exact" not in set(result.tidy()["search"])


@pytest.mark.parametrize("name", STATISTICS)
def test_the_objective_is_the_statistic_in_whichever_form(name):
    model, rng = small_model(), np.random.default_rng(0)
    centre = feasible_start(model, Problem((), ())).centre()
    change = np.eye(4) + 0.01 * (rng.dirichlet([1] * 4, 4) - np.eye(4))
    inverse = np.linalg.inv(change)
    here = centre.shares, centre.topics, centre.inverse
    there = centre.shares @ inverse, change @ centre.topics, centre.inverse @ inverse
    for goal in goals_of(STATISTICS[name].measures(model))[:2]:
        objective, general = objective_for(goal, centre), StatisticObjective(goal)
        assert isinstance(objective, QuadraticObjective) == goal.measure.quadratic
        rise = general(*there) - general(*here)
        assert objective(*there) - objective(*here) == pytest.approx(rise, rel=1e-7, abs=1e-13)
        gap = objective.gradient(*there) - general.gradient(*there)
        assert np.ptp(gap, axis=1).max() < 1e-9  # a constant in a row makes no difference


def test_a_quadratic_across_topics_is_not_forced_into_the_form():
    class Product(Measure):
        def values(self, shares, topics):
            return np.array([shares[:, 0] @ shares[:, 1]])

        def gradient(self, shares, topics, item):
            return shares[:, [1, 0, 2, 3]] * [1, 1, 0, 0], None

    goal = Goal(Product(name="product", items=("all",), quadratic=True), 0, 1)
    start = feasible_start(small_model(), Problem((), ()))
    assert isinstance(objective_for(goal, start), StatisticObjective)
