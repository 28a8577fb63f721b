"""A run's labels, statistics and records: writing its inputs, and reading it all back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.errors import InputError, suggestion
from topicbounds.labels import Labels
from topicbounds.restrictions import Rule
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.storage import decode, encode
from topicbounds.store.files import fingerprint, read_arrays, read_json, write_text
from topicbounds.store.folder import RunFolder, read_manifest
from topicbounds.store.records import BULK, Record


def claim_question(
    folder: RunFolder,
    request: Mapping[str, Any],
    labels: Labels,
    measures: Sequence[Measure],
    rules: Sequence[Rule],
    more: Mapping[str, Array],
) -> None:
    """Claim a folder for these statistics, and store what is needed to evaluate them again."""
    statistics, arrays = encode(measures)
    documents, terms = np.array(labels.documents), np.array(labels.terms)
    focus = [f"{m.name}:{m.items[item]}" for m in measures for item in m.focus]
    folder.claim(
        {
            **request,
            "ids or terms": fingerprint(documents, terms),
            "focus": focus if len(focus) < 20 else fingerprint(np.array(focus)),
            "statistics or their data": statistics,
            "restrictions": [asdict(rule) for rule in rules],
        }
    )
    folder.keep("inputs", {"documents": documents, "terms": terms, **arrays, **more})
    columns = labels.metadata.reset_index(drop=True).rename(columns=str)
    write_text(
        folder.path / "metadata.json",
        columns.to_json(
            orient="split", index=False, date_format="iso", double_precision=15, default_handler=str
        ),
    )


def counts_fingerprint(counts: sparse.csr_array) -> str:
    parts = counts.data, counts.indices, counts.indptr
    return fingerprint(*(np.asarray(part, dtype=np.int64) for part in parts))


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A finished run. Reading one runs no code of the user's and evaluates no formula."""

    path: Path
    manifest: Mapping[str, Any]
    keep_alive: object = None  # a temporary folder is removed when this is collected

    @classmethod
    def open(cls, path: Path, keep_alive: object = None) -> "StoredRun":
        manifest = read_manifest(path)
        if manifest["request"].get("method") == "sweep":
            raise InputError(
                f"{path} holds a sweep. Give one of the runs in {path / 'comparisons'}."
            )
        if "result" not in manifest:
            raise InputError(f"The run in {path} has not finished. Repeat its command to go on.")
        return cls(path, manifest, keep_alive)

    @property
    def request(self) -> Mapping[str, Any]:
        return self.manifest["request"]

    @property
    def result(self) -> Mapping[str, Any]:
        return self.manifest["result"]

    @property
    def method(self) -> str:
        """'fit', 'posterior' or 'prior' for exact ranges; 'sample' or 'profile' for likelihoods."""
        return self.request["method"]

    @property
    def by_likelihood(self) -> bool:
        return self.method in ("sample", "profile")

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return read_arrays(self.path / "inputs.npz")

    @cached_property
    def labels(self) -> Labels:
        documents, terms = (tuple(self.inputs[name].tolist()) for name in ("documents", "terms"))
        table = read_json(self.path / "metadata.json")
        rows = table["data"] if table["columns"] else None
        metadata = pd.DataFrame(rows, index=list(documents), columns=table["columns"])
        return Labels(documents, terms, metadata, tuple(self.result["notes"]))

    @cached_property
    def counts(self) -> sparse.csr_array:
        parts = tuple(self.inputs[name] for name in ("counts", "count_terms", "count_starts"))
        return sparse.csr_array(parts, (len(self.inputs["documents"]), len(self.inputs["terms"])))

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        return decode(self.request["statistics or their data"], self.inputs)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        stored = self.request["restrictions"]
        return tuple(Rule(**rule | {"terms": tuple(rule["terms"])}) for rule in stored)

    @cached_property
    def offsets(self) -> dict[str, int]:
        """The first row of each measure, in every array that has one entry a row."""
        starts = np.cumsum([0, *(len(measure.items) for measure in self.measures)]).tolist()
        return {measure.name: start for measure, start in zip(self.measures, starts, strict=False)}

    def locate(self, statistic: str, item: object) -> tuple[Measure, int]:
        """A row's measure, and its number among all the rows."""
        measure = next((each for each in self.measures if each.name == statistic), None)
        if measure is None:
            raise InputError(
                f"This run has no statistic {statistic!r}. {suggestion(statistic, self.offsets)}"
            )
        if str(item) not in measure.items:
            raise InputError(
                f"{statistic!r} has no item {str(item)!r}. {suggestion(str(item), measure.items)}"
            )
        return measure, self.offsets[statistic] + measure.items.index(str(item))

    def record(self, task: int) -> Record:
        return Record(read_arrays(self.path / f"{self.result['tasks'][task]}.npz"))

    def summaries(self) -> Iterator[Record]:
        """Every record, without its factors."""
        for task in self.result["tasks"]:
            yield Record(read_arrays(self.path / f"{task}.npz", skip=BULK))

    def comparisons(self) -> dict[str, "StoredRun"]:
        """Runs of the same question under the prior alone, or with fewer restrictions."""
        names = self.result.get("comparisons", ())
        return {n: StoredRun.open(self.path / "comparisons" / n, self.keep_alive) for n in names}
