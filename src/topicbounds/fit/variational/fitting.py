"""Variational Bayes for LDA: independent fits, from which posterior draws are made."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, require_count, require_fraction
from topicbounds.core.memory import require_memory
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress, Stream, no_progress, task_rng, worker_count
from topicbounds.core.posterior import DirichletFit, Posterior
from topicbounds.fit.anchors.estimator import anchor_counts
from topicbounds.fit.hyperparameters import (
    Alpha,
    Eta,
    Priors,
    as_setting,
    is_learnt,
    learnt_settings,
)
from topicbounds.fit.prior import with_default_priors
from topicbounds.fit.runs import (
    Finished,
    Report,
    Run,
    repetition_warnings,
    require_draws,
    require_model,
    run_all,
)
from topicbounds.fit.starts import (
    Start,
    named_start,
    require_start,
    shared_start_warnings,
    start_setting,
)
from topicbounds.fit.variational.blocks import Block, cut_into_blocks
from topicbounds.fit.variational.schedules import WARM_UP, Outcome, ascend, step_online, warm_up
from topicbounds.fit.variational.updates import State, Updates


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

    Args:
        corpus: Counts of V terms in D documents.
        topics: The number of topics, K.
        alpha: The Dirichlet prior of the shares: a number, K numbers, or ``"learn"`` for the K
            numbers that maximise the bound, which is the default. ``fit_gibbs`` learns it better
            where documents mix many topics. Online steps cannot learn, and by default take 1.
        eta: The symmetric Dirichlet prior of the topics: a number or ``"learn"``. By default it is
            learnt where alpha is, and otherwise 0.1.
        draws: How many factorizations the posterior yields.
        seed: Fixes every fit and draw, whatever the workers.
        fits: The most independent fits to make.
        tolerance: A fit has converged when 20 iterations change its bound by less than this share
            of itself, twice running.
        max_iterations: A fit that gets this far first is named in the result's ``warnings``.
        online_steps: Take this many of Hoffman's online steps in place of converging.
        batch_size: The random documents in an online step; by default, all.
        start: ``"anchors"`` begins each fit near an Anchor-Bayes fit, ``"random"`` at random, and a
            model near that model's topics. The default is ``"anchors"`` where alpha is learnt, and
            otherwise ``"random"``.
        workers: The number of threads; by default, one a core.
        executor: A ``concurrent.futures`` executor to use in their place.
        progress: Called with the stage, the work done and the total.
        finished: Receives each fit under its number. Fits already in it are not made again.

    Returns:
        A posterior whose fits hold Dirichlet parameters of the shares (D x K) and topics (K x V).
        Its ``diagnostics`` summarise their convergence, and its ``settings`` hold the first fit's
        ``learnt_alpha`` and ``learnt_eta``, where they were learnt.
    """
    alpha, eta = with_default_priors(alpha, eta, can_learn=online_steps is None)
    require_model(corpus, topics, alpha, eta)
    require_draws(draws, seed, fits)
    _require_schedule(tolerance, max_iterations, online_steps, batch_size)
    if online_steps is not None and (is_learnt(alpha) or is_learnt(eta)):
        raise InputError("Online steps cannot learn a prior. Leave them out, or state both priors.")
    require_start(start, corpus, topics)
    n_topics, count = int(topics), int(min(fits, draws))
    _require_room(corpus, n_topics, count, worker_count(workers))
    first = (
        _expected_counts(start, corpus)
        if isinstance(start, Factorization)
        else named_start(start, alpha)
    )
    options = _Options(
        n_topics,
        as_setting(alpha),
        as_setting(eta),
        int(seed),
        int(fits),
        float(tolerance),
        int(max_iterations),
        None if online_steps is None else int(online_steps),
        None if batch_size is None else int(batch_size),
        start_setting(first),
    )
    runs = run_all(
        _Job(corpus.counts, cut_into_blocks(corpus.counts, n_topics), options, first).fit,
        count,
        length=1,
        stage="Fitting",
        workers=workers,
        executor=executor,
        progress=progress,
        finished=finished,
    )
    made = tuple(run[0] for run in runs)
    learnt = learnt_settings(alpha, eta, made[0].diagnostics, n_topics)
    settings, summary = {"method": "variational", **asdict(options), **learnt}, _summary(made)
    warnings = (
        *_warnings(options, summary),
        *shared_start_warnings(start, count),
        *repetition_warnings(corpus, n_topics),
    )
    return Posterior(made, corpus.labels, int(draws), int(seed), settings, summary, warnings)


@dataclass(frozen=True)
class _Options:
    """Everything that affects the fits, as the JSON values of a posterior's settings."""

    topics: int
    alpha: Any
    eta: Any
    seed: int
    fits: int
    tolerance: float
    max_iterations: int
    online_steps: int | None
    batch_size: int | None
    start: str | None


@dataclass(frozen=True, eq=False)
class _Job:
    counts: sparse.csr_array
    blocks: list[Block]
    options: _Options
    start: Array | str | None  # expected counts (V x K), or "anchors"

    def fit(self, index: int, threads: int, report: Report) -> Run:
        """One fit, from its start to its Dirichlet parameters."""
        options, rng = self.options, task_rng(self.options.seed, index, Stream.FIT)
        priors = Priors.first(options.alpha, options.eta, options.topics)
        learnt = is_learnt(options.alpha), is_learnt(options.eta)
        updates = Updates(self.blocks, priors, threads, *learnt)
        outcome = self._run(updates, self._first_state(updates, rng), rng, report)
        diagnostics = {
            "bound": outcome.bound,
            "relative_change": outcome.change,
            "iterations": float(outcome.iterations),
            "converged": float(outcome.converged),
            **(outcome.priors.as_diagnostics() if any(learnt) else {}),
        }
        documents, terms = outcome.state
        return (DirichletFit(documents, np.ascontiguousarray(terms.T), index, diagnostics),)

    def _first_state(self, updates: Updates, rng: np.random.Generator) -> State:
        n_topics, (alpha, eta), start = self.options.topics, updates.priors, self.start
        lengths = np.concatenate([block.lengths for block in self.blocks])
        even = alpha + lengths[:, None] / n_topics
        noise = rng.gamma(100, 0.01, (self.counts.shape[1], n_topics))
        if start is None:
            return State(even, noise)
        expected = anchor_counts(self.counts, n_topics, rng) if isinstance(start, str) else start
        state = State(even, eta + expected * noise)
        updates.local_step(state)  # a sweep from even shares would blur the topics
        return state

    def _run(
        self, updates: Updates, state: State, rng: np.random.Generator, report: Report
    ) -> Outcome:
        steps, limit = self.options.online_steps, self.options.max_iterations
        if steps is not None:
            size = self.options.batch_size or len(state.documents)
            return step_online(updates, self.counts, state, steps, size, rng, report)
        done = min(WARM_UP, limit // 2) if self.start is None else 0
        state = warm_up(updates, state, done, report)
        return ascend(updates, state, self.options.tolerance, done, limit, report)


def _expected_counts(start: Factorization, corpus: Corpus) -> Array:
    """How often each term would come from each of the start's topics in a corpus of this size."""
    return np.ascontiguousarray(start.topics.T * start.shares.mean(axis=0) * corpus.lengths.sum())


def _summary(fits: tuple[DirichletFit, ...]) -> dict[str, float]:
    bounds = [fit.diagnostics["bound"] for fit in fits]
    return {
        "fits": float(len(fits)),
        "unconverged_fits": sum(1 - fit.diagnostics["converged"] for fit in fits),
        "relative_change": max(fit.diagnostics["relative_change"] for fit in fits),
        "iterations": max(fit.diagnostics["iterations"] for fit in fits),
        "best_bound": max(bounds),
        "worst_bound": min(bounds),
    }


def _warnings(options: _Options, summary: dict[str, float]) -> Iterator[Caution]:
    which = f"{summary['unconverged_fits']:.0f} of {summary['fits']:.0f} variational fits"
    figure = f"the bound by up to {summary['relative_change']:.1e} of itself"
    risk = "An unconverged fit tends to give too wide a range."
    if options.online_steps is not None:
        steps = f"{options.online_steps:,} online step{'s' * (options.online_steps > 1)}"
        yield Caution(
            f"{which} stopped after {steps}, not at convergence: one more iteration would change "
            f"{figure}. {risk}",
            "Leave out the online steps to converge.",
        )
    elif summary["unconverged_fits"]:
        yield Caution(
            f"{which} had not converged after {options.max_iterations:,} iterations: the last "
            f"round of iterations changed {figure}, and two in a row must change it by less than "
            f"{options.tolerance:g}. {risk}",
            "Allow more iterations.",
        )


def _require_schedule(
    tolerance: float, max_iterations: int, online_steps: int | None, batch_size: int | None
) -> None:
    require_fraction("tolerance", tolerance)
    require_count("max_iterations", max_iterations)
    if online_steps is not None:
        require_count("online_steps", online_steps)
    if batch_size is not None:
        require_count("batch_size", batch_size)
        if online_steps is None:
            raise InputError("batch_size applies only to online steps. Give online_steps too.")


def _require_room(corpus: Corpus, n_topics: int, fits: int, workers: int) -> None:
    documents, terms = corpus.counts.shape
    kept, working = fits * (documents + terms), min(fits, workers) * (2 * documents + 8 * terms)
    require_memory(
        8.0 * n_topics * (kept + working) + 12.0 * corpus.counts.nnz,
        f"{fits:,} fits of {n_topics} topics to {documents:,} documents and {terms:,} terms",
        "Ask for fewer fits, topics or workers.",
    )
