"""No range that is called whole leaves out an equivalent model, and ``verify`` trusts no claim."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import topicbounds as tb
from tests.identified_set.certificates.factorizations import exact_mixings, with_metadata
from topicbounds.core.evidence import Found
from topicbounds.core.model import Witness
from topicbounds.identified_set.certificates import regression
from topicbounds.identified_set.certificates.certificate import Certificate
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.direct import search
from topicbounds.statistics.binding import bind
from topicbounds.statistics.regression import specification
from topicbounds.workflows import bounds

OUTCOMES = ["y", "y", "y", "share(0)", "share(0)", "herfindahl", "I(share(0) + share(1))"]
FROM_SHARES = [
    *("", "shares", "share(0)", "share(1) + share(0)", "share(0) + share(1) + share(2)"),
    *("I(share(0) + share(1)) + share(1)", "share(0):z", "share(1):z + shares", "scale(share(1))"),
]
FROM_METADATA = [
    *("x", "C(firm)", "x + C(firm)", "C(firm):x + C(year)", "z + I(w / w)", "z + x + I(5 - x)"),
    *("z + cr(day, df=3)", "bs(day, df=4, include_intercept=True)", "i(firm) + x"),
]
ENDINGS = ["", " - 1", " - 1", " | year"]


def fit(count, seed=0):
    """Every topic has a nearly pure term, so that there are outer ranges, and room to mix."""
    rng = np.random.default_rng(seed)
    topics = 0.1 * rng.dirichlet(np.full(9, 5), count) + 0.9 * np.eye(count, 9)
    return with_metadata(0.1 / count + 0.9 * rng.dirichlet(np.ones(count), 36), topics, rng)


def equivalents(model, seed=0):
    """With their topics in any order."""
    rng = np.random.default_rng(seed)
    mixings = exact_mixings(model.shares, model.topics, rng, steps=6)
    return [Witness.mixed(model.shares, model.topics, rng.permutation(x)) for x in mixings][:12]


def statistics(outcome, shares, metadata, ending, errors=None, weights=None):
    formula = f"{outcome} ~ {' + '.join(filter(None, [metadata, shares]))}{ending}"
    return tb.Regression(formula, errors=errors, weights=weights)


regressions = st.builds(
    statistics,
    *map(st.sampled_from, (OUTCOMES, FROM_SHARES, FROM_METADATA, ENDINGS)),
    st.sampled_from([None, "classical", "hc1", "cluster(pair)", "crv3(pair)"]),
    st.sampled_from([None, "w"]),
)


def bound(statistic, model):
    try:
        return bind(statistic, model)
    except tb.InputError:  # many of these formulas are collinear
        return ()


def values_at(models, measures):
    """Models x rows, and how far rounding can move each row."""
    values, sizes = (
        np.array([np.hstack([f(m)(x.shares, x.topics) for m in measures]) for x in models])
        for f in (lambda m: m.values, lambda m: m.rounding)
    )
    return values, sizes.max(axis=0)


@pytest.mark.slow
@settings(max_examples=50)
@given(regressions, st.sampled_from([2, 2, 3]), st.integers(0, 99))
@example(tb.Regression("y ~ C(firm) + share(0) - 1", errors="hc1"), 2, 0)
@example(tb.Regression("share(0) ~ cr(day, df=3) - 1", errors="hc1", weights="w"), 2, 0)
def test_no_invariant_or_outer_range_excludes_an_equivalent_model(statistic, count, seed):
    model = fit(count, seed)
    assume(measures := bound(statistic, model))
    others, region = equivalents(model, seed), enclose_fit(model)
    assert region is not None and len(others) > 3
    for measure in (each for each in measures if not each.per_document):
        values, rounding = values_at([model, *others], [measure])
        assert not (np.ptp(values, axis=0) > rounding + 1e-9)[list(measure.invariant)].any()
        outer = outer_range(measure, region, range(len(measure.items)))
        assert not ((values < outer.lower) | (values > outer.upper)).any()


@pytest.mark.slow
@settings(max_examples=8)
@given(regressions, st.integers(0, 99))
@example(tb.Regression("y ~ C(firm) + share(0) - 1", errors="hc1"), 0)
@example(tb.Regression("share(0) ~ x + C(firm) - 1", errors="hc1"), 0)
def test_no_exact_range_of_a_run_excludes_an_equivalent_model(statistic, seed):
    model = fit(2, seed)
    assume(measures := bound(statistic, model))
    result = tb.bounds(model, statistic, workers=1)
    table, (values, rounding) = result.tidy(), values_at(equivalents(model, seed), measures)
    lower, upper = table["lower"].to_numpy() - rounding, table["upper"].to_numpy() + rounding
    assert not ((values < lower - 1e-9) | (values > upper + 1e-9))[:, table.search == "exact"].any()
    assert not ((values < table.outer_lower.to_numpy()) | (values > table.outer_upper.values)).any()
    assert tb.verify(result.run.path).problems == []


def test_a_dummy_in_place_of_the_intercept_can_have_either_sign():
    """Where y = 4 s - 0.1 exactly, the intercept is 4 b - 0.1 for a second topic at s = b."""
    first = np.linspace(0.2, 0.8, 12)
    metadata = pd.DataFrame({"y": 4 * first - 0.1, "g": list("ab") * 6})
    shares, topics = np.c_[first, 1 - first], np.eye(2)
    model = tb.Factorization(shares, topics, terms=["oil", "tax"], metadata=metadata)
    result = tb.bounds([model, model], "y ~ C(g) + share(oil) - 1")
    assert result.tidy().loc[0, ["lower", "upper"]].tolist() == pytest.approx([-0.1, 0.7], abs=1e-3)
    assert result.verdicts[0].finding == "not identified"


def test_a_slope_beside_such_dummies_stays_invariant():
    measures = bind(tb.Regression("y ~ x + C(firm) + share(0) - 1", errors="hc1"), fit(2))
    marked = {each.name: [each.items[at] for at in each.invariant] for each in measures}
    assert marked["coefficient"] == marked["ci_upper"] == ["x"]
    assert marked["t"] == ["x", "share(0)"] and marked["r_squared"] == ["r_squared"]


@pytest.mark.parametrize("formula", ["y ~ C(firm) + shares - 1", "entropy ~ 0 + cr(x, 3) + shares"])
def test_coefficients_that_depend_on_the_order_of_the_topics_are_refused(formula):
    with pytest.raises(tb.InputError, match="Keep the intercept"):
        tb.bounds(fit(3), formula)


@pytest.mark.parametrize("name", ["run", "audit"])
def test_a_released_false_proof_opens_as_stored_and_fails(tmp_path, name):
    archive = Path(__file__).parents[2] / "store" / "b817ef7.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    folder = tmp_path / "finished" / f"{name}-false-proof"
    result = getattr(tb, f"read_{name}")(folder)
    stored = pd.read_csv(folder / ("ranges.csv" if name == "run" else "audit.csv"))
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(result.tidy()[column], stored[column], rtol=1e-9)
    remedy = 'Run "y ~ C(treated) + shares - 1" again, in a new folder. Keep the intercept'
    outcome = tb.verify(folder)
    assert not outcome and remedy in str(outcome)
    assert remedy in tb.read_run(folder).warnings[0]


def problems_of(tmp_path, monkeypatch, model, statistic):
    """Of a run that was written, checksums and all, by the faulty code now in place."""
    tb.bounds(model, statistic, out=tmp_path, workers=1)
    monkeypatch.undo()
    return "\n".join(tb.verify(tmp_path).problems)


def test_a_stored_invariant_is_derived_again(tmp_path, monkeypatch):
    monkeypatch.setattr(specification, "invariant_items", lambda x, _: (0,) if x.signed else ())
    problems = problems_of(tmp_path, monkeypatch, fit(2), "share(0) ~ x")
    assert "The proof for 'x' is false" in problems and 'Run "share(0) ~ x" again' in problems


def test_a_stored_outer_range_that_depends_on_the_order_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(specification, "refuse_order_dependence", lambda _: None)
    monkeypatch.setattr(regression, "intercepts", lambda _: ())
    fits = [fit(3), fit(3)]
    problems = problems_of(tmp_path, monkeypatch, fits, "herfindahl ~ C(firm) + shares - 1")
    assert "is not proved" in problems and "Keep the intercept" in problems


@pytest.mark.parametrize(("count", "outcome"), [(3, "share(0)"), (2, "entropy")])
def test_a_searched_range_cannot_pass_as_exact(tmp_path, monkeypatch, count, outcome):
    monkeypatch.setattr(bounds, "_how_found", lambda *_: Found("exact", "exact", "", "exact"))
    assert "is called exact" in problems_of(tmp_path, monkeypatch, fit(count), f"{outcome} ~ x")


@pytest.mark.slow
def test_an_exact_range_of_two_topics_is_solved_again(tmp_path, monkeypatch):
    monkeypatch.setattr(search.two_topics, "solve", lambda *_: ())
    assert "is called exact" in problems_of(tmp_path, monkeypatch, fit(2), "share(0) ~ x")


def test_an_invariant_needs_full_rank(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "_how_found", lambda *_: Found("direct", "pooled", "", "exact"))
    model = fit(3)
    twins = tb.Factorization(model.shares, model.topics[[0, 1, 1]], metadata=model.metadata)
    assert "the rank is below" in problems_of(tmp_path, monkeypatch, twins, "y ~ x + shares")


def test_one_draws_breakdown_level_cannot_stand_for_the_others(tmp_path, monkeypatch):
    arrays, made = Certificate.arrays, []

    def doctored(certificate):
        made.append(certificate)
        if len(made) > 1:
            return arrays(replace(certificate, breakdowns={}))
        honest = arrays(certificate)
        return honest | {"breakdowns": np.repeat(honest["breakdowns"], 2, axis=0)}

    monkeypatch.setattr(Certificate, "arrays", doctored)
    problems = problems_of(tmp_path, monkeypatch, [fit(2), fit(2)], "share(0) ~ x")
    assert "more than one breakdown level" in problems
    assert "breakdown_level" not in tb.read_run(tmp_path).tidy()
