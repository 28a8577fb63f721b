"""A result holds only the columns that it uses, and finds the others again when they are wanted."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicbounds as tb
from tests.store.survey import PRIVATE, survey, texts_in
from topicbounds.cli.main import main
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.columns import column
from topicbounds.readers.models.alignment import align
from topicbounds.readers.restoring import restore_columns
from topicbounds.statistics.binding import bind
from topicbounds.store.privacy import columns_used, public_labels, requoted
from topicbounds.store.sources import locate_texts

QUICK = ["--workers", "1", "--quiet"]


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey().to_csv("answers.csv", index=False)
    pd.DataFrame({"firm": range(6), "size": [3, 1, 4, 1, 5, 9]}).to_csv("firms.csv", index=False)


def model_of(corpus):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([2, 2], len(corpus.documents))
    return tb.Factorization.trusted(
        shares, rng.dirichlet([2] * len(corpus.terms), 2), corpus.labels
    )


def run_on(corpus, out="result", formula="herfindahl ~ x"):
    return tb.bounds(model_of(corpus), formula, out=out, workers=1)


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("share(oil) ~ x + C(party):np.log(year) | firm", "x party year firm"),
        (tb.Regression("x ~ entropy", errors="cluster(firm)", weights="year"), "x firm year"),
        (tb.Regression("herfindahl ~ x", where="party == 'email' or year > 1"), "x party year"),
        (tb.Regression("diff(entropy) ~ x", time="year", unit="firm"), "x year firm"),
        (tb.Regression("entropy ~ x", errors="driscoll_kraay(1)", time="year"), "x year"),
        (tb.Regression("entropy ~ x", aggregate="firm, party"), "x firm party"),
        ("log(similarity(by=firm, to=\"party == 'D'\")) ~ x", "x firm party"),
        (tb.PercentDifference("similarity(by=firm)", by="party", where="x > 0"), "x firm party"),
        ("group_means(share(oil))", ""),
    ],
)
def test_the_columns_in_use_are_those_without_which_the_question_fails(statistic, expected):
    table = survey().assign(oil=1, log=1, by=1)
    table.loc[0, "party"] = "email"
    model = model_of(tb.count_texts(table, text_column="answer"))
    assert set(columns_used(bind(statistic, model), model.metadata)) == set(expected.split())


def test_no_file_of_an_audit_run_or_sweep_holds_another_column_a_text_or_a_path(tmp_path, capsys):
    table = str(tmp_path / "answers.csv")
    assert main(["count", table, "--text", "answer", "--out", "counts.csv"]) == 0
    question = ["--regress", "share(oil) ~ x", "--where", "answer.str.len() > 9", *QUICK]
    common = [str(tmp_path / "counts.csv"), "--metadata", table, "--topics", "2", *question]
    assert main(["audit", *common, "--refits", "1", "--nearby", "none", "--out", "a"]) == 0
    assert main(["sweep", *common, "--draws", "1", "--fits", "1", "--out", "s"]) == 0
    assert main(["run", *common, "--draws", "1", "--fits", "1", "--prior", "--out", "r"]) == 0
    assert capsys.readouterr().out.count("stores ids, word counts and the column 'x', but") == 3
    for name, text in texts_in("a", "s", "r").items():
        assert [each for each in (*PRIVATE, tmp_path.name) if each in text] == [], name


READINGS = {
    "table": {},
    "split": {"split": "lines", "metadata": "firms.csv"},
    "merged": {"merge": ["firm", "party"], "metadata": "firms.csv", "join": "firm"},
    "selected": {"select": {"party": "D"}},
}


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("reading", READINGS)
def test_a_stored_result_gets_its_other_columns_back(reading, ids):
    table = survey().assign(x=lambda t: t["firm"] ** 2)
    table.loc[3, "answer"] = ""
    (table if ids else table.iloc[:, ::-1].drop(columns="id")).to_csv("answers.csv", index=False)
    corpus = tb.count_texts("answers.csv", text_column="answer", **READINGS[reading])
    run_on(corpus)

    def assert_whole(**options):
        restored = tb.read_model("result", **options).metadata
        pd.testing.assert_frame_equal(restored, corpus.metadata, check_like=True)

    assert_whole()
    assert locate_texts(tb.read_run("result").run.labels).path == Path("answers.csv")
    Path("answers.csv").rename("moved.csv")
    assert list(tb.read_model("result").metadata) == ["x"]
    with pytest.raises(tb.InputError, match=r"'answers\.csv' is not in the working folder"):
        column(restore_columns(tb.read_run("result").run.labels).metadata, "party")
    assert_whole(metadata=["moved.csv", *["firms.csv"] * ("size" in corpus.metadata)])


def test_sources_are_found_beside_the_result_and_only_if_unchanged(monkeypatch):
    run_on(tb.count_texts("answers.csv", text_column="answer", split="lines"))
    Path("elsewhere").mkdir()
    survey().assign(party="other").to_csv("elsewhere/answers.csv", index=False)
    monkeypatch.chdir("elsewhere")
    assert set(tb.read_model("../result").metadata["party"]) == {"D", "R"}
    assert set(tb.read_model("../result", metadata="answers.csv").metadata["party"]) == {"other"}
    ages = pd.DataFrame({"respondent": survey()["id"], "age": range(36)})[::-1]
    aged = tb.read_model("../result", metadata=ages).metadata["age"]
    assert (aged["r105#1"], aged["r105#2"], aged["r130#2"]) == (5, 5, 30)


def test_a_column_that_a_missing_table_replaced_is_not_taken_from_an_earlier_one():
    survey()[["id", "party"]].assign(party="new").to_csv("parties.csv", index=False)
    run_on(tb.count_texts("answers.csv", text_column="answer", metadata="parties.csv"))
    assert set(tb.read_model("result").metadata["party"]) == {"new"}
    Path("parties.csv").unlink()
    assert "party" not in tb.read_model("result").metadata


def test_a_table_without_ids_that_was_sorted_since_is_refused():
    table = survey().iloc[:, ::-1].drop(columns="id")
    table.to_csv("answers.csv", index=False)
    run_on(tb.count_texts("answers.csv", text_column="answer"))
    table.sort_values("party").to_csv("answers.csv", index=False)
    with pytest.raises(tb.InputError, match="no ids to show which document"):
        tb.read_model("result", metadata="answers.csv")


def test_a_column_that_was_left_out_is_no_misspelling():
    run_on(tb.count_texts(survey(), text_column="answer"))
    model = tb.read_model("result")
    for question in "herfindahl ~ party", tb.Regression("herfindahl ~ x", where="party == 'D'"):
        with pytest.raises(tb.InputError, match=r"no column 'party'.*keeps only the columns"):
            tb.bounds(model, question)
    # Its first column is a stored one, yet the ids are in its index.
    table = survey().set_index("id").rename_axis(None)[["x", "party"]].assign(x=1.0)[::-1]
    table.loc["r100", "x"] = model.metadata["x"].iloc[0]
    restored = tb.read_model("result", metadata=table).metadata
    assert list(restored["party"]) == list(survey()["party"])


def test_counts_with_a_model_keep_the_sources_of_both():
    run_on(corpus := tb.count_texts("answers.csv", text_column="answer", metadata="firms.csv"))
    survey()[["id"]].assign(age=range(36)).to_csv("ages.csv", index=False)
    counts = pd.DataFrame(corpus.counts.toarray(), corpus.documents, corpus.terms)
    _, model = align(tb.read_counts(counts, metadata="ages.csv"), tb.read_model("result"))
    assert model.labels.joined_on == {"size": ["firm"]}
    tb.bounds(model, "herfindahl ~ x", out="second", workers=1)
    assert {"age", "party", "size"} <= set(tb.read_model("second").metadata)


def test_a_further_question_of_an_audit_of_a_fit(capsys):
    Path("data").mkdir()
    shutil.move("answers.csv", "data")
    fit = ["data/answers.csv", "--text", "answer", "--topics", "2", "--fits", "1", "--out", "fit"]
    assert main(["fit", *fit, *QUICK]) == 0
    first = ["--regress", "share(oil) ~ x", "--refits", "1", "--nearby", "none", "--no-exact"]
    assert main(["audit", "--model", "fit", *first, "--out", "first", *QUICK]) == 0
    further = ["run", "--model", "first", "--regress", "share(oil) ~ party", *QUICK]
    assert main([*further, "--out", "a"]) == 0
    shutil.rmtree("fit")
    assert main([*further, "--out", "b"]) == 2
    assert "'answers.csv' is not in the working folder" in capsys.readouterr().err
    assert main([*further, "--metadata", "data/answers.csv", "--out", "b"]) == 0
    assert Path("a/ranges.csv").read_bytes() == Path("b/ranges.csv").read_bytes()


def test_a_band_finds_its_time_in_memory_in_the_source_or_in_a_table(capsys):
    def axis(result, **options):
        return tb.plot_band(result, **options).axes[0].get_xlabel()

    assert axis(run_on(tb.count_texts(survey(), text_column="answer"), "a"), time="firm") == "firm"
    assert axis(tb.read_run("a"), time="firm", metadata=survey()) == "firm"
    by_index = survey().set_index("id").rename_axis(None).assign(x=0)[["x", "firm"]]
    assert axis(tb.read_run("a"), time="firm", metadata=by_index) == "firm"
    assert main(["report", "a", "--time", "firm"]) == 2
    assert "See --metadata" in capsys.readouterr().err
    run_on(tb.count_texts("answers.csv", text_column="answer"), "b")
    assert (axis(tb.read_run("b")), axis(tb.read_run("b"), time="firm")) == ("year", "firm")


@pytest.mark.parametrize(
    "folder",
    ["/home/Jo O'Neil/School of Law/", "C:\\Users\\Jo Li\\", "~/a.b/", "../my data/", "x/"],
)
@pytest.mark.parametrize(
    "note",
    [
        "Read as Windows-1252: {}m.csv. If letters look wrong, state the encoding.",
        "Sheet 'a/b' of {}m.xlsx was read, and not 'c/d'.",
        "The ids in {}m.csv are dates: '1/13/2001' is 2001-01-13.",
        "Of {}m.csv, 'a' and 'b' were read as a long table.",
        "{}m.txt was read as running text.",
    ],
)
def test_the_notes_of_an_earlier_fit_lose_their_paths(folder, note):
    labels = Labels(("a",), ("w",), notes=(note.format(folder),))
    assert public_labels(labels, ())[0].notes == (note.format(""),)


def test_notes_lose_texts_and_the_cells_of_other_columns():
    notes = (
        "In column 'pay', 71,000 is odd.",
        "In column 'x', 1.",
        "Skipped: 'I was sacked in May'.",
    )
    labels = Labels(("a",), ("w",), pd.DataFrame({"x": [1], "pay": [2]}), notes)
    assert public_labels(labels, ["x"])[0].notes == ("In column 'x', 1.", "Skipped: '...'.")


@pytest.mark.slow
@given(st.lists(st.text(), max_size=4))
def test_every_quoted_string_is_found_whole(names):
    note = "The table's rows {} aren't used."
    changed = requoted(note.format(", ".join(map(repr, names))), lambda name: f"<{name}>")
    assert changed == note.format(", ".join(repr(f"<{name}>") for name in names))
