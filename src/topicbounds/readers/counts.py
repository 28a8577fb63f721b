"""Read word counts in any of the usual formats."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.corpus import Corpus
from topicbounds.errors import InputError, listing, suggestion
from topicbounds.readers import matrices
from topicbounds.readers.files import first_bytes, open_text, reading, suffix
from topicbounds.readers.grids import Grid, is_long, read_long, read_wide
from topicbounds.readers.metadata import Metadata, attach, is_numbering, plain_ids
from topicbounds.readers.tables import Table
from topicbounds.readers.vocabulary import Vocabulary, read_words, terms_for

_MATRICES = {
    "matrix-market": matrices.read_matrix_market,
    "uci": matrices.read_uci,
    "ldac": matrices.read_ldac,
    "numpy": matrices.read_numpy,
}
_SPELLINGS = {"mtx": "matrix-market", "mm": "matrix-market", "lda-c": "ldac", "npz": "numpy"}
FORMATS = ("wide", "long", *_MATRICES)


def read_counts(
    path: Any,
    *,
    metadata: Metadata = None,
    vocabulary: Vocabulary = None,
    id_column: str | None = None,
    format: str | None = None,
    transpose: bool = False,
) -> Corpus:
    """Read counts from a file, a DataFrame, or a dense or SciPy matrix.

    ``format`` is one of wide, long, matrix-market, uci, ldac and numpy; by default the content
    tells. Documents are rows unless ``transpose`` is set. ``vocabulary`` (a file or a list) names
    the terms of counts that only number them. ``metadata`` (a file or DataFrame) joins on
    ``id_column`` or its first column, and by position where the counts have no ids.
    """
    format = _SPELLINGS.get(format or "", format)
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    with reading(path):
        if isinstance(path, str | Path):
            format = format or matrix_format(path)
        elif not isinstance(path, pd.DataFrame):
            format = "array"
        grid, notes = _grid(path, format, transpose)
        if vocabulary is not None:
            grid = _named(grid, vocabulary, format == "ldac" and not transpose, notes)
        corpus = Corpus(grid.values, grid.rows, grid.columns)
    corpus.labels = attach(corpus.labels.noting(*notes), metadata, id_column)
    return corpus


def matrix_format(path: str | Path) -> str | None:
    """The format of a file that holds a bare matrix; None for a table."""
    start = first_bytes(path, 512)
    if start.startswith(b"\x93NUMPY") or (start.startswith(b"PK") and b".npy" in start[:120]):
        return "numpy"
    if start.startswith((b"PK", b"PAR1", b"<stata", b"\xd0\xcf", b"%PDF", b"\x80")):
        return None
    if suffix(path) == ".dta":
        return None
    with open_text(path) as file:
        lines = list(islice(filter(None, map(str.strip, file)), 200))
    if lines and lines[0].lower().startswith("%%matrixmarket"):
        return "matrix-market"
    if re.match(r"\d+\s+\d+:\d", next((line for line in lines if line != "0"), "")):
        return "ldac"
    return "uci" if len(lines) >= 3 and all(line.isdecimal() for line in lines[:3]) else None


def _grid(source: Any, format: str | None, transpose: bool) -> tuple[Grid, list[str]]:
    if format in _MATRICES or format == "array":
        values = source if format == "array" else _MATRICES[format](source)
        if transpose:
            values = values.T if sparse.issparse(values) else np.transpose(values)
        return Grid(values), []
    table = Table(source)
    long = format == "long" or (format is None and is_long(table))
    grid = read_long(table) if long else read_wide(table)
    grid = grid.transposed() if transpose else grid
    ids = grid.rows
    if ids is not None and transpose and not table.header[0] and is_numbering(ids, [0]):
        ids = None
    return Grid(grid.values, ids and plain_ids(table, ids), grid.columns), table.notes


def _named(grid: Grid, vocabulary: Vocabulary, open_ended: bool, notes: list[str]) -> Grid:
    values = grid.values
    if open_ended or grid.columns is not None:
        words = (
            read_words(vocabulary) if isinstance(vocabulary, str | Path) else list(vocabulary or ())
        )
    if open_ended and len(words) > values.shape[1]:  # LDA-C does not record unused last terms
        notes.append(
            f"The vocabulary's last terms are unused: {listing(words[values.shape[1] :])}."
        )
        values.resize((values.shape[0], len(words)))
    if grid.columns is not None and not all(each.isdecimal() for each in grid.columns):
        if set(grid.columns) <= set(words):
            return grid
        if not all(re.fullmatch(r"[VX]\d+", each) for each in grid.columns):
            raise InputError(
                f"The table names its own terms ({listing(grid.columns, 3)}), and the vocabulary "
                "has others. Leave out --vocabulary, or use --transpose if those are documents."
            )
    elif grid.columns is not None:
        order = sorted(range(len(grid.columns)), key=lambda at: int(grid.columns[at]))  # type: ignore[index]
        if not is_numbering([grid.columns[at] for at in order]):
            raise InputError(
                "To take names from a vocabulary, the terms must be numbered from 0 or 1 without "
                "gaps. Put the terms themselves in the table."
            )
        values = sparse.csr_array(values)[:, order]
    terms, remarks = terms_for(vocabulary, np.shape(values))
    notes += remarks
    return Grid(values, grid.rows, terms)
