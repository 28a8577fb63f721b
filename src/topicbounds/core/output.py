"""Write files that appear whole and together or not at all, and CSV whose text stays text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from topicbounds.core.errors import InputError

# Apostrophes already in front of a formula get one more, so that unescape is an exact inverse.
_FORMULA = re.compile(r"'*(?![-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[-+=@\t\r]")


class WriteError(InputError, OSError):
    """The disk is full, or the place cannot be written to."""


def require_new(*paths: Path, see: str = "") -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Remove it or choose another name.", see=see)


@contextmanager
def creating(*paths: Path, replace: bool = False) -> Iterator[list[Path]]:
    """Temporary paths to write in place of these, which share a folder.

    Those that were written get their real names once all are on disk. Unless ``replace`` is set,
    a file that exists is refused, and after a failure none is left.
    """
    if not replace:
        require_new(*paths)
    # Files are replaced under a lock, and a fixed name lets a repeat clear up after a crash.
    ending = ".partial" if replace else f".{os.getpid()}.partial"
    partials, claimed = [path.with_name(path.name + ending) for path in paths], []
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        yield partials
        written = {x: path for x, path in zip(partials, paths, strict=True) if x.exists()}
        for partial, path in written.items():
            with partial.open("ab") as file:
                os.fsync(file.fileno())
            if not replace:
                path.touch(exist_ok=False)  # the name may have been taken in the meantime
                claimed.append(path)
        for partial, path in written.items():
            partial.replace(path)
        claimed = []
    except OSError as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        place = f"{paths[0]}{' and others' * (len(paths) > 1)}"
        raise WriteError(
            f"{place} could not be written: {getattr(cause, 'strerror', None) or cause}. Finished "
            "work is kept; put that right and try again."
        ) from cause
    finally:
        for path in (*partials, *claimed):
            with suppress(OSError):
                path.unlink()


def escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table without its index. Numbers keep every digit; missing values are blank."""
    cells = frame.astype(object).where(frame.notna(), None)
    rows = (map(escape, row) for row in cells.itertuples(index=False, name=None))
    write_rows(frame.columns, rows, path)


def write_rows(
    header: Iterable[object], rows: Iterable[Iterable[object]], path: str | Path
) -> None:
    """Write rows that are escaped already. The file appears, or is replaced, only when whole."""
    with (
        creating(Path(path), replace=True) as (partial,),
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape, header))
        writer.writerows(rows)
