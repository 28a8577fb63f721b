import numpy as np
import pytest

from topicbounds.cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    shares, topics = rng.dirichlet([2, 2], 15), rng.dirichlet(np.full(6, 2), 2)
    np.savez(home / "model.npz", shares=shares, topics=topics)
    assert main(["run", "--model", str(home / "model.npz"), "--out", str(home / "run")]) == 0
    return home / "run"


def test_report_writes_the_page_and_leaves_the_run_sound(folder, capsys):
    assert main(["report", str(folder)]) == 0
    assert str(folder / "report.html") in capsys.readouterr().out
    assert "Range at one fit" in (folder / "report.html").read_text("utf-8")
    assert main(["verify", str(folder)]) == 0


def test_mistakes_get_one_message(folder, tmp_path, capsys):
    for words, cause in [
        ([tmp_path], str(tmp_path)),
        ([folder, "--time", "when"], "when"),
        ([folder, "--profile", folder], "not a profile"),
    ]:
        assert main(["report", *map(str, words)]) == 2
        (message,) = capsys.readouterr().err.splitlines()
        assert cause in message
    assert not list(tmp_path.iterdir())
