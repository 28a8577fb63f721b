"""Peak memory of a fit to 150,000 documents over 100,000 terms, in a process of its own."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse

import topicbounds as tb
from benchmarks.anchors import errors
from benchmarks.harness import cpu_seconds
from topicbounds.core.arrays import normalize_rows

TOPICS, LENGTH = 50, 150


def run(data, quick):
    sizes = (3_000, 2_000) if quick else (150_000, 100_000)
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "counts.npz")
        truth = pool.submit(_simulate, path, *sizes).result()
        topics, row = pool.submit(_fit, path).result()
    return [{**row, **errors(topics, truth)}]


def _simulate(path, documents, terms):
    zipf = 1 / (np.arange(terms) + 50)
    topics = normalize_rows(zipf * np.random.default_rng(1).gamma(0.05, size=(TOPICS, terms)))
    sparse.save_npz(path, tb.simulate_corpus(topics, documents, LENGTH)[0].counts, compressed=False)
    return topics


def _fit(path):
    corpus = tb.Corpus(sparse.load_npz(path))
    seconds, fit = cpu_seconds(lambda: tb.fit_anchors(corpus, TOPICS))
    unit = 1 if sys.platform == "darwin" else 1024
    return fit.model.topics, {
        "documents": len(corpus.documents),
        "terms in use": np.count_nonzero(np.bincount(corpus.counts.indices)),
        "seconds": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
    }
