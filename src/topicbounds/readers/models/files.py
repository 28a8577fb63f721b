"""Read a fitted model from files."""

from dataclasses import replace
from pathlib import Path

from topicbounds.core.errors import InputError
from topicbounds.core.labels import make_labels
from topicbounds.core.posterior import point_of
from topicbounds.readers.files import decoding, first_bytes, reading
from topicbounds.readers.matrices import NPY
from topicbounds.readers.models import mallet, stm
from topicbounds.readers.models.alignment import Model, relabelled
from topicbounds.readers.models.folders import read_archive, read_folder, with_its_folder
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

    Parameters
    ----------
    path : path
        A model file (.npz), MALLET's state or topic-word-weights file, an stm fit, or a table of
        topics: K x V, V x K or long. Or the folder of a fit, run or audit, with its metadata.
    shares : path, optional
        With a table of topics, the table of shares: D x K or long. Their topics are paired by
        label. With a MALLET file, the doc-topics file.
    metadata, vocabulary, id_column, join, encoding : optional
        As for `read_counts`.

    Returns
    -------
    Posterior or Factorization
        A Posterior for MALLET's state file and for a folder that holds one, and otherwise a
        Factorization. Its ``notes`` say what was left out or assumed.
    """
    with decoding(encoding):
        with reading(path):
            model = _read(path, shares, id_column)
            labels = model.labels
            if vocabulary is not None:
                shape = (len(labels.documents), len(labels.terms))
                terms, notes = name_terms(labels.terms, vocabulary, shape)
                named = make_labels((0, shape[1]), (), terms)
                labels = replace(labels, terms=named.terms).noting(*notes, *named.notes)
        model = relabelled(model, restore_columns(labels, metadata, id_column, join))
    fit = point_of(model)
    saved = read_topic_names(labels_file(Path(path)), len(fit.topics), fit)
    return relabelled(model, model.labels.naming({**model.labels.topic_names, **saved}))


def _read(path: str | Path, shares: str | Path | None, id_column: str | None) -> Model:
    if isinstance(path, str | Path) and Path(path).is_dir():
        if shares is not None:
            raise InputError("This folder holds its own shares. Give no others.", see="--shares")
        return read_folder(Path(path))
    start = first_bytes(path, 120)
    if mallet.is_state(path):
        return mallet.read_state(path, shares)
    if start.startswith(b"\x80"):
        raise InputError(
            "This is a pickle, which could run code if opened. Load it yourself in Python and "
            "pass the object to topicbounds.import_model."
        )
    one_array = start.startswith(NPY) and shares is None
    archive = one_array or (start.startswith(b"PK") and b".npy" in start)
    if archive or stm.is_r_data(path):
        if shares is not None:
            raise InputError("This file holds its own shares. Give no others.", see="--shares")
        return with_its_folder(Path(path), read_archive(path)) if archive else stm.read_stm(path)
    if shares is None:
        raise InputError(
            "This is not a whole model (.npz, MALLET state or stm fit). If it holds the topics, "
            "give the documents' shares too.",
            see="--shares",
        )
    return read_two_tables(path, shares, id_column)
