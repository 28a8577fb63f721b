"""The overall interval, the order of the verdicts, and when one is borderline."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from topicbounds.corrections.findings import NO_COUNTS, AuditedCoefficient, Span, Step
from topicbounds.corrections.pooling import FitEstimates
from topicbounds.corrections.verdicts import Figures, holm, judge


def at_fits(*estimates, error=0.1):
    """None stands for a fit that lacks the topic."""
    values, errors = np.array(estimates, dtype=float), np.full(len(estimates), error)
    return FitEstimates(
        values, errors / 2, errors, np.where([x is None for x in estimates], 0.2, 0.9)
    )


def figures(refits=(1.0, 1.1, 0.9), nearby=(1.0, 0.8), as_good=False, topic=None, **changes):
    own = {"regression": 0, "column": 0, "statistic": "coefficient", "item": "x", "role": "focus"}
    own |= {"topic": topic, "level": 0.95, "usual": Span(0.8, 0.6, 1.0), "usual_error": 0.1}
    own |= {x: changes.pop(x) for x in ("usual", "equivalent", "obstacle") if x in changes}
    content = {
        "degrees": 1e9,
        "rounding": 1e-12,
        "widening": Span(0, 0, 0),
        "reference": at_fits(1.0),
        "refits": at_fits(*refits),
        "nearby": [(at_fits(*nearby), as_good)] * bool(nearby),
    }
    return Figures(found=AuditedCoefficient(**own), **content | changes)


def finding(*arguments, **changes):
    return judge([figures(*arguments, **changes)])[0]


@pytest.mark.parametrize(
    ("changes", "verdict", "step", "obstacle"),
    [
        ({}, "holds", None, ""),
        ({"equivalent": Span(0.8, -0.1, 1)}, "not identified", None, ""),
        ({"equivalent": Span(0.8, -1e-13, 1)}, "holds", None, ""),
        (
            {"equivalent": Span(0, -1, 1), "obstacle": NO_COUNTS},
            "not identified",
            None,
            "no counts",
        ),
        ({"obstacle": NO_COUNTS, "refits": ()}, "cannot tell", None, "no counts"),
        ({"refits": (1, None, None)}, "cannot tell", None, "topic not found"),
        ({"refits": (1, None, 1)}, "holds", None, ""),
        ({"refits": (1, np.nan, 1)}, "cannot tell", None, "too noisy"),
        ({"usual": Span(-0.1, -0.3, 0.1)}, "reversed", None, ""),
        ({"refits": (0.05,), "reference": at_fits(0.05)}, "fragile", Step.CORRECTION, ""),
        ({"refits": (2, -0.5, 1)}, "fragile", Step.REFITS, ""),
        ({"refits": (0.15,)}, "fragile", Step.TOPIC_ERROR, ""),
        ({"biases": np.array([0.6])}, "fragile", Step.TOPIC_ERROR, ""),
        ({"widening": Span(0, -0.9, 0)}, "fragile", Step.IDENTIFIED_SET, ""),
        ({"nearby": (-0.1,)}, "fragile", Step.NEARBY, ""),
        ({"nearby": (None, None)}, "fragile", Step.NEARBY, ""),
        ({"nearby": (0.1,)}, "holds", None, ""),
        ({"nearby": (0.1,), "as_good": True}, "fragile", Step.NEARBY, ""),
        ({"refits": (0.1, 0), "usual": Span(0.1, -0.1, 0.3)}, "no clear effect", Step.REFITS, ""),
    ],
)
def test_the_first_verdict_that_applies(changes, verdict, step, obstacle):
    found = finding(**changes)
    assert (found.verdict, found.undone_by, found.obstacle.brief) == (verdict, step, obstacle)
    assert found.overall.known == np.isfinite(found.p_value) == (not obstacle)


def test_a_result_among_many_topics_must_survive_holms_rule():
    found = judge([figures((0.22 * (not topic),), topic=topic) for topic in range(5)])[0]
    assert (found.verdict, found.undone_by) == ("fragile", Step.MULTIPLE_TESTING)
    assert found.p_holm == pytest.approx(5 * 0.0278, abs=1e-3)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=9), st.floats(0, 1), st.floats(0, 1))
def test_the_interval_holds_the_identified_set_and_agrees_with_its_p_value(estimates, down, up):
    found = finding(estimates, widening=Span(0, -down, up))
    estimate, lower, upper = found.overall
    assert estimate == pytest.approx(np.mean(estimates))
    assert lower <= estimate - down - 0.1959
    assert upper >= estimate + up + 0.1959
    assert (found.p_value < 0.05) == (lower * upper > 0)


def test_the_interval_converges_as_refits_are_added_and_ignores_a_stray_one():
    estimates = np.random.default_rng(0).normal(1, 0.2, 800)
    few, many = (np.ptp(finding(estimates[:count]).overall) for count in (100, 800))
    assert many == pytest.approx(few, rel=0.05)
    assert np.ptp(finding([50, *estimates[:99]]).overall) == pytest.approx(few, rel=0.05)
    assert many > 1.25 * np.ptp(finding([1.0]).overall)


@given(st.floats(0, 0.19), st.floats(-2, 2))
def test_removing_the_simulated_bias_never_makes_a_finding(estimate, bias):
    fits = FitEstimates(*np.array([[estimate], [0.1], [0.1], [1]]))
    found = judge([replace(figures(nearby=(), biases=np.array([bias])), refits=fits)])[0]
    assert found.overall.estimate == pytest.approx(estimate - 2 * bias)
    assert not found.overall.sign()


@pytest.mark.parametrize(("effect", "weight"), [(1, 0.2), (2, 0.2), (6, 0.6), (40, 1)])
def test_bursts_raise_the_variance_of_the_draws_and_the_weight_of_the_refits(effect, weight):
    variance = 0.05**2 + effect * (0.1**2 - 0.05**2) + (weight + 1 / 3) * 0.1**2
    found = finding(design_effect=effect).overall
    assert found.upper - found.estimate == pytest.approx(1.959964 * np.sqrt(variance))


def test_the_users_own_fit_is_not_averaged_in():
    assert finding(reference=at_fits(9.0)).overall == finding().overall


def test_verdicts_that_two_seeds_disagree_on_are_flagged():
    rng, flagged, differing, unflagged = np.random.default_rng(0), [], 0, 0
    for size in np.linspace(0, 1.5, 150):
        a, b = (finding(rng.normal(size, 0.3, 24)) for _ in range(2))
        flagged.append(a.borderline)
        differing += a.verdict != b.verdict
        unflagged += a.verdict != b.verdict and not (a.borderline or b.borderline)
    assert differing >= 5
    assert unflagged <= 1
    assert np.mean(flagged) < 0.2


def test_a_topic_that_half_the_refits_have_is_borderline():
    assert finding([1.0] * 11 + [None] * 13).borderline
    assert not finding([1.0] * 3 + [None] * 21).borderline


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_statsmodels(values):
    assert holm(np.array(values)) == pytest.approx(multipletests(values, method="holm")[1])


def test_a_missing_p_value_still_counts_as_a_test():
    assert holm(np.array([np.nan, 0.01])) == pytest.approx([np.nan, 0.02], nan_ok=True)
