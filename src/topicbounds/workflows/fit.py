"""Saving fits and models in folders of their own, so that many questions can be put to them."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Execution
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import DirichletFit, Posterior
from topicbounds.core.spreadsheet import write_csv
from topicbounds.fit.hyperparameters import Priors
from topicbounds.store.fits import FitsRecord, keep_model, require_own_model
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.inputs import keep_inputs
from topicbounds.store.manifest import FITTING, ONE_MODEL, identify_method, identify_source
from topicbounds.store.topic_labels import LABELS, save_topic_names
from topicbounds.workflows.pipeline import FitPlan, fit_in


def save_fits(plan: FitPlan, out: str | Path, execution: Execution) -> Posterior:
    """Make the fits that the folder lacks. The best is its model, and numbers the topics."""
    with open_folder(out) as folder:
        require_own_model(folder)
        # More draws could change the best fit, and with it what the saved labels mean.
        folder.claim(identify_method(FITTING, draws=plan.arguments["draws"]))
        posterior = with_best_fit(fit_in(folder, FITTING, plan, execution))
        model = posterior.mean()
        FitsRecord.describing(posterior).keep(folder)
        keep_inputs(folder, posterior.labels, counts=plan.corpus.counts, reference=model)
        _publish(folder, model)
    return posterior


def save_model(model: Factorization, corpus: Corpus | None, out: str | Path) -> None:
    """A folder with one model, its metadata and labels, and its counts where they are known."""
    with open_folder(out) as folder:
        require_own_model(folder)
        folder.claim(identify_source(model) | identify_method(ONE_MODEL))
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
    order = _order_like(posterior.mean().topics, topics)
    reference = Factorization.trusted(shares.take(order, axis=1), topics[order], posterior.labels)
    settings = dict(posterior.settings)
    if "learnt_alpha" in settings:
        alpha = Priors.from_diagnostics(best[-1].diagnostics, len(order)).alpha
        settings["learnt_alpha"] = alpha[order].tolist()
    return replace(posterior, reference=reference, settings=settings)


def _order_like(first: Array, topics: Array) -> Array:
    return linear_sum_assignment(np.sqrt(first) @ np.sqrt(topics).T, maximize=True)[1]
