"""Count matrices without names: Matrix Market, UCI, LDA-C, and NumPy's and SciPy's files."""

import re
import warnings
from array import array
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.readers.files import open_bytes, open_text, parsing

MOST_NAMES = 10_000_000  # documents, or terms
_MOST_UNUSED = 1_000_000  # beyond this, rows or columns that outnumber the entries are a mistake
_BANNER = re.compile(
    r"%%matrixmarket matrix (coordinate|array) "
    r"(real|double|(unsigned-)?integer) (general|symmetric)"
)


def require_plausible(shape: tuple[int, ...], entries: int) -> None:
    """Refuse a size from a header before anything of that size is allocated."""
    if min(shape) < 1 or max(shape) > min(MOST_NAMES, entries + _MOST_UNUSED):
        raise InputError(
            f"The file claims a size of {shape[0]:,} x {shape[1]:,} for {entries:,} counts. Check "
            f"its header and numbering; the limit is {MOST_NAMES:,} documents or terms."
        )


def read_uci(path: str | Path) -> sparse.coo_array:
    with open_text(path) as file:
        return _coordinates(file)


def read_matrix_market(path: str | Path) -> Any:
    with open_text(path) as file:
        banner = file.readline().lower().split()
        if not _BANNER.fullmatch(" ".join(banner)):
            raise InputError(
                f"The first line is {' '.join(banner)[:60]!r}. Counts need '%%MatrixMarket matrix "
                "coordinate integer general'; a pattern matrix holds none."
            )
        if banner[2] == "coordinate":
            matrix = _coordinates(file)
            mirrored = banner[4] == "symmetric" and matrix.shape[0] == matrix.shape[1]
            return matrix + sparse.tril(matrix, -1).T if mirrored else matrix
        rows, columns = _sizes(file, 2)
        return _numbers(file, 1, rows * columns).reshape(columns, rows).T


def read_ldac(path: str | Path) -> sparse.csr_array:
    entries, ends = array("d"), [0]
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.replace(":", " ").split()):
                continue
            pairs = line.count(":")
            try:
                entries.extend(map(float, fields[1:]))
                whole = int(fields[0]) == pairs and len(fields) == 2 * pairs + 1
            except ValueError:
                whole = False
            if not whole:
                raise InputError(
                    f"Line {number} must give its number of terms and then as many term:count "
                    f"pairs, but starts {line[:30].strip()!r} and has {pairs}. It may be truncated."
                )
            ends.append(len(entries) // 2)
    terms, counts = np.frombuffer(entries).reshape(-1, 2).T
    _require_numbers("term", terms, 0, MOST_NAMES)
    shape = (len(ends) - 1, int(terms.max(initial=0)) + 1)
    require_plausible(shape, len(counts))
    return sparse.csr_array((counts, terms.astype(np.int32), ends), shape=shape)


def load_arrays(path: str | Path) -> dict[str, Array]:
    """The arrays of a .npz file, or the one of a .npy file under the name ''."""
    with open_bytes(path) as file, parsing("a NumPy file"):
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {name: _member(loaded, name) for name in loaded.files}
        except MemoryError:
            raise InputError(
                "Its header claims more data than fits in memory. Save it again."
            ) from None


def _member(archive: Any, name: str) -> Any:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return np.array(None)  # never unpickled, and refused only by whoever needs it


def read_numpy(path: str | Path) -> Any:
    arrays = load_arrays(path)
    if "shares" in arrays:
        raise InputError("This is a fitted model, not counts. Read it as a model.", see="--model")
    if "format" in arrays and "data" in arrays:
        with open_bytes(path) as file, parsing("a SciPy sparse matrix"):
            require_plausible(tuple(arrays["shape"].tolist()), arrays["data"].size)
            matrix = sparse.load_npz(file)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return matrix
    matrices = [each for each in arrays.values() if each.ndim == 2]
    if len(matrices) != 1:
        raise InputError("The file must hold exactly one numeric matrix, documents x terms.")
    return matrices[0]


def _sizes(file: IO[str], count: int) -> list[int]:
    fields: list[str] = []
    while len(fields) < count and (line := file.readline()):
        fields += [] if line.startswith("%") else line.split()
    if len(fields) != count or not all(each.isdecimal() and len(each) < 30 for each in fields):
        raise InputError(f"The header must give {count} sizes, not {' '.join(fields)[:60]!r}.")
    return [int(each) for each in fields]


def _coordinates(file: IO[str]) -> sparse.coo_array:
    rows, columns, promised = _sizes(file, 3)
    require_plausible((rows, columns), promised)
    entries = _numbers(file, 3, promised)
    _require_numbers("row", entries[:, 0], 1, rows)
    _require_numbers("column", entries[:, 1], 1, columns)
    places = entries[:, :2].astype(np.int32) - 1
    return sparse.coo_array((entries[:, 2], tuple(places.T)), shape=(rows, columns))


def _numbers(file: IO[str], width: int, promised: int) -> Array:
    with parsing(f"lines of {width} numbers"), warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(file, comments="%", ndmin=2)  # it warns of no lines, as we do below
    if values.shape != (promised, width):
        raise InputError(
            f"The header promises {promised:,} lines of {width} numbers, but there are "
            f"{len(values):,} of {values.shape[1]}. The file is truncated or its header is wrong."
        )
    return values


def _require_numbers(kind: str, numbers: Array, first: int, last: int) -> None:
    valid = (numbers >= first) & (numbers <= last) & (numbers == np.rint(numbers))
    if (wrong := np.flatnonzero(~valid)).size:
        raise InputError(
            f"Entry {wrong[0] + 1:,} has {kind} number {numbers[wrong[0]]:.15g}. In this format "
            f"they run from {first} to {last:,}."
        )
