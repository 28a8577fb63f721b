"""Edits are caught, damage is repaired by repeating the command, and results are never lost."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import topicbounds as tb
from tests.workflows.examples import (
    FORMULA,
    change_record,
    small_posterior,
    write_inputs,
)
from topicbounds.cli.main import main
from topicbounds.store import folder as folder_module
from topicbounds.store.delivery import LEDGER, delivering
from topicbounds.store.files import DamagedError, read_arrays, write_arrays


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    inputs = write_inputs(tmp_path_factory.mktemp("inputs"))
    options = ["--topics=3", "--alpha=1", "--fits=1", "--draws", "2", "--workers", "1", "--quiet"]
    return lambda out, *more: ["run", *inputs, *options, "--out", str(out), *more]


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert main(command(folder)) == 0
    return folder


@pytest.fixture(scope="module")
def reported(finished, tmp_path_factory):
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("reported") / "run")
    assert main(["report", str(folder)]) == 0
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def replace_in(name, old, new):
    def edit(folder):
        text = (folder / name).read_text("utf-8")
        assert old in text
        (folder / name).write_text(text.replace(old, new, 1), "utf-8")

    return edit


def edit_ranges(change):
    return lambda x: change(pd.read_csv(x / "ranges.csv")).to_csv(x / "ranges.csv", index=False)


def edit_inputs(**changes):
    return lambda folder: change_record(folder / "inputs.npz", **changes)


def without_checksums(folder):
    """As the first release wrote it."""
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["files"], manifest["checksum"]
    (folder / "run.json").write_text(json.dumps(manifest | {"format": 1}))
    (folder / ".run.json").unlink()


RECOMPUTED = {
    "attempts.csv": replace_in("attempts.csv", "1.0", "0.0"),
    "inputs.npz: the ids": edit_inputs(documents=lambda x: x[::-1]),
    "inputs.npz: the ids or terms": edit_inputs(terms=lambda x: x[::-1]),
    "ranges.csv": edit_ranges(lambda table: table.assign(verdict="robust")),
    "ranges.csv: rows or columns": edit_ranges(lambda table: table.drop(columns="both_signs")),
}
HASHED = {
    "summary.txt": replace_in("summary.txt", "treated", "placebo"),
    "report.html": replace_in("report.html", "treated", "placebo"),
    "metadata.json": replace_in("metadata.json", "treated", "placebo"),
    "run.json": replace_in("run.json", "herfindahl ~ treated", "herfindahl ~ placebo"),
    "run.json has": replace_in("run.json", '"alpha": 1.0', '"alpha": 2.0'),
    "run.json has been": replace_in("run.json", '"diagnostics": {', '"diagnostics": {"a": 1,'),
}


@pytest.mark.parametrize("named", [*RECOMPUTED, *HASHED])
def test_verify_catches_an_edit_to_what_a_referee_reads(reported, tmp_path, named):
    folder = shutil.copytree(reported, tmp_path / "run")
    assert tb.verify(folder) and "not forgery" in str(tb.verify(folder))
    if named in RECOMPUTED:
        without_checksums(folder)
        assert "recorded no checksums" in str(tb.verify(folder))
    (RECOMPUTED | HASHED)[named](folder)
    assert named in "\n".join(tb.verify(folder).problems)


@pytest.mark.parametrize(
    ("key", "value"), [("comparisons", [".."]), ("tasks", ["../outside", "draws/000001"])]
)
def test_a_manifest_cannot_lead_out_of_its_folder(folder, key, value):
    shutil.copy(folder / "draws/000000.npz", folder.parent / "outside.npz")
    without_checksums(folder)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["result"][key] = value
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(tb.InputError, match="is damaged"):
        tb.verify(folder)


@pytest.mark.slow
def test_a_malformed_manifest_is_a_message(folder):
    without_checksums(folder)
    sound = json.loads((folder / "run.json").read_text())
    places = [(sound, key) for key in sound]
    places += [(sound[part], key) for part in ("request", "result") for key in sound[part]]
    for at, (holder, key) in enumerate(places):
        kept = holder.pop(key)
        for wrong in {}, {key: [None, "text", [[1]], -1.5][at % 4]}:
            holder.update(wrong)
            (folder / "run.json").write_text(json.dumps(sound))
            try:
                assert tb.read_run(folder).summary().startswith("Range")
            except tb.InputError as error:
                assert str(folder) in str(error) or "damaged" in str(error)
        holder[key] = kept


def flip(path, place):
    at, bit = divmod(place % (8 * path.stat().st_size), 8)
    with path.open("r+b") as file:
        flipped = file.read()[at] ^ 1 << bit
        file.seek(at)
        file.write(bytes([flipped]))


def test_no_flipped_bit_changes_what_is_read_from_an_archive(tmp_path):
    arrays, path = {"a": np.arange(3.0), "bb": np.arange(2)}, tmp_path / "record.npz"
    write_arrays(path, arrays)
    for bit in range(8 * path.stat().st_size):
        flip(path, bit)
        try:
            np.testing.assert_equal(read_arrays(path), arrays)
        except DamagedError as error:
            assert "is damaged" in str(error)
        flip(path, bit)


@pytest.mark.slow
@pytest.mark.parametrize("which", range(10))
@settings(max_examples=2, phases=[Phase.generate])
@given(place=st.integers(-4000, 10**6))
def test_after_any_flipped_bit_the_command_gives_the_same_results(
    command, finished, tmp_path_factory, which, place
):
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("flipped") / "run")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    assert len(files) == 10
    flip(files[which], place)
    assert main(command(folder)) == 0 and tb.verify(folder)
    for name in "ranges.csv", "summary.txt", "run.json":
        assert (folder / name).read_bytes() == (finished / name).read_bytes()


def test_an_altered_draw_is_made_again(command, finished, folder):
    change_record(folder / "draws/000001.npz", upper=lambda x: x + 1)
    assert main(command(folder)) == 0
    assert (folder / "ranges.csv").read_bytes() == (finished / "ranges.csv").read_bytes()


@pytest.mark.parametrize("damage", [lambda path: path.write_text("{"), Path.unlink])
def test_a_damaged_manifest_is_restored_from_its_copy(command, finished, folder, damage, capsys):
    damage(folder / "run.json")
    assert main(["report", str(folder)]) == 2
    assert main(command(folder)) == 0 and tb.verify(folder)
    assert (folder / "ranges.csv").read_bytes() == (finished / "ranges.csv").read_bytes()
    for name in "run.json", ".run.json":
        damage(folder / name)
    assert main(command(folder)) == 2 and "Choose another folder" in capsys.readouterr().err
    assert (folder / "ranges.csv").read_bytes() == (finished / "ranges.csv").read_bytes()


def test_a_damaged_manifest_does_not_let_another_question_use_the_draws(command, folder):
    (folder / "run.json").write_text("{")
    assert main(command(folder, "--seed", "1")) == 2


@pytest.mark.parametrize(("first", "second"), [(["--prior"], []), ([], ["--level", "0.5"])])
def test_finished_results_are_not_replaced_by_less(command, tmp_path, first, second, capsys):
    assert main(command(tmp_path, *first)) == 0
    before = (tmp_path / "ranges.csv").read_bytes()
    assert main(command(tmp_path, *second)) == 2 and "would replace" in capsys.readouterr().err
    assert (tmp_path / "ranges.csv").read_bytes() == before and tb.verify(tmp_path)


def test_a_failed_write_replaces_nothing_and_can_be_retried(command, finished, folder, monkeypatch):
    write = folder_module.write_csv

    def fail_on_the_second(table, path):
        write(table, path)
        if "attempts" in path.name:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "write_csv", fail_on_the_second)
        assert main(command(folder, "--draws", "3")) == 2
    assert (folder / "ranges.csv").read_bytes() == (finished / "ranges.csv").read_bytes()
    assert tb.verify(folder) and not list(folder.rglob("*.partial"))
    assert main(command(folder, "--draws", "3")) == 0 and tb.verify(folder)


def test_a_report_older_than_its_run_is_a_warning(command, reported, tmp_path, capsys):
    folder = shutil.copytree(reported, tmp_path / "run")
    assert main(command(folder)) == 0 and "older than" not in capsys.readouterr().err
    assert main(command(folder, "--draws", "3")) == 0 and "older than" in capsys.readouterr().err
    assert main(["verify", str(folder)]) == 0 and "older than" in capsys.readouterr().out


def test_a_result_keeps_its_witnesses_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [tb.bounds(small_posterior(draws=1), FORMULA, out="run"), tb.read_run("run")]
    monkeypatch.chdir(tmp_path.parent)
    for result in results:
        assert result.witness("coefficient", "treated", "lower").shares.shape == (40, 3)


def test_an_edited_folder_is_not_reused_as_a_model(folder):
    assert tb.read_model(folder).draws == 2
    replace_in("metadata.json", "treated", "placebo")(folder)
    with pytest.raises(tb.InputError, match="changed after"):
        tb.read_model(folder)


def report_on(folder, text):
    with delivering(folder, "report") as stage:
        (stage / "report.html").write_text(text)


def test_another_audits_report_fails_until_it_is_written_again(tmp_path):
    model = small_posterior(draws=1).mean()
    for name in "treated", "x":
        tb.audit(model, f"herfindahl ~ {name}", exact=False, out=tmp_path / name, workers=1)
        report_on(tmp_path / name, name)
    folder = tmp_path / "x"
    assert tb.verify(folder)
    shutil.copy(tmp_path / "treated/report.html", folder)
    shutil.copytree(tmp_path / "treated/report", folder / "report", dirs_exist_ok=True)
    assert "written from other results" in tb.verify(folder).problems[0]
    report_on(folder, "x")
    assert tb.verify(folder) and not tb.verify(folder).warnings


@pytest.mark.parametrize("ending", [(rb"\n", b"\r\n"), (rb"\r?\n", b"\r\n"), (rb"\r\n", b"\n")])
def test_changed_line_endings_are_no_edit(reported, tmp_path, ending):
    folder = shutil.copytree(reported, tmp_path / "run")
    for path in folder.rglob("*"):
        if path.is_file() and b"\0" not in path.read_bytes():  # as Git tells text from binary
            path.write_bytes(re.sub(*ending, path.read_bytes()))
    outcome = tb.verify(folder)
    assert (outcome.problems, outcome.warnings) == ([], [])
    report_on(folder, "again")
    assert [path.name for path in (folder / "report").iterdir()] == [LEDGER]
    replace_in("summary.txt", "treated", "placebo")(folder)
    assert not tb.verify(folder)
