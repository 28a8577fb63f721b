import errno
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main
from topicbounds.store.folder import open_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    inputs = write_inputs(tmp_path_factory.mktemp("inputs"))
    return lambda out, *more: [
        "run",
        *inputs,
        "--topics",
        "3",
        "--alpha=1",
        "--fits",
        "3",
        "--draws",
        "12",
        "--out",
        str(out),
        *more,
    ]


@pytest.fixture(scope="module")
def expected(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert main(command(folder)) == 0
    return (folder / "ranges.csv").read_bytes()


def start(words, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "topicbounds", *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for(path, process):
    deadline = time.monotonic() + 240
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*.npz")}


def test_more_draws_extend_a_run_without_redoing_any(command, expected, tmp_path):
    assert main(command(tmp_path, "--draws", "2")) == 0
    before = stamps(tmp_path)
    assert main(command(tmp_path, "--workers", "3")) == 0
    assert before.items() <= stamps(tmp_path).items() and len(before) == 4
    assert (tmp_path / "ranges.csv").read_bytes() == expected


def test_damaged_files_are_made_again(command, expected, tmp_path):
    main(command(tmp_path))
    for name, size in (
        ("draws/000003.npz", 700),
        ("draws/000004.npz", 0),
        ("fits/001.npz", 90),
        ("inputs.npz", 9),
    ):
        os.truncate(tmp_path / name, size)
    flipped = bytearray((tmp_path / "draws/000005.npz").read_bytes())
    flipped[400] ^= 1
    (tmp_path / "draws/000005.npz").write_bytes(flipped)
    assert main(command(tmp_path)) == 0 and main(["verify", str(tmp_path)]) == 0
    assert (tmp_path / "ranges.csv").read_bytes() == expected


@pytest.mark.slow
@posix
def test_killing_it_at_any_point_changes_nothing(command, expected, tmp_path):
    for name in "run.json", "fits/001.npz", "inputs.npz", "draws/000002.npz", "draws/000007.npz":
        with start(command(tmp_path)) as process:
            wait_for(tmp_path / name, process)
            process.kill()
    assert main(command(tmp_path)) == 0
    assert (tmp_path / "ranges.csv").read_bytes() == expected


@posix
@pytest.mark.slow
def test_a_full_disk_is_a_message_and_loses_nothing(command, expected, tmp_path):
    import resource

    main(command(tmp_path, "--draws", "3"))
    limit = (tmp_path / "draws/000000.npz").stat().st_size - 900
    assert limit > (tmp_path / "run.json").stat().st_size
    process = start(
        command(tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    message = process.communicate()[1]
    assert (
        process.returncode == 2 and "could not be written" in message and "Traceback" not in message
    )
    assert main(["verify", str(tmp_path)]) == 0 and not list(tmp_path.rglob("*.partial"))
    assert main(command(tmp_path)) == 0
    assert (tmp_path / "ranges.csv").read_bytes() == expected


@posix
@pytest.mark.slow
def test_ctrl_c_stops_long_tasks_and_keeps_finished_ones(command, tmp_path):
    endless = "--search", "restarts", "--restarts", "10000000", "--workers", "2"
    with start(
        command(tmp_path, *endless),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        wait_for(tmp_path / "metadata.json", process)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Stopped" in message and "Traceback" not in message
    assert len(list(tmp_path.glob("fits/*.npz"))) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--alpha", "2"], "alpha was 1.0, now 2.0"),
        (["--seed", "1"], "seed was 0, now 1"),
        (["--search", "walk"], "search was direct, now walk"),
        (["--focus", "x"], "focus was"),
        (["--statistic", "entropy"], "the statistics or their data changed"),
        (["--method", "sample"], "method was posterior, now sample"),
        (["--draws", "1"], "finished run of 2 draws"),
    ],
)
def test_a_changed_command_is_refused_with_the_difference(
    command, tmp_path, capsys, change, message
):
    main(command(tmp_path, "--draws", "2"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert main(command(tmp_path, "--draws", "2", *change)) == 2
    assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_refusal_of_fewer_draws_leaves_a_supplied_posterior_whole(tmp_path):
    tb.bounds(small_posterior(draws=3), FORMULA, out=tmp_path)
    with pytest.raises(tb.InputError, match="finished run of 3 draws"):
        tb.bounds(replace(small_posterior(draws=3), draws=1), FORMULA, out=tmp_path)
    assert tb.read_model(tmp_path).draws == 3


def test_an_audit_that_needed_no_fit_or_search_is_not_replaced(tmp_path):
    model = small_posterior(draws=1).mean()
    tb.audit(model, FORMULA, exact=False, out=tmp_path)
    before = (tmp_path / "audit.csv").read_bytes()
    with pytest.raises(tb.InputError, match="holds a different run"):
        tb.audit(model, "entropy ~ x", exact=False, out=tmp_path)
    tb.audit(model, FORMULA, exact=False, out=tmp_path)
    assert (tmp_path / "audit.csv").read_bytes() == before


def test_going_on_from_python_keeps_the_stored_counts(command, tmp_path):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    assert main(command(first, "--draws", "2")) == 0
    assert main(["run", "--model", first, "--regress", FORMULA, "--draws=1", "--out", second]) == 0
    result = tb.bounds(tb.read_model(first), FORMULA, out=second)
    assert result.run.outcome.count == 2
    assert (result.run.counts != small_corpus().counts).nnz == 0


def test_changed_counts_are_refused(tmp_path, capsys):
    for seed, code in (0, 0), (1, 2):
        inputs = write_inputs(tmp_path, small_corpus(seed=seed))
        assert (
            main(["run", *inputs, "--topics", "2", "--draws", "1", "--out", str(tmp_path)]) == code
        )
    assert "the counts changed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_second_command_is_turned_away(command, tmp_path):
    with open_folder(tmp_path), start(command(tmp_path)) as process:
        assert "Another command is working" in process.communicate()[1]
    assert process.returncode == 2


@pytest.mark.parametrize("name", ["ranges.csv", "run.json"])
def test_a_users_file_is_never_overwritten(command, tmp_path, name):
    (tmp_path / name).write_text("[1]")
    assert main(command(tmp_path)) == 2
    assert (tmp_path / name).read_text() == "[1]"


@posix
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_a_file_system_without_locks_is_named(command, tmp_path, monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    assert main(command(tmp_path)) == 2
    assert "cannot lock files" in capsys.readouterr().err


@pytest.mark.parametrize("verb", ["fit", "score"])
def test_a_fits_columns_may_be_added_to_but_not_changed_or_lost(tmp_path, capsys, verb):
    inputs, table = write_inputs(tmp_path)[:3], small_corpus().metadata
    small_posterior(draws=1).mean().save(tmp_path / "m.npz")
    options = ["--topics", "2", "--fits", "1"] if verb == "fit" else ["--model", tmp_path / "m.npz"]

    def code_with(table):
        table.to_csv(tmp_path / "metadata.csv", index=False)
        return main([verb, *inputs, *map(str, options), "--out", str(tmp_path / "out")])

    assert code_with(table) == 0 and code_with(table.assign(z=1)) == 0
    for changed, name in (table.assign(x=-table["x"], z=1), "x"), (table, "z"):
        assert code_with(changed) == 2
        assert f"the column '{name}' changed" in capsys.readouterr().err
    assert tb.read_model(tmp_path / "out").metadata.equals(table.assign(z=1))
