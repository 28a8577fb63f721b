from unittest import mock

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior
from topicbounds.fit.multiplicative import descend


def loglik(corpus, fit):
    return (corpus.counts.toarray() * np.log(fit.shares @ fit.topics)).sum()


@pytest.fixture(scope="module")
def corpus():
    return small_corpus()


def test_the_sample_method_gives_each_end_its_gap(corpus):
    result = tb.sample_bounds(corpus, FORMULA, topics=3, search=tb.Restarts(restarts=5))
    row, fits = result.tidy().iloc[0], result.by_draw("coefficient", "treated")
    assert (row["lower"], row["upper"]) == (fits["value"].min(), fits["value"].max())
    assert row["estimate"] == fits["value"][fits["loglik"].idxmax()]
    for end in ("lower", "upper"):
        witness = result.witness("coefficient", "treated", end)
        assert row[f"{end}_gap"] == pytest.approx(
            fits["loglik"].max() - loglik(corpus, witness), abs=1e-6
        )


def test_the_sample_method_starts_from_draws_and_extends(corpus, tmp_path):
    def run(restarts, out):
        search = tb.Restarts(restarts=restarts)
        return tb.sample_bounds(
            corpus, FORMULA, start=small_posterior(), search=search, out=out
        ).tidy()

    run(2, tmp_path)
    pd.testing.assert_frame_equal(run(4, tmp_path), run(4, None), check_exact=True)


def test_every_point_of_a_profile_has_a_witness(corpus, tmp_path):
    result = tb.profile(
        corpus, FORMULA, topics=3, loss=3, search=tb.Restarts(restarts=2), out=tmp_path
    )
    curve, row = result.curve(), result.tidy().iloc[0]
    assert row["search"] == "profile" and curve["value"].is_monotonic_increasing
    inside = curve[curve["loss"] <= 3]
    assert (row["lower"], row["upper"]) == (inside["value"].min(), inside["value"].max())
    assert 2.5 < row["lower_gap"] <= 3 and 2.5 < row["upper_gap"] <= 3
    for point in curve.iloc[::5].itertuples():
        witness = result.witness("coefficient", "treated", "lower", point.witness)
        assert loglik(corpus, witness) == pytest.approx(point.loglik, abs=1e-6)
        assert tb.Regression(FORMULA)(witness)["treated"] == pytest.approx(point.value)
    assert row["sign_cost"] == curve["loss"][curve["value"] * row["estimate"] < 0].min()
    assert "cost of a sign change" in " ".join(str(result).split())
    assert tb.verify(tmp_path)


def test_a_profile_shows_the_users_own_estimate(corpus):
    own = small_posterior().mean()
    result = tb.profile(corpus, FORMULA, start=own, loss=1)
    assert result.tidy()["own_estimate"][0] == pytest.approx(tb.Regression(FORMULA)(own)["treated"])
    assert (result.attempts()["kind"] == "restart").sum() == 1
    said, gap = " ".join(str(result).split()), result.curve()["loglik"].max() - loglik(corpus, own)
    assert f"Your fit lies {gap:.3g} nats below" in said
    assert "likelihood-ratio statistic: 2 for 1 nats" in said
    marks = {line.get_label(): line for line in tb.plot_profile(result).axes[0].lines}
    mark = marks[f"your fit, {gap:.3g} nats below the best"]
    assert mark.get_xdata()[0] == result.tidy()["own_estimate"][0]


def test_an_interrupted_path_goes_on_from_its_last_point(corpus, tmp_path):
    own = small_posterior().mean()

    def trace(out, most=None):
        def counting(*arguments):
            if len(made) == most:
                raise KeyboardInterrupt
            made.append(1)
            return descend(*arguments)

        made = []
        with mock.patch("topicbounds.identified_set.search.profile.descend", counting):
            tb.profile(corpus, FORMULA, start=own, loss=1, workers=1, out=tmp_path / out)
        return len(made), (tmp_path / out / "attempts.csv").read_text()

    fits, whole = trace("whole")
    with pytest.raises(KeyboardInterrupt):
        trace("broken", most=7)
    assert trace("broken") == (fits - 7, whole)
    assert not (tmp_path / "broken/paths/unfinished").exists() and tb.verify(tmp_path / "broken")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "number of topics"),
        ({"start": "fit/model.npz"}, "read_model"),
        ({"topics": 26}, "too many"),
        ({"topics": 3, "loss": 0}, "above zero"),
        ({"topics": 3, "statistics": lambda fit: fit.shares.max()}, "gradient"),
        ({"start": tb.Factorization(np.eye(2), np.eye(2))}, "documents and terms"),
    ],
)
def test_a_profile_refuses_before_it_works(corpus, tmp_path, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.profile(corpus, **{"statistics": FORMULA} | options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
