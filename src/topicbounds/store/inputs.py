"""``inputs.npz`` and ``metadata.json``: the labels, counts and model that a folder is about."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.labels import FOLDER, Labels, Source
from topicbounds.core.model import Factorization, Factors
from topicbounds.store import files, format1
from topicbounds.store.folder import RunFolder
from topicbounds.store.manifest import identify_labels
from topicbounds.store.sources import METADATA, source_of

INPUTS = "inputs.npz"
_COUNTS = ("counts", "count_terms", "count_starts")
_REFERENCE = ("reference_shares", "reference_topics")
_DETAILS = ("notes", "positional", "dropped", "language", "counting", "joined_on", "partial")


def keep_inputs(folder: RunFolder, labels: Labels, **parts: Any) -> None:
    """Of a fit. Later questions rely on its columns, which may be added to, but not changed."""
    held = (name for name in folder.manifest.request.identity if name.startswith("column "))
    identity = identify_labels(labels) | dict.fromkeys(held)
    for name, values in labels.metadata.items():
        content = np.frombuffer(_as_json(values.to_frame()).encode(), "u1")
        identity[f"column {str(name)!r}"] = files.fingerprint(content)
    folder.claim(identity)
    write_inputs(folder.path, labels, **parts)


def write_inputs(
    path: Path,
    labels: Labels,
    arrays: Mapping[str, Array] | None = None,
    *,
    counts: sparse.csr_array | None = None,
    reference: Factorization | None = None,
) -> None:
    """``reference`` is the model that numbers the topics, and ``arrays`` any others to keep."""
    details = {name: getattr(labels, name) for name in _DETAILS}
    details["sources"] = [vars(each) | {"path": None} for each in labels.sources]
    kept = {
        **(arrays or {}),
        "documents": np.array(labels.documents),
        "terms": np.array(labels.terms),
        "details": np.array(json.dumps(details | {"topic_names": dict(labels.topic_names)})),
    }
    if counts is not None:
        kept |= zip(_COUNTS, (counts.data, counts.indices, counts.indptr), strict=True)
    if reference is not None:
        kept |= zip(_REFERENCE, (reference.shares, reference.topics), strict=True)
    files.write_text(path / METADATA, _as_json(labels.metadata))
    files.write_arrays(path / INPUTS, kept)


def _as_json(metadata: pd.DataFrame) -> str:
    """Pandas rounds numbers to 15 decimals and forgets the order of categories; we keep both."""
    frame = metadata.reset_index(drop=True).rename(columns=str)
    options: dict[str, Any] = {"date_format": "iso", "double_precision": 15, "default_handler": str}
    table = json.loads(frame.to_json(orient="split", index=False, **options))
    table["categories"] = {}
    for at, (name, values) in enumerate(frame.items()):
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels = pd.Series(values.cat.categories).to_json(orient="values", **options)
            table["categories"][name] = [json.loads(levels), bool(values.cat.ordered)]
        elif values.dtype == np.float64:
            for row, value in zip(table["data"], values.tolist(), strict=True):
                row[at] = None if row[at] is None else value
    return json.dumps(table, separators=(",", ":"))


@dataclass(frozen=True, eq=False)
class StoredInputs:
    path: Path  # the folder

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return files.read_arrays(self.path / INPUTS)

    @property
    def counts(self) -> sparse.csr_array | None:
        arrays = self.arrays
        if _COUNTS[0] not in arrays:
            return None
        shape = len(arrays["documents"]), len(arrays["terms"])
        return sparse.csr_array(tuple(arrays[name] for name in _COUNTS), shape)

    @property
    def reference(self) -> Factors | None:
        shares, topics = map(self.arrays.get, _REFERENCE)
        return None if shares is None or topics is None else (shares, topics)

    @property
    def topic_names(self) -> dict[int, str]:
        return {int(number): x for number, x in self._details.get("topic_names", {}).items()}

    def labels(self, notes: Sequence[str] = ()) -> Labels:
        """``notes`` stand in for those of the inputs, in a folder that did not keep them."""
        documents, terms = (tuple(self.arrays[name].tolist()) for name in ("documents", "terms"))
        stored = self._details or format1.input_details(documents)
        details = {name: stored[name] for name in _DETAILS if name in stored}
        details["notes"] = tuple(stored.get("notes", notes))
        details["dropped"] = tuple(stored.get("dropped", ()))
        details |= {"topic_names": self.topic_names, "folder": self.path.absolute()}
        labels = Labels(documents, terms, self._metadata(documents), **details)
        sources = [Source(**each | {"path": None}) for each in stored.get("sources", ())]
        if len(labels.metadata.columns) and not labels.partial:  # later results can get them here
            sources.append(source_of(FOLDER, self.path))
        return replace(labels, sources=tuple(sources))

    @cached_property
    def _details(self) -> dict[str, Any]:
        return json.loads(str(self.arrays.get("details", "{}")))

    def _metadata(self, documents: Sequence[str]) -> pd.DataFrame:
        table = files.read_json(path := self.path / METADATA)
        try:
            rows = table["data"] if table["columns"] else None
            frame = pd.DataFrame(rows, index=list(documents), columns=table["columns"])
            for name, (levels, ordered) in table.get("categories", {}).items():
                frame[name] = pd.Categorical(frame[name], levels, ordered)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise files.damaged(path, error) from None
        return frame
