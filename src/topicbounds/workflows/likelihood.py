"""Ranges over fits to the counts themselves.

These are Algorithm 2 of Ke, Montiel Olea and Nesbit (2024), and the likelihood profile.
"""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Execution, complete
from topicbounds.core.errors import Caution, InputError, require_positive
from topicbounds.core.evidence import POOLED, PROFILE, RESTARTS, Found
from topicbounds.core.labels import Labels
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress, Stream, no_progress, task_rng
from topicbounds.core.posterior import Posterior, point_of
from topicbounds.core.witness import Witness
from topicbounds.fit.completion import log_likelihoods
from topicbounds.fit.likelihood.maximum import maximize_likelihood
from topicbounds.fit.runs import repetition_warnings, require_task_count
from topicbounds.fit.usage import dead_topic_warnings
from topicbounds.identified_set.records import Coverage
from topicbounds.identified_set.search.job import LikelihoodJob
from topicbounds.identified_set.search.problem import Goal, goals_of, options_of
from topicbounds.identified_set.search.restarts import Restarts
from topicbounds.identified_set.search.tally import all_values
from topicbounds.results.bounds import Bounds
from topicbounds.statistics.binding import Request, bind
from topicbounds.store.fits import POINTS, recall_point
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.manifest import Outcome, identify_counts, identify_search, identify_source
from topicbounds.store.stored_run import record_request
from topicbounds.workflows.pipeline import (
    FitPlan,
    Footprint,
    Out,
    Question,
    fitted,
    publish,
    validate,
    validate_for,
)

PROFILE_RESTARTS = 8
PROFILE_ROUNDS = 3
WORTH_A_ROUND = 0.2  # of the allowed loss: a path found a fit this much better than its start
_POINTS_A_PATH = 60
_LOGLIK = "attempt_loglik"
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

    corpus: the counts, D x V.
    topics: their number, K; by default that of ``start``.
    start: a posterior, whose draw j begins restart j, or a fit, which begins the first. Other
        restarts begin at random.
    search: the options of the restarts; by default there are 120.
    statistics, seed, focus, out, workers, executor, progress: as for ``bounds``.

    Returns a ``Bounds``, in which each end has its log-likelihood gap to the best fit.
    """
    question = Question(statistics, focus, _restarts(search or Restarts()), seed)
    return run_sample(corpus, topics, start, question, out, Execution(workers, executor, progress))


def run_sample(
    corpus: Corpus,
    n_topics: int | None,
    start: Posterior | Factorization | FitPlan | None,
    question: Question,
    out: Out,
    execution: Execution,
) -> Bounds:
    """``sample_bounds``, after making the posterior to start from if it is only planned."""
    if isinstance(start, FitPlan):
        plan = start.with_options(draws=_restarts(question.search).count)
        with fitted(plan, question, out, execution, "sample") as (folder, posterior):
            return run_sample(corpus, n_topics, posterior, question, folder, execution)
    job = _job_for(corpus, n_topics, start, question, execution)
    with open_folder(out) as folder:
        tasks = _restart_in(folder, job, execution, method="sample")
        outcome = _outcome(job, tasks, Found(RESTARTS.label, RESTARTS.label))
        return publish(folder, replace(outcome, restarts=Coverage(*job.options.guarantee())))


def profile(
    corpus: Corpus,
    statistics: Request | Iterable[Request],
    *,
    topics: int | None = None,
    start: Factorization | Posterior | None = None,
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

    corpus: the counts, D x V.
    topics: their number, K; by default that of ``start``.
    start: your fit, which is first taken to its nearest maximum. Without one, the paths leave
        from the best of 8 restarts.
    loss: the nats of log-likelihood that a fit in the range may lose to the best one found.
    search: the options of the restarts.
    statistics, seed, focus, out, workers, executor, progress: as for ``bounds``.

    Returns a ``Bounds``, whose ``curve()`` has the profile's points.
    """
    require_positive("The loss", loss)
    start = start.mean() if isinstance(start, Posterior) else start
    search = _restarts(search or Restarts(restarts=PROFILE_RESTARTS if start is None else 1))
    execution = Execution(workers, executor, progress)
    job = _job_for(corpus, topics, start, Question(statistics, focus, search, seed), execution)
    goals = goals_of(job.measures)
    _require_traceable(goals)
    with open_folder(out) as folder:
        tasks = _restart_in(folder, job, execution, method="profile", loss=float(loss))
        reached = -np.inf
        for number in range(1, PROFILE_ROUNDS + 1 if job.n_topics > 1 else 0):
            loglik, name, best = _best_fit(folder, tasks)
            if loglik - reached < WORTH_A_ROUND * loss:
                break
            names = [f"{name}-{goal}" for goal in range(len(goals))]
            # A cluster's workers cannot reach the folder, so there a path is kept only when whole.
            here = executor is None
            recalls = (partial(recall_point, folder.path, x) if here else None for x in names)
            paths = [(best, x, loss, recall) for x, recall in zip(goals, recalls, strict=True)]
            files, stage = tuple(f"paths/{x}" for x in names), f"Tracing paths, round {number}"
            complete(folder.tasks(files), partial(job.trace, paths), execution, stage)
            reached, tasks = loglik, tasks + files
        shutil.rmtree(folder.path / POINTS, ignore_errors=True)  # every path is now kept whole
        return publish(folder, _outcome(job, tasks, Found(PROFILE.label, POOLED.label)))


def _restarts(search: object) -> Restarts:
    if not isinstance(search, Restarts):
        raise InputError(f"The likelihood is maximised by a Restarts search, not by {search!r}.")
    return search


def _job_for(
    corpus: Corpus,
    n_topics: int | None,
    start: Posterior | Factorization | None,
    question: Question,
    execution: Execution,
) -> LikelihoodJob:
    if not isinstance(corpus, Corpus):
        raise InputError("The likelihood needs the counts, as a Corpus.")
    options, model = _restarts(question.search), start
    require_task_count(options.count)
    if model is not None:
        model = point_of(model)
        validate(question)
        _require_same_corpus(model, corpus, len(model.topics) if n_topics is None else n_topics)
        corpus.require_room_for(len(model.topics))
        factors = model.shares, model.topics
    elif n_topics is not None:
        validate_for(corpus, n_topics, 1, question, execution)
        brief = replace(options, max_iterations=_NAMING_ITERATIONS)
        rng = task_rng(question.seed, 0, Stream.SEARCH)
        rough = maximize_likelihood(corpus, n_topics, rng, brief)
        factors = rough.shares, rough.topics
    else:
        raise InputError("Give the number of topics, or a fit to start from.")
    named = Factorization.trusted(*factors, _labels(corpus, start))
    # An invariant is fixed by the word probabilities, which differ between these fits.
    measures = (replace(m, invariant=()) for m in bind(question.statistics, named, question.focus))
    return LikelihoodJob(corpus, len(named.topics), start, options, question.seed, tuple(measures))


def _labels(corpus: Corpus, start: Posterior | Factorization | None) -> Labels:
    return corpus.labels.naming({} if start is None else start.labels.topic_names)


def _restart_in(
    folder: RunFolder, job: LikelihoodJob, execution: Execution, **identity: object
) -> tuple[str, ...]:
    """Make the restarts that the folder lacks."""
    counts, count = job.corpus.counts, job.options.count
    rows = sum(len(measure.items) for measure in job.measures)
    footprint = Footprint(counts.shape[0], job.n_topics, counts.shape[1], rows, count)
    workers = min(execution.local_workers, max(count, 2))
    points = _POINTS_A_PATH if identity["method"] == "profile" else 1  # that a task may hold
    replace(footprint, whole_witnesses=points).require_memory(workers)
    own = _own_fit(job)
    # The number of restarts is left out of the identity: raising it extends the run.
    options = options_of(replace(job.options, restarts=None))
    start = None if job.start is None else identify_source(job.start)
    identity |= identify_counts(counts) | {"topics": job.n_topics, "starting fit": start}
    record_request(
        folder,
        identity | identify_search(job.options.name, options, job.seed),
        _labels(job.corpus, job.start),
        job.measures,
        own_estimate=all_values(job.measures, own.shares, own.topics) if own else None,
        counts=counts,
    )
    tasks = footprint.draws_in(folder, "restarts")
    complete(folder.tasks(tasks), job.restart, execution, "Restarting")
    return tasks


def _outcome(job: LikelihoodJob, tasks: tuple[str, ...], found: Found) -> Outcome:
    dead: tuple[Caution, ...] = ()
    loglik = None
    if own := _own_fit(job):
        dead, shares = tuple(dead_topic_warnings(own)), np.ascontiguousarray(own.shares)
        with np.errstate(divide="ignore"):
            loglik = float(log_likelihoods(shares, own.topics, job.corpus.counts).sum())
    return Outcome(
        count=job.options.count,
        tasks=tasks,
        n_topics=job.n_topics,
        found=(found,) * len(job.measures),
        notes=job.corpus.notes,
        warnings=(*dead, *map(Caution.of, repetition_warnings(job.corpus, job.n_topics))),
        own_loglik=loglik,
    )


def _own_fit(job: LikelihoodJob) -> Factorization | None:
    return job.start.own_fit if isinstance(job.start, Posterior) else job.start


def _best_fit(folder: RunFolder, tasks: Sequence[str]) -> tuple[float, str, Witness]:
    """The best fit so far, with a name that says where it came from."""
    logliks = {
        (task, number): float(loglik)
        for task in tasks
        for number, loglik in enumerate(folder.record(task, _LOGLIK).arrays.get(_LOGLIK, ()))
    }
    task, number = best = max(logliks, key=logliks.__getitem__)
    return logliks[best], f"{Path(task).name}p{number}", folder.record(task).witness(number)


def _require_traceable(goals: Sequence[Goal]) -> None:
    if not goals:
        raise InputError("Nothing is in focus, so there is no path to trace. Put an item in focus.")
    for goal in goals:
        if not goal.measure.differentiable:
            raise InputError(
                f"The profile follows a statistic's gradient, and {goal.measure.name!r} has none. "
                "Supply one with Custom, or use the sample method."
            )


def _require_same_corpus(model: Factorization, corpus: Corpus, n_topics: int) -> None:
    if len(model.topics) != n_topics:
        raise InputError(
            f"The starting fit has {len(model.topics)} topics, not {n_topics}. Leave out the "
            "number."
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
