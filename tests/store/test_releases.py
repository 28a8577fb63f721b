"""What each release stored opens whole, verifies and gets a report. See ``record_release.py``."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.cli.main import main

RUNS = [
    *(f"8bbeb2c-library/{x}" for x in ("posterior", "restarts", "statistics", "sample", "profile")),
    *(f"8bbeb2c/finished/{x}" for x in ("variational", "fitting", "gibbs", "restarts", "walk")),
    *(f"8bbeb2c/finished/{x}" for x in ("two-topics", "named", "restricted", "profile", "sweep")),
    *(f"8bbeb2c/finished/{x}" for x in ("sample", "sample-posterior", "anchored")),
    *(f"b817ef7/finished/{name}" for name in ("run", "sweep")),
]
AUDITS = [
    f"b817ef7/finished/audit-{name}"
    for name in ("shares", "herfindahl", "regressor", "entropy", "uncorrected", "model")
]


@pytest.fixture
def stored(tmp_path):
    def unpacked(name):
        release = name.partition("/")[0]
        archive = Path(__file__).with_name(f"{release}.tar.xz")
        shutil.unpack_archive(archive, tmp_path / release, filter="data")
        return tmp_path / name

    return unpacked


def assert_shows(table, path):
    held = pd.read_csv(path)
    for column in held.columns.drop("derivatives", errors="ignore"):
        if pd.api.types.is_numeric_dtype(held[column]) and held[column].notna().any():
            np.testing.assert_allclose(table[column].astype(float), held[column], 1e-9, 1e-12)
        elif column in ("verdict", "step", "search", "start"):
            assert table[column].fillna("").tolist() == held[column].fillna("").tolist()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_shows_its_stored_ranges_and_verifies(stored, name):
    folder = stored(name)
    tables = list(folder.rglob("ranges.csv"))
    assert tables
    for path in tables:
        result = tb.read_run(path.parent)
        assert_shows(result.tidy(), path)
        assert result.summary().startswith("Range")
    assert tb.verify(folder).problems == []


@pytest.mark.parametrize("name", AUDITS)
def test_an_audit_shows_its_stored_intervals_and_verdicts_and_verifies(stored, name):
    result = tb.read_audit(folder := stored(name))
    assert_shows(result.tidy(), folder / "audit.csv")
    assert_shows(result.refits(), folder / "refits.csv")
    assert result.summary().startswith("Audit")
    assert tb.verify(folder).problems == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *AUDITS,
        *(f"8bbeb2c/finished/{x}" for x in ("variational", "named", "restricted", "profile")),
        "b817ef7/finished/run",
    ],
)
def test_a_result_gets_a_report(stored, name):
    folder = stored(name)
    assert main(["report", str(folder)]) == 0
    assert (folder / "report" / "table.tex").is_file()
    assert main(["verify", str(folder)]) == 0


@pytest.mark.parametrize("name", ["fit", "fit-gibbs", "fit-texts", "scoring"])
def test_a_fit_or_scoring_has_its_stored_shares(stored, name):
    folder = stored(f"b817ef7/finished/{name}")
    model = tb.read_model(folder)
    model = model.mean() if isinstance(model, tb.Posterior) else model
    np.testing.assert_allclose(model.shares, pd.read_csv(folder / "shares.csv", index_col=0))
    assert model.labels.topic_names == ({0: "first"} if name == "fit" else {})
    assert "treated" in model.metadata
    assert tb.verify(folder).problems == []


def test_a_stored_model_and_settings_open(stored):
    folder = stored("8bbeb2c-library")
    model = tb.read_model(folder / "model.npz")
    assert (model.documents[3], model.terms[5], model.shares.shape) == ("d3", "w5", (14, 3))
    corpus = tb.count_texts(["prices rise"], tb.Preparation.load(folder / "settings.json"))
    assert corpus.counts[0, corpus.terms.index("price_rise")] == 1
