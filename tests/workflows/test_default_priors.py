"""Priors are learnt unless they are stated, and a pinned range says so in its verdict."""

import shlex

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main
from topicbounds.workflows.pipeline import FitPlan

FORMULA = "share(w0) ~ treated"
RUN = "run counts.csv --metadata metadata.csv --topics 4 --fits 1 --draws 4 --workers 1"


@pytest.fixture(scope="module")
def short():
    """Documents of 20 words, and the effect on the true share of the topic that has 'w0'."""
    rng, like = np.random.default_rng(1), small_corpus(documents=300, terms=24)
    treated = like.metadata["treated"].to_numpy()
    shares = np.array([rng.dirichlet([0.15 + 0.7 * each, 0.15, 0.15, 0.15]) for each in treated])
    counts = rng.multinomial(20, shares @ np.kron(np.eye(4), np.full(6, 1 / 6)))
    metadata = like.metadata.assign(w=1 + np.arange(300) % 3)
    corpus = tb.Corpus(counts, like.documents, like.terms, metadata)
    return corpus, np.polyfit(treated, shares[:, 0], 1)[0]


@pytest.mark.parametrize("sampler", [tb.fit_variational, tb.fit_gibbs])
def test_a_samplers_default_does_not_shrink_an_effect(short, sampler):
    corpus, truth = short
    learnt, stated = (
        tb.Regression(FORMULA)(sampler(corpus, 4, draws=1, **priors).mean())["treated"]
        for priors in ({}, {"alpha": 1})
    )
    assert learnt == pytest.approx(truth, rel=0.1) and stated < 0.87 * truth


def test_a_sweeps_default_does_not_shrink_an_effect(short):
    (row,) = tb.sweep(short[0], FORMULA, topics=4, draws=2, fits=1, workers=1).itertuples()
    assert row.estimate == pytest.approx(short[1], rel=0.12)
    assert (row.alpha, row.eta) == ("learn", "learn") and row.held_out > -np.log(24) + 0.5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("gibbs", "learn", "learn")),
        ({"alpha": "learn"}, ("gibbs", "learn", "learn")),
        ({"eta": 0.5}, ("gibbs", "learn", 0.5)),
        ({"alpha": 1}, ("variational", 1, 0.1)),
        ({"alpha": 2, "eta": "learn"}, ("variational", 2, "learn")),
        ({"online_steps": 1}, ("variational", 1, 0.1)),
    ],
)
def test_what_is_not_stated_follows_from_what_is(options, expected):
    plan = FitPlan(small_corpus(), 3, options=options)
    assert (plan.sampler, plan.arguments["alpha"], plan.arguments["eta"]) == expected


@pytest.mark.parametrize("sampler", [tb.fit_variational, tb.fit_gibbs])
def test_a_stated_alpha_keeps_its_eta_and_a_random_start(sampler):
    alone, spelt, anchored = (
        sampler(small_corpus(), 3, alpha=1, draws=1, **more).mean().topics
        for more in ({}, {"eta": 0.1, "start": "random"}, {"start": "anchors"})
    )
    assert np.array_equal(alone, spelt) and not np.array_equal(alone, anchored)


@pytest.mark.parametrize(
    "auditing", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["said", "followed"]
)
def test_a_pinned_verdict_gives_the_audit_command(short, tmp_path, monkeypatch, capsys, auditing):
    write_inputs(tmp_path, short[0])
    monkeypatch.chdir(tmp_path)
    question = '--regress "share(oil) ~ x + treated" --weights w --name oil=w0,w1 --focus treated'
    out = tmp_path / "my run"
    assert main([*shlex.split(f"{RUN} {question}"), "--out", str(out)]) == 0
    result, printed = tb.read_run(out), capsys.readouterr().out
    said = str(result.verdicts[0])
    assert "The learnt priors pin the range, so the sign is settled for these fits only." in said
    assert f"`topicbounds audit --model DIR {question} --out NEW`" in said
    assert "settled for these fits only" in " ".join(printed.split())
    assert str(tmp_path) not in (out / "summary.txt").read_text() + (out / "run.json").read_text()
    command = printed.splitlines()[-1].partition(": topicbounds ")[2]
    assert command == f'audit --model "{out}" {question} --out "{out / "audit"}"'
    if auditing:
        assert main([*shlex.split(command), "--workers", "1"]) == 0
        (row,) = pd.read_csv(out / "audit" / "audit.csv").query("step == 'overall'").itertuples()
        assert (row.item, row.verdict) == ("treated", "holds")


def test_many_pinned_verdicts_give_the_command_once(short):
    posterior = tb.fit_gibbs(short[0], 4, draws=2, burn_in=50)
    text = " ".join(repr(tb.bounds(posterior, "shares ~ treated", workers=1)).split())
    assert "a sign is settled for these fits only" in text
    assert text.count('topicbounds audit COUNTS --model DIR --regress "shares ~ treated"') == 1


def test_a_range_that_is_not_pinned_has_no_such_verdict():
    model = small_posterior().mean()
    named = tb.Factorization(
        model.shares, model.topics, metadata=pd.DataFrame({"s": model.shares[:, 0]})
    )
    (verdict,) = tb.bounds(named, "share(0) ~ s", workers=1).verdicts
    assert verdict.finding in ("proved", "no change found")
    assert "settled" not in str(verdict) and "audit" not in str(verdict)


@pytest.mark.parametrize("flag", ["--draws", "--fits"])
@pytest.mark.parametrize("command", ["fit", "run"])
def test_a_huge_count_is_refused_before_anything_is_written(tmp_path, capsys, command, flag):
    words = [command, write_inputs(tmp_path)[0], "--topics", "2", flag, str(10**9)]
    assert main([*words, "--out", str(tmp_path / "out")]) == 2
    assert "at most 1,000" in capsys.readouterr().err.lower() and not (tmp_path / "out").exists()


def test_a_huge_count_of_draws_from_a_stored_fit_is_refused(tmp_path, capsys):
    inputs, fit = write_inputs(tmp_path), str(tmp_path / "fit")
    options = ["--topics", "2", "--alpha", "1", "--fits", "1", "--draws", "2"]
    assert main(["run", *inputs, *options, "--out", fit]) == 0
    command = ["run", "--model", fit, *inputs[3:], "--out", str(tmp_path / "out")]
    assert main([*command, "--draws", str(10**9)]) == 2
    assert "at most 1,000,000 draws" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sampler", "many"), [(tb.fit_variational, "fits"), (tb.fit_gibbs, "chains")]
)
def test_fits_within_the_limit_must_still_fit_in_memory(sampler, many):
    corpus = tb.Corpus(np.ones((1000, 1000), dtype=int))
    with pytest.raises(tb.InputError, match="GB of memory"):
        sampler(corpus, 1000, draws=10**6, **{many: 10**6})
