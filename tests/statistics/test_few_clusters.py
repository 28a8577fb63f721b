"""The warning about few clusters, and the cluster jackknife against pyfixest."""

import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model, with_columns
from tests.statistics.test_estimates import from_pyfixest, ours, pytestmark, table  # noqa: F401
from topicbounds.statistics.binding import bind

MODEL = small_model()


@pytest.mark.parametrize(
    ("formula", "theirs", "names", "weights"),
    [
        ("herfindahl ~ treated + x", "h ~ treated + x", ["treated", "x"], None),
        ("herfindahl ~ x | firm + year", "h ~ x | firm + year", ["x"], "size"),
        ("y ~ share(0) * x | firm", "y ~ s0 * x | firm", ["s0", "x", "s0:x"], "size"),
        ("y ~ herfindahl | firm", "y ~ h | firm", ["h"], None),
        ("y ~ x + shares", "y ~ x + s0 + s1 + s2", ["x"], None),
    ],
)
def test_crv3_agrees_with_pyfixest(formula, theirs, names, weights):
    expected = from_pyfixest(theirs, table(MODEL), names, vcov={"CRV3": "firm"}, weights=weights)
    found = ours(MODEL, formula, errors="crv3(firm)", weights=weights)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def warnings_of(formula, model, errors, **options):
    return bind(tb.Regression(formula, errors=errors, **options), model)[1].warnings


def test_few_clusters_are_warned_of_with_the_remedy():
    ((fact, advice),) = warnings_of("herfindahl ~ x", MODEL, "cluster(year, firm)")
    assert "only 6 clusters of firm" in fact
    assert "crv3(firm)" in advice
    assert not warnings_of("herfindahl ~ x", MODEL, "crv3(firm)")
    assert not warnings_of("herfindahl ~ treated", MODEL, "cluster(id)")
    assert "10 periods" in warnings_of("entropy ~ x", MODEL, "driscoll_kraay(1)", time="year")[0][0]


def test_few_treated_clusters_among_many_are_warned_of():
    model = with_columns(MODEL, rare=np.arange(60) < 3)
    assert "about 3 of the 60" in warnings_of("herfindahl ~ rare", model, "cluster(id)")[0][0]


@pytest.mark.parametrize(("own", "asked"), [("rare", None), (None, "rare")])
def test_the_warning_is_about_the_coefficient_in_focus(own, asked):
    model = with_columns(MODEL, rare=np.arange(60) < 3)
    regression = tb.Regression("herfindahl ~ treated + rare", errors="cluster(id)", focus=own)
    assert "about 3 of the 60" in bind(regression, model, asked)[1].warnings[0][0]
    regression = tb.Regression("herfindahl ~ rare + treated", errors="cluster(id)")
    assert not bind(regression, model, "treated")[1].warnings


def test_a_coefficient_that_needs_one_cluster_has_no_jackknife_error():
    model = with_columns(MODEL, one=MODEL.metadata["firm"] == "f0")
    assert "one cluster" in warnings_of("herfindahl ~ one + x", model, "crv3(firm)")[0][0]
    t = ours(model, "herfindahl ~ one + x", errors="crv3(firm)")[:, 1]
    assert np.isnan(t[0])
    assert np.isfinite(t[1])
