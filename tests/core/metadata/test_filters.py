import pandas as pd
import pytest

from topicbounds import InputError
from topicbounds.core.metadata.expressions import selection


def kept(cells, condition):
    return selection(pd.DataFrame({"x": cells}), condition)[0].tolist()


@pytest.mark.parametrize(
    ("cells", "condition", "blamed"),
    [
        (["03/14/2001", "04/15/2001", "tbc", "05/16/2001"], "x < '2002-01-01'", "tbc"),
        (["1993Q4", "1994Q1", "1994Q22"], "x < '1994Q1'", "1994Q22"),
        (["1,5", "2,5", "soon", "3,5"], "x < 2", "soon"),
    ],
)
def test_the_odd_cell_is_blamed(cells, condition, blamed):
    with pytest.raises(InputError, match=f"holds '{blamed}' for document '2'"):
        kept(cells, condition)


def test_a_filter_merges_no_codes():
    assert kept([2**60, 2**60 + 1], f"x == {2**60}") == [True, False]
    assert kept(["2020.1", "2020.10"], "x == '2020.1'") == [True, False]
    for codes in (["2020.1", "2020.10"], [str(2**60), str(2**60 + 1)]):
        with pytest.raises(InputError, match="in quotes"):
            kept(codes, f"x == {codes[0]}")
