"""Stopping a command as Ctrl-C would."""

from pathlib import Path
from unittest import mock

from topicbounds.cli.main import main


def interrupted(words, files):
    rename, written = Path.replace, []

    def rename_a_few(path, target):
        if str(target).endswith(".npz"):
            if len(written) == files:
                raise KeyboardInterrupt
            written.append(target)
        return rename(path, target)

    with mock.patch.object(Path, "replace", rename_a_few):
        return main(words)
