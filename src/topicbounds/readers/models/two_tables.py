"""A model in two files, one of topics and one of shares, as any program can export it.

Leaving a column of a table out is safe here, since the rest must still sum to one.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import normalize_rows
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import (
    as_number,
    as_text,
    is_id_name,
    is_number,
    is_row_number_name,
)
from topicbounds.core.model import ROW_SUM_TOLERANCE, Factorization
from topicbounds.core.pairing import is_numbering, pair_topics
from topicbounds.readers.files import file_name, first_bytes, reading
from topicbounds.readers.matrices import NPY, read_numpy
from topicbounds.readers.models import mallet
from topicbounds.readers.tables.metadata import plain_ids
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

_VALUE_NAMES = {
    *("beta", "gamma", "phi", "theta", "probability", "prob", "p"),
    *("share", "proportion", "weight", "value"),
}
_WIDEST_LONG = 100  # columns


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
        grid = _dense(read_topics(table))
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
    grid = _dense(read_shares(table, len(topics.values), topics.rows, id_column))
    rows = grid.rows and plain_ids(table, list(map(as_text, grid.rows)))
    notes += table.notes
    return replace(grid, rows=rows)


def _dense(grid: Grid) -> Grid:
    return replace(grid, values=grid.values.toarray())


def read_topics(table: Table) -> Grid:
    """A row a topic, or a row a term if the table is wide and was written that way."""
    if roles := _long_roles(table, None):
        return read_long(table, Roles(roles.column, roles.row, roles.value), whole=False)
    if _is_word_weights(table):
        grid = read_long(table, Roles(0, 1, 2), whole=False)
        if np.count_nonzero(grid.values.data) < np.prod(grid.values.shape):
            raise InputError("The topics list different words; the file may be truncated.")
        return replace(grid, values=sparse.csr_array(normalize_rows(grid.values.toarray())))
    side = _side(table, next((name for name in table.header if name.lower() == "topic"), None))
    used = _numeric_columns(table, side)
    if len(used) < 2 and set(text_columns(table)) - {side}:
        raise InputError(
            "This lists only each topic's top words, and the probability of every word is needed. "
            "Export MALLET's state or topic-word-weights file, or posterior(fit)$terms from R's "
            "topicmodels. A long table needs the columns topic, term and beta."
        )
    return _wide(table, side, used)


def read_shares(
    table: Table, n_topics: int, names: Sequence[str] | None, id_column: str | None
) -> Grid:
    """A row a document. ``names`` are the topics' labels in their own table, if they have any."""
    if roles := _long_roles(table, id_column):
        return read_long(table, roles, whole=False)
    side = _side(table, id_column)
    used = _numeric_columns(table, side)
    unmarked = side == 0 and not _is_marked(table, 0, id_column) and 0 not in text_columns(table)
    if unmarked and len(used) + 1 == n_topics:  # shares of 0 and 1 look like ids
        side, used = None, [0, *used]
    if len(used) > n_topics and not is_bare(table):
        used = _topic_columns(table, used, n_topics, names)
    return _wide(table, side, used)


def _is_word_weights(table: Table) -> bool:
    """MALLET's lines of topic, word and weight, saved again from a spreadsheet."""
    numeric = list(map(is_number, table.header))
    first = [as_number(row[0]) for row in (table.header, *table.sample[:1])]
    return numeric == [True, False, True] and first == [0, 0]


def _long_roles(table: Table, id_column: str | None) -> Roles | None:
    """The columns of the document or term, the topic and the probability, as tidytext has them."""
    names = [name.lower() for name in table.header]
    if "topic" not in names or len(names) > _WIDEST_LONG:
        return None
    topic = names.index("topic")
    others = [at for at in filled_columns(table) if at != topic]
    others = [at for at in others if not is_row_number_name(table.header[at]) or len(others) == 2]
    fractions = [at for at in others if _has_fractions(table, at)]
    values = [at for at in others if names[at] in _VALUE_NAMES] or fractions * (len(fractions) == 1)
    others = [at for at in others if at not in fractions and at not in values]
    rows = [at for at in others if table.header[at] == id_column]
    rows += [at for at in others if is_id_name(names[at]) or names[at] in TERM_NAMES]
    rows += [at for at in text_columns(table) if at in others] + others
    if not (values and rows and _repeats(table, topic) + _repeats(table, rows[0])):
        return None
    # Beside a column for each topic, 'topic' and 'probability' describe the dominant one.
    return None if len(fractions) > 2 else Roles(rows[0], topic, values[0])


def _side(table: Table, id_column: str | None) -> int | None:
    """The column that names the rows, if one does."""
    if is_bare(table):
        return None
    texts, first = text_columns(table), first_column(table)
    if id_column is not None and id_column in table.header:
        at = table.header.index(id_column)
        if not (_has_fractions(table, at) or _repeats(table, at)):
            return at
    if first or (_is_marked(table, 0, None) and table.header[0] != "docnum"):
        return first
    if _has_fractions(table, 0):
        return next(iter(texts), None)
    named = [at for at in texts if is_id_name(table.header[at])]
    return named[0] if named and 0 not in texts else 0


def _is_marked(table: Table, at: int, id_column: str | None) -> bool:
    name = table.header[at]
    return name == id_column or is_id_name(name) or is_row_number_name(name)


def _numeric_columns(table: Table, side: int | None) -> list[int]:
    left_out = {side, *text_columns(table), *range(first_column(table))}
    if side and is_row_number_name(table.header[0]):
        left_out.add(0)
    return [at for at in filled_columns(table) if at not in left_out]


def _topic_columns(
    table: Table, numeric: list[int], n_topics: int, names: Sequence[str] | None
) -> list[int]:
    """Those named as the topics are, or else a numbered series such as Topic1, Topic2, ..."""
    if len(named := [at for at in numeric if table.header[at] in (names or ())]) == n_topics:
        return named
    series = defaultdict(list)
    for at in numeric:
        if found := re.match(r"(\D*)\d", table.header[at]):
            series[found[1]].append(at)
    if len(whole := [each for each in series.values() if len(each) == n_topics]) == 1:
        return whole[0]
    raise InputError(
        f"There are {len(numeric)} columns of numbers for {n_topics} topics: "
        f"{listing((table.header[at] for at in numeric), 30)}. Remove those that are not shares, "
        "or check that both tables come from one fit and that this has a row a document."
    )


def _wide(table: Table, side: int | None, used: list[int]) -> Grid:
    kept = {side, *used}
    if skipped := [name for at, name in enumerate(table.header) if name and at not in kept]:
        table.note(
            f"Columns of {table.name} without probabilities were left out: {listing(skipped)}."
        )
    return read_wide(table, side, used, whole=False)


def _has_fractions(table: Table, at: int) -> bool:
    """Whether a column holds numbers up to 1, and not just 0 and 1 without decimals."""
    cells = [row[at] for row in table.sample if is_number(row[at])]
    small = all(abs(as_number(cell) or as_number(cell, ",") or 0) <= 1 for cell in cells)
    return small and not all(table.name_in(cell).isdecimal() for cell in cells)


def _repeats(table: Table, at: int) -> bool:
    return len({table.name_in(row[at]) for row in table.sample}) < len(table.sample)
