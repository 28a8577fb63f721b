import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topicbounds.core.metadata.parsing import as_number, as_text, date_readings


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_numbers_in_any_national_style(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert as_number(text, marks[1]) == cents / 100


@pytest.mark.parametrize(
    ("text", "value"),
    [("(2.5)", -2.5), ("\u22123", -3), ("$1,200", 1200), ("1e-3", 0.001), (".5", 0.5), ("4-", -4)],
)
def test_decorated_numbers(text, value):
    assert as_number(text) == value


@pytest.mark.parametrize("text", ["", "1,23", "1.2.3", "about 3", "inf", "1_000", "1990-01", "--1"])
def test_not_numbers(text):
    assert as_number(text) is None


@given(st.text("0123456789.,-+e ()$%/:", max_size=12))
def test_no_cell_breaks_the_parsers(text):
    assert all(isinstance(as_number(text, mark), float | None) for mark in ".,")
    assert len(date_readings([text])) <= 2


@given(
    st.dates(dt.date(1940, 1, 1), dt.date(2039, 12, 31)),
    st.sampled_from(["%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d", "%a, %d %b %Y", "%F 00:00:00"]),
)
def test_date_spellings(date, spelling):
    assert date_readings([date.strftime(spelling)]) == [[date.isoformat()]]


def test_the_whole_column_decides_between_day_and_month():
    assert date_readings(["01/02/2024", "13/02/2024"]) == [["2024-02-01", "2024-02-13"]]
    assert date_readings(["01/02/2024"]) == [["2024-02-01"], ["2024-01-02"]]
    assert date_readings(["13/02/2024", "02/13/2024"]) == []


def test_names():
    cells = [7.0, "007", " e\u0301 ", dt.datetime(1990, 1, 2), None, 2**60]
    assert list(map(as_text, cells)) == ["7", "007", "\u00e9", "1990-01-02", "", str(2**60)]


def test_a_power_or_a_footnote_mark_is_no_digit():
    assert [as_number(x) for x in ("10³", "1990¹", "\uff11\uff12")] == [None, None, 12]
