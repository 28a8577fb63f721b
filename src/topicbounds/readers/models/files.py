"""Read a fitted model from files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError
from topicbounds.core.labels import make_labels
from topicbounds.core.posterior import point_of
from topicbounds.readers.files import decoding, kind_of, reading
from topicbounds.readers.models import mallet, stm
from topicbounds.readers.models.alignment import Model, relabelled
from topicbounds.readers.models.folders import read_file, read_folder
from topicbounds.readers.models.two_tables import read_two_tables
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Keys, Metadata
from topicbounds.readers.vocabulary import Vocabulary, name_terms
from topicbounds.store.topic_labels import labels_file, read_topic_names


def read_model(
    path: str | Path,
    *,
    shares: str | Path | None = None,
    metadata: Metadata = None,
    vocabulary: Vocabulary = None,
    id_column: str | None = None,
    join: Keys = (),
    encoding: str | None = None,
) -> Model:
    """Read a fitted model of D documents, K topics and V terms.

    path: a model file (.npz), MALLET's state or topic-word-weights file, an stm fit, or a table of
        topics: K x V, V x K or long. Or the folder of a fit, run or audit, with its metadata.
    shares: with a table of topics, the table of shares, D x K or long; their topics are paired by
        label. With a MALLET file, the doc-topics file.
    metadata, vocabulary, id_column, join, encoding: as for `read_counts`.

    Returns a ``Posterior`` for MALLET's state file and for a folder that holds one, and otherwise a
    ``Factorization``. Its ``notes`` say what was left out or assumed.
    """
    with decoding(encoding):
        with reading(path):
            model = _read(path, shares, id_column)
            labels = model.labels
            if vocabulary is not None:
                shape, notes = (len(labels.documents), len(labels.terms)), list[str]()
                named = make_labels(shape, None, name_terms(labels.terms, vocabulary, shape, notes))
                labels = replace(labels, terms=named.terms).noting(*notes, *named.notes)
        model = relabelled(model, restore_columns(labels, metadata, id_column, join))
    fit = point_of(model)
    saved = read_topic_names(labels_file(Path(path)), len(fit.topics), fit)
    return relabelled(model, model.labels.naming({**model.labels.topic_names, **saved}))


def _read(path: Any, shares: Any, id_column: str | None) -> Model:
    kind = "folder" if isinstance(path, str | Path) and Path(path).is_dir() else kind_of(path)
    if kind == "MALLET state":
        return mallet.read_state(path, shares)
    if kind == "pickle":
        raise InputError(
            "This is a pickle, which could run code if opened. Load it yourself in Python and "
            "pass the object to topicbounds.import_model."
        )
    readers = {"folder": read_folder, "npz": read_file, "npy": read_file, "R data": stm.read_stm}
    if kind in readers and shares is None:
        return readers[kind](Path(path))
    if kind in readers and kind != "npy":
        raise InputError("This model holds its own shares. Give no others.", see="--shares")
    if shares is None:
        raise InputError(
            "This is not a whole model (.npz, MALLET state or stm fit). If it holds the topics, "
            "give the documents' shares too.",
            see="--shares",
        )
    return read_two_tables(path, shares, id_column)
