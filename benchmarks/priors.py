"""How near the usual estimate of ``run`` comes to a known truth, by default and under alpha = 1.

The estimate is the mean over posterior draws, so no range is searched. The truth is the same
regression on the corpus's true shares, which takes sampling error out of the comparison.
"""

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.coverage import KINDS, keywords, partners, regressions
from benchmarks.coverage_designs import draw_trial
from topicbounds.workflows.pipeline import SAMPLERS, FitPlan

DESIGNS = ("blogs", "kos", "fomc", "panel", "bursty")
SEEDS, DRAWS = 4, 24
FITS = {"default": ("", {}), "variational": ("variational", {}), "alpha 1": ("", {"alpha": 1})}


def run(data, quick):
    trials = pd.concat(
        compared(draw_trial(data, design, seed), name, seed).assign(design=design, fit=name)
        for design in (["fomc"] if quick else DESIGNS)
        for seed in range(1 if quick else SEEDS)
        for name in FITS
    )
    groups = trials.groupby(["design", "regression", "fit"], sort=False)
    table = groups[["truth", "estimate"]].mean()
    error = groups["gap"].sem() / table["truth"].abs()
    table = table.assign(ratio=table["estimate"] / table["truth"], error=error)
    return table.reset_index().to_dict("records")


def compared(trial, name, seed):
    """The topics' coefficients are pooled along the true ones, so the large ones count most."""
    corpus, (sampler, priors) = tb.Corpus(trial.counts, metadata=trial.metadata), FITS[name]
    plan = FitPlan(corpus, len(trial.topics), sampler, {**priors, "draws": DRAWS, "seed": seed})
    posterior = SAMPLERS[plan.sampler](**plan.arguments | {"workers": 1})
    true = tb.Factorization(trial.shares, normalised(trial.topics), metadata=trial.metadata)
    each_share, *others = regressions(trial, keywords(trial))
    influence = each_share.measures(true)[0].design.influence[0]
    others = [each.measures(true)[0] for each in others]
    direction = (slopes := influence @ trial.shares) / np.linalg.norm(slopes)

    def coefficients(model):
        pooled = influence @ model.shares[:, partners(trial, model.topics)] @ direction
        return [pooled, *(each.value(model.shares, model.topics, 0) for each in others)]

    found = np.mean([coefficients(posterior.draw(at)) for at in range(DRAWS)], axis=0)
    table = pd.DataFrame({"regression": KINDS, "truth": coefficients(true), "estimate": found})
    return table.assign(gap=table["estimate"] - table["truth"])


def normalised(rows):
    return rows / rows.sum(axis=1, keepdims=True)
