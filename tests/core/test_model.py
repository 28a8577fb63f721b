import numpy as np
import pandas as pd
import pytest

from topicbounds import Factorization, InputError, read_model

TOPICS = [[0.5, 0.5, 0.0], [0.2, 0.3, 0.5]]


def test_truncated_shares_are_refused_and_rounding_is_not():
    with pytest.raises(InputError, match=r"sums to 0\.9.*truncated"):
        Factorization([[0.5, 0.5], [0.6, 0.3]], TOPICS)
    assert Factorization([[0.333, 0.666]], TOPICS).shares[0] == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.1])
def test_a_bad_entry_is_placed(value):
    with pytest.raises(InputError, match="row 1, column 2"):
        Factorization([[1, value]], TOPICS)


def test_names_from_frames_survive_a_file_that_is_never_overwritten(tmp_path):
    model = Factorization(
        pd.DataFrame([[1, 0]], ["007"]), pd.DataFrame(TOPICS, columns=list("xyz"))
    )
    model.save(tmp_path / "model.npz")
    again = read_model(tmp_path / "model.npz")
    assert (again.documents, again.terms) == (("007",), ("x", "y", "z"))
    assert again.topics.tolist() == TOPICS
    with pytest.raises(InputError, match="exists already"):
        model.save(tmp_path / "model.npz")
