import shlex

import pandas as pd
import pytest
from topicbounds.auditing import refits

import topicbounds as tb
from topicbounds.cli import demo
from topicbounds.cli.main import main


@pytest.mark.slow
def test_the_demo_ends_with_a_report_that_can_be_checked(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(demo.FIT, "draws", 2)
    monkeypatch.setattr(demo, "REFITS", 1)
    monkeypatch.setattr(refits, "BURN_IN", 10)
    monkeypatch.setattr(refits, "THIN", 1)
    out = tmp_path / "my demo"
    assert main(["demo", "--out", str(out), "--workers", "1"]) == 0
    said = capsys.readouterr().out
    assert said.rstrip().endswith(str(out / "report.html"))
    assert said.index("Audit of") < said.index("Ke, Montiel Olea and Nesbit")
    assert (out / "audit" / "report.html").is_file()
    assert "The band" in (out / "report.html").read_text("utf-8")
    assert (out / "report" / "band.png").is_file()
    table = pd.read_csv(out / "ranges.csv")
    assert table.loc[0, ["item", "search"]].tolist() == ["spoken", "direct"]
    assert table.eval("lower <= estimate <= upper").all()
    assert main(["verify", str(out)]) == 0

    suggested = next(line for line in said.splitlines() if line.startswith("  topicbounds profile"))
    _, _, counts, _, metadata, *_ = shlex.split(suggested)
    corpus = tb.read_counts(counts, metadata=metadata)
    assert list(corpus.documents) == table.query("statistic == 'herfindahl'")["item"].tolist()
