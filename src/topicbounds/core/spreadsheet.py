"""Write CSV files whose text stays text when a spreadsheet opens them."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from topicbounds.core.output import creating

# Apostrophes already in front of a formula get one more, so that unescape is an exact inverse.
_FORMULA = re.compile(r"'*(?![-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[-+=@\t\r]")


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
