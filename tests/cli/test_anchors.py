import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.cli.main import main

TERMS = ["=wage", "$oil$", "bank", *(f"word{letter}" for letter in "abcdefghijklmnopq")]


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shared = np.random.default_rng(0).dirichlet(np.full(17, 3.0), 3)
    corpus, _ = tb.simulate_corpus(np.hstack([0.2 * np.eye(3), 0.8 * shared]), 200, 80)
    table = pd.DataFrame(corpus.counts.toarray(), [f"d{row}" for row in range(200)], TERMS)
    table.to_csv("counts.csv", index_label="id")
    return table


def anchors(options):
    return main(["anchors", *options.split()])


def test_a_fit_is_printed_written_and_can_be_read_back(counts, capsys, tmp_path):
    counts.iloc[:5, ::-1].assign(novel=1).to_csv("new.csv", index_label="id")
    assert anchors("counts.csv --topics 3 --out fit --check 19 --new new.csv") == 0
    out, err = capsys.readouterr()
    for phrase in ("=wage", "Held-out perplexity: ", "coherence", "3 of 3", "outside the anchors"):
        assert phrase in out
    assert "'novel'" in err
    assert "'novel'" in (tmp_path / "fit/summary.txt").read_text()
    with np.load("fit/model.npz") as saved:
        assert sorted(saved["anchors"]) == sorted(TERMS[:3])
        columns = [TERMS.index(anchor) for anchor in saved["anchors"]]
        assert np.array_equal(saved["topics"][:, columns] > 0, np.eye(3))
        new = pd.read_csv("fit/new_shares.csv", index_col="document")
        assert np.abs(new.to_numpy() - saved["shares"][:5]).max() < 0.05
    assert "'=wage" in set(pd.read_csv("fit/topics.csv")["anchor"])
    assert (tmp_path / "fit/cooccurrence.png").read_bytes().startswith(b"\x89PNG")
    assert anchors("counts.csv --model fit/model.npz --out again") == 0
    first, second = (pd.read_csv(f"{folder}/separability.csv") for folder in ("fit", "again"))
    pd.testing.assert_frame_equal(first, second)


def test_new_texts_are_counted_like_the_first(counts):
    words = ["wages", "oils", "banking", *TERMS[3:]]
    texts = pd.Series([" ".join(np.repeat(words, row)) for row in counts.to_numpy()], counts.index)
    texts.rename("text").to_csv("texts.csv", index_label="id")
    pd.DataFrame({"id": ["n"], "text": ["banks " * 9]}).to_csv("new.csv", index=False)
    options = "--text text --min-documents 5 --anchors bank oil,wage --new new.csv"
    assert anchors(f"texts.csv {options} --out fit") == 0
    assert pd.read_csv("fit/new_shares.csv")["share_0"][0] == pytest.approx(9.1 / 9.3)


def test_a_corpus_too_small_to_hold_out_is_still_fitted(counts, capsys):
    counts[:3].to_csv("few.csv", index_label="id")
    assert anchors("few.csv --topics 3 --out fit") == 0
    out, err = capsys.readouterr()
    assert "No held-out perplexity" in out
    assert "fewer than 10 documents" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("counts.csv --topics 3 --out .", "not an empty folder"),
        ("counts.csv --topics 3 --out counts.csv", "not an empty folder"),
        ("counts.csv --out fit", "--topics"),
        ("counts.csv --topics 0 --out fit", "at least 1"),
        ("counts.csv --topics 3 --check 5 --out fit", "at least 19"),
        ("counts.csv --anchors banks --out fit", "Did you mean 'bank'"),
        ("counts.csv --topics 3 --new absent.csv --out fit", "absent.csv"),
        ("counts.csv --model m.npz --topics 3 --out fit", "--topics does not apply"),
        ("--model m.npz --out fit", "those it was fitted to"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(counts, capsys, tmp_path, options, message):
    assert anchors(options) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["counts.csv"]
