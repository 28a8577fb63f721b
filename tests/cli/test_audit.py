import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.cli.main import main
from topicbounds.fit.ensemble import Fitter


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two topics, one of whose words is markup. Group x has more of that topic."""
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    x = np.arange(200) % 2
    first = rng.beta(0.3 + 1.2 * x, 0.5)[:, None]
    topics = np.array([[9, 5, 4, 2, 0, 0, 0, 0], [0, 0, 0, 0, 8, 6, 3, 3]]) / 20
    counts = rng.multinomial(40, first * topics[0] + (1 - first) * topics[1])
    terms = ["<b>$oil_%", "gas", "coal", "fuel", "tax", "debt", "bond", "loan"]
    ids = pd.Index([f"d{each}" for each in range(200)], name="id")
    pd.DataFrame(counts, ids, terms).to_csv(folder / "counts.csv")
    pd.DataFrame({"x": x, "firm": np.arange(200) // 5}, ids).to_csv(folder / "meta.csv")
    return folder


def audit(files, *words):
    inputs = [files / "counts.csv", "--metadata", files / "meta.csv", "--quiet"]
    return main(["audit", *map(str, [*inputs, *words])])


def test_the_command_answers_first_and_writes_a_report_for_the_paper(files, tmp_path, capsys):
    out, options = tmp_path / "a", ["--topics", 2, "--refits", 3, "--errors", "cluster(firm)"]
    assert audit(files, "--regress", "shares ~ x", *options, "--out", out) == 0
    lines = "".join(capsys.readouterr()).splitlines()
    assert "HOLDS" in lines[3]
    assert len(lines) <= 30
    assert main(["verify", str(out)]) == 0
    page = (out / "report.html").read_text()
    assert page.index("<img") < page.index("<table")
    assert "<b>" not in page
    assert r"\textless{}b\textgreater{}\$oil\_\%" in (out / "report/table.tex").read_text()
    paragraph = (out / "report/methods.txt").read_text()
    assert "Ke, Montiel Olea and Nesbit (2024)" in paragraph
    assert "clustered by firm" in paragraph
    assert not re.search(r"topicbounds|--|\.csv|\byour?\b|~", paragraph)


@pytest.mark.slow
def test_an_earlier_audit_serves_as_the_model_and_report_rewrites_the_page(files, tmp_path, capsys):
    first, second = tmp_path / "a", tmp_path / "b"
    options = ["--topics", 2, "--refits", 1, "--nearby", "none", "--no-exact"]
    assert audit(files, "--regress", "shares ~ x", *options, "--out", first) == 0
    assert "".join(capsys.readouterr()).count("do not allow for") == 1
    with mock.patch.object(Fitter, "refit", side_effect=AssertionError("refitted")):
        assert audit(files, "--regress", "entropy ~ x", "--model", first, "--out", second) == 0
    refits = [(each / "refits/000.npz").read_bytes() for each in (first, second)]
    assert refits[0] == refits[1]
    (second / "report.html").unlink()
    assert main(["report", str(second)]) == 0
    assert "equal length" in (second / "report.html").read_text()


def test_a_missing_regression_is_one_message(files, tmp_path, capsys):
    assert audit(files, "--topics", 2, "--out", tmp_path) == 2
    assert "--regress" in capsys.readouterr().err


def test_each_flag_has_its_effect(files, tmp_path):
    quick = ["--topics", 2, "--refits", 1, "--nearby", "none", "--no-exact", "--seed"]
    first, out = tmp_path / "a", tmp_path / "b"
    assert audit(files, "--regress", "shares ~ x", *quick, 1, "--out", first) == 0
    flags = [
        "--add-fit",
        first / "model.npz",
        "--sample",
        50,
        "--aggregate",
        "firm",
        "--level",
        0.9,
    ]
    flags += ["--regress", "share(gas) ~ x", "--contrast", "2 * x", "--predict", "x"]
    assert audit(files, *flags, *quick, 2, "--out", out) == 0
    assert pd.read_csv(out / "refits.csv")["start"][:3].tolist() == ["refit", "consensus", "added"]
    assert len(np.load(out / "refits/000.npz")["gains"]) == 50
    summary = " ".join((out / "summary.txt").read_text().split())
    assert "N = 40" in summary and "90% interval" in summary and "a random 50 documents" in summary
    rows = pd.read_csv(out / "audit.csv").query("step == 'overall'").set_index("item")["estimate"]
    assert rows["2 * x"] == pytest.approx(2 * rows["x"])
    predicted = pd.read_csv(out / "predictions.csv")
    assert predicted["x"].tolist() == [0.4, 0.6]
    assert np.ptp(predicted["estimate"]) == pytest.approx(0.2 * abs(rows["x"]))


def test_without_a_number_of_topics_one_is_chosen_and_a_fit_lends_its_refits(
    files, tmp_path, capsys
):
    inputs = [files / "counts.csv", "--metadata", files / "meta.csv", "--quiet", "--fits", 3]
    assert main(["fit", *map(str, inputs), "--out", str(fit := tmp_path / "fit")]) == 0
    assert "The number of topics, 2," in " ".join(capsys.readouterr().out.split())
    assert main(["topics", str(fit)]) == 0
    assert "recurs" in capsys.readouterr().out
    question = ["--regress", "shares ~ x", "--refits", "3", "--nearby", "none", "--no-exact"]
    with mock.patch.object(Fitter, "refit", side_effect=AssertionError("refitted")):
        assert main(["audit", "--model", str(fit), *question, "--out", str(tmp_path / "a")]) == 0
    topics = [tb.read_model(tmp_path / each / "model.npz").topics for each in ("fit", "a")]
    np.testing.assert_array_equal(*topics)
