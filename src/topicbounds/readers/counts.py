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
from topicbounds.core.metadata.parsing import as_terms, as_texts, is_number
from topicbounds.core.pairing import is_id_name, is_numbering, numbering
from topicbounds.readers import matrices
from topicbounds.readers.files import decoding, kind_of, open_text, reading
from topicbounds.readers.tables.column_types import plain_ids
from topicbounds.readers.tables.metadata import Keys, Metadata, attach
from topicbounds.readers.tables.numeric_tables import TERM_NAMES, Grid, read_long, read_wide
from topicbounds.readers.tables.table import Column, Table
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

    path: a file, a DataFrame, or a dense or SciPy matrix: D x V, or long (document, term, count).
    metadata: a file or DataFrame with a row for each document, which joins by id, or by position
        if the counts have no ids. In a list, a further table may have a row for each group.
    vocabulary: the V terms, for counts that only number them: a file, a list, a dict, a gensim
        Dictionary or a fitted vectorizer.
    id_column: the column of ids, by default the first.
    format: 'wide', 'long', 'matrix-market', 'uci', 'ldac' or 'numpy'; by default the content tells.
    transpose: the documents are in the columns. This is never guessed.
    join: the columns in which a document must agree with its row of the last metadata table.
    encoding: the code page of text files that are not Unicode, such as 'gbk' or 'cp1250'.

    Returns a ``Corpus``, whose ``notes`` say what was left out or assumed.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    notes: list[str] = []
    with decoding(encoding):
        with reading(path):
            if isinstance(path, str | Path):
                format = format or matrix_format(path)
            elif not isinstance(path, pd.DataFrame):
                format = "array"
            if format in (None, "wide", "long"):
                table = Table(path, notes)
                grid = _from_table(table, path, format, id_column, transpose)
                if metadata is None and not transpose:  # a join by id would confirm the ids
                    _note_doubtful_ids(table, grid, id_column)
            else:
                values = as_matrix(_MATRICES[format](path) if format in _MATRICES else path)
                grid = Grid(values.T if transpose else values)
            if vocabulary is not None:
                grid = _named(grid, vocabulary, format == "ldac" and not transpose, notes)
            corpus = Corpus(grid.values, grid.rows, grid.columns)
        labels = replace(corpus.labels, positional=grid.rows is None or grid.row_numbers)
        corpus.labels = attach(labels.noting(*notes), metadata, id_column, join)
    corpus.labels = corpus.labels.noting(*_covariate_notes(corpus))
    return corpus


def matrix_format(path: str | Path) -> str | None:
    """The format of a file that holds a bare matrix; None for a table."""
    if (kind := kind_of(path)) in ("npy", "npz"):
        return "numpy"
    if kind in ("workbook", "parquet", "stata"):
        return None
    with open_text(path) as file:
        lines = list(islice(filter(None, map(str.strip, file)), 200))
    if lines and lines[0].lower().startswith("%%matrixmarket"):
        return "matrix-market"
    if re.match(r"\d+\s+\d+:\d", next((line for line in lines if line != "0"), "")):
        return "ldac"
    return "uci" if len(lines) >= 3 and all(line.isdecimal() for line in lines[:3]) else None


def _named(grid: Grid, vocabulary: Vocabulary, open_ended: bool, notes: list[str]) -> Grid:
    """Put the vocabulary's terms in place of column numbers, and in the vocabulary's order."""
    values = grid.values
    terms = name_terms(grid.columns, vocabulary, values.shape, notes, open_ended=open_ended)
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


def _from_table(
    table: Table, source: object, layout: str | None, id_column: str | None, transpose: bool
) -> Grid:
    """Documents x terms. ``layout`` is 'wide', 'long', or None to tell from the table."""
    roles = named_roles(table, id_column) or sorted(
        table.columns[table.first.at :],
        key=lambda each: (each.is_called(_COUNT_NAMES), each.is_called(TERM_NAMES)),
    )
    if layout == "long" or (layout is None and _is_long(table, roles)):
        if len(roles) != 3:
            raise InputError(
                "A long table has three columns, or among its columns those called document, term "
                f"and count. This has {listing(table.header)}."
            )
        if not roles[1].is_called(TERM_NAMES):
            table.note(f"{table.name} was read as a long table: a line for each document and term.")
        grid = read_long(table, roles)
    elif isinstance(source, pd.DataFrame):
        counts, names = split_ids(source)
        rows = None if names is None else as_terms(names)
        grid = Grid(as_matrix(counts), rows, as_terms(counts.columns))
    else:
        grid = _wide(table, id_column)
    if transpose:
        numbered = table.header[0] in ("", "0") and is_numbering(grid.columns or ())
        grid = replace(grid.transposed(), row_numbers=numbered)
    return replace(grid, rows=grid.rows and plain_ids(as_texts(grid.rows), table))


def named_roles(table: Table, id_column: str | None = None) -> list[Column]:
    """The columns of document, term and count, if the last two have their usual names."""
    if len(columns := table.filled[table.first.at :]) > _WIDEST_LONG:
        return []
    terms = [x for x in columns if x.is_called(TERM_NAMES) and 2 * x.numbers < len(x.sample)][:1]
    counts = [each for each in columns if each.is_called(_COUNT_NAMES)][:1]
    others = [each for each in columns if each not in terms + counts]
    if not (terms and counts and others):
        return []
    ids = [each for each in others if each.name == id_column]
    ids += [each for each in others if is_id_name(each.name)]
    ids += [each for each in others if each.is_text]
    # A table with terms down the side has 'word' in its corner, and may have a document called n.
    return [(ids + others)[0], *terms, *counts] if ids or terms[0].at > others[0].at else []


def _is_long(table: Table, roles: list[Column]) -> bool:
    if len(roles) != 3 or not roles[0].sample or table.is_bare:
        return False
    headless = is_number(roles[2].name)
    ids, terms, values = ([each.name] * headless + as_texts(each.sample) for each in roles)
    if roles[1].is_called(TERM_NAMES):
        return len(set(ids)) < len(ids) or not all(map(is_number, terms))
    repeats = min(len(set(ids)), len(set(terms))) < len(ids)
    return repeats and 2 * sum(map(is_number, terms)) < len(ids) and any(map(is_number, values))


def _wide(table: Table, id_column: str | None) -> Grid:
    if table.is_bare:
        return read_wide(table, None, table.filled)
    side, doubtful = table.first, _may_be_a_term(table)
    named = next((each for each in table.columns if each.name == (id_column or "id")), side)
    # The id column may be meant for the metadata alone, and share its name with a term.
    if doubtful and named.is_text:
        return read_wide(table, named, [each for each in table.filled if each is not named])
    grid = read_wide(table, side, [each for each in table.filled if each.at > side.at])
    ids = grid.rows or []
    if len(set(ids)) == len(ids):
        return grid
    if len(set(ids)) == 1 and not side.name:
        table.note(f"Every row of {table.name} is called {ids[0]!r}, so they were numbered from 0.")
        return replace(grid, rows=None)
    if len(table.header) == 3:
        raise InputError(
            "Ids repeat in the first column. If each line is a document, a term and a count, "
            "state the long format; otherwise give each document one line, with its id first.",
            see="--format long",
        )
    if doubtful:
        raise InputError(
            f"The first column, {side.name!r}, was taken as the ids, but its values repeat. If it "
            "is a term, add a column of ids before it; otherwise give each document one line."
        )
    return grid


def _may_be_a_term(table: Table) -> bool:
    """Whether nothing shows that a wide table's first column holds ids."""
    first = table.first
    marked = not first.name or is_id_name(first.name) or first.at or table.is_bare
    return not marked and first.numbers == len(first.sample)


def _note_doubtful_ids(table: Table, grid: Grid, id_column: str | None) -> None:
    name, terms = table.header[0], grid.columns or []
    is_wide = len(terms) == len(table.header) - 1
    if is_wide and name not in (id_column, *terms) and _may_be_a_term(table):
        table.note(
            f"The first column of {table.name}, {name!r}, was taken as the ids. If it is a term, "
            "add a column of ids in front of it."
        )
