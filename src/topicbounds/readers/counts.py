"""Read word counts in any of the usual formats."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus, as_matrix
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.pairing import numbering
from topicbounds.readers import matrices
from topicbounds.readers.files import decoding, first_bytes, open_text, reading, suffix
from topicbounds.readers.tables.counts import read_count_table, taken_as_ids
from topicbounds.readers.tables.metadata import Keys, Metadata, attach
from topicbounds.readers.tables.numeric_tables import Grid
from topicbounds.readers.tables.table import Table
from topicbounds.readers.vocabulary import Vocabulary, name_terms

_MATRICES = {
    "matrix-market": matrices.read_matrix_market,
    "uci": matrices.read_uci,
    "ldac": matrices.read_ldac,
    "numpy": matrices.read_numpy,
}
FORMATS = ("wide", "long", *_MATRICES)
_FEWEST_TERMS = 10  # with fewer, one word may well be most of the text


def read_counts(
    path: Any,
    *,
    metadata: Metadata = None,
    vocabulary: Vocabulary = None,
    id_column: str | None = None,
    format: str | None = None,
    transpose: bool = False,
    join: Keys = (),
    encoding: str | None = None,
) -> Corpus:
    """Read the counts of V terms in D documents.

    Parameters
    ----------
    path : path, DataFrame, or dense or SciPy matrix
        The counts: D x V, or a long table of document, term and count.
    metadata : path or DataFrame, or a list of them, optional
        A row for each document. It joins by id, or by position if the counts have no ids. A
        further table may have a row for each group of documents, such as each meeting.
    vocabulary : path, list, dict, gensim Dictionary or fitted vectorizer, optional
        The V terms, for counts that only number them.
    id_column : str, optional
        The column of ids, by default the first.
    format : 'wide', 'long', 'matrix-market', 'uci', 'ldac' or 'numpy', optional
        By default the content tells.
    transpose : bool
        The documents are in the columns. This is never guessed.
    join : str or list of str, optional
        The columns in which a document must agree with its row of the last metadata table.
    encoding : str, optional
        The code page of text files that are not Unicode, such as 'gbk' or 'cp1250'.

    Returns
    -------
    Corpus
        Its ``notes`` say what was left out or assumed.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    with decoding(encoding):
        with reading(path):
            if isinstance(path, str | Path):
                format = format or matrix_format(path)
            elif not isinstance(path, pd.DataFrame):
                format = "array"
            # Metadata that joins by id confirms the ids.
            grid, notes = _grid(path, format, transpose, id_column, metadata is not None)
            if vocabulary is not None:
                grid = _named(grid, vocabulary, format == "ldac" and not transpose, notes)
            corpus = Corpus(grid.values, grid.rows, grid.columns)
        labels = replace(corpus.labels, positional=grid.rows is None or grid.row_numbers)
        corpus.labels = attach(labels.noting(*notes), metadata, id_column, join)
    corpus.labels = corpus.labels.noting(*_covariate_notes(corpus))
    return corpus


def matrix_format(path: str | Path) -> str | None:
    """The format of a file that holds a bare matrix; None for a table."""
    start = first_bytes(path, 512)
    if start.startswith(matrices.NPY) or (start.startswith(b"PK") and b".npy" in start[:120]):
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


def _grid(
    source: Any, format: str | None, transpose: bool, id_column: str | None, confirmed: bool
) -> tuple[Grid, list[str]]:
    if format in _MATRICES or format == "array":
        values = as_matrix(source if format == "array" else _MATRICES[format](source))
        return Grid(values.T if transpose else values), []
    table = Table(source)
    grid = read_count_table(table, source, format, id_column, transpose)
    name = None if confirmed or transpose else taken_as_ids(table)
    in_wide_table = len(grid.columns or ()) == len(table.header) - 1
    if name not in (None, id_column, *(grid.columns or ())) and in_wide_table:
        table.note(
            f"The first column of {table.name}, {name!r}, was taken as the ids. If it is a term, "
            "add a column of ids in front of it."
        )
    return grid, table.notes


def _named(grid: Grid, vocabulary: Vocabulary, open_ended: bool, notes: list[str]) -> Grid:
    """Put the vocabulary's terms in place of column numbers, and in the vocabulary's order."""
    values = grid.values
    terms, remarks = name_terms(grid.columns, vocabulary, values.shape, open_ended=open_ended)
    notes += remarks
    if open_ended:
        values.resize((values.shape[0], len(terms)))
    if grid.columns is not None and (places := numbering(grid.columns)):
        order = np.argsort(places)
        values, terms = values[:, order], [terms[at] for at in order]
    return replace(grid, values=values, columns=terms)


def _covariate_notes(corpus: Corpus) -> list[str]:
    """Columns that were counted as terms, but equal a covariate or outweigh all other words."""
    totals = corpus.counts.sum(axis=0, dtype=np.int64)
    names = [
        term
        for at, term in enumerate(corpus.terms)
        if term in corpus.metadata.columns
        and corpus.metadata[term].tolist() == corpus.counts[:, [at]].toarray().ravel().tolist()
    ]
    why = "the same values are in the metadata"
    if not names and len(totals) >= _FEWEST_TERMS and 2 * totals.max() > totals.sum():
        names = [corpus.terms[totals.argmax()]]
        why = f"it is {totals.max() / totals.sum():.0%} of all words"
    note = f"Counted as a term, though {why}: {listing(names)}. Remove it if it is no word."
    return [note] * bool(names)
