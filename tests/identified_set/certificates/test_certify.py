"""Tightening, breakdown levels, and the checking of stored proofs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import topicbounds as tb
from tests.identified_set.certificates.factorizations import (
    KINDS,
    exact_mixings,
    fit_of_kind,
    with_metadata,
)
from topicbounds.core.model import Witness
from topicbounds.identified_set.certificates.breakdown import ShareCoefficient
from topicbounds.identified_set.certificates.certificate import Certificate
from topicbounds.identified_set.certificates.certify import certify
from topicbounds.identified_set.certificates.checking import check
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.binding import bind
from topicbounds.statistics.per_document import HerfindahlMeasure


def inner_ends(measures, witnesses):
    values = [np.concatenate([m.values(w.shares, w.topics) for m in measures]) for w in witnesses]
    return np.array([np.min(values, axis=0), np.max(values, axis=0)])


def searched(model, measures):
    problem = Problem(measures, goals_of(measures))
    return list(tb.Direct().explore(model, problem, np.random.default_rng(0)))


def walked(model, rng):
    mixings = exact_mixings(model.shares, model.topics, rng, 30)
    return [Witness.mixed(model.shares, model.topics, mixing) for mixing in mixings]


def faults(certificate, model, measures):
    return list(check(Certificate.read(certificate.arrays()), model.shares, model.topics, measures))


@pytest.fixture(scope="module")
def proved():
    rng = np.random.default_rng(3)
    shares, topics = rng.dirichlet(np.full(3, 2), 60), rng.dirichlet(np.full(20, 0.3), 3)
    model = with_metadata(shares, topics, rng)
    word = model.terms[(topics[0] / topics.sum(axis=0)).argmax()]
    measures = bind(["herfindahl ~ x", f"share('{word}') ~ x"], model)
    inner = inner_ends(measures, searched(model, measures))
    return model, measures, inner, certify(model, measures, inner)


def test_branching_closes_on_the_range_that_the_search_finds(proved):
    model, measures, inner, certificate = proved
    signed = np.concatenate([np.full(len(m.items), m.signed) for m in measures])
    ratios = (np.diff(certificate.ends, axis=0) / np.diff(inner, axis=0))[0, signed]
    assert ((ratios > 1) & (ratios < 1.01)).all()
    assert not faults(certificate, model, measures)


def test_a_job_can_ask_for_the_plain_enclosure_alone(proved, monkeypatch):
    model, measures, _, tightened = proved
    monkeypatch.delattr("scipy.optimize.linprog")
    job = Job(model, tb.Direct(), Problem(measures, goals_of(measures)), 0, enclosure_only=True)
    plain = Certificate.read(job.search_one(0))
    assert (plain.ends[0] <= tightened.ends[0]).all()
    assert (plain.ends[1] >= tightened.ends[1]).all()
    assert not (plain.trees or plain.breakdowns or faults(plain, model, measures))


def test_a_shrunk_bound_is_refused_by_the_check(proved):
    model, measures, _, certificate = proved
    ends = certificate.ends.copy()
    ends[1, 0] -= 1e-3 * (ends[1, 0] - ends[0, 0])
    assert faults(replace(certificate, ends=ends), model, measures) == [
        "the outer range of coefficient x is not proved"
    ]


def test_a_shrunk_box_or_a_missing_proof_is_refused_by_the_check(proved):
    model, measures, _, certificate = proved
    box = replace(certificate.box, unmixing=certificate.box.unmixing * 0.9)
    assert "box is not proved" in faults(replace(certificate, box=box), model, measures)[0]
    assert "is not proved" in faults(replace(certificate, trees={}), model, measures)[0]


def test_a_lowered_breakdown_level_is_refused_by_the_check(proved):
    model, measures, _, certificate = proved
    ((row, claim),) = certificate.breakdowns.items()
    for false in replace(claim, level=claim.level - 0.01), replace(claim, sign=-claim.sign):
        assert (
            "breakdown" in faults(replace(certificate, breakdowns={row: false}), model, measures)[0]
        )


def test_a_witness_outside_its_bounds_is_an_error(proved):
    model, measures, inner, _ = proved
    with pytest.raises(tb.TopicBoundsError, match="contradicts a proof: coefficient x"):
        certify(model, measures, inner + (np.arange(inner.shape[1]) == 0), "draw")


def tightened_bounds_hold(kind, count, seed):
    """The certificate is told only of the fit, so it tightens with no knowledge of the rest."""
    rng = np.random.default_rng([KINDS.index(kind), count, seed])
    model = fit_of_kind(kind, count, rng)
    try:
        measures = bind(["herfindahl ~ x", "share(0) ~ x", "y ~ share(0)"], model)
    except tb.InputError:
        return 0
    measures = tuple(measure for measure in measures if measure.signed)
    certificate = certify(model, measures, inner_ends(measures, [model]), "everywhere")
    witnesses = walked(model, rng) + searched(model, measures)
    inner = inner_ends(measures, witnesses)
    assert not ((inner[0] < certificate.ends[0]) | (inner[1] > certificate.ends[1])).any()
    assert not faults(certificate, model, measures)
    for claim in certificate.breakdowns.values():
        for each in witnesses:
            coefficient = ShareCoefficient(measures[1], 0, each.shares, each.topics)
            value = measures[1].value(each.shares, each.topics, 0)
            assert coefficient.produced <= claim.level or claim.sign * value > 0
    return len(certificate.trees) + len(certificate.breakdowns)


def test_tightened_bounds_hold():
    assert tightened_bounds_hold("plain", 6, 0) >= 6


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "zeros", "twins", "pure documents", "sparse"])
def test_tightened_bounds_hold_at_many_fits(kind, monkeypatch):
    monkeypatch.setattr(
        "topicbounds.identified_set.certificates.certify.MOST_SPLITS", {"everywhere": 4}
    )
    assert sum(tightened_bounds_hold(kind, count, 2) for count in (2, 3, 6)) > 0


@pytest.mark.parametrize("rarity", [1e-3, 1e-6])
def test_what_a_search_leaves_below_zero_does_not_pass_for_a_contradiction(rarity):
    """Two topics differ in one rare word, so a tiny negative probability moves them far."""
    rng = np.random.default_rng(0)
    topics = np.array([[1, rarity, 0, 0], [1, 0, rarity, 0], [0, 0, 0, 1]])
    shares = np.vstack([np.eye(3), rng.dirichlet(np.ones(3), 21)])
    model = with_metadata(shares, topics / topics.sum(axis=1, keepdims=True), rng)
    mixing = np.eye(3) + 1e-11 / rarity * np.array([[1, -1, 0], [0, 0, 0], [0, 0, 0]])
    measures = bind("entropy ~ x", model)
    witnesses = [model, Witness.mixed(model.shares, model.topics, mixing)]
    assert np.isfinite(certify(model, measures, inner_ends(measures, witnesses), "draw").ends).all()


def test_the_breakdown_level_is_the_optimum_of_the_whole_programme():
    rng = np.random.default_rng(0)
    shares, topics = rng.dirichlet(np.full(8, 4), 400), rng.dirichlet(np.full(60, 0.2), 8)
    model = with_metadata(shares, topics, rng)
    word = (topics[0] / topics.sum(axis=0)).argmax()
    measure = bind(f"share('{model.terms[word]}') ~ x", model)[0]
    (claim,) = certify(model, [measure], np.full((2, 1), np.nan)).breakdowns.values()
    uses, x = shares @ topics[:, word], model.metadata["x"].to_numpy()
    rows = np.vstack([shares, -shares, claim.sign * (x - x.mean()) @ shares])
    best = linprog(-shares.sum(axis=0), rows, np.r_[uses, 0 * uses, 0], bounds=(None, None))
    assert claim.level == pytest.approx(-best.fun / uses.sum(), abs=1e-4)


def test_a_name_that_may_move_is_not_certified():
    model = fit_of_kind("plain", 3, np.random.default_rng(3))
    topics = np.hstack([model.topics, [[0.1000001], [0.1], [0.01]]])
    topics[:, :-1] *= 1 - topics[:, -1:]
    model = tb.Factorization(model.shares, topics, metadata=model.metadata)
    measure = bind(f"share('{model.terms[-1]}') ~ x", model)[0]
    outer = outer_range(measure, enclose_fit(model), [0])
    assert np.isnan(outer.lower).all()
    assert "may pass to another topic" in outer.reason


def test_a_slope_that_is_always_zero_gets_no_sign():
    model = fit_of_kind("sparse", 3, np.random.default_rng(0))
    metadata = pd.DataFrame({"x": np.repeat([0.0, 1.0], len(model.shares))})
    paired = tb.Factorization(np.tile(model.shares, (2, 1)), model.topics, metadata=metadata)
    for formula in "herfindahl ~ x", "share(0) ~ x":
        outer = outer_range(bind(formula, paired)[0], enclose_fit(paired), [0])
        assert -1e-6 < outer.lower[0] < -1e-10 < 1e-10 < outer.upper[0] < 1e-6


def test_an_unknown_kind_of_measure_is_not_certified(proved):
    @dataclass(frozen=True, eq=False, kw_only=True)
    class Doubled(HerfindahlMeasure):
        def values(self, shares, topics):
            return 2 * super().values(shares, topics)

    model = proved[0]
    for measure in Doubled(name="doubled", items=model.documents), *bind(lambda fit: 1.0, model):
        outer = outer_range(measure, enclose_fit(model), [0])
        assert np.isnan(outer.lower).all()
        assert outer.reason.startswith("there is no proof")


def test_branching_comes_within_a_hundredth_of_the_widest_range_known(shared):
    metadata = pd.read_csv(shared / "data" / "fomc" / "covariates.csv")
    with np.load(shared / "cases" / "fomc1_k3.npz") as case:
        model = tb.Factorization(case["shares"], case["topics"], metadata=metadata)
    formula = "herfindahl ~ transparency + recession + epu + two_day + phds + stems_fomc1"
    measures = bind(formula, model)[:1]
    lower, upper = certify(model, measures, inner_ends(measures, searched(model, measures))).ends
    assert lower[0] < -0.012 < 0.009333 < upper[0]
    assert upper[0] - lower[0] < 1.01 * (0.009333 + 0.012)
