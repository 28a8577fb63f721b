"""Estimates from 300 of the public labels of three corpora, beside those from all the labels.

Each corpus is fitted once, and the coded documents are drawn afresh in each trial. The regressor
depends on the label, and the outcome is the label plus noise. In "placebo" the regressor is
unrelated to the label, so the true coefficient is zero. Widths are over that of least squares on
the coded documents with HC1 errors. The baseline predicts from the shares alone, in five folds.
"""

from dataclasses import replace
from runpy import run_path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import topicbounds as tb
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.prediction_powered import estimates
from topicbounds.statistics.regression.groupings import Known
from topicbounds.workflows.answering import at_model

TRIALS, CODED, Z = 200, 300, ndtri(0.975)
CORPORA = {
    "bill_titles": (20, ["Health", "Foreign Trade"], None),
    "uk_manifesto_passages": (15, ["Economic"], "manifesto"),
    "sotu_passages": (15, ["Macroeconomics"], "speech"),
}


def run(data, quick):
    with patch("sys.path", [str(data / "reference"), *__import__("sys").path]):
        baseline = run_path(str(data / "reference" / "hand_codes.py"))
    rows = []
    for name, (topics, labels, cluster) in CORPORA.items():
        corpus = tb.count_texts(data / "data" / "texts" / f"{name}.csv.gz", text_column="text")
        options = {"topics": topics, "refits": 3, "nearby": (), "exact": False, "workers": 1}
        model = tb.audit(corpus, f"share(0) ~ {'year' if cluster else 'senate'}", **options).model
        known = Known(
            tb.Factorization.trusted(model.shares, model.topics, corpus.labels), corpus.counts
        )
        for label in labels:
            for seed in range(5 if quick else TRIALS):
                rows += [{"label": label} | x for x in trial(known, label, cluster, seed, baseline)]
    table = pd.DataFrame(rows).groupby(["design", "label"], sort=False)
    means = table[["cannot tell", "covers", "topic covers"]].mean()
    widths = table[["width", "baseline's width"]].median()
    return means.join(widths).join(table["of ours alone"].max()).reset_index().to_dict("records")


def trial(known, label, cluster, seed, baseline):
    rng, table, shares = np.random.default_rng(seed), known.model.metadata, known.model.shares
    truth, size = (table["label"] == label).to_numpy(float), len(table)
    coded = rng.permutation(size) < CODED
    table = table.assign(
        code=np.where(coded, truth, np.nan),
        x=(rng.random(size) < expit(0.9 * truth)) * 1.0,
        y=truth + 0.5 * rng.standard_normal(size),
        placebo=rng.integers(2, size=size) * 1.0,
        truth=truth,
    )
    filled = baseline["completed"](truth, coded, np.c_[np.ones(size), shares, shares**0.5], rng)
    slope, x, y = baseline["slope"], table["x"].to_numpy(), table["y"].to_numpy()
    designs = {
        "outcome": ("coded(code) ~ x", slope(truth[coded], x[coded]), slope(filled, x)),
        "regressor": ("y ~ coded(code)", slope(y[coded], truth[coded]), slope(y, filled, filled)),
        "placebo": ("coded(code) ~ placebo", slope(truth[coded], table["placebo"][coded]), None),
    }
    if cluster:
        designs["outcome, by group"] = (f"coded(code) ~ x | {cluster}", None, None)
        designs["regressor, by group"] = (f"y ~ coded(code) + x | {cluster}", None, None)
    labels = replace(known.model.labels, metadata=table)
    model = tb.Factorization.trusted(shares, known.model.topics, labels)
    own = replace(known, model=model)
    for design, (formula, plain, theirs) in designs.items():
        errors = f"cluster({cluster})" if "|" in formula else None
        regression = tb.Regression(formula, errors=errors)
        (bound,) = bind_regressions(AuditSpec([regression]), own, known.counts.sum(axis=1))
        whole = replace(regression, formula=formula.replace("(code)", "(truth)"))
        target = 0 if design == "placebo" else whole(model).iloc[0]
        row = {"design": design, "cannot tell": bool(bound.targets[0].untestable)}
        if not row["cannot tell"]:
            estimate, *parts = estimates(bound, shares, known.counts)[:, 0]
            error, (usual, _, margin, *_) = np.hypot(*parts), at_model([bound], model)[0]
            row |= {"covers": float(abs(estimate - target) <= Z * error)}
            row |= {"topic covers": float(abs(usual - target) <= margin)}
            if alone := bound.codes_alone(bound.targets[0]):
                row["of ours alone"] = Z * error / (alone.span.upper - alone.span.estimate)
            row["width"] = error / plain[1] if plain else row.get("of ours alone")
        yield row | {"baseline's width": theirs[1] / plain[1] if theirs else np.nan}
