"""Regressions on coded documents: against statsmodels and ppi-python, and on a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, ndtri

import topicbounds as tb
from topicbounds.corrections import prediction_powered
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.coding import Coding, not_random
from topicbounds.corrections.prediction_powered import _ridge
from topicbounds.statistics.coded import as_codes
from topicbounds.statistics.regression.choosing import Known

Z = ndtri(0.975)


def study(seed=0, size=1200, coded=250, signal=3.0):
    """x raises the chance of the concept by 0.2, and the concept raises y by 1."""
    rng, group = np.random.default_rng(seed), np.arange(size) % 30
    x, z = rng.integers(2, size=size), rng.standard_normal(size)
    truth = (rng.random(size) < 0.1 + 0.2 * x + 0.01 * group) * 1.0
    share = expit(signal * (truth - 0.5) + rng.standard_normal(size))
    table = pd.DataFrame({"x": x, "z": z, "truth": truth, "group": group, "t": np.arange(size)})
    table["y"] = truth + 0.5 * x + 0.05 * group + 0.5 * rng.standard_normal(size)
    table["w"], table["share"] = rng.uniform(0.5, 2, size), share
    table["code"] = np.where(rng.permutation(size) < coded, truth, np.nan)
    return table


def model_of(table):
    shares = np.c_[1 - table["share"], table["share"]]
    return tb.Factorization(shares, np.eye(2), metadata=table)


def bind(table, formula, **options):
    spec = AuditSpec([tb.Regression(formula, **{"errors": "hc1"} | options)])
    return bind_regressions(spec, Known(model_of(table), None), None)[0]


def estimate(table, formula, **options):
    """Of the first regressor, with its standard error."""
    regression, counts = bind(table, formula, **options), sparse.csr_array((len(table), 2))
    value, *errors = prediction_powered.estimates(regression, model_of(table).shares, counts)[:, 0]
    return value, np.hypot(*errors)


@pytest.mark.parametrize(
    ("formula", "theirs", "name"),
    [
        ("coded(code) ~ x + z | group", "code ~ x + z + C(group)", "x"),
        ("y ~ coded(code) * x | group", "y ~ code * x + C(group)", "code"),
        ("y ~ x + coded(code)", "y ~ x + code", "x"),
    ],
)
def test_all_codes_and_the_codes_alone_are_least_squares(formula, theirs, name):
    table = study()
    for own in (table.assign(code=table["truth"]), table):
        rows = own.dropna()
        fit = smf.wls(theirs, rows, weights=rows["w"]).fit(cov_type="HC1", use_t=True)
        regression = bind(own, formula, weights="w")
        alone = regression.codes_alone(regression.targets[0]).span
        assert alone == pytest.approx((fit.params[name], *fit.conf_int().loc[name]))
        if len(rows) == len(own):
            found = estimate(own, formula, weights="w")
            assert found == pytest.approx((fit.params[name], fit.bse[name]), rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0.0, 3.0])
def test_it_agrees_with_ppi_python_given_the_same_predictions(signal, monkeypatch):
    from ppi_py import ppi_ols_ci

    table = study(size=6000, coded=600, signal=signal)
    predictions = smf.ols("truth ~ share + x", table).fit().fittedvalues.to_numpy()
    monkeypatch.setattr(prediction_powered, "predict", lambda *_: (predictions, 0 * predictions))
    coded, x = table["code"].notna().to_numpy(), np.c_[table["x"], np.ones(len(table))]
    known = x[coded], table["truth"].to_numpy()[coded], predictions[coded]
    ends = np.array(ppi_ols_ci(*known, x[~coded], predictions[~coded], alpha=0.05, coord=0))[:, 0]
    value, error = estimate(table, "coded(code) ~ x")
    assert value == pytest.approx(ends.mean(), abs=0.15 * error)
    assert 2 * Z * error == pytest.approx(np.ptp(ends), rel=0.03)


def test_a_coded_document_is_predicted_without_its_own_code(monkeypatch):
    monkeypatch.setattr("topicbounds.corrections.prediction_powered.ROUNDS", 0)
    rng = np.random.default_rng(0)
    features, codes = rng.standard_normal((40, 5)), rng.standard_normal(30)
    penalty, expected = features[:30].var(axis=0).sum(), []
    for left_out in range(30):
        x, y = np.delete(features[:30], left_out, 0), np.delete(codes, left_out)
        centred = x - x.mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + penalty * np.eye(5), centred.T @ y)
        expected.append(y.mean() + (features[left_out] - x.mean(axis=0)) @ slopes)
    assert _ridge([features], np.arange(30), codes)[:30] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "truth"),
    [("coded(code, chance=p) ~ x | group", 0.2), ("y ~ coded(code, chance=p) + x | group", 1)],
)
def test_it_is_unbiased_and_covers_with_unequal_chances(formula, truth):
    found = []
    for seed in range(120):
        table, rng = study(seed), np.random.default_rng(seed + 1000)
        table["p"] = np.where(table["share"] > 0.5, 0.35, 0.1)
        table["code"] = table["truth"].where(rng.random(len(table)) < table["p"])
        found.append(estimate(table, formula, errors="cluster(group)"))
    values, errors = np.array(found).T
    assert abs(values.mean() - truth) < 3 * values.std() / len(values) ** 0.5
    assert np.mean(abs(values - truth) < Z * errors) >= 0.9
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["coded(code) ~ x | group", "y ~ coded(code) + x"])
@pytest.mark.parametrize(
    "options",
    [
        {"errors": None},
        {"errors": None, "unit": "group", "time": "t"},
        {"errors": "classical"},
        {"errors": "cluster(group)"},
        {"errors": "cluster(group, t)"},
        {"errors": "crv3(group)"},
        {"errors": "newey_west(3)", "time": "t"},
        {"errors": "driscoll_kraay(2)", "time": "group"},
    ],
    ids=str,
)
def test_no_kind_of_error_is_wider_than_from_the_codes_alone(formula, options):
    ratios = []
    for table in (study(signal=0.0), study(signal=4.0)):
        regression = bind(table, formula, **options)
        alone = regression.codes_alone(regression.targets[0]).span
        ratios.append(2 * Z * estimate(table, formula, **options)[1] / (alone.upper - alone.lower))
    assert ratios[0] <= 1 + 1e-9
    assert ratios[1] < 0.85


def test_own_predictions_narrow_the_interval_and_are_checked():
    table, rng = study(signal=0.0), np.random.default_rng(1)
    table["llm"] = np.where(table["truth"] == (rng.random(len(table)) < 0.96), "Health", "other")
    without = estimate(table, "coded(code) ~ x")[1]
    assert estimate(table, "coded(code, llm) ~ x")[1] < 0.75 * without
    assert not bind(table, "coded(code, llm) ~ x").warnings
    assert "agree with every code" in bind(table, "coded(code, truth) ~ x").warnings[0][0]
    with pytest.raises(tb.InputError, match="'llm' are missing for"):
        bind(table.assign(llm=table["code"]), "coded(code, llm) ~ x")


def test_two_coded_columns():
    table = study(size=3000, coded=600)
    table["level"] = 2 * table["truth"] + table["z"]
    expected = smf.ols("level ~ truth", table).fit().params["truth"]
    table["level"] = table["level"].where(table["code"].notna())
    value, error = estimate(table, "coded(level) ~ coded(code)")
    assert abs(value - expected) < Z * error < 0.2


@pytest.mark.parametrize(("trait", "said"), [("share", "share of topic"), ("z", "others in z")])
def test_a_chosen_sample_cannot_tell_unless_its_chances_are_given(trait, said):
    table, rng = study(), np.random.default_rng(1)
    table["p"] = np.where(table[trait] > table[trait].median(), 0.3, 0.08)
    table["code"] = table["truth"].where(rng.random(len(table)) < table["p"])
    brief, reason = bind(table, "coded(code) ~ x + z").targets[0].untestable
    assert brief == "not a random sample"
    assert said in reason
    assert not bind(table, "coded(code, chance=p) ~ x + z").targets[0].untestable


def test_a_random_sample_is_seldom_refused():
    table, rng = study(size=600), np.random.default_rng(0)
    table["rare"], table["z"] = np.arange(600) < 4, np.exp(3 * table["z"])
    regression, model = bind(table, "coded(code) ~ x + z + rare"), model_of(table)
    samples = (Coding(weights=10.0 * (rng.permutation(600) < 60), needed=0) for _ in range(1000))
    assert sum(bool(not_random(regression, each, model, None)) for each in samples) <= 10


def test_too_few_codes_are_told_with_the_number_needed():
    table = study()
    with pytest.raises(tb.InputError, match=r"Only 30 of .* At least 50 are needed"):
        bind(study(coded=30), "coded(code) ~ x")
    rare = table["code"].where(table["code"].cumsum() <= 5, 0).where(table["code"].notna())
    with pytest.raises(tb.InputError, match=r"Only 5 of the 250 .* about 500 more"):
        bind(table.assign(code=rare), "coded(code) ~ x")
    for few in (table.index < 20, table.index.isin(table.index[table["code"].isna()][:12])):
        brief, reason = bind(table.assign(x=few), "coded(code) ~ x").targets[0].untestable
        assert (brief, "more" in reason) == ("too few codes", True)


@pytest.mark.parametrize(
    ("formula", "options", "said"),
    [
        ("y ~ coded(code) + share(0)", {}, "nor stand beside a share"),
        ("y ~ scale(coded(code))", {}, "cannot be lagged or transformed"),
        ("y ~ coded(code)", {"aggregate": "group"}, "cannot be aggregated"),
        ("y ~ coded(code, chance=z)", {}, "chance of being drawn"),
        ("y ~ coded(cod)", {}, "Did you mean 'code'"),
        ("y ~ coded(1)", {}, "takes names of columns"),
    ],
)
def test_what_cannot_be_asked(formula, options, said):
    with pytest.raises(tb.InputError, match=said):
        bind(study(), formula, **options)


_TYPED = {"yes": 1, "y": 1, "true": 1, "1": 1, "no": 0, "n": 0, "false": 0, "0": 0, "": np.nan}


@given(st.lists(st.tuples(st.sampled_from(list(_TYPED)), st.booleans()), min_size=1))
def test_yes_and_no_as_people_type_them(cells):
    typed = pd.Series([f" {x.upper()} " if loud else x for x, loud in cells], name="code")
    np.testing.assert_array_equal(as_codes(typed), [_TYPED[x] for x, _ in cells])


@pytest.mark.parametrize("odd", ["maybe", "2", "none", "?"])
def test_a_doubtful_code_is_named(odd):
    with pytest.raises(tb.InputError, match=r"for document '2'"):
        as_codes(pd.Series(["yes", "no", odd], name="code"))


def test_an_audit_says_how_many_codes_would_halve_the_interval(tmp_path):
    table = study(size=6000, coded=200, signal=1.0)
    result = tb.audit(model_of(table), "coded(code) ~ x", out=tmp_path, errors="hc1")
    (finding,) = result.findings
    assert f"About {finding.codes.to_halve:,} more codes" in str(result.verdicts[0])
    assert finding.usual.estimate == pytest.approx(smf.ols("share ~ x", table).fit().params["x"])
    assert not tb.verify(tmp_path).problems
    more = study(size=6000, coded=200 + finding.codes.to_halve, signal=1.0)
    margin = finding.overall.upper - finding.overall.estimate
    assert Z * estimate(more, "coded(code) ~ x")[1] == pytest.approx(margin / 2, rel=0.12)
