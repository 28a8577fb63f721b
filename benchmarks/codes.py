"""Estimates from 300 of the public labels of three corpora, beside those from all the labels.

Each corpus is fitted once, and the coded documents are drawn afresh in each trial. x depends on the
label, y is the label plus noise, and the placebo is unrelated, so that its coefficient is zero.
Widths are medians, over that from the codes alone. The baseline predicts from the shares alone.
"""

import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import topicbounds as tb
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.prediction_powered import estimates
from topicbounds.statistics.regression.choosing import Known
from topicbounds.workflows.answering import at_model

TRIALS, CODED, Z = 200, 300, ndtri(0.975)
CORPORA = {  # topics, labels, and the column of clusters
    "bill_titles": (20, ["Health", "Foreign Trade"], None),
    "uk_manifesto_passages": (15, ["Economic"], "manifesto"),
    "sotu_passages": (15, ["Macroeconomics"], "speech"),
}


def run(data, quick):
    sys.path.append(str(data / "reference"))
    baseline, rows = import_module("hand_codes"), []
    for name, (topics, labels, cluster) in CORPORA.items():
        corpus = tb.count_texts(data / "data" / "texts" / f"{name}.csv.gz", text_column="text")
        options = {"alpha": "learn", "eta": "learn", "chains": 1, "burn_in": 170, "workers": 1}
        known = Known(
            tb.fit_gibbs(corpus, topics, draws=6, thin=5, **options).mean(), corpus.counts
        )
        for label in labels:
            for seed in range(3 if quick else TRIALS):
                rows += [{"label": label} | x for x in trial(known, label, cluster, seed, baseline)]
    table = pd.DataFrame(rows).groupby(["design", "label"])
    summary = dict.fromkeys(["cannot tell", "covers", "topic covers"], "mean")
    summary |= {"width": "median", "baseline's width": "median", "widest": "max"}
    return table.agg(summary).reset_index().to_dict("records")


def trial(known, label, cluster, seed, baseline):
    rng, table, shares = np.random.default_rng(seed), known.model.metadata, known.model.shares
    truth, size, slope = (table["label"] == label).to_numpy(float), len(table), baseline.slope
    coded, x = rng.permutation(size) < CODED, (rng.random(size) < expit(0.9 * truth)) * 1.0
    y, placebo = truth + 0.5 * rng.standard_normal(size), rng.integers(2, size=size)
    filled = baseline.completed(truth, coded, np.c_[np.ones(size), shares, shares**0.5], rng)
    designs = {  # the formula, its errors, the coefficient to cover, and the baseline's width
        "outcome": (
            "coded(code) ~ x",
            "hc1",
            slope(truth, x)[0],
            slope(filled, x)[1] / slope(truth[coded], x[coded])[1],
        ),
        "regressor": (
            "y ~ coded(code)",
            "hc1",
            slope(y, truth)[0],
            slope(y, filled, filled)[1] / slope(y[coded], truth[coded])[1],
        ),
    }
    if cluster:
        errors, within = (
            f"cluster({cluster})",
            truth - table.assign(t=truth).groupby(cluster)["t"].transform("mean").to_numpy(),
        )
        designs["trend, clustered"] = (
            "coded(code) ~ year",
            errors,
            slope(truth, table["year"].to_numpy())[0],
            np.nan,
        )
        designs["regressor, fixed effects"] = (
            f"y ~ coded(code) | {cluster}",
            errors,
            slope(y, within)[0],
            np.nan,
        )
    else:
        designs["placebo, chosen errors"] = ("coded(code) ~ placebo", None, 0, np.nan)
    table = table.assign(code=np.where(coded, truth, np.nan), x=x, y=y, placebo=placebo)
    model = tb.Factorization.trusted(
        shares, known.model.topics, replace(known.model.labels, metadata=table)
    )
    for design, (formula, errors, target, theirs) in designs.items():
        spec = AuditSpec([tb.Regression(formula, errors=errors)])
        (bound,) = bind_regressions(spec, replace(known, model=model), known.counts.sum(axis=1))
        row = {"design": design, "cannot tell": bool(bound.targets[0].untestable)}
        if not row["cannot tell"]:
            estimate, *parts = estimates(bound, shares, known.counts)[:, 0]
            margin, (usual, _, usual_margin, *_) = Z * np.hypot(*parts), at_model([bound], model)[0]
            row["covers"] = float(abs(estimate - target) <= margin)
            row["topic covers"] = float(abs(usual - target) <= usual_margin)
            if alone := bound.codes_alone(bound.targets[0]):
                row["width"] = row["widest"] = margin / (alone.span.upper - alone.span.estimate)
        yield row | {"baseline's width": theirs}
