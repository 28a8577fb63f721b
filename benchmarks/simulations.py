"""The theory of Ke, Montiel Olea and Nesbit, tried on models whose truth is known.

The statistic throughout is the documents' mean Herfindahl index. No data are read.
"""

from itertools import product

import numpy as np
import pandas as pd

import topicbounds as tb

DOCUMENTS, TERMS = 30, 30
PRIORS = {"alpha": 1.0, "eta": 0.5}
# The Dirichlet parameters of the true shares and topics. The prior does not favour the second.
TRUTHS = {"from the prior": (1.0, 0.5), "evenly mixed": (4.0, 2.0)}
STATISTIC = tb.GroupMeans(tb.Herfindahl())
THOROUGH = tb.Direct(starts=20)  # at five topics the upper end has local maxima


def run(data, quick):
    sizes = (2,) if quick else (2, 5)
    lengths = (100, 10_000) if quick else (100, 10_000, 1_000_000)
    rows = []
    for topics in sizes:
        rows += long_rows("theorem 1", topics, "", [second_factorization(topics)])
    for topics, words, documents in product(sizes, (False, True), (False, True)):
        case = f"anchor words {words}, anchor documents {documents}"
        rows += long_rows("proposition 1", topics, case, [anchored_range(topics, words, documents)])
    for topics, length in product(sizes, lengths):
        trials = [distances(topics, length, seed) for seed in range(2 if quick else 4)]
        rows += long_rows("theorem 3", topics, f"{length:,} words", trials)
    return rows


def long_rows(study, topics, case, trials):
    """A row for each figure: its mean over the trials, and the Monte Carlo error of that."""
    shared = {"study": study, "K": topics, "case": case, "trials": len(trials)}
    return [
        shared | {"figure": name, "value": column.mean(), "error": standard_error(column)}
        for name, column in pd.DataFrame(trials).items()
    ]


def standard_error(column):
    if column.dtype != bool:
        return column.sem()
    # Agresti and Coull's two extra successes and failures: a share of 0 or 1 is still uncertain.
    share = (column.sum() + 2) / (len(column) + 4)
    return np.sqrt(share * (1 - share) / (len(column) + 4))


def draw_truth(topics, seed=0, kind="evenly mixed"):
    rng, (alpha, eta) = np.random.default_rng([topics, seed]), TRUTHS[kind]
    shares = rng.dirichlet(np.full(topics, alpha), DOCUMENTS)
    return tb.Factorization(shares, rng.dirichlet(np.full(TERMS, eta), topics))


def draw_corpus(truth, length, seed):
    return tb.Corpus(np.random.default_rng(seed).multinomial(length, truth.shares @ truth.topics))


def value(model):
    return float(np.mean(np.sum(model.shares**2, axis=1)))


def ends(result):
    return result.tidy().loc[0, ["lower", "upper"]].to_numpy(dtype=float)


def search(source, method=THOROUGH, **options):
    return tb.bounds(source, STATISTIC, search=method, workers=1, **options)


def pulled_together(model):
    """Move topic 0 towards topic 1, nine tenths of the way to a zero share, keeping the product."""
    shares, topics = model.shares.copy(), model.topics.copy()
    step = 0.9 * np.min(shares[:, 1] / (shares[:, 0] + shares[:, 1]))
    topics[0] += step * (topics[1] - topics[0])
    shares[:, 0] /= 1 - step
    shares[:, 1] -= step * shares[:, 0]
    return tb.Factorization(shares, topics)


def second_factorization(topics):
    first = draw_truth(topics)
    second = pulled_together(first)
    difference = first.shares @ first.topics - second.shares @ second.topics
    lower, upper = ends(search(first))
    return {
        "largest difference of the products": np.abs(difference).max(),
        "distance to the nearest old topic": np.abs(first.topics - second.topics[0]).sum(1).min(),
        "first": value(first),
        "second": value(second),
        "lower": lower,
        "upper": upper,
    }


def anchored_range(topics, anchor_words, anchor_documents):
    truth = draw_truth(topics)
    shares, words = truth.shares.copy(), truth.topics.copy()
    if anchor_words:
        words[:, :topics] *= np.eye(topics)
    if anchor_documents:
        shares[:topics] = np.eye(topics)
    model = tb.Factorization(shares, words / words.sum(axis=1, keepdims=True))
    lower, upper = ends(search(model))
    return {"below the truth": value(model) - lower, "above the truth": upper - value(model)}


def distances(topics, length, seed):
    """Hausdorff distances between the ranges from one corpus, and to the range at its truth."""
    truth = draw_truth(topics)
    corpus = draw_corpus(truth, length, seed)
    posterior = tb.fit_variational(
        corpus, topics, **PRIORS, draws=4, fits=2, tolerance=1e-10, seed=seed, workers=1
    )
    restarts = tb.sample_bounds(
        corpus, STATISTIC, topics=topics, search=tb.Restarts(restarts=10), seed=seed, workers=1
    )
    name, item = restarts.tidy().loc[0, ["statistic", "item"]]
    best = restarts.witness(name, item, "lower", int(restarts.attempts()["loglik"].idxmax()))
    by_truth, by_posterior, by_sample = (ends(search(each)) for each in (truth, posterior, best))
    gaps = {
        "posterior to sample": by_posterior - by_sample,
        "posterior to truth": by_posterior - by_truth,
        "sample to truth": by_sample - by_truth,
        "restarts alone to truth": ends(restarts) - by_truth,
    }
    found = {name: np.abs(gap).max() for name, gap in gaps.items()}
    return found | {"fit warned": bool(posterior.warnings)}
