import pytest

from topicbounds.cli import terminal


@pytest.mark.parametrize(
    ("events", "last"),
    [
        ([(20, 1)], "1 of 101"),
        ([(20, 1), (31, 12)], "12 of 101, about 89 s left"),
        ([(120, 1)], "1 of 101, about 3.3 h left"),
        ([(20, 1), (40, 101)], "101 of 101, in 40 s"),
    ],
)
def test_time_left_leaves_out_compiling(monkeypatch, capsys, events, last):
    progress = terminal.ProgressLine()
    for now, done in [(0, 0), *events]:
        monkeypatch.setattr(terminal, "monotonic", lambda now=now: now)
        progress("Searching", done, 101)
    assert capsys.readouterr().err.splitlines()[-1] == f"Searching: {last}"
