"""The paper's restarts: factorize a target, or the counts themselves, from many random starts."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import lambertw

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import (
    InputError,
    require_choice,
    require_count,
    require_fraction,
    require_positive,
)
from topicbounds.core.evidence import RESTARTS
from topicbounds.core.model import Factorization, Factors, Witness
from topicbounds.core.parallel import run_tasks
from topicbounds.fit.multiplicative import (
    DOUBLE,
    SINGLE,
    SMALL,
    DenseLoss,
    Descent,
    ProductLoss,
    Schedule,
    SparseLoss,
    descend,
)
from topicbounds.identified_set.records import Coverage
from topicbounds.identified_set.search.problem import Problem, Search

MOST_RESTARTS = 10_000_000
_ATTEMPTS_A_RESTART = 3
_RELATIVE_TOLERANCE = 1e-9  # of the weighted sum of the target
_MAX_ITERATIONS = 10_000
_LIKELIHOOD_TOLERANCE = 5e-10  # the least rise per token that an iteration must bring
_LIKELIHOOD_ITERATIONS = 20_000
_DENSE_ENOUGH = 0.15  # the share of non-zero counts above which matrix products are faster
_PERTURBATION = 0.25  # a lift large enough to leave a plateau
_SHORT_ITERATIONS = 300


@dataclass(frozen=True, kw_only=True)
class Restarts(Search):
    """Weighted multiplicative updates from random starts (the paper's Algorithm 3).

    Each restart minimises the weighted I-divergence from the target's word probabilities. Its
    witnesses reproduce them only nearly, and each records by how much it misses.

    restarts: how many to accept. By default ``(2 / epsilon) log(2 / delta)``, which is 120.
    epsilon, delta: with probability ``1 - delta``, at most a share ``epsilon`` of further
        restarts would end outside the range. That says nothing of values that they never reach.
    weights: "uniform", "probability" (the target itself), or positive numbers, one a document
        or documents x terms.
    starts: "flat" draws every row uniformly from the simplex. "gamma" draws its entries from a
        Gamma distribution whose shape is log-uniform on [0.001, 10], as the paper's authors did.
    extrapolate: add momentum, which reaches the same loss in far fewer iterations.
    tolerance: stop when the weighted I-divergence falls by less than this an iteration. By
        default it is set from the size of the target.
    max_iterations: stop here at the latest, and record that the restart has not converged.
    max_residual: reject a restart whose product is further than this from the target, in mean
        total variation a document. None accepts all. The search ends after ``max_attempts``.
    """

    name = RESTARTS.label

    restarts: int | None = None
    epsilon: float = 0.0588
    delta: float = 0.0588
    weights: str | ArrayLike = "uniform"
    starts: str = "flat"
    extrapolate: bool = True
    tolerance: float | None = None
    max_iterations: int | None = None
    max_residual: float | None = 0.002

    def __post_init__(self) -> None:
        require_fraction("epsilon", self.epsilon)
        require_fraction("delta", self.delta)
        for name in ("restarts", "max_iterations"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for name in ("tolerance", "max_residual"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        if self.count > MOST_RESTARTS:
            raise InputError(
                f"At most {MOST_RESTARTS:,} restarts can be made, not {self.count:,}. Ask for "
                "fewer, or for a larger epsilon."
            )
        if not isinstance(self.extrapolate, bool):
            raise InputError(f"extrapolate must be True or False, not {self.extrapolate!r}.")
        require_choice("starts", self.starts, ("flat", "gamma"))
        if isinstance(self.weights, str):
            require_choice("weights", self.weights, ("uniform", "probability"))
        else:
            object.__setattr__(self, "weights", _positive_weights(self.weights))

    @property
    def count(self) -> int:
        """M, the number of restarts to accept."""
        return self.restarts or math.ceil(2 / self.epsilon * math.log(2 / self.delta))

    @property
    def max_attempts(self) -> int:
        return _ATTEMPTS_A_RESTART * self.count

    def coverage(self, accepted: int) -> Coverage:
        """The epsilon and delta that so many restarts attain, in the ratio of the two options.

        A value of 1 promises nothing.
        """
        if accepted == 0:
            return Coverage(1.0, 1.0, self.count, accepted)
        ratio = self.delta / self.epsilon
        epsilon = 2 * float(lambertw(accepted / ratio).real) / accepted
        return Coverage(min(epsilon, 1.0), min(ratio * epsilon, 1.0), self.count, accepted)

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield every attempt, until ``count`` are accepted or ``max_attempts`` are made."""
        (loss, schedule), seed = self._descent_to(target), int(rng.integers(2**63))

        def attempt(index: int) -> Witness:
            shape = len(target.shares), len(target.topics), len(target.terms)
            start = draw_start(self.starts, shape, np.random.default_rng([seed, index]))
            descent = descend(loss, *start, schedule)
            witness = Witness.fitted(descent.shares, descent.topics)
            residual = witness.residual(target.shares, target.topics)
            accepted = self.max_residual is None or residual <= self.max_residual
            diagnostics = {"residual": residual, **descent.diagnostics}
            return replace(witness, diagnostics=diagnostics, accepted=accepted)

        made, missing = 0, self.count
        while missing and made < self.max_attempts:
            batch = range(made, min(made + missing, self.max_attempts))
            attempts = run_tasks(attempt, batch, workers=problem.threads, ordered=True)
            with closing(attempts):
                for _, witness in attempts:
                    missing -= witness.accepted
                    yield witness
            made = batch.stop

    def _descent_to(self, target: Factorization) -> tuple[DenseLoss | ProductLoss, Schedule]:
        weights, scale = _scaled(self.weights, len(target.shares), len(target.terms))
        # Gamma starts span hundreds of orders of magnitude, and where they end depends on it.
        style = not self.extrapolate, DOUBLE if self.starts == "gamma" else SINGLE
        loss: DenseLoss | ProductLoss
        if len(target.shares) * len(target.terms) <= SMALL:
            product = target.shares @ target.topics
            loss = DenseLoss(product, product if weights is None else weights, *style)
        else:
            loss = ProductLoss(target.shares, target.topics, weights, *style)
        tolerance = self.tolerance / scale if self.tolerance else _RELATIVE_TOLERANCE * loss.total
        return loss, Schedule(tolerance, self.max_iterations or _MAX_ITERATIONS, self.extrapolate)


def _scaled(weights: str | ArrayLike, documents: int, terms: int) -> tuple[Array | None, float]:
    """Weights over their maximum (D x 1, D x V, or None for the target), and that maximum."""
    if isinstance(weights, str):
        return np.ones((documents, 1)) if weights == "uniform" else None, 1.0
    values = np.asarray(weights)
    if values.shape not in ((documents,), (documents, terms)):
        raise InputError(
            f"The weights have shape {values.shape}, but the model has {documents} documents and "
            f"{terms} terms. Give one weight a document, or a documents x terms matrix."
        )
    return values.reshape(documents, -1) / values.max(), float(values.max())


def _positive_weights(weights: ArrayLike) -> Array:
    try:
        values = np.array(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be numbers: {error}.") from None
    if values.ndim not in (1, 2) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            "The weights must be finite and above zero, one a document or documents x terms. "
            "Use a small number in place of a zero."
        )
    values.flags.writeable = False
    return values


def draw_start(kind: str, shape: tuple[int, int, int], rng: np.random.Generator) -> Factors:
    """Random D x K shares and K x V topics, for a ``shape`` of (D, K, V)."""
    n_documents, n_topics, n_terms = shape
    sizes = (n_documents, n_topics), (n_topics, n_terms)
    if kind == "flat":
        shares, words = (normalize_rows(rng.standard_exponential(size)) for size in sizes)
    else:
        concentration = 10 ** rng.uniform(-3, 1)
        shares, words = (rng.gamma(concentration, 1 / concentration, size) for size in sizes)
    return shares, words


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
    loss, most = likelihood.loss, options.max_iterations or _LIKELIHOOD_ITERATIONS
    schedule = Schedule(
        (options.tolerance or _LIKELIHOOD_TOLERANCE) * loss.total, most, options.extrapolate
    )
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
