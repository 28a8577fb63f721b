import sys

import pytest
import tqdm.std

from topicbounds.cli.terminal import ProgressLine


@pytest.fixture
def play(monkeypatch, capsys):
    def shown(events, **options):
        clock, progress = [0.0], ProgressLine(**options)
        monkeypatch.setattr(tqdm.std, "time", lambda: clock[0])
        for clock[0], *event in events:
            progress(*event)
        return capsys.readouterr().err

    return shown


STEADY = [(2 * done, "Searching", done, 12) for done in range(13)]


def test_a_log_gets_a_line_every_ten_seconds_with_the_time_left(play):
    assert play([*STEADY, STEADY[-1], (30, "Fitting", 3, 3)]).split("\n") == [
        "Searching: 0 of 12",
        "Searching: 5 of 12, 00:14 left",
        "Searching: 10 of 12, 00:04 left",
        "Searching: 12 of 12, in 00:24",
        "Fitting: 3 of 3, kept from before",
        "",
    ]


def test_a_terminal_keeps_one_line_of_each_stage(play, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = play(STEADY)
    assert "00:12 left" in shown and shown.count("\n") == 1
    assert shown.rpartition("\r")[2] == "Searching: 12 of 12, in 00:24\n"


def test_quiet_shows_nothing(play):
    assert play(STEADY, quiet=True) == ""
