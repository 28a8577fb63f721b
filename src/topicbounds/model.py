"""One topic model: document shares and topics."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from topicbounds.arrays import Array, normalize_rows
from topicbounds.errors import InputError
from topicbounds.labels import Labelled, Labels, join_metadata, make_labels

ROW_SUM_TOLERANCE = 0.01


class Factorization(Labelled):
    """``shares`` (D x K) and ``topics`` (K x V), whose product is the word probabilities.

    Rows within 1% of summing to one are renormalised; others are refused. DataFrames bring their
    own names: the index of ``shares`` and the columns of ``topics``.
    """

    def __init__(
        self,
        shares: ArrayLike,
        topics: ArrayLike,
        documents: Iterable[object] | None = None,
        terms: Iterable[object] | None = None,
        metadata: pd.DataFrame | None = None,
        *,
        id_column: str | None = None,
    ) -> None:
        self.shares = probability_rows("shares", shares)
        self.topics = probability_rows("topics", topics)
        if self.shares.shape[1] != len(self.topics):
            raise InputError(
                f"The shares have shape {self.shares.shape} and the topics {self.topics.shape}. "
                "They must be documents x topics and topics x terms; transpose if need be."
            )
        if documents is None and isinstance(shares, pd.DataFrame):
            documents = None if shares.index.equals(pd.RangeIndex(len(shares))) else shares.index
        if terms is None and isinstance(topics, pd.DataFrame):
            terms = topics.columns
        labels = make_labels((len(self.shares), self.topics.shape[1]), documents, terms)
        self.labels = join_metadata(labels, metadata, id_column)

    @classmethod
    def trusted(cls, shares: Array, topics: Array, labels: Labels) -> "Factorization":
        """Wrap factors that this package computed, without checking or copying them."""
        fit = cls.__new__(cls)
        fit.shares, fit.topics, fit.labels = shares, topics, labels
        return fit

    def top_words(self, count: int = 10) -> list[list[str]]:
        """Each topic's most probable terms."""
        ranked = np.argsort(-self.topics, axis=1, kind="stable")[:, :count]
        return [[self.terms[term] for term in row] for row in ranked]

    def save(self, path: str | Path) -> None:
        """Write a model file, never over an existing one."""
        try:
            with Path(path).open("xb") as file:
                np.savez(
                    file,
                    shares=self.shares,
                    topics=self.topics,
                    documents=np.array(self.documents),
                    terms=np.array(self.terms),
                    language=np.array(self.labels.language or ""),
                )
        except FileExistsError:
            raise InputError(f"{path} exists already. Remove it or choose another name.") from None

    def __repr__(self) -> str:
        (documents, topics), terms = self.shares.shape, self.topics.shape[1]
        size = f"Factorization: {documents:,} documents, {topics} topics, {terms:,} terms"
        return "\n".join([size, *self.notes])


def probability_rows(name: str, values: ArrayLike) -> Array:
    try:
        matrix = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be a matrix of numbers: {error}.") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"The {name} must be a matrix with entries, not of shape {matrix.shape}.")
    if (wrong := ~(np.isfinite(matrix) & (matrix >= 0))).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"The {name} hold {matrix[row, column]} in row {row + 1}, column {column + 1}. "
            "They must be probabilities; exponentiate them if they are logarithms."
        )
    sums = matrix.sum(axis=1)
    worst = int(np.argmax(np.abs(sums - 1)))
    if abs(sums[worst] - 1) > ROW_SUM_TOLERANCE + 1e-12:
        if np.allclose(matrix.sum(axis=0), 1, atol=ROW_SUM_TOLERANCE):
            remedy = "Its columns do, so transpose the matrix."
        elif sums[worst] < 1:
            remedy = "The row looks truncated: export every entry, the small ones too."
        else:
            remedy = "Divide each row by its sum if these are counts or percentages."
        raise InputError(
            f"Row {worst + 1} of the {name} sums to {sums[worst]:.4g}, not 1. {remedy}"
        )
    return normalize_rows(matrix)
