"""Lags, differences, standard scores and aggregation, against tables made with pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import topicbounds as tb
from tests.statistics.catalogue import mixed, small_model, with_columns
from tests.statistics.test_estimates import from_statsmodels, ours, smf, table
from topicbounds.statistics.binding import bind
from topicbounds.statistics.panel import period_numbers

MODEL = small_model()
PANEL = {"time": "year", "unit": "firm", "errors": "hc1"}


def rows_of(model, rows):
    metadata = model.metadata.iloc[rows]
    return tb.Factorization(model.shares[rows], model.topics, metadata.index, metadata=metadata)


def lagged(data, values, periods=1):
    """As Stata's L. after xtset firm year."""
    earlier = data.assign(value=values, year=data["year"] + periods)[["firm", "year", "value"]]
    return data.merge(earlier, how="left", on=["firm", "year"])["value"]


def standard(values):
    return (values - values.mean()) / values.std()


def assert_same(found, formula, data, weights=1.0):
    fit = smf.wls(formula, data, weights=weights).fit(cov_type="HC1", use_t=True)
    np.testing.assert_allclose(found, from_statsmodels(fit, fit.params.index[1:]), rtol=1e-8)


@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_lags_keep_to_the_unit_and_the_calendar_in_a_shuffled_panel_with_gaps(seed):
    model = rows_of(MODEL, np.random.default_rng(seed).permutation(60)[:55])
    model = with_columns(model, x=model.metadata["x"].where(np.arange(55) != 3))
    data = table(model)
    data = data.assign(
        change=data["h"] - lagged(data, data["h"]),
        before=lagged(data, data["s0"], 2),
        after=lagged(data, data["x"], -1),
        growth=np.log(data["size"]) - lagged(data, np.log(data["size"])),
    )
    formula = "diff(herfindahl) ~ lag(share(0), 2) + lag(x, k=-1) + diff(log(size))"
    assert_same(ours(model, formula, **PANEL), "change ~ before + after + growth", data)


def test_lags_reach_outside_the_filter_and_scale_is_over_the_sample_unless_lagged():
    formula = "y ~ scale(lag(share(0))) + lag(scale(herfindahl)) + lag(scale(x)) + scale(lag(z))"
    regression = tb.Regression(formula, where="year > 1992", **PANEL)
    other = mixed(MODEL)  # the deviation is that of each factorization
    data = table(other)
    inner = {"a": data["s0"], "b": standard(data["h"]), "c": standard(data["x"]), "d": data["z"]}
    data = data.assign(**{name: lagged(data, x) for name, x in inner.items()}).query("year > 1992")
    data = data.assign(a=standard(data["a"]), d=standard(data["d"]))
    found = [each.values(other.shares, other.topics) for each in regression.measures(MODEL)[:4]]
    assert_same(np.column_stack(found), "y ~ a + b + c + d", data)


def test_lags_nest_and_take_categories():
    model = with_columns(MODEL, party=MODEL.metadata["treated"].map({0: "D", 1: "R"}))
    data = table(model)
    change = data["x"] - lagged(data, data["x"])
    data = data.assign(a=lagged(data, change), b=lagged(data, data["party"])).dropna()
    assert_same(ours(model, "herfindahl ~ lag(party) + lag(diff(x))", **PANEL), "h ~ b + a", data)


@pytest.mark.parametrize("weights", [None, "size"])
def test_aggregation_is_a_regression_on_the_collapsed_table(weights):
    data = table(MODEL).query("firm != 'f0'")
    data = data.assign(w=data[weights] if weights else 1.0)
    quarter = pd.to_datetime(data["date"]).dt.to_period("Q")
    sums = data[["y", "x", "s0", "h"]].mul(data["w"], axis=0).groupby(quarter).sum()
    totals = data["w"].groupby(quarter).sum()
    means = sums.div(totals, axis=0).assign(w=totals)
    means = means.assign(before=np.log(means["s0"]).shift(), square=means["x"] ** 2).dropna()
    options = {"aggregate": "quarter(date)", "where": "firm != 'f0'", "weights": weights}
    formula = "y ~ lag(log(share(0))) + herfindahl + I(x**2)"
    found = ours(rows_of(MODEL, np.arange(60)[::-1]), formula, errors="hc1", **options)
    assert_same(found, "y ~ before + h + square", means, means["w"] if weights else 1.0)


def test_a_panel_can_be_aggregated_and_reports_each_document_once():
    model = with_columns(MODEL, group=np.arange(60) % 2)
    regression = tb.Regression(
        "diff(herfindahl) ~ x + lag(herfindahl) | group",
        aggregate="group, year",
        time="year",
        unit="group",
    )
    data = table(model).groupby(["group", "year"], as_index=False)[["h", "x"]].mean()
    data = data.assign(before=data.groupby("group")["h"].shift())
    expected = smf.ols("I(h - before) ~ x + before + C(group)", data).fit().params
    np.testing.assert_allclose(regression(model), expected[["x", "before"]])
    assert [each.name for each in bind(regression, model)] == ["coefficient", "herfindahl"]


@pytest.mark.parametrize(
    ("times", "expected", "period"),
    [
        ([2001, 2002, 2005, 2009], [0, 1, 4, 8], "a step of 1"),
        ([1990, 1992, 1996], [0, 1, 3], "a step of 2"),
        ([1990.0, 1990.25, 1990.5, 1991.0], [0, 1, 2, 4], "a step of 0.25"),
        (["1993Q4", "1994Q1", "1994q3"], [0, 1, 3], "1 quarter"),
        (["1993m9", "1993m10", "1994m1"], [0, 1, 4], "1 month"),
        (["1993-12", "1994-01", "1994-03"], [0, 1, 3], "1 month"),
        (["1993-12-31", "1994-03-31", "1994-06-30", "1994-12-31"], [0, 1, 2, 4], "3 months"),
        (["2020-01-02", "2020-01-03", "2020-01-06", "2020-01-07"], [0, 1, 4, 5], "1 day"),
        (["1987-08-18", "1987-09-22", "1987-11-03", "1987-12-16"], [0, 1, 2, 3], "however far"),
        (["1987-08-18", "1987-09-22", "1987-11-03"], [0, 1, 2], "however far"),
    ],
)
def test_periods_are_numbered_with_their_gaps(times, expected, period):
    numbers, words = period_numbers(pd.Series(times, name="t"))
    assert numbers.tolist() == expected
    assert period in words


def test_a_time_and_a_unit_change_nothing_in_a_formula_without_lags():
    timed, plain = tb.Regression("y ~ herfindahl", **PANEL), tb.Regression("y ~ herfindahl")
    pd.testing.assert_series_equal(timed(MODEL), plain(MODEL))
