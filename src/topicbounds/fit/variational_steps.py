"""The coordinate updates of variational Bayes for LDA, and the bound that they raise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import digamma, gammaln

from topicbounds.arrays import Array
from topicbounds.fit.variational_blocks import Block
from topicbounds.kernels.variational import extrapolate, fill_parameters, fill_weights
from topicbounds.tasks import checkpoint, run_tasks

LOCAL_TOLERANCE = 1e-3  # mean change in a document's parameters, as in Hoffman's algorithm
MOST_LOCAL_UPDATES = 1000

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
    alpha: float
    eta: float
    threads: int = 1

    def sweep(self, current: State, previous: State, momentum: float) -> None:
        """Overwrite ``previous`` with an update of every parameter, made from beyond ``current``.

        With no momentum this is a step of coordinate ascent, which cannot lower the bound.
        """
        extrapolate(current.terms, previous.terms, momentum, self.eta)
        term_weights = _weights(previous.terms, previous.terms.sum(axis=0))

        def update(block: Block) -> Array:
            parameters = previous.documents[block.rows]
            extrapolate(current.documents[block.rows], parameters, momentum, self.alpha)
            return self._update_documents(block, parameters, term_weights, terms=True)

        self._update_terms(update, term_weights, previous.terms)

    def local_step(self, state: State) -> Array:
        """Converge the documents' parameters in place, and return the terms' next parameters."""
        term_weights = _weights(state.terms, state.terms.sum(axis=0))

        def update(block: Block) -> Array:
            parameters = state.documents[block.rows]
            for _ in range(MOST_LOCAL_UPDATES):
                before = parameters.copy()
                self._update_documents(block, parameters, term_weights, terms=False)
                if np.abs(parameters - before).mean(axis=1).max() < LOCAL_TOLERANCE:
                    break
            return self._update_documents(block, parameters, term_weights, terms=True)

        updated = np.empty_like(state.terms)
        self._update_terms(update, term_weights, updated)
        return updated

    def bound(self, state: State) -> float:
        """The evidence lower bound, in float64, with the words' topics at their optimum."""
        logs, divergence = _logs_and_divergence(state.terms.T, self.eta)
        right, term_shifts = _shifted_exp(logs.T)

        def part(block: Block) -> float:
            logs, divergence = _logs_and_divergence(state.documents[block.rows], self.alpha)
            left, shifts = _shifted_exp(logs)
            shifted = block.lengths @ shifts + block.frequencies @ term_shifts
            return float(block.log_likelihood(left, right) + shifted - divergence)

        return float(sum(self._over_blocks(part)) - divergence)

    def _update_documents(
        self, block: Block, parameters: Array, term_weights: Array, *, terms: bool
    ) -> Array:
        checkpoint()
        weights = _weights(parameters, np.ones(parameters.shape[1]))
        document_sums, term_sums = block.sums(weights, term_weights, terms=terms)
        fill_parameters(weights, document_sums, self.alpha, parameters)
        return term_sums

    def _update_terms(self, update: Callable[[Block], Array], weights: Array, out: Array) -> None:
        parts = self._over_blocks(update)
        sums = next(parts)
        for part in parts:
            sums += part
        fill_parameters(weights, sums, self.eta, out)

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


def _weights(parameters: Array, totals: Array) -> Array:
    weights = np.empty(parameters.shape, np.float32)
    fill_weights(parameters, totals, weights)
    return weights


def _logs_and_divergence(parameters: Array, prior: float) -> tuple[Array, float]:
    """The expected logs of Dirichlet rows, and their divergence from the symmetric prior."""
    totals = parameters.sum(axis=1)
    logs = digamma(parameters) - digamma(totals)[:, None]
    entries = (parameters - prior) * logs - gammaln(parameters) + gammaln(prior)
    rows = gammaln(totals) - gammaln(prior * parameters.shape[1])
    return logs, float(entries.sum() + rows.sum())


def _shifted_exp(logs: Array) -> tuple[Array, Array]:
    """The exponentials of each row less its maximum, kept clear of underflow, and the maxima."""
    shifts = logs.max(axis=1)
    return np.exp(np.maximum(logs - shifts[:, None], -300), order="C"), shifts
