"""Read a fitted model from a file, or from the folder of a fit, a run, an audit or a scoring."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import Labels, make_labels
from topicbounds.core.model import Component, Factorization, Model, PointFit, Posterior, point_of
from topicbounds.core.pairing import counts_from_zero
from topicbounds.fit.ensemble import ENSEMBLE, RefitPosterior
from topicbounds.readers.counts import load_arrays
from topicbounds.readers.files import decoding, kind_of, reading
from topicbounds.readers.models.alignment import relabelled
from topicbounds.readers.models.exported import read_mallet_state, read_stm, read_two_tables
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Keys, Metadata
from topicbounds.readers.vocabulary import Vocabulary, name_terms
from topicbounds.store.files import DamagedError, read_arrays
from topicbounds.store.format1 import fits_section
from topicbounds.store.inputs import INPUTS, StoredInputs
from topicbounds.store.manifest import FITTING, MANIFEST, Manifest
from topicbounds.store.stored_run import FitsRecord, StoredRun, read_fits
from topicbounds.store.topic_labels import MODEL, folder_of, labels_file, read_topic_names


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
    path = Path(path).expanduser() if isinstance(path, str | Path) else path
    with decoding(encoding):
        with reading(path):
            model = _read(path, shares, id_column)
            labels = model.labels
            if vocabulary is not None:
                shape, notes = (len(labels.documents), len(labels.terms)), list[str]()
                named = make_labels(shape, None, name_terms(labels.terms, vocabulary, shape, notes))
                labels = replace(labels, terms=named.terms).noting(*notes, *named.notes)
        labels = restore_columns(labels, metadata, id_column, join)
    fit = point_of(relabelled(model, labels))
    saved = read_topic_names(labels_file(path), len(fit.topics), fit)
    return relabelled(model, labels.naming({**labels.topic_names, **saved}))


def _read(path: Any, shares: Any, id_column: str | None) -> Model:
    kind = "folder" if isinstance(path, Path) and path.is_dir() else kind_of(path)
    if kind == "MALLET state":
        return read_mallet_state(path, shares)
    if kind == "pickle":
        raise InputError(
            "This is a pickle, which could run code if opened. Load it yourself in Python and "
            "pass the object to topicbounds.import_model."
        )
    readers = {"folder": _read_folder, "npz": _read_file, "npy": _read_file, "R data": read_stm}
    if kind in readers and shares is None:
        return readers[kind](path)
    if kind in readers and kind != "npy":
        raise InputError("This model holds its own shares. Give no others.", see="--shares")
    if shares is None:
        raise InputError(
            "This is not a whole model (.npz, MALLET state or stm fit). If it holds the topics, "
            "give the documents' shares too.",
            see="--shares",
        )
    return read_two_tables(path, shares, id_column)


def _read_folder(path: Path) -> Model:
    """A posterior where the folder has one, and otherwise its one fit."""
    if not (path / MANIFEST).exists():
        if not (path / MODEL).exists():
            raise InputError(
                f"This folder has neither {MANIFEST} nor {MODEL}. Give the folder of a fit, a run "
                "or an audit, or a model file."
            )
        return _read_file(path / MODEL)
    manifest = Manifest.read(path)
    manifest.require_unchanged(path)
    request = manifest.request
    if request.method == "sweep":
        raise InputError(f"This is a sweep. Give one of the runs in {path / 'comparisons'}.")
    has_model = request.is_run or (path / MODEL).exists()
    if not (has_model and (path / INPUTS).exists()):
        raise manifest.unfinished(path, "fit")
    inputs = StoredInputs(path)
    labels = inputs.labels(manifest.outcome.notes if manifest.outcome else ())
    if request.by_likelihood:  # its fits order their topics as they like
        run = StoredRun.open(path)
        _, task, number = max(
            (loglik, task, number)
            for task, record in enumerate(run.summaries())
            for number, loglik in enumerate(record.attempts.get("loglik", ()))
        )
        best = run.record(task).witness(number)
        return Factorization.trusted(best.shares, best.topics, labels.naming({}))
    if request.method == "fit":
        target = StoredRun.open(path).record(0).target
        return Factorization.trusted(target.shares, target.topics, labels)
    if request.is_run or request.method == FITTING:
        return _posterior(path, manifest, labels, inputs)
    arrays = read_arrays(path / MODEL)
    return Factorization.trusted(arrays["shares"], arrays["topics"], labels)


def _posterior(path: Path, manifest: Manifest, labels: Labels, inputs: StoredInputs) -> Posterior:
    record = FitsRecord.of(manifest)
    fits: tuple[Component, ...] = read_fits(path)
    if manifest.request.method == FITTING and manifest.request.sampler == ENSEMBLE and record:
        refits = (read_arrays(path / f"{x}.npz", ("draws",)) for x in record.settings["retained"])
        fits = RefitPosterior.of(refits, inputs.counts)
    elif not manifest.request.made_fits:  # a run on a supplied posterior keeps only its draws
        run = StoredRun.open(path)
        draws = ((run.record(task).target, group) for task, group in enumerate(run.outcome.groups))
        fits = tuple(PointFit(each.shares, each.topics, group) for each, group in draws)
    record = record or FitsRecord(
        **fits_section(manifest.request.identity, manifest.outcome, len(fits))
    )
    if len(fits) < max(record.states, 1):
        raise DamagedError("Some of its fits are missing. Repeat its command to restore them.")
    factors = inputs.reference
    return Posterior(
        fits[: record.states],
        labels,
        record.draws,
        record.settings.get("seed", 0),
        record.settings,
        record.diagnostics,
        record.warnings,
        reference=Factorization.trusted(*factors, labels) if factors else None,
    )


def _read_file(path: Path) -> Factorization:
    """The model file of a fit, an audit or a scoring has that folder's metadata and labels."""
    arrays = load_arrays(path)
    if not {"shares", "topics"} <= set(arrays):
        raise InputError(
            "A model file needs the arrays 'shares' and 'topics', but this has "
            f"{listing(filter(None, arrays)) or 'one unnamed array'}. Save it with "
            "np.savez(path, shares=..., topics=...)."
        )
    for name in ("documents", "terms"):
        if name in arrays and arrays[name].ndim != 1:
            raise InputError(
                f"The array {name!r} must be a list of strings, not Python objects, which are "
                f"never unpickled. Save it as np.array({name}, dtype=str)."
            )
    documents, terms = (arrays[n].tolist() if n in arrays else None for n in ("documents", "terms"))
    model = Factorization(arrays["shares"], arrays["topics"], documents, terms)
    labels = StoredInputs(folder).labels() if (folder := folder_of(path)) else None
    if not labels or (labels.documents, labels.terms) != (model.documents, model.terms):
        language, counting = (str(arrays.get(x, "")) or None for x in ("language", "text_settings"))
        positional = counts_from_zero(model.documents)
        labels = replace(model.labels, positional=positional, language=language, counting=counting)
    return Factorization.trusted(model.shares, model.topics, labels)
