"""What an earlier release stored must open, whole. Never remake an archive: add one a format."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb


@pytest.fixture(scope="module", params=["format-1.tar.xz"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name(request.param), folder, filter="data")
    return folder


@pytest.mark.parametrize("name", ["posterior", "restarts", "statistics", "sample", "profile"])
def test_a_stored_run_opens_and_verifies(stored, name):
    result, table = tb.read_run(stored / name), pd.read_csv(stored / name / "ranges.csv")
    for column in table.select_dtypes(float).columns.drop("derivatives", errors="ignore"):
        np.testing.assert_allclose(result.tidy()[column], table[column], rtol=1e-9, atol=1e-12)
    assert str(result).startswith("Range")
    assert tb.verify(stored / name).problems == []


def test_a_stored_model_and_settings_open(stored):
    model = tb.read_model(stored / "model.npz")
    assert (model.documents[3], model.terms[5], model.shares.shape) == ("d3", "w5", (14, 3))
    corpus = tb.count_texts(["prices rise"], tb.Preparation.load(stored / "settings.json"))
    assert corpus.counts[0, corpus.terms.index("price_rise")] == 1
