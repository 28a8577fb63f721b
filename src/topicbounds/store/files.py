"""Files that appear whole or not at all, and reading them back."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.output import creating

Arrays: TypeAlias = dict[str, Array]
_ENTRY_COUNT = -12  # where a zip file with no comment says how many entries it has


class DamagedError(InputError):
    """A file of a run is missing, cut short or altered."""


def write_bytes(path: Path, content: bytes) -> None:
    with creating(path, replace=True) as (partial,):
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with creating(path, replace=True) as (partial,), partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, skip: Container[str] = (), only: Container[str] = ()) -> Arrays:
    """The archive's arrays; the checksum of each is tested as it is read."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            file.seek(_ENTRY_COUNT, os.SEEK_END)
            # A damaged directory can hide entries, and zipfile does not count them.
            if int.from_bytes(file.read(2), "little") != min(len(archive.namelist()), 0xFFFF):
                raise zipfile.BadZipFile
            names = {name.removesuffix(".npy"): name for name in archive.namelist()}
            wanted = (x for x in names if (x in only if only else x not in skip))
            return {x: _read_array(archive, names[x]) for x in wanted}
    except MemoryError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds, by the byte that is wrong
        raise damaged(path, error) from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # the checksum is tested only at the end
            raise zipfile.BadZipFile
    return array


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_unchanged(path: Path, recorded: str) -> bool:
    """Whether it has that checksum, but for line endings, which Git changes on Windows."""
    if checksum(path) == recorded:
        return True
    if path.suffix == ".npz":
        return False
    plain = plain_lines(path)
    forms = plain, plain.replace(b"\n", b"\r\n")
    return any(hashlib.sha256(form).hexdigest() == recorded for form in forms)


def plain_lines(path: Path) -> bytes:
    return re.sub(rb"\r{1,2}\n", b"\n", path.read_bytes())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None


def fingerprint(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def damaged(path: Path, error: Exception) -> DamagedError:
    cause = "is missing" if isinstance(error, FileNotFoundError) else "is damaged"
    return DamagedError(f"{path} {cause}. Repeat the command that made the run to restore it.")
