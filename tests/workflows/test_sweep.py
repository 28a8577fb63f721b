from unittest import mock

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main
from topicbounds.results.sweeps import _in_words, _overall
from topicbounds.workflows.pipeline import SAMPLERS
from topicbounds.workflows.sweep import HeldOut, plans_for


def test_a_sweep_holds_the_run_of_each_setting(tmp_path):
    corpus, options = small_corpus(), {"alpha": 1, "eta": 0.5, "draws": 2, "fits": 2}
    table = tb.sweep(corpus, FORMULA, topics=[2, 3], **options, out=tmp_path)
    assert table[["topics", "search"]].to_numpy().tolist() == [[2, "exact"], [3, "direct"]]
    alone = tb.bounds(small_posterior(draws=2), FORMULA).tidy().iloc[0]
    assert (table["lower"][1], table["upper"][1]) == (alone["lower"], alone["upper"])
    with pytest.raises(tb.InputError, match="would remove"):
        tb.sweep(corpus, FORMULA, topics=2, **options, out=tmp_path)
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 2


def test_held_out_words_pick_the_true_number_of_topics():
    rng = np.random.default_rng(0)
    corpus, _ = tb.simulate_corpus(rng.dirichlet(np.full(60, 0.2), 3), documents=80, length=100)
    trial = HeldOut(plans_for(corpus, [1, 2, 3, 12], alpha=0.5), seed=0)
    assert (trial.seen + trial.unseen != corpus.counts).nnz == 0
    fit = mock.create_autospec(tb.fit_variational, side_effect=tb.fit_variational)
    with mock.patch.dict(SAMPLERS, variational=fit):
        logliks = np.array([trial.score(at, 1, lambda _: None)["logliks"] for at in range(4)])
    assert [(x.kwargs["corpus"].counts != trial.seen).nnz for x in fit.call_args_list] == [0] * 4
    scores = trial.compare(logliks)
    assert scores["held_out"].argmax() == 2 and scores["held_out_error"][2] == 0
    frequencies, unseen = trial.seen.sum(axis=0) + 0.1, trial.unseen.sum(axis=0)
    one_topic = unseen @ np.log(frequencies / frequencies.sum()) / unseen.sum()
    assert scores["held_out"][0] == pytest.approx(one_topic, rel=1e-5)


@pytest.mark.parametrize(
    ("verdicts", "estimates", "significance", "overall"),
    [
        (["proved", "no change found"], [1, 2], "always", "same sign, always significant"),
        (["one sign", "no change found"], [-1, -2], ["always", "sometimes"], "same sign"),
        (["one sign", "no change found"], [1, -2], "always", "sign changes"),
        (["one sign", "not identified"], [1, 2], "", "not identified"),
        (["one sign", "undefined"], [1, np.nan], "", "uncertain"),
    ],
)
def test_the_overall_verdict_is_the_least_favourable(verdicts, estimates, significance, overall):
    rows = pd.DataFrame({"verdict": verdicts, "estimate": estimates, "significance": significance})
    assert _overall(rows) == overall


def test_settings_are_counted_by_their_own_verdicts():
    rows = pd.DataFrame({"verdict": ["proved", "one sign", "zero"], "estimate": [1, -1, 0]})
    said = _in_words(rows.assign(name="x", significance=""))
    assert said.endswith("the sign is positive at 1, negative at 1 and zero at 1.")
    assert "uncertain" not in _in_words(rows[1:].assign(name="x", significance=""))


@pytest.mark.slow
def test_the_screen_answers_first_and_warns_once(tmp_path, capsys):
    words = ["sweep", *write_inputs(tmp_path), "--regress", "share(0) ~ x", "--errors", "hc1"]
    words += ["--topics", "2,3", "--alpha", "50", "--draws", "1", "--out", str(tmp_path / "s")]
    assert main(words) == 0
    printed, table = capsys.readouterr(), pd.read_csv(tmp_path / "s/sweep.csv")
    assert printed.out.splitlines()[3].startswith("  treated in (1): At every setting, the sign")
    assert "(2) share(0) ~ x" in printed.out
    assert printed.err.count("reject the stated prior") == 1
    slopes = table[table["statistic"].str.startswith("coefficient")]
    assert slopes["significance"].notna().all()
    assert slopes["overall"].notna().tolist() == [True, False] * 2  # topic 0 is not one topic
    model, corpus = (
        tb.read_model(tmp_path / "s/comparisons/topics2-alpha50.0-eta0.1"),
        small_corpus(),
    )
    present, scores = corpus.counts.toarray() > 0, []
    for top in np.argsort(-model.mean().topics)[:, :10]:
        for first, second in zip(*np.triu_indices(10, 1), strict=True):
            a, b = present[:, top[first]], present[:, top[second]]
            both = (a & b).mean()
            scores.append(np.log(both / a.mean() / b.mean()) / -np.log(both) if both < 1 else 0)
    assert table["coherence"][0] == pytest.approx(np.mean(scores))
