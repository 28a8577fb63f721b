"""A run folder open for writing: one writer at a time, and only for the same request."""

import errno
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from filelock import FileLock, Timeout

from topicbounds.core.errors import InputError, listing
from topicbounds.core.output import creating, write_csv
from topicbounds.core.parallel import Execution, Work, complete
from topicbounds.store import format1
from topicbounds.store.files import Arrays, DamagedError, checksum, read_arrays, write_arrays
from topicbounds.store.manifest import MANIFEST, ONE_MODEL, Manifest, NewerFormatError, Request

WORK = ("draws", "fits", "paths", "comparisons", "refits", "estimates", "simulations", "held-out")
OWN_NAMES = (
    *WORK,
    *("inputs.npz", "metadata.json", "summary.txt", "ranges.csv", "attempts.csv"),
    *("restrictions.csv", "anchored.csv", "profile.csv", "profile.png", "sweep.csv", "sweep.png"),
    *("audit.csv", "refits.csv", "steps.npz"),
)
# Those of fits and audits. In the folder of a run, files of these names are the user's.
MODEL_NAMES = ("model.npz", "shares.csv", "answer.json", "counterparts.csv", "predictions.csv")
_COPY = ".run.json"  # from which a damaged manifest is restored
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
Files: TypeAlias = Mapping[str, pd.DataFrame | str]  # tables and texts, by their files' names


class RunFolder:
    def __init__(self, path: Path, keep_alive: object = None) -> None:
        self.path, self.keep_alive = path, keep_alive
        self.found = found = self._held()
        if found and found.format == format1.FORMAT:
            raise format1.refusal(path, found.request.method, found.outcome is not None)
        working = any(any(path.glob(f"{part}/**/*.npz")) for part in WORK)
        at_stake = found and (working or found.outcome or found.request.method == ONE_MODEL)
        self.manifest = found if found and at_stake else Manifest()
        self._stamps = self._own_files()

    def _held(self) -> Manifest | None:
        """The manifest that vouches for what is in the folder, if there is one."""
        for name in (name for name in (MANIFEST, _COPY) if (self.path / name).exists()):
            try:
                if not (held := Manifest.read(self.path, name)).edited:
                    return held
            except NewerFormatError:
                raise
            except InputError:
                continue
        if present := [name for name in (MANIFEST, *OWN_NAMES) if (self.path / name).exists()]:
            raise self._refusal(
                f"is not a run folder, or its record is damaged, yet it holds {listing(present)}, "
                "which a run would overwrite"
            )
        return None

    def claim(self, identity: dict[str, Any]) -> None:
        """Record what is being asked for, unless the folder holds work on something else."""
        if differences := self.manifest.request.differences(identity):
            fact = f"holds a different run: {'; '.join(differences[:4])}"
            raise self._refusal(fact, "Repeat the original command to go on with it")
        self.manifest = write_manifest(self.path, self.manifest.asking(identity))

    def require_at_least_finished(self, count: int, what: str) -> None:
        if count < (held := self.manifest.outcome.count if self.manifest.outcome else 0):
            fact = f"holds a finished run of {held} {what}, and {count} would replace its results"
            raise self._refusal(fact, f"Ask for {held} or more")

    def require_nothing_lost(self, level: float, comparisons: Container[str]) -> None:
        """Refuse to replace finished results by ones that would lack a part of them."""
        if (held := self.manifest.outcome) is None:
            return
        lost = [name for name in held.comparisons if name not in comparisons]
        kind = f"with the comparison {listing(lost)}" if lost else f"at the level {held.level:g}"
        if lost or (held.count > 1 and level != held.level):
            fact = f"holds a finished run {kind}, which this would replace"
            raise self._refusal(fact, "Repeat the original command")

    def _refusal(self, fact: str, remedy: str = "") -> InputError:
        choose = f"{remedy}, or choose" if remedy else "Choose"
        return InputError(f"{self.path} {fact}. {choose} another folder.", see="--out")

    def finish(self, manifest: Manifest, files: Files) -> None:
        checksums = {x: self._recorded(x) or checksum(self.path / x) for x in self._own_files()}
        self.manifest = write_manifest(self.path, replace(manifest, files=checksums), files)
        self._stamps = self._own_files()

    def keep_section(self, name: str, content: Any) -> None:
        sections = {**self.manifest.sections, name: content}
        self.manifest = write_manifest(self.path, replace(self.manifest, sections=sections))

    def record_checksums(self) -> None:
        """Of the files written since the folder was opened. The others keep theirs."""
        if self.manifest.request.identity and self._own_files() != self._stamps:
            self.finish(self.manifest, {})

    def _recorded(self, name: str) -> str | None:
        """A file's checksum on record, unless it has been written since the folder was opened."""
        as_found = self._stamps.get(name) == _stamp(self.path / name)
        return self.manifest.files.get(name) if as_found else None

    def _own_files(self) -> dict[str, tuple[int, ...]]:
        """Each with a stamp that changes when it is written. Inner runs record their own."""
        return {x: _stamp(self.path / x) for x in own_files(self.path, self.manifest.request)}

    def finished(self, task: str) -> Arrays | None:
        """A task's arrays, unless they are missing, damaged or altered and must be made again."""
        try:
            arrays = self.arrays(task)
        except DamagedError:
            return None
        recorded = self._recorded(name := f"{task}.npz")
        return None if recorded and recorded != checksum(self.path / name) else arrays

    def arrays(self, task: str, skip: Container[str] = (), only: Container[str] = ()) -> Arrays:
        return read_arrays(self.path / f"{task}.npz", skip, only)

    def keep(self, task: str, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.path / f"{task}.npz", arrays)

    def complete(
        self, tasks: Sequence[str], work: Work, where: Execution, stage: str, needing: str = ""
    ) -> None:
        """Make and keep the tasks that are unfinished, or whose records lack a flag ``needing``."""
        records = map(self.finished, tasks)
        done = [x is not None and bool(not needing or x.get(needing)) for x in records]
        complete(done, work, lambda index, arrays: self.keep(tasks[index], arrays), where, stage)


def own_files(folder: Path, request: Request) -> list[str]:
    """Those that a command wrote there, other than the manifest, the report and inner runs."""
    paths = [folder / name for name in (*OWN_NAMES, *(() if request.is_run else MODEL_NAMES))]
    paths += (each for part in WORK for each in sorted(folder.glob(f"{part}/*.npz")))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def write_manifest(folder: Path, manifest: Manifest, files: Files | None = None) -> Manifest:
    """Write it with any tables and texts for people, all or none, and add their checksums to it."""
    files, checksums = files or {}, dict(manifest.files)
    with creating(*(folder / x for x in (*files, _COPY, MANIFEST)), replace=True) as partials:
        for (name, content), partial in zip(files.items(), partials, strict=False):
            if isinstance(content, str):
                partial.write_bytes(content.encode())
            else:
                write_csv(content, partial)
            checksums[name] = checksum(partial)
        text = (manifest := replace(manifest, files=checksums)).text().encode()
        for partial in partials[-2:]:
            partial.write_bytes(text)
    return manifest


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def open_folder(out: str | Path | RunFolder | None) -> Iterator[RunFolder]:
    """Lock a folder for writing. With no ``out`` it is temporary, and lasts as long as results."""
    if isinstance(out, RunFolder):
        yield out
        return
    scratch = tempfile.TemporaryDirectory(prefix="topicbounds-") if out is None else None
    path = Path(scratch.name if scratch else out or ".")
    with locked(path):
        folder = RunFolder(path, scratch)
        try:
            yield folder
        except BaseException:
            with suppress(InputError, OSError):  # the first failure is the one to report
                folder.record_checksums()
            raise
        folder.record_checksums()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system's lock, which ends with the process however that ends."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give a folder.", see="--out")
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".topicbounds.lock", fallback_to_soft=False)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another command is working in {path}. Wait for it, or choose another folder.",
            see="--out",
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise InputError(
            f"The file system of {path} cannot lock files, so two commands could harm each other's "
            "work there. Use a folder on a local disk, and move it afterwards.",
            see="--out",
        ) from None
    with held:
        yield
