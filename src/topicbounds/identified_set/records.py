"""What one task leaves behind, as the arrays of one ``.npz`` file. See docs/run-folder.md."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.model import Witness
from topicbounds.identified_set.certificates.certificate import PROOFS

EXACT_WITHIN = 1e-8  # an exact witness reproduces each word probability so closely
TARGET = -1  # in place of a witness's number: the draw or fit itself attains the end
_WITNESSES = ("mixings", "witness_shares", "witness_topics", "lower_witness", "upper_witness")
BULK = ("shares", "topics", *_WITNESSES, *PROOFS)
_ATTEMPT = "attempt_"


@dataclass(frozen=True)
class Coverage:
    """With probability 1 - delta, at most epsilon of further restarts end outside the range."""

    epsilon: float
    delta: float
    wanted: int = 0  # restarts a draw, and the fewest that were accepted at any
    fewest: int = 0


@dataclass(frozen=True)
class Record:
    arrays: Mapping[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def target(self) -> Witness:
        return Witness(self["shares"], self["topics"], np.eye(len(self["topics"])))

    def witness(self, number: int) -> Witness:
        if number == TARGET:
            return self.target
        if "mixings" in self.arrays:
            return Witness.mixed(self["shares"], self["topics"], self["mixings"][number])
        return Witness.fitted(self["witness_shares"][number], self["witness_topics"][number])

    def witnesses(self) -> Iterator[tuple[int, Witness]]:
        stored = self.arrays.get("mixings", self.arrays.get("witness_shares", ()))
        return ((number, self.witness(number)) for number in range(len(stored)))

    @property
    def attempts(self) -> dict[str, Array]:
        """The diagnostics of every search, kept as a witness or not."""
        names = (name for name in self.arrays if name.startswith(_ATTEMPT))
        return {name.removeprefix(_ATTEMPT): self[name] for name in names}


def stored_form(witness: Witness) -> tuple[Array, ...]:
    return witness.stored or (np.asarray(witness.mixing),)


def witness_arrays(
    forms: Sequence[tuple[Array, ...]], attempts: Sequence[Mapping[str, float]]
) -> dict[str, Array]:
    """The witnesses that are kept, in their stored forms, and the diagnostics of every attempt."""
    factors = [np.stack(each) for each in zip(*forms, strict=True)]
    names = ("mixings",) if len(factors) == 1 else ("witness_shares", "witness_topics")
    arrays = dict(zip(names, factors, strict=False))
    for name in dict.fromkeys(name for attempt in attempts for name in attempt):
        arrays[_ATTEMPT + name] = np.array([each.get(name, np.nan) for each in attempts], float)
    return arrays
