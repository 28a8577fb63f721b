"""Topic models: one factorization, a witness, or a posterior whose draws are made when needed."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.joining import join_metadata
from topicbounds.core.labels import Labelled, Labels, index_ids, make_labels
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.output import creating
from topicbounds.core.pairing import pair_topics
from topicbounds.core.parallel import Stream, task_rng

ROW_SUM_TOLERANCE = 0.01
LARGEST_MIXING = 1e4  # beyond this entry, rounding would show in the product
_BLOCK = 2**18  # entries of the product held at a time
POINT_FITS = "point fits"  # in place of a sampler's name
Factors: TypeAlias = tuple[Array, Array]  # shares (D x K) and topics (K x V)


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


class Component(Protocol):
    """One fit or state within a posterior. A new family of posteriors is a class like this."""

    @property
    def group(self) -> int:
        """The independent fit or chain that this came from."""

    @property
    def arrays(self) -> tuple[Array, ...]:
        """Those that define it, by which a run folder recognises it."""

    @property
    def lengths(self) -> Array | None:
        """Each document's number of words, up to a constant, if it shows."""

    def draw(self, rng: np.random.Generator) -> Factors: ...

    def mean(self) -> Factors: ...

    def of_documents(self, rows: Array | slice) -> "Component":
        """The same, for some of the documents or in another order."""


@dataclass(frozen=True, eq=False)
class DirichletFit:
    """Independent Dirichlet distributions over each row of the shares and of the topics."""

    share_parameters: Array  # D x K
    topic_parameters: Array  # K x V
    group: int = 0
    diagnostics: Mapping[str, float] = field(default_factory=dict)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.share_parameters, self.topic_parameters

    @property
    def lengths(self) -> Array:
        return self.share_parameters.sum(axis=1, dtype=np.float64)

    def draw(self, rng: np.random.Generator) -> Factors:
        shares = dirichlet_rows(self.share_parameters, rng)
        return shares, dirichlet_rows(self.topic_parameters, rng)

    def mean(self) -> Factors:
        return normalize_rows(self.share_parameters), normalize_rows(self.topic_parameters)

    def of_documents(self, rows: Array | slice) -> "DirichletFit":
        return replace(self, share_parameters=self.share_parameters[rows])


@dataclass(frozen=True, eq=False)
class PointFit:
    """All the probability on one model."""

    shares: Array
    topics: Array
    group: int = 0
    lengths = None

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.shares, self.topics

    def draw(self, rng: np.random.Generator) -> Factors:
        return self.mean()

    def mean(self) -> Factors:
        return self.shares, self.topics

    def of_documents(self, rows: Array | slice) -> "PointFit":
        return replace(self, shares=self.shares[rows])


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Labelled):
    """A distribution over models, as ``fit_variational``, ``fit_gibbs`` and ``import_model`` give.

    Draw j comes from ``fits[j % len(fits)]`` and depends only on that fit, j and the seed.

    fits: the independent fits, or the kept states of chains.
    labels: the D documents, V terms and metadata.
    draws: how many draws ``bounds`` takes.
    settings: how it was made, as JSON values: "method", and "alpha" and "eta" where known.
    diagnostics, warnings: figures on convergence, and sentences that results repeat.
    own_fit: the user's point estimate, where the fit was imported.
    reference: the model that numbers the topics, where a folder names one.
    corpus: the counts behind an imported fit, with the same documents, terms and metadata.
    """

    fits: tuple[Component, ...]
    labels: Labels
    draws: int
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    own_fit: Factorization | None = None
    reference: Factorization | None = None
    corpus: Corpus | None = None

    def __post_init__(self) -> None:
        require_count("The number of draws", self.draws)
        require_count("The seed", self.seed, least=0)

    @property
    def is_prior(self) -> bool:
        return self.settings.get("method") == "prior"

    def draw(self, index: int) -> Factorization:
        """The model at draw ``index``, from 0: shares D x K and topics K x V."""
        factors = self.fits[index % len(self.fits)].draw(task_rng(self.seed, index, Stream.DRAW))
        return Factorization.trusted(*factors, self.labels)

    def group(self, index: int) -> int:
        """The number of the independent fit or chain behind draw ``index``."""
        return self.fits[index % len(self.fits)].group

    def mean(self) -> Factorization:
        """The user's own fit, a folder's reference, or else the first fit's mean.

        It is never a mean over fits, which order their topics differently.
        """
        if chosen := self.own_fit or self.reference:
            return chosen
        return Factorization.trusted(*self.fits[0].mean(), self.labels)

    def __repr__(self) -> str:
        groups = len({fit.group for fit in self.fits})
        size = (
            f"Posterior: {len(self.mean().topics)} topics, {self.draws} draws from "
            f"{groups} independent fit{'s' * (groups > 1)}"
        )
        return "\n".join([size, *self.notes, *self.warnings])


Model: TypeAlias = Factorization | Posterior


def of_point_fits(models: Sequence[Factorization]) -> Posterior:
    """One draw for each of several fits to the same documents."""
    first, digest = models[0], hashlib.sha256()
    for number, model in enumerate(models, start=1):
        labels = (model.documents, model.terms, len(model.topics))
        if labels != (first.documents, first.terms, len(first.topics)):
            raise InputError(
                f"Fit {number} differs from the first in its documents, its terms, their order or "
                "its number of topics. Give fits to the same counts."
            )
        digest.update(model.shares.tobytes() + model.topics.tobytes())
    fits = tuple(PointFit(model.shares, model.topics, group) for group, model in enumerate(models))
    settings = {"method": POINT_FITS, "supplied fits": digest.hexdigest()}
    return Posterior(fits, first.labels, len(fits), settings=settings)


def dirichlet_rows(parameters: Array, rng: np.random.Generator) -> Array:
    """One Dirichlet draw for each row of parameters."""
    rows = rng.standard_gamma(parameters)
    # Tiny parameters can underflow a whole row; NumPy's own sampler has a method for those.
    for row in np.flatnonzero(rows.sum(axis=1) < 1e-200):
        rows[row] = rng.dirichlet(parameters[row])
    rows /= rows.sum(axis=1, keepdims=True)
    return rows


def point_of(model: Model) -> Factorization:
    """The model itself, or the one that stands for a posterior."""
    if not isinstance(model, Model):
        raise InputError(
            f"A model must be a Factorization or a Posterior, not a {type(model).__name__}. Bring "
            "another library's with import_model, or read a file with read_model."
        )
    return model.mean() if isinstance(model, Posterior) else model
