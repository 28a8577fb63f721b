"""The one loop behind fits, draws, restarts and paths: make the tasks that are not yet kept."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from topicbounds.core.parallel import Progress, no_progress, run_tasks, worker_count

Result = TypeVar("Result")
Report: TypeAlias = Callable[[float], None]  # takes the fraction of one task that is done
Work: TypeAlias = Callable[[int, int, Report], Result]
Keep: TypeAlias = Callable[[int, Any], None]  # takes a task's number and its result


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


def complete(
    finished: Sequence[bool], work: Work[Result], keep: Keep, execution: Execution, stage: str
) -> None:
    """Make and ``keep`` each task that is not ``finished``. If one fails, the others are stopped.

    ``work(index, threads, report)`` makes one task, whose result must not depend on the number of
    threads; a cluster receives it once.
    """
    pending = [index for index, done in enumerate(finished) if not done]
    fractions, lock = np.array(finished, np.float64), threading.Lock()

    def report(index: int, fraction: float, most: float = 0.999) -> None:
        """Progress never goes back, and a task is whole only once it is kept."""
        with lock:
            fractions[index] = max(fractions[index], min(fraction, most))
            execution.progress(stage, float(fractions.sum()), len(finished))

    execution.progress(stage, sum(finished), len(finished))
    workers, executor = execution.workers, execution.executor
    if executor is None:  # cores that no task takes go to the tasks' own threads
        cores = worker_count(workers)
        workers = max(1, min(cores, len(pending)))
        task = partial(_do, work, cores // workers, report)
    else:  # a report cannot come back from another process
        task = partial(_do, work, 1, None)
    with closing(run_tasks(task, pending, workers=workers, executor=executor)) as made:
        for index, result in made:
            keep(index, result)
            report(index, 1, 1)


def _do(work: Work[Result], threads: int, report: Callable[..., None] | None, index: int) -> Result:
    return work(index, threads, partial(report, index) if report else lambda _: None)
