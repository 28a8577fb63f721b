import os
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rdata

from topicbounds import Corpus, Factorization, InputError, read_model
from topicbounds.readers.models.alignment import align

SHARES = pd.DataFrame([[0.25, 0.75], [1, 0], [0.5, 0.5]], list("abc"), ["t1", "t2"])
TOPICS = pd.DataFrame([[0.1, 0.2, 0.3, 0.4], [0.5, 0.25, 0.125, 0.125]], ["t1", "t2"], list("wxyz"))


def assert_same(model, named=True):
    np.testing.assert_allclose(model.shares, SHARES)
    np.testing.assert_allclose(model.topics, TOPICS)
    assert model.terms == tuple("wxyz")
    assert model.documents == tuple("abc" if named else "012")


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"index": False}])
def test_two_tables(tmp_path, options):
    SHARES.to_csv(tmp_path / "shares.csv", **options)
    TOPICS.to_csv(tmp_path / "topics.csv", **options)
    model = read_model(tmp_path / "topics.csv", shares=tmp_path / "shares.csv")
    assert_same(model, named="index" not in options)


def test_topics_in_columns_in_another_order_or_long(tmp_path):
    SHARES.to_csv(tmp_path / "shares.csv")
    long = TOPICS.stack().rename_axis(["topic", "term"]).rename("beta")
    for table in (TOPICS.iloc[::-1].T, long):
        table.to_csv(tmp_path / "topics.csv")
        assert_same(read_model(tmp_path / "topics.csv", shares=tmp_path / "shares.csv"))
    with pytest.raises(InputError, match="shares too"):
        read_model(tmp_path / "topics.csv")


def test_names_in_any_column_and_remarks_beside_the_shares(tmp_path):
    SHARES.rename_axis("name").assign(remark="checked").to_csv(tmp_path / "shares.csv")
    TOPICS.assign(topic=TOPICS.index)[::-1].to_csv(tmp_path / "topics.csv", index=False)
    model = read_model(tmp_path / "topics.csv", shares=tmp_path / "shares.csv")
    assert_same(model)
    assert "'remark'" in model.notes[0]


def test_two_numpy_files(tmp_path):
    np.save(tmp_path / "shares.npy", SHARES)
    np.save(tmp_path / "topics.npy", TOPICS)
    model = read_model(
        tmp_path / "topics.npy", shares=tmp_path / "shares.npy", vocabulary=[*"wxyz"]
    )
    assert_same(model, named=False)


def test_a_model_file_without_names(tmp_path):
    np.savez(tmp_path / "m.npz", shares=SHARES, topics=TOPICS, other=np.array([{}]))
    metadata = pd.DataFrame({"title": list("abc")})
    assert_same(
        read_model(
            tmp_path / "m.npz", vocabulary=list("wxyz"), metadata=metadata, id_column="title"
        )
    )


def test_nothing_is_unpickled(tmp_path):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(SHARES))
    with pytest.raises(InputError, match="import_model"):
        read_model(tmp_path / "m.pkl")
    np.savez(tmp_path / "m.npz", shares=SHARES, topics=TOPICS, terms=np.array(list("wxyz"), object))
    with pytest.raises(InputError, match="dtype=str"):
        read_model(tmp_path / "m.npz")


@pytest.mark.parametrize("name", ["fit.rds", "fit.RData"])
def test_the_layout_of_an_stm_fit(tmp_path, name):
    def save(aspects):
        logarithms = [np.log(TOPICS.to_numpy())] * aspects
        fit = {
            "beta": {"logbeta": logarithms},
            "vocab": np.array(list("wxyz")),
            "theta": SHARES.to_numpy(),
        }
        if name.endswith("rds"):
            rdata.write_rds(tmp_path / name, fit)
        else:
            rdata.write_rda(tmp_path / name, {"other": 1, "fit": fit})
        return tmp_path / name

    assert_same(read_model(save(1)), named=False)
    with pytest.raises(InputError, match="content covariates"):
        read_model(save(2))


@pytest.fixture(scope="module")
def mallet(tmp_path_factory):
    """One real fit, whose second and last documents are empty, saved in every layout."""
    if not (program := shutil.which(os.environ.get("MALLET", "mallet"))):
        pytest.skip("needs mallet on PATH, or its path in the environment variable MALLET")
    folder = tmp_path_factory.mktemp("mallet")
    texts = ["prices rise rate rate", "", "jobs wages jobs", "rate cut prices", ""]
    (folder / "in.txt").write_text("".join(f"d{n}\tx\t{text}\n" for n, text in enumerate(texts)))
    train = "train-topics --input in.bin --num-topics 3 --num-iterations 20 --random-seed 1"
    for words in (
        "import-file --input in.txt --output in.bin --keep-sequence",
        f"{train} --output-state state.gz --output-doc-topics dense "
        "--topic-word-weights-file words",
        f"{train} --output-doc-topics pairs --doc-topics-threshold 0.000001",
        f"{train} --output-doc-topics top --doc-topics-threshold 0.000001 --doc-topics-max 1",
    ):
        subprocess.run([program, *words.split()], cwd=folder, check=True, capture_output=True)
    return folder


def test_mallet_state_and_both_doc_topics_layouts_agree(mallet):
    own = np.loadtxt(mallet / "dense", usecols=(2, 3, 4))[[0, 2, 3]]
    alone = read_model(mallet / "state.gz")
    assert alone.documents == ("0", "2", "3")
    np.testing.assert_allclose(alone.mean().shares, own)
    for layout in ("dense", "pairs"):
        fit = read_model(mallet / "state.gz", shares=mallet / layout)
        assert (fit.documents, fit.labels.dropped) == (("d0", "d2", "d3"), ("d1", "d4"))
        np.testing.assert_allclose(fit.own_fit.shares, own, atol=1e-15)
        from_weights = read_model(mallet / "words", shares=mallet / layout)
        assert from_weights.terms == fit.terms
        np.testing.assert_allclose(from_weights.topics, fit.own_fit.topics)


def test_mallet_files_that_are_cut_short(mallet, tmp_path):
    with pytest.raises(InputError, match=r"truncated|other documents or topics"):
        read_model(mallet / "state.gz", shares=mallet / "top")
    (tmp_path / "cut.gz").write_bytes((mallet / "state.gz").read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated"):
        read_model(tmp_path / "cut.gz")


def test_a_state_whose_sources_hold_spaces(tmp_path):
    (tmp_path / "state").write_text(
        "#doc source pos typeindex type topic\n#alpha : 1.0 3.0 \n#beta : 0.5\n"
        "0 /my texts/a b.txt 0 0 rate 1\n0 /my texts/a b.txt 1 1 job 1\n"
        "1 /my texts/c.txt 0 0 rate 0\n"
    )
    fit = read_model(tmp_path / "state")
    assert (fit.documents, fit.terms) == (("a b", "c"), ("rate", "job"))
    assert fit.fits[0].share_parameters.tolist() == [[1, 5], [2, 3]]
    assert fit.fits[0].topic_parameters.tolist() == [[1.5, 0.5], [1.5, 1.5]]


def saved(tmp_path, **names):
    np.savez(tmp_path / "m.npz", shares=SHARES, topics=TOPICS, **names)
    return read_model(tmp_path / "m.npz")


def test_alignment_by_name(tmp_path):
    model = saved(tmp_path, documents=list("abc"), terms=list("wxyz"))
    corpus, model = align(
        Corpus([[1, 2, 3, 4], [0] * 4, [0, 0, 0, 1]], list("cba"), list("zyxw")), model
    )
    assert model.labels is corpus.labels
    assert (model.documents, model.terms) == (("c", "a"), tuple("wxyz"))
    assert corpus.counts.toarray().tolist() == [[4, 3, 2, 1], [1, 0, 0, 0]]
    assert model.shares.tolist() == [[0.5, 0.5], [0.25, 0.75]]


def test_alignment_by_position_skips_the_empty_document(tmp_path):
    _, model = align(Corpus([[1] * 4, [0] * 4, [2] * 4], [1, 2, 3], list("wxyz")), saved(tmp_path))
    assert (model.documents, model.terms) == (("1", "3"), tuple("wxyz"))
    assert model.shares.tolist() == [[0.25, 0.75], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("documents", "terms", "message"),
    [("abd", "wxyz", "counts: 'd'.*model: 'c'"), ("abc", "vxyz", "counts: 'v'.*model: 'w'")],
)
def test_other_documents_or_terms_are_refused(tmp_path, documents, terms, message):
    model = saved(tmp_path, documents=list("abc"), terms=list("wxyz"))
    with pytest.raises(InputError, match=message):
        align(Corpus(np.ones((3, 4)), list(documents), list(terms)), model)


def test_a_path_from_the_home_folder_finds_the_model_and_its_labels(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Factorization(SHARES, TOPICS).save(tmp_path / "model.npz")
    (tmp_path / "model.labels.csv").write_text("topic,label\n1,oil\n")
    assert read_model("~/model.npz").labels.topic_names == {1: "oil"}
    assert_same(read_model("~"))
