"""Ranges over fits to the counts themselves: the paper's Algorithm 2, and the profile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.arrays import Array
from topicbounds.corpus import Corpus
from topicbounds.errors import InputError, require_count, require_positive
from topicbounds.model import Factorization
from topicbounds.posterior import Posterior
from topicbounds.results.bounds import Bounds
from topicbounds.run.identity import counts_identity, search_options, source_identity
from topicbounds.run.publishing import publish
from topicbounds.run.resources import Footprint, Means
from topicbounds.run.tally import all_values
from topicbounds.search.likelihood import maximize_likelihood
from topicbounds.search.problem import Goal, goals_of
from topicbounds.search.profile import trace_profile
from topicbounds.search.restarts import Restarts
from topicbounds.statistics.binding import Request, bind
from topicbounds.statistics.measure import Measure
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.records import attempt_arrays, stored_form, witness_arrays
from topicbounds.store.stored_run import claim_question
from topicbounds.tasks import Progress, Stream, no_progress, run_tasks, task_rng, worker_count
from topicbounds.witness import Witness

PROFILE_RESTARTS = 8
PROFILE_ROUNDS = 3
WORTH_A_ROUND = 0.2  # of the allowed loss: a path found a fit this much better than its start
_POINTS_A_PATH = 60
_NAMING_ITERATIONS = 200  # enough of the first restart for keywords to find their topics


def sample_bounds(
    corpus: Corpus,
    statistics: Request | Iterable[Request],
    *,
    topics: int | None = None,
    start: Posterior | Factorization | None = None,
    search: Restarts | None = None,
    seed: int = 0,
    focus: str | Iterable[str] | None = None,
    out: str | Path | RunFolder | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Bounds:
    """The range of each statistic over local maxima of the likelihood (the paper's Algorithm 2).

    Restart j begins at random, or at draw j if ``start`` is a posterior. A single fit as ``start``
    begins the first restart only. Each end comes with its log-likelihood gap to the best fit.
    """
    job = _Job.checked(corpus, statistics, topics, start, search or Restarts(), seed, focus)
    means = Means(workers, executor, progress)
    with open_folder(out) as folder:
        tasks = job.restart_all(folder, means, {"method": "sample"})
        epsilon, delta = job.options.guarantee()
        guarantee = {"restarts": {"epsilon": epsilon, "delta": delta}}
        return publish(folder, job.result(tasks, "restarts", "restarts") | guarantee)


def profile(
    corpus: Corpus,
    statistics: Request | Iterable[Request],
    *,
    topics: int | None = None,
    start: Factorization | None = None,
    loss: float = 10.0,
    search: Restarts | None = None,
    seed: int = 0,
    focus: str | Iterable[str] | None = None,
    out: str | Path | RunFolder | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Bounds:
    """The best log-likelihood found against the value of each item in focus.

    The paths leave from the best of 8 restarts, or from the user's ``start`` once it has been
    taken to its nearest maximum. The range is that within ``loss`` nats of the best fit found.
    """
    require_positive("The loss", loss)
    start = start.mean() if isinstance(start, Posterior) else start
    search = search or Restarts(restarts=PROFILE_RESTARTS if start is None else 1)
    job = _Job.checked(corpus, statistics, topics, start, search, seed, focus)
    goals = goals_of(job.measures)
    _require_traceable(goals)
    means = Means(workers, executor, progress)
    with open_folder(out) as folder:
        tasks = job.restart_all(folder, means, {"method": "profile", "loss": float(loss)})
        reached = -np.inf
        for _ in range(PROFILE_ROUNDS if job.topics > 1 else 0):
            loglik, name, best = _best_fit(folder, tasks)
            if loglik - reached < WORTH_A_ROUND * loss:
                break
            reached, paths = loglik, _Paths(job, goals, best, loss)
            names = [f"paths/{name}-{number}" for number in range(len(goals))]
            _fill(folder, means, f"Tracing from {loglik:,.1f}", names, _Paths.trace, paths)
            tasks += names
        return publish(folder, job.result(tasks, "profile", "pooled"))


@dataclass(frozen=True, eq=False)
class _Job:
    corpus: Corpus
    topics: int
    start: Posterior | Factorization | None
    options: Restarts
    seed: int
    measures: tuple[Measure, ...] = ()

    @classmethod
    def checked(
        cls,
        corpus: Corpus,
        statistics: Request | Iterable[Request],
        topics: int | None,
        start: Posterior | Factorization | None,
        options: Restarts,
        seed: int,
        focus: str | Iterable[str] | None,
    ) -> "_Job":
        if not isinstance(corpus, Corpus) or not isinstance(options, Restarts):
            raise InputError("The likelihood needs the counts, as a Corpus, and a Restarts search.")
        require_count("The seed", seed, least=0)
        model = start.mean() if isinstance(start, Posterior) else start
        if topics is None and model is None:
            raise InputError("Give the number of topics, or a fit to start from.")
        topics = len(model.topics) if topics is None and model else topics
        assert topics is not None
        corpus.require_room_for(topics)
        Footprint(len(corpus.documents), topics, len(corpus.terms), 0, 0).require_memory(1)
        if model is None:
            brief = replace(options, max_iterations=_NAMING_ITERATIONS)
            rough = maximize_likelihood(corpus, topics, task_rng(seed, 0, Stream.SEARCH), brief)
            shares, words = rough.shares, rough.topics
        else:
            _require_same_corpus(model, corpus, topics)
            shares, words = model.shares, model.topics
        measures = bind(statistics, Factorization.trusted(shares, words, corpus.labels), focus)
        # An invariant is fixed by the word probabilities, which differ between these fits.
        measures = tuple(replace(measure, invariant=()) for measure in measures)
        return cls(corpus, int(topics), start, options, seed, measures)

    def restart(self, index: int) -> dict[str, Array]:
        if isinstance(self.start, Posterior):
            start: Factorization | None = self.start.draw(index)
        else:
            start = self.start if index == 0 else None
        rng = task_rng(self.seed, index, Stream.SEARCH)
        return self.record(
            [maximize_likelihood(self.corpus, self.topics, rng, self.options, start)]
        )

    def record(self, witnesses: Iterable[Witness]) -> dict[str, Array]:
        kept = [
            (stored_form(w), all_values(self.measures, w.shares, w.topics), w.diagnostics)
            for w in witnesses
        ]
        rows = sum(len(measure.items) for measure in self.measures)
        return {
            "values": np.reshape([values for _, values, _ in kept], (len(kept), rows)),
            **witness_arrays([form for form, _, _ in kept]),
            **attempt_arrays([diagnostics for _, _, diagnostics in kept]),
        }

    def restart_all(self, folder: RunFolder, means: Means, request: dict[str, Any]) -> list[str]:
        counts, count = self.corpus.counts, self.options.count
        rows = sum(len(measure.items) for measure in self.measures)
        whole = _POINTS_A_PATH if "loss" in request else 1
        size = Footprint(counts.shape[0], self.topics, counts.shape[1], rows, count, whole)
        size.require_memory(min(worker_count(means.workers), max(count, 2)))
        replace(size, whole_witnesses=0).require_disk(folder.path, count)
        more = {"counts": counts.data, "count_terms": counts.indices, "count_starts": counts.indptr}
        own = self.start.own_fit if isinstance(self.start, Posterior) else self.start
        if own is not None:
            more["own_estimate"] = all_values(self.measures, own.shares, own.topics)
        options = search_options(replace(self.options, restarts=None))  # more extend the run
        start = None if self.start is None else source_identity(self.start)
        request |= {**counts_identity(self.corpus), "topics": self.topics, "starting fit": start}
        request |= {**options, "search seed": self.seed}
        claim_question(folder, request, self.corpus.labels, self.measures, (), more)
        folder.require_at_least_finished(count, "restarts")
        tasks = [f"draws/{index:06d}" for index in range(count)]
        _fill(folder, means, "Restarting", tasks, _Job.restart, self)
        return tasks

    def result(self, tasks: list[str], focus: str, other: str) -> dict[str, Any]:
        found = {"focus": focus, "other": other, "derivatives": ""}
        return {
            "count": self.options.count,
            "tasks": tasks,
            "topics": self.topics,
            "found": [found] * len(self.measures),
            "notes": list(self.corpus.notes),
            "warnings": [],
            "diagnostics": {},
        }


@dataclass(frozen=True, eq=False)
class _Paths:
    job: _Job
    goals: tuple[Goal, ...]
    start: Witness
    loss: float

    def trace(self, index: int) -> dict[str, Array]:
        return self.job.record(
            trace_profile(self.job.corpus, self.start, self.goals[index], self.loss)
        )


def _fill(
    folder: RunFolder, means: Means, stage: str, tasks: list[str], work: Any, shared: Any
) -> None:
    pending = [index for index, task in enumerate(tasks) if folder.finished(task) is None]
    means.progress(stage, len(tasks) - len(pending), len(tasks))
    made = run_tasks(work, shared, pending, workers=means.workers, executor=means.executor)
    for done, (index, arrays) in enumerate(made, start=len(tasks) - len(pending) + 1):
        folder.keep(tasks[index], arrays)
        means.progress(stage, done, len(tasks))


def _best_fit(folder: RunFolder, tasks: Sequence[str]) -> tuple[float, str, Witness]:
    """The best fit so far, with a name that says where it came from."""
    best = None
    for task in tasks:
        record = folder.finished(task)
        for number, loglik in enumerate(record.attempts.get("loglik", ()) if record else ()):
            if record and (best is None or loglik > best[0]):
                best = float(loglik), f"{Path(task).name}p{number}", record.witness(number)
    assert best is not None
    return best


def _require_traceable(goals: Sequence[Goal]) -> None:
    if not goals:
        raise InputError(
            "Nothing is in focus, so there is no path to trace. Name an item with --focus."
        )
    for goal in goals:
        if not goal.measure.differentiable:
            raise InputError(
                f"The profile follows a statistic's gradient, and {goal.measure.name!r} has none. "
                "Supply one with Custom, or use the sample method."
            )


def _require_same_corpus(model: Factorization, corpus: Corpus, topics: int) -> None:
    if len(model.topics) != topics:
        raise InputError(
            f"The starting fit has {len(model.topics)} topics, not {topics}. Leave out the number."
        )
    named = not (model.labels.positional or corpus.labels.positional)
    sizes = [(len(each.documents), len(each.terms)) for each in (model, corpus)]
    if sizes[0] != sizes[1] or (
        named and (model.documents, model.terms) != (corpus.documents, corpus.terms)
    ):
        raise InputError(
            "The starting fit does not have the counts' documents and terms, in their order. Use "
            "a fit to these counts."
        )
