import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior
from topicbounds.core.model import DirichletFit

SEARCHES = [tb.Direct(), tb.Walk(sweeps=100), tb.Restarts(restarts=4)]


@pytest.fixture(scope="module")
def posterior():
    return small_posterior()


def slope(fit):
    design = np.c_[np.ones(len(fit.shares)), fit.metadata[["treated", "x"]]]
    return np.linalg.lstsq(design, (fit.shares**2).sum(axis=1))[0][1]


def test_a_row_is_the_mean_over_draws_of_its_witnesses(posterior):
    result = tb.bounds(posterior, FORMULA)
    table = result.tidy()
    assert list(table["item"]) == ["treated", "x", *posterior.documents]
    assert list(table["search"]) == ["direct", *["pooled"] * 41]
    assert table["estimate"][0] == pytest.approx(
        np.mean([slope(posterior.draw(j)) for j in range(6)])
    )
    ends = {
        end: [slope(result.witness("coefficient", "treated", end, j)) for j in range(6)]
        for end in ("lower", "upper")
    }
    assert table.loc[0, ["lower", "upper"]].tolist() == pytest.approx(
        [np.mean(each) for each in ends.values()]
    )
    assert table["lower_probability"][0] == np.mean(np.array(ends["lower"]) > 0)
    assert table["upper_probability"][0] == np.mean(np.array(ends["upper"]) > 0)
    assert table[["credible_lower", "lower_probability"]][1:].isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: search.name)
def test_one_seed_gives_one_result_however_it_is_run(posterior, search):
    for source in posterior, posterior.draw(0):
        expected = tb.bounds(source, FORMULA, search=search, workers=1).tidy()
        with ThreadPoolExecutor(2) as pool:
            for means in {"workers": 3}, {"executor": pool}:
                found = tb.bounds(source, FORMULA, search=search, **means).tidy()
                pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_restarts_record_every_residual(posterior):
    result = tb.bounds(posterior, FORMULA, search=tb.Restarts(restarts=4))
    attempts = result.attempts()
    assert (attempts.groupby("draw")["accepted"].sum() == 4).all()
    assert attempts["residual"].between(0, 1).all()
    assert "epsilon" in result.summary() and "credible interval" not in result.summary()


def test_the_prior_alone_gives_its_own_range(posterior, tmp_path):
    result = tb.bounds(
        small_posterior(draws=30, fits=1),
        tb.GroupMeans("herfindahl"),
        prior=True,
        search=tb.Walk(sweeps=10),
        out=tmp_path,
    )
    prior = tb.read_run(tmp_path / "comparisons" / "prior").tidy().iloc[0]
    assert prior["estimate"] == pytest.approx((2 / (3 * 1.0 + 1) + 1) / 3, abs=0.015)
    assert result.tidy()["prior_upper"][0] == prior["upper"] and "prior alone" in str(result)
    assert tb.verify(tmp_path)


def test_an_unconverged_fit_says_so_in_the_stored_result(tmp_path):
    tb.bounds(small_posterior(draws=2, max_iterations=2), FORMULA, out=tmp_path)
    assert any("not converged" in warning for warning in tb.read_run(tmp_path).warnings)
    assert "not converged" in (tmp_path / "summary.txt").read_text()


@pytest.mark.parametrize(("distinct", "said"), [(2, "rank 2 at most"), (9, "9 of 18 documents")])
def test_duplicated_documents_bring_a_warning_about_rank(distinct, said):
    counts = small_corpus(documents=distinct).counts.toarray()
    corpus, statistic = tb.Corpus(np.vstack([counts, 2 * counts])), tb.GroupMeans("herfindahl")
    results = [
        tb.bounds(tb.fit_variational(corpus, 3, draws=1), statistic),
        tb.bounds(tb.fit_gibbs(corpus, 3, draws=1, burn_in=5), statistic),
        tb.sample_bounds(corpus, statistic, topics=3, search=tb.Restarts(restarts=1)),
    ]
    for result in results:
        assert any(said in each and "rank" in each for each in result.warnings)
    assert not tb.fit_variational(tb.Corpus(counts), 2, draws=1).warnings


def test_gibbs_draws_report_how_the_chains_mixed():
    posterior = tb.fit_gibbs(small_corpus(), 3, draws=8, chains=2, burn_in=20, thin=2)
    assert "R-hat" in tb.bounds(posterior, FORMULA, search=tb.Walk(sweeps=10)).summary()


def test_sparse_priors_are_said_to_pin_the_range():
    corpus = small_corpus(alpha=0.2)
    sparse = tb.fit_variational(corpus, 3, alpha=0.02, eta=0.01, draws=2, fits=1)
    assert any("Sparse priors" in each for each in tb.bounds(sparse, FORMULA).warnings)
    assert not any(
        "pinned" in each for each in tb.bounds(small_posterior(alpha=3), FORMULA).warnings
    )


def test_fits_that_disagree_are_named(posterior):
    first = posterior.fits[0]
    tight = 100 * first.share_parameters, 100 * first.topic_parameters
    sharper = tight[0] ** (1 + posterior.metadata[["treated"]].to_numpy())
    for shares, disagree in (tight[0], False), (sharper, True):
        fits = DirichletFit(*tight, 0), DirichletFit(shares, tight[1], 1)
        result = tb.bounds(tb.Posterior(fits, posterior.labels, 8), FORMULA)
        assert any("fits disagree" in each for each in result.warnings) == disagree


def test_errors_add_the_range_of_t_and_the_union_of_intervals(posterior):
    result = tb.bounds(posterior.draw(0), tb.Regression(FORMULA, errors="hc1"))
    rows = result.tidy().query("item == 'treated'").set_index("statistic")
    assert (
        rows["lower"]["ci_lower"]
        < rows["lower"]["coefficient"]
        < rows["upper"]["coefficient"]
        < rows["upper"]["ci_upper"]
    )
    assert f"[{rows['lower']['ci_lower']:.4g}, {rows['upper']['ci_upper']:.4g}]" in " ".join(
        str(result).split()
    )


def test_named_topics_are_shown_at_both_ends(posterior):
    result = tb.bounds(posterior.draw(0), "share(w3) ~ treated")
    witness = result.witness("coefficient", "treated", "upper")
    words = witness.top_words(4)[witness.topics[:, 3].argmax()]
    assert result.top_words("coefficient", "treated", 4)["upper"].tolist() == [", ".join(words)]


@pytest.mark.slow
def test_a_temporary_folder_lasts_as_long_as_its_result(posterior):
    result = tb.bounds(posterior.draw(0), FORMULA)
    path = result.run.path
    gc.collect()
    assert result.witness("coefficient", "treated", "lower").shares.shape == (40, 3)
    del result
    gc.collect()
    assert not path.exists()


def test_a_run_that_cannot_fit_is_refused_with_the_figure(posterior, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(tb.InputError, match=r"GB of memory.*fewer workers"):
        tb.bounds(posterior, FORMULA)


@pytest.mark.slow
def test_a_script_needs_no_main_guard_for_a_lambda(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import topicbounds as tb\n"
        "counts = [[9, 1, 4], [2, 8, 3], [5, 5, 1], [1, 2, 9]]\n"
        "posterior = tb.fit_variational(tb.Corpus(counts), 2, draws=2, workers=2)\n"
        "print(tb.bounds(posterior, [lambda fit: fit.shares.max()], workers=2).tidy().search[0])\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True).strip() == "direct"


def test_counts_are_not_a_model():
    with pytest.raises(tb.InputError, match="fit_variational"):
        tb.bounds(small_corpus(), FORMULA)
