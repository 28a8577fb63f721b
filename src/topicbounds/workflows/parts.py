"""Many searches at one fit, cut into tasks so that they resume and spread over a cluster."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.driver import Execution, Report, complete
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.core.witness import Witness
from topicbounds.identified_set.records import Record, attempt_arrays
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, Search
from topicbounds.store.folder import RunFolder

GOALS_A_PART = 64


def is_long(job: Job) -> bool:
    """Whether its one target has many goals, each of which is searched by itself."""
    n_topics, goals = len(job.model.topics), job.problem.goals
    many = job.count == 1 and len(goals) > 2 * GOALS_A_PART
    return many and all(job.search.is_separate(goal, n_topics) for goal in goals)


def search_in_parts(folder: RunFolder, job: Job, execution: Execution, stage: str) -> Job:
    """Make the parts that the folder lacks, and return a job that only tallies their witnesses."""
    firsts = range(0, len(job.problem.goals), GOALS_A_PART)
    names = tuple(f"parts/{first:08d}" for first in firsts)
    complete(folder.tasks(names), _Parts(job).search, execution, stage)
    return replace(job, search=_Kept(folder, names))


def discard_parts(folder: RunFolder) -> None:
    """Once the draw is kept, it holds every witness that attains an end."""
    for path in folder.path.glob(f"parts/{'[0-9]' * 8}.npz"):
        path.unlink()
    with suppress(OSError):
        (folder.path / "parts").rmdir()


@dataclass(frozen=True, eq=False)
class _Parts:
    job: Job

    def search(self, index: int, threads: int, report: Report) -> dict[str, Array]:
        job, first = self.job, index * GOALS_A_PART
        goals = job.problem.goals[first : first + GOALS_A_PART]
        problem, mixings, attempts = replace(job.problem, goals=goals, threads=threads), [], []
        rng = task_rng(job.seed, 0, Stream.SEARCH)
        for witness in job.search.explore(job.target(0), problem, rng):
            mixings.append(witness.mixing)
            attempts.append(witness.diagnostics)
            report(len(mixings) / len(goals))
        return {"mixings": np.array(mixings), **attempt_arrays(attempts)}


@dataclass(frozen=True, eq=False)
class _Kept(Search):
    name: ClassVar[str] = "kept"
    witnesses: ClassVar[str] = "exact"
    folder: RunFolder
    names: tuple[str, ...]

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        for name in self.names:
            record = self.folder.record(name)
            for number, mixing in enumerate(record["mixings"]):
                witness = Witness.mixed(target.shares, target.topics, mixing)
                yield replace(witness, diagnostics=_diagnostics(record, number))


def _diagnostics(record: Record, number: int) -> dict[str, float]:
    values = {name: float(each[number]) for name, each in record.attempts.items()}
    return {name: value for name, value in values.items() if not np.isnan(value)}
