"""Verdicts follow the evidence."""

from collections import Counter
from math import inf, nan
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import change_record, small_corpus
from topicbounds.cli.main import main
from topicbounds.core.evidence import evidence_for
from topicbounds.results.verdicts import judge
from topicbounds.store.manifest import Request

DRAWS = {
    "draws": 40,
    "negative_draws": 0,
    "positive_draws": 10,
    "negative_fits": 0,
    "positive_fits": 2,
}


def verdict(method="posterior", loss=inf, **row):
    usual = {"rounding": 0, "t_lower": nan, "t_upper": nan, "outer_lower": nan, "outer_upper": nan}
    usual |= {"unproved": "of a reason", "bounded_draws": 0, "proved_positive": 0}
    row = usual | (DRAWS if "both_signs" in row else {}) | row
    row = SimpleNamespace(statistic="coefficient", item="x", name="x", **row)
    return judge(row, evidence_for(row.search), Request({"method": method, "loss": loss}))


@pytest.mark.parametrize("search", ["direct", "exact", "pooled", "walk"])
def test_exact_witnesses_of_both_signs_are_a_proof(search):
    said = verdict(lower=-1, upper=2, search=search, both_signs=0.75)
    assert said.headline == "The sign is not identified." and "75%" in said.explanation


@pytest.mark.parametrize(
    "row",
    [
        {"search": "restarts", "both_signs": 1.0},
        {"search": "a label that nobody declared", "both_signs": 1.0},
        {"search": "direct", "both_signs": 0.0},
        {"method": "sample", "search": "restarts", "sign_cost": 3.0},
        {"method": "profile", "loss": 10, "search": "profile", "sign_cost": 3.0},
    ],
)
def test_other_evidence_of_both_signs_is_not(row):
    said = verdict(lower=-1, upper=2, **row)
    assert said.finding in ("fragile", "uncertain") and "is not identified" not in str(said)


@pytest.mark.parametrize("search", ["direct", "pooled", "walk", "restarts"])
def test_one_sign_from_a_search_is_no_proof(search):
    said = verdict("fit", lower=1, upper=2, search=search)
    assert said.headline == "No sign change was found." and "no proof" in said.explanation


def test_one_sign_is_claimed_only_for_an_exact_range():
    said = verdict(lower=-2, upper=-1, search="exact", both_signs=0.001, draws=1000)
    assert said.finding == "one sign" and "negative" in said.headline
    assert "1 of both signs" in said.explanation


def test_an_end_near_zero_is_flagged():
    row = {"lower": -0.1, "upper": 2, "search": "direct", "both_signs": 0.6, "upper_error": 0.1}
    assert "Monte Carlo" in verdict(**row, lower_error=0.06).explanation
    assert "Monte Carlo" not in verdict(**row, lower_error=0.04).explanation


def test_a_profile_gives_the_cost_of_a_sign_change_beyond_its_loss():
    row = {"method": "profile", "loss": 10, "lower": 1, "upper": 2, "search": "profile"}
    assert "is 31.5 nats" in verdict(**row, sign_cost=31.5).explanation
    assert "no known cost" in verdict(**row, sign_cost=nan).explanation


def flat(result):
    return " ".join(str(result).split())


def model_with(shares, seed=0, **columns):
    topics = np.random.default_rng(seed).dirichlet(np.full(20, 2.0), shares.shape[1])
    return tb.Factorization(shares, topics, metadata=pd.DataFrame(columns))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("n_topics", [2, 3])
def test_rounding_is_no_evidence(unit, n_topics):
    """Both groups hold the same documents, so the slope is zero in every factorization."""
    half = np.random.default_rng(1).dirichlet(np.full(n_topics, 3.0), 15)
    model = model_with(np.vstack([half, half[::-1]]), x=np.repeat([0, unit], 15))
    result = tb.bounds(model, tb.Regression("herfindahl ~ x", errors="hc1"))
    (said,) = result.verdicts
    assert (said.finding, said.significance) == ("zero", "")
    assert "not identified" not in result.summary() and not result.warnings


def test_a_tiny_coefficient_is_not_taken_for_rounding():
    shares = np.random.default_rng(1).dirichlet(np.full(3, 3.0), 30)
    x = np.random.default_rng(2).normal(size=30)
    results = [tb.bounds(model_with(shares, x=x * unit), "herfindahl ~ x") for unit in (1, 1e15)]
    assert results[1].tidy()["upper"].abs()[0] < 1e-15
    assert results[0].verdicts[0].finding == results[1].verdicts[0].finding != "zero"


def test_fits_of_both_signs_are_counted_though_the_mean_range_has_one():
    rng, x = np.random.default_rng(0), np.arange(60) % 2
    pure = np.eye(3)[rng.integers(3, size=60)]
    topics = np.kron(np.eye(3), np.full(4, 0.25))

    def fit(group):
        shares = np.where((x == group)[:, None], pure, 0.5 * pure + 0.5 / 3)
        return tb.Factorization(shares, topics, metadata=pd.DataFrame({"x": x}))

    result = tb.bounds([fit(1), fit(1), fit(1), fit(0)], "herfindahl ~ x")
    assert result.tidy()["lower"][0] > 0 and result.verdicts[0].finding == "uncertain"
    assert "1 wholly negative, 3 wholly positive" in flat(result)
    assert "No sign change" not in result.summary()


@pytest.mark.parametrize(
    ("t", "significance", "headline"),
    [
        ((1.35, 3.85), "sometimes", "The effect stays positive, but t runs from 1.35 to 3.85."),
        ((2.5, 3.85), "always", "No sign change was found, and t runs from 2.5 to 3.85."),
        (
            (0.5, 1),
            "never",
            "The effect stays positive, but is not significant: t runs from 0.5 to 1.",
        ),
    ],
)
def test_with_errors_the_verdict_covers_significance(t, significance, headline):
    row = {"lower": 1, "upper": 3, "search": "direct", "critical": 1.96, "level": 0.95}
    said = verdict("fit", **row, t_lower=t[0], t_upper=t[1])
    assert (said.significance, said.headline) == (significance, headline)


@pytest.mark.parametrize(("distance", "pinned"), [(0.9, False), (6, True)])
def test_a_coefficient_that_moves_twofold_is_not_called_pinned(distance, pinned):
    rng = np.random.default_rng(0)
    shares, topics = rng.dirichlet([1] * 3, 400), rng.dirichlet([0.1] * 60, 3)
    index = (shares**2).sum(axis=1)
    index -= index.mean()
    x = rng.normal(size=400)
    x -= index * (x @ index) / (index @ index)

    def search(x):
        model = tb.Factorization(shares, topics, metadata=pd.DataFrame({"x": x}))
        result = tb.bounds(model, "herfindahl ~ x")
        return *result.tidy().loc[0, ["lower", "upper"]], " ".join(result.warnings)

    lower, upper, _ = search(x)
    lower, upper, said = search(x + (distance * (upper - lower) - lower) * index / index.var())
    assert lower > 0 and (upper < 1.5 * lower if pinned else upper > 1.9 * lower)
    assert ("pinned" in said) == pinned and "Other fits may differ" in said


@pytest.mark.slow
def test_no_verdict_or_warning_is_dropped():
    corpus = small_corpus(documents=90)
    corpus = tb.Corpus(corpus.counts, metadata=pd.DataFrame({"g": np.arange(90) % 16}))
    posterior = tb.fit_variational(corpus, 3, draws=2, fits=1)
    result = tb.bounds(posterior, "herfindahl ~ C(g)", search=tb.Walk(sweeps=20))
    whole, screen = " ".join(result.summary().split()), str(result).splitlines()
    assert len(result.verdicts) == 15 and all(str(each) in whole for each in result.verdicts)
    for finding, count in Counter(each.finding for each in result.verdicts).items():
        assert any(f"{count} of the 15 estimates ({finding})" in line for line in screen)


@pytest.mark.slow
def test_an_undefined_row_is_reported_however_late_it_comes(tmp_path, capsys):
    corpus = tb.Corpus(small_corpus(90).counts, metadata=pd.DataFrame({"g": np.arange(90) % 16}))
    posterior = tb.fit_variational(corpus, 3, draws=2, fits=1)
    tb.bounds(posterior, "herfindahl ~ C(g)", search=tb.Walk(sweeps=20), out=tmp_path)
    blank = dict.fromkeys(["lower", "upper"], lambda x: np.where(np.arange(len(x)) == 14, nan, x))
    change_record(tmp_path / "draws/000001.npz", **blank)
    assert any("C(g)[T.15] is undefined" in each for each in tb.read_run(tmp_path).warnings)
    row = ["--statistic", "coefficient", "--item", "C(g)[T.15]", "--end", "lower"]
    assert main(["witness", str(tmp_path), *row, "--out", str(tmp_path / "w.npz")]) == 0
    assert "mean over 2 draws" not in capsys.readouterr().out
