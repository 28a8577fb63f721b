import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from topicbounds import Corpus, InputError

COUNTS = np.array([[1, 0, 2], [0, 0, 0], [3, 4, 0]])


@pytest.mark.parametrize("value", [0.7, -1, np.nan, np.inf, 2.0**31, "many", None])
def test_a_bad_count_is_named(value):
    with pytest.raises(InputError, match="term 'y' in document 'b'"):
        Corpus([[1, 2], [3, value]], ["a", "b"], ["x", "y"])


@pytest.mark.parametrize(
    "convert", [np.float32, sparse.coo_matrix, sparse.csc_array, pd.DataFrame, np.ndarray.tolist]
)
def test_any_matrix_and_a_row_of_zeros(convert):
    corpus = Corpus(convert(COUNTS), list("abc"))
    assert corpus.counts.toarray().tolist() == [[1, 0, 2], [3, 4, 0]]
    assert corpus.documents == ("a", "c")
    assert corpus.notes == ("Left out because they have no counted words: 'b'.",)


def test_a_frame_brings_its_names():
    frame = pd.DataFrame(COUNTS, pd.Index(list("abc"), name="title"), list("xyz"))
    for each in (frame, frame.reset_index(), frame.astype(pd.SparseDtype(int, 0))):
        corpus = Corpus(each)
        assert (corpus.documents, corpus.terms) == (("a", "c"), ("x", "y", "z"))


def test_topics_must_fit():
    with pytest.raises(InputError, match="5 topics are too many for 3 documents"):
        Corpus(np.eye(3, 8) + 1).require_room_for(5)


@pytest.mark.parametrize("counts", [[1, 2], [[1, 2], [3]], "counts.csv", np.zeros((2, 2))])
def test_things_that_are_not_counts(counts):
    with pytest.raises(InputError):
        Corpus(counts)


def test_tokens_listed_one_by_one_do_not_overflow():
    tokens = np.ones(400, np.uint8), (np.zeros(400, int), np.zeros(400, int))
    assert Corpus(sparse.coo_array(tokens, (1, 2))).lengths.tolist() == [400]
