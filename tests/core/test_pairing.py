import numpy as np
import pandas as pd
import pytest

from topicbounds import Factorization, InputError
from topicbounds.core.pairing import find_ids, pair_terms, pair_topics


@pytest.mark.parametrize(
    ("columns", "rows", "pairs"),
    [
        ("1 0 2", "0 1 2", [(1, 0), (0, 1), (2, 2)]),
        ("V1 V2 V3", "2 1 3", [(0, 1), (1, 0), (2, 2)]),
        ("Topic2 Topic3 Topic1", "0 1 2", [(2, 0), (0, 1), (1, 2)]),
        ("T2 T1 T3", None, [(1, 0), (0, 1), (2, 2)]),
        ("t10 t2 t7", "2 7 10", [(1, 0), (2, 1), (0, 2)]),
        ("oil.price jobs trade", "Jobs trade oil_price", [(0, 2), (1, 0), (2, 1)]),
        ("T2 T1 T3", "T1 T2 T3", [(0, 1), (1, 0), (2, 2)]),
    ],
)
def test_topics_pair_by_name_or_number(columns, rows, pairs):
    paired = pair_topics(columns.split(), rows and rows.split(), 3)
    assert list(zip(paired.columns, paired.rows, strict=True)) == pairs


@pytest.mark.parametrize("rows", [None, ["1", "2"], ["first", "second"]])
def test_position_is_used_only_without_labels_to_compare_and_is_noted(rows):
    paired = pair_topics(["oil", "jobs"], rows, 2)
    assert paired.columns == paired.rows == [0, 1]
    assert "by position" in paired.notes[0]


@pytest.mark.parametrize("rows", [["2", "1"], ["jobs", "energy"]])
def test_topics_that_could_pair_two_ways_are_refused(rows):
    with pytest.raises(InputError, match="cannot be paired"):
        pair_topics(["oil", "jobs"], rows, 2)


def test_data_frames_pair_their_topics_too():
    topics = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], ["oil", "jobs"], ["x", "y"])
    shares = pd.DataFrame({"jobs": [0.3, 1], "oil": [0.7, 0]})
    model = Factorization(shares, topics)
    np.testing.assert_allclose(model.shares @ model.topics, shares @ topics)


def test_terms_pair_by_name_then_by_number():
    assert pair_terms(list("abc"), "ac", list("ca")).columns == [2, 0]
    paired = pair_terms(list("abc"), "abc", ["V3", "V1", "V2"])
    assert (paired.columns, paired.names) == ([2, 0, 1], tuple("cab"))
    assert "by position" in paired.notes[0]
    with pytest.raises(InputError, match="terms differ"):
        pair_terms(["000", "b"], ["000", "b"], ["x", "y"])


@pytest.mark.parametrize(
    ("wanted", "ids", "rows"),
    [
        (["2e+05", "7"], ["7", "200000"], [1, 0]),
        (["D:\\talks\\a.txt", "D:\\talks\\b.txt"], ["b.txt", "a.txt"], [1, 0]),
        (["a", "b"], ["talks/b.txt", "talks/a.txt"], [1, 0]),
        (["2019/a", "2019/b"], ["2020/a", "2020/b"], [-1, -1]),
        (["x/a", "y/a"], ["a", "b"], [-1, -1]),
    ],
)
def test_other_spellings_of_ids(wanted, ids, rows):
    assert find_ids(wanted, ids) == rows
