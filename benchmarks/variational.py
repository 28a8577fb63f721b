"""Variational Bayes against scikit-learn's batch LDA."""

from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.decomposition import LatentDirichletAllocation

import topicbounds as tb
from benchmarks.harness import cpu_seconds


def run(data, quick):
    fomc = tb.read_counts(data / "data/fomc/fomc1_counts.csv")
    rows = [race("FOMC1", fomc, 40, 1.25, 0.025, n) for n in ((2,) if quick else (10, 100))]
    if not quick:
        kos = tb.read_counts(
            data / "data/kos/docword.kos.txt.gz", vocabulary=data / "data/kos/vocab.kos.txt.gz"
        )
        rows.append(race("KOS", kos, 50, 1.0, 0.1, 10))
    return rows


def race(name, corpus, topics, alpha, eta, peer_iterations):
    """The time for one fit to pass the peer's bound, and the time for it to converge."""
    peer = LatentDirichletAllocation(
        topics,
        doc_topic_prior=alpha,
        topic_word_prior=eta,
        max_iter=peer_iterations,
        random_state=0,
    )
    with config_context(skip_parameter_validation=True):  # it refuses an alpha above 1
        fitting, _ = cpu_seconds(partial(peer.fit, corpus.counts))
    scoring, target = cpu_seconds(partial(peer.score, corpus.counts))
    peer_seconds = fitting - scoring  # its fit ends by scoring itself
    fit = partial(tb.fit_variational, corpus, topics, alpha=alpha, eta=eta, fits=1, workers=1)
    fit(max_iterations=2)  # compiles
    for limit in (10, 20, 40, 80, 160, 320, 5000):
        seconds, posterior = cpu_seconds(partial(fit, max_iterations=limit), repeats=3)
        (made,) = posterior.fits
        bound = sklearn_bound(
            corpus.counts, made.share_parameters, made.topic_parameters, alpha, eta
        )
        if bound >= target:
            break
    return {
        **converge(f"{name}, K = {topics}, {peer_iterations} peer iterations", fit, corpus),
        "peer bound": target / corpus.lengths.sum(),
        "peer s": peer_seconds,
        "times sooner": peer_seconds / seconds if bound >= target else np.nan,
    }


def converge(case, fit, corpus):
    seconds, posterior = cpu_seconds(fit)
    return {
        "case": case,
        "converged s": seconds,
        "iterations": posterior.diagnostics["iterations"],
        "last change": posterior.diagnostics["relative_change"],
        "bound a token": posterior.diagnostics["best_bound"] / corpus.lengths.sum(),
    }


def sklearn_bound(counts, shares, topics, alpha, eta):
    """scikit-learn's own formula for the bound, at the given Dirichlet parameters."""
    model = LatentDirichletAllocation(len(topics))
    model.components_, model.doc_topic_prior_, model.topic_word_prior_ = topics, alpha, eta
    return model._approx_bound(counts, shares, sub_sampling=False)
