"""The steps that every kind of run shares: validate the question, fit, and publish the result."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from inspect import signature
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, require_count, require_fraction
from topicbounds.core.memory import require_memory
from topicbounds.core.model import Factorization, Posterior
from topicbounds.core.parallel import Execution
from topicbounds.fit.gibbs import fit_gibbs
from topicbounds.fit.priors import is_learnt, with_default_priors
from topicbounds.fit.runs import require_draws
from topicbounds.fit.variational.fitting import fit_variational
from topicbounds.identified_set.restrictions import Restriction, bind_restrictions
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.problem import Search, as_search
from topicbounds.results.bounds import Bounds
from topicbounds.statistics.binding import Request, bind
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.naming import NameClashError
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.manifest import Outcome, identify_counts, identify_fitting
from topicbounds.store.stored_run import FitsRecord, StoredFits, StoredRun

_COPIES_A_SEARCH = 10  # of both factors: the target, centre, point, best, trial and gradients
_USUAL_OWNERS = 120  # of the ends of many rows: the same few witnesses attain most of them
Out: TypeAlias = str | Path | RunFolder | None
SAMPLERS: Mapping[str, Any] = {"variational": fit_variational, "gibbs": fit_gibbs}
_NOT_IN_THE_FITS = ("corpus", "draws", "workers", "executor", "progress", "finished")


@dataclass
class Question:
    """What to bound, how to search for it and where. The fields are those of ``bounds``."""

    statistics: Request | Iterable[Request]
    execution: Execution
    focus: str | Iterable[str] | None = None
    search: Search = field(default_factory=Direct)
    seed: int = 0
    restrictions: Iterable[Restriction] = ()
    prior: bool = False
    level: float = 0.95
    tighten: bool = False

    def __post_init__(self) -> None:
        """Refuse options that cannot work, whatever the model."""
        for name in ("statistics", "focus", "restrictions"):  # they are read more than once
            if isinstance(value := getattr(self, name), Iterator):
                setattr(self, name, list(value))
        self.search = as_search(self.search)
        if self.restrictions and not isinstance(self.search, Direct):
            raise InputError("Only the direct search can impose restrictions. Use that search.")
        if self.tighten and self.search.witnesses != "exact":
            raise InputError(
                "Outer bounds are proved only beside exact witnesses, so this search has none to "
                "tighten. Use the direct search.",
                see="--tighten",
            )
        require_count("The seed", self.seed, least=0)
        require_fraction("The level", self.level)

    def rehearse(self, corpus: Corpus, n_topics: int, draws: int) -> None:
        """Put it to a made-up model, and see that the memory would hold the search."""
        corpus.require_room_for(n_topics)
        Footprint(8 * sum(corpus.counts.shape) * n_topics, 0, 0).require_memory(1)
        model = made_up(corpus, n_topics)
        bind_restrictions(self.restrictions, model)
        with suppress(NameClashError):  # which topic has a name is for the real fit to say
            measures = bind(self.statistics, model, self.focus)
            footprint = Footprint.of(model, measures, self.search, draws)
            footprint.require_memory(self.execution.local_workers)


@dataclass(frozen=True)
class FitPlan:
    """A fit that is yet to be made. ``options`` are the sampler's other arguments.

    Unless a ``sampler`` is named, a learnt alpha gets Gibbs sampling:
    variational Bayes overstates it where documents mix many topics. ``fits`` are its chains.
    """

    corpus: Corpus
    n_topics: int
    sampler: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = {name: value for name, value in self.options.items() if value is not None}
        priors = options.get("alpha"), options.get("eta"), "online_steps" not in options
        options["alpha"], options["eta"] = with_default_priors(*priors)
        sampler = self.sampler or ("gibbs" if is_learnt(options["alpha"]) else "variational")
        runs = "chains" if sampler == "gibbs" else "fits"
        if "fits" in options:
            options[runs] = options.pop("fits")
        object.__setattr__(self, "sampler", sampler)
        object.__setattr__(self, "options", options)
        require_draws(self.arguments["draws"], self.arguments["seed"], self.arguments[runs], runs)

    @property
    def arguments(self) -> dict[str, Any]:
        call = signature(SAMPLERS[self.sampler]).bind(self.corpus, self.n_topics, **self.options)
        call.apply_defaults()
        return call.arguments

    def with_options(self, **options: Any) -> "FitPlan":
        return replace(self, options={**self.options, **options})


@dataclass(frozen=True)
class Footprint:
    factor_bytes: int  # of the shares and the topics
    rows: int  # of ranges.csv
    tasks: int
    whole_witnesses: int = 0  # a task; those of an exact search are only K x K

    @classmethod
    def of(
        cls, model: Factorization, measures: Sequence[Measure], search: Search, tasks: int
    ) -> Self:
        rows = sum(len(each.items) for each in measures)
        whole = 0 if search.witnesses == "exact" else min(2 * rows, search.count or _USUAL_OWNERS)
        return cls(8 * (model.shares.size + model.topics.size), rows, tasks, whole)

    @property
    def task_bytes(self) -> float:
        return self.factor_bytes * (1 + self.whole_witnesses / 2) + 48 * self.rows

    def require_memory(self, workers: int) -> None:
        a_worker = _COPIES_A_SEARCH * self.factor_bytes + 3 * self.task_bytes
        needed = workers * a_worker + 56 * self.rows * self.tasks
        remedy = "Use fewer workers, draws, restarts or topics, or a cluster."
        require_memory(needed, f"This search on {workers} workers", remedy, "--workers")

    def draws_in(self, folder: RunFolder, what: str) -> tuple[str, ...]:
        """The tasks' names, if they lose no finished result and the disk has room for them."""
        folder.require_at_least_finished(self.tasks, what)
        names = tuple(f"draws/{index:06d}" for index in range(self.tasks))
        missing = sum(not (folder.path / f"{name}.npz").exists() for name in names)
        needed, free = missing * self.task_bytes, shutil.disk_usage(folder.path).free
        if needed > free:
            raise InputError(
                f"The witnesses would need about {needed / 1e9:,.2f} GB in {folder.path}, and "
                f"{free / 1e9:,.2f} GB is free. Use fewer draws, or a folder on a larger disk.",
                see="--draws and --out",
            )
        return names


def made_up(corpus: Corpus, n_topics: int) -> Factorization:
    """A model of the right shape, so that no mistake in a question waits on a fit."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(n_topics), len(corpus.documents))
    topics = rng.dirichlet(np.ones(len(corpus.terms)), n_topics)
    return Factorization.trusted(shares, topics, corpus.labels)


@contextmanager
def fitted(
    plan: FitPlan, question: Question, out: Out, method: str = "posterior"
) -> Iterator[tuple[RunFolder, Posterior]]:
    """Validate, open the folder and make the fits that it lacks; the caller then searches."""
    question.rehearse(plan.corpus, plan.n_topics, plan.arguments["draws"])
    with open_folder(out) as folder:
        posterior = fit_in(folder, method, plan, question.execution)
        FitsRecord.describing(posterior).keep(folder)
        yield folder, posterior


def fit_in(folder: RunFolder, method: str, plan: FitPlan, execution: Execution) -> Posterior:
    arguments = plan.arguments
    settings = {name: value for name, value in arguments.items() if name not in _NOT_IN_THE_FITS}
    identity = identify_counts(plan.corpus.counts) | identify_fitting(plan.sampler, settings)
    folder.claim({"method": method} | identity)
    what = "restarts" if method == "sample" else "draws"
    folder.require_at_least_finished(arguments["draws"], what)
    sample = SAMPLERS[plan.sampler]
    return sample(**arguments | vars(execution) | {"finished": StoredFits(folder)})


def publish(folder: RunFolder, outcome: Outcome, **more: pd.DataFrame) -> Bounds:
    """Finish a run, and write its tables and any ``more``."""
    result = Bounds(StoredRun.of(folder, outcome))
    files = {f"{name}.csv": table for name, table in (result.tables() | more).items()}
    folder.finish(result.run.manifest, files | {"summary.txt": f"{result.summary()}\n"})
    return result
