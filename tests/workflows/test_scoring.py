import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import small_corpus
from topicbounds.cli.main import main


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(30, 0.2), 3)
    return tb.Factorization(
        rng.dirichlet(np.ones(3), 200), topics, terms=[f"w{n}" for n in range(30)]
    )


def test_shares_recover_the_truth_whatever_the_order_of_terms(truth):
    rng = np.random.default_rng(1)
    shares = rng.dirichlet(np.ones(3), 20)
    counts = pd.DataFrame(rng.multinomial(20_000, shares @ truth.topics), columns=truth.terms)
    counts = counts.iloc[:, ::-1].assign(novel=500)
    counts.loc[20] = [0] * 30 + [3]
    scored = tb.score_documents(truth, tb.Corpus(counts.set_axis([f"n{n}" for n in range(21)])))
    np.testing.assert_allclose(scored.shares, shares, atol=0.02)
    assert scored.terms == truth.terms and scored.documents[-1] == "n19"
    notes = " ".join(scored.notes)
    assert "'novel'" in notes and "'n20'" in notes and "mean alpha 1" in notes


def test_words_that_show_their_topic_give_the_dirichlet_posterior_mean():
    model = tb.Factorization([[0.5, 0.5]], [[1, 0, 0], [0, 1, 0]], terms=list("abc"))
    scored = tb.score_documents(model, tb.Corpus([[3, 1, 5]], terms=list("abc")), alpha=0.5)
    np.testing.assert_allclose(scored.shares, [[3.5 / 5, 1.5 / 5]], rtol=1e-5)
    assert "'c'" in scored.notes[0]  # no topic can have made it


def test_a_dead_topic_stays_dead():
    topics = [[0.9, 0, 0.1], [0, 1, 0], [1 / 3] * 3]
    model = tb.Factorization([[0.7, 0.3, 0], [0.2, 0.8, 0]], topics, terms=list("abc"))
    scored = tb.score_documents(model, tb.Corpus([[2, 2, 3]], terms=list("abc")), alpha=1)
    np.testing.assert_allclose(scored.shares, [[0.6, 0.3, 0.1]], rtol=1e-5)


def test_a_document_s_shares_depend_on_its_own_words_alone():
    corpus = small_corpus()
    posterior = tb.fit_variational(corpus, 3, fits=1, alpha="learn")
    alone = tb.score_documents(posterior, tb.Corpus(corpus.counts[[7]], terms=corpus.terms))
    together = tb.score_documents(posterior, corpus)
    np.testing.assert_array_equal(alone.shares[0], together.shares[7])
    np.testing.assert_allclose(together.shares, posterior.mean().shares, atol=0.05)


def test_documents_that_share_no_terms_are_refused(truth):
    with pytest.raises(tb.InputError, match="none of the model's terms"):
        tb.score_documents(truth, tb.Corpus([[1, 2]], terms=["x", "y"]))
    with pytest.raises(tb.InputError, match="30 terms and the counts 2"):
        tb.score_documents(truth, tb.Corpus([[1, 2]]))
    with pytest.raises(tb.InputError, match="outside the vocabulary"):
        tb.score_documents(truth, ["oil and gas"])


def test_later_texts_are_counted_as_the_earlier_were(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = [
        "Oil prices rising. " * (1 + n % 4) + "Workers hired. " * (1 + n % 3) for n in range(12)
    ]
    texts += ["Bitcoin! " + "Oil prices. " * 40, "Workers hired, " * 40, "Bitcoin!"]
    table = pd.DataFrame({"id": [f"t{n}" for n in range(15)], "year": range(15), "text": texts})
    table.to_csv("texts.csv", index=False)
    for line in (
        "fit texts.csv --text text --no-stem --bigrams 1 --where 'year < 12' --topics 2 "
        "--alpha 1 --out fit",
        "topics fit --label 0=first",
        "score texts.csv --text text --model fit --where 'year >= 12' --out later",
    ):
        assert main(shlex.split(line)) == 0
    model, later = tb.read_model("fit"), tb.read_model("later")
    assert "oil_prices" in model.terms and "bitcoin" not in model.terms
    assert later.documents == ("t12", "t13") and "'t14'" in capsys.readouterr().err
    assert later.metadata["year"].tolist() == [12, 13]
    np.testing.assert_array_equal(tb.Share("first")(later), later.shares[:, 0])
    assert tb.Share("oil_prices")(later)["t12"] > 0.9 > 0.1 > tb.Share("oil_prices")(later)["t13"]
    assert main(shlex.split("run texts.csv --text text --model later --out run")) == 2
    assert "leave out INPUT" in capsys.readouterr().err
    moved = Path("fit/model.npz").rename("alone.npz")
    again = tb.score_documents(tb.read_model(moved), texts[12:14], alpha=1.0)
    np.testing.assert_allclose(again.shares, later.shares, atol=1e-6)


def test_texts_of_mostly_unknown_words_bring_their_share_and_a_warning(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text("text\noil gas oil\ntax debt tax\noil tax\n")
    Path("new.csv").write_text("text\nviolins play the oil sonata\n")
    assert main(shlex.split("fit old.csv --topics 2 --workers 1 --out fit")) == 0
    assert main(shlex.split("score new.csv --model fit --out new")) == 0
    shown = capsys.readouterr().err
    assert "75.0% of the words" in shown and "Warning: Most words" in shown
    assert main(shlex.split("score old.csv --model fit --out old")) == 0
    assert "Warning" not in capsys.readouterr().err
    assert main(shlex.split("score old.csv --model fit --alpha 1e308 --out huge")) == 2
    assert "alpha must lie between" in capsys.readouterr().err and not Path("huge").exists()
