"""Moving finished files into a folder, without harming any that the user made or edited."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from topicbounds.core.errors import Caution, InputError, listing
from topicbounds.store.files import checksum, is_unchanged, plain_lines, write_bytes, write_text
from topicbounds.store.folder import locked
from topicbounds.store.manifest import Manifest

LEDGER = ".topicbounds-checksums"
REPORT = "report"
RANGES = "ranges.csv"  # a run's report has a copy, which is all that ties one of format 1 to it
_RESULTS = (RANGES, "audit.csv", "answer.json")
_QUESTION, _ANSWER = "# question ", "# answer "  # sha256sum skips such lines


@contextmanager
def delivering(folder: Path, part: str) -> Iterator[Path]:
    """Yield a stand-in for ``folder``, with an empty ``part`` in it, and then copy its files.

    A ledger in ``part`` lists what was written. Only files that still match it are replaced, or
    removed when they are no longer made; if any other is in the way, nothing is changed. The
    ledger also says which results the folder held, and so which the files were made from.
    """
    with locked(folder), TemporaryDirectory(prefix="topicbounds-") as name:
        stage = Path(name)
        (stage / part).mkdir()
        yield stage
        _deliver(stage, folder, folder / part / LEDGER)


def edited_since(folder: Path) -> list[str] | None:
    """The report's files that no longer match its ledger; None if there is no ledger."""
    if not (ledger := folder / REPORT / LEDGER).is_file():
        return None
    entries = _entries(ledger)
    present = (path.relative_to(folder) for path in (*folder.iterdir(), *ledger.parent.iterdir()))
    listed = {entry.partition("  ")[2] for entry in entries}
    names = (name for name in present if name.as_posix() in listed)
    return sorted(name.as_posix() for name in names if not _is_among(entries, folder, name))


def made_from(folder: Path) -> tuple[bool, bool] | None:
    """Whether the report is of the folder's question, and of its answer; None if it is silent."""
    entries = _entries(folder / REPORT / LEDGER)
    if not (any(each.startswith(_QUESTION) for each in entries) and (now := _origin(folder))):
        return None
    return now[0] in entries, now[1] in entries


def stale_report(folder: Path) -> list[Caution]:
    """A warning if the folder's report was made from other results than it holds now."""
    tables, origin = (folder / RANGES, folder / REPORT / RANGES), made_from(folder)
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


def _origin(folder: Path) -> tuple[str, ...]:
    if not (tables := [folder / name for name in _RESULTS if (folder / name).is_file()]):
        return ()
    try:
        question = Manifest.read(folder).request.digest
    except InputError:  # the tables are the user's own
        return ()
    answer = hashlib.sha256(b"".join(map(plain_lines, tables))).hexdigest()
    return _QUESTION + question, _ANSWER + answer


def _deliver(stage: Path, folder: Path, ledger: Path) -> None:
    if ledger.parent.exists() and not ledger.parent.is_dir():
        raise InputError(f"{ledger.parent} is a file, where a folder is needed. Rename it.")
    before = _entries(ledger)
    names = sorted(path.relative_to(stage) for path in stage.rglob("*") if path.is_file())
    now = {f"{checksum(stage / name)}  {name.as_posix()}" for name in names}
    present = (name for name in names if (folder / name).exists())
    if theirs := [name for name in present if not _is_among(before | now, folder, name)]:
        raise InputError(
            f"{folder} holds {listing(theirs)}, which topicbounds did not write or which you have "
            "edited since. Nothing was changed. Rename what you want to keep, and try again."
        )
    _record(ledger, before | now)  # so that an interruption leaves every file accounted for
    for name in names:
        write_bytes(folder / name, (stage / name).read_bytes())
    for name in [path.relative_to(folder) for path in ledger.parent.iterdir()]:
        if name not in names and _is_among(before, folder, name):
            (folder / name).unlink()
    _record(ledger, {*now, *_origin(folder)})


def _entries(ledger: Path) -> set[str]:
    """Lines as sha256sum writes them."""
    lines = ledger.read_text("utf-8", "replace").splitlines() if ledger.is_file() else []
    return set(filter(None, lines))


def _is_among(entries: set[str], folder: Path, name: Path) -> bool:
    pairs = (entry.partition("  ") for entry in entries)
    recorded = (digest for digest, _, listed in pairs if listed == name.as_posix())
    return (folder / name).is_file() and any(is_unchanged(folder / name, x) for x in recorded)


def _record(ledger: Path, entries: set[str]) -> None:
    write_text(ledger, "".join(f"{entry}\n" for entry in sorted(entries)))
