"""Variational Bayes for LDA: independent fits, by extrapolated sweeps or by online steps.

The online steps are those of Hoffman, Blei and Bach (2010), "Online learning for latent Dirichlet
allocation", Algorithm 2.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, require_count, require_fraction
from topicbounds.core.memory import require_memory
from topicbounds.core.model import DirichletFit, Posterior
from topicbounds.core.parallel import Execution, Progress, Report, no_progress
from topicbounds.fit.priors import Alpha, Eta, Priors, is_learnt
from topicbounds.fit.runs import Finished, Request, Run, Start, require_draws, run_all
from topicbounds.fit.variational.updates import Block, State, Updates, cut_into_blocks

WARM_UP = 100  # sweeps
WARM_UP_SHARE = 0.3  # of a typical fit's time
ROUND = 20  # sweeps between evaluations of the bound, which cost several sweeps each
QUIET_ROUNDS = 2  # one is not enough: with momentum, a rise and a fall can cancel
DELAY, FORGETTING = 1024, 0.7  # online step t has size (DELAY + t) ** -FORGETTING


def fit_variational(
    corpus: Corpus,
    topics: int,
    *,
    alpha: Alpha | None = None,
    eta: Eta | None = None,
    draws: int = 200,
    seed: int = 0,
    fits: int = 8,
    tolerance: float = 1e-7,
    max_iterations: int = 5000,
    online_steps: int | None = None,
    batch_size: int | None = None,
    start: Start = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
    finished: Finished | None = None,
) -> Posterior:
    """Fit LDA ``min(fits, draws)`` times by variational Bayes, and spread the draws over the fits.

    corpus, topics, eta, draws, seed, start, workers, executor, progress: as for ``fit_gibbs``.
    alpha: as there too, but ``fit_gibbs`` learns it better where documents mix many topics. Online
        steps cannot learn, and by default take 1.
    fits: the most independent fits to make.
    tolerance: a fit has converged when 20 iterations change its bound by less than this share of
        itself, twice running.
    max_iterations: a fit that gets this far first is named in the result's ``warnings``.
    online_steps: take this many of Hoffman's online steps in place of converging.
    batch_size: the random documents in an online step; by default, all.
    finished: receives each fit under its number. Fits already in it are not made again.

    Returns a posterior whose fits hold Dirichlet parameters of the shares (D x K) and topics
    (K x V). Its ``diagnostics`` summarise their convergence, and its ``settings`` hold the first
    fit's ``learnt_alpha`` and ``learnt_eta``, where they were learnt.
    """
    require_draws(draws, seed, fits)
    require_fraction("tolerance", tolerance)
    require_count("max_iterations", max_iterations)
    options: dict[str, Any] = {"method": "variational", "fits": int(fits)}
    options |= {"tolerance": float(tolerance), "max_iterations": int(max_iterations)}
    for name, number in ("online_steps", online_steps), ("batch_size", batch_size):
        if number is not None:
            require_count(name, number)
        options[name] = number and int(number)
    if online_steps is None and batch_size is not None:
        raise InputError("batch_size applies only to online steps. Give online_steps too.")
    request = Request(corpus, topics, (alpha, eta), start, seed, **options)
    if online_steps is not None and request.learns:
        raise InputError("Online steps cannot learn a prior. Leave them out, or state both priors.")
    count, execution = int(min(fits, draws)), Execution(workers, executor, progress)
    _require_room(corpus, request.topics, count, execution.local_workers)
    work = partial(_fit, request, cut_into_blocks(corpus.counts, request.topics))
    made = [fit for (fit,) in run_all(work, count, 1, finished, execution, "Fitting")]
    return request.posterior(corpus, made, draws, _judge(made, options))


def _fit(request: Request, blocks: list[Block], index: int, threads: int, report: Report) -> Run:
    """One fit, from its start to its Dirichlet parameters."""
    counts, n_topics, rng = request.counts, request.topics, request.rng(index)
    priors = Priors.first(request.alpha, request.eta, n_topics)
    updates = Updates(blocks, priors, threads, is_learnt(request.alpha), is_learnt(request.eta))
    even = priors.alpha + counts.sum(axis=1, dtype=np.float64)[:, None] / n_topics
    state = State(even, terms := rng.gamma(100, 0.01, (counts.shape[1], n_topics)))
    start = request.starting_counts(rng)
    if start is not None:
        terms *= start.T
        terms += priors.eta
        updates.local_step(state)  # a sweep from even shares would blur the topics
    if request.options["online_steps"]:
        diagnostics = _step_online(request, updates, state, rng, report)
    else:
        state, priors, diagnostics = _ascend(request, updates, state, report)
    diagnostics |= priors.as_diagnostics() if request.learns else {}
    return (DirichletFit(state.documents, np.ascontiguousarray(state.terms.T), index, diagnostics),)


def _ascend(
    request: Request, updates: Updates, state: State, report: Report
) -> tuple[State, Priors, dict[str, float]]:
    """Sweep with Nesterov's momentum until whole rounds leave the bound within the tolerance.

    First, some ``soft`` sweeps let topics form from a random start. exp(digamma) all but zeroes
    a small count, so true sweeps would hand each rare term to some topic for good before the topics
    mean anything, and end at a far lower bound.

    A round that lowers the bound is undone and the momentum starts again. If that fails too, a
    round of plain sweeps follows, which can fail only by rounding error. Priors that are learnt are
    updated after each round.
    """
    tolerance, limit = request.options["tolerance"], request.options["max_iterations"]
    soft = min(WARM_UP, limit // 2) if request.start is None else 0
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


def _step_online(
    request: Request, updates: Updates, state: State, rng: np.random.Generator, report: Report
) -> dict[str, float]:
    """Hoffman, Blei and Bach's algorithm, in place. The shares are those of the last local step.

    With batches, a local step for every document follows.
    """
    documents, n_topics = state.documents.shape
    steps, batch_size = request.options["online_steps"], request.options["batch_size"] or documents
    for step in range(1, steps + 1):
        if batch_size < documents:
            rows = np.sort(rng.choice(documents, batch_size, replace=False))
            batch = replace(updates, blocks=cut_into_blocks(request.counts[rows], n_topics))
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


def _judge(
    fits: Sequence[DirichletFit], options: dict[str, Any]
) -> tuple[dict[str, float], tuple[str, ...]]:
    """The diagnostics of them all, and a warning if any has not converged."""
    bounds = [fit.diagnostics["bound"] for fit in fits]
    summary = {
        "fits": float(len(fits)),
        "unconverged_fits": sum(1 - fit.diagnostics["converged"] for fit in fits),
        "relative_change": max(fit.diagnostics["relative_change"] for fit in fits),
        "iterations": max(fit.diagnostics["iterations"] for fit in fits),
        "best_bound": max(bounds),
        "worst_bound": min(bounds),
    }
    if not summary["unconverged_fits"]:
        return summary, ()
    which = f"{summary['unconverged_fits']:.0f} of {len(fits)} variational fits"
    figure = f"the bound by up to {summary['relative_change']:.1e} of itself"
    risk = "An unconverged fit tends to give too wide a range."
    if steps := options["online_steps"]:
        fact = (
            f"{which} stopped after {steps:,} online step{'s' * (steps > 1)}, not at convergence: "
            f"one more iteration would change {figure}. {risk}"
        )
        return summary, (Caution(fact, "Leave out the online steps to converge."),)
    fact = (
        f"{which} had not converged after {options['max_iterations']:,} iterations: the last round "
        f"of iterations changed {figure}, and two in a row must change it by less than "
        f"{options['tolerance']:g}. {risk}"
    )
    return summary, (Caution(fact, "Allow more iterations."),)


def _require_room(corpus: Corpus, n_topics: int, fits: int, workers: int) -> None:
    documents, terms = corpus.counts.shape
    kept, working = fits * (documents + terms), min(fits, workers) * (2 * documents + 8 * terms)
    require_memory(
        8.0 * n_topics * (kept + working) + 12.0 * corpus.counts.nnz,
        f"{fits:,} fits of {n_topics} topics to {documents:,} documents and {terms:,} terms",
        "Ask for fewer fits, topics or workers.",
    )
