"""The columns that a stored result left out: read again from its sources, or given by the user."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError, listing
from topicbounds.core.joining import BY_POSITION, with_columns, with_further_columns
from topicbounds.core.labels import FOLDER, TABLE, Labels, Source
from topicbounds.core.metadata.columns import LEFT_OUT
from topicbounds.readers.files import decoding
from topicbounds.readers.tables.metadata import Codes, Keys, attach, by_wholes, listed, wholes_of
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.texts import count_texts
from topicbounds.store.inputs import StoredInputs
from topicbounds.store.sources import locate, source_of

_ROWS = "rows"  # the kind of a source that stood in for the table of texts


def restore_columns(
    labels: Labels, metadata: Any = None, id_column: str | None = None, join: Keys = ()
) -> Labels:
    """These labels with every column that can be found, and then those of ``metadata``.

    ``metadata`` joins as in ``attach``, and may also be the table of texts.
    """
    labels = _restored(labels) if labels.partial else labels
    tables = listed(metadata)
    for table in tables[: -1 if join else None]:
        if rows := _as_texts(labels, table.source if isinstance(table, Codes) else table):
            labels, tables = rows, [each for each in tables if each is not table]
    return attach(labels, tables, id_column, join)


def _restored(stored: Labels) -> Labels:
    """Each source is read in turn as it was at first. The stored columns stay as they are."""
    found = [(each, locate(each, stored.folder)) for each in stored.sources]
    latest = max((at for at, (x, path) in enumerate(found) if path and x.kind == FOLDER), default=0)
    labels = stored
    for source, path in found[latest:]:
        read = None
        with suppress(InputError):  # as when it joins on a column whose own source is missing
            read = path and _read(labels, source, path)
        labels = read or (stored if source.replaces else labels)
    labels = with_further_columns(stored, labels, slice(None))
    labels.metadata.attrs[LEFT_OUT] = _why_left_out(found)
    return labels


def _why_left_out(found: list[tuple[Source, Path | None]]) -> str:
    """Why a column of the user's may be absent; blank if all its sources are at hand."""
    own = [(each, path) for each, path in found if each.kind != FOLDER] or found
    whole = any(path and each.kind == FOLDER for each, path in found[-1:])
    if whole or (own and all(path for _, path in own)):
        return ""
    names = listing(each.name for each, path in own if each.name and not path)
    sought = f", and {names} is not in the working folder or beside it, or has changed"
    return (
        f"A result keeps only the columns that its question used{sought if names else ''}. Give "
        "the table that has the column as the metadata."
    )


def _read(labels: Labels, source: Source, path: Path) -> Labels:
    options: dict[str, Any] = dict(source.options)
    if source.kind == FOLDER:
        return _with_rows(labels, StoredInputs(path).labels())
    if source.kind == TABLE:
        with decoding(options.pop("encoding")):
            joined: Any = partial(attach, metadata=path, required=False, **options)
            return by_wholes(labels, joined) if source.of_wholes else joined(labels)
    if not path.is_dir() and path.suffix.lower() != ".pdf":  # those have no columns
        options["split"] = None
        whole = count_texts(path, Preparation(tokenized=True, keep_markup=True), **options).labels
        labels = by_wholes(labels, lambda wholes: _with_rows(wholes, whole))
    if labels.is_split and "document" not in labels.metadata:
        wholes = wholes_of(labels.documents)
        return replace(labels, metadata=labels.metadata.assign(document=wholes))
    return labels


def _as_texts(labels: Labels, table: object) -> Labels | None:
    """With the columns of this table, if it is the table of texts, moved or edited."""
    texts = labels.text_source
    if not (texts and isinstance(table, str | Path) and Path(table).expanduser().is_file()):
        return None
    source = replace(source_of(_ROWS, table, **texts.options), replaces=True)
    if source.name != texts.name and source.checksum != texts.checksum:
        return None
    try:
        read = _read(labels, source, Path(table).expanduser())
    except InputError:  # it may have lost its texts, and still join as any table does
        return None
    if texts.numbered and source.checksum != texts.checksum:
        if notes := read.notes[len(labels.notes) :]:
            raise InputError(
                f"{table} has changed, and its rows have no ids to show which document each is. "
                f"{notes[-1]} Put the rows back as they were, or start again from the texts."
            )
        read = read.noting(BY_POSITION)
    return replace(read, sources=(*labels.sources, source))


def _with_rows(labels: Labels, other: Labels) -> Labels:
    """With the columns that the same documents have in ``other``."""
    if absent := set(labels.documents) - set(other.documents):
        raise InputError(f"There is no row for {listing(sorted(absent))}.")
    rows = other.metadata.set_axis(list(other.documents)).loc[list(labels.documents)]
    return with_columns(labels, rows, other.joined_on)
