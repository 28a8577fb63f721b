"""Moving finished files into a folder, without harming any that the user made or edited."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from topicbounds.core.errors import InputError, listing
from topicbounds.store.files import checksum, write_bytes, write_text
from topicbounds.store.folder import locked

LEDGER = ".topicbounds-checksums"


@contextmanager
def delivering(folder: Path, part: str) -> Iterator[Path]:
    """Yield a stand-in for ``folder``, with an empty ``part`` in it, and then copy its files.

    A ledger in ``part`` lists what was written. Only files that still match it are replaced, or
    removed when they are no longer made; if any other is in the way, nothing is changed.
    """
    with locked(folder), TemporaryDirectory(prefix="topicbounds-") as name:
        stage = Path(name)
        (stage / part).mkdir()
        yield stage
        _deliver(stage, folder, folder / part / LEDGER)


def edited_since(folder: Path, part: str) -> list[str] | None:
    """The delivered files that no longer match the ledger; None if there is no ledger."""
    if not (ledger := folder / part / LEDGER).is_file():
        return None
    entries = set(ledger.read_text("utf-8", "replace").splitlines())
    present = (path.relative_to(folder) for path in (*folder.iterdir(), *ledger.parent.iterdir()))
    listed = {entry.partition("  ")[2] for entry in entries}
    names = (name for name in present if name.as_posix() in listed)
    return sorted(name.as_posix() for name in names if _entry(folder, name) not in entries)


def _deliver(stage: Path, folder: Path, ledger: Path) -> None:
    if ledger.parent.exists() and not ledger.parent.is_dir():
        raise InputError(f"{ledger.parent} is a file, where a folder is needed. Rename it.")
    before = set(ledger.read_text("utf-8", "replace").splitlines()) if ledger.exists() else set()
    names = sorted(path.relative_to(stage) for path in stage.rglob("*") if path.is_file())
    now = {_entry(stage, name) for name in names}
    present = (name for name in names if (folder / name).exists())
    if theirs := [name for name in present if _entry(folder, name) not in before | now]:
        raise InputError(
            f"{folder} holds {listing(theirs)}, which topicbounds did not write or which you have "
            "edited since. Nothing was changed. Rename what you want to keep, and try again."
        )
    _record(ledger, before | now)  # so that an interruption leaves every file accounted for
    for name in names:
        write_bytes(folder / name, (stage / name).read_bytes())
    for path in list(ledger.parent.iterdir()):
        if _entry(folder, path.relative_to(folder)) in before - now:
            path.unlink()
    _record(ledger, now)


def _entry(root: Path, name: Path) -> str:
    """A line as sha256sum writes it."""
    if not (root / name).is_file():
        return f"not a file  {name.as_posix()}"
    return f"{checksum(root / name)}  {name.as_posix()}"


def _record(ledger: Path, entries: set[str]) -> None:
    write_text(ledger, "".join(f"{entry}\n" for entry in sorted(entries)))
