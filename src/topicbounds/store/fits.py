"""Finished fits, chains and points on a profile's paths, kept so that none is made again."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.core.errors import Caution, InputError
from topicbounds.core.model import Factorization, Witness, model_arrays
from topicbounds.core.posterior import DirichletFit, Posterior
from topicbounds.identified_set.records import Record, stored_form, witness_arrays
from topicbounds.store.files import Arrays, DamagedError, read_arrays, write_arrays
from topicbounds.store.folder import MODEL_NAMES, RunFolder
from topicbounds.store.manifest import Manifest
from topicbounds.store.topic_labels import LABELS, MODEL

_DIAGNOSTIC = "diagnostic_"
POINTS = "paths/unfinished"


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
