"""What the rows and columns of a corpus or model stand for, and the join to metadata."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from topicbounds.errors import InputError, listing, suggestion


@dataclass(frozen=True, eq=False)
class Labels:
    """Document ids, terms and metadata, shared by a corpus and everything fitted to it."""

    documents: tuple[str, ...]
    terms: tuple[str, ...]
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row a document, in order
    notes: tuple[str, ...] = ()  # what was left out or assumed on the way in
    positional: bool = False  # the ids are row numbers from 0, because the input had none
    dropped: tuple[str, ...] = ()  # ids of documents that were left out
    language: str | None = None  # the stemmer behind the terms, where it is known

    def noting(self, *notes: str) -> "Labels":
        return replace(self, notes=(*self.notes, *notes))


class Labelled:
    """Read access to an object's labels."""

    labels: Labels

    @property
    def documents(self) -> tuple[str, ...]:
        return self.labels.documents

    @property
    def terms(self) -> tuple[str, ...]:
        return self.labels.terms

    @property
    def metadata(self) -> pd.DataFrame:
        return self.labels.metadata

    @property
    def notes(self) -> tuple[str, ...]:
        return self.labels.notes


def make_labels(
    shape: tuple[int, int], documents: Iterable[object] | None, terms: Iterable[object] | None
) -> Labels:
    """Check the names against a documents x terms shape, numbering those not given."""
    return Labels(
        _names("document id", documents, shape[0]),
        _names("term", terms, shape[1]),
        positional=documents is None,
    )


def join_metadata(labels: Labels, table: pd.DataFrame | None, id_column: str | None) -> Labels:
    """Attach a table by id, or by position where the documents have no ids."""
    if table is None:
        return labels
    if labels.positional:
        return _join_by_position(labels, table)
    if id_column is not None and id_column not in table.columns:
        raise InputError(
            f"The metadata has no column {id_column!r}. {suggestion(id_column, table.columns)}"
        )
    if id_column is None and not isinstance(table.index, pd.RangeIndex):
        ids = [str(each) for each in table.index]
    else:
        ids = [str(each) for each in table[id_column or table.columns[0]]]
    _require_distinct("metadata id", ids)
    present = set(ids)
    if missing := [each for each in labels.documents if each not in present]:
        raise InputError(
            f"The metadata has no row for {listing(missing)}. Add the rows, or name the id "
            "column with --id."
        )
    joined = replace(labels, metadata=table.set_axis(ids).loc[list(labels.documents)])
    known = {*labels.documents, *labels.dropped}
    if extra := [each for each in ids if each not in known]:
        return joined.noting(f"Metadata rows without a document were ignored: {listing(extra)}.")
    return joined


def _join_by_position(labels: Labels, table: pd.DataFrame) -> Labels:
    rows = len(labels.documents) + len(labels.dropped)
    if len(table) != rows:
        remedy = (
            "If the documents are in the columns, use --transpose."
            if len(table) == len(labels.terms)
            else "Without ids they are joined by position, so give one row a document."
        )
        raise InputError(f"There are {rows} documents but {len(table)} metadata rows. {remedy}")
    kept = table.iloc[[int(each) for each in labels.documents]]
    return replace(labels, metadata=kept.set_axis(list(labels.documents)))


def _names(kind: str, names: Iterable[object] | None, count: int) -> tuple[str, ...]:
    texts = tuple(str(each) for each in (range(count) if names is None else names))
    if len(texts) != count:
        raise InputError(f"There are {len(texts):,} {kind}s for a matrix that has {count:,}.")
    _require_distinct(kind, texts)
    return texts


def _require_distinct(kind: str, names: Sequence[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"Each {kind} must appear once, but these repeat: {listing(repeated)}.")
