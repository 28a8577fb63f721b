"""A model in two files, one of topics and one of shares, as any program can export it.

Leaving a column of a table out is safe here, since the rest must still sum to one.
"""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from topicbounds.core.arrays import normalize_rows
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_number, as_text, as_texts, is_number
from topicbounds.core.model import ROW_SUM_TOLERANCE, Factorization
from topicbounds.core.pairing import counts_from_zero, is_id_name, is_row_number_name, pair_topics
from topicbounds.readers.files import kind_of, reading
from topicbounds.readers.matrices import read_numpy
from topicbounds.readers.models import mallet
from topicbounds.readers.tables.column_types import plain_ids
from topicbounds.readers.tables.numeric_tables import TERM_NAMES, Grid, read_long, read_wide
from topicbounds.readers.tables.table import Column, Table

_VALUE_NAMES = {
    *("beta", "gamma", "phi", "theta", "probability", "prob", "p"),
    *("share", "proportion", "weight", "value"),
}
_WIDEST_LONG = 100  # columns


def read_two_tables(path: Path, shares_path: Path, id_column: str | None) -> Factorization:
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
    numbered = shares.row_numbers or counts_from_zero(model.documents)
    model.labels = replace(model.labels, positional=numbered).noting(*notes, *paired.notes)
    return model


def _topics(path: Path, notes: list[str]) -> Grid:
    """A row a topic."""
    if (kind := kind_of(path)) == "MALLET topics":
        return mallet.read_word_weights(path)
    grid = Grid(read_numpy(path)) if kind == "npy" else _topic_table(Table(path, notes))
    if grid.values.dtype.kind not in "iuf":
        raise InputError("The topics must be a matrix of numbers.")
    by_row, by_column = (np.median(np.abs(grid.values.sum(axis=axis) - 1)) for axis in (1, 0))
    if by_row > ROW_SUM_TOLERANCE and by_column < by_row and by_column < 0.5:
        notes.append(f"{Path(path).name} has a column for each topic.")
        return grid.transposed()
    return grid


def _topic_table(table: Table) -> Grid:
    if roles := _long_roles(table, None):
        term, topic, value = roles
        return read_long(table, [topic, term, value], whole=False)
    first = [as_number(cell) for cell in (table.header[0], *table.columns[0].sample[:1])]
    if first == [0, 0] and list(map(is_number, table.header)) == [True, False, True]:
        # These are MALLET's lines of topic, word and weight, saved again from a spreadsheet.
        grid = read_long(table, table.columns, whole=False)
        if not grid.values.all():
            raise InputError(mallet.UNLIKE_WORDS)
        return replace(grid, values=normalize_rows(grid.values))
    side = _side(table, next((name for name in table.header if name.lower() == "topic"), None))
    used = _numeric_columns(table, side)
    if len(used) < 2 and any(each.is_text and each is not side for each in table.columns):
        raise InputError(
            "This lists only each topic's top words, and the probability of every word is needed. "
            "Export MALLET's state or topic-word-weights file, or posterior(fit)$terms from R's "
            "topicmodels. A long table needs the columns topic, term and beta."
        )
    return _wide(table, side, used)


def _shares(path: Path, topics: Grid, id_column: str | None, notes: list[str]) -> Grid:
    """A row a document."""
    if (kind := kind_of(path)) == "MALLET shares":
        notes.append("MALLET invents shares for empty documents; its state file shows which.")
        return mallet.read_doc_topics(path)
    if kind == "npy":
        return Grid(read_numpy(path))
    table, n_topics = Table(path, notes), len(topics.values)
    if roles := _long_roles(table, id_column):
        grid = read_long(table, roles, whole=False)
    else:
        side, first = _side(table, id_column), table.columns[0]
        used = _numeric_columns(table, side)
        marked = _is_marked(first) or first.name == id_column or first.is_text
        if side is first and not marked and len(used) + 1 == n_topics:  # shares may be 0 and 1
            side, used = None, [first, *used]
        if len(used) > n_topics and not table.is_bare:
            used = _topic_columns(used, topics)
        grid = _wide(table, side, used)
    return replace(grid, rows=grid.rows and plain_ids(as_texts(grid.rows), table))


def _long_roles(table: Table, id_column: str | None) -> list[Column]:
    """The columns of the document or term, the topic and the probability, as tidytext has them."""
    topic = next((each for each in table.columns if each.name.lower() == "topic"), None)
    if not topic or len(table.columns) > _WIDEST_LONG:
        return []
    others = [each for each in table.filled if each is not topic]
    others = [each for each in others if not is_row_number_name(each.name) or len(others) == 2]
    fractions = list(filter(_has_fractions, others))
    values = [x for x in others if x.is_called(_VALUE_NAMES)] or fractions * (len(fractions) == 1)
    others = [each for each in others if each not in fractions + values]
    rows = [each for each in others if each.name == id_column]
    rows += [each for each in others if is_id_name(each.name) or each.is_called(TERM_NAMES)]
    rows += [each for each in others if each.is_text] + others
    # Beside a column for each topic, 'topic' and 'probability' describe the dominant one.
    is_long = values and rows and (topic.repeats or rows[0].repeats) and len(fractions) <= 2
    return [rows[0], topic, values[0]] if is_long else []


def _side(table: Table, id_column: str | None) -> Column | None:
    """The column that names the rows, if one does."""
    if table.is_bare:
        return None
    stated = next((each for each in table.columns if each.name == id_column), None)
    if stated and not (_has_fractions(stated) or stated.repeats):
        return stated
    if (first := table.first).at or (_is_marked(first) and first.name != "docnum"):
        return first
    texts = (each for each in table.columns if each.is_text)
    if _has_fractions(first):
        return next(texts, None)
    return next((each for each in texts if each is first or is_id_name(each.name)), first)


def _is_marked(column: Column) -> bool:
    return is_id_name(column.name) or is_row_number_name(column.name)


def _numeric_columns(table: Table, side: Column | None) -> list[Column]:
    start = table.first.at or bool(side and side.at and is_row_number_name(table.header[0]))
    return [x for x in table.filled if x.at >= start and x is not side and not x.is_text]


def _topic_columns(numeric: list[Column], topics: Grid) -> list[Column]:
    """Those named as the topics are, or else a numbered series such as Topic1, Topic2, ..."""
    n_topics, series = len(topics.values), defaultdict(list)
    if len(named := [each for each in numeric if each.name in (topics.rows or ())]) == n_topics:
        return named
    for column in numeric:
        if found := re.match(r"(\D*)\d", column.name):
            series[found[1]].append(column)
    if len(whole := [each for each in series.values() if len(each) == n_topics]) == 1:
        return whole[0]
    raise InputError(
        f"There are {len(numeric)} columns of numbers for {n_topics} topics: "
        f"{listing((each.name for each in numeric), 30)}. Remove those that are not shares, "
        "or check that both tables come from one fit and that this has a row a document."
    )


def _wide(table: Table, side: Column | None, used: list[Column]) -> Grid:
    kept = {side, *used}
    if skipped := listing(each.name for each in table.columns if each.name and each not in kept):
        table.note(f"Columns of {table.name} without probabilities were left out: {skipped}.")
    return read_wide(table, side, used, whole=False)


def _has_fractions(column: Column) -> bool:
    """Whether a column holds numbers up to 1, and not just 0 and 1 without decimals."""
    cells = list(filter(is_number, column.sample))
    small = all(abs(as_number(cell) or as_number(cell, ",") or 0) <= 1 for cell in cells)
    return small and not all(as_text(cell).isdecimal() for cell in cells)
