"""Count texts: choose, merge or split them into documents, and keep their metadata."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, make_labels
from topicbounds.core.metadata.parsing import as_text, is_blank
from topicbounds.readers.documents import Documents, open_documents
from topicbounds.readers.files import decoding, reading
from topicbounds.readers.tables.metadata import Keys, Metadata, attach, plain_ids, typed_frame
from topicbounds.readers.tables.table import Table
from topicbounds.readers.text.counting import Text, count_stream
from topicbounds.readers.text.preparation import Preparation, as_json
from topicbounds.store.sources import with_texts

_SPLITS = {"paragraphs": re.compile(r"\n\s*\n|\r\r"), "lines": re.compile(r"[\r\n]+")}


class CountedTexts(Corpus):
    """A corpus that remembers how it was counted."""

    preparation: Preparation
    dropped_tokens: dict[str, int]  # by reason


def count_texts(
    texts: Any,
    preparation: Preparation | None = None,
    *,
    text_column: str | None = None,
    id_column: str | None = None,
    metadata: Metadata = None,
    select: Mapping[str, object] | None = None,
    merge: str | Sequence[str] = (),
    split: str | None = None,
    join: Keys = (),
    encoding: str | None = None,
) -> CountedTexts:
    """Turn D texts into counts of V terms.

    Parameters
    ----------
    texts : path, DataFrame, dict, Series or iterable
        A table with a column of texts, a folder of text and PDF files, texts by id, or a list of
        texts or of token lists. Token lists are taken as they are.
    preparation : Preparation, optional
        How to count. By default words are stemmed and English stop words dropped.
    text_column, id_column : str, optional
        A table's columns of texts and of ids. Its other columns become metadata.
    metadata : path or DataFrame, or a list of them, optional
        More columns, with a row for each text, or for each value of one of the table's columns.
    select : dict, optional
        Keep only the rows that have these values in these columns.
    merge : str or list of str, optional
        Add up the rows that agree in these columns.
    split : 'paragraphs' or 'lines', optional
        Make a document of each piece.
    join, encoding : optional
        As for `read_counts`.

    Returns
    -------
    Corpus
        D x V. It also has ``dropped_tokens``, by reason, and ``preparation``, which counts new
        texts alike.
    """
    merge = [merge] if isinstance(merge, str) else list(merge)
    settings = Preparation() if preparation is None else preparation
    if not isinstance(settings, Preparation):
        raise InputError(f"The second argument must be a Preparation, not {settings!r}.")
    if split is not None and (split not in _SPLITS or merge):
        raise InputError("Texts split into 'paragraphs' or 'lines', and not when rows are merged.")
    with decoding(encoding), reading(texts):
        source = open_documents(texts, text_column, None if merge else id_column)
        units = _Units(source, select or {}, merge, split)
        stream = iter(units)
        first = next(stream, None)
        if first is None:
            raise InputError(
                "There are no texts" + (" with the selected values." if select else ".")
            )
        settings = settings if isinstance(first[1], str) else replace(settings, tokenized=True)
        counted = count_stream(chain([first], stream), settings)
        if not counted.counts.nnz:
            lost = ", ".join(f"{count:,} as {why}" for why, count in counted.dropped.items())
            raise InputError(
                f"No words are left to count (dropped: {lost or 'none'}). Check the column of "
                "texts and the limits on the vocabulary."
            )
        wholes = units.labels()
        ids = units.ids(wholes)
        corpus = CountedTexts(counted.counts, ids, counted.preparation.vocabulary)
    owners = np.array(units.owners)[corpus.input_rows]
    with decoding(encoding):
        kept = _with_metadata(wholes, owners, metadata, id_column, join)
    labels = replace(kept, terms=corpus.terms)
    if split is not None:
        labels = _of_pieces(corpus.labels, kept, owners)
    columns = {"text_column": text_column, "id_column": id_column, "select": select, "merge": merge}
    labels = with_texts(labels, kept, texts, **columns, split=split, encoding=encoding)
    corpus.labels = replace(
        labels,
        notes=(*source.notes, *counted.notes, *_empty_notes(corpus, units), *labels.notes),
        language=settings.stemmer,
        counting=as_json(counted.preparation),
    )
    corpus.preparation, corpus.dropped_tokens = counted.preparation, counted.dropped
    return corpus


class _Units:
    """Numbers the texts as they stream past.

    A whole is a row, a file or a merged group. A document is a whole, or a piece of a split one.
    """

    def __init__(
        self, source: Documents, select: Mapping[str, object], merge: list[str], split: str | None
    ) -> None:
        table = source.table
        if table is None and (select or merge):
            raise InputError("Only the rows of a table can be selected or merged.")
        self.source, self.split = source, split
        self.select = {
            table.position(n, "--select"): as_text(v) for n, v in select.items() if table
        }
        self.merge = [table.position(name, "--merge") for name in merge if table]
        self.names: list[str | None] = []  # of the wholes
        self.rows: list[list[Any]] = []
        self.owners: list[int] = []  # for each document, its whole
        self.written: set[int] = set()  # documents that are not blank
        self.varying: set[int] = set()  # columns that differ within a merged group
        self._groups: dict[tuple[str, ...], int] = {}

    def __iter__(self) -> Iterator[tuple[int, Text]]:
        for name, text, cells in self.source.records:
            if any(as_text(cells[at]) != value for at, value in self.select.items()):
                continue
            whole = self._whole(name, cells)
            for piece in self._pieces(text):
                if self.split or whole == len(self.owners):
                    self.owners.append(whole)
                document = len(self.owners) - 1 if self.split else whole
                if len(piece) and not is_blank(piece):
                    self.written.add(document)
                yield document, piece

    def _whole(self, name: str | None, cells: list[Any]) -> int:
        if self.merge:
            key = tuple(as_text(cells[at]) for at in self.merge)
            if "" in key:
                raise InputError("A row is blank in a column to merge by. Fill it in on every row.")
            if (whole := self._groups.setdefault(key, len(self.names))) < len(self.names):
                pairs = enumerate(zip(cells, self.rows[whole], strict=True))
                self.varying.update(at for at, (a, b) in pairs if as_text(a) != as_text(b))
                return whole
        self.names.append(name)
        self.rows.append(cells)
        return len(self.names) - 1

    def _pieces(self, text: Any) -> list[Any]:
        if isinstance(text, list | tuple | np.ndarray):
            if self.split or not all(isinstance(token, str) for token in text):
                raise InputError("A list of tokens must hold strings only, and cannot be split.")
            return [text]
        text = text if isinstance(text, str) else as_text(text)
        if self.split is None:
            return [text]
        return [piece for piece in _SPLITS[self.split].split(text) if piece.strip()] or [""]

    def labels(self) -> Labels:
        """The ids and own metadata of the wholes."""
        source, table = self.source, self.source.table
        names = None if None in self.names else [str(name) for name in self.names]
        if table is not None and self.merge:
            parts = [plain_ids(table, list(part)) for part in zip(*self._groups, strict=True)]
            names = ["_".join(key) for key in zip(*parts, strict=True)]
        elif table is not None and names is not None:
            names = plain_ids(table, names)
            if source.guessed_ids and ("" in names or len(set(names)) < len(names)):
                names = None
        if table is not None and names is None and len(table.header) > 1:
            table.note("The rows are numbered from 0; name a column of ids, or merge rows.")
        labels = make_labels((len(self.names), 0), names, ())
        return labels if table is None else replace(labels, metadata=self._columns(table))

    def _columns(self, table: Table) -> pd.DataFrame:
        if self.varying:
            names = listing(table.header[at] for at in sorted(self.varying))
            table.note(f"Columns that vary within a merged document were left out: {names}.")
        kept = set(range(len(table.header))) - self.varying - {self.source.text_at}
        columns = {at: [row[at] for row in self.rows] for at in sorted(kept)}
        return typed_frame(table, columns, self.source.id_at)

    def ids(self, wholes: Labels) -> Sequence[str] | None:
        if self.split is None:
            return None if wholes.positional else wholes.documents
        if len(self.owners) == len(self.names):
            self.source.notes.append(f"No text has several {self.split}; try splitting by lines.")
        starts = np.searchsorted(self.owners, self.owners).tolist()
        pieces = enumerate(zip(self.owners, starts, strict=True))
        return [f"{wholes.documents[whole]}#{at - start + 1}" for at, (whole, start) in pieces]


def _with_metadata(
    wholes: Labels, owners: Any, metadata: Metadata, id_column: str | None, join: Keys
) -> Labels:
    """The wholes that have words, with the table's own columns and the outside metadata."""
    used = np.unique(owners)
    names = np.array(wholes.documents, dtype=object)
    kept = replace(
        wholes,
        documents=tuple(names[used]),
        dropped=tuple(np.delete(names, used)),
        metadata=wholes.metadata.reindex(used).set_axis(list(names[used])),
    )
    return attach(kept, metadata, id_column, join, required=id_column not in kept.metadata.columns)


def _of_pieces(pieces: Labels, wholes: Labels, owners: Any) -> Labels:
    """Give each piece of a split text the metadata of its whole."""
    frame = wholes.metadata
    if "document" not in frame.columns:
        frame = frame.assign(document=list(wholes.documents))
    rows = np.unique(owners, return_inverse=True)[1]
    metadata = frame.iloc[rows].set_axis(list(pieces.documents))
    return replace(pieces, metadata=metadata, notes=wholes.notes, joined_on=wholes.joined_on)


def _empty_notes(corpus: Corpus, units: _Units) -> list[str]:
    rows = np.delete(np.arange(len(units.owners)), corpus.input_rows).tolist()
    reasons: dict[str, list[str]] = {}
    for row, name in zip(rows, corpus.labels.dropped, strict=True):
        written = row in units.written
        reason = "they hold only stop words or dropped terms" if written else "they are blank"
        reasons.setdefault(reason, []).append(name)
    return [f"Left out because {reason}: {listing(names)}." for reason, names in reasons.items()]
