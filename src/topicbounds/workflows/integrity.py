"""Checking the files of a folder that cannot be recomputed, against their recorded checksums."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from topicbounds.core.errors import Caution, listing
from topicbounds.store import format1
from topicbounds.store.delivery import edited_since, made_from
from topicbounds.store.files import checksum
from topicbounds.store.manifest import Manifest

_REPORT = "report"
_RANGES = "ranges.csv"  # a run's report has a copy, which is all that ties one of format 1 to it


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
    origin = made_from(folder, _REPORT)
    if edited is not None and not (origin or (folder / _REPORT / _RANGES).exists()):
        found.not_checked.append("that the report is of these results, since it does not say")
    if origin and not origin[0]:
        found.problems.append(
            f"{folder / 'report.html'} was written from other results. Write the report again."
        )
    return found


def stale_report(folder: Path) -> list[Caution]:
    """A warning if the folder's report was made from other results than it holds now."""
    tables, origin = (folder / _RANGES, folder / _REPORT / _RANGES), made_from(folder, _REPORT)
    same = not all(path.is_file() for path in tables) or _same_figures(*tables)
    if same and origin != (True, False):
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
