"""The fits on a profile's unfinished paths, from which an interrupted one goes on."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from topicbounds.core.witness import Witness
from topicbounds.identified_set.records import Record, attempt_arrays, stored_form, witness_arrays
from topicbounds.store.files import DamagedError, read_arrays, write_arrays

_FOLDER = "paths/unfinished"


@dataclass(frozen=True)
class PathPoints:
    """One file for each fit of one path, by its number in the order of making."""

    folder: Path
    task: str

    def get(self, number: int) -> Witness | None:
        try:
            record = Record(read_arrays(self._file(number)))
        except DamagedError:
            return None
        diagnostics = {name: float(values[0]) for name, values in record.attempts.items()}
        return replace(record.witness(0), diagnostics=diagnostics)

    def keep(self, number: int, witness: Witness) -> None:
        arrays = witness_arrays([stored_form(witness)]) | attempt_arrays([witness.diagnostics])
        write_arrays(self._file(number), arrays)

    def _file(self, number: int) -> Path:
        return self.folder / _FOLDER / f"{Path(self.task).name}-{number:03d}.npz"


def discard_points(folder: Path) -> None:
    """Once every path is kept whole."""
    shutil.rmtree(folder / _FOLDER, ignore_errors=True)
