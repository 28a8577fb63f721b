"""The corrected estimators at known topics, against plain NumPy, statsmodels and the truth."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import multinomial

import topicbounds as tb
from topicbounds.corrections import noisy_shares
from topicbounds.corrections.binding import AuditSpec, as_regressions, bind_regressions
from topicbounds.corrections.equal_lengths import subsample
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.fit.em import word_scores
from topicbounds.fit.ensemble import Member
from topicbounds.fit.simulate import draw_bursts
from topicbounds.statistics.per_document import HerfindahlMeasure
from topicbounds.statistics.regression import standard_errors
from topicbounds.statistics.regression.choosing import Known


def corrected(corpus, truth, regression, order=slice(None), **asked):
    """The regression, and the estimates and errors of what is judged, at the true topics."""
    spec = AuditSpec(as_regressions(regression), **asked)
    (bound,) = bind_regressions(spec, Known(truth, corpus.counts), corpus.lengths)
    estimation = Estimation([bound], [truth.topics], WordCounts(corpus.counts), 0)
    found = estimation.at(Member.given(truth.topics[order], np.full(3, 0.4)))
    judged = [each.role != "control" for each in bound.targets]
    return bound, found["estimate"][judged], found["error"][judged]


@pytest.fixture
def no_bursts(monkeypatch):
    """The noise of independent words, which ``plain`` has."""
    monkeypatch.setattr(NoisyShares, "_uses", property(lambda self: self.words.counts))


def plain(corpus, topics):
    """Unbiased shares, and a covariance matrix for each document."""
    counts = corpus.counts.toarray()
    weighted, n = topics / counts.sum(axis=0), counts.sum(axis=1)[:, None]
    scores = weighted.T @ np.linalg.inv(weighted @ topics.T)
    shares = counts @ scores / n
    second = np.einsum("dv,vj,vk->djk", counts / n, scores, scores)
    return shares, (second - np.einsum("dj,dk->djk", shares, shares)) / (n[:, :, None] - 1)


def test_the_mean_over_every_possible_document_is_the_truth(no_bursts):
    topics, shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([0.25, 0.75])
    counts = np.array([each for each in product(range(4), repeat=3) if sum(each) == 3])
    chances = multinomial.pmf(counts, 3, shares @ topics)
    unbiased = NoisyShares(WordCounts(sparse.csr_array(counts)), topics)
    index = HerfindahlMeasure(name="", items=()).unbiased(unbiased, topics)
    assert chances @ unbiased.shares == pytest.approx(shares)
    assert chances @ index == pytest.approx(shares @ shares)
    noise = unbiased.shares - shares
    assert unbiased.summed_covariance(chances) == pytest.approx((noise.T * chances) @ noise)


@pytest.mark.parametrize("formula", ["herfindahl ~ x", "y ~ share(oil0) + x | firm"])
def test_a_large_corpus_in_single_precision_gives_the_same(simulate, monkeypatch, formula):
    corpus, truth = simulate(400, 1)
    _, *expected = corrected(corpus, truth, formula)
    monkeypatch.setattr(noisy_shares, "_LARGE", 0)
    monkeypatch.setattr(noisy_shares, "_BLOCK", 1000)
    _, *found = corrected(corpus, truth, formula)
    assert np.array(found) == pytest.approx(np.array(expected), rel=1e-4)


def test_copies_of_a_topic_disturb_no_other():
    topics = np.random.default_rng(0).dirichlet(np.ones(9), 3)[[0, 1, 2, 2]]
    recovered = topics @ word_scores(topics, np.arange(9))
    assert recovered[:, :2] == pytest.approx(np.eye(4)[:, :2], abs=1e-9)


@pytest.mark.parametrize(
    ("errors", "oracle"),
    [
        ("hc1", lambda data: {"cov_type": "HC1"}),
        ("classical", lambda data: {"cov_type": "HC1"}),
        ("cluster(firm)", lambda data: {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}),
        (
            "newey_west(3)",
            lambda data: {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}},
        ),
    ],
)
@pytest.mark.parametrize("outcome", ["share(oil0)", "herfindahl", "similarity(dot, by=firm)"])
def test_unbiased_outcomes_match_statsmodels(simulate, outcome, errors, oracle, no_bursts):
    corpus, truth = simulate(400, 1)
    shares, noise = plain(corpus, truth.topics)
    data, trace = corpus.metadata.copy(), np.einsum("dkk->d", noise)
    means = pd.DataFrame(shares).groupby(data["firm"].to_numpy()).transform("mean").to_numpy()
    data["value"] = {
        "sh": shares[:, 0],
        "he": np.square(shares).sum(axis=1) - trace,
        "si": (shares * means).sum(axis=1) - trace / 10,
    }[outcome[:2]]
    expected = smf.wls("value ~ x + z + C(year)", data, weights=data["w"]).fit(**oracle(data))
    regression = tb.Regression(f"{outcome} ~ x + z | year", weights="w", errors=errors)
    _, estimate, error = corrected(corpus, truth, regression, order=[2, 0, 1])
    assert (estimate[0], error[0]) == pytest.approx((expected.params["x"], expected.bse["x"]))


@pytest.mark.parametrize(
    ("formula", "loadings", "fixed", "tolerance"),
    [
        ("y ~ share(oil0) + x | firm", [(0, None)], "x + C(firm)", 1e-9),
        ("y ~ share(oil0) + share(oil0):z + x", [(0, None), (0, "z")], "x", 1e-9),
        ("y ~ share(oil0) + x | firm + year", [(0, None)], "x + C(firm) + C(year)", 1e-3),
        ("y ~ x + shares", [(0, None), (1, None)], "x", 1e-9),
        ("share(war0) ~ share(oil0) + x", [(0, None)], "x", 1e-9),
    ],
)
def test_shares_as_regressors_match_plain_numpy(
    simulate, formula, loadings, fixed, tolerance, no_bursts
):
    corpus, truth = simulate(400, 2)
    (shares, noise), data = plain(corpus, truth.topics), corpus.metadata
    root = np.sqrt(data["w"].to_numpy())
    known = smf.ols(f"y ~ {fixed}", data).data
    controls = known.exog * root[:, None]
    inverse = np.linalg.pinv(controls)
    # By document, the loadings of the outcome and of each regressor on the shares.
    loads = np.zeros((400, 1 + len(loadings), 3))
    loads[:, 0, 2] = root * formula.startswith("share")
    for column, (topic, by) in enumerate(loadings, start=1):
        loads[:, column, topic] = root * (data[by] if by else 1)
    columns = np.einsum("djk,dk->dj", loads, shares)
    columns[:, 0] += root * data["y"] * formula.startswith("y")
    left = columns - controls @ (inverse @ columns)
    kept = 1 - np.einsum("dp,pd->d", controls, inverse)
    moments = np.einsum("di,dj->dij", left, left)
    moments -= np.einsum("d,dik,dkl,djl->dij", kept, loads, noise, loads)
    total = moments.sum(axis=0)
    combination = np.r_[1, -np.linalg.solve(total[1:, 1:], total[1:, 0])]
    scores = (moments @ combination)[:, 1:] @ np.linalg.inv(total[1:, 1:])
    on_x = inverse[known.xnames.index("x")]
    slopes = [-combination[1], on_x @ columns @ combination]
    scores = [scores[:, 0], on_x * (left @ combination) - scores @ (on_x @ columns[:, 1:])]
    scale = 400 / (400 - controls.shape[1] - len(loadings))
    for focus, slope, score in zip(("share(oil0)", "x"), slopes, scores, strict=True):
        if focus in formula:
            _, *found = corrected(
                corpus, truth, tb.Regression(formula, weights="w", focus=focus, errors="hc1")
            )
            assert np.ravel(found) == pytest.approx(
                [slope, (scale * score @ score) ** 0.5], tolerance
            )


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ share(oil0) + x | firm", {"errors": "crv3(firm)"}, "measurement error"),
        ("y ~ scale(share(oil0)) + x", {"errors": "cluster(firm, year)"}, "measurement error"),
        (
            "diff(y) ~ diff(share(oil0)) + diff(x)",
            {"time": "year", "unit": "firm"},
            "measurement error",
        ),
        ("y ~ share(oil0) + x", {"aggregate": "pair"}, "measurement error"),
        ("herfindahl ~ x", {"errors": "driscoll_kraay(2)", "time": "year"}, "unbiased"),
        ("entropy ~ x", {}, "equal lengths"),
    ],
)
def test_a_large_corpus_gives_the_true_shares_coefficient(simulate, formula, options, expected):
    corpus, truth = simulate(8000, 3, lengths=(40, 8))
    for each in (corpus, truth):
        each.metadata["pair"] = np.arange(8000) // 2
    regression = tb.Regression(formula, **options)
    equation, estimate, error = corrected(corpus, truth, regression)
    true = regression(truth).iloc[0]
    assert equation.correction == expected
    assert abs(estimate[0] - true) < 2.5 * error[0]
    counts = corpus.counts.toarray().reshape(-1, 3, 10).sum(axis=2) + 1
    naive = tb.Factorization.trusted(counts / counts.sum(1)[:, None], truth.topics, truth.labels)
    assert abs(regression(naive).iloc[0] - true) > 4 * error[0] or "share" in formula
    if "share" in formula:  # without the correction, unbiased shares attenuate it
        noisy = tb.Factorization.trusted(plain(corpus, truth.topics)[0], truth.topics, truth.labels)
        assert abs(regression(noisy).iloc[0] - true) > 3 * error[0]


@pytest.mark.parametrize(
    "formula",
    ["y ~ herfindahl", "y ~ log(share(oil0))", "entropy ~ share(oil0)", "y ~ share(0):share(1)"],
)
def test_a_regression_with_no_valid_correction_gets_no_estimate(simulate, formula):
    equation, estimate, _ = corrected(*simulate(80, 4), formula)
    assert equation.correction == "none"
    assert np.isnan(estimate).all()


def test_noise_that_is_most_of_a_regressor_is_refused(simulate):
    corpus, truth = simulate(400, 5)
    flat = tb.Factorization.trusted(truth.shares / 9 + 8 / 27, truth.topics, truth.labels)
    counts = np.random.default_rng(0).multinomial(30, flat.shares @ flat.topics)
    assert np.isnan(corrected(tb.Corpus(counts), flat, "y ~ share(oil0)")[1]).all()
    assert np.isfinite(corrected(corpus, truth, "y ~ share(oil0)")[1]).all()


def test_noisy_shares_that_are_controls_are_refused_where_the_coefficient_rests_on_them(simulate):
    truth, rng = simulate(2000, 5)[1], np.random.default_rng(0)
    truth.metadata["near"] = truth.shares[:, 0] + 0.1 * rng.standard_normal(2000)
    flat = tb.Factorization.trusted(truth.shares / 3 + 2 / 9, truth.topics, truth.labels)
    corpus = tb.Corpus(rng.multinomial(8, flat.shares @ flat.topics))
    assert np.isnan(corrected(corpus, flat, "y ~ near + shares")[1]).all()
    assert np.isfinite(corrected(corpus, flat, "y ~ z + shares")[1]).all()


def test_rows_whose_lag_needs_a_one_word_document_are_left_out(simulate):
    corpus, truth = simulate(200, 6)
    counts = corpus.counts.toarray()
    counts[47] = np.eye(30)[3]
    regression = tb.Regression("y ~ lag(share(oil0))", time="year", unit="firm")
    bound, estimate, _ = corrected(tb.Corpus(counts), truth, regression)
    assert set(bound.design.rows) - set(bound.corrected.design.rows) == {47, 87}
    assert np.isfinite(estimate).all()


@pytest.mark.parametrize("burstiness", [0, 0.02])
def test_the_estimated_noise_is_the_real_noise_with_or_without_bursts(burstiness):
    rng, size = np.random.default_rng(0), 12_000
    shares, topics = rng.dirichlet([0.4] * 3, size), rng.dirichlet(np.full(400, 0.1), 3)
    counts = draw_bursts(shares, topics, np.full(size, 40), np.full(size, burstiness), rng)
    noisy = NoisyShares(WordCounts(counts), topics)
    real = np.square(noisy.shares - shares).sum(axis=1).mean()
    assert noisy.total_variance.mean() == pytest.approx(real, rel=0.04)
    assert noisy.burstiness.mean() == pytest.approx(burstiness, abs=0.002)


def test_bursts_have_the_variance_of_the_dirichlet_multinomial():
    size, chances = 20_000, np.array([[0.5, 0.3, 0.2]])
    lengths, rng = np.full(size, 21), np.random.default_rng(0)
    counts = draw_bursts(np.ones((size, 1)), chances, lengths, np.full(size, 0.1), rng).toarray()
    assert (counts.sum(axis=1) == 21).all()
    assert counts.var(axis=0) == pytest.approx((21 * chances * (1 - chances) * 3)[0], rel=0.04)


def test_contrasts_and_predictions_match_statsmodels(simulate):
    corpus, truth = simulate(400, 8)
    data = corpus.metadata.assign(value=plain(corpus, truth.topics)[0][:, 0])
    fit = smf.ols("value ~ x * z + w", data).fit(cov_type="HC1")
    tests = ["x", "x + 2 * x:z"]
    tests += [
        f"Intercept + {x} * x + {data.z.mean()} * (z + {x} * x:z) + {data.w.mean()} * w"
        for x in (0, 1)
    ]
    expected = fit.t_test(", ".join(tests))
    regression = tb.Regression("share(oil0) ~ x * z + w", errors="hc1")
    _, estimates, errors = corrected(corpus, truth, regression, contrasts=[tests[1]], predict=["x"])
    assert estimates == pytest.approx(expected.effect)
    assert errors == pytest.approx(expected.sd)


@pytest.mark.parametrize("contrast", ["x * z", "x + 1", "x - x", "x +", "x + nothing", "x / 0"])
def test_a_contrast_that_is_no_sum_of_coefficients_is_refused(simulate, contrast):
    with pytest.raises(tb.InputError, match="contrast"):
        corrected(*simulate(80, 8), "share(oil0) ~ x * z", contrasts=[contrast])


def test_one_word_documents_are_named_and_left_out_only_where_noise_is_needed(simulate):
    corpus, truth = simulate(200, 6)
    counts = corpus.counts.toarray()
    counts[7] = np.eye(30)[3]
    equation, estimate, _ = corrected(tb.Corpus(counts), truth, "herfindahl ~ x")
    assert len(equation.corrected.design.rows) == 199
    assert np.isfinite(estimate).all()
    assert "fewer than 2 words: '7'" in equation.notes[-1]
    assert corrected(tb.Corpus(counts), truth, "share(oil0) ~ x")[0].adjusted is None


def test_few_clusters_get_jackknife_errors(simulate):
    corpus, truth = simulate(200, 7)
    errors = [
        corrected(corpus, truth, tb.Regression("share(oil0) ~ x", errors=f"{kind}(year)"))[2]
        for kind in ("cluster", "crv3")
    ]
    assert errors[0] == errors[1]


@pytest.mark.parametrize("formula", ["share(oil0) ~ x", "y ~ share(oil0) + x", "entropy ~ x"])
def test_two_way_errors_are_at_least_the_jackknife_over_the_few_clusters(simulate, formula):
    corpus, truth = simulate(240, 7)
    (equation, _, both), (_, _, years) = (
        corrected(corpus, truth, tb.Regression(formula, errors=errors))
        for errors in ("cluster(firm, year)", "crv3(year)")
    )
    assert both[0] >= years[0] * (1 - 1e-12) > 0
    assert "use the cluster jackknife" in equation.warnings[0][1]


def test_where_the_jackknife_is_too_slow_the_errors_and_their_warning_stay(simulate, monkeypatch):
    monkeypatch.setattr(standard_errors, "MOST_JACKKNIFE_ENTRIES", 0)
    regression = tb.Regression("share(oil0) ~ x | firm", errors="cluster(year)")
    equation, _, error = corrected(*simulate(240, 7), regression)
    assert error[0] > 0
    assert equation.adjusted is None
    assert "tend to be too small" in equation.warnings[0][0]


@given(st.integers(0, 99), st.integers(1, 12))
def test_a_subsample_has_the_length_and_only_the_documents_own_words(seed, length):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1.5, (9, 5)) + np.eye(9, 5, dtype=int)
    taken = subsample(sparse.csr_array(counts), length, rng).toarray()
    assert (taken <= counts).all()
    assert (taken.sum(axis=1) == np.minimum(counts.sum(axis=1), length)).all()


def test_a_subsample_favours_no_word():
    counts = sparse.csr_array(np.tile([1, 3, 6], (20_000, 1)))
    taken = subsample(counts, 4, np.random.default_rng(0))
    assert taken.mean(axis=0) == pytest.approx([0.4, 1.2, 2.4], abs=0.02)
