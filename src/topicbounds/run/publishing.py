"""Finishing a run: its manifest, and the tables that people read."""

from collections.abc import Mapping
from typing import Any

from topicbounds.results.bounds import Bounds
from topicbounds.spreadsheet import write_csv
from topicbounds.store.files import write_text
from topicbounds.store.folder import RunFolder
from topicbounds.store.stored_run import StoredRun


def publish(folder: RunFolder, result: Mapping[str, Any]) -> Bounds:
    folder.update(result=dict(result))
    found = Bounds(StoredRun.open(folder.path, folder.keep_alive))
    tables = {
        "ranges": found.tidy(),
        "attempts": found.attempts(),
        "profile": found.curve(),
        "restrictions": found.narrowing(),
    }
    for name, table in tables.items():
        if len(table):
            write_csv(table, folder.path / f"{name}.csv")
    write_text(folder.path / "summary.txt", f"{found}\n")
    return found
