"""Checking the files of a folder that cannot be recomputed, against their recorded checksums."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from topicbounds.core.errors import Caution, listing
from topicbounds.store import format1
from topicbounds.store.delivery import edited_since
from topicbounds.store.files import checksum
from topicbounds.store.manifest import Manifest

_REPORT = "report"
_REPORTED = ("ranges.csv", "audit.csv")  # a report keeps a copy of the table that it was made from


@dataclass
class Integrity:
    matched: int = 0  # files
    problems: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def check_files(folder: Path, manifest: Manifest) -> Integrity:
    found, changed = Integrity(), manifest.changed_files(folder)
    if not manifest.files:
        found.not_checked.append(format1.UNCHECKED)
    removed = [name for name in manifest.files if not (folder / name).is_file()]
    found.not_checked += [f"{listing(removed)}, which are no longer there"] if removed else []
    found.matched = len(manifest.files.keys() - {*removed, *changed})
    if (edited := edited_since(folder, _REPORT)) is None and (folder / "report.html").exists():
        found.not_checked.append("report.html, which has no checksum in the folder report")
    found.problems = [
        f"{folder / name} has been changed since it was written."
        for name in (*changed, *(edited or ()))
    ]
    return found


def stale_report(folder: Path) -> list[Caution]:
    """A warning if the folder's report was made from other results than it holds now."""
    pairs = [(folder / name, folder / _REPORT / name) for name in _REPORTED]
    if all(_same_figures(*pair) for pair in pairs if all(path.is_file() for path in pair)):
        return []
    fact = f"{folder / 'report.html'} is older than the run, and shows other results."
    return [Caution(fact, "Write the report again.")]


def _same_figures(first: Path, second: Path) -> bool:
    """Releases differ in their columns, and machines in their last digits."""
    if checksum(first) == checksum(second):
        return True
    try:
        one, other = (pd.read_csv(path).select_dtypes("number") for path in (first, second))
    except ValueError:
        return False
    shared = one.columns.intersection(other.columns)
    return len(one) == len(other) and np.allclose(one[shared], other[shared], 1e-8, 1e-13, True)
