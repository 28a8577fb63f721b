"""Whole audits: their tables, folders, executors and checks."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import topicbounds as tb
from topicbounds.cli.main import main
from topicbounds.corrections import pooling
from topicbounds.corrections.correction import corrections
from topicbounds.fit.ensemble import Fitter
from topicbounds.statistics.regression.standard_errors import KINDS

STEPS = ["usual", "equivalent", "corrected", "refits", "topics", "overall"]


def overall(result):
    return result.tidy().query("step == 'overall'")


@pytest.fixture
def copy(audited, tmp_path):
    return shutil.copytree(audited[2].stored.path, tmp_path / "copy")


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr(Fitter, "refit", lambda *_: pytest.fail("a refit was repeated"))


def test_real_effects_hold_and_the_interval_has_the_truth(audited):
    _, _, result = audited
    table = pd.read_csv(result.stored.path / "audit.csv")
    columns = "statistic,item,topic,step,estimate,lower,upper,verdict"
    assert ",".join(table.columns[:8]) == columns
    assert table["step"].tolist() == STEPS * 3
    for row in overall(result).itertuples():
        true = {"oil": 0.25, "tax": -0.25, "war": 0}[row.label[:3]]
        assert row.lower < true < row.upper
        assert (row.verdict == "holds") == bool(true)
    assert [each.finding for each in result.verdicts] == overall(result)["verdict"].tolist()
    assert len(str(result).splitlines()) <= 28


def test_the_first_two_steps_are_those_of_the_stored_reference_model(audited):
    corpus, _, result = audited
    path, table = result.stored.path, result.tidy().set_index(["step", "topic"]).sort_index()
    model = tb.read_model(path / "model.npz")
    fit = sm.OLS(model.shares[:, 1], sm.add_constant(corpus.metadata["x"].to_numpy()))
    fit = fit.fit(cov_type="HC2", use_t=True)
    usual = table.loc[("usual", 1), ["estimate", "lower", "upper"]]
    assert usual.tolist() == pytest.approx([fit.params[1], *fit.conf_int()[1]], rel=2e-3)
    ranges, exact = tb.read_run(path).tidy(), table.loc["equivalent"]
    assert set(ranges["search"]) == {"direct"}
    assert exact[["lower", "upper"]].to_numpy() == pytest.approx(ranges[["lower", "upper"]])
    assert (exact["outer_lower"] <= exact["lower"]).all()


def test_verify_passes_and_recomputes_the_estimates(audited):
    outcome = tb.verify(audited[2].stored.path)
    assert outcome, outcome.problems
    assert "estimates follow from the counts" in str(outcome)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("refits/001", "draws"),
        ("estimates/000", "error"),
        ("simulations/1", "bias"),
        ("model", "shares"),
    ],
)
def test_verify_finds_an_altered_array(copy, name, array):
    with np.load(path := copy / f"{name}.npz") as stored:
        arrays = dict(stored)
    np.savez(path, **arrays | {array: arrays[array][..., ::-1] * 1.5})
    assert not tb.verify(copy)


def test_verify_finds_an_altered_verdict(copy):
    text = (copy / "audit.csv").read_text()
    (copy / "audit.csv").write_text(text.replace("holds", "fragile", 1))
    assert "audit.csv" in tb.verify(copy).problems[0]


def test_a_damaged_folder_resumes_to_the_same_result_on_other_workers(audited, copy):
    for name in (
        "refits/001.npz",
        "refits/k4-1.npz",
        "simulations/2.npz",
        "estimates/002.npz",
        "audit.csv",
    ):
        (copy / name).unlink()
    kept = (copy / "refits/000.npz").stat().st_mtime_ns
    again = tb.audit(audited[0], "shares ~ x", topics=3, refits=3, out=copy, workers=2)
    pd.testing.assert_frame_equal(again.tidy(), audited[2].tidy(), check_exact=True)
    assert (copy / "refits/000.npz").stat().st_mtime_ns == kept


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_result(audited):
    from distributed import Client

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", set_as_default=False, **options) as client:
        result = tb.audit(audited[0], "shares ~ x", topics=3, refits=3, executor=client)
    pd.testing.assert_frame_equal(result.tidy(), audited[2].tidy(), check_exact=True)


def test_another_question_is_refused_in_the_folder_and_reuses_the_refits_in_a_new_one(
    audited, copy, no_refits
):
    corpus, _, earlier = audited
    with pytest.raises(tb.InputError, match="different run"):
        tb.audit(corpus, "herfindahl ~ x", topics=3, refits=3, out=copy)
    result = tb.audit(corpus, "y ~ share(oil0) + x | firm", model=earlier)
    (row,) = overall(result).itertuples()
    assert (row.verdict, row.lower < 2 < row.upper) == ("holds", True)
    assert len(str(result).splitlines()) <= 28


def test_a_model_alone_gets_two_steps_and_is_told_what_to_supply(audited, tmp_path):
    result = tb.audit(audited[1], "share(oil0) ~ x", out=tmp_path)
    assert result.tidy()["estimate"].notna().tolist() == [True, True, False, False, False, False]
    assert result.verdicts[0].finding == "cannot tell"
    assert "word counts" in str(result.verdicts[0])
    assert tb.verify(tmp_path)


def test_a_prior_that_turns_length_into_an_effect_is_not_believed(simulate):
    corpus, truth = simulate(1500, 1, lengths=(100, 8))
    words = corpus.counts.toarray().reshape(-1, 3, 10).sum(axis=2) + 1
    poor = tb.Factorization.trusted(words / words.sum(1)[:, None], truth.topics, truth.labels)
    result = tb.audit(corpus, "herfindahl ~ x", model=poor, refits=1, nearby=(), exact=False)
    steps = result.tidy().set_index("step")
    assert steps.loc["usual", "lower"] > 0.05
    assert steps.loc["overall", "lower"] < 0 < steps.loc["overall", "upper"]  # the truth is zero
    assert "the corrected one" in str(result.verdicts[0])
    assert "other numbers of topics" in result.warnings[0]


def test_an_added_fit_counts_whatever_the_order_of_its_topics_and_terms(audited):
    corpus, truth, _ = audited
    turned = tb.Factorization(
        truth.shares[:, ::-1], truth.topics[::-1, ::-1], terms=truth.terms[::-1]
    )
    result = tb.audit(corpus, "share(oil0) ~ x", model=truth, fits=[turned], refits=0, exact=False)
    own, added = result.refits().itertuples()
    assert (own.partner, added.partner, added.start) == (0, 2, "added")
    assert added.estimate == pytest.approx(own.estimate)


def test_a_topic_that_the_refits_lack_is_never_replaced_by_another(audited):
    corpus, truth, _ = audited
    invented = np.vstack([truth.topics, np.eye(30)[[0, 10, 20]].mean(axis=0)])
    shares = np.c_[0.9 * truth.shares, np.full(400, 0.1)] + 0.01 * np.eye(4)[np.arange(400) % 4]
    model = tb.Factorization(shares / 1.01, invented, terms=truth.terms)
    result = tb.audit(corpus, "share(3) ~ x", model=model, refits=2, nearby=(), exact=False)
    assert result.verdicts[0].finding == "cannot tell"
    assert result.refits()["estimate"].notna().tolist() == [False, False, False, True]
    assert overall(result)[["estimate", "lower", "upper", "p_value"]].isna().all(axis=None)


@pytest.fixture(scope="module")
def blended():
    """Six themes, of which x moves the first. The user's first topic is a blend of three."""
    rng, x = np.random.default_rng(0), np.arange(500) % 2
    topics = np.kron(np.eye(6), np.ones(6)) * 0.16 + 0.04 / 36
    shares = np.array([rng.dirichlet([0.2 + 0.3 * each, *[0.2] * 5]) for each in x])
    labels = {
        "terms": [f"{a}{b}" for a in "abcdef" for b in range(6)],
        "metadata": pd.DataFrame({"x": x}),
    }
    mixing = np.vstack(
        [
            [0.37, 0.33, 0.3, 0, 0, 0],
            np.eye(6)[[3, 4, 5]],
            [0, 0, 0.3, 0.35, 0.35, 0],
            [0, 0.3, 0, 0, 0.35, 0.35],
        ]
    )
    model = tb.Factorization(shares, mixing @ topics, **labels)
    return tb.Corpus(rng.multinomial(50, shares @ topics), **labels), model


def test_a_blend_leads_on_to_the_topics_that_recur(blended, tmp_path):
    options = {"model": blended[1], "refits": 3, "nearby": (), "exact": False, "out": tmp_path}
    result = tb.audit(blended[0], ["shares ~ x", "share(a0, a1) ~ x"], **options)
    parts = pd.read_csv(tmp_path / "counterparts.csv").query(
        "topic == 0 and statistic == 'coefficient'"
    )
    assert parts["words"].str[0].tolist() == ["a", "b", "c"]
    assert parts["weight"].tolist() == pytest.approx([0.37, 0.33, 0.3], abs=0.02)
    *rows, named = overall(result).itertuples()
    assert (rows[0].verdict, named.verdict, parts["verdict"].iloc[0]) == (
        "cannot tell",
        "holds",
        "holds",
    )
    assert named.lower < 0.5 / 1.5 - 0.2 / 1.2 < named.upper
    assert parts["words"].iloc[0][:10] in str(result)
    assert tb.verify(tmp_path)


@pytest.mark.slow
def test_refits_are_added_only_while_one_named_coefficient_is_borderline(audited, monkeypatch):
    monkeypatch.setattr("topicbounds.workflows.audit.MOST_ADDED_UP_TO", 30)
    corpus = tb.Corpus(audited[0].counts[:80], metadata=audited[0].metadata[:80])

    def count(formula, **options):
        result = tb.audit(corpus, formula, topics=3, nearby=(), exact=False, **options)
        return result.refits().query("start == 'refit'")["fit"].nunique()

    assert count("share(0) ~ z") == 24
    monkeypatch.setattr("topicbounds.corrections.verdicts.BORDERLINE", -1)
    assert (count("share(0) ~ z"), count("shares ~ z"), count("share(0) ~ z", refits=2)) == (
        30,
        24,
        2,
    )


def test_a_stored_answer_does_not_change_with_the_rule(audited, copy, monkeypatch):
    before = audited[2].tidy()
    monkeypatch.setattr(pooling, "LEAST_INFLATION", 9)
    pd.testing.assert_frame_equal(tb.read_audit(copy).tidy(), before)


@pytest.mark.slow
def test_every_statistic_kind_of_error_and_correction_goes_through_an_audit(audited, tmp_path):
    corpus, _, earlier = audited
    data = corpus.metadata.assign(
        day=range(400), code=np.where(corpus.metadata["year"] % 2, corpus.metadata["y"], np.nan)
    )
    statistics = ["herfindahl", "entropy", "similarity(dot)", "similarity(kl)", "share(oil0)"]
    formulas = [f"{each} ~ x" for each in (*statistics, "coded(code)")] + ["y ~ share(oil0)"]
    regressions = [tb.Regression(each) for each in formulas]
    regressions += [tb.Regression("y ~ share(tax0) + x", errors=x, time="day") for x in KINDS]
    result = tb.audit(corpus, regressions, model=earlier, data=data, exact=False, out=tmp_path)
    assert {each.correction for each in result.stored.regressions} == set(corrections())
    rows = overall(result).drop(index=overall(result).index[5])  # those codes are no random sample
    assert (rows["lower"] < rows["upper"]).all()
    assert tb.verify(tmp_path)


def test_topics_fitted_to_a_sample_score_every_document(audited):
    options = {"topics": 3, "refits": 1, "nearby": (), "sample": 150, "exact": False}
    result = tb.audit(audited[0], "share(oil0) ~ x", **options)
    assert len(result.stored.arrays("refits/000")["gains"]) == 150
    assert result.model.shares.shape == (400, 3)
    assert overall(result)["lower"].item() < 0.25 < overall(result)["upper"].item()


@pytest.mark.parametrize(
    ("regression", "options", "message"),
    [
        ("shares ~ x", {"topics": 3, "predict": "z"}, "among its regressors"),
        ("shares ~ x", {"topics": 3, "refits": 10**9}, "At most"),
        ("shares ~ x", {"topics": 1}, "at least 2"),
        ("shares ~ x", {"topics": 3, "refits": 0}, "at least 1"),
        ("shares ~ x", {"topics": 3, "nearby": [31]}, "too many"),
        ("shares ~ x", {"topics": 3, "sample": 2}, "sample"),
        ("shares ~ nothing", {"topics": 3}, "nothing"),
        ("herfindahl", {"topics": 3}, "of regressions"),
        (["shares ~ x"] * 2, {"topics": 3}, "repeated"),
        ("shares ~ x", {"model": "fit.npz"}, "fit.npz"),
    ],
)
def test_a_mistake_is_refused_before_any_fit(audited, no_refits, regression, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.audit(audited[0], regression, **options)


def test_a_users_model_file_is_not_overwritten(audited, tmp_path):
    audited[1].save(tmp_path / "model.npz")
    with pytest.raises(tb.InputError, match=r"model\.npz"):
        tb.audit(audited[0], "shares ~ x", topics=3, out=tmp_path)


def test_an_audit_verifies_after_its_topics_are_labelled(copy):
    assert main(["topics", str(copy), "--label", "0=Energy"]) == 0
    assert "Energy" in set(tb.read_audit(copy).tidy()["label"])
    assert tb.verify(copy)


def test_no_report_is_made_from_changed_data(copy, capsys):
    with (copy / "metadata.json").open("a") as file:
        file.write(" ")
    assert main(["report", str(copy)]) == 2
    assert "'metadata.json' changed" in capsys.readouterr().err


@pytest.fixture
def table(audited, tmp_path):
    """The columns that the audit did not use, and so did not store."""
    audited[0].metadata.to_csv(tmp_path / "table.csv", index=False)
    return ["--metadata", str(tmp_path / "table.csv")]


def test_two_way_errors_with_few_years_are_stored_and_verified(copy, table, tmp_path, no_refits):
    line = ["--regress", "share(oil0) ~ x", "--errors", "cluster(firm, year)", "--no-exact"]
    out = tmp_path / "two-way"
    assert main(["audit", "--model", str(copy), *table, *line, "--out", str(out), "--quiet"]) == 0
    assert "cluster jackknife" in tb.read_audit(out).warnings[0]
    assert tb.verify(out)


def test_stored_counts_pair_with_a_fit_though_numbered_documents_were_empty(audited, tmp_path):
    counts = audited[0].counts[:60].toarray() * (np.arange(60) != 3)[:, None]
    corpus = tb.Corpus(counts, metadata=audited[0].metadata[:60].reset_index(drop=True))
    options = {"refits": 1, "nearby": (), "exact": False}
    first = tb.audit(corpus, "share(0) ~ x", topics=3, out=tmp_path, **options)
    again = tb.audit(first, "share(0) ~ x", fits=[tb.read_model(tmp_path / "model.npz")], **options)
    consensus, added = again.refits()["estimate"][-2:]
    assert added == pytest.approx(consensus)


def test_a_witness_from_an_audits_model_is_not_taken_for_its_consensus(audited, no_refits):
    witness = tb.bounds(tb.read_model(audited[2].stored.path), "share(0) ~ x")
    witness = witness.witness("coefficient", "x", "upper")
    result = tb.audit(witness, "share(0) ~ x", exact=False)
    assert result.coef("usual")["x"] == pytest.approx(tb.Regression("share(0) ~ x")(witness)["x"])
