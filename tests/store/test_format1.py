"""No command computes in a folder of an earlier release, and none harms it."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import topicbounds as tb
from tests.store.record_release import COMMANDS
from topicbounds.cli.main import main
from topicbounds.store.manifest import Manifest


def unpack(release, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.tar.xz"), folder, filter="data")


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.suffix != ".lock"}


@pytest.mark.parametrize("name", ["run", "fit", "sweep", "scoring", "audit-model"])
def test_repeating_a_command_leaves_a_finished_folder_as_it_is(tmp_path, monkeypatch, capsys, name):
    unpack("b817ef7", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert main([*shlex.split(COMMANDS[name]), "--out", f"finished/{name}"]) == 2
    assert "finished work of an earlier release" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_an_unfinished_folder_is_told_to_start_anew(tmp_path):
    unpack("8bbeb2c-library", tmp_path)
    folder, model = tmp_path / "posterior", tb.read_model(tmp_path / "model.npz")
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["result"]
    (folder / "run.json").write_text(json.dumps(manifest))
    for use in tb.read_run, lambda out: tb.bounds(model, "herfindahl", out=out):
        with pytest.raises(tb.InputError, match="Start again in a new folder"):
            use(folder)
    tb.bounds(model, "herfindahl", focus="herfindahl:d3", out=tmp_path / "new", workers=1)
    assert (Manifest.read(folder).format, Manifest.read(tmp_path / "new").format) == (1, 2)


def test_only_format_1_may_lack_checksums(tmp_path):
    unpack("8bbeb2c-library", tmp_path)
    path = tmp_path / "posterior" / "run.json"
    assert tb.verify(path.parent)
    manifest = json.loads(path.read_text())
    manifest["result"]["advice"] = [""] * len(manifest["result"]["warnings"])
    path.write_text(json.dumps(manifest | {"format": 2, "files": {}}))
    assert "run.json has been changed" in str(tb.verify(path.parent))
