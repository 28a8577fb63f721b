"""Fit once, and ask many times."""

import shlex
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.cli.interruption import interrupted
from tests.workflows.examples import FORMULA, small_corpus, write_inputs
from topicbounds.cli.main import main

COUNTS = "counts.csv --metadata metadata.csv"
SLOPE = f"--regress '{FORMULA}'"
SETTINGS = {
    "variational": "--topics 3 --fits 3 --draws 4 --seed 2 --sampler variational",
    "gibbs": "--topics 3 --fits 2 --draws 3 --seed 2 --sampler gibbs --burn-in 30 --thin 2",
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)


def command(line):
    return main(shlex.split(line))


def ranges(folder):
    return pd.read_csv(Path(folder, "ranges.csv"))


def same_results(first, second):
    return all(
        Path(first, name).read_text() == Path(second, name).read_text()
        for name in ("ranges.csv", "summary.txt")
    )


@pytest.mark.parametrize("sampler", ["variational", pytest.param("gibbs", marks=pytest.mark.slow)])
def test_saved_fits_give_what_a_run_that_fits_gives(sampler):
    settings = SETTINGS[sampler]
    assert command(f"run {COUNTS} {settings} {SLOPE} --out whole") == 0
    assert command(f"fit {COUNTS} {settings} --out fit") == 0
    with mock.patch("topicbounds.fit.runs.complete", side_effect=AssertionError("refitted")):
        for folder in ("fit", "whole", "from-fit"):
            assert command(f"run --model {folder} --seed 2 {SLOPE} --out from-{folder}") == 0
            assert same_results("whole", f"from-{folder}")
    assert tb.verify("from-fit")


@pytest.mark.slow
def test_the_model_is_the_best_fit_and_numbers_the_topics_everywhere(capsys):
    assert command(f"fit {COUNTS} --topics 4 --fits 4 --seed 2 --max-iterations 30 --out fit") == 0
    model, posterior = tb.read_model("fit/model.npz"), tb.read_model("fit")
    best = max(posterior.fits, key=lambda fit: fit.diagnostics["bound"])
    assert best is not posterior.fits[0]
    np.testing.assert_allclose(model.shares @ model.topics, np.matmul(*best.mean()))
    np.testing.assert_allclose(posterior.mean().shares, model.shares)

    capsys.readouterr()
    assert command("topics fit") == 0
    lines = capsys.readouterr().out.splitlines()
    for number, words in enumerate(model.top_words(4)):
        assert ", ".join(words) in next(x for x in lines if x.split()[:1] == [str(number)])

    question = "--regress 'shares ~ x' --regress 'share(3) ~ x'"
    assert command(f"run --model fit/model.npz {question} --out one") == 0
    slopes = np.polyfit(posterior.metadata["x"], model.shares, 1)[0]
    table = ranges("one").set_index("statistic")
    np.testing.assert_allclose(table.loc["coefficient", "estimate"], slopes)
    assert table.loc["coefficient_2", "estimate"] == pytest.approx(slopes[3])
    assert command(f"run --model fit --draws 1 {question} --out drawn") == 0
    np.testing.assert_array_equal(tb.read_model("drawn").mean().topics, posterior.mean().topics)
    named = [
        [each.named_topics[0].keywords.tolist() for each in tb.read_run(folder).run.measures]
        for folder in ("one", "drawn")
    ]
    assert named[0] == named[1]


def test_an_interrupted_fit_resumes_and_keeps_the_labels(capsys):
    fit = f"fit {COUNTS} --topics 3 --fits 3 --workers 1 --out "
    assert interrupted(shlex.split(fit + "broken"), files=2) == 130
    assert command("topics broken") == 2
    assert "has not finished" in capsys.readouterr().err
    assert command(fit + "broken") == command(fit + "whole") == 0
    assert Path("broken/shares.csv").read_text() == Path("whole/shares.csv").read_text()
    assert command("topics whole --label 1=trade") == command(fit + "whole") == 0
    assert tb.describe_topics(tb.read_model("whole"))["label"].tolist() == ["", "trade", ""]


@pytest.mark.slow
def test_labels_reach_formulas_and_tables_and_do_not_stop_a_run_from_resuming(capsys):
    run = "run --model fit --draws 2 --regress 'shares ~ x' --out all"
    assert command(f"fit {COUNTS} --topics 3 --fits 1 --out fit") == command(run) == 0
    Path("fit/labels.csv").write_text("Topic;Label;mine\n2;foreign policy;a\n0;w7;b\n;;\n")
    capsys.readouterr()
    assert command(run) == 0
    printed = capsys.readouterr()
    assert "2 (foreign policy)" in printed.out and "kept from before" in printed.err
    assert command("topics all --label 1=trade") == command("topics fit --label 1=tax") == 0
    assert "1 (trade)" in tb.read_run("all").summary() and tb.verify("all")
    assert pd.read_csv("fit/labels.csv")["mine"].fillna("").tolist() == ["b", "", "a"]

    model = tb.read_model("fit").mean()
    for number, label in ((2, "foreign policy"), (1, "tax"), (0, "w7")):
        np.testing.assert_array_equal(tb.Share(label)(model), model.shares[:, number])
    assert command("profile --model fit --regress 'share(tax) ~ x' --loss 0.5 --out curve") == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("topic,label\n1,a\n2,b\n3,c\n", "from 0 to 2"),
        ("topic,label\n0,a\n1,a\n", "both labelled"),
        ("topic,label\n0,2\n", "could be a topic's number"),
        ("topic,label\n0,oil, gas\n", "too many cells"),
        ("number,name\n0,a\n", "the columns 'topic' and 'label'"),
        ('topic,label,words\n0,a,"oil, gas"\n', "for another model"),
        ("", "cannot be read"),
    ],
)
def test_labels_that_could_be_misread_are_refused(content, cause):
    tb.Factorization(np.eye(3), np.eye(3), terms=list("xyz")).save("mine.npz")
    Path("mine.labels.csv").write_text(content)
    with pytest.raises(tb.InputError, match=cause):
        tb.read_model("mine.npz")


def test_stored_metadata_is_exact_and_gives_way_to_new(capsys):
    corpus = small_corpus()
    grade = pd.Categorical(["low", "high"] * 20, ["low", "high"], ordered=True)
    table = corpus.metadata.assign(tiny=corpus.metadata["x"] / 3e12, grade=grade)
    corpus = tb.Corpus(corpus.counts, corpus.documents, corpus.terms, table)
    posterior, used = tb.fit_variational(corpus, 3, draws=1), ["tiny", "grade"]
    tb.bounds(posterior, "herfindahl ~ tiny + grade", out="odd")
    pd.testing.assert_frame_equal(
        tb.read_model("odd").metadata, corpus.metadata[used], check_exact=True
    )
    tb.bounds(posterior, FORMULA, out="run")
    table[["id"]].assign(x=2 * table["x"]).sample(frac=1, random_state=0).to_csv("new.csv")
    np.testing.assert_array_equal(
        tb.read_model("run", metadata="new.csv").metadata["x"], 2 * table["x"]
    )
    assert command(f"run counts.csv --model run {SLOPE} --out again") == 0
    pd.testing.assert_frame_equal(ranges("again"), ranges("run"))
    assert command(f"run --model run --draws 5 {SLOPE} --out more") == 2
    assert "no more can be made" in capsys.readouterr().err


def test_a_fit_overwrites_nothing(capsys):
    Path("mine").mkdir()
    Path("mine/model.npz").write_text("precious")
    assert command(f"fit {COUNTS} --topics 3 --out mine") == 2
    assert command(f"fit {COUNTS} --topics 3 --fits 1 --out fit") == 0
    assert command(f"score {COUNTS} --model fit --out scored") == 0
    before = {path: path.read_bytes() for path in Path().glob("*/*.npz")}
    for folder in ("fit", "scored"):
        assert command(f"fit {COUNTS} --topics 4 --out {folder}") == 2
        assert command(f"run --model fit {SLOPE} --out {folder}") == 2
        assert command(f"score {COUNTS} --model fit --where 'x > 0' --out {folder}") == 2
        assert command(f"report {folder}") == 2
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("name", ["variational", "gibbs", "named", "sample", "profile"])
def test_a_released_folder_gives_its_fits(name):
    archive = Path(__file__).parents[1] / "store/8bbeb2c.tar.xz"
    shutil.unpack_archive(archive, "release", filter="data")
    folder = f"release/finished/{name}"
    question = "--statistic herfindahl --focus herfindahl:d0"
    if name == "named":
        question = "--statistic 'similarity(by=firm)' --search walk"
    assert command(f"run --model {folder} {question} --out again") == 0
    both = ranges("again").merge(ranges(folder), on=["statistic", "item"])
    assert len(both) == 18
    np.testing.assert_allclose(both["estimate_x"], both["estimate_y"], rtol=1e-6)


def test_dead_topics_are_named_and_can_be_dropped(capsys):
    rng, corpus = np.random.default_rng(0), small_corpus()
    shares = np.insert(rng.dirichlet(np.ones(3), 40), 1, rng.uniform(1e-5, 2e-5, 40), axis=1)
    topics = np.insert(rng.dirichlet(np.full(25, 0.3), 3), 1, 1 / 25, axis=0)
    tb.Factorization(shares, topics, corpus.documents, corpus.terms).save("mine.npz")
    assert command(f"run --model mine.npz --metadata metadata.csv {SLOPE} --out run") == 0
    assert "Topic 1 is dead" in capsys.readouterr().err
    assert command("topics run --label 3=last") == 0
    assert capsys.readouterr().out.count("DEAD") == 1
    assert command("topics run --drop-dead live") == 0
    live = tb.read_model("live")
    np.testing.assert_allclose(live.topics, topics[[0, 2, 3]])
    np.testing.assert_allclose(tb.Share("last")(live), shares[:, 3], rtol=1e-4)
    capsys.readouterr()
    assert command(f"run --model live {SLOPE} --out again") == 0
    assert "dead" not in capsys.readouterr().err


@pytest.mark.slow
def test_an_audit_takes_a_folder_s_model_counts_and_labels_and_passes_them_on(capsys):
    options = "--regress 'shares ~ x' --refits 2 --nearby none --no-exact"
    assert command(f"fit {COUNTS} --topics 3 --fits 2 --out fit") == 0
    assert command("topics fit --label 2=trade") == 0
    capsys.readouterr()
    assert command(f"audit --model fit {options} --out first") == 0
    assert "trade" in capsys.readouterr().out
    np.testing.assert_allclose(tb.read_model("first").shares, tb.read_model("fit").mean().shares)

    assert command(f"audit {COUNTS} --topics 3 {options} --out own") == 0
    assert command("topics own --label 1=tax") == 0
    for name, change in (("same", ""), ("other", "--seed 5")):
        assert command(f"audit --model own {options} {change} --out {name}") == 0
        np.testing.assert_allclose(tb.read_model(name).topics, tb.read_model("own").topics)
        assert "tax" in tb.read_audit(name).summary()
    assert command("run --model own --regress 'share(tax) ~ x' --out run") == 0
    usual = pd.read_csv("own/audit.csv").query("step == 'usual' and topic == 1")["estimate"]
    assert ranges("run")["estimate"][0] == pytest.approx(usual.item())


def test_a_refused_repeat_leaves_each_topic_its_learnt_prior():
    line = f"fit {COUNTS} --topics 4 --fits 4 --draws 4 --burn-in 20 --seed 1 --out fit"
    assert command(line) == 0
    before = Path("fit/run.json").read_bytes()
    pd.read_csv("metadata.csv").assign(x=0).to_csv("metadata.csv", index=False)
    assert command(line) == 2 and Path("fit/run.json").read_bytes() == before
