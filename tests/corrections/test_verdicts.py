"""Matching, the choice of refits, the overall interval and the order of the verdicts."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from topicbounds.auditing.equations import Correction
from topicbounds.auditing.matching import match_topics, recurring_topics
from topicbounds.auditing.narrative import explanation
from topicbounds.auditing.refits import held_out_losses
from topicbounds.auditing.verdicts import AtFits, Finding, Span, Step, holm

TOPICS = np.kron(np.eye(6), np.ones(5)) * 0.18 + 0.1 / 30
TOTALS = np.full(30, 100)


def at_fits(*estimates, error=0.1):
    """None stands for a fit that lacks the topic."""
    values = np.array(estimates, dtype=float)
    errors = np.full(len(values), error)
    return AtFits(values, errors, errors / 2, np.where([x is None for x in estimates], 0.2, 0.9))


def finding(refits=(1.0, 1.1, 0.9), nearby=(1.0, 0.8), usual=(0.8, 0.6, 1.0), **changes):
    equation = SimpleNamespace(length=1, topic=None, variance=SimpleNamespace(level=0.95))
    content = {
        "equation": equation,
        "item": "x",
        "label": "",
        "correction": Correction.UNBIASED,
        "critical": 1.959964,
        "freedom": 10**9,
        "rounding": 1e-12,
        "usual": Span(*usual),
        "equivalent": Span(usual[0], usual[0], usual[0]),
        "outer": Span(),
        "widening": Span(0, 0, 0),
        "reference": at_fits(*refits[:1]),
        "refits": at_fits(*refits),
        "nearby": at_fits(*nearby),
    }
    return Finding(**content | changes)


@pytest.mark.parametrize(
    ("changes", "verdict", "step", "phrase"),
    [
        ({}, "holds", None, "positive"),
        ({"equivalent": Span(0.8, -0.1, 1)}, "not identified", None, "both signs"),
        ({"equivalent": Span(0.8, -1e-13, 1)}, "holds", None, "positive"),
        ({"outer": Span(0.8, -1, 2)}, "holds", None, "positive"),
        ({"equivalent": Span(0, -1, 1), "correction": None}, "not identified", None, "counts"),
        ({"correction": None, "refits": ()}, "cannot tell", None, "Supply"),
        ({"correction": Correction.NONE}, "cannot tell", None, "No correction"),
        ({"refits": (1, None, None, 1)}, "cannot tell", None, "2 of the 3 other fits"),
        ({"refits": (1, None, 1)}, "holds", None, "positive"),
        ({"refits": (1, np.nan, 1)}, "cannot tell", None, "noise"),
        ({"usual": (-0.1, -0.3, 0.1)}, "reversed", None, "though the usual estimate is -0.1"),
        ({"refits": (0.1, 1, 1)}, "fragile", Step.CORRECTION, "sign survives"),
        ({"refits": (1, -0.1, 1)}, "fragile", Step.REFITS, "does not survive"),
        ({"widening": Span(0, -0.9, 0)}, "fragile", Step.EXACT_RANGE, "exact range"),
        ({"nearby": (1, -0.1)}, "fragile", Step.NEARBY, "[-0.1, 1]"),
        ({"nearby": (None, None)}, "fragile", Step.NEARBY, "no fit"),
        ({"nearby": (None, 0.01)}, "holds", None, "positive"),
        ({"adjusted_p": 0.06}, "fragile", Step.MULTIPLE_TESTING, "0.06"),
        ({"refits": (0.1, 0), "usual": (0.1, -0.1, 0.3)}, "no clear effect", None, "include zero"),
    ],
)
def test_the_first_verdict_that_applies(changes, verdict, step, phrase):
    found = finding(**changes)
    assert found.verdict == verdict
    assert step in (None, found.undone_by)
    assert phrase in explanation(found)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=6), st.floats(0, 1), st.floats(0, 1))
def test_the_overall_interval_holds_every_fits_and_agrees_with_its_p_value(estimates, down, up):
    found = finding(estimates, widening=Span(0, -down, up))
    _, lower, upper = found.overall
    assert lower <= min(*estimates, np.mean(estimates) - down) - 0.1959
    assert upper >= max(*estimates, np.mean(estimates) + up) + 0.1959
    assert (found.p_value < 0.05) == (lower * upper > 0)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_statsmodels(values):
    assert holm(np.array(values)) == pytest.approx(multipletests(values, method="holm")[1])


def test_a_missing_p_value_still_counts_as_a_test():
    assert holm(np.array([np.nan, 0.01])) == pytest.approx([np.nan, 0.02], nan_ok=True)


def test_a_topic_that_a_fit_lacks_is_not_found_and_takes_no_other():
    matching = match_topics(TOPICS[:4], TOPICS[[5, 2, 0, 1]], TOTALS)
    assert matching.found.tolist() == [True, True, True, False]
    assert matching.partners[:3].tolist() == [2, 3, 1]
    assert not matching.names(TOPICS[:4])[0].any()


def test_a_merged_topic_is_the_partner_of_one_only():
    merged = np.array([0.6 * TOPICS[0] + 0.4 * TOPICS[1], TOPICS[2]])
    assert match_topics(TOPICS[:3], merged, TOTALS).partners.tolist() == [0, -1, 1]


def test_the_consensus_keeps_the_topics_that_recur():
    fits = [TOPICS[rows] for rows in ([0, 1, 3], [2, 0, 4], [5, 2, 1])]
    assert sorted(recurring_topics(fits, TOTALS, 3).argmax(axis=1) // 5) == [0, 1, 2]
    assert recurring_topics(fits, TOTALS, 7)[-1] == pytest.approx(np.full(30, 1 / 30))


def test_a_refit_is_dropped_only_if_clearly_and_materially_worse():
    best, noise = np.ones(400), np.resize([1.0, -1.0], 400)
    gains = [best, best - 0.01, best - 0.05, best - 0.05 + noise, best + 0.1]
    losses, retained = held_out_losses(gains, independent=4)
    assert losses == pytest.approx([0, 0.01, 0.05, 0.05, -0.1])
    assert retained.tolist() == [True, True, False, True, True]


def test_the_half_of_a_split_topic_that_lacks_its_keywords_is_not_that_topic():
    whole = np.vstack([0.4 * TOPICS[0] + 0.6 * TOPICS[1], TOPICS[2]])
    matching = match_topics(whole, TOPICS[:3], TOTALS)
    assert matching.partners.tolist() == [1, 2]
    assert matching.following(0, by_keywords=1).found.all()
    assert matching.following(0, by_keywords=0).found.tolist() == [False, True]
    assert matching.following(0, by_keywords=2).found.tolist() == [False, True]  # it is taken
    assert matching.following(1, by_keywords=0).partners[1] == 2  # a close match stands


def test_keywords_choose_between_equal_halves():
    matching = match_topics((TOPICS[:1] + TOPICS[1:2]) / 2, TOPICS[:2], TOTALS)
    for half in range(2):
        assert matching.following(0, half).names(TOPICS[:1]).any(axis=1).argmax() == half
