"""What the flags of the papers' commands do, each judged from the folder that is written."""

import math
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import topicbounds as tb
from tests.cli.test_anchored import separable_corpus
from tests.identified_set.certificates.test_runs import pure_fit
from tests.workflows.examples import small_corpus, write_inputs
from topicbounds.cli.main import main

COUNTS = "counts.csv --metadata metadata.csv"
QUESTION = f"{COUNTS} --regress 'herfindahl ~ x'"
QUICK = "--topics 2 --alpha 1 --fits 1 --draws 2"
COMMANDS = {
    "run": QUICK,
    "sweep": QUICK,
    "anchored": QUICK,
    "profile": "--topics 2 --restarts 1 --loss 0.5",
}


@pytest.fixture(autouse=True)
def metadata(tmp_path, monkeypatch):
    """Of a panel of 8 firms over 5 years."""
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path, small_corpus(topics=2, terms=12))
    table = pd.read_csv("metadata.csv")
    table = table.assign(firm=table.index // 5, year=table.index % 5, w=1 + table.index % 7)
    table.to_csv("metadata.csv", index=False)
    return table


def folder(command, out="out"):
    assert main([*shlex.split(command), "--workers", "1", "--out", out]) == 0
    return out


def ran(command, out="out"):
    return tb.read_run(folder(command, out))


def by_weights(data):
    return smf.wls("h ~ x", data, weights=data["w"])


def by_firm(data):
    return smf.ols("h ~ x", data.groupby("firm")[["h", "x"]].mean())


def lagged(data):
    return smf.ols("h ~ x", data.assign(x=data.groupby("firm")["x"].shift()).dropna())


@pytest.mark.parametrize(
    "command", ["run", *(pytest.param(x, marks=pytest.mark.slow) for x in list(COMMANDS)[1:])]
)
@pytest.mark.parametrize(
    ("regressor", "flags", "oracle"),
    [
        ("x", "--weights w", by_weights),
        ("x", "--aggregate firm", by_firm),
        ("lag(x)", "--time year --unit firm", lagged),
    ],
)
def test_a_regressions_flags_change_what_is_bounded(
    tmp_path, metadata, command, regressor, flags, oracle
):
    folder(f"{command} {COUNTS} --regress 'herfindahl ~ {regressor}' {flags} {COMMANDS[command]}")
    result = tb.read_run(next(tmp_path.glob("out/comparisons/*")) if command == "sweep" else "out")
    shares = result.witness("coefficient", regressor, "upper", draw=0).shares
    expected = oracle(metadata.assign(h=(shares**2).sum(axis=1))).fit().params["x"]
    found = result.by_draw("coefficient", regressor)["value" if command == "profile" else "upper"]
    assert found[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("command", ["run", "sweep", "anchored"])
def test_a_large_eta_flattens_the_topics(tmp_path, command):
    folder(f"{command} {QUESTION} {QUICK} --eta 1e6")
    model = tb.read_model(next(tmp_path.glob("out/comparisons/*")) if command == "sweep" else "out")
    np.testing.assert_allclose(model.mean().topics, 1 / 12, rtol=0.01)


def test_the_tolerance_and_the_limit_end_a_fit():
    loose, tight, cut = (
        tb.read_model(folder(f"run {QUESTION} {QUICK} {flag}", f"out{at}")).diagnostics
        for at, flag in enumerate(["--tolerance 0.1", "--tolerance 1e-12", "--max-iterations 4"])
    )
    assert loose["iterations"] < tight["iterations"] and loose["best_bound"] < tight["best_bound"]
    assert (cut["iterations"], cut["unconverged_fits"]) == (4, 1)


def test_online_steps_take_batches_and_need_no_stated_prior():
    command = f"run {QUESTION} --topics 2 --fits 1 --draws 2 --online-steps 3"
    whole, part = (
        tb.read_model(folder(f"{command} {flag}", f"out{at}"))
        for at, flag in enumerate(["", "--batch-size 5"])
    )
    assert whole.diagnostics["iterations"] == 3 and "3 online steps" in whole.warnings[0]
    options = {"alpha": 1, "eta": 0.1, "fits": 1, "online_steps": 3, "batch_size": 5}
    expected = tb.fit_variational(small_corpus(topics=2, terms=12), 2, **options).mean().topics
    np.testing.assert_allclose(part.mean().topics, expected)
    assert np.abs(whole.mean().topics - expected).max() > 1e-4


def test_a_profile_says_that_it_fits_no_posterior(capsys):
    flags = "--eta 9 --tolerance 0.1 --online-steps 1 --batch-size 2"
    plain = ran(f"profile {QUESTION} {COMMANDS['profile']}", "plain").tidy()
    pd.testing.assert_frame_equal(
        ran(f"profile {QUESTION} {COMMANDS['profile']} {flags}").tidy(), plain
    )
    assert "no effect: --eta, --tolerance, --online-steps, --batch-size." in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["run --method sample", pytest.param("profile --loss 0.5", marks=pytest.mark.slow)]
)
def test_epsilon_and_delta_count_the_restarts_and_iterations_limit_them(command):
    flags = "--topics 2 --epsilon 0.9 --delta 0.3 --restart-iterations 3"
    restarts = ran(f"{command} {QUESTION} {flags}").attempts().query("kind == 'restart'")
    assert len(restarts) == math.ceil(2 / 0.9 * math.log(2 / 0.3))
    assert (restarts["iterations"] <= 3).all() and not restarts["converged"].any()


@pytest.fixture
def model():
    fit = pure_fit()
    fit.save("model.npz")
    fit.metadata.assign(id=fit.documents).to_csv("x.csv", index=False)
    return "--model model.npz --metadata x.csv"


def test_tighten_narrows_the_outer_range_alone(model):
    plain, tight = (
        ran(f"run {model} --regress 'share(oil) ~ x' {flag}", f"out{at}").tidy().iloc[0]
        for at, flag in enumerate(["", "--tighten"])
    )
    assert plain.outer_lower < tight.outer_lower <= tight.lower == plain.lower
    assert plain.upper == tight.upper <= tight.outer_upper < plain.outer_upper


def test_keywords_keep_their_words_in_one_topic(capsys):
    """The two words are most probable in different topics, but only just."""
    topics = [[0.5, 0.2, 0.05, 0.25], [0.1, 0.22, 0.38, 0.3]]
    first = np.linspace(0.2, 0.8, 9)
    tb.Factorization(np.c_[first, 1 - first], topics, terms=list("abcd")).save("two.npz")
    command = "run --model two.npz --statistic 'group_means(herfindahl)' --keywords"
    result = ran(f"{command} b,c")
    for end in ("lower", "upper"):
        witness = result.witness(*result.tidy().loc[0, ["statistic", "item"]], end)
        assert witness.topics[:, 1].argmax() == witness.topics[:, 2].argmax()
    assert main([*shlex.split(command), "a,c", "--out", "apart"]) == 2
    assert "No factorization was found that meets" in capsys.readouterr().err


def test_a_witness_is_of_the_topic_that_is_asked_for(metadata):
    folder(f"run {COUNTS} --regress 'shares ~ x' {QUICK}")
    slopes = []
    for topic in (0, 1):
        command = f"witness out --statistic coefficient --item x --end upper --topic {topic}"
        assert main([*command.split(), "--out", f"{topic}.npz"]) == 0
        shares = np.load(f"{topic}.npz")["shares"]
        slopes.append(np.polyfit(metadata["x"], shares[:, topic], 1)[0])
    ends = [tb.read_run("out").by_draw(f"coefficient[{k}]", "x")["upper"][0] for k in (0, 1)]
    assert slopes == pytest.approx(ends) and slopes[0] * slopes[1] < 0


def test_a_lower_dominance_lets_weak_anchors_hold(tmp_path):
    """Each anchor has 80% of its probability in one topic, and other terms pin the topics."""
    rng, like = np.random.default_rng(0), small_corpus(documents=80, terms=6)
    topics = np.hstack([0.35 * np.eye(3) + 0.05, 0.5 * np.eye(3)])
    counts = rng.multinomial(3000, rng.dirichlet([0.2] * 3, 80) @ topics)
    write_inputs(tmp_path, tb.Corpus(counts, like.documents, like.terms, like.metadata))
    command = f"anchored {QUESTION} --topics 3 --alpha 1 --fits 1 --draws 2 --anchors w0,w1,w2"
    for level, held in (0.7, 1), (0.9, 0):
        out = folder(f"{command} --dominance {level}", f"at{level}")
        assert pd.read_csv(f"{out}/anchored.csv")["anchors_hold"][0] == held


@pytest.mark.parametrize(
    ("flags", "options", "otherwise"),
    [
        ("--method gram", {"method": "gram"}, {}),
        ("--method gram --recovery kl", {"method": "gram", "recovery": "kl"}, {"method": "gram"}),
        ("--steps 0", {"steps": 0}, {}),
        ("--floor 80", {"floor": 80}, {"floor": 1}),
        ("--alpha 500", {"alpha": 500}, {}),
    ],
)
def test_each_option_of_the_anchor_fit_changes_it(tmp_path, flags, options, otherwise):
    whole = separable_corpus()
    thinned = np.random.default_rng(0).binomial(whole.counts.toarray(), [0.02] * 3 + [0.2] * 15)
    corpus = tb.Corpus(thinned, whole.documents, whole.terms, whole.metadata)
    write_inputs(tmp_path, corpus)
    shares = np.load(f"{folder(f'anchors counts.csv --topics 3 {flags}')}/model.npz")["shares"]
    np.testing.assert_allclose(shares, tb.fit_anchors(corpus, 3, **options).model.shares)
    assert np.abs(shares - tb.fit_anchors(corpus, 3, **otherwise).model.shares).max() > 1e-3
