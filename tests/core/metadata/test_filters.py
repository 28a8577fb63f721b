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
        (["2020-01", "2020-03", "2020/02"], "x < '2020-03'", "2020/02"),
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


def test_a_test_for_missing_values_covers_its_own_part_alone():
    table = pd.DataFrame({"x": [1, 1, None, 1], "y": [3, None, None, 5]})
    met, unknown = selection(table, "(x.notna() & y != 3) and x == x")
    assert met.tolist() == [False, False, False, True] and unknown[1]
    assert selection(table, "x.isna() or y > 3")[0].tolist() == [False, False, True, True]


def test_dates_in_text_are_compared_as_dates():
    table = pd.DataFrame({"x": ["03/14/2001", "04/15/2002"], "y": ["12/25/2000", "01/13/2003"]})
    assert selection(table, "x < y")[0].tolist() == [False, True]
    table = table.assign(y=["2001-03-01", "2002-05-01"], z=["2001-03-01", "2002-05-02"])
    assert selection(table, "y >= z and x > y")[0].tolist() == [True, False]
    assert kept(table["x"], "x.between('2001-03-01', '2001-12-31')") == [True, False]
    with pytest.raises(InputError, match="year first"):
        kept(table["x"], "x.between('03/01/2001', '12/31/2001')")
