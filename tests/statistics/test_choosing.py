"""The errors that an audit chooses: against plain NumPy, and on designs with no true effect."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import softmax
from scipy.stats import t

import topicbounds as tb

TOPICS = np.kron(np.eye(3), np.ones(10)) * 0.097 + 0.001


def audited(formulas, logits, columns, rows=slice(None), ids=None, **options):
    """Under the true topics. ``rows`` may repeat documents."""
    shares = softmax(logits, axis=1)
    counts = np.random.default_rng(0).multinomial(60, shares @ TOPICS)[rows]
    labels = {"documents": ids, "metadata": pd.DataFrame(columns, index=ids)}
    model = tb.Factorization(shares[rows], TOPICS, **labels)
    more = {"model": model, "refits": 0, "exact": False, "workers": 1}
    return tb.audit(tb.Corpus(counts, **labels), formulas, **more, **options)


def rows_of(result, step="overall"):
    return result.tidy().query("step == @step")


def noise(seed, *shape, root=0.0):
    return lfilter([1], [1, -root], np.random.default_rng(seed).standard_normal(shape), axis=0)


def placebos(logits, regressors, formula="share(0) ~ {}", more=(), **options):
    """The kind of errors, and how many corrected intervals exclude zero with them and with HC1."""
    columns = {f"x{at}": each for at, each in enumerate(regressors.T)}
    formulas, columns = list(map(formula.format, columns)), columns | dict(more)
    own, plain = (audited(formulas, logits, columns, errors=x, **options) for x in (None, "hc1"))
    found = (rows_of(each, "corrected").eval("lower * upper > 0").sum() for each in (own, plain))
    return rows_of(own)["errors"].mode()[0], *found


def test_independent_documents_get_hc2_with_bell_and_mccaffreys_degrees_of_freedom():
    logits, x = noise(0, 400, 3), np.random.default_rng(1).uniform(-1, 1, 400) ** 3
    logits *= 1 + 3 * abs(x[:, None])  # so that the pooled variance is no floor
    (row,) = rows_of(audited("share(0) ~ x", logits, {"x": x}), "usual").itertuples()
    fit = sm.OLS(softmax(logits, axis=1)[:, 0], design := sm.add_constant(x)).fit(cov_type="HC2")
    maker = np.eye(400) - design @ np.linalg.pinv(design)
    parts = maker * np.linalg.pinv(design)[1] / np.sqrt(maker.diagonal())
    values = np.linalg.eigvalsh(parts.T @ parts)
    critical = t.ppf(0.975, values.sum() ** 2 / (values @ values))
    assert row.errors == "HC2"
    assert row.upper - row.estimate == pytest.approx(critical * fit.bse[1])


def test_a_coefficient_that_rests_on_one_document_cannot_be_told():
    result = audited("share(0) ~ one", noise(0, 100, 3), {"one": np.eye(100)[7]})
    assert result.verdicts[0].finding == "cannot tell"
    assert "rests on one document" in str(result.verdicts[0])


@pytest.mark.slow
def test_two_treated_documents_seldom_give_a_finding():
    _, own, plain = placebos(noise(0, 150, 3), (noise(1, 150, 20).argsort(axis=0) < 2) * 1)
    assert own <= 1 < 5 <= plain


@pytest.mark.parametrize("known", ["source document", "copies of a text", "speaker"])
@pytest.mark.slow
def test_known_groups_are_clustered(known):
    groups, logits = np.arange(40).repeat(8), noise(0, 40, 3)
    options = {
        "source document": {"ids": [f"s{x}#{at % 8 + 1}" for at, x in enumerate(groups)]},
        "copies of a text": {"rows": groups},
        "speaker": {"unit": "speaker", "more": {"speaker": groups}},
    }[known]
    logits = logits if "rows" in options else logits[groups] + noise(2, 320, 3) / 2
    errors, own, plain = placebos(logits, noise(1, 40, 20)[groups], **options)
    assert errors == f"clustered by {known}"
    assert own <= 1 < 4 <= plain


def test_one_copy_among_many_changes_nothing():
    rows = np.r_[:300, 0]
    result = audited("share(0) ~ x", noise(0, 300, 3), {"x": np.arange(301) % 2}, rows)
    assert rows_of(result)["errors"].item() == "HC2"


def test_a_regressor_from_a_joined_table_is_clustered_by_its_rows():
    state = np.random.default_rng(0).integers(30, size=300)
    table = pd.DataFrame({"state": range(30), "law": np.arange(30) % 2})
    columns, formulas = {"state": state, "z": noise(1, 300)}, ["share(0) ~ law", "share(0) ~ z"]
    result = audited(formulas, noise(0, 300, 3), columns, data=table)
    assert rows_of(result)["errors"].tolist() == ["clustered by state", "HC2"]


def test_a_grouping_that_is_too_coarse_is_named_and_not_used():
    columns = {"x": noise(1, 200), "region": np.arange(200) % 3}
    result = audited("share(0) ~ x", noise(0, 200, 3), columns, unit="region")
    assert rows_of(result)["errors"].item() == "HC2"
    assert "too coarse" in result.summary()


@pytest.mark.parametrize("time", ["period", None])
def test_two_random_walks_cannot_be_told(time):
    columns = {"x": noise(3, 200, root=1), "period": range(200)}
    result = audited("share(0) ~ x", noise(0, 200, 3, root=1) / 4, columns, time=time)
    assert result.verdicts[0].finding == "cannot tell"
    assert "diff()" in str(result.verdicts[0])


@pytest.mark.parametrize("x", [np.arange(200) / 200, (np.arange(200) > 99) * 1.0])
def test_a_trend_or_a_break_with_independent_residuals_is_found(x):
    logits = noise(0, 200, 3) + np.outer(x, [1.5, 0, 0])
    result = audited("share(0) ~ x", logits, {"x": x, "period": range(200)}, time="period")
    assert result.verdicts[0].finding == "holds"


def test_sorted_documents_lose_nothing():
    own, plain = (
        rows_of(audited("shares ~ x", noise(0, 400, 3), {"x": np.arange(400) // 200}, errors=x))
        for x in (None, "hc1")
    )
    assert (own.eval("upper - lower") < 1.05 * plain.eval("upper - lower")).all()


def test_differences_of_noise_get_the_variance_that_theory_gives():
    columns, formula = {"x": noise(1, 900), "period": range(900)}, "diff(share(0)) ~ diff(x)"
    own, plain = (
        rows_of(audited(formula, noise(0, 900, 3), columns, time="period", errors=x), "usual")
        for x in (None, "hc1")
    )
    ratio = own.eval("upper - lower").item() / plain.eval("upper - lower").item()
    assert ratio == pytest.approx(1.5**0.5, rel=0.12)


def test_runs_in_the_file_are_allowed_for_and_their_column_is_named():
    groups = np.arange(40).repeat(10)
    columns, logits = {"x": noise(1, 40)[groups], "judge": groups}, noise(0, 40, 3)[groups]
    result = audited("share(0) ~ x", logits + noise(2, 400, 3), columns)
    assert "the file's order" in rows_of(result)["errors"].item()
    assert "cluster(judge)" in result.summary()


def test_stated_errors_are_obeyed_with_a_warning():
    groups = np.arange(40).repeat(8)
    result = audited("share(0) ~ x", noise(0, 40, 3), {"x": groups % 2}, groups, errors="hc1")
    assert rows_of(result)["errors"].item() == "HC1"
    assert any("times as wide as stated" in each for each in result.warnings)


@pytest.mark.parametrize(("more", "errors"), [({}, "HC2"), ({"year": range(200)}, "serial")])
def test_a_cross_section_that_is_sorted_by_a_measurement_is_no_time_series(more, errors):
    vote = np.sort(noise(1, 200))
    columns = {"x": (vote > 0) * 1, "vote": vote, **more}
    ids = [f"m{at}" for at in np.random.default_rng(0).permutation(200)]
    logits = np.outer(vote, [1, 0, 0]) + noise(0, 200, 3) / 4
    assert (
        rows_of(audited("share(0) ~ x", logits, columns, ids=ids))["errors"]
        .item()
        .startswith(errors)
    )
