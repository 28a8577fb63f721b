"""The one loop behind fits, draws, restarts and paths: make the tasks that are not yet kept."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, Protocol, TypeAlias, TypeVar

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
    meter = _Meter(partial(execution.progress, stage), len(store), len(store) - len(pending))
    workers, executor = execution.workers, execution.executor
    if executor is None:  # cores that no task takes go to the tasks' own threads
        cores = worker_count(workers)
        workers = max(1, min(cores, len(pending)))
        task = partial(_do, work, cores // workers, meter)
    else:  # the meter cannot follow a task to another process
        task = partial(_do, work, 1, None)
    with closing(run_tasks(call, task, pending, workers=workers, executor=executor)) as made:
        for index, result in made:
            store.keep(index, result)
            meter.finish(index)


def _do(work: Work[Result], threads: int, meter: "_Meter | None", index: int) -> Result:
    return work(index, threads, partial(meter.report, index) if meter else lambda _: None)


class _Meter:
    """Adds up the progress of the tasks. It never goes back, and is whole once all are kept."""

    def __init__(self, show: Callable[[float, float], None], total: int, done: int) -> None:
        self._show, self._total, self._done = show, total, done
        self._under_way: dict[int, float] = {}
        self._lock = threading.Lock()
        show(done, total)

    def report(self, index: int, fraction: float) -> None:
        with self._lock:
            self._under_way[index] = max(self._under_way.get(index, 0.0), min(fraction, 0.999))
            self._show(self._done + sum(self._under_way.values()), self._total)

    def finish(self, index: int) -> None:
        with self._lock:
            self._under_way.pop(index, None)
            self._done += 1
            self._show(self._done + sum(self._under_way.values()), self._total)
