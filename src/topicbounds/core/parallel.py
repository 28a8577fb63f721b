"""Numbered, independent tasks: their seeds, where they run, and making those not yet kept."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 (loads the BLAS that kernels call, so that it can be limited)
from threadpoolctl import ThreadpoolController

from topicbounds.core.errors import TopicBoundsError, require_count

UNKNOWN_WORKERS = 64
OPERATIONS = 2**28  # under a second, so that Ctrl-C is answered
MOST_ENTRIES = 2**24  # of a matrix that is copied a block at a time
Result = TypeVar("Result")
Progress: TypeAlias = Callable[[str, float, float], None]  # stage, done, total
Report: TypeAlias = Callable[[float], None]  # takes the fraction of one task that is done
Work: TypeAlias = Callable[[int, int, Report], Result]
Keep: TypeAlias = Callable[[int, Any], None]  # takes a task's number and its result
_current = threading.local()


class Stream(IntEnum):
    """Separate random streams within a task, so that no use disturbs another."""

    DRAW = 0
    SEARCH = 1
    FIT = 2


class AbandonedError(Exception):
    """Ends a task whose result nobody is waiting for."""


def task_rng(seed: int, index: int, stream: Stream) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, int(stream))))


def no_progress(stage: str, done: float, total: float) -> None:
    """The progress callback that shows nothing."""


def worker_count(workers: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if workers is not None:
        require_count("The number of workers", workers)
        return workers
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checkpoint() -> None:
    """Long loops call this about once a second, so that Ctrl-C also stops worker threads."""
    if any(stop.is_set() for stop in getattr(_current, "stops", ())):
        raise AbandonedError


def row_blocks(rows: int, work: float, most: int | None = None) -> Iterator[slice]:
    """Consecutive slices that share the ``work``: each has about ``most``, or ``OPERATIONS``."""
    size = max(1, int(rows * (most or OPERATIONS) / max(work, 1)))
    for start in range(0, rows, size):
        checkpoint()
        yield slice(start, min(start + size, rows))


def run_tasks(
    task: Callable[[int], Result],
    indices: Iterable[int],
    *,
    workers: int | None = None,
    executor: Any = None,
    ordered: bool = False,
) -> Generator[tuple[int, Result], None, None]:
    """Yield ``(index, task(index))`` as tasks finish, or in order if ``ordered``.

    ``executor`` is a ``concurrent.futures.Executor`` or a Dask client; the default is threads.
    Every task has one BLAS thread, which keeps results the same for any number of workers. Only
    a few tasks are under way at a time, so finished results do not pile up. Tasks may nest.
    """
    count = worker_count(workers)
    runner: Callable[..., Result] = _elsewhere
    with ExitStack() as stack:
        stack.enter_context(_blas().limit(limits=1))
        if executor is None and count == 1:
            yield from ((index, task(index)) for index in indices)
            return
        if executor is None:
            stop = threading.Event()
            executor = stack.enter_context(futures.ThreadPoolExecutor(count))
            stack.callback(stop.set)
            runner = partial(_on_thread, (*getattr(_current, "stops", ()), stop))
        elif isinstance(executor, futures.Executor):  # which need not say how many workers it has
            stack.enter_context(_explaining_losses())
            count = max(count, getattr(executor, "_max_workers", None) or UNKNOWN_WORKERS)
        else:
            stack.enter_context(_explaining_losses())
            count = max(1, sum(executor.nthreads().values()))
            # Sent once, and as a task: Dask can restore that, unlike scattered data, if it is lost.
            task = executor.submit(lambda data=task: data, pure=False)
            executor = executor.get_executor(pure=False)
            stack.callback(executor.shutdown, wait=False)
        submit = partial(executor.submit, runner, task)
        yield from _collect(submit, iter(indices), 2 * count, ordered)


@contextmanager
def _explaining_losses() -> Iterator[None]:
    """Turn the loss of an executor's workers or scheduler into an error with a remedy."""
    try:
        yield
    except Exception as error:
        lost = futures.BrokenExecutor | futures.CancelledError | ConnectionError
        if not (isinstance(error, lost) or type(error).__module__.startswith("distributed")):
            raise
        raise TopicBoundsError(
            f"The cluster or pool lost its scheduler or its workers ({type(error).__name__}), as "
            "when a job ends or a worker runs out of memory. Finished work is kept: start it "
            "again and repeat the command to go on."
        ) from error


def _collect(
    submit: Callable[[int], futures.Future[Result]],
    indices: Iterator[int],
    window: int,
    ordered: bool,
) -> Iterator[tuple[int, Result]]:
    running = {submit(index): index for index in islice(indices, window)}
    try:
        while running:
            awaited = list(running)[:1] if ordered else running
            # The timeout lets Ctrl-C through on platforms where an endless wait blocks it.
            done, _ = futures.wait(awaited, timeout=1, return_when=futures.FIRST_COMPLETED)
            for future in done:
                yield running.pop(future), future.result()
                running.update({submit(index): index for index in islice(indices, 1)})
    finally:
        for future in running:
            future.cancel()


def _on_thread(stops: tuple[threading.Event, ...], task: Callable[[int], Any], index: int) -> Any:
    _current.stops = stops
    checkpoint()
    return task(index)


def _elsewhere(task: Callable[[int], Result], index: int) -> Result:
    _blas().limit(limits=1)  # left in place: other tasks may be running in this process
    return task(index)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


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
