"""What the rows and columns of a corpus or model stand for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_terms, as_text
from topicbounds.core.pairing import numbering

TEXTS, TABLE, FOLDER = "texts", "table", "folder"


@dataclass(frozen=True)
class Source:
    """Texts, a metadata table or a folder with every column, and how it was read."""

    kind: str
    name: str  # without its folders; blank for an object in memory
    checksum: str
    options: Mapping[str, Any]  # of the reader
    replaces: bool = False  # it changed a column of an earlier source
    of_wholes: bool = False  # it was joined to the texts before they were split
    numbered: bool = False  # its texts have only row numbers
    path: Path | None = None  # never stored


@dataclass(frozen=True, eq=False)
class Labels:
    """Document ids, terms and metadata, shared by a corpus and everything fitted to it."""

    documents: tuple[str, ...]
    terms: tuple[str, ...]
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row a document, in order
    notes: tuple[str, ...] = ()  # what was left out or assumed on the way in
    positional: bool = False  # the ids are row numbers, from 0 or 1, because the input had none
    dropped: tuple[str, ...] = ()  # ids of documents that were left out
    language: str | None = None  # the stemmer behind the terms, where it is known
    counting: str | None = None  # the JSON of the Preparation that counted the texts, if we did
    topic_names: Mapping[int, str] = field(default_factory=dict)  # the user's labels, by number
    # For each column that came from a table of groups, the columns that the table was joined on.
    joined_on: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()  # of the documents and columns, in the order of reading
    partial: bool = False  # a result left out the columns that its question did not use
    folder: Path | None = None  # from which these were read

    @property
    def text_source(self) -> Source | None:
        return next((each for each in self.sources if each.kind == TEXTS), None)

    @property
    def is_split(self) -> bool:
        """Whether the documents are pieces of texts."""
        return bool(self.text_source and self.text_source.options["split"])

    @property
    def with_dropped(self) -> tuple[str, ...]:
        return *self.documents, *self.dropped

    @property
    def input_rows(self) -> dict[str, int]:
        """Where documents have only row numbers, the row of each from 0, dropped ones included."""
        names = self.with_dropped
        return dict(zip(names, numbering(names) or range(len(names)), strict=True))

    def keeping(self, kept: Any) -> "Labels":
        """The documents that this mask marks. The others count as dropped."""
        names, metadata = np.array(self.documents, object), self.metadata.loc[kept]
        dropped = (*self.dropped, *names[~kept])
        return replace(self, documents=tuple(names[kept]), dropped=dropped, metadata=metadata)

    def noting(self, *notes: str) -> "Labels":
        return replace(self, notes=(*self.notes, *dict.fromkeys(notes)))

    def naming(self, topic_names: Mapping[int, str]) -> "Labels":
        return replace(self, topic_names=topic_names)

    def like(self, model: "Labels") -> "Labels":
        """These documents, with what a model knows of its terms and topics."""
        return replace(
            self,
            language=self.language or model.language,
            counting=model.counting or self.counting,
            topic_names=model.topic_names,
        )


class Labelled:
    """Read access to an object's labels."""

    labels: Labels

    @property
    def documents(self) -> tuple[str, ...]:
        """The D documents' ids, in the order of the rows."""
        return self.labels.documents

    @property
    def terms(self) -> tuple[str, ...]:
        """The V terms, in the order of the columns."""
        return self.labels.terms

    @property
    def metadata(self) -> pd.DataFrame:
        """A row for each document, indexed by id. It has no columns if none was given."""
        return self.labels.metadata

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, paired by position or assumed on the way in."""
        return self.labels.notes


def make_labels(
    shape: tuple[int, int], documents: Iterable[object] | None, terms: Iterable[object] | None
) -> Labels:
    """Check the names against a documents x terms shape, numbering those not given."""
    ids, words = _names("document id", documents, shape[0]), _names("term", terms, shape[1])
    labels = Labels(ids, words, pd.DataFrame(index=list(ids)), positional=documents is None)
    if apart := [word for word in words if word != as_text(word)]:
        return labels.noting(
            "Terms that differ from another only in spaces or in how an accent is coded were kept "
            f"apart: {listing(apart)}."
        )
    return labels


def with_ids(labels: Labels, ids: Collection[object]) -> Labels:
    """Name the documents that had only row numbers. There is an id a row, or one for each kept."""
    rows = labels.input_rows
    numbers = sorted(rows, key=rows.__getitem__) if len(ids) == len(rows) else labels.documents
    names = dict(zip(numbers, _names("document id", ids, len(numbers)), strict=True))
    documents = tuple(names[each] for each in labels.documents)
    dropped = tuple(names.get(each, each) for each in labels.dropped)
    renamed = {empty_note(labels.dropped): empty_note(dropped)}
    notes = tuple(renamed.get(note, note) for note in labels.notes)
    # The sources know the documents by their numbers.
    labels = replace(labels, metadata=labels.metadata.set_axis(list(documents)), sources=())
    return replace(labels, documents=documents, dropped=dropped, notes=notes, positional=False)


def without_empty(labels: Labels, used: Any) -> Labels:
    """Leave out, and name, the documents that have no words."""
    if not np.any(used):
        raise InputError("No document has any words. Check that the right file or column is used.")
    labels = labels.keeping(np.asarray(used))
    return labels.noting(empty_note(labels.dropped)) if labels.dropped else labels


def empty_note(dropped: Iterable[str]) -> str:
    return f"Left out because they have no counted words: {listing(dropped)}."


def holds_names(index: pd.Index) -> bool:
    """Whether an index has a name or text. Otherwise it may be only old row numbers."""
    return index.name is not None or index.dtype.kind not in "iu"


def index_ids(table: pd.DataFrame | pd.Series) -> pd.Index | None:
    """The index, unless it only counts the rows from 0."""
    return None if table.index.equals(pd.RangeIndex(len(table))) else table.index


def require_distinct(kind: str, names: Iterable[str], advice: str = "", see: str = "") -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"Each {kind} must appear once, but these repeat: {listing(repeated)}. Remove the "
            f"repeats, or give each its own name.{advice}",
            see=see,
        )


def _names(kind: str, names: Iterable[object] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(map(str, range(count)))
    if isinstance(names, str | set | dict):
        raise InputError(f"Give the {kind}s as a list in the matrix's order.")
    texts = tuple(as_terms(names) if kind == "term" else map(as_text, names))
    if len(texts) != count:
        raise InputError(f"There are {len(texts):,} {kind}s for a matrix that has {count:,}.")
    if "" in texts and kind != "term":
        raise InputError(f"The {kind} in position {texts.index('') + 1} is blank. Fill it in.")
    require_distinct(kind, texts)
    return texts
