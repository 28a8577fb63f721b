"""Certificates in a run: its table, its verdicts, its folder and ``verify``."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.identified_set.search.job import Job
from topicbounds.results.wording import outer_interval


def pure_fit(seed=0, effect=1, prior=0.1):
    """Five topics with nearly pure words; the first, named by 'oil', goes with x."""
    rng = np.random.default_rng(seed)
    shares, topics = rng.dirichlet(np.ones(5), 200), rng.dirichlet(np.full(60, prior), 5)
    topics[:, 0] = 0.2 * np.array([1, 0.01, 0.01, 0.01, 0.01])
    topics /= topics.sum(axis=1, keepdims=True)
    order = np.argsort(effect * (shares[:, 0] + rng.normal(0, 0.1, 200)))
    terms = ["oil", *(f"w{n}" for n in range(59))]
    metadata = pd.DataFrame({"x": np.linspace(0, 1, 200)})
    return tb.Factorization(shares[order], topics, terms=terms, metadata=metadata)


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **change(arrays))


def test_one_fit_gets_outer_bounds_a_verdict_and_a_breakdown_level(tmp_path):
    result = tb.bounds(pure_fit(), tb.Regression("share(oil) ~ x", errors="hc1"), out=tmp_path)
    table = pd.read_csv(tmp_path / "ranges.csv")
    assert (table["outer_lower"] <= table["lower"]).all()
    assert (table["upper"] <= table["outer_upper"]).all()
    (verdict,) = result.verdicts
    assert verdict.finding == "proved"
    assert "No exact factorization of this fit changes the sign" in str(verdict)
    assert "robust" not in str(verdict)
    assert 0 < table["breakdown_level"][0] < table["breakdown_produced"][0] < 1
    assert "% of the uses of 'oil'; in your fit it produces" in " ".join(repr(result).split())
    assert len(repr(result).splitlines()) <= 28
    assert tb.verify(tmp_path).certificates == 1


def test_draws_that_agree_get_outer_inference():
    result = tb.bounds([pure_fit(seed) for seed in range(3)], "share(oil) ~ x")
    row = result.tidy().iloc[0]
    assert row.outer_credible_lower < row.credible_lower < row.credible_upper
    assert row.credible_upper < row.outer_credible_upper
    assert row.outer_lower_probability == 1
    assert "proved positive for these 3 draws" in str(result.verdicts[0])


def test_proofs_of_opposite_signs_are_not_hidden():
    result = tb.bounds([pure_fit(0), pure_fit(1), pure_fit(2, effect=-1)], "share(oil) ~ x")
    assert result.tidy()["outer_lower"][0] > 0
    assert result.verdicts[0].finding == "uncertain"
    assert "proved positive at 2 and negative at 1" in str(result.verdicts[0])


def test_one_draw_that_is_not_enclosed_leaves_the_mean_unproved():
    result = tb.bounds([pure_fit(0), pure_fit(1, prior=300)], "share(oil) ~ x", search=tb.Walk())
    assert result.tidy().filter(like="outer").isna().all(axis=None)
    assert "too few words or documents of their own at 1 of 2 draws" in str(result.verdicts[0])


def test_draws_without_certificates_resume_and_gain_them_when_tightened(tmp_path, monkeypatch):
    fits = [pure_fit(0), pure_fit(1)]
    first = tb.bounds(fits, "share(oil) ~ x").tidy()
    with monkeypatch.context() as patch:
        patch.setattr(Job, "search_one", lambda job, *task: job.searched(*task).arrays())
        tb.bounds(fits, "share(oil) ~ x", out=tmp_path)
    (tmp_path / "draws" / "000001.npz").unlink()
    mixed = tb.bounds(fits, "share(oil) ~ x", out=tmp_path)
    assert mixed.tidy()["outer_lower"].isna().all()
    assert mixed.verdicts[0].finding == "no change found"
    assert tb.verify(tmp_path).problems == []
    assert tb.verify(tmp_path).certificates == 1
    tight = tb.bounds(fits, "share(oil) ~ x", out=tmp_path, tighten=True).tidy()
    assert (
        first["outer_lower"][0] < tight["outer_lower"][0] < tight["lower"][0] == first["lower"][0]
    )
    assert tb.verify(tmp_path).problems == []


def test_verify_refuses_a_narrowed_certificate(tmp_path):
    tb.bounds(pure_fit(), "herfindahl ~ x", out=tmp_path)
    rewrite(tmp_path / "draws" / "000000.npz", lambda x: x | {"outer_upper": x["upper"]})
    assert "the outer range of coefficient x is not proved" in str(tb.verify(tmp_path))


@pytest.mark.slow
def test_verify_calls_no_solver_and_loads_no_search(tmp_path):
    tb.bounds(pure_fit(), "share(oil) ~ x", out=tmp_path, tighten=True)
    program = (
        "import sys, scipy.optimize, topicbounds; del scipy.optimize.linprog;"
        "assert topicbounds.verify(sys.argv[1]).certificates == 1;"
        "assert not {'numba', 'topicbounds.identified_set.search'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_a_search_without_exact_witnesses_has_nothing_to_tighten():
    with pytest.raises(tb.InputError, match="none to tighten"):
        tb.bounds(pure_fit(), "herfindahl ~ x", search=tb.Restarts(), tighten=True)


def test_printed_outer_ranges_are_rounded_outwards():
    assert outer_interval(-0.123401, -0.012349) == "[-0.1235, -0.01234]"
    assert outer_interval(0.123499, 123401.0) == "[0.1234, 1.235e+05]"


def test_no_branching_is_spent_on_meeting_the_narrow_range_of_a_walk(tmp_path):
    fit = pure_fit()
    shares = fit.shares[:, :3] / fit.shares[:, :3].sum(axis=1, keepdims=True)
    few = tb.Factorization(shares, fit.topics[:3], terms=fit.terms, metadata=fit.metadata)
    result = tb.bounds(few, "share(oil) ~ x", search=tb.Walk(sweeps=5), out=tmp_path)
    assert result.verdicts[0].finding == "proved" and tb.verify(tmp_path)
    assert "proof_nodes" not in np.load(tmp_path / "draws/000000.npz").files
