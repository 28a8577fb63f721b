"""MALLET's state, doc-topics and topic-word-weights files."""

import re
from array import array
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np
from scipy.sparse import coo_array

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import make_labels, without_empty
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import Posterior
from topicbounds.readers.files import open_text, parsing, reading
from topicbounds.readers.matrices import require_plausible
from topicbounds.readers.models.alignment import from_dirichlet
from topicbounds.readers.tables.numeric_tables import Grid

UNLIKE_WORDS = "The topics list different words; the file may be truncated."


def read_state(path: Path, doc_topics: Path | None) -> Posterior:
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
    own = None if doc_topics is None else read_doc_topics(doc_topics)
    count = len(shares if own is None else own.values)
    if own is not None and (count < len(shares) or own.values.shape[1] != len(alpha)):
        raise InputError(f"{doc_topics} has other documents or topics. Give files of one run.")
    names = _names([sources.get(row, f"(empty {row})") for row in range(count)])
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


def read_doc_topics(path: Path) -> Grid:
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
        return Grid(shares, _names([row[1] for row in rows]), as_texts(range(shares.shape[1])))


def read_word_weights(path: Path) -> Grid:
    with open_text(path) as file, parsing("a MALLET topic-word-weights file"):
        lines = filter(None, map(str.rstrip, file))
        topics, words, weights = zip(*(line.split("\t") for line in lines), strict=True)
        matrix = np.array(weights, dtype=float).reshape(int(topics[-1]) + 1, -1)
    words = tuple(word.strip(" ") for word in words)
    terms = words[: matrix.shape[1]]
    if words != terms * len(matrix):
        raise InputError(UNLIKE_WORDS)
    return Grid(normalize_rows(matrix), as_texts(range(len(matrix))), list(terms))


def _names(names: list[str]) -> list[str] | None:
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
