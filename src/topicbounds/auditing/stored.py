"""An audit's folder: the names in it, and reading it back. See docs/run-folder.md."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.auditing.equations import Equation
from topicbounds.auditing.refits import Refitting
from topicbounds.auditing.steps import Roster, Steps
from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.store.files import read_arrays
from topicbounds.store.manifest import AUDIT, Identity, Manifest
from topicbounds.store.stored_run import StoredRun
from topicbounds.store.topic_labels import MODEL

EQUIVALENT, DRAW = "equivalent", "draw"  # the runs in comparisons/
HALVES = ("refits/half-0", "refits/half-1")  # made only for outcomes prone to overfitting
MOST_COUNTS_STORED = 20_000_000  # cells that are not zero
# The identity's name for each field of the plan.
_PLAN = {
    "n_topics": "topics",
    "count": "refits",
    "nearby": "nearby topics",
    "sample": "sample",
    "seed": "seed",
}


def fit_names(count: int) -> list[str]:
    return [f"refits/{index:03d}" for index in range(count)]


def estimate_names(count: int) -> list[str]:
    return [f"estimates/{index:03d}" for index in range(count)]


def identify_refits(plan: Refitting, exact: bool) -> Identity:
    return {name: getattr(plan, field) for field, name in _PLAN.items()} | {"exact range": exact}


@dataclass(frozen=True, eq=False)
class StoredAudit(StoredRun):
    """Its measures are the equations, and its tasks the fits and their estimates."""

    @classmethod
    def open(cls, path: Path, keep_alive: object = None) -> "StoredAudit":
        manifest = Manifest.read(path)
        if manifest.request.method != AUDIT:
            raise InputError(f"{path} holds no audit. Give the folder that an audit wrote to.")
        if manifest.outcome is None:
            raise InputError(f"The audit in {path} has not finished. Repeat its command to go on.")
        return cls(path.absolute(), manifest, keep_alive)

    @cached_property
    def plan(self) -> Refitting:
        content = {field: self.request.identity[name] for field, name in _PLAN.items()}
        content["nearby"] = tuple(content["nearby"])
        return Refitting(**content)

    @property
    def has_own_model(self) -> bool:
        """Whether the reference model is the user's."""
        return self.request.identity["model"] is not None

    @property
    def has_counts(self) -> bool:
        return self.request.identity["counts"] is not None

    def has_refits_of(self, counts: sparse.csr_array, plan: Refitting) -> bool:
        return self.plan == plan and self.request.has_counts(counts)

    @property
    def equations(self) -> list[Equation]:
        return [each for each in self.measures if isinstance(each, Equation)]

    @cached_property
    def steps(self) -> Steps:
        return self._from_steps(Steps)

    @cached_property
    def roster(self) -> Roster:
        return self._from_steps(Roster)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """Each of ``Estimation``'s arrays, as fits x coefficients."""
        records = [self.arrays(name) for name in estimate_names(self.outcome.count)]
        names = ("estimate", "error", "sampling_error", "similarity", "partner")
        shape = len(records), len(self.steps.rounding)
        return {name: np.reshape([each[name] for each in records], shape) for name in names}

    def model(self) -> Factorization:
        arrays = read_arrays(self.path / MODEL)
        return Factorization.trusted(
            arrays["shares"], arrays["topics"], self.labels.naming(self.topic_names)
        )

    def run(self, name: str, made: Collection[str] | None = None) -> StoredRun | None:
        """One of the two exact searches, if it is among those ``made``."""
        if name not in (self.outcome.comparisons if made is None else made):
            return None
        return StoredRun.open(self.path / "comparisons" / name, self.keep_alive)

    def arrays(self, name: str) -> dict[str, Array]:
        return read_arrays(self.path / f"{name}.npz")

    def _from_steps(self, holder: type) -> Any:
        arrays = self.arrays("steps")
        return holder(**{each.name: arrays[each.name] for each in fields(holder)})
