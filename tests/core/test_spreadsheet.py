import csv

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from topicbounds import read_counts
from topicbounds.core.output import escape, unescape, write_csv


@given(st.text("'=+-@\t1.a"))
def test_escaping_can_be_undone(text):
    assert unescape(escape(text)) == text
    assert not escape(text).startswith(("=", "@", "\t"))


def test_formulas_become_text_and_numbers_keep_every_digit(tmp_path):
    frame = pd.DataFrame({"item": ["=1+1", "-5", "007"], "lower": [-0.1 - 0.2, np.nan, 2.0]})
    write_csv(frame, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1:] == [["'=1+1", "-0.30000000000000004"], ["-5", ""], ["007", "2.0"]]


def test_awkward_names_read_back_unchanged(tmp_path):
    names = ["=1+1", "<b>", "50%_x", "$a$", "'=x", "@me", "null"]
    frame = pd.DataFrame(np.eye(7, dtype=int), columns=names)
    frame.insert(0, "id", names)
    write_csv(frame, tmp_path / "counts.csv")
    corpus = read_counts(tmp_path / "counts.csv")
    assert corpus.documents == corpus.terms == tuple(names)
