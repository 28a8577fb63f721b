from math import inf, nan
from types import SimpleNamespace

import pytest

from topicbounds.results.verdicts import judge


def verdict(method="posterior", loss=inf, **row):
    return judge(SimpleNamespace(statistic="coefficient", item="x", **row), method, loss)


@pytest.mark.parametrize("search", ["direct", "exact", "pooled", "walk"])
def test_exact_witnesses_of_both_signs_are_a_proof(search):
    said = verdict(lower=-1, upper=2, search=search, both_signs=0.75)
    assert said.headline == "The sign is not identified." and "75%" in said.explanation


@pytest.mark.parametrize(
    "row",
    [
        {"search": "restarts", "both_signs": 1.0},
        {"search": "direct", "both_signs": 0.0},
        {"method": "sample", "search": "restarts", "sign_cost": 3.0},
        {"method": "profile", "loss": 10, "search": "profile", "sign_cost": 3.0},
    ],
)
def test_other_evidence_of_both_signs_is_not(row):
    said = verdict(lower=-1, upper=2, **row)
    assert said.finding in ("fragile", "uncertain") and "is not identified" not in str(said)


@pytest.mark.parametrize("search", ["direct", "pooled", "walk", "restarts"])
def test_one_sign_from_a_search_is_no_proof(search):
    said = verdict("fit", lower=1, upper=2, search=search)
    assert said.headline == "No sign change was found." and "no proof" in said.explanation


def test_one_sign_is_claimed_only_for_an_exact_range():
    said = verdict(lower=-2, upper=-1, search="exact", both_signs=0.001, draws=1000)
    assert said.finding == "one sign" and "negative" in said.headline
    assert "within under 1% of the draws" in said.explanation


def test_an_end_near_zero_is_flagged():
    row = {"lower": -0.1, "upper": 2, "search": "direct", "both_signs": 0.6, "upper_error": 0.1}
    assert "Monte Carlo" in verdict(**row, lower_error=0.06).explanation
    assert "Monte Carlo" not in verdict(**row, lower_error=0.04).explanation


def test_a_profile_gives_the_cost_of_a_sign_change_beyond_its_loss():
    row = {"method": "profile", "loss": 10, "lower": 1, "upper": 2, "search": "profile"}
    assert "is 31.5 nats" in verdict(**row, sign_cost=31.5).explanation
    assert "no known cost" in verdict(**row, sign_cost=nan).explanation
