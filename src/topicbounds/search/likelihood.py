"""The sample method (the paper's Algorithm 2): maximum likelihood, one start at a time."""

from dataclasses import replace

import numpy as np

from topicbounds.arrays import Array
from topicbounds.corpus import Corpus
from topicbounds.errors import InputError
from topicbounds.model import Factorization
from topicbounds.search.multiplicative import Descent, Schedule, descend
from topicbounds.search.multiplicative_losses import SMALL, DenseLoss, SparseLoss
from topicbounds.search.restarts import Restarts, draw_start
from topicbounds.witness import Witness

TOLERANCE = 1e-10  # nats a token an iteration
MAX_ITERATIONS = 20_000
_DENSE_ENOUGH = 0.15  # the share of non-zero counts above which matrix products are faster
_LIFT = 1e-3  # of an even share; an entry far below this takes long to grow back


class Likelihood:
    """The log-likelihood of a corpus, and the loss whose updates raise it."""

    def __init__(self, corpus: Corpus, alternate: bool = False) -> None:
        self._sparse = SparseLoss(corpus.counts, alternate)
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
    topics: int,
    rng: np.random.Generator,
    options: Restarts,
    start: Factorization | None = None,
) -> Witness:
    """Climb to a local maximum of the likelihood, from ``start`` or from a random one.

    Each document's weight is its share of the tokens, so ``options.tolerance`` is in nats a
    token. No restart is rejected: sample frequencies have no exact factorization.
    """
    if not (isinstance(options.weights, str) and options.weights == "uniform"):
        raise InputError(
            "The sample method weights each document by its length, which makes its loss the "
            "likelihood. Leave out the weights."
        )
    shape = (len(corpus.documents), topics, len(corpus.terms))
    if start is None:
        factors = draw_start(options.starts, shape, rng)
    else:
        _require_shape(start, shape)
        factors = lifted(start.shares), lifted(start.topics)
    likelihood = Likelihood(corpus, alternate=not options.extrapolate)
    schedule = Schedule(
        (options.tolerance or TOLERANCE) * likelihood.loss.total,
        options.max_iterations or MAX_ITERATIONS,
        options.extrapolate,
    )
    return likelihood.witness(descend(likelihood.loss, *factors, schedule))


def lifted(factor: Array) -> Array:
    """Raise the smallest entries, which multiplicative updates would otherwise leave there."""
    raised = np.maximum(factor, _LIFT / factor.shape[1])
    return raised / raised.sum(axis=1, keepdims=True)


def _require_shape(start: Factorization, shape: tuple[int, int, int]) -> None:
    given = (len(start.shares), *start.topics.shape)
    if given != shape:
        size = "{:,} documents, {} topics and {:,} terms".format
        raise InputError(
            f"The starting fit has {size(*given)}, but {size(*shape)} are needed. Use a fit to "
            "these counts."
        )
