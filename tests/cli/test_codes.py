"""Drawing documents to code, and giving the filled file back to an audit."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.cli.main import main

AUDIT = "audit --model fit --refits 2 --nearby none --workers 1 --quiet"


def run(line):
    return main(shlex.split(line))


def read(name, **options):
    return pd.read_csv(name, dtype=str, keep_default_na=False, **options)


@pytest.fixture(scope="module")
def fitted(simulate, tmp_path_factory):
    folder, (corpus, truth) = tmp_path_factory.mktemp("codes"), simulate(500, 0, (20, 20))
    words = np.array([x[:3] + "bcdfghjklm"[int(x[3])] for x in corpus.terms])
    texts = ["=café, " + " ".join(words.repeat(row)) for row in corpus.counts.toarray()]
    table = truth.metadata.assign(id=[f"{at:04d}" for at in range(500)], text=texts)
    table.to_csv(folder / "texts.csv", index=False)
    options = f"--text text --id id --topics 3 --fits 2 --workers 1 --quiet --out {folder}/fit"
    assert run(f"fit {folder}/texts.csv {options}") == 0
    return folder, table.assign(oil=truth.shares[:, 0] > 0.5).set_index("id")


@pytest.fixture
def table(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return fitted[1]


def filled(table, name="codes.csv"):
    drawn = read(name)
    return drawn.assign(code=np.where(table.loc[drawn["id"], "oil"], "Yes", "no"))


def test_batches_are_random_safe_and_keep_the_codes(table):
    assert run("topics fit --to-code 100 --out codes.csv") == 0
    first = read("codes.csv")
    assert list(first) == ["id", "code", "text"]
    assert first["text"].tolist() == ("'" + table.loc[first["id"], "text"]).tolist()
    assert 200 < first["id"].astype(int).mean() < 300
    saved = filled(table).assign(id=first["id"].astype(int))[["text", "code", "id"]]
    before = saved.to_csv(index=False, sep=";").rstrip().encode("cp1252")  # as a spreadsheet may
    Path("codes.csv").write_bytes(before)
    assert run("topics fit --to-code 50 --out codes.csv") == 0
    assert Path("codes.csv").read_bytes().startswith(before)
    both = read("codes.csv", sep=";", encoding="cp1252")
    assert run("topics fit --to-code 150 --out whole.csv") == 0
    assert both[100:][list(first)].equals(read("whole.csv")[100:])


def test_other_files_are_left_alone_and_moved_texts_are_asked_for(table, capsys):
    before = Path("texts.csv").read_bytes()
    assert run("topics fit --to-code 5 --out texts.csv") == 2
    assert Path("texts.csv").read_bytes() == before
    Path("texts.csv").rename("moved.csv")
    assert run("topics fit --to-code 5 --out codes.csv") == 2
    assert "--texts" in capsys.readouterr().err
    assert run("topics fit --to-code 5 --out codes.csv --texts moved.csv") == 0


def test_the_file_serves_as_metadata(table, capsys):
    run("topics fit --to-code 160 --out codes.csv")
    codes = filled(table)
    codes.loc[150:, "code"] = ""
    codes[:90].to_csv("first.csv", index=False)
    codes[80:].to_excel("second.xlsx", index=False)
    question = '--regress "coded(code) ~ x" --regress "y ~ coded(code)" --regress "share(oilb) ~ x"'
    assert run(f"{AUDIT} --metadata first.csv --metadata second.xlsx {question} --out a") == 0
    assert "With 150 of 500 documents coded" in " ".join(capsys.readouterr().out.split())
    result = tb.read_audit("a")
    for finding, (y, x) in zip(result.findings, [("oil", "x"), ("y", "oil")], strict=False):
        assert (
            finding.overall.lower
            < np.polyfit(table[x] * 1, table[y] * 1, 1)[0]
            < finding.overall.upper
        )
        assert (finding.verdict, finding.equivalent.known) == ("holds", False)
    assert result.findings[2].equivalent.known
    alone = pd.read_csv("a/audit.csv").query("step == 'codes alone'")["estimate"].iloc[0]
    coded = table.loc[codes["id"][:150]]
    assert alone == pytest.approx(np.polyfit(coded["x"], coded["oil"] * 1, 1)[0])
    assert not tb.verify("a").problems
    assert not any(b"caf\xc3\xa9, " in x.read_bytes() for x in Path("a").rglob("*") if x.is_file())

    options = {"text": "text", "topics": 3, "refits": 2, "nearby": (), "seed": 1, "workers": 1}
    other = tb.audit(table.reset_index(), "coded(code) ~ x", data=codes, **options).findings[0]
    margin = other.overall.upper - other.overall.estimate
    assert other.overall == pytest.approx(result.findings[0].overall, abs=0.05 * margin)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: pd.concat([x, x[:1]]), "must appear once"),
        (lambda x: x.replace({x["id"][0]: "1-Mar"}), "These ids are of no document: '1-Mar'"),
        (lambda x: x.replace({"no": ""}), "A blank means not coded"),
        (lambda x: x.assign(code=""), "Only 0 of"),
        (lambda x: x.rename(columns={"code": "coded"}), "Did you mean 'coded'"),
    ],
)
def test_a_spoilt_file_gets_one_message(table, capsys, change, said):
    run("topics fit --to-code 200 --out codes.csv")
    change(filled(table)).to_csv("codes.csv", index=False)
    assert run(f'{AUDIT} --metadata codes.csv --regress "coded(code) ~ x" --out a') == 2
    assert said in " ".join(capsys.readouterr().err.split())
