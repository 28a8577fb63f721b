"""Count texts: choose, merge or split them into documents, and keep their metadata."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, make_labels
from topicbounds.core.metadata.parsing import as_text, is_id_name
from topicbounds.core.model import Factorization
from topicbounds.core.pairing import numbering
from topicbounds.core.posterior import Posterior
from topicbounds.readers.documents import open_documents
from topicbounds.readers.files import decoding, reading
from topicbounds.readers.tables.metadata import Keys, Metadata, attach, plain_ids, typed_frame
from topicbounds.readers.tables.table import Table
from topicbounds.readers.text.counting import Text, count_stream
from topicbounds.readers.text.inference import SAMPLED_CHARACTERS, described, preparation_like
from topicbounds.readers.text.preparation import Preparation, as_json, from_json
from topicbounds.store.sources import with_texts

_SPLITS = {"paragraphs": re.compile(r"\n\s*\n|\r\r"), "lines": re.compile(r"[\r\n]+")}


class CountedTexts(Corpus):
    """A corpus that remembers how it was counted."""

    preparation: Preparation
    dropped_tokens: dict[str, int]  # by reason


def count_texts(
    texts: Any,
    preparation: Preparation | Factorization | Posterior | None = None,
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
    preparation : Preparation or model, optional
        How to count. By default words are stemmed and English stop words dropped. Under a model,
        the texts are counted as its own were, which for another program's its terms must show.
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
    if not isinstance(preparation, Preparation | Factorization | Posterior | None):
        raise InputError(f"The second argument must be a Preparation, not {preparation!r}.")
    with decoding(encoding), reading(texts):
        units = _Units(texts, text_column, id_column, select or {}, merge, split)
        stream, first = iter(units), list[tuple[int, Text]]()
        size = 0
        while size < SAMPLED_CHARACTERS and (pair := next(stream, None)):
            first.append(pair)
            size += 1 + len(pair[1])
        if not first:
            raise InputError(
                "There are no texts" + (" with the selected values." if select else ".")
            )
        settings, inferred = _settings(preparation, [text for _, text in first])
        counted = count_stream(chain(first, stream), settings)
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
        notes=(
            *units.source.notes,
            *inferred,
            *counted.notes,
            *_empty_notes(corpus, units, counted.placeholders),
            *labels.notes,
        ),
        language=settings.stemmer,
        counting=as_json(counted.preparation),
    )
    corpus.preparation, corpus.dropped_tokens = counted.preparation, counted.dropped
    return corpus


def texts_of(
    texts: Any,
    documents: Iterable[object],
    *,
    text_column: str | None = None,
    id_column: str | None = None,
    metadata: Metadata = None,
    select: Mapping[str, object] | None = None,
    merge: str | Sequence[str] = (),
    split: str | None = None,
    join: Keys = (),
    encoding: str | None = None,
) -> dict[str, str]:
    """The raw texts of these documents by id, from the source and options of `count_texts`.

    Merged rows have a blank line between them, and tokens a space. Only these texts are held in
    memory: the others wait in a temporary file until the ids are known.
    """
    with decoding(encoding), reading(texts), TemporaryFile("w+", encoding="ascii") as spool:
        units = _Units(texts, text_column, id_column, select or {}, merge, split)
        for document, text in units:
            spool.write(json.dumps([document, text if isinstance(text, str) else " ".join(text)]))
            spool.write("\n")
        wholes = units.labels()
        if (
            wholes.positional and id_column is not None and split is None
        ):  # the metadata has the ids
            wholes = _with_metadata(wholes, units.owners, metadata, id_column, join)
        rows = {name: row for row, name in enumerate(units.ids(wholes) or wholes.documents)}
        wanted = list(map(as_text, documents))
        if unknown := [name for name in wanted if name not in rows]:
            raise InputError(
                f"There is no text for {listing(unknown)}; the ids are {listing(rows, 3)}. Give "
                "the texts and options that were counted."
            )
        found: dict[int, list[str]] = {rows[name]: [] for name in wanted}
        spool.seek(0)
        for document, text in map(json.loads, spool):
            found.get(document, []).append(text)
    return {name: "\n\n".join(found[rows[name]]) for name in wanted}


def _settings(
    given: Preparation | Factorization | Posterior | None, sample: list[Text]
) -> tuple[Preparation, list[str]]:
    """How to count, and a note if that was inferred."""
    tokenized = not isinstance(sample[0], str)
    if given is not None and not isinstance(given, Preparation):
        model = given.mean() if isinstance(given, Posterior) else given
        if counting := given.labels.counting:
            given = from_json(counting)
        elif numbering(model.terms) is not None:
            given = None
        elif tokenized:
            given = Preparation(vocabulary=model.terms)
        else:
            frequencies = model.shares.mean(axis=0) @ model.topics
            given = preparation_like(model.terms, frequencies, list(map(str, sample)))
            return given, [described(given)]
    settings = given or Preparation()
    return replace(settings, tokenized=True) if tokenized else settings, []


class _Units:
    """Numbers the texts as they stream past.

    A whole is a row, a file or a merged group. A document is a whole, or a piece of a split one.
    """

    def __init__(
        self,
        texts: Any,
        text_column: str | None,
        id_column: str | None,
        select: Mapping[str, object],
        merge: str | Sequence[str],
        split: str | None,
    ) -> None:
        merge = [merge] if isinstance(merge, str) else list(merge)
        if split is not None and (split not in _SPLITS or merge):
            raise InputError(
                "Texts split into 'paragraphs' or 'lines', and not when rows are merged."
            )
        source = open_documents(texts, text_column, None if merge else id_column)
        table = source.table
        if table is None and (select or merge):
            raise InputError("Only the rows of a table can be selected or merged.")
        self.source, self.split = source, split
        self.select = {
            table.position(n, "--select"): as_text(v) for n, v in select.items() if table
        }
        self.merge = [table.position(name, "--merge") for name in merge if table]
        self.names: list[str | None] = []  # of the wholes
        self.id_at = next(iter(source.ids_at), None)
        self.rows: list[list[Any]] = []
        self.owners: list[int] = []  # for each document, its whole
        self.written: set[int] = set()  # documents that are not blank
        self.varying: set[int] = set()  # columns that differ within a merged group
        self._groups: dict[tuple[str, ...], int] = {}

    def __iter__(self) -> Iterator[tuple[int, Text]]:
        for name, text, cells in self.source.records:
            if self.select and any(
                as_text(cells[at]) != value for at, value in self.select.items()
            ):
                continue
            whole = self._whole(name, cells)
            whole_text = isinstance(text, str) and self.split is None
            for piece in (text,) if whole_text else self._pieces(text):
                if self.split or whole == len(self.owners):
                    self.owners.append(whole)
                document = len(self.owners) - 1 if self.split else whole
                if len(piece) and not (isinstance(piece, str) and piece.isspace()):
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
        table = self.source.table
        names = None if None in self.names else [str(name) for name in self.names]
        if table is not None and self.merge:
            parts = [plain_ids(table, list(part)) for part in zip(*self._groups, strict=True)]
            names = ["_".join(key) for key in zip(*parts, strict=True)]
        elif table is not None:
            names = self._table_ids(table)
        if table is not None and names is None and len(table.header) > 1:
            table.note("The rows are numbered from 0; name a column of ids, or merge rows.")
        labels = make_labels((len(self.names), 0), names, ())
        return labels if table is None else replace(labels, metadata=self._columns(table))

    def _table_ids(self, table: Table) -> list[str] | None:
        for at in self.source.ids_at:
            ids = [table.name_in(row[at]) for row in self.rows]
            if not self.source.guessed_ids or ("" not in ids and len(set(ids)) == len(ids)):
                self.id_at = at
                return plain_ids(table, ids)
            if is_id_name(name := table.header[at]):
                table.note(f"The column {name!r} has blanks or repeats, so it gives no ids.")
        return None

    def _columns(self, table: Table) -> pd.DataFrame:
        if self.varying:
            names = listing(table.header[at] for at in sorted(self.varying))
            table.note(f"Columns that vary within a merged document were left out: {names}.")
        kept = set(range(len(table.header))) - self.varying - {self.source.text_at}
        columns = {at: [row[at] for row in self.rows] for at in sorted(kept)}
        return typed_frame(table, columns, self.id_at)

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


def _empty_notes(corpus: Corpus, units: _Units, placeholders: set[int]) -> list[str]:
    rows = np.delete(np.arange(len(units.owners)), corpus.input_rows).tolist()
    reasons: dict[str, list[str]] = {}
    for row, name in zip(rows, corpus.labels.dropped, strict=True):
        written = row in units.written
        reason = "they hold only stop words or dropped terms" if written else "they are blank"
        reason = "they are placeholders such as [deleted]" if row in placeholders else reason
        reasons.setdefault(reason, []).append(name)
    return [f"Left out because {reason}: {listing(names)}." for reason, names in reasons.items()]
