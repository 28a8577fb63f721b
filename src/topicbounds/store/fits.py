"""Finished fits and chains, kept so that a run need not make them again."""

from collections.abc import Iterator, MutableMapping

import numpy as np

from topicbounds.posterior import DirichletFit
from topicbounds.store.folder import RunFolder

_DIAGNOSTIC = "diagnostic_"


class StoredFits(MutableMapping[int, tuple[DirichletFit, ...]]):
    """The samplers' ``finished`` mapping, backed by one file a fit."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def __getitem__(self, index: int) -> tuple[DirichletFit, ...]:
        record = self.folder.finished(f"fits/{index:03d}")
        if record is None:
            raise KeyError(index)
        names = [name for name in record.arrays if name.startswith(_DIAGNOSTIC)]
        return tuple(
            DirichletFit(
                record[f"shares_{state}"],
                record[f"topics_{state}"],
                int(group),
                {name.removeprefix(_DIAGNOSTIC): float(record[name][state]) for name in names},
            )
            for state, group in enumerate(record["groups"])
        )

    def __setitem__(self, index: int, states: tuple[DirichletFit, ...]) -> None:
        arrays = {"groups": np.array([state.group for state in states])}
        for number, state in enumerate(states):
            arrays[f"shares_{number}"] = state.share_parameters
            arrays[f"topics_{number}"] = state.topic_parameters
        for name in states[0].diagnostics:
            arrays[_DIAGNOSTIC + name] = np.array([state.diagnostics[name] for state in states])
        self.folder.keep(f"fits/{index:03d}", arrays)

    def __delitem__(self, index: int) -> None:
        raise TypeError("Finished fits are never removed.")

    def __iter__(self) -> Iterator[int]:
        return (int(path.stem) for path in sorted(self.folder.path.glob("fits/*.npz")))

    def __len__(self) -> int:
        return sum(1 for _ in self)
