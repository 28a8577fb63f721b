"""The one loop behind fits, draws, restarts and paths: make the tasks that are not yet kept."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from topicbounds.core.parallel import Progress, no_progress, run_tasks, worker_count

Result = TypeVar("Result")
Kept = TypeVar("Kept", contravariant=True)
Report: TypeAlias = Callable[[float], None]  # takes the fraction of one task that is done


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
    store: TaskStore[Result],
    work: Callable[[int, int, Report], Result],
    execution: Execution,
    stage: str,
    *,
    require_room: Callable[[int], None] | None = None,
) -> None:
    """Make and keep each task that ``store`` lacks. If one fails, those under way are stopped.

    ``work(index, threads, report)`` makes one task, whose result must not depend on the number of
    threads; a cluster receives it once. ``require_room(pending)`` may refuse that many tasks
    before any starts.
    """
    kept = [store.has(index) for index in range(len(store))]
    pending = [index for index, done in enumerate(kept) if not done]
    if require_room:
        require_room(len(pending))
    meter = _Meter(partial(execution.progress, stage), len(kept), len(kept) - len(pending))
    with closing(_dispatch(work, pending, execution, meter)) as made:  # type: ignore[type-var]
        for index, result in made:
            store.keep(index, result)
            meter.finish(index)


def _dispatch(
    work: Callable[[int, int, Report], Result],
    pending: list[int],
    execution: Execution,
    meter: "_Meter",
) -> Iterator[tuple[int, Result]]:
    workers = execution.workers
    if execution.executor is None:  # cores that no task takes go to the tasks' own threads
        cores = worker_count(workers)
        workers = max(1, min(cores, len(pending)))
        shared = _Work(work, cores // workers, meter.report)
    else:  # the callback cannot follow a task to another process
        shared = _Work(work, 1, _ignore)
    return run_tasks(_Work.do, shared, pending, workers=workers, executor=execution.executor)


@dataclass(frozen=True)
class _Work(Generic[Result]):
    work: Callable[[int, int, Report], Result]
    threads: int
    report: Callable[[int, float], None]

    def do(self, index: int) -> Result:
        return self.work(index, self.threads, partial(self.report, index))


def _ignore(index: int, fraction: float) -> None:
    pass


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
