"""Coefficients, t and intervals against statsmodels and pyfixest."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.statistics.catalogue import mixed, small_model, with_columns
from tests.statistics.test_measure import assert_gradient
from topicbounds.statistics.regression.least_squares import Solution

smf = pytest.importorskip("statsmodels.formula.api")
pf = pytest.importorskip("pyfixest")

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest", "ignore:The inplace keyword")

MODEL = small_model()


def table(model):
    shares = {f"s{topic}": values for topic, values in enumerate(model.shares.T)}
    data = model.metadata.assign(h=(model.shares**2).sum(axis=1), **shares)
    return data.reset_index(drop=True)


def ours(model, formula, **options):
    measures = tb.Regression(formula, **options).measures(model)[:4]
    assert [each.name for each in measures] == ["coefficient", "t", "ci_lower", "ci_upper"]
    return np.column_stack([each.values(model.shares, model.topics) for each in measures])


def from_statsmodels(fit, names):
    if fit.cov_type == "hac-groupsum":  # it miscounts the periods unless rows are sorted by unit
        fit._results.df_resid_inference = MODEL.metadata["year"].nunique() - 1
    return np.column_stack([fit.params[names], fit.tvalues[names], fit.conf_int().loc[names]])


def from_pyfixest(formula, data, names, **options):
    demeaner = pf.MapDemeaner(fixef_tol=1e-13, fixef_maxiter=100_000)
    fit = pf.feols(formula, data, demeaner=demeaner, **options)
    return fit.tidy().loc[names, ["Estimate", "t value", "2.5%", "97.5%"]].to_numpy()


def codes(name):
    return pd.factorize(MODEL.metadata[name], sort=True)[0]


ERRORS = [
    ({"errors": "classical"}, "nonrobust", None),
    ({"errors": "hc1"}, "HC1", None),
    ({"errors": "cluster(firm)"}, "cluster", {"groups": codes("firm")}),
    ({"errors": "newey_west(4)"}, "HAC", {"maxlags": 4, "use_correction": True}),
    (
        {"errors": "driscoll_kraay(2)", "time": "year"},
        "hac-groupsum",
        {"time": codes("year"), "maxlags": 2},
    ),
]
FORMULAS = [
    ("herfindahl ~ treated * x", "h ~ treated * x", ["treated", "x", "treated:x"]),
    ("y ~ share(0) * x + herfindahl", "y ~ s0 * x + h", ["s0", "x", "s0:x", "h"]),
    ("y ~ x + shares", "y ~ x + s0 + s1 + s3", ["x"]),
    ("log(share(job)) ~ 0 + x + share(0):share(2)", "np.log(s1) ~ 0 + x + s0:s2", ["x", "s0:s2"]),
]


@pytest.mark.parametrize("weights", [None, "size"])
@pytest.mark.parametrize(("options", "kind", "settings"), ERRORS)
@pytest.mark.parametrize(("formula", "theirs", "names"), FORMULAS)
def test_agrees_with_statsmodels(formula, theirs, names, options, kind, settings, weights):
    data = table(MODEL)
    model = smf.wls(theirs, data, weights=data[weights] if weights else 1.0)
    fit = model.fit(cov_type=kind, cov_kwds=settings, use_t=True)
    found = ours(MODEL, formula, weights=weights, **options)
    np.testing.assert_allclose(found, from_statsmodels(fit, names), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.*singleton")
@pytest.mark.parametrize("effects", ["", "| firm", "| firm + year", "| firm + year + desk"])
@pytest.mark.parametrize(
    ("errors", "vcov"),
    [
        ("classical", "iid"),
        ("hc1", "hetero"),
        ("cluster(firm)", {"CRV1": "firm"}),
        ("cluster(firm, year)", {"CRV1": "firm+year"}),
    ],
)
def test_fixed_effects_and_clusters_agree_with_pyfixest(effects, errors, vcov):
    model = small_model(documents=240, seed=1)
    desk = np.random.default_rng(0).integers(9, size=240)
    desk[7] = 99  # alone in its level
    model = with_columns(model, desk=desk)
    data = table(model).query("z > -1")
    for formula, theirs, names in [
        ("herfindahl ~ x + treated", "h ~ x + treated", ["x", "treated"]),
        ("y ~ share(0) * x", "y ~ s0 * x", ["s0", "x", "s0:x"]),
    ]:
        found = ours(model, formula + effects, errors=errors, weights="size", where="z > -1")
        expected = from_pyfixest(theirs + effects, data, names, vcov=vcov, weights="size")
        np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_driscoll_kraay_with_fixed_effects_agrees_with_statsmodels_on_dummies():
    settings = {"time": codes("year"), "maxlags": 2}
    model = smf.ols("h ~ x + C(firm)", table(MODEL))
    fit = model.fit(cov_type="hac-groupsum", cov_kwds=settings, use_t=True)
    found = ours(MODEL, "herfindahl ~ x | firm", errors="driscoll_kraay(2)", time="year")
    np.testing.assert_allclose(found, from_statsmodels(fit, ["x"]), rtol=1e-8)


def test_newey_west_follows_the_time_column_and_the_level():
    model = with_columns(MODEL, date=np.random.default_rng(0).permutation(MODEL.metadata["date"]))
    fit = smf.ols("h ~ x", table(model).sort_values("date")).fit(
        cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True}, use_t=True
    )
    found = ours(model, "herfindahl ~ x", errors="newey_west(3)", time="date", level=0.9)
    np.testing.assert_allclose(found[0, 2:], fit.conf_int(0.1).loc["x"], rtol=1e-8)


def test_categories_and_their_interactions_agree_with_statsmodels():
    fit = smf.ols("y ~ s0 * firm", table(MODEL)).fit()
    found = tb.Regression("y ~ share(0):firm + firm + share(0)")(MODEL)
    assert found.index[0] == "share(0):firm[T.f1]"
    names = [name.replace("share(0)", "s0") for name in found.index]
    np.testing.assert_allclose(found, fit.params[names], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.*singleton")
def test_ten_thousand_levels_form_no_dummy_matrix():
    count, rng = 40_000, np.random.default_rng(0)
    metadata = pd.DataFrame(
        {
            "worker": np.arange(count) // 4,
            "firm": rng.integers(2_000, size=count),
            "x": rng.normal(size=count),
            "y": rng.normal(size=count),
        }
    )
    model = tb.Factorization(rng.dirichlet([1] * 3, count), np.eye(3), metadata=metadata)
    tracemalloc.start()
    found = ours(model, "y ~ herfindahl + x | worker + firm", errors="cluster(firm)")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # dummies for the firms alone would take 640 MB
    vcov = {"CRV1": "firm"}
    expected = from_pyfixest("y ~ h + x | worker + firm", table(model), ["h", "x"], vcov=vcov)
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    t = tb.Regression("y ~ herfindahl + x | worker + firm", errors="hc1").measures(model)[1]
    assert_gradient(t, model, 0)


def exact_slopes(outcome, *regressors):
    """Least squares with an intercept, by elimination in rational numbers."""
    columns = [[Fraction(x) for x in each] for each in ([1] * len(outcome), *regressors, outcome)]
    rows = [[np.dot(a, b) for b in columns] for a in columns[:-1]]
    for at in range(len(rows)):
        pivot = [x / rows[at][at] for x in rows[at]]
        rows = [[x - row[at] * p for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[at] = pivot
    return [float(row[-1]) for row in rows[1:]]


def test_badly_scaled_regressors_lose_no_accuracy():
    data = table(MODEL)
    model = with_columns(MODEL, tokens=1e9 + data.x.to_numpy(), tiny=1e-9 * data.z.to_numpy())
    data = table(model)
    found = tb.Regression("herfindahl ~ tokens + tiny + year + I(year**2)")(model)
    expected = exact_slopes(data.h, data.tokens, data.tiny, data.year, data.year**2)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    found = tb.Regression("y ~ share(0) * I(year + 1e5)")(model)
    far = data.year + 1e5
    np.testing.assert_allclose(found, exact_slopes(data.y, data.s0, far, data.s0 * far), rtol=1e-8)


@pytest.mark.parametrize(
    ("topics", "formula", "offers_r_squared"),
    [
        (4, "y ~ treated + x + shares | firm", True),
        (4, "y ~ treated + shares - 1", True),
        (3, "y ~ share(0) + treated + share(1)", True),
        (3, "y ~ share(0) + treated + share(1) - 1", False),
        (4, "y ~ share(0) + treated + share(1)", False),
        (4, "herfindahl ~ treated + shares", False),
        (2, "y ~ share(0) + x", True),
        (2, "y ~ share(0):z + x", False),
        (2, "share(0) ~ x + z", False),
        (2, "share(0) ~ x + z - 1", False),
        (2, "herfindahl ~ x", False),
    ],
)
def test_the_items_marked_invariant_are_those_that_do_not_move(topics, formula, offers_r_squared):
    model = small_model(topics=topics)
    other = mixed(model)
    measures = tb.Regression(formula, errors="cluster(year)").measures(model)
    assert ("r_squared" in [each.name for each in measures]) == offers_r_squared
    for measure in measures:
        before, after = (measure.values(each.shares, each.topics) for each in (model, other))
        assert tuple(np.flatnonzero(np.abs(after - before) < 1e-11)) == measure.invariant


def test_r_squared_agrees_with_statsmodels():
    data = table(MODEL)
    (measure,) = tb.Regression("y ~ shares | firm", weights="size").measures(MODEL)
    expected = smf.wls("y ~ s0 + s1 + s2 + firm", data, weights=data["size"]).fit().rsquared
    assert measure.value(MODEL.shares, MODEL.topics, 0) == pytest.approx(expected, rel=1e-10)


def test_the_fomc_coefficient_matches_its_record(shared):
    case = np.load(shared / "cases" / "fomc1_k40.npz")
    metadata = pd.read_csv(shared / "data" / "fomc" / "covariates.csv")
    model = tb.Factorization(case["shares"], case["topics"], case["documents"], metadata=metadata)
    formula = "herfindahl ~ transparency + recession + epu + two_day + phds + stems_fomc1"
    expected = case["weights"] @ (model.shares**2).sum(axis=1)
    assert tb.Regression(formula)(model)["transparency"] == pytest.approx(expected, rel=1e-8)


def test_the_regressions_of_many_topics_keep_no_array_each():
    rng = np.random.default_rng(0)
    shares, metadata = rng.dirichlet([1] * 40, 5000), pd.DataFrame({"x": rng.normal(size=5000)})
    model = tb.Factorization(shares, np.eye(40), metadata=metadata)
    measures = [x for x in tb.Regression("shares ~ x").measures(model) if x.name == "coefficient"]
    tracemalloc.start()
    values = [Solution(x.design, model.shares, model.topics).coefficients()[0] for x in measures]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert values == pytest.approx(np.polyfit(metadata["x"], shares, 1)[0])
    assert held < shares.nbytes / 2
