"""Simulations on small models: how the error falls, and the size and power of the anchor check."""

from functools import partial

import numpy as np

import topicbounds as tb
from benchmarks.anchors import errors
from topicbounds.core.arrays import normalize_rows

TOPICS, TERMS, LENGTH = 6, 300, 60
KINDS = ("pure", "dirichlet", "correlated", "pachinko")


def run(data, quick):
    return [*_errors(quick), *_rejections(quick)]


def separable_topics(rng, anchor_mass=0.02):
    """Topic k alone uses term k."""
    shared = (1 - anchor_mass) * rng.dirichlet(np.full(TERMS - TOPICS, 0.3), TOPICS)
    return np.hstack([anchor_mass * np.eye(TOPICS), shared])


def many_topics(rng):
    """Twenty topics over 2,000 terms, most of them rare, with an anchor each."""
    shared = normalize_rows(rng.gamma(0.1, size=(20, 1_980)) / np.arange(50, 2_030))
    return np.hstack([0.01 * np.eye(20), 0.99 * shared])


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
        for documents in (1_000,) if quick else (1_000, 5_000, 25_000):
            row = {"case": kind, "documents": documents}
            for method in ("low-rank", "gram"):
                row[method] = np.mean([_error(kind, documents, method, s) for s in (11, 12, 13)])
            yield row


def _error(kind, documents, method, seed):
    topics = separable_topics(np.random.default_rng([seed, 1]))
    corpus, _ = tb.simulate_corpus(topics, documents, LENGTH, shares=kind, alpha=0.3, seed=seed)
    return errors(tb.fit_anchors(corpus, TOPICS, method=method).model.topics, topics)["mean L1"]


def _rejections(quick):
    cases = {f"anchors, {kind}": {"kind": kind} for kind in KINDS}
    cases |= {
        "anchors, 250 documents": {"documents": 250},
        "anchors, alpha 1": {"alpha": 1},
        "anchors, 20 topics": {"make_topics": many_topics, "documents": 2_000},
        "anchors, one topic too few": {"missing": 1},
        "anchors, repeated words": {"repeats": 0.2},
        "blended": {"make_topics": blended_topics},
    }
    for lean, documents in ((0.9, 1_000), (0.8, 1_000), (0.7, 250), (0.7, 1_000)):
        pairs = {"make_topics": partial(paired_topics, lean=lean), "documents": documents}
        cases[f"pairs, {lean}, {documents} documents"] = pairs
    seeds = range(1_000, 1_001 if quick else 1_050)
    for name, case in cases.items():
        rejected = np.mean([_p_value(seed, **case) <= 0.05 for seed in seeds])
        yield {"case": name, "corpora": len(seeds), "rejected": rejected}


def _p_value(
    seed,
    make_topics=separable_topics,
    kind="dirichlet",
    documents=1_000,
    alpha=0.3,
    missing=0,
    repeats=0,
):
    rng = np.random.default_rng([seed, 1])
    topics = make_topics(rng)
    corpus, _ = tb.simulate_corpus(topics, documents, LENGTH, shares=kind, alpha=alpha, seed=seed)
    counts = corpus.counts.copy()
    counts.data += rng.binomial(counts.data, repeats).astype(counts.dtype)
    corpus = tb.Corpus(counts)
    fit = tb.fit_anchors(corpus, len(topics) - missing, seed=seed)
    return tb.check_anchors(fit, corpus, replicates=19, seed=seed, workers=1).p_value
