"""An audit's folder: the names in it, and reading it back. See docs/run-folder.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.corrections.correction import AuditedRegression
from topicbounds.corrections.estimation import ESTIMATED
from topicbounds.corrections.findings import Answer, FitRecord, from_json
from topicbounds.store import format1, format1_audits
from topicbounds.store.files import damaged, read_arrays, read_json
from topicbounds.store.manifest import AUDIT, MANIFEST, Manifest, is_audit
from topicbounds.store.stored_run import FitsRecord, StoredRun
from topicbounds.store.topic_labels import MODEL, folder_of

ANSWER = "answer.json"
EQUIVALENT = "equivalent"  # the runs in comparisons/: at the reference model,
DRAW = "draw"  # and at a posterior draw of our own fit
HALVES = ("refits/half-0", "refits/half-1")  # made only for outcomes that need the jackknife


@dataclass(frozen=True, eq=False)
class StoredAudit(StoredRun):
    """Its measures are the regressions, and its tasks the fits and their estimates."""

    @classmethod
    def open(cls, path: Path, keep_alive: object = None) -> "StoredAudit":
        manifest = Manifest.read(path)
        if manifest.request.method != AUDIT:
            raise InputError(f"{path} holds no audit. Give the folder that an audit wrote to.")
        if manifest.outcome is None:
            raise manifest.unfinished(path, "audit")
        return cls(path.absolute(), manifest, keep_alive)

    @property
    def has_own_model(self) -> bool:
        """Whether the reference model is the user's."""
        return self.request.identity["model"] is not None

    @property
    def has_counts(self) -> bool:
        return self.request.identity["counts"] is not None

    @cached_property
    def regressions(self) -> list[AuditedRegression]:
        found = [each for each in self.measures if isinstance(each, AuditedRegression)]
        old = self.manifest.format == format1.FORMAT
        return list(map(format1_audits.with_targets, found)) if old else found

    @cached_property
    def answer(self) -> Answer:
        if self.manifest.format == format1.FORMAT:
            return format1_audits.answer_of(self, self.regressions)
        try:
            return from_json(Answer, read_json(self.path / ANSWER))
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(self.path / ANSWER, error) from None

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """Each of ``Estimation``'s arrays, as fits x targets."""
        return self.estimates_at(self.answer.fits, sum(len(x.targets) for x in self.regressions))

    def estimates_at(self, fits: Sequence[FitRecord], targets: int) -> dict[str, Array]:
        records = [self.arrays(f"estimates/{each.name}") for each in fits]
        return {name: np.reshape([x[name] for x in records], (-1, targets)) for name in ESTIMATED}

    def model(self) -> Factorization:
        arrays, labels = read_arrays(self.path / MODEL), self.labels.naming(self.topic_names)
        return Factorization.trusted(arrays["shares"], arrays["topics"], labels)

    def run(self, name: str) -> StoredRun | None:
        """One of the two searches of the identified set, if it was made."""
        if name not in self.outcome.comparisons:
            return None
        return StoredRun.open(self.path / "comparisons" / name, self.keep_alive)


def recurrence_in(model: Path) -> Sequence[float]:
    """For each topic of a fit's or audit's model, the share of its refits that have the topic."""
    folder = folder_of(model) or model
    if not (folder / MANIFEST).is_file():
        return ()
    if is_audit(folder):
        return StoredAudit.open(folder).answer.recurrence
    record = FitsRecord.of(Manifest.read(folder))
    return record.settings.get("recurrence", ()) if record else ()
