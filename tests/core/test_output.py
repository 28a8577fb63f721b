import errno

import numpy as np
import pytest

from topicbounds import Factorization
from topicbounds.core.output import creating


def test_a_failed_save_leaves_nothing_in_the_way(tmp_path, monkeypatch):
    def half(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    model = Factorization(np.eye(2), np.eye(2))
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"m\.npz.*space"):
        patch.setattr(np, "savez", half)
        model.save(tmp_path / "m.npz")
    assert list(tmp_path.iterdir()) == []
    model.save(tmp_path / "m.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with (
        pytest.raises(OSError, match="File exists"),
        creating(tmp_path / "a", tmp_path / "b") as partials,
    ):
        for path in partials:
            path.write_text("ours")
        (tmp_path / "b").write_text("theirs")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "theirs"}
