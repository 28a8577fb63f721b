"""Simulations on small models: how the error falls, and the size and power of the anchor check."""

import numpy as np

import topicbounds as tb
from benchmarks.anchors import errors
from topicbounds.arrays import normalize_rows

TOPICS, TERMS, LENGTH = 6, 300, 60
KINDS = ("pure", "dirichlet", "correlated", "pachinko")


def run(data, quick):
    return [*_errors(quick), *_rejections(quick)]


def separable_topics(rng, anchor_mass=0.02):
    """Topic k alone uses term k."""
    shared = (1 - anchor_mass) * rng.dirichlet(np.full(TERMS - TOPICS, 0.3), TOPICS)
    return np.hstack([anchor_mass * np.eye(TOPICS), shared])


def paired_topics(rng, lean):
    """Each term belongs to two topics, and gives the larger ``lean`` of its probability."""
    weights = np.zeros((TOPICS, TERMS))
    for term, size in enumerate(rng.gamma(2, size=TERMS)):
        weights[rng.choice(TOPICS, 2, replace=False), term] = size * lean, size * (1 - lean)
    return normalize_rows(weights)


def blended_topics(rng):
    """No term is near an anchor, yet the words still fill a simplex."""
    topics = separable_topics(rng)
    return 0.6 * topics + 0.4 * topics.mean(axis=0)


def _errors(quick):
    for kind in KINDS:
        for documents in (1_000,) if quick else (1_000, 4_000, 16_000, 64_000):
            row = {"case": kind, "documents": documents}
            for method in ("low-rank", "gram"):
                row[method] = np.mean([_error(kind, documents, method, s) for s in (11, 12, 13)])
            yield row


def _error(kind, documents, method, seed):
    topics = separable_topics(np.random.default_rng([seed, 1]))
    corpus, _ = tb.simulate_corpus(topics, documents, LENGTH, shares=kind, alpha=0.3, seed=seed)
    return errors(tb.fit_anchors(corpus, TOPICS, method=method).model.topics, topics)["mean L1"]


def _rejections(quick):
    cases = [(f"anchors, {kind}", separable_topics, kind, 1_000, TOPICS) for kind in KINDS]
    cases += [
        ("anchors, dirichlet", separable_topics, "dirichlet", 250, TOPICS),
        ("anchors, one topic too few", separable_topics, "dirichlet", 1_000, TOPICS - 1),
        ("blended", blended_topics, "dirichlet", 1_000, TOPICS),
    ]
    cases += [
        (f"pairs, {lean}", lambda rng, lean=lean: paired_topics(rng, lean), "dirichlet", n, TOPICS)
        for lean, n in ((0.9, 1_000), (0.8, 1_000), (0.7, 250), (0.7, 1_000))
    ]
    seeds = range(1_000, 1_002 if quick else 1_060)
    for name, *case in cases:
        rejected = np.mean([_p_value(*case, seed) <= 0.05 for seed in seeds])
        yield {"case": name, "documents": case[2], "corpora": len(seeds), "rejected": rejected}


def _p_value(make_topics, kind, documents, fitted, seed):
    topics = make_topics(np.random.default_rng([seed, 1]))
    corpus, _ = tb.simulate_corpus(topics, documents, LENGTH, shares=kind, alpha=0.3, seed=seed)
    fit = tb.fit_anchors(corpus, fitted, seed=seed)
    return tb.check_anchors(fit, corpus, replicates=19, seed=seed, workers=1).p_value
