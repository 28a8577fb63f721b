"""The sample method (the paper's Algorithm 2): maximum likelihood, one start at a time."""

import math
from dataclasses import replace

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization, Witness
from topicbounds.core.posterior import Factors
from topicbounds.fit.multiplicative import SMALL, DenseLoss, Descent, Schedule, SparseLoss, descend
from topicbounds.identified_set.search.restarts import Restarts, draw_start

_TOLERANCE = 5e-10  # the least rise in log-likelihood per token that an iteration must bring
_MAX_ITERATIONS = 20_000
_DENSE_ENOUGH = 0.15  # the share of non-zero counts above which matrix products are faster
_PERTURBATION = 0.25  # a lift large enough to leave a plateau
_SHORT_ITERATIONS = 300


class Likelihood:
    """The log-likelihood of a corpus, and the loss whose updates raise it."""

    def __init__(self, corpus: Corpus, n_topics: int, alternate: bool = False) -> None:
        self._sparse = SparseLoss(corpus.counts, n_topics, alternate)
        self.loss: DenseLoss | SparseLoss = self._sparse
        size = corpus.counts.shape[0] * corpus.counts.shape[1]
        if size <= SMALL and corpus.counts.nnz >= _DENSE_ENOUGH * size:
            lengths = corpus.lengths.astype(np.float64)[:, None]
            self.loss = DenseLoss(corpus.counts.toarray() / lengths, lengths, alternate)

    def witness(self, descent: Descent) -> Witness:
        witness = Witness.fitted(descent.shares, descent.topics)
        loglik = self._sparse.loglik(witness.shares, witness.topics)
        return replace(witness, diagnostics={"loglik": loglik, **descent.diagnostics})


def maximize_likelihood(
    corpus: Corpus,
    n_topics: int,
    rng: np.random.Generator,
    options: Restarts,
    start: Factorization | None = None,
) -> Witness:
    """Find a local maximum of the likelihood, from ``start`` or from a random one.

    Each document's weight is its share of the tokens, so ``options.tolerance`` is in log-likelihood
    per token. No restart is rejected: sample frequencies have no exact factorization.
    """
    if not (isinstance(options.weights, str) and options.weights == "uniform"):
        raise InputError(
            "The sample method weights each document by its length, which makes its loss the "
            "likelihood. Leave out the weights."
        )
    likelihood = Likelihood(corpus, n_topics, alternate=not options.extrapolate)
    loss, most = likelihood.loss, options.max_iterations or _MAX_ITERATIONS
    schedule = Schedule((options.tolerance or _TOLERANCE) * loss.total, most, options.extrapolate)
    if start is not None:
        return likelihood.witness(descend(loss, *lifted(start.shares, start.topics), schedule))
    factors = draw_start(options.starts, (len(corpus.documents), n_topics, len(corpus.terms)), rng)
    if options.extrapolate:
        return likelihood.witness(_perturbed_descent(loss, factors, schedule))
    return likelihood.witness(descend(loss, *factors, schedule))


def lifted(shares: Array, topics: Array, part: float = 1e-3) -> Factors:
    """Raise entries to a part of their usual size; from near zero they take long to grow back."""
    return (
        normalize_rows(np.maximum(shares, part / len(topics))),
        normalize_rows(np.maximum(topics, part * topics.mean(axis=0))),
    )


def _perturbed_descent(loss: DenseLoss | SparseLoss, start: Factors, schedule: Schedule) -> Descent:
    """Take short descents, lifting after each, for as long as they gain; then converge."""
    short = replace(schedule, tolerance=10 * schedule.tolerance, max_iterations=_SHORT_ITERATIONS)
    best, lowest, spent = start, math.inf, 0
    while spent + _SHORT_ITERATIONS <= 0.75 * schedule.max_iterations:
        descent = descend(loss, *start, short)
        spent += descent.iterations
        gain = lowest - descent.loss
        if gain > 0:
            best, lowest = (descent.shares, descent.topics), descent.loss
        if gain <= 5 * schedule.tolerance * descent.iterations:
            break
        start = lifted(*best, _PERTURBATION)
    rest = replace(schedule, max_iterations=schedule.max_iterations - spent)
    last = descend(loss, *lifted(*best), rest)
    return replace(last, iterations=spent + last.iterations)
