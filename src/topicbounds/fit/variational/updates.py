"""The coordinate updates of variational Bayes for LDA, by blocks, and the bound that they raise.

They are those of Blei, Ng and Jordan (2003), "Latent Dirichlet allocation", sections 5.2 and 5.4:
``documents`` is their gamma, and ``terms`` the transpose of their lambda.

With R = counts / (document_weights @ term_weights.T), a block's document sums are
R @ term_weights and its term sums R.T @ document_weights. Weights times sums are expected counts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import digamma

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint, row_blocks, run_tasks
from topicbounds.fit.evaluation import log_likelihoods
from topicbounds.fit.priors import Priors, log_marginal
from topicbounds.kernels.minka import update_alpha, update_eta
from topicbounds.kernels.products import csr_rows
from topicbounds.kernels.simd import layout_of, padded, padded_width, padded_zeros
from topicbounds.kernels.variational import (
    MOST_UPDATES,
    add_sums,
    converge_documents,
    extrapolate,
    fill_parameters,
    fill_weights,
)

LARGEST_DENSE = 2**24  # cells
LEAST_DENSITY = 0.25  # above this, BLAS on every cell beats loops over the counted ones
LEAST_CELLS, CELLS_A_TERM = 2**17, 64  # in a block, enough to outweigh its own term sums
Result = TypeVar("Result")


class Block:
    """Consecutive documents, with products taken on their counted cells alone."""

    def __init__(self, counts: sparse.csr_array, rows: slice, n_topics: int) -> None:
        self.rows, self._counts, self._n_topics = rows, counts[rows], n_topics
        self.lengths = self._counts.sum(axis=1, dtype=np.float64)
        self.frequencies = self._counts.sum(axis=0, dtype=np.float64)

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        sums = padded_zeros(*document_weights.shape), padded_zeros(*term_weights.shape)
        rows = csr_rows(self._counts, slice(0, len(document_weights)))
        add_sums(rows, (document_weights, term_weights), *sums, layout_of(term_weights))
        return sums

    def log_likelihood(self, left: Array, right: Array) -> float:
        """The sum of counts times ``log(left @ right.T)``."""
        return float(log_likelihoods(left, right.T, self._counts).sum())

    def converge(self, parameters: Array, term_weights: Array, alpha: Array) -> None:
        """Update each document's parameters in place until they settle, with the topics fixed."""
        counts, layout = self._counts, layout_of(term_weights)
        for rows in row_blocks(len(parameters), counts.nnz * len(layout) * MOST_UPDATES / 2):
            converge_documents(
                csr_rows(counts, rows), term_weights, alpha, parameters[rows], layout
            )


class DenseBlock(Block):
    """The same products through BLAS."""

    def __init__(self, counts: sparse.csr_array, rows: slice, n_topics: int) -> None:
        super().__init__(counts, rows, n_topics)
        self._table = self._counts.astype(np.float32).toarray()

    def sums(self, document_weights: Array, term_weights: Array) -> tuple[Array, Array]:
        left, right = document_weights[:, : self._n_topics], term_weights[:, : self._n_topics]
        ratios = left @ right.T
        np.divide(self._table, ratios, out=ratios)
        return ratios @ right, ratios.T @ left

    def log_likelihood(self, left: Array, right: Array) -> float:
        return float(np.vdot(self._table, np.log(left @ right.T)))


def cut_into_blocks(counts: sparse.csr_array, n_topics: int) -> list[Block]:
    """The blocks have about equal numbers of cells, and each takes under a second.

    They depend on the data alone, so sums over them do not depend on the threads.
    """
    documents, terms = counts.shape
    dense = documents * terms <= min(LARGEST_DENSE, counts.nnz / LEAST_DENSITY)
    cells = min(max(LEAST_CELLS, CELLS_A_TERM * terms), 2**30 // padded_width(n_topics))
    marks = np.linspace(0, counts.nnz, math.ceil(counts.nnz / cells) + 1)
    spans = pairwise(np.unique(np.searchsorted(counts.indptr, marks)).tolist())
    return [(DenseBlock if dense else Block)(counts, slice(*span), n_topics) for span in spans]


class State(NamedTuple):
    """Dirichlet parameters, with a column a topic."""

    documents: Array  # D x K
    terms: Array  # V x K

    def copy(self) -> "State":
        return State(self.documents.copy(), self.terms.copy())


@dataclass(frozen=True)
class Updates:
    """The updates for one set of counts and priors."""

    blocks: list[Block]
    priors: Priors
    threads: int = 1
    learns_alpha: bool = False
    learns_eta: bool = False

    def sweep(
        self, current: State, previous: State, momentum: float, *, soft: bool = False
    ) -> None:
        """Overwrite ``previous`` with an update of every parameter, made from beyond ``current``.

        With no momentum this is a step of coordinate ascent, which cannot lower the bound. A
        ``soft`` sweep weights topics by their posterior means instead of exp(expected log).
        """
        alpha, eta = self.priors
        extrapolate(current.terms.ravel(), previous.terms.ravel(), momentum, eta)
        term_weights = _term_weights(previous.terms, soft=soft)

        def update(block: Block) -> Array:
            checkpoint()
            now, parameters = current.documents[block.rows], previous.documents[block.rows]
            extrapolate(now.ravel(), parameters.ravel(), momentum, alpha.min())
            weights = padded(parameters) if soft else _weights(parameters)
            document_sums, term_sums = block.sums(weights, term_weights)
            fill_parameters(weights, document_sums, alpha, parameters)
            return term_sums

        fill_parameters(term_weights, self._sum(update), np.full_like(alpha, eta), previous.terms)

    def learn(self, current: State, previous: State) -> "Updates":
        """The updates under better priors, which replace the old ones in both states.

        Minka's steps on the expected counts raise the bound in the priors and parameters together.
        """
        if not (self.learns_alpha or self.learns_eta):
            return self
        alpha, eta = old = self.priors
        if self.learns_alpha:
            alpha = update_alpha(counts := current.documents - alpha, counts.sum(axis=1), alpha)
        if self.learns_eta:
            eta = update_eta(counts := current.terms - eta, counts.sum(axis=0), eta)
        for documents, terms in (current, previous):
            documents += alpha - old.alpha
            terms += eta - old.eta
        return replace(self, priors=Priors(alpha, eta))

    def local_step(self, state: State) -> Array:
        """Converge the documents' parameters in place; return the terms' expected counts, V x K."""
        term_weights = _term_weights(state.terms)

        def update(block: Block) -> Array:
            parameters = state.documents[block.rows]
            block.converge(parameters, term_weights, self.priors.alpha)
            return block.sums(_weights(parameters), term_weights)[1]

        n_topics = len(self.priors.alpha)
        return term_weights[:, :n_topics].astype(np.float64) * self._sum(update)[:, :n_topics]

    def bound(self, state: State) -> float:
        """The evidence lower bound, in float64, with the words' topics at their optimum."""
        alpha, eta = self.priors
        logs, divergence = _logs_and_divergence(state.terms.T, np.full(len(state.terms), eta))
        right, term_shifts = _shifted_exp(logs.T)

        def part(block: Block) -> float:
            checkpoint()
            logs, divergence = _logs_and_divergence(state.documents[block.rows], alpha)
            left, shifts = _shifted_exp(logs)
            shifted = block.lengths @ shifts + block.frequencies @ term_shifts
            return float(block.log_likelihood(left, right) + shifted - divergence)

        return self._sum(part) - divergence

    def _sum(self, work: Callable[[Block], Result]) -> Result:
        """Of each block's result, in the blocks' order."""
        blocks, threads = self.blocks, min(self.threads, len(self.blocks))
        if threads == 1:
            return reduce(iadd, map(work, blocks))
        made = run_tasks(
            lambda at: work(blocks[at]), range(len(blocks)), workers=threads, ordered=True
        )
        return reduce(iadd, (result for _, result in made))


def _term_weights(parameters: Array, *, soft: bool = False) -> Array:
    totals = np.ones(len(parameters)) @ parameters
    if soft:
        return padded(parameters * (1 / totals))
    tame = totals + 3.5  # splits exp(-digamma(totals)), which can overflow, as the kernel does
    return _weights(parameters, 1 / tame, np.log(tame) - digamma(totals))


def _weights(parameters: Array, scales: Array | float = 1.0, offsets: Array | float = 0.0) -> Array:
    rows, n_topics = parameters.shape
    weights = padded_zeros(rows, n_topics)
    columns = np.zeros((2, weights.shape[1]), np.float32)
    columns[0, :n_topics], columns[1, :n_topics] = scales, offsets
    fill_weights(parameters, columns[0], columns[1], weights)
    return weights


def _logs_and_divergence(parameters: Array, prior: Array) -> tuple[Array, float]:
    """The expected logs of Dirichlet rows, and their divergence from the prior."""
    logs = digamma(parameters) - digamma(parameters.sum(axis=1, keepdims=True))
    return logs, float(((parameters - prior) * logs).sum()) - log_marginal(parameters, prior)


def _shifted_exp(logs: Array) -> tuple[Array, Array]:
    """The exponentials of each row less its maximum, kept clear of underflow, and the maxima."""
    shifts = logs.max(axis=1)
    return np.exp(np.maximum(logs - shifts[:, None], -300), order="C"), shifts
