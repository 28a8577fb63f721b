"""One question under several numbers of topics and priors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.parallel import Execution, Progress, Report, Stream, no_progress, task_rng
from topicbounds.fit.evaluation import coherence, log_likelihoods, split_words
from topicbounds.fit.priors import Eta as Prior
from topicbounds.fit.priors import as_setting, with_default_priors
from topicbounds.fit.runs import require_model
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.problem import Search
from topicbounds.results.summary import as_text
from topicbounds.results.sweeps import SETTING, Sweep, folder_name, stored_settings
from topicbounds.statistics.binding import Request
from topicbounds.store.folder import open_folder
from topicbounds.store.manifest import identify_counts
from topicbounds.store.stored_run import read_fits
from topicbounds.workflows.bounds import run_posterior
from topicbounds.workflows.pipeline import SAMPLERS, FitPlan, Out, Question

SEEN = 0.9  # of the words, at random
STATES = 10  # of a chain, whose mean predicts better than any one
DRAWS = 40


def sweep(
    corpus: Corpus,
    statistics: Request | Sequence[Request],
    *,
    topics: int | Sequence[int],
    alpha: Prior | Sequence[Prior] | None = None,
    eta: Prior | Sequence[Prior] | None = None,
    draws: int = DRAWS,
    fits: int | None = None,
    search: Search | None = None,
    seed: int = 0,
    focus: str | Sequence[str] | None = None,
    level: float = 0.95,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """The estimate and range of each item in focus, for every combination of the settings.

    corpus: the counts, D x V.
    topics, alpha, eta: the number of topics and the two Dirichlet priors; each one or a list.
        A prior may be "learn", which is the default, except that a stated alpha has an eta of 0.1.
    draws, fits: the posterior draws and the fits at each setting. A learnt alpha has 4 Gibbs
        chains by default, and a stated one 8 variational fits.
    seed: of the fits and the search.
    out: the folder that keeps ``sweep.csv``, and each setting's whole run in ``comparisons``.
    statistics, search, focus, level, workers, executor, progress: as for ``bounds``.

    Returns a row for each setting and item, with the columns of ``Bounds.tidy``. It also has the
    row's ``verdict``, ``significance`` and ``warnings``; the item's ``overall`` verdict across the
    settings; and, to choose between those, ``held_out``, ``held_out_error`` and ``coherence``.
    """
    execution = Execution(workers, executor, progress)
    question = Question(statistics, execution, focus, search or Direct(), seed, level=level)
    plans = plans_for(corpus, topics, alpha, eta, draws=draws, fits=fits, seed=seed)
    return run_sweep(plans, question, out).tidy()


def plans_for(
    corpus: Corpus,
    topics: int | Sequence[int],
    alpha: Prior | Sequence[Prior] | None = None,
    eta: Prior | Sequence[Prior] | None = None,
    **options: int | None,
) -> list[FitPlan]:
    """One for each combination. ``options`` are the other arguments of the fits."""
    lists = (np.atleast_1d(np.array(each, dtype=object)).tolist() for each in (topics, alpha, eta))
    grid = [(k, *with_default_priors(a, e)) for k, a, e in product(*map(dict.fromkeys, lists))]
    if not grid:
        raise InputError("Give at least one number of topics, one alpha and one eta.")
    for point in grid:
        require_model(corpus, *point)
    return [
        FitPlan(corpus, int(k), options={"alpha": as_setting(a), "eta": as_setting(e), **options})
        for k, a, e in grid
    ]


def run_sweep(plans: Sequence[FitPlan], question: Question, out: Out) -> Sweep:
    corpus, execution = plans[0].corpus, question.execution
    for n_topics, plan in {plan.n_topics: plan for plan in plans}.items():
        question.rehearse(corpus, n_topics, plan.arguments["draws"])
    settings = [{name: plan.arguments[name] for name in SETTING} for plan in plans]
    names = list(map(folder_name, settings))
    with open_folder(out) as folder:
        folder.claim({"method": "sweep"} | identify_counts(corpus.counts))
        _require_earlier_settings(folder.path, names)
        results = []
        for number, (plan, name) in enumerate(zip(plans, names, strict=True), start=1):
            progress = _numbered(execution.progress, f"{number} of {len(plans)}")
            numbered = replace(question, execution=replace(execution, progress=progress))
            with open_folder(folder.path / "comparisons" / name) as inner:
                inner.keep_alive = folder.keep_alive
                results.append(run_posterior(plan, numbered, inner))
        trial = HeldOut(plans, question.seed)
        tasks = [f"held-out/{name}-seed{question.seed}" for name in names]
        folder.complete(tasks, trial.score, execution, "Scoring held-out words")
        scores = trial.compare(np.array([folder.arrays(task)["logliks"] for task in tasks]))
        topics = (np.vstack([fit.mean()[1] for fit in read_fits(x.run.path)]) for x in results)
        coherences = [coherence(each, corpus.counts).mean() for each in topics]
        result = Sweep(pd.DataFrame(settings).assign(**scores, coherence=coherences), results)
        summary = f"{as_text(result.summary())}\n"
        folder.finish(folder.manifest, {"sweep.csv": result.tidy(), "summary.txt": summary})
    return result


class HeldOut:
    """One more fit for each plan, all to the same words, and scored on the others."""

    def __init__(self, plans: Sequence[FitPlan], seed: int) -> None:
        seen, unseen = split_words(plans[0].corpus.counts, task_rng(seed, 0, Stream.DRAW), SEEN)
        kept = np.diff(seen.indptr) > 0
        self.plans, self.seen, self.unseen = plans, seen[kept], unseen[kept]

    def score(self, index: int, threads: int, report: Report) -> dict[str, Array]:
        """The log probability of each document's unseen words."""
        plan = self.plans[index]
        try:
            corpus = Corpus(self.seen)
            corpus.require_room_for(plan.n_topics)
        except InputError:  # the words that are left cannot bear so many topics
            return {"logliks": np.full(self.seen.shape[0], np.nan)}
        arguments = replace(plan, corpus=corpus).with_options(fits=1, draws=STATES).arguments
        running = {"workers": threads, "progress": lambda _, done, total: report(done / total)}
        means = [each.mean() for each in SAMPLERS[plan.sampler](**arguments | running).fits]
        shares, topics = (np.mean(side, axis=0) for side in zip(*means, strict=True))
        return {"logliks": log_likelihoods(shares, topics, self.unseen)}

    def compare(self, logliks: Array) -> dict[str, Array]:
        """From plans x documents: each plan's mean a word, and the error of its gap to the best."""
        words = self.unseen.sum(axis=1)
        if np.count_nonzero(words) < 2 or np.isnan(logliks).all():
            return dict.fromkeys(("held_out", "held_out_error"), np.full(len(logliks), np.nan))
        means = logliks.sum(axis=1) / words.sum()
        best = np.nanargmax(means)
        residuals = logliks - logliks[best] - np.outer(means - means[best], words)
        errors = np.linalg.norm(residuals, axis=1) / words.sum()
        return {"held_out": means, "held_out_error": errors}


def _require_earlier_settings(folder: Path, names: Sequence[str]) -> None:
    try:
        held = stored_settings(folder).index
    except (OSError, KeyError, ValueError):  # there are no finished rows to lose
        return
    if lost := [name for name in held if name not in names]:
        raise InputError(
            f"{folder / 'sweep.csv'} has rows for {listing(lost, 3)}, which this sweep would "
            "remove. Include those settings, or choose another folder.",
            see="--out",
        )


def _numbered(progress: Progress, label: str) -> Progress:
    return lambda stage, done, total: progress(f"{stage}, setting {label}", done, total)
