"""A run's inputs, fits and records: keeping them in its folder, and reading them back."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, listing, suggestion
from topicbounds.core.labels import Labels
from topicbounds.core.model import DirichletFit, Factorization, Posterior, Witness, model_arrays
from topicbounds.identified_set.certificates.certificate import first_rows
from topicbounds.identified_set.records import BULK, Record, stored_form, witness_arrays
from topicbounds.identified_set.restrictions import Rule
from topicbounds.statistics.measure import Measure, all_values, find_measure
from topicbounds.statistics.storage import decode, encode
from topicbounds.store import format1
from topicbounds.store.files import Arrays, DamagedError, read_arrays, write_arrays
from topicbounds.store.folder import MODEL_NAMES, RunFolder
from topicbounds.store.inputs import INPUTS, StoredInputs, write_inputs
from topicbounds.store.manifest import (
    AUDIT,
    FITTING,
    MANIFEST,
    ONE_MODEL,
    Manifest,
    Outcome,
    Request,
    identify_question,
)
from topicbounds.store.privacy import columns_used, public_labels
from topicbounds.store.topic_labels import LABELS, MODEL, folder_of, read_topic_names

_DIAGNOSTIC = "diagnostic_"
POINTS = "paths/unfinished"


def record_request(
    folder: RunFolder,
    identity: dict[str, Any],
    labels: Labels,
    measures: Sequence[Measure],
    rules: Sequence[Rule] = (),
    *,
    own_fit: Factorization | None = None,
    counts: sparse.csr_array | None = None,
    reference: Factorization | None = None,
    columns: Iterable[str] = (),
) -> tuple[str, ...]:
    """Claim a folder for these statistics, and store what is needed to evaluate them again.

    Of the metadata, only the columns that they use are stored, and any further ``columns``.
    Returns the labels' notes, without what they say of the rest.
    """
    encoded, arrays = encode(measures)
    folder.claim(identity | identify_question(labels, measures, encoded, rules))
    if counts is None and folder.manifest.outcome:  # going on without them must not lose them
        with suppress(DamagedError):
            counts = StoredInputs(folder.path).counts
    if own_fit:
        arrays["own_estimate"] = all_values(measures, own_fit.shares, own_fit.topics)
    public, _ = public_labels(labels, {*columns_used(measures, labels.metadata), *columns})
    folder.manifest = replace(folder.manifest, given=labels)
    write_inputs(folder.path, public, arrays, counts=counts, reference=reference)
    return public.notes


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A finished run. Reading one runs no code of the user's and evaluates no formula."""

    path: Path
    manifest: Manifest
    keep_alive: object = None  # a temporary folder is removed when this is collected

    @classmethod
    def open(cls, path: Path, keep_alive: object = None) -> "StoredRun":
        manifest = Manifest.read(path)
        if manifest.request.method == "sweep":
            raise InputError(
                f"{path} holds a sweep. Give one of the runs in {path / 'comparisons'}."
            )
        if manifest.request.method == AUDIT and manifest.outcome:  # its reference's exact range
            return cls.open(path / "comparisons" / "equivalent", keep_alive)
        if manifest.request.method in (FITTING, ONE_MODEL):
            raise InputError(
                f"{path} holds a model and no ranges. Put a question to it with `topicbounds run` "
                "or `topicbounds audit`, and give that folder.",
            )
        if manifest.outcome is None:
            raise manifest.unfinished(path, "run")
        if not manifest.request.is_run:
            raise InputError(f"{path} holds no run, or its record is damaged. Give a run's folder.")
        return cls(path.absolute(), manifest, keep_alive)

    @classmethod
    def of(cls, folder: RunFolder, outcome: Outcome) -> Self:
        """What an open folder will hold, once it has finished with this outcome."""
        manifest = replace(folder.manifest, outcome=outcome)
        return cls(folder.path.absolute(), manifest, folder.keep_alive)

    @property
    def request(self) -> Request:
        return self.manifest.request

    @property
    def outcome(self) -> Outcome:
        assert self.manifest.outcome is not None
        return self.manifest.outcome

    @property
    def shape(self) -> tuple[int, int]:
        """Documents and terms."""
        return len(self.inputs["documents"]), len(self.inputs["terms"])

    @property
    def own_estimate(self) -> Array | None:
        """Each row's value in the user's own fit, where the run's estimate is something else."""
        return self.inputs.get("own_estimate")

    @cached_property
    def _stored(self) -> StoredInputs:
        return StoredInputs(self.path)

    @property
    def inputs(self) -> dict[str, Array]:
        return self._stored.arrays

    @cached_property
    def labels(self) -> Labels:
        """With every column in the process that made the run, and later with those it stored."""
        labels = self.manifest.given or self._stored.labels()
        return replace(labels, notes=self.outcome.notes, topic_names={})

    def given(self, labels: Labels) -> Self:
        """The same run, with these labels' columns in memory."""
        return replace(self, manifest=replace(self.manifest, given=labels))

    @property
    def disclosure(self) -> str:
        """What the folder holds of the user's data."""
        names = self._stored.labels().metadata.columns
        words = "word counts" if "counts" in self.inputs else "topic shares"
        columns = f"the column{'s' * (len(names) > 1)} {listing(names, 12)}"
        kept = f"ids, {words} and {columns}" if len(names) else f"ids and {words}"
        return f"The folder stores {kept}, but no texts."

    @cached_property
    def topic_names(self) -> dict[int, str]:
        """The model's labels, and any in this folder, whose best fit is another for likelihoods."""
        inherited = self._stored.topic_names
        if not self.request.by_likelihood:
            with suppress(InputError):  # a run's folder may hold the user's own file of that name
                return inherited | read_topic_names(self.path / LABELS, self.outcome.n_topics)
        return inherited

    @cached_property
    def counts(self) -> sparse.csr_array:
        if (counts := self._stored.counts) is None:
            raise DamagedError(f"{self.path} has lost its counts. Repeat its command.")
        return counts

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(map(format1.with_labels, decode(self.request.statistics, self.inputs)))

    @cached_property
    def offsets(self) -> dict[str, int]:
        """The first row of each measure, in every array that has one entry a row."""
        return {measure.key: first for first, measure in first_rows(self.measures)}

    def locate(self, statistic: str, item: object) -> tuple[Measure, int]:
        """A row's measure, and its number among all the rows."""
        measure = self.measures[find_measure(self.measures, statistic)]
        if str(item) not in measure.items:
            raise InputError(
                f"{statistic!r} has no item {str(item)!r}. {suggestion(str(item), measure.items)}"
            )
        return measure, self.offsets[measure.key] + measure.items.index(str(item))

    def arrays(self, name: str, skip: Container[str] = ()) -> Arrays:
        return read_arrays(self.path / f"{name}.npz", skip)

    def record(self, task: int) -> Record:
        return Record(self.arrays(self.outcome.tasks[task]))

    def summaries(self) -> Iterator[Record]:
        """Every record, without its factors."""
        return (Record(self.arrays(task, skip=BULK)) for task in self.outcome.tasks)

    def comparisons(self) -> dict[str, "StoredRun"]:
        """Runs of the same question under the prior alone, or with fewer restrictions."""
        inner = self.path / "comparisons"
        runs = {x: StoredRun.open(inner / x, self.keep_alive) for x in self.outcome.comparisons}
        if any(run.outcome.comparisons for run in runs.values()):  # a link could make a loop
            raise DamagedError(f"{inner} holds a run with comparisons of its own, as none should.")
        return runs


def stored_corpus(path: Path, labels: Labels) -> Corpus | None:
    """The counts behind the model in a folder, if it kept them, under that model's labels."""
    path = folder_of(path := path.expanduser()) or path
    if not ((path / MANIFEST).is_file() and (path / INPUTS).is_file()):
        return None
    counts = StoredInputs(path).counts
    if counts is None or counts.shape != (len(labels.documents), len(labels.terms)):
        return None
    rows = list(labels.input_rows.values())[: counts.shape[0]]
    corpus = Corpus(counts).replacing(labels=labels)
    return corpus.replacing(input_rows=np.array(rows)) if labels.positional else corpus


@dataclass(frozen=True)
class StoredFits:
    """As much of a mapping as the samplers' ``finished`` needs, with one file a fit."""

    folder: RunFolder

    def get(self, index: int) -> tuple[DirichletFit, ...] | None:
        record = self.folder.finished(f"fits/{index:03d}")
        return None if record is None else _states(record)

    def __setitem__(self, index: int, states: tuple[DirichletFit, ...]) -> None:
        arrays = {"groups": np.array([state.group for state in states])}
        for number, state in enumerate(states):
            arrays[f"shares_{number}"] = state.share_parameters
            arrays[f"topics_{number}"] = state.topic_parameters
        for name in states[0].diagnostics:
            arrays[_DIAGNOSTIC + name] = np.array([state.diagnostics[name] for state in states])
        self.folder.keep(f"fits/{index:03d}", arrays)


def _states(record: Arrays) -> tuple[DirichletFit, ...]:
    names = [name for name in record if name.startswith(_DIAGNOSTIC)]
    return tuple(
        DirichletFit(
            record[f"shares_{state}"],
            record[f"topics_{state}"],
            int(group),
            {name.removeprefix(_DIAGNOSTIC): float(record[name][state]) for name in names},
        )
        for state, group in enumerate(record["groups"])
    )


def read_fits(folder: Path) -> tuple[DirichletFit, ...]:
    """Every stored state in the order of the draws, which take the fits or chains in turn."""
    count = len(list(folder.glob("fits/*.npz")))
    runs = [_states(read_arrays(folder / f"fits/{at:03d}.npz")) for at in range(count)]
    return tuple(filter(None, chain.from_iterable(zip_longest(*runs))))


@dataclass(frozen=True)
class FitsRecord:
    """The section "fits" of run.json: a posterior, apart from its fits and labels."""

    states: int
    draws: int
    settings: Mapping[str, Any]
    diagnostics: Mapping[str, float]
    warnings: tuple[Caution, ...]

    @classmethod
    def describing(cls, posterior: Posterior) -> "FitsRecord":
        warnings = tuple(map(Caution.of, posterior.warnings))
        settings, diagnostics = dict(posterior.settings), dict(posterior.diagnostics)
        return cls(len(posterior.fits), posterior.draws, settings, diagnostics, warnings)

    @classmethod
    def of(cls, manifest: Manifest) -> "FitsRecord | None":
        if (stored := manifest.sections.get("fits")) is None:
            return None
        return cls(**stored | {"warnings": tuple(Caution(*each) for each in stored["warnings"])})

    def keep(self, folder: RunFolder) -> None:
        stored = asdict(self) | {"warnings": [[each.fact, each.advice] for each in self.warnings]}
        folder.keep_section("fits", stored)


def require_own_model(folder: RunFolder) -> None:
    """Before its first claim: refuse a folder whose model, shares or labels are the user's."""
    present = [name for name in (*MODEL_NAMES, LABELS) if (folder.path / name).exists()]
    if present and not (folder.found and not folder.found.request.is_run):
        raise InputError(
            f"{folder.path / present[0]} exists already. Choose another folder.", see="--out"
        )


def keep_model(folder: RunFolder, model: Factorization) -> None:
    write_arrays(folder.path / MODEL, model_arrays(model))


def recall_point(folder: Path, path: str, number: int, make: Callable[[], Witness]) -> Witness:
    """One fit on a profile's path, which is made and kept unless it is there already."""
    file = folder / POINTS / f"{path}-{number:03d}.npz"
    with suppress(DamagedError):
        record = Record(read_arrays(file))
        diagnostics = {name: float(values[0]) for name, values in record.attempts.items()}
        return replace(record.witness(0), diagnostics=diagnostics)
    fit = make()
    write_arrays(file, witness_arrays([stored_form(fit)], [fit.diagnostics]))
    return fit
