"""Models as R, pandas, gensim and MALLET export them: each gives the same model, or its cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from topicbounds import Corpus, InputError, read_counts, read_model
from topicbounds.readers.models.alignment import align

TERMS = ["tax", "war", "rain", "2001"]
TOPICS = pd.DataFrame(
    [[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.3, 0], [0, 0.2, 0.3, 0.5]], [1, 2, 3], TERMS
)
SHARES = pd.DataFrame(
    [[0.5, 0.5, 0], [0.2, 0.1, 0.7], [0, 0.4, 0.6], [1, 0, 0]], list("abcd"), [1, 2, 3]
)
NAMED = SHARES.add_prefix("Topic")
THETA = SHARES.add_prefix("V").set_axis([1, 2, 3, 4])  # as R writes a matrix without names
BETA = TOPICS.stack().rename_axis(["topic", "term"]).rename("beta").reset_index()
GAMMA = SHARES.stack().rename_axis(["document", "topic"]).rename("gamma").reset_index()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, table):
    """A DataFrame is written with its index, as both R and pandas do by default."""
    Path(name).write_text(table if isinstance(table, str) else table.to_csv(), "utf-8")
    return name


def read(topics=TOPICS, shares=SHARES, metadata=None, **options):
    metadata = None if metadata is None else saved("meta.csv", metadata)
    paths = saved("topics.csv", topics), saved("shares.csv", shares)
    return read_model(paths[0], shares=paths[1], metadata=metadata, **options)


def assert_same(model):
    product = pd.DataFrame(model.shares @ model.topics, columns=model.terms)
    np.testing.assert_allclose(product[TERMS], SHARES @ TOPICS, atol=1e-15)


def bare(table):
    return table.to_csv(index=False)


LAYOUTS = {
    "pandas, columns out of order": (
        TOPICS.reset_index(drop=True),
        SHARES.set_axis([0, 1, 2], axis=1)[[1, 0, 2]],
        "numbers in their labels",
    ),
    "sorted tidy topics": (BETA.sort_values("beta"), THETA, "numbers in their labels"),
    "sorted as text": (TOPICS, NAMED.iloc[:, [2, 0, 1]], "numbers in their labels"),
    "a header of numbers and no ids": (TOPICS, bare(SHARES[[2, 1, 3]]), "own order|labels"),
    "topics without labels": (bare(TOPICS), NAMED, "by position"),
    "make.dt": (TOPICS, bare(NAMED.assign(docnum=[1, 2, 3, 4], x=[0.5, None, 1, 2])), "'x'"),
    "make.dt with row names": (TOPICS, THETA.assign(docnum=[1, 2, 3, 4]), "'docnum'"),
    "the dominant topic": (TOPICS, NAMED.assign(topic=[1, 3, 3, 1], p=0.5), "'topic', 'p'"),
    "blanks for zeros": (TOPICS, SHARES.replace(0, np.nan), "read as 0"),
    "tidy, with labels": (BETA, GAMMA.assign(label="a label"), "not 'label'"),
    "other tidy names": (BETA.set_axis(["Topic", "word", "pr"], axis=1), GAMMA, None),
    "word weights as CSV": (
        BETA.assign(topic=BETA["topic"] - 1, beta=9 * BETA["beta"] + 1e-20).to_csv(
            header=False, index=False
        ),
        SHARES,
        None,
    ),
    "terms called beta and value": (
        TOPICS.assign(beta=0, value=0).rename_axis("topic"),
        SHARES,
        None,
    ),
}


@pytest.mark.parametrize(("topics", "shares", "note"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(topics, shares, note):
    model = read(topics, shares)
    assert_same(model)
    assert pd.Series([" ".join(model.notes)]).str.contains(note or "^$").all()


def test_share_0_is_the_topic_called_0():
    model = read(*LAYOUTS["pandas, columns out of order"][:2])
    np.testing.assert_allclose(model.shares, SHARES)


@pytest.mark.parametrize(
    ("topics", "shares", "message"),
    [
        ("0\t0.4\ttax war\n1\t0.1\twar rain\n2\t0.2\train tax\n", SHARES, "only each topic's top"),
        ('"","Topic 1","Topic 2"\n"1","tax","war"\n"2","war","rain"\n', SHARES, "top words"),
        (TOPICS, SHARES.set_axis(list("xyz"), axis=1).assign(n=5), "4 columns of numbers for 3"),
        (TOPICS, SHARES[[1, 2]], "3 topics, but shares for 2"),
        (TOPICS, SHARES.to_csv(header=False), "looks like data"),
        (TOPICS, SHARES.replace(0.2, np.nan), r"sums to 0\.8.*truncated"),
        (TOPICS, SHARES.replace(1, np.nan), "all zeros or blanks"),
    ],
)
def test_refusals_name_the_cause(topics, shares, message):
    with pytest.raises(InputError, match=message):
        read(topics, shares)


def test_rounding_is_not_called_truncation():
    shares = pd.DataFrame(np.full((2, 7), 1 / 7).round(2), list("ab"))
    with pytest.raises(
        InputError, match=r"Rounding to 2 decimals can do that: export more dec\w+\.$"
    ):
        read(pd.DataFrame(np.eye(7)).add_prefix("w"), shares)


@pytest.mark.parametrize("first", [0, 1], ids=["pandas", "R"])
def test_row_numbers_are_not_ids(first):
    theta = THETA.set_axis(range(first, first + 4))
    people = pd.DataFrame({"name": list("abcde"), "x": range(5)}, range(first, first + 5))
    model = read(shares=theta, metadata=people.drop(2), id_column="name")
    assert model.documents == tuple(people.drop(2)["name"])
    assert "by position" in model.notes[-1]
    with pytest.raises(InputError, match="4 documents but 5 metadata rows"):
        read(shares=theta, metadata=people)
    numbered = pd.DataFrame({"id": theta.index, "x": range(4)})[::-1]
    assert read(shares=theta, metadata=bare(numbered)).metadata["x"].tolist() == [0, 1, 2, 3]
    _, model = align(Corpus(np.ones((4, 4)), list("wxyz"), TERMS), read(shares=theta))
    assert model.documents == tuple("wxyz")


def test_row_numbers_that_could_mean_two_things_are_refused():
    with pytest.raises(InputError, match="out of order"):
        read(shares=THETA, metadata=pd.DataFrame({"x": [7.5] * 4}, [2, 1, 4, 3]))
    gamma = GAMMA.assign(document=np.arange(12) // 3 + 1)
    with pytest.raises(InputError, match="only row numbers"):
        read(shares=gamma, metadata=pd.DataFrame({"x": [7.5] * 5}, range(1, 6)))
    counts = read_counts(np.ones((4, 4)), metadata=pd.DataFrame({"name": list("dcba")}))
    with pytest.raises(InputError, match="another order"):
        align(counts, read())


def test_ids_that_are_the_counts_row_numbers_win_over_position():
    counts = read_counts(saved("counts.csv", pd.DataFrame(1, [1, 2, 3, 4], TERMS)))
    assert_same(align(counts, read(shares=THETA[::-1].rename_axis("document")))[1])


@pytest.mark.parametrize(
    "text",
    [
        "12\n3\t2001\t4\n2\train\t3\n0\ttax\t2\n1\twar\t1\n",
        "4\n2001 3\nrain 2\ntax 0\nwar 1\n",
        "2001 4\nrain 3 \ntax 1\nwar 2\n",
        '"x"\n"1" "tax"\n"2" "war"\n"3" "rain"\n"4" "2001"\n',
        "4\ntax\nwar\nrain\n2001\n",
        "tax 90\nwar 40\nrain 40\n2001 7\n",
    ],
    ids=["gensim", "GibbsLDA++", "from 1", "write.table", "a count first", "frequencies"],
)
def test_a_vocabulary_is_read_by_its_own_numbers(text):
    numbered = TOPICS.set_axis(["V1", "V2", "V3", "V4"], axis=1).iloc[:, [3, 0, 2, 1]]
    assert_same(read(numbered, vocabulary=saved("terms.txt", text)))


def test_a_vocabulary_is_used_or_refused():
    assert_same(read(vocabulary=sorted(TERMS)))
    with pytest.raises(InputError, match="names its own terms"):
        read(vocabulary=list("wxyz"))
    by_number = dict(reversed(list(enumerate(TERMS))))
    assert read_counts(np.ones((2, 4)), vocabulary=by_number).terms == tuple(TERMS)
    with pytest.raises(InputError, match="which column"):
        read_counts(np.ones((2, 4)), vocabulary=set(TERMS))


def state(*sources):
    """Two documents; the second has one word."""
    first, second = sources or ("NA", "NA")
    return saved(
        "state.txt",
        "#doc source pos typeindex type topic\n#alpha : 1.0 3.0 \n#beta : 0.5\n"
        f"0 {first} 0 0 tax 0\n0 {first} 1 1 war 1\n1 {second} 0 0 tax 1\n",
    )


@pytest.mark.parametrize("start", ["/texts/", "texts/", "C:\\My texts\\"])
def test_mallet_s_paths_join_to_file_names(start):
    metadata = pd.DataFrame({"file": ["b.txt", "a.txt"], "x": [2, 1]})
    fit = read_model(state(f"{start}a.txt", f"{start}b.txt"), metadata=metadata)
    assert fit.metadata["x"].tolist() == [1, 2]


def test_mallet_s_one_word_and_empty_last_documents():
    rows = "0\ta\t0.33333\t0.66667\n1\tb\t0.33333\t0.66667\n2\tc\t0.25\t0.75\n"
    fit = read_model(state(), shares=saved("doc-topics.txt", rows))
    assert (fit.documents, fit.labels.dropped) == (("a", "b"), ("c",))
    np.testing.assert_allclose(fit.own_fit.shares[1], [0.2, 0.8])
    assert "one-word" in fit.notes[-1]
    with pytest.raises(InputError, match="empty last documents"):
        read_model(state(), metadata=pd.DataFrame({"x": [1, 2, 3]}))


def test_an_r_workspace_with_a_name_in_another_code_page():
    fit = {
        "beta": {"logbeta": [np.log(TOPICS.to_numpy() + 1e-300)]},
        "vocab": np.array(TERMS),
        "theta": SHARES.to_numpy(),
    }
    rdata.write_rda("all.RData", {"other": {"cafX": 1}, "fit": fit}, compression=None)
    data = Path("all.RData").read_bytes()
    Path("all.RData").write_bytes(data.replace(b"cafX", b"caf\xe9"))
    assert_same(read_model("all.RData"))
    Path("all.RData").write_bytes(data[:-40])
    with pytest.raises(InputError, match=r'saveRDS\(fit\[c\("theta", "beta", "vocab"\)\]'):
        read_model("all.RData")


@pytest.mark.parametrize("start", ["file:/home/ann/", "C:\\Users\\ann\\"])
def test_mallet_s_ids_keep_no_path_of_the_machine(start):
    assert read_model(state(f"{start}a.txt", f"{start}b.txt")).documents == ("a", "b")
    assert read_model(state(f"{start}1/a", f"{start}2/a")).documents == ("1/a", "2/a")
