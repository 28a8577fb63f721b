"""Making an ensemble in a folder, for ``fit`` and ``audit`` alike, with what an earlier one has."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.parallel import Execution
from topicbounds.corrections.findings import REVISION
from topicbounds.fit.ensemble import (
    CONSENSUS,
    Ensemble,
    EnsemblePlan,
    Fitter,
    Member,
)
from topicbounds.fit.planning import CHOSEN, choose_topics
from topicbounds.store.files import Arrays, DamagedError, read_arrays
from topicbounds.store.folder import RunFolder
from topicbounds.store.manifest import Identity, Manifest, identify_counts

_PLAN = "topics", "refits", "nearby topics", "sample", "seed"  # its fields' names in an identity


def identify_plan(plan: EnsemblePlan) -> Identity:
    return dict(zip(_PLAN, astuple(plan), strict=True)) | {"revision": REVISION}


def plan_in(identity: Mapping[str, Any]) -> EnsemblePlan | None:
    """That of a folder whose refits were made as they are now."""
    if identity.get("revision") != REVISION or not identity["refits"]:
        return None
    n_topics, count, nearby, sample, seed = (identity[name] for name in _PLAN)
    return EnsemblePlan(n_topics, count, tuple(nearby), sample, seed)


def chosen_topics(folder: RunFolder, corpus: Corpus, execution: Execution) -> tuple[int, str]:
    """The number of topics and why, as the folder has them already or as the counts suggest."""
    request = folder.manifest.request
    if request.identity.get(CHOSEN) and request.has(identify_counts(corpus.counts)):
        return request.identity["topics"], request.identity[CHOSEN]
    return choose_topics(corpus.counts, execution)


@dataclass(frozen=True, eq=False)
class Refitting:
    folder: RunFolder
    corpus: Corpus
    plan: EnsemblePlan
    execution: Execution
    earlier: Path | None = None  # a fit's or audit's folder

    @cached_property
    def fitter(self) -> Fitter:
        return self.plan.on(self.corpus.counts)

    def ensemble(self, count: int, stage: str = "Refitting") -> Ensemble:
        plan = replace(self.plan, count=count)
        self.borrow(plan.tasks)
        if any(self.folder.finished(x) is None for x in plan.tasks):  # else no words need be split
            work = partial(self.fitter.refit, list(plan.tasks.values()))
            self.folder.complete(list(plan.tasks), work, self.execution, stage)
        return Ensemble(plan, self.folder.arrays)

    def consensus(self, ensemble: Ensemble) -> Member:
        self.borrow([CONSENSUS] * self.has_earlier_consensus)
        if self.folder.finished(CONSENSUS) is None:
            totals = self.corpus.counts.sum(axis=0, dtype=np.int64)
            self.folder.keep(CONSENSUS, vars(ensemble.consensus(totals)))
        return ensemble.member(CONSENSUS)

    def borrow(self, names: Iterable[str]) -> None:
        for name in names:
            if not (self.folder.path / f"{name}.npz").exists() and (found := self.of_earlier(name)):
                self.folder.keep(name, found)

    def of_earlier(self, name: str) -> Arrays:
        if self.earlier and self._earlier_plan:
            with suppress(DamagedError):
                return read_arrays(self.earlier / f"{name}.npz")
        return {}

    @property
    def has_earlier_consensus(self) -> bool:
        other, own = self._earlier_plan, self.plan
        words = self.corpus.counts.sum()
        return other is not None and other.in_consensus(words) == own.in_consensus(words)

    def has_as_consensus(self, topics: Array) -> bool:
        """A draw or a witness also comes from the earlier folder, but is not its model."""
        held = self.of_earlier("model").get("topics", topics)
        return self.has_earlier_consensus and np.allclose(held, topics)

    @cached_property
    def _earlier_plan(self) -> EnsemblePlan | None:
        """If its refits are the very ones that this plan would make."""
        if self.earlier is None:
            return None
        request = Manifest.read(self.earlier).request
        other, decisive = plan_in(request.identity), attrgetter("n_topics", "sample", "seed")
        alike = other and decisive(other) == decisive(self.plan)
        return other if alike and request.has(identify_counts(self.corpus.counts)) else None
