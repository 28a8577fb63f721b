"""The default search against the widest ranges known. ``records.py`` says how those were found."""

import numpy as np
import pytest

import topicbounds as tb
from tests.identified_set.search.records import CASES, RECORDS, Case
from tests.identified_set.search.test_direct import assert_is_witness


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (CASES[x][0] > 10)) for x in CASES]
)
def test_finds_99_percent_of_the_widest_range_known(name):
    case = Case(name)
    with np.load(RECORDS) as records:
        mixings = records[name]
    assert all(map(case.is_feasible, mixings))  # so each recorded end is attained
    lower, upper = map(case.value, mixings)
    result = tb.bounds(case.model, case.formula)
    row = result.tidy().iloc[0]
    assert row["upper"] - row["lower"] >= 0.99 * (upper - lower) > 0
    # Passing a record would mean that it is none, or that a witness is false.
    assert lower - 1e-3 * (upper - lower) < row["lower"] < row["upper"]
    assert row["upper"] < upper + 1e-3 * (upper - lower)
    for end in ("lower", "upper"):
        assert_is_witness(result.witness("coefficient", "x", end), case.model)
