"""A statistic and a search, each defined in one place, go through ``verify`` and the report."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import topicbounds as tb
from tests.workflows.examples import small_corpus, small_posterior
from tests.workflows.largest_share import largest_share
from tests.workflows.pair_search import PairSearch
from topicbounds.statistics.regression import standard_errors


@pytest.fixture(scope="module")
def model():
    """A slope of zero at the fit, so that any search finds both signs."""
    fit = small_posterior(draws=1).mean()
    x = np.random.default_rng(0).normal(size=len(fit.shares))
    basis = np.c_[np.ones(len(x)), (fit.shares**2).sum(axis=1), largest_share(fit.shares)]
    x -= basis @ np.linalg.lstsq(basis, x)[0]
    return tb.Factorization(fit.shares, fit.topics, metadata=pd.DataFrame({"x": x}))


def test_a_new_statistic_under_a_new_search_is_verified_and_reported(model, tmp_path):
    result = tb.bounds(model, "largest ~ x", search=PairSearch(), out=tmp_path)
    row, witness = result.tidy().iloc[0], result.witness("coefficient", "x", "upper")
    expected = np.polyfit(model.metadata["x"], witness.shares.max(axis=1), 1)[0]
    assert row["search"] == "pairs" and row["upper"] == pytest.approx(expected)
    outcome = tb.verify(tmp_path)
    assert outcome and outcome.exact and not outcome.unchecked
    assert tb.read_run(tmp_path).verdicts[0].finding == "not identified"
    page = tb.write_report(tb.read_run(tmp_path)).read_text("utf-8")
    assert "largest ~ x" in page and "a search of your own" in page


@pytest.mark.parametrize("name", ["mine", "direct", "exact"])
@pytest.mark.parametrize("as_models", [False, True])
def test_a_search_that_says_nothing_of_its_witnesses_proves_nothing(
    model, name, as_models, tmp_path
):
    class Silent:
        def explore(self, target, problem, rng):
            for mixing in PairSearch().explore(target, problem, rng):
                factors = target.shares @ np.linalg.inv(mixing), mixing @ target.topics
                yield tb.Factorization(*(x.clip(0) for x in factors)) if as_models else mixing

    Silent.name = name
    result = tb.bounds(model, "herfindahl ~ x", search=Silent(), out=tmp_path)
    row = result.tidy().iloc[0]
    assert row["lower"] < 0 < row["upper"] and tb.verify(tmp_path)
    assert tb.read_run(tmp_path).verdicts[0].finding == "fragile"


@pytest.mark.slow
def test_a_claim_of_exact_witnesses_is_checked(model):
    @dataclass(frozen=True)
    class Careless:
        name: ClassVar = "careless"
        witnesses: ClassVar = "exact"
        found: object

        def explore(self, target, problem, rng):
            yield self.found

    outside = 3 * np.eye(3) - 2 / 3  # takes the topics below zero
    row = tb.bounds(model, "herfindahl ~ x", search=Careless(outside)).tidy().iloc[0]
    assert row["lower"] == row["upper"] == row["estimate"]
    for wrong in model, "text":
        with pytest.raises(tb.InputError, match="mixing matrices"):
            tb.bounds(model, "herfindahl ~ x", search=Careless(wrong))


def test_a_list_of_fits_is_a_posterior(tmp_path):
    posterior = small_posterior(draws=2)
    fits = [posterior.draw(0), posterior.draw(1)]
    together = tb.bounds(fits, "herfindahl ~ x", search=PairSearch(), out=tmp_path)
    apart = [tb.bounds(each, "herfindahl ~ x", search=PairSearch()).tidy() for each in fits]
    assert together.tidy()["lower"][0] == pytest.approx(np.mean([x["lower"][0] for x in apart]))
    assert tb.verify(tmp_path) and "2 supplied fits" in str(together)
    with pytest.raises(tb.InputError, match="different run"):
        tb.bounds([fits[0], posterior.draw(2)], "herfindahl ~ x", search=PairSearch(), out=tmp_path)
    with pytest.raises(tb.InputError, match="Fit 2 differs"):
        tb.bounds([fits[0], tb.Factorization(fits[0].shares, fits[0].topics)], "herfindahl")


def test_a_new_statistic_with_a_new_kind_of_error_is_audited(monkeypatch, tmp_path):
    class HC0(standard_errors.ErrorKind):
        name = "HC0"

        def _factor(self, count, k, groups):
            return "1", 1.0, count - k

    monkeypatch.setitem(standard_errors.KINDS, "hc0", HC0)
    options = {"topics": 2, "refits": 1, "nearby": [], "exact": False, "workers": 1}
    result = tb.audit(small_corpus(), "largest ~ treated", errors="hc0", out=tmp_path, **options)
    table = result.model.metadata.assign(y=result.model.shares.max(axis=1))
    expected = smf.ols("y ~ treated", table).fit(cov_type="HC0", use_t=True).conf_int()
    steps = result.tidy().set_index("step")[["lower", "upper"]]
    np.testing.assert_allclose(steps.loc["usual"], expected.loc["treated"], rtol=1e-5)
    assert np.isfinite(steps.loc["overall"]).all() and tb.verify(tmp_path)
