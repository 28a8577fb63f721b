import numpy as np
import pandas as pd
import pytest

from topicbounds import Corpus, InputError, count_texts, read_counts


def joined(documents, ids, **options):
    table = pd.DataFrame({"key": ids, "x": range(len(ids))})
    return Corpus(np.ones((len(documents), 2)), documents, metadata=table, **options)


def test_missing_and_repeated_ids_are_listed_and_extra_ones_noted():
    with pytest.raises(InputError, match="no row for 'b', 'c'"):
        joined(list("abc"), ["a"])
    with pytest.raises(InputError, match="repeat: 'a'"):
        joined(list("ab"), list("aab"))
    corpus = joined(list("ab"), list("zba"))
    assert corpus.metadata["x"].tolist() == [2, 1]
    assert "ignored: 'z'" in corpus.notes[0]


@pytest.mark.parametrize(
    ("documents", "ids"),
    [
        (["007", "012"], [12, 7]),
        (["7", "12"], [12.0, 7.0]),
        (["7", "007"], ["007", "7"]),
        (["1987-08-18", "1988-02-10"], ["10-Feb-88", "18-Aug-87"]),
        (["1987-08-18", "1988-02-10"], [32183, 32007]),
        (["1990-02-01", "1990-04-03"], ["03/04/1990", "01/02/1990"]),
        (["1990-02-01", "1990-04-03"], pd.to_datetime(["1990-04-03", "1990-02-01"])),
    ],
)
def test_ids_spelled_differently(documents, ids):
    assert joined(documents, ids).metadata["x"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("documents", "ids"),
    [(["1990-02-01", "1990-01-02"], ["01/02/1990", "02/01/1990"]), (["7", "007"], ["7", "8"])],
)
def test_doubtful_matches_are_refused(documents, ids):
    with pytest.raises(InputError, match="no row for"):
        joined(documents, ids)


def test_a_shuffled_frame_joins_on_its_column_not_its_old_row_numbers():
    table = pd.DataFrame({"key": [2, 0, 1], "x": [20, 0, 10]}).iloc[[1, 2, 0]]
    assert Corpus(np.ones((3, 2)), [0, 1, 2], metadata=table).metadata["x"].tolist() == [0, 10, 20]


def test_the_id_column_is_suggested():
    table = pd.DataFrame({"x": [1, 1], "title": ["a", "b"]})
    with pytest.raises(InputError, match="column 'title'"):
        Corpus(np.ones((2, 2)), ["a", "b"], metadata=table)
    with pytest.raises(InputError, match="Did you mean 'title'"):
        Corpus(np.ones((2, 2)), ["a", "b"], metadata=table, id_column="titel")


def test_by_position_past_an_empty_document():
    table = pd.DataFrame({"title": list("abc")})
    corpus = Corpus([[1, 1], [0, 0], [1, 2]], metadata=table, id_column="title")
    assert (corpus.documents, corpus.labels.dropped) == (("a", "c"), ("b",))


def test_a_transposed_matrix_is_never_guessed():
    with pytest.raises(InputError, match="columns, transpose"):
        Corpus(np.ones((6, 4)), metadata=pd.DataFrame({"x": range(4)}))


TURNS = pd.DataFrame(
    {
        "meeting": ["1990-02-07", "1990-03-27", "1990-02-07", "1990-02-07"],
        "speaker": list("aaba"),
        "text": ["rates", "jobs", "prices", "wages"],
    }
)
MEETINGS = pd.DataFrame({"meeting": ["27-Mar-90", "7-Feb-90", "15-May-90"], "epu": [2, 1, 3]})


@pytest.mark.parametrize(
    ("options", "epu"),
    [
        ({}, [1, 2, 1, 1]),
        ({"merge": ["meeting", "speaker"]}, [1, 2, 1]),
        ({"merge": ["meeting", "speaker"], "id_column": "meeting"}, [1, 2, 1]),
        ({"split": "lines", "join": "meeting"}, [1, 2, 1, 1]),
    ],
)
def test_speakers_take_their_meeting_s_row(options, epu):
    corpus = count_texts(TURNS, metadata=MEETINGS, **options)
    assert corpus.metadata["epu"].tolist() == epu
    assert corpus.metadata["speaker"].tolist() == list("aaba")[: len(epu)]
    assert "ignored: '15-May-90'" in corpus.notes[-1]


def test_a_join_on_two_columns_agrees_with_pandas():
    rng = np.random.default_rng(0)
    articles = pd.DataFrame({"firm": rng.choice([*"xyz", None], 30), "year": rng.choice(3, 30)})
    accounts = pd.DataFrame({"firm": [*"xyz"] * 3, "year": np.arange(9) // 3, "size": range(9)})
    tables = [articles, accounts.set_index(["firm", "year"])]
    corpus = read_counts(np.ones((30, 2)), metadata=tables, join=["firm", "year"])
    np.testing.assert_array_equal(corpus.metadata["size"], articles.merge(accounts, "left")["size"])
    assert "values are missing" in " ".join(corpus.notes)


@pytest.mark.parametrize(
    ("metadata", "join", "message"),
    [
        (MEETINGS[1:], (), "no row for '1990-03-27'"),
        (MEETINGS.iloc[[0, 1, 1]], (), "repeat: '7-Feb-90'"),
        (MEETINGS, "epu", "The documents have no column 'epu'"),
        (MEETINGS, "meting", "Did you mean 'meeting'"),
        (MEETINGS[["epu", "meeting"]], (), "join on, such as 'meeting'"),
        (None, "meeting", "no table"),
    ],
)
def test_joins_that_cannot_be_made(metadata, join, message):
    with pytest.raises(InputError, match=message):
        count_texts(TURNS, metadata=metadata, join=join)


def test_row_numbers_that_pandas_saved_are_no_ids_in_a_data_frame_either():
    frame = pd.DataFrame({"Unnamed: 0": [0, 1, 2], "id": [2, 0, 1], "x": list("cab")})
    corpus = Corpus([[1], [2], [3]], documents=list("012"), metadata=frame)
    assert list(corpus.metadata["x"]) == list("abc")


def test_an_index_and_a_column_that_pair_differently_are_refused():
    frame = pd.DataFrame({"rank": [1, 2, 0], "a": [1, 2, 3]}).iloc[[2, 0, 1]]
    counts = frame[["a"]]
    for each in (counts, counts - 1):  # the second has an empty document
        with pytest.raises(InputError, match="index, and other rows of its column 'rank'"):
            Corpus(each, metadata=frame)
    assert Corpus(counts, metadata=frame.rename_axis("row")).metadata["a"].tolist() == [3, 1, 2]
    assert Corpus(counts, metadata=frame, id_column="rank").metadata["a"].tolist() == [2, 3, 1]
