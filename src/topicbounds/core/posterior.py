"""A posterior over factorizations, from which each draw is made when it is needed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.labels import Labelled, Labels
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng

POINT_FITS = "point fits"  # in place of a sampler's name

Factors: TypeAlias = tuple[Array, Array]  # shares (D x K) and topics (K x V)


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
