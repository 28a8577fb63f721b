import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, write_inputs
from topicbounds.cli.main import main


def separable_corpus():
    rng, like = np.random.default_rng(0), small_corpus(documents=80, terms=18)
    topics = np.hstack([0.15 * np.eye(3), 0.85 * rng.dirichlet(np.full(15, 5.0), 3)])
    counts = rng.multinomial(3000, rng.dirichlet([8] * 3, 80) @ topics)
    return tb.Corpus(counts, like.documents, like.terms, like.metadata)


def run(tmp_path, corpus, *options):
    out = tmp_path / "run"
    words = ["anchored", *write_inputs(tmp_path, corpus), "--topics=3", "--draws=2", "--fits=2"]
    assert main([*words, "--out", str(out), *options]) == 0
    assert main(["verify", str(out)]) == 0
    return pd.read_csv(out / "anchored.csv").iloc[0]


def test_true_anchors_narrow_the_range(tmp_path):
    corpus = separable_corpus()
    row = run(tmp_path, corpus, "--alpha=1")
    assert row["anchors_hold"] == 1 and row["lower_where_held"] == row["lower"]
    width, slack = row["upper"] - row["lower"], 1e-4
    assert (
        row["lower"] - slack < row["anchored_lower"] < row["anchored_upper"] < row["upper"] + slack
    )
    assert row["anchored_upper"] - row["anchored_lower"] < 0.9 * width
    point = tb.Regression(FORMULA)(tb.fit_anchors(corpus, 3).model)["treated"]
    assert row["anchor_bayes"] == pytest.approx(point)


def test_false_anchors_are_said_to_be_contradicted(tmp_path, capsys):
    row = run(tmp_path, separable_corpus(), "--anchors", "w5,w6,w7", "--alpha=1")
    assert row["anchors_hold"] == 0 and np.isnan(row["anchored_lower"])
    assert "the fit contradicts them" in capsys.readouterr().out


def test_a_stated_prior_that_the_counts_reject_is_warned_of_as_in_a_run(tmp_path, capsys):
    run(tmp_path, separable_corpus(), "--alpha=0.05")
    assert "The counts reject the stated prior" in capsys.readouterr().err
