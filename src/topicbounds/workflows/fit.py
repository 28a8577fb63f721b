"""Saving fits and models in folders of their own, so that many questions can be put to them."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.model import DirichletFit, Factorization, Posterior
from topicbounds.core.output import write_csv
from topicbounds.core.parallel import Execution
from topicbounds.fit.ensemble import ENSEMBLE, RefitPosterior
from topicbounds.fit.matching import match_topics
from topicbounds.fit.planning import CHOSEN, planned
from topicbounds.fit.priors import Priors
from topicbounds.fit.runs import require_draws
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.inputs import keep_inputs
from topicbounds.store.manifest import FITTING, ONE_MODEL, identify_counts, identify_source
from topicbounds.store.stored_run import FitsRecord, keep_model, require_own_model
from topicbounds.store.topic_labels import LABELS, save_topic_names
from topicbounds.workflows.pipeline import FitPlan, fit_in
from topicbounds.workflows.refitting import Refitting, chosen_topics, identify_plan


def save_ensemble(
    corpus: Corpus,
    out: str | Path,
    execution: Execution,
    topics: int | None = None,
    fits: int | None = None,
    draws: int = 200,
    seed: int = 0,
) -> Posterior:
    """Make the refits that the folder lacks, as an audit does. Their consensus is its model."""
    least = planned(corpus, 2 if topics is None else topics, fits, (), None, seed)
    require_draws(draws, seed, least.count)
    with open_folder(out) as folder:
        require_own_model(folder)
        n_topics, chosen = (topics, "") if topics else chosen_topics(folder, corpus, execution)
        plan = planned(corpus, n_topics, fits, (), None, seed)
        identity = identify_counts(corpus.counts) | identify_plan(plan) | {CHOSEN: chosen}
        folder.claim({"method": FITTING, "sampler": ENSEMBLE, "draws": draws} | identity)
        refitting = Refitting(folder, corpus, plan, execution)
        ensemble = refitting.ensemble(plan.count, "Fitting")
        best, totals = refitting.consensus(ensemble), corpus.counts.sum(axis=0)
        model = Factorization.trusted(best.word_shares(corpus.counts), best.topics, corpus.labels)
        settings = {
            **{"method": ENSEMBLE, "topics": n_topics, "seed": seed, CHOSEN: chosen},
            **{"alpha": "learn", "learnt_alpha": best.alpha.tolist(), "eta": "learn"},
            "learnt_eta": float(ensemble.load(ensemble.retained[0])["eta"]),
            "retained": ensemble.retained,
            "recurrence": ensemble.recurrence(best.topics, totals).tolist(),
        }
        parts = RefitPosterior.of(map(ensemble.load, ensemble.retained), corpus.counts)
        posterior = Posterior(parts, corpus.labels, draws, seed, settings, reference=model)
        return _keep(folder, posterior, corpus)


def save_fits(plan: FitPlan, out: str | Path, execution: Execution) -> Posterior:
    """Make the fits that the folder lacks. The best is its model, and numbers the topics."""
    with open_folder(out) as folder:
        require_own_model(folder)
        # More draws could change the best fit, and with it what the saved labels mean.
        folder.claim({"method": FITTING, "draws": plan.arguments["draws"]})
        return _keep(folder, with_best_fit(fit_in(folder, FITTING, plan, execution)), plan.corpus)


def _keep(folder: RunFolder, posterior: Posterior, corpus: Corpus) -> Posterior:
    keep_inputs(folder, posterior.labels, counts=corpus.counts, reference=posterior.mean())
    FitsRecord.describing(posterior).keep(folder)
    _publish(folder, posterior.mean())
    return posterior


def save_model(model: Factorization, corpus: Corpus | None, out: str | Path) -> None:
    """A folder with one model, its metadata and labels, and its counts where they are known."""
    with open_folder(out) as folder:
        require_own_model(folder)
        folder.claim(identify_source(model) | {"method": ONE_MODEL})
        keep_inputs(folder, model.labels, counts=corpus.counts if corpus else None)
        _publish(folder, model)


def _publish(folder: RunFolder, model: Factorization) -> None:
    keep_model(folder, model)
    shares = pd.DataFrame(model.shares).add_prefix("topic_")
    shares.insert(0, "document", model.documents)
    write_csv(shares, folder.path / "shares.csv")
    save_topic_names(folder.path / LABELS, model, {})


def with_best_fit(posterior: Posterior) -> Posterior:
    """Take as the reference the fit with the highest bound, or the chain with the highest density.

    Its topics take the numbers of their like in the first fit, which numbers those of a run that
    makes its own fits.
    """
    groups: dict[int, list[DirichletFit]] = {}
    for fit in posterior.fits:
        assert isinstance(fit, DirichletFit)
        groups.setdefault(fit.group, []).append(fit)
    name = "log_joint" if posterior.settings["method"] == "gibbs" else "bound"
    best = max(groups.values(), key=lambda states: np.mean([x.diagnostics[name] for x in states]))
    shares, topics = (reduce(np.add, (x.mean()[side] for x in best)) / len(best) for side in (0, 1))
    order = match_topics(posterior.mean().topics, topics, shares.mean(axis=0) @ topics).partners
    reference = Factorization.trusted(shares.take(order, axis=1), topics[order], posterior.labels)
    settings = dict(posterior.settings)
    if "learnt_alpha" in settings:
        alpha = Priors.from_diagnostics(best[-1].diagnostics, len(order)).alpha
        settings["learnt_alpha"] = alpha[order].tolist()
    return replace(posterior, reference=reference, settings=settings)
