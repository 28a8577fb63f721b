"""Outer ranges: their width beside the searched range, and what they cost, on one thread."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.harness import FOMC_FORMULA, cpu_seconds
from topicbounds.identified_set.certificates.certify import certify
from topicbounds.identified_set.certificates.checking import check
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.binding import bind


def run(data, quick):
    rows = [fomc(data, name) for name in (["k3"] if quick else ["k3", "k10", "k40"])]
    if quick:
        return rows
    for count in 20, 50:
        posterior = blogs(data, count)
        rows.append(compare(f"poliblog5k, K = {count}, a draw", posterior.draw(0)))
        rows.append(compare(f"poliblog5k, K = {count}, the mean", posterior.mean(), every=5))
    return [*rows, many_topics(200)]


def blogs(data, count):
    folder = data / "data" / "poliblog5k"
    corpus = tb.read_counts(
        folder / "poliblog5k.ldac.gz",
        vocabulary=folder / "vocab.txt.gz",
        metadata=pd.read_csv(folder / "meta.csv.gz"),
    )
    return tb.fit_variational(corpus, count, alpha=1.0, eta=0.1, draws=1, workers=1)


def fomc(data, name):
    path = data / "cases" / f"fomc1_{name}.npz"
    model = tb.read_model(path, metadata=data / "data/fomc/covariates.csv")
    return compare(f"FOMC1, K = {len(model.topics)}", model, FOMC_FORMULA.format(1))


def compare(case, model, formula="shares ~ rating", every=1):
    """The coefficient in focus, for each topic or for one in ``every``."""
    measures = tuple(each for each in bind(formula, model) if each.signed)[::every]
    job = Job(model, tb.Direct(), Problem(measures, goals_of(measures)), 0)
    searching, tally = cpu_seconds(partial(job.searched, 0))
    enclosing, region = cpu_seconds(partial(enclose_fit, model))
    row = {"case": case, "rows": len(measures), "searching": searching, "enclosing": enclosing}
    focus = np.concatenate([np.arange(len(each.items)) == 0 for each in measures])
    for effort, name in [("fit", "default"), ("everywhere", "tightened")][: 1 + bool(region)]:
        seconds, certificate = cpu_seconds(partial(certify, model, measures, tally.ends, effort))
        assert not list(check(certificate, model.shares, model.topics, measures))
        ends = certificate.ends[:, focus]
        ratios = pd.Series(np.ptp(ends, axis=0) / np.ptp(tally.ends[:, focus], axis=0))
        row |= {f"{name}: {x}": ratios.agg(x) for x in ("count", "median", "max")}
        row |= {f"{name}: seconds": seconds, "signs proved": (ends.prod(axis=0) > 0).sum()}
    return row


def many_topics(count, documents=5000, terms=5000):
    """A simulated draw: the time to enclose it, and the peak memory over that of its factors."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(count, 0.5), documents)
    metadata = pd.DataFrame({"x": rng.normal(size=documents)})
    topics = rng.dirichlet(np.full(terms, 0.01), count)
    topics[:, :count] = 0.02 * np.eye(count) + 1e-6  # a word that is 99% pure, as in real fits
    model = tb.Factorization(shares, topics / topics.sum(axis=1)[:, None], metadata=metadata)
    measure = bind("herfindahl ~ x", model)[0]
    tracemalloc.start()
    enclosing, region = cpu_seconds(partial(enclose_fit, model))
    outer = outer_range(measure, region, [0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "case": f"simulated, K = {count}",
        "enclosing": enclosing,
        "default: count": np.isfinite(outer.lower).sum(),
        "memory": peak / (model.shares.nbytes + model.topics.nbytes),
    }
