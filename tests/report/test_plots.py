from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import topicbounds as tb
from topicbounds.report.figures import document_times, save_figure


@pytest.fixture
def words(tmp_path):
    def shown(figure):
        save_figure(figure, path := tmp_path / "figure.svg")
        return [each.text for each in ElementTree.parse(path).iterfind(".//{*}text")]

    return shown


def test_the_band_draws_the_table_in_order_of_time(run_of):
    result = run_of("fit")
    rows = result.tidy().query("statistic == 'herfindahl'")[::-1]  # the dates run backwards
    (axes,) = tb.plot_band(result).axes
    times, estimates = axes.lines[0].get_data()
    assert times == pytest.approx(date2num(pd.date_range("1990-01-31", periods=30, freq="160D")))
    assert estimates == pytest.approx(rows["estimate"].to_numpy())
    edge = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert edge.min().to_numpy() == pytest.approx(rows["lower"].to_numpy())
    assert edge.max().to_numpy() == pytest.approx(rows["upper"].to_numpy())


@pytest.mark.parametrize(
    ("values", "positions"),
    [
        ([3.5, np.nan, 1], [3.5, np.nan, 1]),
        (["1970Q2", None, "1970-01-03"], [90, np.nan, 2]),
        (pd.to_datetime(["1970-01-05", None, "1970-01-02"]), [4, np.nan, 1]),
    ],
)
def test_a_document_without_a_time_has_no_place(values, positions):
    metadata = pd.DataFrame({"when": values})
    model = tb.Factorization(np.full((3, 2), 0.5), np.eye(2), metadata=metadata)
    np.testing.assert_array_equal(document_times(model.labels, "when").positions, positions)


@pytest.mark.parametrize(("which", "pooled"), [("fit", True), ("no metadata", False)])
def test_the_band_says_that_it_is_pointwise_and_whether_pooled(run_of, words, which, pooled):
    figure = tb.plot_band(run_of(which))
    said = " ".join(words(figure))
    assert "pointwise" in said
    assert ("pooled" in said) == bool(figure.axes[0].collections[0].get_hatch()) == pooled


@pytest.mark.parametrize(("which", "thin"), [("fit", False), ("one topic", True)])
def test_a_band_hidden_by_the_line_is_explained(run_of, words, which, thin):
    assert ("too thin to see" in " ".join(words(tb.plot_band(run_of(which))))) == thin


def test_each_range_keeps_its_place_about_zero(run_of):
    rows = run_of("fit").tidy().query("statistic == 'coefficient'")
    bars = tb.plot_ranges(run_of("fit")).axes[0].patches
    ends = np.array([(bar.get_x(), bar.get_x() + bar.get_width()) for bar in bars])
    assert ends[:, 0] / ends[:, 1] == pytest.approx((rows["lower"] / rows["upper"]).to_numpy())


def test_the_profile_draws_the_curve(run_of):
    curve = run_of("profile").curve().query("loss <= 40")
    values, heights = tb.plot_profile(run_of("profile")).axes[0].lines[0].get_data()
    assert np.c_[values, -heights] == pytest.approx(curve[["value", "loss"]].to_numpy())


def test_a_sweep_draws_each_setting_and_flags_its_warnings():
    table = pd.DataFrame(
        {"topics": [2, 3], "lower": [-1.0, 0.5], "upper": [2.0, 1.0], "warnings": ["", "Pinned."]}
    ).assign(alpha=1, eta=0.1, statistic="coefficient", item="x", estimate=0.7, search="direct")
    (axes,) = tb.plot_sweep(table.assign(verdict="some")).axes
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [(-1, 3), (0.5, 0.5)]
    assert ["⚠" in label.get_text() for label in axes.get_yticklabels()] == [False, True]


def test_markup_stays_text(run_of, words):
    result = run_of("markup")
    assert {"$t^$ <i>", "group = $a^$", "group = <b>"} <= set(words(tb.plot_ranges(result)))
    assert "$t^$ <i>" in words(tb.plot_band(result, time="$t^$ <i>"))


def test_a_figure_shows_in_a_notebook(run_of):
    assert tb.plot_ranges(run_of("fit"))._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("plot", "which", "options", "message"),
    [
        ("plot_band", "function", {}, "no band"),
        ("plot_band", "fit", {"statistic": "herfindal"}, "herfindahl"),
        ("plot_band", "fit", {"time": "group"}, "cannot be the time"),
        ("plot_band", "fit", {"time": "dates"}, "'date'"),
        ("plot_profile", "fit", {}, "not a profile"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(run_of, plot, which, options, message):
    with pytest.raises(tb.InputError, match=message):
        getattr(tb, plot)(run_of(which), **options)
