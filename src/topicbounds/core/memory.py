"""The memory that this process may still take, on a laptop, in a container or in a SLURM job."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from topicbounds.core.errors import InputError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(needed: float, job: str, remedy: str, see: str = "") -> None:
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{job} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is available. {remedy}",
            see=see,
        )


def available_memory() -> float:
    """In bytes. A limit's own count of what is in use would include the cache of files."""
    used = psutil.Process().memory_info().rss
    left = (max(limit - used, 0) for limit in (*_cgroup_limits(), *_slurm_limits()))
    return min([psutil.virtual_memory().available, *left])


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and its parents, in versions 2 and 1."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((_CGROUPS / root / folder / file).read_text())


def _slurm_limits() -> Iterator[int]:
    """Some clusters enforce these by polling, with no control group. Zero means no limit."""
    names = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    node, each, cpus = (int(x) if (x := os.getenv(name, "")).isdecimal() else 0 for name in names)
    if megabytes := node or each * cpus:
        yield megabytes * 2**20
