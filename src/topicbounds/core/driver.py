"""The one loop behind fits, draws, restarts and paths: make the tasks that are not yet kept."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from topicbounds.core.parallel import Progress, no_progress, run_tasks, worker_count

Result = TypeVar("Result")
Kept = TypeVar("Kept", contravariant=True)
Report: TypeAlias = Callable[[float], None]  # takes the fraction of one task that is done
Work: TypeAlias = Callable[[int, int, Report], Result]


@dataclass(frozen=True)
class Execution:
    """Where tasks run, and who hears of their progress. None of it changes a result."""

    workers: int | None = None
    executor: Any = None
    progress: Progress = no_progress

    @property
    def local_workers(self) -> int:
        """How many tasks this process's memory must hold at a time."""
        return worker_count(self.workers) if self.executor is None else 1


class TaskStore(Protocol[Kept]):
    """Where the results of tasks 0 to ``len(store) - 1`` are kept."""

    def __len__(self) -> int: ...

    def has(self, index: int) -> bool: ...

    def keep(self, index: int, result: Kept) -> None: ...


def complete(
    store: TaskStore[Result], work: Work[Result], execution: Execution, stage: str
) -> None:
    """Make and keep each task that ``store`` lacks. If one fails, those under way are stopped.

    ``work(index, threads, report)`` makes one task, whose result must not depend on the number of
    threads; a cluster receives it once.
    """
    pending = [index for index in range(len(store)) if not store.has(index)]
    fractions, lock = np.ones(len(store)), threading.Lock()
    fractions[pending] = 0

    def report(index: int, fraction: float, most: float = 0.999) -> None:
        """Progress never goes back, and a task is whole only once it is kept."""
        with lock:
            fractions[index] = max(fractions[index], min(fraction, most))
            execution.progress(stage, float(fractions.sum()), len(store))

    execution.progress(stage, len(store) - len(pending), len(store))
    workers, executor = execution.workers, execution.executor
    if executor is None:  # cores that no task takes go to the tasks' own threads
        cores = worker_count(workers)
        workers = max(1, min(cores, len(pending)))
        task = partial(_do, work, cores // workers, report)
    else:  # a report cannot come back from another process
        task = partial(_do, work, 1, None)
    with closing(run_tasks(call, task, pending, workers=workers, executor=executor)) as made:
        for index, result in made:
            store.keep(index, result)
            report(index, 1, 1)


def _do(work: Work[Result], threads: int, report: Callable[..., None] | None, index: int) -> Result:
    return work(index, threads, partial(report, index) if report else lambda _: None)
