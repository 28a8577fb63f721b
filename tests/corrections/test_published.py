"""Published fits that have lengths but no counts, on a known truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.decomposition._lda import _dirichlet_expectation_2d

import topicbounds as tb
from topicbounds.cli.main import main


def published(corpus, truth, prior):
    """scikit-learn's shares under the true topics."""
    fit = LatentDirichletAllocation(3, max_iter=0).fit(corpus.counts)
    fit.doc_topic_prior_ = prior
    fit.exp_dirichlet_component_ = np.exp(_dirichlet_expectation_2d(1e7 * truth.topics))
    table = truth.metadata.assign(words=corpus.counts.sum(axis=1))
    return tb.Factorization(
        fit.transform(corpus.counts), truth.topics, terms=truth.terms, metadata=table
    )


@pytest.mark.parametrize(("lengths", "prior"), [((5, 10), 1.0), ((100, 40), 5.0)])
@pytest.mark.slow
def test_the_correction_recovers_what_the_true_shares_give(simulate, lengths, prior):
    corpus, truth = simulate(3000, 0, lengths)
    formulas = ["share(oil0) ~ x", "y ~ share(oil0) + x | firm", "herfindahl ~ x"]
    result = tb.audit(published(corpus, truth, prior), formulas, lengths="words", exact=False)
    for formula, finding in zip(formulas, result.findings, strict=True):
        expected = tb.Regression(formula)(truth).iloc[0]
        assert finding.corrected.lower < expected < finding.corrected.upper
        assert not finding.usual.lower < expected < finding.usual.upper
        assert (finding.verdict, finding.overall.known) == ("cannot tell", False)


@pytest.mark.slow
def test_the_command_reads_tables_and_its_folder_verifies(simulate, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = published(*simulate(300, 0, (12, 8)), 0.5)
    pd.DataFrame(model.topics, columns=model.terms).to_csv("topics.csv", index=False)
    pd.DataFrame(model.shares).add_prefix("topic_").to_csv("shares.csv", index=False)
    model.metadata.to_csv("meta.csv", index=False)
    words = "audit --model topics.csv --shares shares.csv --metadata meta.csv --no-exact --quiet"
    question = ["--regress", "shares ~ x", "--regress", "entropy ~ x", "--out", "a"]
    assert main([*words.split(), *question, "--lengths", "y"]) == 2
    assert "A length is the whole number of words" in capsys.readouterr().err
    assert main([*words.split(), *question, "--lengths", "words"]) == 0
    corrected = pd.read_csv("a/audit.csv").query("step == 'corrected'")["estimate"]
    assert corrected.notna().tolist() == [True, True, True, False]
    assert f"{corrected.iloc[0]:.3f}" in capsys.readouterr().out
    assert not tb.verify("a").problems
    arrays = dict(np.load("a/estimates/yours.npz"))
    np.savez("a/estimates/yours.npz", **arrays | {"estimate": 2 * arrays["estimate"]})
    assert any("is not its topics' own" in each for each in tb.verify("a").problems)


def test_counts_need_no_lengths(simulate):
    with pytest.raises(tb.InputError, match="The counts give the documents' lengths"):
        tb.audit(simulate(100, 0)[0], "shares ~ x", topics=3, lengths="x")
