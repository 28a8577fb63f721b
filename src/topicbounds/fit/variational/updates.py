"""The coordinate updates of variational Bayes for LDA, and the bound that they raise.

They are those of Blei, Ng and Jordan (2003), "Latent Dirichlet allocation", sections 5.2 and 5.4:
``documents`` is their gamma, and ``terms`` the transpose of their lambda.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import digamma, gammaln

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint, run_tasks
from topicbounds.fit.hyperparameters import Priors, concentration
from topicbounds.fit.variational.blocks import Block
from topicbounds.kernels.minka import update_alpha, update_eta
from topicbounds.kernels.simd import padded, padded_zeros
from topicbounds.kernels.variational import extrapolate, fill_parameters, fill_weights

Result = TypeVar("Result")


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
            weights = _document_weights(parameters, soft=soft)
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
            return block.sums(_document_weights(parameters), term_weights)[1]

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


def _document_weights(parameters: Array, *, soft: bool = False) -> Array:
    return padded(parameters) if soft else _weights(parameters, 1.0, 0.0)


def _term_weights(parameters: Array, *, soft: bool = False) -> Array:
    totals = np.ones(len(parameters)) @ parameters
    if soft:
        return padded(parameters * (1 / totals))
    tame = totals + 3.5  # splits exp(-digamma(totals)), which can overflow, as the kernel does
    return _weights(parameters, 1 / tame, np.log(tame) - digamma(totals))


def _weights(parameters: Array, scales: Array | float, offsets: Array | float) -> Array:
    rows, n_topics = parameters.shape
    weights = padded_zeros(rows, n_topics)
    columns = np.zeros((2, weights.shape[1]), np.float32)
    columns[0, :n_topics], columns[1, :n_topics] = scales, offsets
    fill_weights(parameters, columns[0], columns[1], weights)
    return weights


def _logs_and_divergence(parameters: Array, prior: Array) -> tuple[Array, float]:
    """The expected logs of Dirichlet rows, and their divergence from the prior."""
    totals = parameters.sum(axis=1)
    logs = digamma(parameters) - digamma(totals)[:, None]
    entries = (parameters - prior) * logs - gammaln(parameters) + gammaln(prior)
    rows = gammaln(totals) - gammaln(concentration(prior))
    return logs, float(entries.sum() + rows.sum())


def _shifted_exp(logs: Array) -> tuple[Array, Array]:
    """The exponentials of each row less its maximum, kept clear of underflow, and the maxima."""
    shifts = logs.max(axis=1)
    return np.exp(np.maximum(logs - shifts[:, None], -300), order="C"), shifts
