"""The options that say where a command runs and keeps its work."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli.terminal import ProgressLine, say, tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from topicbounds.core.driver import Execution
    from topicbounds.results.summary import Summary

_CONNECT_SECONDS = 10


def add_running_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder; a repeat continues it")
    add("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    add("--workers", type=int, metavar="N", help="threads (default: every core); same results")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask scheduler that you trust")
    add("--quiet", action="store_true", help="show no progress")


@contextmanager
def open_execution(arguments: argparse.Namespace) -> Iterator[Execution]:
    from topicbounds.core.driver import Execution
    from topicbounds.core.parallel import worker_count

    workers, progress = worker_count(arguments.workers), ProgressLine(arguments.quiet)
    if arguments.scheduler is None:
        yield Execution(workers, None, progress)
    else:
        with _connect(arguments.scheduler) as client:
            if not client.nthreads():
                tell("Note", ["The scheduler has no workers yet. The run starts when one joins."])
            yield Execution(workers, client, progress)


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that were set, so that the library's defaults stand for the others."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def show(result: tb.Bounds, out: Path, told: Collection[str] = ()) -> None:
    """Print the gist. Warnings, and notes that have not been ``told``, go to stderr, once."""
    from topicbounds.results.wording import counted
    from topicbounds.store.delivery import stale_report

    summary = result.in_brief(told)
    show_summary(replace(summary, warnings=[*summary.warnings, *stale_report(out)]))
    warned = f", with {counted(len(summary.warnings), 'warning')}," * bool(summary.warnings)
    say("", result.run.disclosure)
    print(f"The rest{warned} is in {out / 'summary.txt'}. Next: topicbounds report {out}")


def show_summary(summary: Summary) -> None:
    from topicbounds.results.text import as_text

    print(as_text(replace(summary, warnings=(), notes=())), flush=True)
    tell("Warning", summary.warnings)
    tell("Note", summary.notes)


def save_plot(figure: Figure, path: Path) -> None:
    from topicbounds.report.figures import save_figure
    from topicbounds.store.folder import open_folder

    with open_folder(path.parent):  # so that its checksum is recorded
        save_figure(figure, path)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In the topicbounds folder, run: pip install '.[cluster]'"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
