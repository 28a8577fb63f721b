"""Read word counts, from a wide or long table or from the file of a bare matrix."""

import re
import warnings
from array import array
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus, as_matrix, split_ids
from topicbounds.core.errors import InputError, listing, require_choice
from topicbounds.core.metadata.parsing import as_terms, as_texts, is_number
from topicbounds.core.pairing import is_id_name, is_numbering, numbering
from topicbounds.readers.files import decoding, kind_of, open_bytes, open_text, parsing, reading
from topicbounds.readers.tables.column_types import plain_ids
from topicbounds.readers.tables.metadata import Keys, Metadata, attach
from topicbounds.readers.tables.numeric_tables import TERM_NAMES, Grid, read_long, read_wide
from topicbounds.readers.tables.table import Column, Table
from topicbounds.readers.vocabulary import Vocabulary, name_terms

MOST_NAMES = 10_000_000  # documents, or terms
_MOST_UNUSED = 1_000_000  # beyond this, rows or columns that outnumber the entries are a mistake
_BANNER = re.compile(
    r"%%matrixmarket matrix (coordinate|array) "
    r"(real|double|(unsigned-)?integer) (general|symmetric)"
)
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
    if format is not None:
        require_choice("The format", format, FORMATS)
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
    values, own = grid.values, grid.columns
    if own and (places := numbering(own)):
        values, own = values[:, np.argsort(places)], None
    terms = name_terms(own, vocabulary, values.shape, notes, open_ended=open_ended)
    if open_ended:
        values.resize((values.shape[0], len(terms)))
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


def require_plausible(shape: tuple[int, ...], entries: int) -> None:
    """Refuse a size from a header before anything of that size is allocated."""
    if min(shape) < 1 or max(shape) > min(MOST_NAMES, entries + _MOST_UNUSED):
        raise InputError(
            f"The file claims a size of {shape[0]:,} x {shape[1]:,} for {entries:,} counts. Check "
            f"its header and numbering; the limit is {MOST_NAMES:,} documents or terms."
        )


def _read_uci(path: str | Path) -> sparse.coo_array:
    with open_text(path) as file:
        return _coordinates(file)


def _read_matrix_market(path: str | Path) -> Any:
    with open_text(path) as file:
        banner = file.readline().lower().split()
        if not _BANNER.fullmatch(" ".join(banner)):
            raise InputError(
                f"The first line is {' '.join(banner)[:60]!r}. Counts need '%%MatrixMarket matrix "
                "coordinate integer general'; a pattern matrix holds none."
            )
        if banner[2] == "coordinate":
            matrix = _coordinates(file)
            mirrored = banner[4] == "symmetric" and matrix.shape[0] == matrix.shape[1]
            return matrix + sparse.tril(matrix, -1).T if mirrored else matrix
        rows, columns = _sizes(file, 2)
        return _numbers(file, 1, rows * columns).reshape(columns, rows).T


def _read_ldac(path: str | Path) -> sparse.csr_array:
    entries, ends = array("d"), [0]
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.replace(":", " ").split()):
                continue
            pairs = line.count(":")
            try:
                entries.extend(map(float, fields[1:]))
                whole = int(fields[0]) == pairs and len(fields) == 2 * pairs + 1
            except ValueError:
                whole = False
            if not whole:
                raise InputError(
                    f"Line {number} must give its number of terms and then as many term:count "
                    f"pairs, but starts {line[:30].strip()!r} and has {pairs}. It may be truncated."
                )
            ends.append(len(entries) // 2)
    terms, counts = np.frombuffer(entries).reshape(-1, 2).T
    _require_numbers("term", terms, 0, MOST_NAMES)
    shape = (len(ends) - 1, int(terms.max(initial=0)) + 1)
    require_plausible(shape, len(counts))
    return sparse.csr_array((counts, terms.astype(np.int32), ends), shape=shape)


def load_arrays(path: str | Path) -> dict[str, Array]:
    """The arrays of a .npz file, or the one of a .npy file under the name ''."""
    with open_bytes(path) as file, parsing("a NumPy file"):
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {name: _member(loaded, name) for name in loaded.files}
        except MemoryError:
            raise InputError(
                "Its header claims more data than fits in memory. Save it again."
            ) from None


def _member(archive: Any, name: str) -> Any:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return np.array(None)  # never unpickled, and refused only by whoever needs it


def read_numpy(path: str | Path) -> Any:
    arrays = load_arrays(path)
    if "shares" in arrays:
        raise InputError("This is a fitted model, not counts. Read it as a model.", see="--model")
    if "format" in arrays and "data" in arrays:
        with open_bytes(path) as file, parsing("a SciPy sparse matrix"):
            require_plausible(tuple(arrays["shape"].tolist()), arrays["data"].size)
            matrix = sparse.load_npz(file)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return matrix
    matrices = [each for each in arrays.values() if each.ndim == 2]
    if len(matrices) != 1:
        raise InputError("The file must hold exactly one numeric matrix, documents x terms.")
    return matrices[0]


def _sizes(file: IO[str], count: int) -> list[int]:
    fields: list[str] = []
    while len(fields) < count and (line := file.readline()):
        fields += [] if line.startswith("%") else line.split()
    if len(fields) != count or not all(each.isdecimal() and len(each) < 30 for each in fields):
        raise InputError(f"The header must give {count} sizes, not {' '.join(fields)[:60]!r}.")
    return [int(each) for each in fields]


def _coordinates(file: IO[str]) -> sparse.coo_array:
    rows, columns, promised = _sizes(file, 3)
    require_plausible((rows, columns), promised)
    entries = _numbers(file, 3, promised)
    _require_numbers("row", entries[:, 0], 1, rows)
    _require_numbers("column", entries[:, 1], 1, columns)
    places = entries[:, :2].astype(np.int32) - 1
    return sparse.coo_array((entries[:, 2], tuple(places.T)), shape=(rows, columns))


def _numbers(file: IO[str], width: int, promised: int) -> Array:
    with parsing(f"lines of {width} numbers"), warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(file, comments="%", ndmin=2)  # it warns of no lines, as we do below
    if values.shape != (promised, width):
        raise InputError(
            f"The header promises {promised:,} lines of {width} numbers, but there are "
            f"{len(values):,} of {values.shape[1]}. The file is truncated or its header is wrong."
        )
    return values


def _require_numbers(kind: str, numbers: Array, first: int, last: int) -> None:
    valid = (numbers >= first) & (numbers <= last) & (numbers == np.rint(numbers))
    if (wrong := np.flatnonzero(~valid)).size:
        raise InputError(
            f"Entry {wrong[0] + 1:,} has {kind} number {numbers[wrong[0]]:.15g}. In this format "
            f"they run from {first} to {last:,}."
        )


_MATRICES = {
    "matrix-market": _read_matrix_market,
    "uci": _read_uci,
    "ldac": _read_ldac,
    "numpy": read_numpy,
}
FORMATS = ("wide", "long", *_MATRICES)
