"""The screen, the journal's table, the paragraph and the plots of regressions."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import topicbounds as tb
from topicbounds.cli.run import show
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.names import Names
from topicbounds.report.plots import curve_figures, event_figures

QUICK = {"search": tb.Direct(starts=1), "workers": 1}


def panel(n_topics=3, years=6, firms=20):
    rng, size = np.random.default_rng(0), years * firms
    firm, year = np.divmod(np.arange(size), years)
    columns = {"firm": firm, "year": 2000 + year, "treat": firm % 2, "x": rng.normal(size=size)}
    metadata = pd.DataFrame(columns).assign(z=rng.normal(size=size))
    topics = np.eye(n_topics, n_topics + 2) + 0.002
    terms = ["oil", "bank", *(f"w{n}" for n in range(n_topics))]
    shares = rng.dirichlet(np.full(n_topics, 0.5), size)
    return tb.Factorization(shares, topics / topics.sum(axis=1)[:, None], None, terms, metadata)


def frame(model):
    return model.metadata.assign(oil=model.shares[:, 0], bank=model.shares[:, 1])


@pytest.fixture(scope="module")
def specifications():
    formulas = "share(oil) ~ x", "share(oil) ~ x + z | year", "share(bank) ~ z + C(year)"
    return tb.bounds(panel(), [tb.Regression(x, errors="cluster(firm)") for x in formulas], **QUICK)


@pytest.fixture(scope="module")
def twenty_topics():
    return tb.bounds(panel(20), tb.Regression("shares ~ x + z", errors="hc1"), **QUICK)


def test_a_row_is_a_regressor_and_a_column_a_specification(specifications):
    table, data = tb.regression_table(specifications), frame(panel())
    figures = table.tidy().set_index(["regressor", "figure"]).iloc[:, 2:]
    assert list(figures) == ["(1)", "(2)", "(3)"]
    rows = {name: row.tolist() for name, row in figures.iterrows()}
    fit = smf.ols("oil ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": data["firm"]})
    assert rows["x", "estimate"][0] == pytest.approx(fit.params["x"])
    assert rows["x", "std_error"][0] == pytest.approx(fit.bse["x"])
    assert np.isnan([rows["x", "estimate"][2], rows["z", "estimate"][0]]).all()
    assert rows["z", "mark"] == ["", "†", ""]  # it is pooled
    assert [rows[name, ""] for name in table.foot] == [["", "Yes", ""], ["", "", "Yes"], [120] * 3]
    assert table.foot == ["Year fixed effects", "Dummies for year", "Observations"]
    assert "clustered by firm (20 clusters)" in table.notes


def test_the_paragraph_has_keywords_and_clusters_and_no_code_or_advice(specifications):
    paragraph = methods_paragraph(specifications)
    for phrase in ("“oil”", "clustered by firm", "year fixed effects", "Nesbit (2024)"):
        assert phrase in paragraph
    assert not re.search(r"[~`_|]|--|share\(|\b(direct|pooled|Run|Use|Try)\b", paragraph)


def test_each_topic_is_a_line_of_the_table(twenty_topics):
    table = tb.regression_table(twenty_topics)
    model = panel(20)
    slopes = np.linalg.lstsq(np.c_[model.metadata[["x", "z"]], np.ones(120)], model.shares)[0][0]
    shown = re.findall(r"^  \d+: .*?  +(\S+) ", str(table), re.M)
    assert shown == [f"{each:.3g}" for each in slopes]


def printed(result, capsys, folder):
    show(result, folder.relative_to(folder))
    streams = capsys.readouterr()
    lines = (streams.out + streams.err).splitlines()
    return streams.out, sum(max(1, math.ceil(len(line) / 100)) for line in lines)


def test_twenty_topics_fit_sixty_lines_and_significance_leads(twenty_topics, capsys, tmp_path):
    text, lines = printed(twenty_topics, capsys, tmp_path)
    assert lines <= 60
    assert len(re.findall(r"^  \d+ \(", text, re.M)) == 20
    assert text.index("significant") < text.index("of the 20 estimates")


def test_priors_are_not_blamed_for_a_model_that_came_without_them(twenty_topics):
    assert any(each.startswith("Entries near zero have pinned") for each in twenty_topics.warnings)
    assert "priors" not in twenty_topics.summary()


def test_one_regression_fits_thirty_lines(run_of, kind, capsys, tmp_path):
    assert printed(run_of(kind), capsys, tmp_path)[1] <= 30


@pytest.mark.slow
def test_a_wide_focus_fits_thirty_lines_and_every_verdict_is_counted(capsys, tmp_path):
    result = tb.bounds(panel(years=40, firms=3), "share(oil) ~ C(year)", **QUICK)
    text, lines = printed(result, capsys, tmp_path)
    assert lines <= 30
    assert sum(map(int, re.findall(r"For (\d+) of the 39", text))) == 39


def test_the_forest_plot_has_one_scale_and_the_confidence_intervals(twenty_topics):
    (axes, *_), rows = tb.plot_ranges(twenty_topics).axes, twenty_topics.tidy().query("item == 'x'")
    ends = [rows.query("statistic == @x")["estimate"] for x in ("ci_lower", "ci_upper")]
    drawn = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(np.transpose(ends), axis=0))
    outer = next(x for x in axes.lines if x.get_label() == "proved outer range")
    np.testing.assert_allclose(sorted(outer.get_xdata()), sorted(rows["outer_lower"][:20]))


@pytest.mark.parametrize("focus", [None, "curve(x)"])
def test_the_curve_and_its_band_are_those_of_statsmodels(focus):
    model = panel()
    regression = tb.Regression("share(oil) ~ z + bs(x, df=4)", errors="classical", focus=focus)
    result = tb.bounds(model, regression, **QUICK)
    (figure,) = curve_figures(result, Names(result))
    x, curve = figure.axes[0].lines[0].get_data()
    data = frame(model)
    fit = smf.ols("oil ~ z + bs(x, df=4)", data).fit()
    expected = fit.get_prediction(pd.DataFrame({"x": x, "z": data["z"].mean()}))
    np.testing.assert_allclose(curve, expected.predicted_mean, atol=1e-8)
    band = pd.DataFrame(figure.axes[0].collections[0].get_paths()[0].vertices).groupby(0)[1]
    np.testing.assert_allclose(np.c_[band.min(), band.max()], expected.conf_int(), atol=1e-8)


def test_an_event_study_is_drawn_over_time_with_its_base_at_zero():
    regression = tb.Regression("share(oil) ~ i(year, treat, ref=2002) | firm + year", errors="hc1")
    result = tb.bounds(panel(), regression, **QUICK)
    (figure,) = event_figures(result, Names(result))
    estimates, base = (line.get_xydata() for line in figure.axes[0].lines[:2])
    assert base.tolist() == [[2002, 0]]
    assert estimates[:, 0].tolist() == [2000, 2001, 2003, 2004, 2005]
    np.testing.assert_allclose(estimates[:, 1], result.tidy()["estimate"][:5])


def test_the_paragraph_calls_each_kind_of_error_and_curve_by_its_name():
    regressions = [
        tb.Regression("herfindahl ~ treat", aggregate="firm", errors="cluster(firm)"),
        tb.Regression("herfindahl ~ treat + poly(x, 2)", errors="newey_west(2)"),
    ]
    said = methods_paragraph(tb.bounds(panel(), regressions, **QUICK))
    assert re.search(
        r"a polynomial in x.*\(1\) are .* firm \(20 clusters\).*\(2\) are Newey.*, with 2 lags",
        said,
    )


def test_labels_reach_a_runs_figures_and_results(tmp_path):
    result = tb.bounds(panel(), "shares ~ x", **QUICK)
    parts = tb.write_report(result, tmp_path, labels={0: "Energy", "x": "Shock"}).with_suffix("")
    drawn = (parts / "ranges.svg").read_text("utf-8")
    assert "0 (Energy)" in drawn and "Coefficient on Shock" in drawn
    page = parts.with_suffix(".html").read_text("utf-8")
    assert "--out NEW</code>" in page and "`" not in page
    said = (parts / "methods.txt").read_text("utf-8")
    assert "coefficient on Shock for the topic “Energy”" in said


def test_the_foot_does_not_call_interactions_plain_dummies():
    result = tb.bounds(panel(), "share(oil) ~ x + C(year):z", **QUICK)
    assert "Dummies for year \N{MULTIPLICATION SIGN} z" in tb.regression_table(result).foot
