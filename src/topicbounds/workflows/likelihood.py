"""Ranges over fits to the counts themselves.

These are Algorithm 2 of Ke, Montiel Olea and Nesbit (2024), and the likelihood profile.
"""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, require_positive
from topicbounds.core.evidence import POOLED, PROFILE, RESTARTS, Found
from topicbounds.core.model import Factorization, Posterior, Witness, point_of
from topicbounds.core.parallel import Execution, Progress, Report, Stream, no_progress, task_rng
from topicbounds.fit.evaluation import log_likelihoods
from topicbounds.fit.runs import repetition_warnings, require_task_count
from topicbounds.fit.topics import dead_topic_warnings
from topicbounds.identified_set.records import Record, stored_form, witness_arrays
from topicbounds.identified_set.search.problem import goals_of, options_of
from topicbounds.identified_set.search.profile import ProfilePath
from topicbounds.identified_set.search.restarts import Restarts, maximize_likelihood
from topicbounds.results.bounds import Bounds
from topicbounds.statistics.binding import Request, bind
from topicbounds.statistics.measure import all_values
from topicbounds.store.files import Arrays
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.manifest import Outcome, identify_counts, identify_search, identify_source
from topicbounds.store.stored_run import POINTS, recall_point, record_request
from topicbounds.workflows.pipeline import FitPlan, Footprint, Out, Question, fitted, publish

Start: TypeAlias = Posterior | Factorization | None
PROFILE_RESTARTS = 8
PROFILE_ROUNDS = 3
WORTH_A_ROUND = 0.2  # of the allowed loss: a path found a fit this much better than its start
_USUAL_POINTS, _MOST_POINTS = 25, 60  # on a path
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
    out: str | Path | None = None,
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
    execution = Execution(workers, executor, progress)
    question = Question(statistics, execution, focus, search or Restarts(), seed)
    return run_sample(corpus, topics, start, question, out)


def run_sample(
    corpus: Corpus, n_topics: int | None, start: Start | FitPlan, question: Question, out: Out
) -> Bounds:
    """``sample_bounds``, after making the posterior to start from if it is only planned."""
    if isinstance(start, FitPlan):
        with fitted(start, question, out, "sample") as (folder, posterior):
            return run_sample(corpus, n_topics, posterior, question, folder)
    job = _Job(corpus, n_topics, start, question)
    with open_folder(out) as folder:
        tasks = job.restart_in(folder, question.execution, method="sample")
        outcome = job.outcome(tasks, Found(RESTARTS.label, RESTARTS.label))
        return publish(folder, replace(outcome, restarts=job.options.coverage(len(tasks))))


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
    out: str | Path | None = None,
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
    search = search or Restarts(restarts=PROFILE_RESTARTS if start is None else 1)
    execution = Execution(workers, executor, progress)
    job = _Job(corpus, topics, start, Question(statistics, execution, focus, search, seed))
    if not (goals := goals_of(job.measures)):
        raise InputError("Nothing is in focus, so there is no path to trace. Put an item in focus.")
    if rough := [goal.measure.name for goal in goals if not goal.measure.differentiable]:
        raise InputError(
            f"The profile follows a statistic's gradient, and {rough[0]!r} has none. Supply one "
            "with Custom, or use the sample method."
        )
    with open_folder(out) as folder:
        tasks = job.restart_in(folder, execution, method="profile", loss=float(loss))
        reached = -np.inf
        for number in range(1, PROFILE_ROUNDS + 1 if job.n_topics > 1 else 0):
            loglik, name, best = _best_fit(folder, tasks)
            if loglik - reached < WORTH_A_ROUND * loss:
                break
            names = [f"{name}-{goal}" for goal in range(len(goals))]
            # A cluster's workers cannot reach the folder, so there a path is kept only when whole.
            here = executor is None
            recalls = [partial(recall_point, folder.path, x) if here else None for x in names]
            paths = [(best, x, loss, recall) for x, recall in zip(goals, recalls, strict=True)]
            files, stage = tuple(f"paths/{x}" for x in names), f"Tracing paths, round {number}"
            folder.complete(files, partial(job.trace, paths), execution, stage)
            reached, tasks = loglik, tasks + files
        shutil.rmtree(folder.path / POINTS, ignore_errors=True)  # every path is now kept whole
        return publish(folder, job.outcome(tasks, Found(PROFILE.label, POOLED.label)))


class _Job:
    """Restarts on the counts, with which both methods begin. A cluster receives it once."""

    def __init__(
        self, corpus: Corpus, n_topics: int | None, start: Start, question: Question
    ) -> None:
        if not isinstance(options := question.search, Restarts):
            raise InputError(
                f"The likelihood is maximised by a Restarts search, not by {options!r}."
            )
        if not isinstance(corpus, Corpus):
            raise InputError("The likelihood needs the counts, as a Corpus.")
        require_task_count(options.count)
        if start is not None:
            first: Factorization | Witness = _of_the_corpus(point_of(start), corpus, n_topics)
        elif n_topics is not None:
            question.rehearse(corpus, n_topics, 1)
            brief = replace(options, max_iterations=_NAMING_ITERATIONS)
            rng = task_rng(question.seed, 0, Stream.SEARCH)
            first = maximize_likelihood(corpus, n_topics, rng, brief)
        else:
            raise InputError("Give the number of topics, or a fit to start from.")
        self.corpus, self.n_topics, self.start = corpus, len(first.topics), start
        self.options, self.seed = options, question.seed
        self.own_fit = start.own_fit if isinstance(start, Posterior) else start
        self.labels = corpus.labels.naming({} if start is None else start.labels.topic_names)
        named = Factorization.trusted(first.shares, first.topics, self.labels)
        # An invariant is fixed by the word probabilities, which differ between these fits.
        measures = bind(question.statistics, named, question.focus)
        self.measures = tuple(replace(each, invariant=()) for each in measures)

    def restart_in(
        self, folder: RunFolder, execution: Execution, **identity: object
    ) -> tuple[str, ...]:
        """Make the restarts that the folder lacks."""
        counts, count, own = self.corpus.counts, self.options.count, self.own_fit
        rows = sum(len(measure.items) for measure in self.measures)
        points = _MOST_POINTS if identity["method"] == "profile" else 1  # that a task may hold
        footprint = Footprint(8 * sum(counts.shape) * self.n_topics, rows, count)
        workers = min(execution.local_workers, max(count, 2))
        replace(footprint, whole_witnesses=points).require_memory(workers)
        # The number of restarts is left out of the identity: raising it extends the run.
        options = options_of(replace(self.options, restarts=None))
        start = None if self.start is None else identify_source(self.start)
        identity |= identify_counts(counts) | {"topics": self.n_topics, "starting fit": start}
        identity |= identify_search(self.options.name, options, self.seed)
        self.notes = record_request(
            folder, identity, self.labels, self.measures, own_fit=own, counts=counts
        )
        tasks = footprint.draws_in(folder, "restarts")
        folder.complete(tasks, self.restart, execution, "Restarting")
        return tasks

    def restart(self, index: int, threads: int, report: Report) -> Arrays:
        """Draw j of a posterior begins restart j; a single fit begins only the first."""
        rng, start = task_rng(self.seed, index, Stream.SEARCH), self.start
        start = start.draw(index) if isinstance(start, Posterior) else None if index else start
        fit = maximize_likelihood(self.corpus, self.n_topics, rng, self.options, start)
        return self._record([fit], report)

    def trace(self, paths: Sequence[Any], index: int, threads: int, report: Report) -> Arrays:
        """Each of the ``paths`` is the other arguments of a ``ProfilePath``."""
        return self._record(ProfilePath(self.corpus, *paths[index]), report)

    def _record(self, fits: Iterable[Witness], report: Report) -> Arrays:
        forms, values, attempts = [], [], []
        for fit in fits:
            forms.append(stored_form(fit))
            values.append(all_values(self.measures, fit.shares, fit.topics))
            attempts.append(fit.diagnostics)
            report(len(forms) / _USUAL_POINTS)
        table = np.reshape(values, (len(forms), sum(len(each.items) for each in self.measures)))
        return {"values": table} | witness_arrays(forms, attempts)

    def outcome(self, tasks: tuple[str, ...], found: Found) -> Outcome:
        warnings, loglik = repetition_warnings(self.corpus, self.n_topics), None
        if own := self.own_fit:
            warnings = (*dead_topic_warnings(own), *warnings)
            shares = np.ascontiguousarray(own.shares)
            with np.errstate(divide="ignore"):
                loglik = float(log_likelihoods(shares, own.topics, self.corpus.counts).sum())
        return Outcome(
            count=self.options.count,
            tasks=tasks,
            n_topics=self.n_topics,
            found=(found,) * len(self.measures),
            notes=self.notes,
            warnings=tuple(map(Caution.of, warnings)),
            own_loglik=loglik,
        )


def _best_fit(folder: RunFolder, tasks: Sequence[str]) -> tuple[float, str, Witness]:
    """The best fit so far, with a name that says where it came from."""
    logliks = {
        (task, number): float(loglik)
        for task in tasks
        for number, loglik in enumerate(folder.arrays(task, only=[_LOGLIK]).get(_LOGLIK, ()))
    }
    task, number = best = max(logliks, key=logliks.__getitem__)
    return logliks[best], f"{Path(task).name}p{number}", Record(folder.arrays(task)).witness(number)


def _of_the_corpus(model: Factorization, corpus: Corpus, n_topics: int | None) -> Factorization:
    if n_topics not in (None, len(model.topics)):
        raise InputError(
            f"The starting fit has {len(model.topics)} topics, not {n_topics}. Leave out the "
            "number."
        )
    named = not (model.labels.positional or corpus.labels.positional)
    same = (model.documents, model.terms) == (corpus.documents, corpus.terms)
    if (len(model.documents), len(model.terms)) != corpus.counts.shape or (named and not same):
        raise InputError(
            "The starting fit does not have the counts' documents and terms, in their order. Use "
            "a fit to these counts."
        )
    corpus.require_room_for(len(model.topics))
    return model
