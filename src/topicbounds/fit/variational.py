"""Variational Bayes for LDA: independent fits, from which posterior draws are made."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.arrays import Array
from topicbounds.corpus import Corpus
from topicbounds.errors import InputError, require_count, require_fraction
from topicbounds.fit.runs import (
    Finished,
    Report,
    Run,
    require_draws,
    require_memory,
    require_model,
    run_all,
)
from topicbounds.fit.variational_blocks import cut_into_blocks
from topicbounds.fit.variational_schedules import ROUND, ascend, step_online
from topicbounds.fit.variational_steps import State, Updates
from topicbounds.model import Factorization
from topicbounds.posterior import DEFAULT_ALPHA, DEFAULT_ETA, DirichletFit, Posterior
from topicbounds.tasks import Progress, Stream, no_progress, task_rng, worker_count


def fit_variational(
    corpus: Corpus,
    topics: int,
    *,
    alpha: float = DEFAULT_ALPHA,
    eta: float = DEFAULT_ETA,
    draws: int = 200,
    seed: int = 0,
    fits: int = 8,
    tolerance: float = 1e-7,
    max_iterations: int = 5000,
    online_steps: int | None = None,
    batch_size: int | None = None,
    start: Factorization | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
    finished: Finished | None = None,
) -> Posterior:
    """Fit LDA ``min(fits, draws)`` times from random starts, and spread the draws over the fits.

    ``alpha`` and ``eta`` are the symmetric Dirichlet priors of the shares and the topics. A fit
    has converged when 20 iterations change its bound by less than ``tolerance`` of itself, twice
    running; one that reaches ``max_iterations`` first is named in the result's ``warnings``.

    ``online_steps`` takes that many of Hoffman's online steps instead, each on ``batch_size``
    random documents (all, by default). ``start`` begins every fit near that model's topics.
    ``finished`` receives each fit under its number; fits already in it are not made again.
    """
    require_model(corpus, topics, alpha, eta)
    require_draws(draws, seed)
    require_count("The number of fits", fits)
    _require_schedule(tolerance, max_iterations, online_steps, batch_size)
    count = min(fits, draws)
    _require_room(corpus, topics, count, worker_count(workers))
    job = _Job(
        corpus.counts,
        int(topics),
        float(alpha),
        float(eta),
        int(seed),
        float(tolerance),
        int(max_iterations),
        None if online_steps is None else int(online_steps),
        None if batch_size is None else int(batch_size),
        None if start is None else _expected_counts(start, corpus, topics),
    )
    runs = run_all(
        job.fit,
        count,
        length=1,
        stage="Fitting",
        workers=workers,
        executor=executor,
        progress=progress,
        finished=finished,
    )
    made = tuple(run[0] for run in runs)
    summary = _summary(made)
    settings = {**job.settings(), "fits": int(fits)}
    return Posterior(made, corpus.labels, draws, seed, settings, summary, job.warnings(summary))


@dataclass(frozen=True, eq=False)
class _Job:
    counts: sparse.csr_array
    topics: int
    alpha: float
    eta: float
    seed: int
    tolerance: float
    max_iterations: int
    online_steps: int | None
    batch_size: int | None
    start: Array | None  # expected counts, V x K

    def fit(self, index: int, threads: int, report: Report) -> Run:
        rng = task_rng(self.seed, index, Stream.FIT)
        updates = Updates(cut_into_blocks(self.counts, self.topics), self.alpha, self.eta, threads)
        state = self._first_state(updates, rng)
        if self.online_steps is None:
            outcome = ascend(updates, state, self.tolerance, self.max_iterations, report)
        else:
            outcome = step_online(
                updates,
                self.counts,
                state,
                steps=self.online_steps,
                batch_size=self.batch_size or len(state.documents),
                tolerance=self.tolerance,
                rng=rng,
                report=report,
            )
        diagnostics = {
            "bound": outcome.bound,
            "relative_change": outcome.change,
            "iterations": float(outcome.iterations),
            "converged": float(outcome.converged),
        }
        documents, terms = outcome.state
        return (DirichletFit(documents, np.ascontiguousarray(terms.T), index, diagnostics),)

    def _first_state(self, updates: Updates, rng: np.random.Generator) -> State:
        lengths = np.concatenate([block.lengths for block in updates.blocks])
        even = np.repeat(self.alpha + lengths[:, None] / self.topics, self.topics, axis=1)
        noise = rng.gamma(100, 0.01, (self.counts.shape[1], self.topics))
        if self.start is None:
            return State(even, noise)
        state = State(even, self.eta + self.start * noise)
        updates.local_step(state)  # a sweep from even shares would blur the topics
        return state

    def settings(self) -> dict[str, object]:
        start = None if self.start is None else hashlib.sha256(self.start.tobytes()).hexdigest()
        names = ["topics", "alpha", "eta", "seed", "tolerance", "max_iterations", "online_steps", "batch_size"]
        options = {name: getattr(self, name) for name in names}
        return {"method": "variational", **options, "start": start}

    def warnings(self, summary: dict[str, float]) -> tuple[str, ...]:
        found = []
        if summary["unconverged_fits"]:
            found.append(self._unconverged(summary))
        if self.start is not None and summary["fits"] > 1:
            found.append(
                "Every fit began near the supplied model, so their agreement is no evidence that "
                "other starts would agree. Fit without a start to check."
            )
        return tuple(found)

    def _unconverged(self, summary: dict[str, float]) -> str:
        which = f"{summary['unconverged_fits']:.0f} of {summary['fits']:.0f} variational fits"
        figure = f"{summary['relative_change']:.1e} of itself (tolerance {self.tolerance:g})"
        if self.online_steps is None:
            cause = (
                f"max_iterations = {self.max_iterations:,}: the last {ROUND} iterations or fewer "
                f"changed the bound by up to {figure}"
            )
            remedy = "Raise max_iterations."
        else:
            cause = (
                f"online_steps = {self.online_steps:,}: one batch iteration would change the "
                f"bound by up to {figure}"
            )
            remedy = "Leave online_steps out to fit until convergence."
        return (
            f"{which} had not converged at {cause}. An unconverged fit tends to give too wide a "
            f"range. {remedy}"
        )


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


def _require_room(corpus: Corpus, topics: int, fits: int, workers: int) -> None:
    documents, terms = corpus.counts.shape
    kept, working = fits * (documents + terms), min(fits, workers) * (2 * documents + 8 * terms)
    require_memory(
        8.0 * topics * (kept + working),
        f"{fits:,} fits of {topics} topics to {documents:,} documents and {terms:,} terms",
        "Ask for fewer fits, topics or workers.",
    )


def _expected_counts(start: Factorization, corpus: Corpus, topics: int) -> Array:
    """How often each term would come from each of the start's topics in a corpus of this size."""
    if not isinstance(start, Factorization):
        raise InputError(f"start must be a Factorization, not a {type(start).__name__}.")
    if start.topics.shape != (topics, len(corpus.terms)):
        raise InputError(
            f"The start has {len(start.topics)} topics and {len(start.terms):,} terms, but the fit "
            f"has {topics} and {len(corpus.terms):,}. Start from a model of the same size."
        )
    unnamed = start.terms == tuple(map(str, range(len(start.terms))))
    if not unnamed and start.terms != corpus.terms:
        theirs, ours = next(
            (a, b) for a, b in zip(start.terms, corpus.terms, strict=True) if a != b
        )
        raise InputError(
            f"The start has the term {theirs!r} where the counts have {ours!r}. Give both the "
            "same terms in the same order."
        )
    return np.ascontiguousarray(start.topics.T * start.shares.mean(axis=0) * corpus.lengths.sum())
