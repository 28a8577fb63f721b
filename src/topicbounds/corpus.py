"""Word counts, validated once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.errors import InputError, listing, require_count
from topicbounds.labels import Labelled, Labels, join_metadata, make_labels

LARGEST_COUNT = np.iinfo(np.int32).max


class Corpus(Labelled):
    """Counts of V terms in D documents, a row a document.

    ``counts`` is a dense or SciPy matrix; it is kept as an int32 CSR array with sorted indices.
    Documents with no words are left out and named in ``notes``.
    """

    def __init__(
        self,
        counts: Any,
        documents: Iterable[object] | None = None,
        terms: Iterable[object] | None = None,
        metadata: pd.DataFrame | None = None,
        *,
        id_column: str | None = None,
    ) -> None:
        matrix = sparse.csr_array(counts, copy=True)
        matrix.sum_duplicates()
        labels = make_labels(matrix.shape, documents, terms)
        _require_counts(matrix, labels)
        matrix = matrix.astype(np.int32, copy=False)
        matrix.eliminate_zeros()
        self.counts, labels = _without_empty_documents(matrix, labels)
        self.labels = join_metadata(labels, metadata, id_column)

    @property
    def lengths(self) -> Array:
        return np.asarray(self.counts.sum(axis=1, dtype=np.int64))

    def require_room_for(self, topics: int) -> None:
        """Refuse a number of topics that these counts cannot have as their rank."""
        require_count("The number of topics", topics)
        documents, used = self.counts.shape[0], np.count_nonzero(np.bincount(self.counts.indices))
        if topics > min(documents, used):
            raise InputError(
                f"{topics} topics are too many for {documents} documents and {used} terms in "
                f"use. Choose at most {min(documents, used)}."
            )

    def __repr__(self) -> str:
        documents, terms = self.counts.shape
        size = f"Corpus: {documents:,} documents, {terms:,} terms, {self.lengths.sum():,} tokens"
        return "\n".join([size, *self.notes])


def _require_counts(matrix: sparse.csr_array, labels: Labels) -> None:
    values = matrix.data
    wrong = np.flatnonzero(
        ~((values >= 0) & (values <= LARGEST_COUNT) & (values == np.rint(values)))
    )
    if wrong.size:
        row = np.searchsorted(matrix.indptr, wrong[0], side="right") - 1
        raise InputError(
            f"The count of term {labels.terms[matrix.indices[wrong[0]]]!r} in document "
            f"{labels.documents[row]!r} is {values[wrong[0]]}. Counts must be whole numbers, zero "
            "or more; frequencies and tf-idf weights cannot be used."
        )


def _without_empty_documents(
    matrix: sparse.csr_array, labels: Labels
) -> tuple[sparse.csr_array, Labels]:
    used = np.diff(matrix.indptr) > 0
    if not used.any():
        raise InputError("No document has any words. Check that the right file or column is used.")
    if used.all():
        return matrix, labels
    ids = np.array(labels.documents, dtype=object)
    labels = replace(labels, documents=tuple(ids[used]), dropped=tuple(ids[~used]))
    note = f"Left out because they have no counted words: {listing(labels.dropped)}."
    return matrix[used], labels.noting(note)
