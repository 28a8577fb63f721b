import shlex
from unittest.mock import Mock

import pandas as pd
import pytest

from topicbounds.cli import demo
from topicbounds.cli.main import main
from topicbounds.fit import ensemble
from topicbounds.identified_set.search.direct import barrier_path


@pytest.mark.slow
def test_the_demo_can_be_checked_and_its_next_steps_work(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "TOPICS", 3)
    monkeypatch.setattr(ensemble, "LEAST_SWEEPS", 20)
    monkeypatch.setattr(ensemble, "MOST_SWEEPS", 20)
    out = tmp_path / "my demo"
    assert main(["demo", "--out", str(out), "--workers", "2"]) == 0
    said = capsys.readouterr().out
    assert str(out / "audit" / "report.html") in said
    assert "spoken" in (out / "audit" / "report.html").read_text("utf-8")
    assert main(["verify", str(out / "audit")]) == 0

    again, run = (shlex.split(x)[1:] for x in said.splitlines() if x.startswith("  topicbounds"))
    monkeypatch.setattr(ensemble.Fitter, "refit", Mock(side_effect=AssertionError("not reused")))
    assert main(again) == 0
    assert "president" in pd.read_csv(out / "clustered" / "audit.csv")["errors"].dropna().iloc[0]
    assert main([*run, "--draws", "2"]) == 0
    assert pd.read_csv(out / "run" / "ranges.csv").loc[0, "item"] == "spoken"


def test_the_script_that_compiles_the_search_reaches_its_kernels(monkeypatch):
    monkeypatch.setattr(barrier_path, "try_move", spy := Mock(wraps=barrier_path.try_move))
    exec(demo.COMPILE_SEARCH, {})
    assert spy.called
