"""The jobs of docs/examples.md run as written, alike in both forms, and agree with statsmodels."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import topicbounds as tb
from topicbounds.cli.main import main

pytestmark = pytest.mark.slow
PAGE = Path(__file__).parents[1] / "docs/examples.md"
SURVEY, CONGRESS, NEWS = PAGE.read_text("utf-8").split("\n## ")[1:]


@pytest.fixture
def do(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(shared / "data")

    def job(section):
        blocks, names = dict(re.findall(r"^```(py|sh)\n(.*?)^```", section, re.M | re.S)), {}
        assert len(blocks["py"].splitlines()) <= 10
        exec(blocks["py"], names)
        program, *words = shlex.split(blocks["sh"].replace("\\\n", " "))
        assert (program, main(words)) == ("topicbounds", 0)
        assert tb.verify(words[-1])
        pd.testing.assert_frame_equal(tb.read_audit(words[-1]).confint(), names["result"].confint())
        return names

    return job


def test_a_treatment_by_party_with_stms_fit_and_the_raw_texts(do):
    names = do(SURVEY)
    result, survey = names["result"], pd.read_csv(names["texts"])
    formula = "y ~ treatment * pid_rep"
    fit = smf.ols(formula, survey.assign(y=result.model.shares[:, 1])).fit()
    np.testing.assert_allclose(result.coef("usual")[:, 1][:3], fit.params[1:])
    fit = smf.ols(formula, survey.assign(y=result.shares["topic_1"].to_numpy())).fit()
    np.testing.assert_allclose(result.coef("corrected")[:, 1][:3], fit.params[1:], atol=1e-6)
    contrast = result.confint().loc[("treatment + treatment:pid_rep", 1)]
    assert contrast["lower"] > 0
    ends = pd.read_csv("worry/predictions.csv").query("topic == 1 and pid_rep == 1")["estimate"]
    assert contrast["lower"] < ends.diff().iloc[-1] < contrast["upper"]
    assert Path("worry/report/predictions.pdf").is_file()


def test_topics_by_party_in_three_specifications_with_a_scikit_learn_fit(do):
    names = do(CONGRESS)
    shares = names["lda"].transform(names["X"])
    members = names["data"].assign(y=shares[:, 2])
    terms = "party", "party + chamber", "party + chamber + state"
    slopes = [smf.ols(f"y ~ {x}", members).fit().params["party[T.R]"] for x in terms]
    table = pd.read_csv("parties/report/table.csv", keep_default_na=False)
    usual = table[table["panel"].str.startswith("Panel B") & table["topic"].str.startswith("2:")]
    np.testing.assert_allclose(usual.iloc[0, -3:].astype(float), slopes)
    sizes = table.query("regressor == 'Observations'").iloc[0, -3:]
    assert sizes.tolist() == ["527", "527", "526"]  # one member is alone in a state


def test_a_months_uncertainty_on_lagged_shares(do):
    names = do(NEWS)
    result, model = names["result"], names["result"].model
    share = model.shares[:, model.topics[:, model.terms.index("deficit")].argmax()]
    months = names["news"].assign(x=share).groupby("month")[["epu", "x"]].mean()
    months = months.set_axis(pd.PeriodIndex(months.index, freq="M")).resample("M").asfreq()
    fit = smf.ols(
        "epu ~ x + epu_before",
        months.assign(x=months["x"].shift(), epu_before=months["epu"].shift()),
    ).fit()
    np.testing.assert_allclose(result.coef("usual")[1], fit.params[1:], rtol=1e-6)
