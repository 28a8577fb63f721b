"""Two ways to order the variational updates: extrapolated sweeps, and online steps.

The online steps are those of Hoffman, Blei and Bach (2010), "Online learning for latent Dirichlet
allocation", Algorithm 2.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from topicbounds.core.driver import Report
from topicbounds.fit.hyperparameters import Priors
from topicbounds.fit.variational.blocks import cut_into_blocks
from topicbounds.fit.variational.updates import State, Updates

WARM_UP = 100  # sweeps
WARM_UP_SHARE = 0.3  # of a typical fit's time
ROUND = 20  # sweeps between evaluations of the bound, which cost several sweeps each
QUIET_ROUNDS = 2  # one is not enough: with momentum, a rise and a fall can cancel
DELAY, FORGETTING = 1024, 0.7  # online step t has size (DELAY + t) ** -FORGETTING


def ascend(
    updates: Updates, state: State, tolerance: float, soft: int, limit: int, report: Report
) -> tuple[State, Priors, dict[str, float]]:
    """Sweep with Nesterov's momentum until whole rounds leave the bound within the tolerance.

    First, so many ``soft`` sweeps let topics form from a random start. exp(digamma) all but zeroes
    a small count, so true sweeps would hand each rare term to some topic for good before the topics
    mean anything, and end at a far lower bound.

    A round that lowers the bound is undone and the momentum starts again. If that fails too, a
    round of plain sweeps follows, which can fail only by rounding error. Priors that are learnt are
    updated after each round.
    """
    current, previous = state, state.copy()
    for step in range(soft):
        updates.sweep(current, previous, step / (step + 3), soft=True)
        current, previous = previous, current
        report(WARM_UP_SHARE * step / soft)
    best, bound, change = current.copy(), updates.bound(current), math.inf
    done, age, quiet, plain = soft, 0, 0, False
    while done < limit and quiet < QUIET_ROUNDS:
        sweeps = min(ROUND, limit - done)
        for step in range(age, age + sweeps):
            updates.sweep(current, previous, 0.0 if plain else step / (step + 3))
            current, previous = previous, current
        done += sweeps
        learnt = updates.learn(current, previous)
        reached = learnt.bound(current)
        change = _relative_change(bound, reached)
        settled = change < tolerance or (plain and reached < bound)
        quiet = quiet + 1 if settled and sweeps == ROUND else 0
        if reached >= bound:
            best, updates, bound, age, plain = current.copy(), learnt, reached, age + sweeps, False
        else:
            current, age, plain = best.copy(), 0, age == 0
        report(max(done / limit, _fraction_converged(change, tolerance)))
    return best, updates.priors, _diagnostics(bound, change, done, quiet == QUIET_ROUNDS)


def step_online(
    updates: Updates,
    counts: sparse.csr_array,
    state: State,
    steps: int,
    batch_size: int,
    rng: np.random.Generator,
    report: Report,
) -> dict[str, float]:
    """Hoffman, Blei and Bach's algorithm, in place. The shares are those of the last local step.

    With batches, a local step for every document follows.
    """
    documents, n_topics = state.documents.shape
    for step in range(1, steps + 1):
        if batch_size < documents:
            rows = np.sort(rng.choice(documents, batch_size, replace=False))
            batch = replace(updates, blocks=cut_into_blocks(counts[rows], n_topics))
            part = State(state.documents[rows], state.terms)
            expected = batch.local_step(part) * (documents / batch_size)
        else:
            expected = updates.local_step(state)
        target = updates.priors.eta + expected
        state.terms[:] += (DELAY + step) ** -FORGETTING * (target - state.terms)
        report(step / (steps + documents / batch_size))
    if batch_size < documents:
        updates.local_step(state)
    following = state.copy()
    updates.sweep(state, following, 0.0)
    bound = updates.bound(state)
    return _diagnostics(bound, _relative_change(bound, updates.bound(following)), steps, False)


def _diagnostics(bound: float, change: float, iterations: int, converged: bool) -> dict[str, float]:
    counted = {"iterations": float(iterations), "converged": float(converged)}
    return {"bound": bound, "relative_change": change, **counted}


def _relative_change(before: float, after: float) -> float:
    return abs(after - before) / max(abs(before), 1.0)  # one term alone has a bound of zero


def _fraction_converged(change: float, tolerance: float) -> float:
    """A guide to the time left: each further digit of the bound takes longer than the last."""
    digits = math.log(min(max(change, tolerance), 1.0)) / math.log(tolerance)
    return WARM_UP_SHARE + (0.9 - WARM_UP_SHARE) * digits**3
