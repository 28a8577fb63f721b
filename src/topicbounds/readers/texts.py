"""Count texts: choose, merge or split them into documents, and keep their metadata."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.parsing import as_text, as_texts
from topicbounds.core.model import Factorization
from topicbounds.core.pairing import numbering
from topicbounds.core.posterior import Posterior
from topicbounds.readers.documents import NamedTexts, TableTexts, is_table
from topicbounds.readers.files import decoding, reading
from topicbounds.readers.tables.metadata import Keys, Metadata, attach, listed, set_apart
from topicbounds.readers.tables.table import Table
from topicbounds.readers.text.counting import Text, count_stream
from topicbounds.readers.text.inference import SAMPLED_CHARACTERS, preparation_like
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

    texts: a file or DataFrame with a column of texts, a folder of text and PDF files, a dict or
        Series of texts by id, or a list of texts or of token lists, which are taken as they are.
    preparation: how to count. By default words are stemmed and English stop words dropped. Under a
        model, texts are counted as its own were, which for another program's its terms must show.
    text_column, id_column: a table's columns of texts and of ids. Its others become metadata.
    metadata: further tables, with a row for each text, or for each value of one of those columns.
    select: keep only the rows that have these values in these columns.
    merge: add up the rows that agree in this column, or these.
    split: 'paragraphs' or 'lines', to make a document of each piece.
    join, encoding: as for `read_counts`.

    Returns a ``Corpus`` that also has ``dropped_tokens``, by reason, and ``preparation``, which
    counts new texts alike.
    """
    if not isinstance(preparation, Preparation | Factorization | Posterior | None):
        raise InputError(f"The second argument must be a Preparation, not {preparation!r}.")
    options: dict[str, Any] = {"text_column": text_column, "id_column": id_column}
    options |= {"select": select, "merge": merge, "split": split}
    with decoding(encoding), reading(texts):
        documents = _Documents(texts, **options)
        stream, first, size = iter(documents), list[tuple[int, Text]](), 0
        while size < SAMPLED_CHARACTERS and (pair := next(stream, None)):
            first.append(pair)
            size += 1 + len(pair[1])
        if not first:
            raise InputError(f"There are no texts{' with the selected values' if select else ''}.")
        settings = _settings(preparation, [text for _, text in first], notes := documents.notes)
        counted = count_stream(chain(first, stream), settings)
        if not counted.counts.nnz:
            lost = ", ".join(f"{count:,} as {why}" for why, count in counted.dropped.items())
            raise InputError(
                f"No words are left to count (dropped: {lost or 'none'}). Check the column of "
                "texts and the limits on the vocabulary."
            )
        wholes = documents.wholes.labels()
        corpus = CountedTexts(counted.counts, documents.ids(wholes), counted.preparation.vocabulary)
    used, owners = np.unique(np.array(documents.owners)[corpus.input_rows], return_inverse=True)
    wholes = wholes.keeping(np.isin(range(len(wholes.documents)), used))
    wholes = wholes.noting(*notes, *counted.notes, *counted.why_empty(corpus.labels.dropped))
    tables, codes = set_apart(metadata)
    with decoding(encoding):
        wholes = attach(wholes, tables, id_column, join, required=id_column not in wholes.metadata)
        labels = _of_pieces(corpus.labels, wholes, owners) if split else wholes
        labels = with_texts(labels, wholes, texts, **options, encoding=encoding)
        labels = attach(labels, codes, id_column)  # people code the pieces
    labels = replace(labels, language=settings.stemmer, counting=as_json(counted.preparation))
    corpus.labels = replace(labels, terms=corpus.terms)
    corpus.preparation, corpus.dropped_tokens = counted.preparation, counted.dropped
    return corpus


def texts_of(
    texts: Any, wanted: Iterable[object], *, encoding: str | None = None, **options: Any
) -> dict[str, str]:
    """The raw texts of these documents by id, from the source and options of `count_texts`.

    Merged rows have a blank line between them, and tokens a space. Only these texts are held in
    memory: the others wait in a temporary file until the ids are known.
    """
    with decoding(encoding), reading(texts), TemporaryFile("w+", encoding="ascii") as spool:
        documents = _Documents(texts, **options)
        for row, text in documents:
            spool.write(json.dumps([row, text if isinstance(text, str) else " ".join(text)]) + "\n")
        wholes = documents.wholes.labels()
        ids = documents.ids(wholes) or wholes.documents
        found: dict[str, list[str]] = {name: [] for name in as_texts(wanted)}
        spool.seek(0)
        for row, text in map(json.loads, spool):
            found.get(ids[row], []).append(text)
        if unknown := [name for name, parts in found.items() if not parts]:
            raise InputError(
                f"There is no text for {listing(unknown)}; the ids are {listing(ids, 3)}. Give "
                "the texts and options that were counted."
            )
    return {name: "\n\n".join(parts) for name, parts in found.items()}


def _settings(
    given: Preparation | Factorization | Posterior | None, sample: list[Text], notes: list[str]
) -> Preparation:
    tokenized = not isinstance(sample[0], str)
    if isinstance(given, Preparation | None):
        settings = given or Preparation()
    elif given.labels.counting:
        settings = from_json(given.labels.counting)
    elif numbering(given.terms) is not None:
        settings = Preparation()
    elif tokenized:
        settings = Preparation(vocabulary=given.terms)
    else:
        model = given.mean() if isinstance(given, Posterior) else given
        frequencies = model.shares.mean(axis=0) @ model.topics
        settings = preparation_like(model.terms, frequencies, list(map(str, sample)))
        how = f"{settings.stemmer.title()} stems" if settings.stemmer else "whole words"
        notes.append(f"The texts were counted in the model's terms, which are {how}.")
    return replace(settings, tokenized=True) if tokenized else settings


class _Documents:
    """Gives each text with the number of its document.

    A whole is a row, a file or a merged group. A document is a whole, or a piece of a split one.
    """

    def __init__(
        self,
        texts: Any,
        text_column: str | None = None,
        id_column: str | None = None,
        select: Mapping[str, object] | None = None,
        merge: str | Sequence[str] = (),
        split: str | None = None,
    ) -> None:
        if split is not None and (split not in _SPLITS or merge):
            raise InputError(
                "Texts split into 'paragraphs' or 'lines', and not if rows are merged."
            )
        self.split, self.notes = split, list[str]()
        self.owners: list[int] = []  # for each document, its whole
        self.wholes: NamedTexts | TableTexts
        if is_table(texts, text_column):
            table = Table(texts, self.notes)
            self.wholes = TableTexts(table, text_column, id_column, select or {}, listed(merge))
        elif select or merge:
            raise InputError("Only the rows of a table can be selected or merged.")
        else:
            self.wholes = NamedTexts(texts, self.notes)

    def __iter__(self) -> Iterator[tuple[int, Text]]:
        for whole, text in self.wholes:
            for piece in self._pieces(text):
                if self.split or whole == len(self.owners):
                    self.owners.append(whole)
                yield len(self.owners) - 1 if self.split else whole, piece

    def _pieces(self, text: Any) -> list[Any]:
        if isinstance(text, (list, tuple, np.ndarray)):
            if self.split or not all(isinstance(token, str) for token in text):
                raise InputError("A list of tokens must hold strings only, and cannot be split.")
            return [text]
        text = text if isinstance(text, str) else as_text(text)
        if self.split is None:
            return [text]
        return [piece for piece in _SPLITS[self.split].split(text) if piece.strip()] or [""]

    def ids(self, wholes: Labels) -> Sequence[str] | None:
        if self.split is None:
            return None if wholes.positional else wholes.documents
        if len(self.owners) == len(wholes.documents):
            self.notes.append(f"No text has several {self.split}; try splitting by lines.")
        starts = np.searchsorted(self.owners, self.owners).tolist()
        pieces = enumerate(zip(self.owners, starts, strict=True))
        return [f"{wholes.documents[whole]}#{at - start + 1}" for at, (whole, start) in pieces]


def _of_pieces(pieces: Labels, wholes: Labels, owners: Any) -> Labels:
    """Give each piece of a split text the metadata of its whole."""
    frame = wholes.metadata
    frame = frame if "document" in frame else frame.assign(document=list(wholes.documents))
    metadata = frame.iloc[owners].set_axis(list(pieces.documents))
    return replace(pieces, metadata=metadata, notes=wholes.notes, joined_on=wholes.joined_on)
