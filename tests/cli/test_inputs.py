import argparse

import numpy as np
import pytest

from topicbounds import InputError
from topicbounds.cli.arguments import read_inputs
from topicbounds.cli.flags import add_input_options


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counts.csv").write_text("id,text,job\nthe first of two talks,1,2\nb c d e f,3,0\n")
    (tmp_path / "meta.csv").write_text("id,x\nb c d e f,2\nthe first of two talks,1\n")
    (tmp_path / "texts.csv").write_text(
        "id,review,stars\na,rates are rising now,4\nb,no jobs at all,4\n"
    )
    np.savez("model.npz", shares=np.eye(2), topics=np.eye(2))
    parser = argparse.ArgumentParser()
    add_input_options(parser)
    return lambda words: read_inputs(parser.parse_args(words.split()))


def test_counts_and_texts_are_told_apart(read):
    assert read("counts.csv").corpus.terms == ("text", "job")
    corpus = read("texts.csv").corpus
    assert corpus.terms == ("job", "now", "rate", "rise")
    assert corpus.metadata["stars"].tolist() == [4, 4]
    assert "rates" in read("texts.csv --text review --no-stem").corpus.terms


def test_a_model_takes_the_labels_of_the_counts(read):
    model = read("counts.csv --model model.npz --metadata meta.csv").model
    assert model.terms == ("text", "job")
    assert model.metadata["x"].tolist() == [1, 2]
    assert read("--model model.npz").corpus is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give a file"),
        ("counts.csv --max-terms 5", "--max-terms does not apply to counts"),
        ("texts.csv --transpose", "--transpose does not apply to texts"),
        ("texts.csv --select stars", "COLUMN=VALUE"),
        ("texts.csv --settings meta.csv", "does not hold text settings"),
        ("counts.csv --shares meta.csv", "needs --model"),
        ("counts.csv --format lda", "Did you mean 'ldac'"),
        ("model.npz", "--model"),
        ("texts.csv --model model.npz", "2 terms and the counts 4"),
    ],
)
def test_refusals(read, words, message):
    with pytest.raises(InputError) as refusal:
        read(words)
    assert message in refusal.value.with_flags()


def test_a_numbered_model_follows_the_vocabulary_not_the_counts(read, tmp_path):
    np.savez("numbered.npz", shares=np.eye(2), topics=[[0.9, 0.1], [0.5, 0.5]])
    (tmp_path / "terms.txt").write_text("job\ntext\n")
    inputs = read("counts.csv --model numbered.npz --vocabulary terms.txt")
    assert inputs.model.top_words(1)[0] == ["job"]
    assert inputs.corpus.counts.toarray().tolist() == [[2, 1], [0, 3]]


def test_layout_options(read, tmp_path):
    assert read("counts.csv --transpose").corpus.counts.toarray().tolist() == [[1, 3], [2, 0]]
    (tmp_path / "three.csv").write_text("id,x,y\na,7,2\nb,8,5\n")
    assert read("three.csv").corpus.terms == ("x", "y")
    assert read("three.csv --format long").corpus.terms == ("7", "8")
    (tmp_path / "topics.csv").write_text("topic,x,y\n0,1,0\n1,0,1\n")
    (tmp_path / "shares.csv").write_text("id,0,1\nb,0.25,0.75\na,0.5,0.5\n")
    model = read("three.csv --model topics.csv --shares shares.csv").model
    assert model.shares[:, 0].tolist() == [0.5, 0.25]
