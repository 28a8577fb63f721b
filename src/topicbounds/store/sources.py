"""The files that documents and columns came from: known by name and checksum, never by path."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError
from topicbounds.core.labels import FOLDER, TEXTS, Labels, Source
from topicbounds.store.files import checksum, is_unchanged

METADATA = "metadata.json"


def source_of(kind: str, given: object, **options: Any) -> Source:
    if not isinstance(given, str | Path):
        return Source(kind, "", "", options)
    path = Path(given).expanduser().absolute()
    digest = _folder_checksum(path) if kind == TEXTS and path.is_dir() else None
    digest = digest or checksum(path / METADATA if kind == FOLDER else path)
    name = path.resolve().name if path.is_dir() else path.name
    return Source(kind, name, digest, options, path=path)


def locate(source: Source, folder: Path | None) -> Path | None:
    """Where the source is, unchanged: in the working folder, or beside the result in ``folder``."""
    places = [source.path]
    if source.name and Path(source.name).name == source.name != "..":
        places.append(Path(source.name))
        if folder:
            result = folder.resolve()
            outer = result.parent.parent if result.parent.name == "comparisons" else result
            places.append(outer.parent / source.name)
    for path in filter(None, places):
        with suppress(OSError):
            file = path / METADATA if source.kind == FOLDER else path
            if file.is_file() and is_unchanged(file, source.checksum):
                return path
            if source.kind == TEXTS and path.is_dir() and _folder_checksum(path) == source.checksum:
                return path
    return None


def _folder_checksum(folder: Path) -> str:
    names = sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file())
    shown = (name for name in names if "/." not in f"/{name}")
    lines = "".join(f"{checksum(folder / name)}  {name}\n" for name in shown)
    return hashlib.sha256(lines.encode(errors="backslashreplace")).hexdigest()


def locate_texts(labels: Labels, given: Any = None, see: str = "") -> Source:
    """The documents' texts, as a ``path`` and ``options`` for `texts_of`.

    ``given`` is the user's word on where they are. It is checked if a file was counted; otherwise
    it is the ``path`` as it stands, be it None or texts in memory.
    """
    source = labels.text_source or source_of(TEXTS, None)
    if not (source.name and isinstance(given, str | Path | None)):
        return replace(source, path=given)
    place = "is neither in the working folder nor beside the result, or has changed"
    if given is not None:
        source, place = replace(source, path=Path(given).expanduser()), f"{given} is not, unchanged"
    if (path := locate(source, labels.folder)) is None:
        said = f"The texts were read from {source.name!r}, which {place}."
        raise InputError(f"{said} Say where the file is, as it was.", see=see)
    return replace(source, path=path)
