"""The files that documents and columns came from: known by name and checksum, never by path."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import FOLDER, TABLE, TEXTS, Labels, Source
from topicbounds.core.metadata.parsing import as_text
from topicbounds.store.files import checksum, is_unchanged

METADATA = "metadata.json"


def with_table(before: Labels, after: Labels, table: object, **options: Any) -> Labels:
    """Record that ``attach`` made one of these labels from the other, with these options."""
    changed = changed_columns(before, after)
    keys = (after.joined_on[name] for name in changed if name in after.joined_on)
    source = source_of(TABLE, table, **options | {"join": next(keys, options["join"])})
    replaces = any(name in before.metadata for name in changed)
    return replace(after, sources=(*after.sources, replace(source, replaces=replaces)))


def with_texts(labels: Labels, wholes: Labels, texts: object, **options: Any) -> Labels:
    """Record how ``count_texts`` read these texts, and the tables that it joined to the wholes."""
    options["select"] = {name: as_text(x) for name, x in (options["select"] or {}).items()}
    source = replace(source_of(TEXTS, texts, **options), numbered=wholes.positional)
    tables = (replace(each, of_wholes=True) for each in wholes.sources)
    return replace(labels, sources=(source, *tables))


def source_of(kind: str, given: object, **options: Any) -> Source:
    if not isinstance(given, str | Path):
        return Source(kind, "", "", options)
    path = Path(given).expanduser().absolute()
    digest = _folder_checksum(path) if kind == TEXTS and path.is_dir() else None
    digest = digest or checksum(path / METADATA if kind == FOLDER else path)
    name = path.resolve().name if path.is_dir() else path.name
    return Source(kind, name, digest, options, path=path)


def changed_columns(before: Labels, after: Labels) -> list[str]:
    """Those that are new, or have other values. Both have the same documents in one order."""
    old, new = (each.metadata.reset_index(drop=True) for each in (before, after))
    return [name for name in new.columns if name not in old or not old[name].equals(new[name])]


def locate(source: Source, folder: Path | None) -> Path | None:
    """Where the source is, unchanged: in the working folder, or beside the result in ``folder``."""
    for path in _places(source, folder):
        with suppress(OSError):
            file = path / METADATA if source.kind == FOLDER else path
            if file.is_file() and is_unchanged(file, source.checksum):
                return path
            if source.kind == TEXTS and path.is_dir() and _folder_checksum(path) == source.checksum:
                return path
    return None


def _places(source: Source, folder: Path | None) -> Iterator[Path]:
    if source.path:
        yield source.path
    if source.name and Path(source.name).name == source.name != "..":
        yield Path(source.name)
        if folder:
            inner = (folder := folder.resolve()).parent.name == "comparisons"
            yield folder.parents[2 if inner and len(folder.parents) > 2 else 0] / source.name


def _folder_checksum(folder: Path) -> str:
    names = sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file())
    shown = (name for name in names if "/." not in f"/{name}")
    lines = "".join(f"{checksum(folder / name)}  {name}\n" for name in shown)
    return hashlib.sha256(lines.encode(errors="backslashreplace")).hexdigest()


def missing_sources(labels: Labels) -> str:
    """Why stored labels may lack a column of the user's; blank if all their sources are at hand."""
    if not labels.partial:
        return ""
    sources = [each for each in labels.sources if each.kind != FOLDER] or labels.sources
    lost = [each for each in labels.sources if not locate(each, labels.folder)]
    whole = labels.sources and labels.sources[-1].kind == FOLDER and labels.sources[-1] not in lost
    if whole or (sources and not any(each in lost for each in sources)):
        return ""
    names = [each.name for each in sources if each in lost and each.name]
    sought = f", and {listing(names)} is not in the working folder or beside it, or has changed"
    return (
        f"A result keeps only the columns that its question used{sought * bool(names)}. Give the "
        "table that has the column as the metadata."
    )


@dataclass(frozen=True)
class TextSource:
    path: Path
    options: dict[str, Any]  # text_column, id_column, select, merge, split and encoding


def locate_texts(labels: Labels, given: str | Path | None = None) -> TextSource:
    """The texts that these documents were counted from. ``given`` is the user's word on where."""
    if (source := labels.text_source) is None:
        raise InputError("This was not counted from texts by this release, so it knows of none.")
    if given is not None:
        source = replace(source, path=Path(given).expanduser())
    if not source.name:
        raise InputError("These texts were given from Python, and not as a file.")
    if (path := locate(source, labels.folder)) is None:
        place = "neither in the working folder nor beside the result"
        raise InputError(
            f"The texts were read from {source.name!r}, which "
            + (f"is {place}, or has changed." if given is None else f"{given} is not, unchanged.")
        )
    return TextSource(path, dict(source.options))
