"""Published fits without counts, on a known truth, beside ValidMLInference where it is installed.

Five topics overlap, a group x has more of the first, and y is twice its share plus noise. Each
library fits each corpus with its default priors, and "true topics" scores under a prior of 0.5.
Estimates are given over the truth, so 1 is right.
"Weighted" is the additive correction of Battaglia and others with our weighted left inverse.
"""

from importlib.util import find_spec

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.coverage import scikit_learn, tomotopy
from topicbounds.fit.em import word_scores
from topicbounds.fit.ensemble import mean_shares
from topicbounds.fit.matching import match_topics

TRIALS, DOCUMENTS, TOPICS, TERMS = 10, 2000, 5, 300
LENGTHS = (5, 10, 25, 100)
PRIORS = np.array([[0.3, 0.3, 0.3, 0.3, 0.3], [0.6, 0.225, 0.225, 0.225, 0.225]])  # by x
TRUTH = np.array([0.2, 2.0])  # of share ~ x, and of y ~ share


PUBLISHERS = {
    "true topics": lambda counts, truth, _: (
        mean_shares(tb.Corpus(counts).counts, truth, np.full(TOPICS, 0.5)),
        truth,
    ),
    "tomotopy": lambda counts, _, seed: tomotopy(counts, TOPICS, seed, 300),
    "scikit-learn": lambda counts, _, seed: scikit_learn(counts, TOPICS, seed),
}


def run(data, quick):
    rows = [
        {"fit": name, "words": words} | trial(publisher, words, seed)
        for name, publisher in PUBLISHERS.items()
        for words in (LENGTHS[1:2] if quick else LENGTHS)
        for seed in range(1 if quick else TRIALS)
    ]
    table = pd.DataFrame(rows).groupby(["fit", "words"], sort=False).mean()
    return [*table.reset_index().to_dict("records"), bill_titles(data)]


def bill_titles(data):
    """The topic nearest to the label Health, over the correction from the counts."""
    corpus = tb.count_texts(data / "data" / "texts" / "bill_titles.csv.gz", text_column="text")
    shares, topics = scikit_learn(corpus.counts, 20, 0)
    table = pd.DataFrame({"health": corpus.metadata["label"].to_numpy() == "Health"}) * 1
    model = tb.Factorization(shares, topics, metadata=table.assign(n=corpus.counts.sum(axis=1)))
    share = f"share({np.corrcoef(table['health'], shares.T)[0, 1:].argmax()})"
    formulas, row = [f"{share} ~ health", f"health ~ {share}"], {"fit": "bill titles"}
    options = {"exact": False, "errors": "hc1", "workers": 1}
    ours = tb.audit(model, formulas, lengths="n", **options).findings
    counted = tb.Corpus(corpus.counts, metadata=table)
    theirs = tb.audit(counted, formulas, model=model, refits=0, **options).findings
    for side, own, other in zip(("outcome", "regressor"), ours, theirs, strict=True):
        for step in ("usual", "corrected"):
            row[f"{side}: {step}"] = own.steps[step].estimate / other.corrected.estimate
    return row


def trial(publisher, words, seed):
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.full(TERMS, 0.1), TOPICS)
    x, lengths = rng.integers(2, size=DOCUMENTS), 2 + rng.poisson(words - 2, DOCUMENTS)
    true_shares = (draws := rng.gamma(PRIORS[x])) / draws.sum(axis=1, keepdims=True)
    y = 2 * true_shares[:, 0] + 0.5 * rng.standard_normal(DOCUMENTS)
    counts = rng.multinomial(lengths, true_shares @ truth)
    counts, truth = counts[:, used := counts.any(axis=0)], truth[:, used]
    shares, topics = publisher(counts, truth, seed)
    first = int(match_topics(truth, topics, counts.sum(axis=0)).table[0].argmax())
    model = tb.Factorization(shares, topics, metadata=pd.DataFrame({"x": x, "y": y, "n": lengths}))
    formulas = [f"share({first}) ~ x", f"y ~ share({first})"]
    steps = tb.audit(model, formulas, lengths="n", exact=False, workers=1).tidy()
    usual, ours = (steps[steps["step"] == step] for step in ("usual", "corrected"))
    row = {}
    for at, side in enumerate(("outcome", "regressor")):
        own = ours.iloc[at]
        row |= {
            f"{side}: usual": usual["estimate"].iloc[at] / TRUTH[at],
            f"{side}: corrected": own["estimate"] / TRUTH[at],
            f"{side}: covers": float(own["lower"] <= TRUTH[at] <= own["upper"]),
            f"{side}: none": float(np.isnan(own["estimate"])),
        }
    return row | additive(y, model.shares, model.topics, lengths, first)


def additive(y, shares, topics, lengths, first):
    share, totals = shares[:, first], shares.mean(axis=0) @ topics
    noise = totals @ word_scores(topics, 1e6 * totals)[:, first] ** 2 - np.mean(share**2)
    slope = np.polyfit(share, y, 1)[0] * (1 + np.mean(1 / lengths) * noise / share.var())
    found = {"weighted": slope / TRUTH[1]}
    if find_spec("ValidMLInference"):
        from ValidMLInference import ols_bca_topic

        options = {"Q": np.empty((len(y), 0)), "S": np.eye(len(topics))[[first]], "B": topics}
        fit = ols_bca_topic(Y=y, W=shares, k=np.mean(1 / lengths) * len(y) ** 0.5, **options)
        found["ValidMLInference"] = float(fit.coef[fit.names.index("topic_1")]) / TRUTH[1]
    return found
