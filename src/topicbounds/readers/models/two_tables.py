"""A model in two files, one of topics and one of shares, as any program can export it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import ROW_SUM_TOLERANCE, Factorization
from topicbounds.core.pairing import is_numbering, pair_topics
from topicbounds.readers.files import file_name, first_bytes, reading
from topicbounds.readers.matrices import NPY, read_numpy
from topicbounds.readers.models import mallet
from topicbounds.readers.tables import probabilities
from topicbounds.readers.tables.metadata import plain_ids
from topicbounds.readers.tables.numeric_tables import Grid
from topicbounds.readers.tables.table import Table


def read_two_tables(
    path: str | Path, shares_path: str | Path, id_column: str | None
) -> Factorization:
    notes: list[str] = []
    topics = _topics(path, notes)
    with reading(shares_path):
        shares = _shares(shares_path, topics, id_column, notes)
    with reading(f"{path} and {shares_path}"):
        n_topics, n_columns = len(topics.values), shares.values.shape[1]
        if n_columns != n_topics:
            hint = " Write the shares with a row a document." * (len(shares.values) == n_topics)
            raise InputError(
                f"There are {n_topics:,} topics, but shares for {n_columns:,}. Give both tables of "
                f"one fit, each with all its topics.{hint}"
            )
        paired = pair_topics(shares.columns, topics.rows, n_topics)
        factors = shares.values.take(paired.columns, axis=1), topics.values[paired.rows]
        model = Factorization(*factors, shares.rows, topics.columns)
    numbered = shares.row_numbers or (model.documents[0] == "0" and is_numbering(model.documents))
    model.labels = replace(model.labels, positional=numbered).noting(*notes, *paired.notes)
    return model


def _topics(path: str | Path, notes: list[str]) -> Grid:
    if mallet.is_word_weights(path):
        return mallet.read_word_weights(path)
    if first_bytes(path, 8).startswith(NPY):
        grid = Grid(read_numpy(path))
    else:
        table = Table(path)
        grid = _dense(probabilities.read_topics(table))
        notes += table.notes
    if grid.values.dtype.kind not in "iuf":
        raise InputError("The topics must be a matrix of numbers.")
    by_row, by_column = (np.median(np.abs(grid.values.sum(axis=axis) - 1)) for axis in (1, 0))
    if by_row > ROW_SUM_TOLERANCE and by_column < by_row and by_column < 0.5:
        notes.append(f"{file_name(path)} has a column for each topic.")
        return grid.transposed()
    return grid


def _shares(path: str | Path, topics: Grid, id_column: str | None, notes: list[str]) -> Grid:
    if mallet.is_doc_topics(path):
        notes.append("MALLET invents shares for empty documents; its state file shows which.")
        return mallet.read_doc_topics(path)
    if first_bytes(path, 8).startswith(NPY):
        return Grid(read_numpy(path))
    table = Table(path)
    grid = _dense(probabilities.read_shares(table, len(topics.values), topics.rows, id_column))
    rows = grid.rows and plain_ids(table, list(map(as_text, grid.rows)))
    notes += table.notes
    return replace(grid, rows=rows)


def _dense(grid: Grid) -> Grid:
    return replace(grid, values=grid.values.toarray())
