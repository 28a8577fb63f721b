"""Factorizations: a topic model's shares and topics, and a witness that attains a value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import InputError
from topicbounds.core.joining import join_metadata
from topicbounds.core.labels import Labelled, Labels, index_ids, make_labels
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.output import creating
from topicbounds.core.pairing import pair_topics

ROW_SUM_TOLERANCE = 0.01
LARGEST_MIXING = 1e4  # beyond this entry, rounding would show in the product
_BLOCK = 2**18  # entries of the product held at a time


class Factorization(Labelled):
    """``shares`` (D x K) and ``topics`` (K x V), whose product is the word probabilities.

    shares, topics: each document's shares of the topics, and each topic's word probabilities, kept
        as float64. Rows within 1% of summing to one are renormalised, and others are refused. Of
        DataFrames, the columns of ``shares`` are paired with the rows of ``topics`` by label.
    documents: the D ids; by default the index of ``shares``, or else row numbers from 0.
    terms: the V names; by default the columns of ``topics``, or else column numbers from 0.
    metadata, id_column: as for `Corpus`.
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
        columns = rows = None
        if isinstance(shares, pd.DataFrame):
            documents = index_ids(shares) if documents is None else documents
            columns = as_texts(shares.columns)
        if isinstance(topics, pd.DataFrame):
            terms, rows = topics.columns if terms is None else terms, as_texts(topics.index)
        labels = make_labels((len(self.shares), self.topics.shape[1]), documents, terms)
        if columns or rows:
            paired = pair_topics(columns, rows, len(self.topics))
            self.shares = self.shares.take(paired.columns, axis=1)
            self.topics, labels = self.topics[paired.rows], labels.noting(*paired.notes)
        self.labels = join_metadata(labels, metadata, id_column)

    @classmethod
    def trusted(cls, shares: Array, topics: Array, labels: Labels) -> "Factorization":
        """Wrap factors that this package computed, without checking or copying them."""
        fit = cls.__new__(cls)
        fit.shares, fit.topics, fit.labels = shares, topics, labels
        return fit

    def top_words(self, count: int = 10) -> list[list[str]]:
        """K lists: each topic's ``count`` most probable terms, the most probable first."""
        ranked = np.argsort(-self.topics, axis=1, kind="stable")[:, :count]
        return [[self.terms[term] for term in row] for row in ranked]

    def save(self, path: str | Path) -> None:
        """Write a model file (.npz) for `read_model`: whole or not at all, and never over one."""
        with creating(Path(path)) as (partial,), partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **model_arrays(self))

    def __repr__(self) -> str:
        (documents, topics), terms = self.shares.shape, self.topics.shape[1]
        size = f"Factorization: {documents:,} documents, {topics} topics, {terms:,} terms"
        return "\n".join([size, *self.notes])


def model_arrays(model: Factorization) -> dict[str, Array]:
    """The content of a model file."""
    arrays = {
        "shares": model.shares,
        "topics": model.topics,
        "documents": np.array(model.documents),
        "terms": np.array(model.terms),
        "language": np.array(model.labels.language or ""),
    }
    counting = model.labels.counting
    return arrays if counting is None else arrays | {"text_settings": np.array(counting)}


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
        elif not sums[worst]:
            remedy = "It is all zeros or blanks: remove it, or export it again."
        elif decimals := _rounded_to(matrix, abs(sums[worst] - 1)):
            zeros = ", and every entry if the row is truncated" * (not matrix[worst].all())
            remedy = f"Rounding to {decimals} decimals can do that: export more decimals{zeros}."
        elif sums[worst] < 1:
            remedy = "The row looks truncated: export every entry, the small ones too."
        else:
            remedy = "Divide each row by its sum if these are counts or percentages."
        raise InputError(
            f"Row {worst + 1} of the {name} sums to {sums[worst]:.4g}, not 1. {remedy}"
        )
    return normalize_rows(matrix)


def _rounded_to(matrix: Array, error: float) -> int | None:
    """The decimals that the entries were rounded to, if that can put a row's sum so far out."""
    for decimals in range(2, 9):
        if np.allclose(matrix, matrix.round(decimals), rtol=0, atol=1e-12):
            return decimals if error < min(0.9, matrix.shape[1] * 0.5 * 10**-decimals) else None
    return None


@dataclass(frozen=True, eq=False)
class Witness:
    """Build one with ``mixed`` or ``fitted``, so that storing it changes no statistic."""

    shares: Array
    topics: Array
    mixing: Array | None = None  # K x K; an exact witness is stored as this alone
    stored: tuple[Array, Array] | None = None  # an approximate one, as these float32 factors
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    accepted: bool = True  # a rejected one is recorded in the diagnostics and bounds nothing

    @classmethod
    def mixed(cls, shares: Array, topics: Array, mixing: Array) -> "Witness":
        """The exact refactorization ``(shares @ inv(mixing), mixing @ topics)``."""
        moved = shares @ np.linalg.inv(mixing), mixing @ topics
        for factor in moved:
            np.maximum(factor, 0, out=factor)  # searches may leave entries 1e-11 below zero
            factor /= factor.sum(axis=1, keepdims=True)
        return cls(*moved, mixing)

    @classmethod
    def fitted(cls, shares: Array, topics: Array) -> "Witness":
        """An approximate factorization, rounded to the single precision that a run stores."""
        stored = shares.astype(np.float32), topics.astype(np.float32)
        return cls(normalize_rows(stored[0]), normalize_rows(stored[1]), stored=stored)

    def residual(self, shares: Array, topics: Array) -> float:
        """The mean total variation a document from the word probabilities of these factors."""
        step = max(1, _BLOCK // topics.shape[1])
        blocks = (slice(first, first + step) for first in range(0, len(shares), step))
        gaps = (shares[rows] @ topics - self.shares[rows] @ self.topics for rows in blocks)
        return float(sum(np.abs(each).sum() for each in gaps)) / 2 / len(shares)
