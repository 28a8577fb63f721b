"""The paper's Algorithm 1: for each draw, search its factorizations and keep the ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.arrays import Array
from topicbounds.errors import InputError, listing, require_count, require_fraction
from topicbounds.fit.prior import prior_like
from topicbounds.model import Factorization
from topicbounds.posterior import Posterior
from topicbounds.restrictions import Restriction, Rule, bind_restrictions
from topicbounds.results.bounds import Bounds
from topicbounds.run.identity import search_options, source_identity
from topicbounds.run.publishing import publish
from topicbounds.run.resources import Means, footprint_of
from topicbounds.run.tally import Tally, all_values, product_rank
from topicbounds.search.direct import Direct, solved_items
from topicbounds.search.problem import Problem, Search, goals_of
from topicbounds.search.restarts import Restarts
from topicbounds.statistics.binding import Request, bind
from topicbounds.statistics.measure import Measure
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.stored_run import claim_question
from topicbounds.tasks import Progress, Stream, no_progress, run_tasks, task_rng, worker_count

PRIOR_DRAWS = 50


class ContradictionError(InputError):
    """No factorization was found that meets the restrictions."""


def bounds(
    source: Posterior | Factorization,
    statistics: Request | Iterable[Request],
    *,
    search: Search | None = None,
    seed: int = 0,
    focus: str | Iterable[str] | None = None,
    restrictions: Iterable[Restriction] = (),
    prior: bool = False,
    level: float = 0.95,
    out: str | Path | RunFolder | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Bounds:
    """The range of each statistic over the factorizations with the same word probabilities.

    For a ``Posterior`` each end is averaged over the draws; for a ``Factorization`` it is the
    range at that fit. ``focus`` names what is optimised, and other rows are pooled from those
    witnesses. ``restrictions`` narrow the range, and are compared with none and with each alone.
    ``prior`` adds the range under the prior alone. ``level`` is the robust credible interval's.

    Work is kept in the folder ``out``, where the same call continues it. ``executor`` is a
    ``concurrent.futures.Executor`` or a Dask client; the default is ``workers`` threads.
    """
    search = Direct() if search is None else search
    if not isinstance(source, Posterior | Factorization):
        raise InputError(
            f"bounds needs a Posterior or a Factorization, not a {type(source).__name__}. Fit "
            "counts with fit_variational, or bring another library's model with import_model."
        )
    model = source.mean() if isinstance(source, Posterior) else source
    measures, rules = bind(statistics, model, focus), bind_restrictions(restrictions, model)
    require_usable(search, seed, level, bool(rules))
    job = Job(source, search, Problem(measures, goals_of(measures), rules), seed)
    others = _comparisons(job, prior)
    means = Means(workers, executor, progress)
    with open_folder(out) as folder:
        result = job.carry_out(folder, means, "Searching")
        if rules and not result["feasible"]:
            raise ContradictionError(
                "No factorization was found that meets the restrictions: "
                f"{listing(rule.description for rule in rules)}. They contradict each other or "
                "the fit. Try them one at a time, or weaken them."
            )
        for name, other in others.items():
            with open_folder(folder.path / "comparisons" / name) as inner:
                publish(
                    inner, other.carry_out(inner, means, f"Comparing: {name}") | {"level": level}
                )
        return publish(folder, result | {"level": level, "comparisons": list(others)})


@dataclass(frozen=True, eq=False)
class Job:
    """All that a task needs; a cluster receives it once."""

    source: Posterior | Factorization
    search: Search
    problem: Problem
    seed: int

    def target(self, index: int) -> Factorization:
        return self.source.draw(index) if isinstance(self.source, Posterior) else self.source

    def search_one(self, index: int) -> dict[str, Array]:
        target = self.target(index)
        tally = Tally(target, self.problem.measures, self.problem.rules)
        if len(target.topics) > 1:
            rng = task_rng(self.seed, index, Stream.SEARCH)
            for witness in self.search.explore(target, self.problem, rng):
                tally.offer(witness)
        return tally.arrays()

    def carry_out(self, folder: RunFolder, means: Means, stage: str) -> dict[str, Any]:
        """Search the draws that the folder lacks, and return the manifest's result section."""
        source, measures = self.source, self.problem.measures
        posterior = source if isinstance(source, Posterior) else None
        model = source.mean() if isinstance(source, Posterior) else source
        tasks = [f"draws/{index:06d}" for index in range(posterior.draws if posterior else 1)]
        footprint = footprint_of(model, measures, self.search, len(tasks))
        cores = worker_count(means.workers)
        footprint.require_memory(cores if means.executor is None else 1)
        own = posterior and posterior.own_fit
        more = {"own_estimate": all_values(measures, own.shares, own.topics)} if own else {}
        request = {
            **source_identity(source),
            **search_options(self.search),
            "search seed": self.seed,
        }
        claim_question(folder, request, source.labels, measures, self.problem.rules, more)
        folder.require_at_least_finished(len(tasks), "draws")

        facts = {
            index: _facts(r.arrays)
            for index, task in enumerate(tasks)
            if (r := folder.finished(task))
        }
        pending = [index for index in range(len(tasks)) if index not in facts]
        footprint.require_disk(folder.path, len(pending))
        workers = max(1, min(cores, len(pending)))
        threads = cores // workers if means.executor is None else 1
        job = replace(self, problem=replace(self.problem, threads=threads))
        means.progress(stage, len(facts), len(tasks))
        for index, arrays in run_tasks(
            Job.search_one, job, pending, workers=workers, executor=means.executor
        ):
            folder.keep(tasks[index], arrays)
            facts[index] = _facts(arrays)
            means.progress(stage, len(facts), len(tasks))

        size, least_rank = len(model.topics), min(rank for rank, _ in facts.values())
        uniform = posterior is not None and posterior.settings.get("method") == "prior"
        return {
            "count": len(tasks),
            "tasks": tasks,
            "groups": [posterior.group(index) if posterior else 0 for index in range(len(tasks))],
            "topics": size,
            "rank": least_rank
            if uniform
            else min(least_rank, product_rank(model.shares, model.topics)),
            "feasible": sum(feasible for _, feasible in facts.values()),
            "found": [self._how_found(measure, size, least_rank == size) for measure in measures],
            "notes": list(source.notes),
            "warnings": list(posterior.warnings if posterior else ()),
            "diagnostics": dict(posterior.diagnostics if posterior else {}),
            **self._guarantee(folder, tasks),
        }

    def _how_found(self, measure: Measure, size: int, full_rank: bool) -> dict[str, str]:
        """The ``search`` column of the items in focus, the other items, and the invariants."""
        name = self.search.name
        found = {"focus": name, "other": name, "derivatives": ""}
        if size == 1:
            found |= {"focus": "exact", "other": "exact"}
        elif isinstance(self.search, Direct) and not self.search.climbs(measure, size):
            found |= {"focus": "walk", "other": "pooled"}
        elif isinstance(self.search, Direct):
            if size == 2 and full_rank and measure.quadratic and not self.problem.rules:
                every = len(solved_items(measure)) == len(measure.items)
                found |= {"focus": "exact", "other": "exact" if every else "pooled"}
            else:
                derivatives = "analytic" if measure.differentiable else "numerical"
                found |= {"other": "pooled", "derivatives": derivatives}
        return found | {"invariant": "exact" if full_rank else found["other"]}

    def _guarantee(self, folder: RunFolder, tasks: Sequence[str]) -> dict[str, Any]:
        if not isinstance(self.search, Restarts):
            return {}
        records = (folder.finished(task) for task in tasks)
        fewest = min(int(np.sum(r.attempts.get("accepted", 0))) for r in records if r)
        epsilon, delta = self.search.guarantee(fewest)
        restarts = {
            "wanted": self.search.count,
            "fewest": fewest,
            "epsilon": epsilon,
            "delta": delta,
        }
        return {"restarts": restarts}


def _facts(arrays: Any) -> tuple[int, bool]:
    return int(arrays["rank"]), bool(arrays["feasible"])


def _comparisons(job: Job, prior: bool) -> dict[str, Job]:
    def under(rules: tuple[Rule, ...]) -> Job:
        return replace(job, problem=replace(job.problem, rules=rules))

    rules, jobs = job.problem.rules, {}
    if rules:
        jobs["unrestricted"] = under(())
    if len(rules) > 1:
        jobs |= {f"restriction-{n}": under((rule,)) for n, rule in enumerate(rules, start=1)}
    if prior:
        if not isinstance(job.source, Posterior):
            raise InputError("The prior's range needs a posterior, which knows its priors.")
        source = replace(prior_like(job.source), draws=min(job.source.draws, PRIOR_DRAWS))
        jobs["prior"] = replace(job, source=source)
    return jobs


def require_usable(search: object, seed: int, level: float, restricted: bool) -> None:
    if isinstance(search, type) or not hasattr(search, "explore"):
        raise InputError(f"search must be Direct(), Restarts() or Walk(), not {search!r}.")
    if restricted and not isinstance(search, Direct):
        raise InputError("Only the direct search can impose restrictions. Leave out --search.")
    require_count("The seed", seed, least=0)
    require_fraction("The level", level)
