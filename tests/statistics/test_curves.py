"""A spline's fitted curve and its band, against statsmodels' predictions."""

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model, with_columns
from tests.statistics.test_estimates import smf, table
from topicbounds.statistics.binding import bind
from topicbounds.statistics.regression.estimates import Curve, fitted_curves
from topicbounds.statistics.storage import decode, encode

MODEL = small_model()


def test_the_curve_is_the_prediction_with_other_regressors_at_their_means():
    regression = tb.Regression("share(0) ~ z + bs(x, df=5)", errors="hc1", weights="size")
    curves = fitted_curves(decode(*encode(bind(regression, MODEL))))
    assert [each.side for each in curves] == [0, -1, 1]
    data = table(MODEL)
    fit = smf.wls("s0 ~ z + bs(x, df=5)", data, weights=data["size"]).fit("pinv", "HC1", use_t=True)
    grid = pd.DataFrame({"x": curves[0].grid, "z": np.average(data["z"], weights=data["size"])})
    expected = fit.get_prediction(grid).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]]
    found = np.column_stack([each.values(MODEL.shares, MODEL.topics) for each in curves])
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_a_spline_in_dates_is_drawn_over_years():
    days = with_columns(MODEL, day=np.arange(60) * 20)
    found, expected = (
        fitted_curves(bind(f"entropy ~ bs({name}, df=5)", days))[0] for name in ("date", "day")
    )
    np.testing.assert_allclose(*(x.values(MODEL.shares, MODEL.topics) for x in (found, expected)))
    assert found.grid[0] == pytest.approx(1990 + 14 / 365, abs=0.005)


def test_a_curve_has_rows_only_in_focus():
    regression = tb.Regression("shares ~ poly(year, 2) | firm", errors="hc1")
    assert not any(isinstance(each, Curve) for each in bind(regression, MODEL))
    focused = [each for each in bind(regression, MODEL, "curve(year)") if each.focus]
    assert [each.key for each in focused] == [f"curve(year)[{topic}]" for topic in range(4)]
    assert focused[0].items == tuple(map(str, range(1990, 2000)))


@pytest.mark.parametrize("formula", ["entropy ~ bs(x, df=4) * z", "y ~ bs(x, df=4) + entropy"])
def test_a_curve_that_is_not_defined_is_refused_with_the_reason(formula):
    with pytest.raises(tb.InputError, match="A curve needs"):
        bind(formula, MODEL, "curve(x)")


@pytest.mark.parametrize("dummies", ["i(firm)", "i(year, ref=1991)"])
def test_a_spline_can_stand_beside_indicators(dummies):
    column = dummies[2:6]
    found, expected = (
        fitted_curves(bind(f"entropy ~ bs(x, df=4) + {term}", MODEL))[0]
        for term in (dummies, f"C({column})")
    )
    np.testing.assert_allclose(*(x.values(MODEL.shares, MODEL.topics) for x in (found, expected)))
