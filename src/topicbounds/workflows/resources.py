"""Refusing a run that cannot fit in memory or on disk."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from topicbounds.core.errors import InputError
from topicbounds.core.memory import require_memory
from topicbounds.core.model import Factorization
from topicbounds.fit.runs import require_task_count
from topicbounds.identified_set.search.problem import Search
from topicbounds.statistics.measure import Measure

_COPIES_A_SEARCH = 10  # of both factors: the target, centre, point, best, trial and gradients


@dataclass(frozen=True)
class Footprint:
    documents: int
    topics: int
    terms: int
    rows: int  # of ranges.csv
    tasks: int
    whole_witnesses: int = 0  # a task; those of an exact search are only K x K

    def __post_init__(self) -> None:
        require_task_count(self.tasks)

    @property
    def factor_bytes(self) -> int:
        return 8 * (self.documents + self.terms) * self.topics

    @property
    def task_bytes(self) -> float:
        return self.factor_bytes * (1 + self.whole_witnesses / 2) + 48 * self.rows

    def memory(self, workers: int) -> float:
        a_worker = _COPIES_A_SEARCH * self.factor_bytes + 3 * self.task_bytes
        return workers * a_worker + 56 * self.rows * self.tasks

    def require_memory(self, workers: int) -> None:
        remedy = "Use fewer workers, draws, restarts or topics, or a cluster."
        require_memory(
            self.memory(workers), f"This search on {workers} workers", remedy, "--workers"
        )

    def require_disk(self, path: Path, tasks: int) -> None:
        needed, free = tasks * self.task_bytes, shutil.disk_usage(path).free
        if needed > free:
            raise InputError(
                f"The witnesses would need about {needed / 1e9:,.2f} GB in {path}, and "
                f"{free / 1e9:,.2f} GB is free. Use fewer draws, or a folder on a larger disk.",
                see="--draws and --out",
            )


def footprint_of(
    model: Factorization, measures: Sequence[Measure], search: Search, tasks: int
) -> Footprint:
    rows = sum(len(measure.items) for measure in measures)
    whole = search.whole_witnesses(rows)
    return Footprint(len(model.shares), len(model.topics), len(model.terms), rows, tasks, whole)
