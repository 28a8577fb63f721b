"""Matrix-product operations a second in restarts and fits, as a share of one core's best rate.

The times are whole calls on FOMC1 at K = 40. Only the operations in matrix products are counted.
The direct search is left out, since most of its work is on selected entries.
"""

from functools import partial

import numpy as np

import topicbounds as tb
from benchmarks.harness import cpu_seconds
from topicbounds.identified_set.search.problem import Problem


def run(data, quick):
    fomc = data / "data/fomc"
    corpus = tb.read_counts(fomc / "fomc1_counts.csv")
    case = data / "cases" / ("fomc1_k3.npz" if quick else "fomc1_k40.npz")
    model = tb.read_model(case, metadata=fomc / "covariates.csv")
    square = np.ones((1024, 1024), np.float32)
    works = {
        "float32 product of order 1,024": (partial(np.dot, square, square), 2 * len(square) ** 3),
        "restarts": restarts(model),
        "variational Bayes": variational(corpus, len(model.topics)),
    }
    rates = {
        name: operations / cpu_seconds(work, 1 if quick else 7)[0] / 1e9
        for name, (work, operations) in works.items()
    }
    best = next(iter(rates.values()))
    return [{"job": name, "GFLOP/s": rate, "share": rate / best} for name, rate in rates.items()]


def restarts(model):
    def work():
        return list(tb.Restarts(restarts=3).explore(model, Problem((), ()), rng()))

    rng = partial(np.random.default_rng, 0)
    iterations = sum(each.diagnostics["iterations"] for each in work())
    return work, iterations * 6 * len(model.shares) * model.topics.size


def variational(corpus, topics):
    work = partial(tb.fit_variational, corpus, topics, alpha=1.25, eta=0.025, fits=1, workers=1)
    return work, work().diagnostics["iterations"] * 6 * np.prod(corpus.counts.shape) * topics
