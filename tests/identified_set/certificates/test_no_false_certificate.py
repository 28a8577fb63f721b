"""Factorizations found independently must lie inside every bound."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import topicbounds as tb
from tests.identified_set.certificates.factorizations import (
    KINDS,
    exact_mixings,
    fit_of_kind,
    polygon_in_a_hexagon,
)
from topicbounds.core.model import Witness
from topicbounds.identified_set.certificates.enclosure import Box, enclose
from topicbounds.identified_set.certificates.intervals import Interval
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import Region, enclose_fit
from topicbounds.statistics.binding import bind
from topicbounds.statistics.regression.estimates import fitted_curves

STATISTICS = [
    tb.Regression("herfindahl ~ x + z", errors="classical"),
    tb.Regression("share(0) ~ x | firm", errors="hc1", weights="w"),
    tb.Regression("entropy ~ x", errors="cluster(firm, year)"),
    tb.Regression("log(share(1)) ~ x", errors="cluster(pair)", where="year > 0"),
    tb.Regression("share(0) ~ x", errors="driscoll_kraay(2)", time="year"),
    tb.Regression("herfindahl ~ x + shares", errors="hc1"),
    tb.Regression("y ~ x + shares", errors="hc1"),
    tb.Regression("y ~ share(0) + z", errors="hc1"),
    tb.Regression("y ~ share(0) + share(0):z", errors="classical", weights="w"),
    tb.Regression("y ~ share(0):share(1) + x", errors="cluster(firm, year)"),
    tb.Regression("entropy ~ share(0) + x", errors="newey_west(2)"),
    tb.Regression("share(1) ~ x", errors="crv3(firm)"),
    tb.Regression("y ~ scale(share(0)) + z", errors="hc1"),
    tb.Regression("scale(herfindahl) ~ diff(share(1))", time="day"),
    tb.Regression("share(0) ~ x", aggregate="pair", errors="hc1"),
    "similarity(bhattacharyya, by=firm) ~ x",
    "similarity(dot, by=firm) ~ x",
    "similarity(kl, by=firm) ~ x",
    tb.GroupMeans(tb.Share(0) + tb.Share(1), by="firm"),
    tb.PercentDifference("herfindahl", by="firm"),
    tb.WordProbability(0),
]


def bound_measures(model):
    for statistic in STATISTICS:
        try:
            yield from bind(statistic, model)
        except tb.InputError:  # such as a twin that has no terms of its own
            continue
    yield from fitted_curves(bind(tb.Regression("herfindahl ~ bs(x, df=3)", errors="hc1"), model))


def violations(model, box, rng, steps=20):
    """How many items were bounded, and the names of those that some factorization escapes."""
    shares, topics = model.shares, model.topics
    mixings = list(exact_mixings(shares, topics, rng, steps))
    witnesses = [Witness.mixed(shares, topics, mixing) for mixing in mixings]
    escaped, bounded = set(), 0
    for mixing in mixings:
        inverse, identity = np.linalg.inv(mixing), np.eye(len(mixing))
        point = Box(
            Interval.around(mixing / mixing.diagonal()[:, None] - identity),
            Interval.around(inverse / inverse.diagonal() - identity),
        )
        if not (point.within(box) and Interval.around(inverse).within(box.matrix)):
            escaped.add("box")
    region = Region(shares, topics, box)
    for measure in bound_measures(model):
        outer = outer_range(measure, region, range(len(measure.items)))
        if not (proved := np.isfinite(outer.lower)).any():
            assert outer.reason
            continue
        bounded += int(proved.sum()) * (not measure.per_document)
        values = np.array([measure.values(each.shares, each.topics) for each in witnesses])
        if not ((outer.lower <= values) & (values <= outer.upper))[:, proved].all():
            escaped.add(f"{measure.name}: {measure.description}")
    return bounded, escaped


def check(kind, count, seed):
    rng = np.random.default_rng([KINDS.index(kind), count, seed])
    model = fit_of_kind(kind, count, rng)
    if (box := enclose(model.shares, model.topics)) is None:
        return 0
    bounded, escaped = violations(model, box, rng)
    assert not escaped, (kind, count, seed)
    return bounded


@pytest.mark.parametrize("kind", ["plain", "zeros", "twins", "pure documents", "sparse"])
def test_factorizations_lie_inside_every_bound(kind):
    assert check(kind, 3 if kind == "pure documents" else 4, 0) > 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_factorizations_of_many_fits_lie_inside_every_bound(kind):
    bounded = sum(check(kind, count, seed) for count in (2, 3, 6) for seed in (2, 3, 4))
    assert bounded > 0 or kind == "pieces"


def test_every_statistic_is_bounded_at_a_fit_with_pure_words():
    model = fit_of_kind("sparse", 4, np.random.default_rng(1))
    region = enclose_fit(model)
    for measure in bind(STATISTICS, model):
        outer = outer_range(measure, region, range(len(measure.items)))
        values = measure.values(model.shares, model.topics)
        assert np.isfinite(outer.lower[np.isfinite(values)]).all(), measure.description


@pytest.mark.parametrize("transposed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_entry_of_the_mixing_can_be_pushed_out_of_the_box(transposed):
    rng = np.random.default_rng(1)
    shares, topics = rng.dirichlet(np.full(5, 1.5), 60), rng.dirichlet(np.full(40, 0.1), 5)
    if transposed:
        shares, topics = (x.T / x.T.sum(axis=1, keepdims=True) for x in (topics + 1e-9, shares))
    box, reached = enclose(shares, topics), []

    def slacks(flat):
        matrix = flat.reshape(5, 5)
        return np.r_[(shares @ matrix).ravel(), 10 * np.linalg.solve(matrix, topics).ravel()]

    constraints = [
        {"type": "ineq", "fun": slacks},
        {"type": "eq", "fun": lambda flat: flat.reshape(5, 5).sum(axis=1) - 1},
    ]
    for direction in np.vstack([np.eye(25)[:7], -np.eye(25)[:7]]):
        found = minimize(direction.dot, np.eye(5).ravel(), constraints=constraints, tol=1e-12).x
        if slacks(found).min() > -1e-11:
            assert Interval.around(found.reshape(5, 5)).within(box.matrix)
            reached.append(found)
    assert np.median(np.ptp(reached, axis=0)[:7] / (2 * box.matrix.radius.ravel()[:7])) > 0.6


def test_a_shrunk_box_is_caught():
    rng = np.random.default_rng(0)
    model = fit_of_kind("plain", 2, rng)
    box = enclose(model.shares, model.topics)
    assert not violations(model, box, rng)[1]
    shrunk = replace(box, mixing=box.mixing * 0.9, unmixing=box.unmixing * 0.9)
    escaped = violations(model, shrunk, rng)[1]
    assert "box" in escaped
    assert len(escaped) > 3


def test_a_set_in_separate_pieces_is_not_enclosed_by_a_box_around_one():
    rng = np.random.default_rng(0)
    shares, topics = (x / x.sum(axis=1)[:, None] for x in polygon_in_a_hexagon(0.9, 6, rng))
    distances = [np.abs(q - np.eye(3)).max() for q in exact_mixings(shares, topics, rng)]
    assert max(distances) > 0.25  # the other triangle
    assert enclose(shares, topics) is None


@pytest.mark.parametrize("fault", ["same topics", "same shares", "unused", "mixture"])
@pytest.mark.parametrize("seed", range(5))
def test_rank_below_the_number_of_topics_is_never_enclosed(fault, seed):
    model = fit_of_kind("sparse", 4, np.random.default_rng(seed))
    shares, topics = model.shares.copy(), model.topics.copy()
    if fault == "same topics":
        topics[1] = topics[0]
    elif fault == "mixture":
        topics[2] = (topics[0] + topics[1]) / 2
    else:
        shares[:, 1] = shares[:, 0] * (fault == "same shares")
        shares[shares.sum(axis=1) == 0, 3] = 1
    assert enclose(shares / shares.sum(axis=1, keepdims=True), topics) is None
