"""Limits and failures of the machine give a quick message, never a traceback."""

import io
import sys
import threading
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor

import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main
from topicbounds.core import memory
from topicbounds.core.parallel import run_tasks
from topicbounds.identified_set.search.job import Job


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job_7/step_0\n", "slurm/job_7/memory.max"),
        ("5:cpu:/\n4:memory:/docker/abc\n", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_control_groups_limit_counts(membership, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / file).parent.mkdir(parents=True)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    (tmp_path / file).write_text("max\n")
    assert memory.available_memory() > 1e8
    (tmp_path / file).write_text("1000000\n")
    with pytest.raises(tb.InputError, match=r"0\.0 GB is available"):
        tb.fit_variational(small_corpus(), 3)


@pytest.mark.parametrize(
    "limit", [{"SLURM_MEM_PER_NODE": "10"}, {"SLURM_MEM_PER_CPU": "5", "SLURM_CPUS_ON_NODE": "2"}]
)
def test_a_slurm_jobs_limit_counts(limit, monkeypatch):
    for name, value in limit.items():
        monkeypatch.setenv(name, value)
    assert memory.available_memory() == 0


@pytest.mark.parametrize(
    "options",
    [
        ["--restarts", "1000000000"],
        ["--method", "sample", "--restarts", "2000000"],
        ["--draws", "1000000000"],
        ["--search", "restarts", "--epsilon", "1e-9"],
    ],
)
def test_too_many_tasks_are_refused_before_any_work(options, tmp_path, capsys):
    out = tmp_path / "run"
    assert main(["run", *write_inputs(tmp_path), "--topics", "3", "--out", str(out), *options]) == 2
    assert "at most" in capsys.readouterr().err.lower() and not out.exists()


def test_a_wrong_level_is_refused_before_any_work(tmp_path, capsys):
    counts, out = write_inputs(tmp_path)[0], tmp_path / "run"
    options = ["--statistic", "entropy", "--topics", "3", "--level", "95", "--out", str(out)]
    for command in "anchored", "sweep", "run":
        assert main([command, counts, *options]) == 2
        assert "between 0 and 1" in capsys.readouterr().err and not out.exists()


def test_running_out_of_memory_is_a_message(tmp_path, capsys, monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr(Job, "search_one", exhausted)
    options = ["--topics", "3", "--draws", "2", "--out", str(tmp_path / "run")]
    assert main(["run", *write_inputs(tmp_path), *options]) == 2
    assert "memory ran out" in capsys.readouterr().err


def test_a_label_that_the_terminal_lacks_is_spelt_out(tmp_path, monkeypatch):
    corpus = small_corpus()
    columns = corpus.metadata.rename(columns={"x": "Łódź"})
    corpus = tb.Corpus(corpus.counts, corpus.documents, corpus.terms, pd.DataFrame(columns))
    inputs = [*write_inputs(tmp_path, corpus)[:-1], "herfindahl ~ Łódź"]
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert (
        main(["run", *inputs, "--topics", "3", "--draws", "1", "--out", str(tmp_path / "a")]) == 0
    )
    assert "\\u0141ód\\u017a" in printed.getvalue().decode("cp1252")
    assert "Łódź" in (tmp_path / "a/summary.txt").read_text("utf-8")


def test_every_worker_of_an_executor_is_used():
    everyone = threading.Barrier(32, timeout=60)
    with ThreadPoolExecutor(32) as pool:
        found = run_tasks(lambda index: everyone.wait(), range(32), executor=pool)
        assert sorted(place for _, place in found) == list(range(32))


@pytest.mark.slow
def test_lost_workers_are_a_message():
    distributed = pytest.importorskip("distributed")
    for error in BrokenExecutor(), distributed.KilledWorker("task", None, 3):

        class Losing(Executor):
            def submit(self, *arguments, error=error):
                (future := Future()).set_exception(error)
                return future

        with pytest.raises(tb.TopicBoundsError, match="lost its scheduler or its workers"):
            tb.bounds(small_posterior(draws=1), FORMULA, executor=Losing())
