"""Read word counts in any of the usual formats, and tell a wide table from a long one."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus, as_matrix, split_ids
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.metadata.parsing import as_terms, as_text, is_id_name, is_number
from topicbounds.core.pairing import is_numbering, numbering
from topicbounds.readers import matrices
from topicbounds.readers.files import decoding, first_bytes, open_text, reading, suffix
from topicbounds.readers.tables.metadata import Keys, Metadata, attach, plain_ids
from topicbounds.readers.tables.numeric_tables import (
    TERM_NAMES,
    Grid,
    Roles,
    filled_columns,
    first_column,
    is_bare,
    read_long,
    read_wide,
    text_columns,
)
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
_COUNT_NAMES = {"count", "counts", "n", "freq", "frequency", "value"}
_WIDEST_LONG = 30  # columns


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


def read_count_table(
    table: Table, source: object, layout: str | None, id_column: str | None, transpose: bool
) -> Grid:
    """Documents x terms. ``layout`` is 'wide', 'long', or None to tell from the table."""
    if layout == "long" or (layout is None and _is_long(table, id_column)):
        grid = _long(table, id_column)
    elif isinstance(source, pd.DataFrame):
        counts, names = split_ids(source)
        rows = None if names is None else as_terms(names)
        grid = Grid(as_matrix(counts), rows, as_terms(counts.columns))
    else:
        grid = _wide(table, id_column)
    if transpose:
        numbered = table.header[0] in ("", "0") and is_numbering(grid.columns or ())
        grid = replace(grid.transposed(), row_numbers=numbered)
    return replace(grid, rows=grid.rows and plain_ids(table, list(map(as_text, grid.rows))))


def named_roles(table: Table, id_column: str | None = None) -> Roles | None:
    """The columns of document, term and count, if the last two have their usual names."""
    names = [name.lower() for name in table.header]
    columns = filled_columns(table, first_column(table))
    if len(columns) > _WIDEST_LONG:
        return None
    words = [
        at
        for at in columns
        if names[at] in TERM_NAMES and 2 * _numbers_in(table, at) < len(table.sample)
    ]
    counts = [at for at in columns if names[at] in _COUNT_NAMES]
    others = [at for at in columns if at not in (*words[:1], *counts[:1])]
    if not (words and counts and others):
        return None
    ids = [at for at in others if table.header[at] == id_column]
    ids += [at for at in others if is_id_name(names[at])]
    ids += [at for at in text_columns(table) if at in others]
    # A table with terms down the side has 'word' in its corner, and may have a document called n.
    return Roles([*ids, *others][0], words[0], counts[0]) if ids or words[0] > others[0] else None


def taken_as_ids(table: Table) -> str | None:
    """The name of a wide table's first column, if nothing shows that it is not a term."""
    name = table.header[0]
    if not name or is_id_name(name) or is_bare(table) or first_column(table):
        return None
    return name if _numbers_in(table, 0) == len(table.sample) else None


def _roles(table: Table, id_column: str | None) -> list[int]:
    """By name where that tells, or else in order."""
    if roles := named_roles(table, id_column):
        return list(roles)
    names = [name.lower() for name in table.header]
    columns = range(first_column(table), len(names))
    return sorted(columns, key=lambda at: (names[at] in _COUNT_NAMES, names[at] in TERM_NAMES))


def _is_long(table: Table, id_column: str | None) -> bool:
    roles = _roles(table, id_column)
    if len(roles) != 3 or not table.sample or is_bare(table):
        return False
    sample = [table.header] * is_number(table.header[roles[2]]) + table.sample
    ids, terms, values = ([table.name_in(row[at]) for row in sample] for at in roles)
    if table.header[roles[1]].lower() in TERM_NAMES:
        return len(set(ids)) < len(ids) or not all(map(is_number, terms))
    repeats = min(len(set(ids)), len(set(terms))) < len(ids)
    return repeats and 2 * sum(map(is_number, terms)) < len(ids) and any(map(is_number, values))


def _long(table: Table, id_column: str | None) -> Grid:
    roles = _roles(table, id_column)
    if len(roles) != 3:
        raise InputError(
            "A long table has three columns, or among its columns those called document, term and "
            f"count. This has {listing(table.header)}."
        )
    if table.header[roles[1]].lower() not in TERM_NAMES:
        table.note(f"{table.name} was read as a long table: a line for each document and term.")
    return read_long(table, Roles(*roles))


def _wide(table: Table, id_column: str | None) -> Grid:
    if is_bare(table):
        return read_wide(table, None, filled_columns(table))
    named = (at for at, name in enumerate(table.header) if name == (id_column or "id"))
    at = next(named, 0)
    # The id column may be meant for the metadata alone, and share its name with a term.
    if at and taken_as_ids(table) and at in text_columns(table):
        return read_wide(table, at, [each for each in filled_columns(table) if each != at])
    side = first_column(table)
    grid = read_wide(table, side, filled_columns(table, side + 1))
    ids = grid.rows or []
    if len(set(ids)) == len(ids):
        return grid
    if len(set(ids)) == 1 and not table.header[side]:
        table.note(f"Every row of {table.name} is called {ids[0]!r}, so they were numbered from 0.")
        return replace(grid, rows=None)
    if len(table.header) == 3:
        raise InputError(
            "Ids repeat in the first column. If each line is a document, a term and a count, "
            "state the long format; otherwise give each document one line, with its id first.",
            see="--format long",
        )
    if name := taken_as_ids(table):
        raise InputError(
            f"The first column, {name!r}, was taken as the ids, but its values repeat. If it is a "
            "term, add a column of ids in front of it; otherwise give each document one line."
        )
    return grid


def _numbers_in(table: Table, at: int) -> int:
    return sum(is_number(row[at]) for row in table.sample)
