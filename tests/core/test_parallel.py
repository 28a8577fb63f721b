import json
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main
from topicbounds.cli.terminal import ProgressLine
from topicbounds.core.parallel import checkpoint, run_tasks


def test_ordered_results_come_in_order():
    def work(index):
        time.sleep(0.003 * (index % 3))
        return index**2

    found = list(run_tasks(work, range(20), workers=4, ordered=True))
    assert found == [(index, index**2) for index in range(20)]


def test_a_failure_stops_the_other_tasks_however_deep():
    started = threading.Event()

    def spin(index):
        started.set()
        for _ in range(60_000):
            checkpoint()
            time.sleep(0.001)
        outlived.append(index)

    def work(index):
        if index:
            return list(run_tasks(spin, range(2), workers=2))
        started.wait()
        raise ZeroDivisionError

    outlived = []
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(work, range(2), workers=2))
    assert not outlived


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes, on the loopback address."""
    distributed = pytest.importorskip("distributed")
    file, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    commands = [[*dask, "scheduler", "--port", "0", *local]]
    commands += [[*dask, "worker", "--nthreads", "1", "--no-nanny", *local]] * 2
    processes = [
        subprocess.Popen(each, cwd=tmp_path, stderr=subprocess.DEVNULL) for each in commands
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, json.loads(file.read_text())["address"], processes[::-1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_same_result_though_a_worker_is_killed(cluster, tmp_path):
    client, address, workers = cluster
    command = ["run", *write_inputs(tmp_path), "--topics", "3", "--draws", "4", "--out"]
    assert main([*command, str(tmp_path / "here")]) == 0
    assert main([*command, str(tmp_path / "there"), "--scheduler", address]) == 0
    assert (tmp_path / "here/ranges.csv").read_bytes() == (
        tmp_path / "there/ranges.csv"
    ).read_bytes()

    def kill_one(stage, done, total):
        if done == 3:
            workers[0].kill()

    statistics = [FORMULA, lambda fit: (fit.shares[0] ** 3).sum()]
    posterior = small_posterior(draws=12)
    there = tb.bounds(posterior, statistics, executor=client, progress=kill_one).tidy()
    assert workers[0].wait() != 0
    pd.testing.assert_frame_equal(there, tb.bounds(posterior, statistics).tidy(), check_exact=True)

    options = {"topics": 3, "loss": 1, "search": tb.Restarts(restarts=2)}
    tables = [
        tb.profile(small_corpus(), FORMULA, **options, executor=each).tidy()
        for each in (client, None)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.slow
def test_a_scheduler_that_goes_away_is_a_message(cluster, tmp_path, capsys, monkeypatch):
    _, address, processes = cluster

    def kill_the_scheduler(self, stage, done, total):
        if stage == "Searching" and done == 2:
            processes[-1].kill()

    monkeypatch.setattr(ProgressLine, "__call__", kill_the_scheduler)
    options = ["--topics", "3", "--fits", "1", "--scheduler", address, "--out", str(tmp_path / "a")]
    assert main(["run", *write_inputs(tmp_path), *options]) == 2
    assert "lost its scheduler" in capsys.readouterr().err
    assert len(list(tmp_path.glob("a/draws/*.npz"))) >= 2
