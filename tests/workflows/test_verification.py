import json
import shutil

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, change_record, small_corpus, small_posterior

DRAW = "draws/000001.npz"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, posterior, few = (
        tmp_path_factory.mktemp("runs"),
        small_posterior(draws=2),
        tb.Restarts(restarts=3),
    )
    tb.bounds(posterior, FORMULA, out=folder / "direct")
    tb.bounds(posterior.draw(0), FORMULA, out=folder / "fit")
    tb.bounds(posterior, FORMULA, search=few, out=folder / "restarts")
    tb.sample_bounds(small_corpus(), FORMULA, topics=3, search=few, out=folder / "sample")
    return folder


def edit_table(folder, column, value):
    table = pd.read_csv(folder / "ranges.csv", dtype=str)
    table.loc[0, column] = value(table[column][0])
    table.to_csv(folder / "ranges.csv", index=False)


def narrow_to_the_estimate(folder):
    """A consistent lie: the draw itself becomes the witness, while a wider one is still stored."""
    estimate = np.load(folder / DRAW)["estimate"]
    change_record(folder / DRAW, lower=lambda _: estimate, lower_witness=lambda old: 0 * old - 1)


def edit_design(folder):
    name = next(n for n, a in np.load(folder / "inputs.npz").items() if a.ndim == 2)
    change_record(folder / "inputs.npz", **{name: lambda old: old[:, ::-1]})


def record(**changes):
    return lambda folder: change_record(folder / DRAW, **changes)


@pytest.mark.parametrize("name", ["direct", "fit", "restarts", "sample"])
def test_an_untouched_run_passes_wherever_it_is_moved(runs, tmp_path, name):
    outcome = tb.verify(shutil.copytree(runs / name, tmp_path / "moved"))
    assert outcome and outcome.witnesses >= 3 and outcome.largest_error < 1e-8


@pytest.mark.parametrize(
    ("name", "tamper", "message"),
    [
        (
            "direct",
            lambda f: edit_table(f, "lower", lambda x: str(float(x) * 1.001)),
            "lower of coefficient treated",
        ),
        ("direct", lambda f: edit_table(f, "search", lambda _: "exact"), "search of"),
        ("direct", lambda f: edit_table(f, "upper", lambda _: "big"), "cannot be checked"),
        ("direct", lambda f: (f / "ranges.csv").write_text("statistic,item\n"), "added or removed"),
        (
            "fit",
            lambda f: change_record(f / "draws/000000.npz", topics=lambda old: old[:, ::-1]),
            "the model is not the one",
        ),
        ("direct", lambda f: (f / DRAW).unlink(), "is missing"),
        ("direct", lambda f: (f / DRAW).write_bytes((f / DRAW).read_bytes()[:999]), "is damaged"),
        ("direct", record(upper=lambda x: x + 0.01), "not attained"),
        ("direct", record(upper=lambda x: x * np.nan), "no range on record"),
        ("direct", record(estimate=lambda x: x + 0.01), "estimates are not"),
        ("direct", record(mixings=lambda q: 2 * q - np.eye(3)), "misses the word probabilities"),
        ("direct", record(mixings=lambda q: 0 * q), "cannot be checked"),
        ("direct", record(shares=lambda s: 2 * s), "not probabilities"),
        ("direct", narrow_to_the_estimate, "outside the recorded range"),
        ("direct", edit_design, "inputs.npz"),
        ("restarts", record(witness_topics=lambda t: t[..., ::-1]), "residual is not on record"),
        ("sample", record(attempt_loglik=lambda x: x + 0.01), "log-likelihood"),
        ("sample", record(values=lambda x: -x), "not the statistics"),
        (
            "sample",
            lambda f: change_record(f / "inputs.npz", counts=lambda c: c + 1),
            "counts are not",
        ),
    ],
)
def test_a_tampered_run_fails(runs, tmp_path, name, tamper, message):
    folder = shutil.copytree(runs / name, tmp_path / "run")
    tamper(folder)
    outcome = tb.verify(folder)
    assert not outcome and message in "\n".join(outcome.problems)


def test_a_users_function_is_named_as_unchecked(tmp_path):
    tb.bounds(
        small_posterior(draws=1), tb.Custom(lambda fit: fit.shares.max(), name="peak"), out=tmp_path
    )
    outcome = tb.verify(tmp_path)
    assert outcome and "Not recomputed" in str(outcome) and outcome.unchecked == ["peak"]


def test_a_newer_format_asks_for_an_upgrade(runs, tmp_path):
    folder = shutil.copytree(runs / "direct", tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(tb.InputError, match="Upgrade"):
        tb.read_run(folder)
