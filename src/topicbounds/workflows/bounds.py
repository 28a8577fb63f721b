"""Algorithm 1 of Ke, Montiel Olea and Nesbit (2024): search each draw, and average the ends."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, listing
from topicbounds.core.evidence import EXACT, Found
from topicbounds.core.model import Factorization, Posterior, of_point_fits, point_of
from topicbounds.core.parallel import Execution, Progress, no_progress
from topicbounds.fit.priors import prior_like
from topicbounds.fit.runs import require_task_count
from topicbounds.fit.topics import dead_topic_warnings
from topicbounds.identified_set.certificates.certificate import TIGHTENED
from topicbounds.identified_set.restrictions import Restriction, Rule, bind_restrictions
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.job import Job, product_rank
from topicbounds.identified_set.search.problem import Problem, Search, goals_of, options_of
from topicbounds.identified_set.search.restarts import Restarts
from topicbounds.results.bounds import Bounds
from topicbounds.results.cautions import OPTIONS, regression_options
from topicbounds.statistics.binding import Request, bind
from topicbounds.statistics.measure import Measure
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.manifest import Outcome, identify_search, identify_source
from topicbounds.store.stored_run import FitsRecord, record_request, stored_corpus
from topicbounds.workflows.bias import bias_warnings
from topicbounds.workflows.pipeline import FitPlan, Footprint, Out, Question, fitted, publish

PRIOR_DRAWS = 50


def bounds(
    source: Posterior | Factorization | Sequence[Factorization],
    statistics: Request | Iterable[Request],
    *,
    search: Search | None = None,
    seed: int = 0,
    focus: str | Iterable[str] | None = None,
    restrictions: Iterable[Restriction] = (),
    prior: bool = False,
    tighten: bool = False,
    level: float = 0.95,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Bounds:
    """The range of each statistic over the factorizations with the same word probabilities.

    source: a ``Posterior``, whose ends are averaged over its draws; a ``Factorization`` (shares
        D x K, topics K x V), for the range at that fit; or a list of fits, which count as draws.
    statistics: one or several, each a statistic, its spelling, a formula or a function.
    search: ``Direct()``, which is the default, ``Restarts()``, ``Walk()`` or one of your own.
    seed: of the search; a posterior has its own.
    focus: what to optimise: regressors, statistics, "statistic:item" or "all". The default is
        each regression's first regressor. Other rows are pooled from those witnesses.
    restrictions: assumptions that narrow the range. They are compared with none, and each alone.
    prior: add the range under the prior alone.
    tighten: narrow every outer range by the linear programme, and not only where a sign is open.
    level: of the robust credible interval.
    out: the folder that keeps the work, where the same call continues it; by default temporary.
    workers: the number of threads; by default, every core.
    executor: a ``concurrent.futures.Executor`` or a Dask client, in place of threads.
    progress: called as ``progress(stage, done, total)``.

    Returns a ``Bounds``, with a row for each item of each statistic.
    """
    if isinstance(source, list | tuple) and {type(each) for each in source} == {Factorization}:
        source = of_point_fits(source)
    if not isinstance(source, Posterior | Factorization):
        raise InputError(
            f"bounds needs a Posterior or a Factorization, not a {type(source).__name__}. Fit "
            "counts with fit_variational, or bring another library's model with import_model."
        )
    execution = Execution(workers, executor, progress)
    options = focus, search or Direct(), seed, restrictions, prior, level, tighten
    corpus = stored_corpus(origin, source.labels) if (origin := source.labels.folder) else None
    return run_posterior(source, Question(statistics, execution, *options), out, corpus)


def run_posterior(
    source: Posterior | Factorization | FitPlan,
    question: Question,
    out: Out,
    corpus: Corpus | None = None,
) -> Bounds:
    """``bounds``, after making the fit if it is only planned. ``corpus`` is a given fit's own."""
    if isinstance(source, FitPlan):
        with fitted(source, question, out) as (folder, posterior):
            return run_posterior(posterior, question, folder, source.corpus)
    job = job_for(source, question)
    require_task_count(job.count)
    others = _comparisons(job, question.prior)
    with open_folder(out) as folder:
        folder.require_nothing_lost(question.level, others)
        return publish(folder, search_all(folder, job, others, question, corpus))


def search_all(
    folder: RunFolder, job: Job, others: dict[str, Job], question: Question, corpus: Corpus | None
) -> Outcome:
    """The job and the ``others`` with which it is compared, and warnings about its fit."""
    outcome = _search_in(folder, job, question, "Searching", corpus)
    if job.problem.rules and not outcome.feasible:
        raise InputError(
            "No factorization was found that meets the restrictions: "
            f"{listing(rule.description for rule in job.problem.rules)}. They contradict each "
            "other or the fit. Try them one at a time, or weaken them."
        )
    for name, other in others.items():
        compare(folder, name, other, question, f"Comparing: {name}")
    bias = bias_warnings(job.source, job.problem.measures, corpus)
    warnings = (*dead_topic_warnings(job.model), *bias, *outcome.warnings)
    return replace(outcome, warnings=warnings, biased=bool(bias), comparisons=tuple(others))


def job_for(source: Posterior | Factorization, question: Question) -> Job:
    model = point_of(source)
    measures = bind(question.statistics, model, question.focus)
    rules = bind_restrictions(question.restrictions, model)
    problem = Problem(measures, goals_of(measures), rules)
    return Job(source, question.search, problem, question.seed, question.tighten)


def under(job: Job, rules: tuple[Rule, ...]) -> Job:
    return replace(job, problem=replace(job.problem, rules=rules))


def compare(folder: RunFolder, name: str, job: Job, question: Question, stage: str) -> None:
    """A whole run of another job, kept inside the folder."""
    with open_folder(folder.path / "comparisons" / name) as inner:
        publish(inner, _search_in(inner, job, question, stage))


def _comparisons(job: Job, prior: bool) -> dict[str, Job]:
    rules, jobs = job.problem.rules, {}
    if rules:
        jobs["unrestricted"] = under(job, ())
    if len(rules) > 1:
        jobs |= {f"restriction-{n}": under(job, (rule,)) for n, rule in enumerate(rules, start=1)}
    if prior:
        if not job.posterior:
            raise InputError("The prior's range needs a posterior, which knows its priors.")
        source = replace(prior_like(job.posterior), draws=min(job.count, PRIOR_DRAWS))
        jobs["prior"] = replace(job, source=source)
    return jobs


def _search_in(
    folder: RunFolder, job: Job, question: Question, stage: str, corpus: Corpus | None = None
) -> Outcome:
    """Search the draws that the folder lacks."""
    problem, model, posterior, execution = job.problem, job.model, job.posterior, question.execution
    footprint = Footprint.of(model, problem.measures, job.search, job.count)
    footprint.require_memory(execution.local_workers)
    identity = identify_search(job.search.name, options_of(job.search), job.seed)
    notes = record_request(
        folder,
        identify_source(job.source) | identity,
        job.source.labels,
        problem.measures,
        problem.rules,
        own_fit=posterior.own_fit if posterior else None,
        counts=corpus.counts if corpus else None,
        reference=model if posterior else None,
    )
    tasks = footprint.draws_in(folder, "draws")
    if options := regression_options(question.statistics):
        folder.keep_section(OPTIONS, options)
    folder.complete(tasks, job.search_one, execution, stage, TIGHTENED if job.tighten else "")
    if posterior and not folder.manifest.request.made_fits:  # the draws stand for its fits
        replace(FitsRecord.describing(posterior), states=job.count).keep(folder)
    records = [folder.arrays(x, only=("rank", "feasible", "attempt_accepted")) for x in tasks]
    n_topics, rank = len(model.topics), min(int(record["rank"]) for record in records)
    found = [_how_found(job, each, n_topics, rank == n_topics) for each in problem.measures]
    if posterior and not posterior.is_prior:
        # Noise gives a draw full rank even where the fit's topics are unused or the same.
        rank = min(rank, product_rank(model.shares, model.topics))
    coverage = None
    if n_topics > 1 and isinstance(job.search, Restarts):
        coverage = job.search.coverage(min(int(x["attempt_accepted"].sum()) for x in records))
    return Outcome(
        count=len(tasks),
        tasks=tasks,
        n_topics=n_topics,
        found=tuple(found),
        notes=notes,
        warnings=tuple(map(Caution.of, posterior.warnings if posterior else ())),
        diagnostics=dict(posterior.diagnostics if posterior else {}),
        groups=tuple(posterior.group(index) if posterior else 0 for index in range(len(tasks))),
        rank=rank,
        feasible=sum(bool(record["feasible"]) for record in records),
        restarts=coverage,
        level=question.level,
        exact_witnesses=job.search.witnesses == "exact",
    )


def _how_found(job: Job, measure: Measure, n_topics: int, full_rank: bool) -> Found:
    label = job.search.name if n_topics > 1 else EXACT.label  # one topic has one factorization
    found = Found(label, label)
    if n_topics > 1 and isinstance(job.search, Direct):
        found = job.search.how_found(measure, n_topics, full_rank and not job.problem.rules)
    return replace(found, invariant=EXACT.label if full_rank else found.other)
