"""The coordinate updates of variational Bayes for LDA, and the bound that they raise.

They are those of Blei, Ng and Jordan (2003), "Latent Dirichlet allocation", sections 5.2 and 5.4:
``documents`` is their gamma, and ``terms`` the transpose of their lambda.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import digamma, gammaln

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint, run_tasks
from topicbounds.fit.hyperparameters import Priors, concentration
from topicbounds.fit.variational.blocks import Block
from topicbounds.kernels.minka import update_alpha, update_eta
from topicbounds.kernels.simd import padded_zeros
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

        fill_parameters(term_weights, self._total(update), np.full_like(alpha, eta), previous.terms)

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

        expected = np.empty_like(state.terms)
        fill_parameters(
            term_weights, self._total(update), np.zeros_like(self.priors.alpha), expected
        )
        return expected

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

        return float(sum(self._over_blocks(part)) - divergence)

    def _total(self, work: Callable[[Block], Array]) -> Array:
        parts = self._over_blocks(work)
        total = next(parts)
        for part in parts:
            total += part
        return total

    def _over_blocks(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """Each block's result, in the blocks' order."""
        count = len(self.blocks)
        if min(self.threads, count) == 1:
            return map(work, self.blocks)
        results = run_tasks(
            lambda blocks, index: work(blocks[index]),
            self.blocks,
            range(count),
            workers=self.threads,
            ordered=True,
        )
        return (result for _, result in results)


def _document_weights(parameters: Array, *, soft: bool = False) -> Array:
    return _scaled(parameters, 1.0) if soft else _weights(parameters, 1.0, 0.0)


def _term_weights(parameters: Array, *, soft: bool = False) -> Array:
    totals = np.ones(len(parameters)) @ parameters
    if soft:
        return _scaled(parameters, 1 / totals)
    tame = totals + 3.5  # splits exp(-digamma(totals)), which can overflow, as the kernel does
    return _weights(parameters, 1 / tame, np.log(tame) - digamma(totals))


def _scaled(parameters: Array, scales: Array | float) -> Array:
    weights = padded_zeros(*parameters.shape)
    np.multiply(parameters, scales, out=weights[:, : parameters.shape[1]])
    return weights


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
