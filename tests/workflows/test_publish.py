"""A copy for publication says what the result said, and nothing more about its documents."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import topicbounds as tb
from tests.store.survey import PRIVATE, survey, texts_in
from tests.store.test_format1 import contents, unpack
from topicbounds.cli.main import main
from topicbounds.core.parallel import no_progress
from topicbounds.workflows.publish import copy_for_publication

OLD_IDS, IDS = r"\bd\d+\b", r"\br1\d\d\b"


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy(folder, number_ids=True):
    copy_for_publication(Path(folder), Path("public"), number_ids, no_progress)
    return Path("public")


def assert_none(pattern):
    texts = texts_in("public")
    found = {x: re.findall(pattern, text)[:3] for x, text in texts.items()}
    assert {x: y for x, y in found.items() if y and x.suffix not in (".pdf", ".png")} == {}


def assert_same_figures(first, second):
    tables = [x.relative_to(first) for x in Path(first).rglob("*.csv") if "report" not in x.parts]
    assert tables
    for name in tables:
        old, new = pd.read_csv(first / name), pd.read_csv(second / name)
        kept = [*old.select_dtypes("number").dropna(axis=1, how="all"), *old.filter(["verdict"])]
        pd.testing.assert_frame_equal(new[kept], old[kept], check_dtype=False, rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["b817ef7/audit-herfindahl", "b817ef7/sweep", "8bbeb2c/anchored", "8bbeb2c/profile"]
)
def test_a_folder_of_an_earlier_release_loses_its_ids_and_other_columns(name):
    release, name = name.split("/")
    unpack(release, Path())
    folder = Path("finished", name)
    before = contents(folder)
    assert re.search(OLD_IDS, str(texts_in(folder)))
    assert tb.verify(copy(folder))
    assert_none(rf'{OLD_IDS}|example\.org|"(id|email|y)"')
    assert_same_figures(folder, Path("public"))
    assert contents(folder) == before


def test_a_sweep_keeps_its_summary():
    corpus = tb.count_texts(survey(), text_column="answer")
    options = {"draws": 1, "fits": 1, "focus": "herfindahl:r103", "workers": 1}
    tb.sweep(corpus, "herfindahl", topics=2, alpha=[1, "learn"], out="sweep", **options)
    summary = Path("sweep/summary.txt").read_text()
    assert (copy("sweep") / "summary.txt").read_text().split() == summary.replace(
        "r103", "4"
    ).split()
    assert_none(IDS)


@pytest.fixture
def pieces(tmp_path):
    """With notes that name documents, a row that is none, a path and a private cell."""
    table = survey()
    table.loc[2, "answer"], table.loc[5, "x"] = "", None
    extra = pd.DataFrame({"id": [*table["id"], "r199"], "z": 1})
    corpus = tb.count_texts(table, text_column="answer", split="lines", metadata=extra)
    notes = f"Read as cp1252: {tmp_path}/a.csv.", "In column 'remark', 'Private remark' is odd."
    corpus.labels = replace(corpus.labels, notes=(*corpus.notes, *notes))
    return corpus


def test_the_command_numbers_the_ids_of_an_audit_everywhere(pieces, tmp_path, capsys):
    regression = tb.Regression("share(oil) ~ x", errors="cluster(document)")
    result = tb.audit(pieces, regression, topics=2, refits=1, nearby=[], out="audit", workers=1)
    Path("audit/labels.csv").write_text("topic,label,why\n0,first,Private remark\n")
    assert "'r105#1'" in result.summary() and "'r199'" in result.summary()
    assert main(["publish", "audit", "--out", "public", "--number-ids"]) == 0
    assert "the columns 'x', 'document'" in capsys.readouterr().out
    assert_none("|".join([IDS, tmp_path.name, *PRIVATE]))
    assert_same_figures(Path("audit"), Path("public"))
    public = tb.read_audit("public")
    assert public.model.documents[3:6] == ("2#2", "3#1", "3#2")
    assert list(public.model.metadata["document"][3:6]) == ["2", "3", "3"]
    assert public.model.labels.topic_names == {0: "first"}
    assert "'5#1'" in public.summary() and "Read as cp1252: a.csv" in public.summary()
    assert tb.verify("public") and Path("public/report.html").is_file()


def test_a_run_about_single_documents_is_numbered(pieces):
    model = tb.fit_variational(pieces, 2, draws=1, fits=1).mean()
    bound = tb.ShareBound("r103#1", "oil", upper=0.999)
    options = {"focus": "herfindahl:r101#2", "restrictions": [bound], "workers": 1}
    tb.bounds(model, "herfindahl", out="run", **options)
    summary = tb.read_run(copy("run")).summary()
    assert "2#2" in summary and "oil in 3#1" in summary
    assert_none(IDS)
    assert_same_figures(Path("run"), Path("public"))


def test_what_cannot_be_published_leaves_nothing_behind(pieces):
    model = tb.fit_variational(pieces, 2, draws=1, fits=1).mean()
    tb.bounds(model, tb.Regression("entropy ~ x", where="id != 'r107'"), out="run", workers=1)
    shutil.copytree("run", "edited")
    Path("edited/ranges.csv").write_text("other")
    for folder, out, cause in [
        ("run", "public", "'id' holds the ids"),
        ("edited", "public", "'ranges.csv' changed"),
        ("run", "edited", "exists already"),
    ]:
        with pytest.raises(tb.InputError, match=cause):
            tb.publish(folder, out, number_ids=True)
    assert sorted(x.name for x in Path().iterdir()) == ["edited", "run"]
    assert tb.read_run(copy("run", number_ids=False)).summary() == tb.read_run("run").summary()


def test_a_false_proof_is_not_published():
    unpack("b817ef7", Path())
    with pytest.raises(tb.InputError, match="does not verify"):
        tb.publish("finished/run-false-proof", "public")
    assert not Path("public").exists()
