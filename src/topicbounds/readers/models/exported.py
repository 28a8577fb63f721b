"""A model that another program saved: a table of topics and one of shares, MALLET's or stm's.

Leaving a column of a table out is safe here, since the rest must still sum to one.
"""

import re
import warnings
from array import array
from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
from scipy.sparse import coo_array

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import make_labels, without_empty
from topicbounds.core.metadata.parsing import as_number, as_text, as_texts, is_number
from topicbounds.core.model import ROW_SUM_TOLERANCE, Factorization, Posterior
from topicbounds.core.pairing import counts_from_zero, is_id_name, is_row_number_name, pair_topics
from topicbounds.readers.counts import read_numpy, require_plausible
from topicbounds.readers.files import kind_of, open_bytes, open_text, parsing, reading
from topicbounds.readers.models.alignment import from_dirichlet
from topicbounds.readers.tables.column_types import plain_ids
from topicbounds.readers.tables.numeric_tables import TERM_NAMES, Grid, read_long, read_wide
from topicbounds.readers.tables.table import Column, Table

_VALUE_NAMES = {
    *("beta", "gamma", "phi", "theta", "probability", "prob", "p"),
    *("share", "proportion", "weight", "value"),
}
_WIDEST_LONG = 100  # columns
_UNLIKE_WORDS = "The topics list different words; the file may be truncated."
_STM_REMEDY = (
    "A fit that was made inside a function holds R code too. Save only its estimates, with "
    'saveRDS(fit[c("theta", "beta", "vocab")], "fit.rds"). If R cannot load it, it is truncated.'
)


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
        return _mallet_topics(path)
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
            raise InputError(_UNLIKE_WORDS)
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
        return _mallet_shares(path)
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


def read_mallet_state(path: Path, doc_topics: Path | None) -> Posterior:
    """The posterior given the last sweep's assignments; doc-topics adds names and own shares."""
    with open_text(path) as file, parsing("a MALLET state file"):
        file.readline()
        alpha, beta = (np.array(file.readline().split(":")[1].split(), float) for _ in range(2))
        assignments, words, sources = array("i"), {}, {}
        for line in filter(str.strip, file):
            # A source may hold spaces, so the fields are taken from the right.
            start, _, number, word, topic = line.rsplit(None, 4)
            document, _, source = start.partition(" ")
            assignments.extend((int(document), int(number), int(topic)))
            words[int(number)], sources[int(document)] = word, source
        documents, terms, topics = np.frombuffer(assignments, np.int32).reshape(-1, 3).T
        require_plausible(sizes := (int(documents.max()) + 1, int(terms.max()) + 1), len(terms))
        if not line.endswith(("\n", "\r")):
            raise EOFError("its last line is cut short")
        ones = np.ones(len(terms), np.int32)
        shares = coo_array((ones, (documents, topics)), (sizes[0], len(alpha))).toarray()
        weights = coo_array((ones, (topics, terms)), (len(alpha), sizes[1])).toarray()
    own = None if doc_topics is None else _mallet_shares(doc_topics)
    count = len(shares if own is None else own.values)
    if own is not None and (count < len(shares) or own.values.shape[1] != len(alpha)):
        raise InputError(f"{doc_topics} has other documents or topics. Give files of one run.")
    names = _mallet_ids([sources.get(row, f"(empty {row})") for row in range(count)])
    vocabulary = [words.get(at, f"(unused {at})") for at in range(weights.shape[1])]
    labels = make_labels((count, len(vocabulary)), (own and own.rows) or names, vocabulary)
    labels = without_empty(labels, [row in sources for row in range(count)])
    rows = sorted(sources)
    posterior = from_dirichlet(shares[rows] + alpha, weights + beta, labels, "MALLET", alpha, beta)
    if own is None:
        return posterior
    with reading(doc_topics):
        return _with_own_shares(posterior, own.values[rows], shares[rows].sum(axis=1), path)


def _with_own_shares(posterior: Posterior, given: Array, lengths: Array, path: Path) -> Posterior:
    mean, labels = posterior.mean(), posterior.labels
    own = Factorization(given, mean.topics)
    differ = ~np.isclose(own.shares, mean.shares, atol=0.01).all(axis=1)
    if (differ & (lengths > 1)).any():
        raise InputError(f"These shares are not those of {path}. Give files of one run.")
    if differ.any():
        own.shares[differ] = mean.shares[differ]
        labels = labels.noting(
            "MALLET's doc-topics file adds a token to one-word documents, so the state's shares "
            f"were used for {listing(np.array(labels.documents)[differ])}."
        )
    own_fit = Factorization.trusted(own.shares, own.topics, labels)
    return replace(posterior, labels=labels, own_fit=own_fit)


def _mallet_shares(path: Path) -> Grid:
    """Either a share for every topic in order, or pairs of topic and share."""
    with reading(path), open_text(path) as file, parsing("a MALLET doc-topics file"):
        lines = (line.rstrip() for line in file if line.strip() and not line.startswith("#"))
        rows = [line.split("\t") if "\t" in line else line.split() for line in lines]
        if not all(each.isdecimal() for row in rows for each in row[2::2]):
            if short := [row[1] for row in rows if len(row) != len(rows[0])]:
                raise EOFError(f"the row of {short[0]!r} has another number of shares")
            shares = np.array([row[2:] for row in rows], dtype=float)
        else:
            topics = 1 + max(int(each) for row in rows for each in row[2::2])
            require_plausible((len(rows), topics), 0)
            shares = np.zeros((len(rows), topics))
            for at, row in enumerate(rows):
                shares[at, list(map(int, row[2::2]))] = list(map(float, row[3::2]))
        return Grid(shares, _mallet_ids([row[1] for row in rows]), as_texts(range(shares.shape[1])))


def _mallet_topics(path: Path) -> Grid:
    with open_text(path) as file, parsing("a MALLET topic-word-weights file"):
        lines = filter(None, map(str.rstrip, file))
        topics, words, weights = zip(*(line.split("\t") for line in lines), strict=True)
        matrix = np.array(weights, dtype=float).reshape(int(topics[-1]) + 1, -1)
    words = tuple(word.strip(" ") for word in words)
    terms = words[: matrix.shape[1]]
    if words != terms * len(matrix):
        raise InputError(_UNLIKE_WORDS)
    return Grid(normalize_rows(matrix), as_texts(range(len(matrix))), list(terms))


def _mallet_ids(names: list[str]) -> list[str] | None:
    """Ids, if they are distinct. Files are named as in a folder of texts: no path or extension."""
    if "NA" in names or len(set(names)) < len(names):
        return None
    if any(re.match(r"file:|/|[A-Za-z]:\\", name) for name in names):
        paths = [PureWindowsPath(unquote(name)) for name in names]  # which takes either slash
        if len({path.stem for path in paths}) == len(paths):
            return [path.stem for path in paths]
        folders = zip(*(path.parent.parts for path in paths), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, folders)))
        return ["/".join(path.parts[shared:]) for path in paths]
    return names


def read_stm(path: Path) -> Factorization:
    """Only the estimates are converted: a fit also holds R calls and environments."""
    from rdata.conversion import convert
    from rdata.parser import parse_data

    quiet = warnings.catch_warnings(action="ignore")
    with open_bytes(path) as file, parsing("an R data file", _STM_REMEDY), quiet:
        data = file.read()
        top = parse_data(data, extension=".rda" if data.startswith(b"RDX") else ".rds").object
        saved = _pair_list(top).values() if top.info.type.name == "LIST" else [top]
        fits = [
            parts for parts in map(_named_list, saved) if {"theta", "beta", "vocab"} <= set(parts)
        ]
        if len(fits) != 1:
            raise InputError(
                f"The file holds {len(fits)} stm fits. Save one with saveRDS(fit, 'fit.rds'), or "
                "write the shares and topics of another kind of model to two CSV files."
            )
        logarithms = _named_list(fits[0]["beta"])["logbeta"].value
        if len(logarithms) != 1:
            raise InputError(
                "This stm fit has content covariates, so its topics differ between documents and "
                "it is not one factorization. Fit it without the content argument."
            )
        shares, topics = np.asarray(convert(fits[0]["theta"])), np.exp(convert(logarithms[0]))
        terms = list(convert(fits[0]["vocab"]))
    return Factorization(shares, np.asarray(topics), terms=terms)


def _pair_list(node: Any) -> dict[str, Any]:
    """An R pair list, by name."""
    found = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        found[symbol.value.value.decode(errors="replace")] = node.value[0]
        node = node.value[1]
    return found


def _named_list(node: Any) -> dict[str, Any]:
    """The elements of a named R list."""
    names = _pair_list(node.attributes).get("names")
    if node.info.type.name != "VEC" or names is None:
        return {}
    pairs = zip(names.value, node.value, strict=True)
    return {(name.value or b"").decode(errors="replace"): part for name, part in pairs}
