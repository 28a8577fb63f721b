"""A run folder open for writing: one writer at a time, and only for the same request."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from topicbounds import __version__
from topicbounds.errors import InputError, listing
from topicbounds.store.files import DamagedError, read_arrays, read_json, write_arrays, write_text
from topicbounds.store.records import BULK, Record

FORMAT = 1
MANIFEST = "run.json"
WORK = ("draws", "fits", "paths", "comparisons")
OWN_NAMES = (
    *WORK,
    *("inputs.npz", "metadata.json", "summary.txt", "ranges.csv", "attempts.csv"),
    *("restrictions.csv", "anchored.csv", "profile.csv", "profile.png", "sweep.csv", "sweep.png"),
)
_SHOWN_LENGTH = 60  # longer values, such as hashes, are only said to differ


def read_manifest(path: Path) -> dict[str, Any]:
    if not (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is not a run folder: it has no {MANIFEST}. Give the --out folder."
        )
    manifest = read_json(path / MANIFEST)
    if (
        not isinstance(manifest, dict)
        or not isinstance(manifest.get("format"), int)
        or "request" not in manifest
    ):
        raise InputError(
            f"{path / MANIFEST} was not written by topicbounds. Choose another folder."
        )
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{path} has format {manifest['format']}, and this release reads up to {FORMAT}. "
            "Upgrade topicbounds."
        )
    return manifest


class RunFolder:
    def __init__(self, path: Path, keep_alive: object = None) -> None:
        self.path, self.keep_alive = path, keep_alive
        self.manifest: dict[str, Any] = {"format": FORMAT, "versions": _versions(), "request": {}}
        if (path / MANIFEST).exists():
            held = read_manifest(path)
            if any(any(path.glob(f"{part}/**/*.npz")) for part in WORK):  # else nothing is at stake
                self.manifest = held
        elif present := [name for name in OWN_NAMES if (path / name).exists()]:
            raise InputError(
                f"{path} is not a run folder, yet holds {listing(present)}, which a run would "
                "overwrite. Choose another --out."
            )

    def claim(self, request: Mapping[str, Any]) -> None:
        """Record what is being asked for, unless the folder holds work on something else."""
        asked, held = json.loads(json.dumps(request)), self.manifest["request"]
        if differences := [
            _difference(name, held[name], value)
            for name, value in asked.items()
            if name in held and held[name] != value
        ]:
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(differences[:4])}. Repeat the "
                "original command to go on with it, or choose another --out."
            )
        self.update(request=held | asked)

    def require_at_least_finished(self, count: int, what: str) -> None:
        finished = self.manifest.get("result", {}).get("count", 0)
        if count < finished:
            raise InputError(
                f"{self.path} holds a finished run of {finished} {what}, and {count} would "
                f"replace its results. Ask for {finished} or more, or choose another --out."
            )

    def update(self, **sections: Any) -> None:
        self.manifest |= sections
        write_text(self.path / MANIFEST, json.dumps(self.manifest, indent=1) + "\n")

    def finished(self, task: str) -> Record | None:
        """A task's record, unless it is missing or damaged and must be made again."""
        try:
            return Record(read_arrays(self.path / f"{task}.npz"))
        except DamagedError:
            return None

    def pending(self, tasks: Sequence[str]) -> list[int]:
        return [index for index, task in enumerate(tasks) if self.finished(task) is None]

    def summary(self, task: str) -> Record:
        return Record(read_arrays(self.path / f"{task}.npz", skip=BULK))

    def keep(self, task: str, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.path / f"{task}.npz", arrays)

    def keep_all(
        self,
        tasks: Sequence[str],
        missing: int,
        made: Iterator[tuple[int, Mapping[str, Any]]],
        progress: Callable[[float, float], None],
    ) -> None:
        """Write the missing tasks as they finish. If that fails, those under way are stopped."""
        progress(len(tasks) - missing, len(tasks))
        with closing(made):  # type: ignore[type-var]
            for done, (index, arrays) in enumerate(made, start=len(tasks) - missing + 1):
                self.keep(tasks[index], arrays)
                progress(done, len(tasks))


@contextmanager
def open_folder(out: str | Path | RunFolder | None) -> Iterator[RunFolder]:
    """Lock a folder for writing. With no ``out`` it is temporary, and lasts as long as results."""
    if isinstance(out, RunFolder):
        yield out
    elif out is None:
        scratch = tempfile.TemporaryDirectory(prefix="topicbounds-")
        yield RunFolder(Path(scratch.name), scratch)
    else:
        with locked(Path(out)):
            yield RunFolder(Path(out))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system's lock, which ends with the process however that ends."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give a folder as --out.")
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".topicbounds.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another command is working in {path}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas")}
    return {"topicbounds": __version__, **libraries}


def _difference(name: str, held: object, asked: object) -> str:
    if max(len(str(held)), len(str(asked))) > _SHOWN_LENGTH:
        return f"the {name} changed"
    return f"{name} was {held}, now {asked}"
