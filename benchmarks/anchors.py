"""Anchor-Bayes against MALLET, tomotopy and anchortopics, on text whose topics are known.

The true topics are MALLET's default fit of KOS, and shares come from that fit's prior, so both
Gibbs samplers run with the true alpha. Set TOPICBOUNDS_PEER_CACHE to a folder to keep the peers'
fits and times, which take about an hour.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import topicbounds as tb
from benchmarks.harness import cpu_seconds
from topicbounds.core.arrays import normalize_rows

TOPICS, LENGTH, ALPHA, ETA = 50, 70, 0.1, 0.01
SEEDS = (1, 2, 3)
PLATEAUS = (0.05, 0.01)  # nats a token below the best of the run


def run(data, quick):
    iterations = 20 if quick else 1000
    truth = peer(mallet, read_kos(data).counts, TOPICS, 0, iterations)["topics"]
    rows = []
    for documents in (1_000,) if quick else (5_000, 30_000):
        runs = pd.DataFrame(
            row
            for seed in (SEEDS[:1] if quick else SEEDS)
            for row in _compare(truth, documents, seed, iterations)
        )
        means = runs.groupby("method", sort=False).mean()
        means["times ours"] = means["seconds"] / means["seconds"].iloc[0]
        rows += [{"documents": documents, **row} for row in means.reset_index().to_dict("records")]
    return rows


def _compare(truth, documents, seed, iterations):
    corpus, _ = tb.simulate_corpus(truth, documents, LENGTH, alpha=ALPHA, seed=seed)
    for method, repeats in (("low-rank", 3), ("gram", 1)):
        seconds, fit = cpu_seconds(
            lambda method=method: tb.fit_anchors(corpus, TOPICS, method=method, seed=seed), repeats
        )
        yield {"method": f"ours, {method}", "seconds": seconds, **errors(fit.model.topics, truth)}
    fits = {
        "MALLET": peer(mallet, corpus.counts, TOPICS, seed, iterations),
        "tomotopy": peer(tomotopy, corpus.counts, TOPICS, seed, iterations),
        "anchortopics": peer(anchortopics, corpus.counts, TOPICS, seed),
    }
    for name, fit in fits.items():
        yield {"method": name, "seconds": float(fit["seconds"]), **errors(fit["topics"], truth)}
    trace = fits["MALLET"]["trace"]
    for gap in PLATEAUS:
        step, _, seconds = trace[np.argmax(trace[:, 1] >= trace[:, 1].max() - gap)]
        yield {"method": f"MALLET to within {gap}", "seconds": seconds, "iterations": step}


def errors(estimate, truth):
    """L1 distances between topics, matched one to one so that their sum is least."""
    distances = cdist(estimate, truth, "cityblock")
    matched = distances[linear_sum_assignment(distances)]
    return {"mean L1": matched.mean(), "median L1": np.median(matched)}


def read_kos(data):
    folder = data / "data" / "kos"
    return tb.read_counts(folder / "docword.kos.txt.gz", vocabulary=folder / "vocab.kos.txt.gz")


def peer(fit, counts, *options):
    """Call ``fit(counts, *options)``, or read its arrays from the cache."""
    folder = os.environ.get("TOPICBOUNDS_PEER_CACHE")
    if folder is None:
        return fit(counts, *options)
    content = np.concatenate([counts.shape, counts.indptr, counts.indices, counts.data])
    digest = hashlib.sha256(content.astype(np.int64).tobytes()).hexdigest()[:16]
    path = Path(folder, "-".join([fit.__name__, *map(str, options), digest]) + ".npz")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **fit(counts, *options))
    with np.load(path) as saved:
        return dict(saved)


def mallet(counts, topics, seed, iterations, optimize_interval=0):
    """Its time is the sampling thread's alone: no start-up, files, compiler or collector."""
    program = shutil.which(os.environ.get("MALLET", "mallet"))
    if program is None:
        raise SystemExit(
            "This benchmark needs `mallet` on PATH or in $MALLET (conda-forge has it)."
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts").write_text(
            "".join(f"{row} x {' '.join(words)}\n" for row, words in enumerate(_texts(counts)))
        )
        load = r"import-file --input texts --output corpus --keep-sequence --token-regex \S+"
        subprocess.run([program, *load.split()], cwd=folder, check=True, capture_output=True)
        train = (
            f"train-topics --input corpus --num-topics {topics} --num-iterations {iterations} "
            f"--random-seed {seed + 1} --optimize-interval {optimize_interval} --num-threads 1 "
            "--show-topics-interval 0 --topic-word-weights-file weights"
        )
        trace = _trace([program, *train.split()], folder)
        topic, term, weight = np.loadtxt(Path(folder, "weights"), unpack=True)
    weights = np.full((topics, counts.shape[1]), weight.min())
    weights[topic.astype(int), term.astype(int)] = weight
    return {"topics": normalize_rows(weights), "seconds": trace[-1, 2], "trace": trace}


def _trace(command, folder):
    """Run MALLET, noting the iteration, log-likelihood and CPU seconds at each log line."""
    trace = []
    with psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as script:
        for line in script.stderr:
            if line.startswith("total tokens"):
                (java,) = script.children()
                start = _busiest_thread(java)
            elif logged := re.match(r"<(\d+)> LL/token: (\S+)", line):
                trace.append((int(logged[1]), float(logged[2]), _busiest_thread(java) - start))
    if script.returncode:
        raise subprocess.CalledProcessError(script.returncode, command)
    return np.array(trace)


def _busiest_thread(process):
    return max(thread.user_time + thread.system_time for thread in process.threads())


def tomotopy(counts, topics, seed, iterations):
    from tomotopy import LDAModel

    model = LDAModel(k=topics, alpha=ALPHA, eta=ETA, seed=seed)
    model.optim_interval = 0
    for words in _texts(counts):
        model.add_doc(words)
    seconds, _ = cpu_seconds(lambda: model.train(iterations, workers=1))
    weights = np.full((topics, counts.shape[1]), ETA)
    weights[:, [int(term) for term in model.used_vocabs]] = [
        model.get_topic_word_dist(topic, normalize=False) for topic in range(topics)
    ]
    return {"topics": normalize_rows(weights), "seconds": seconds}


def anchortopics(counts, topics, seed):
    from anchortopics import OTFR

    used = np.unique(counts.indices)
    seconds, model = cpu_seconds(lambda: OTFR(topics, random_state=seed).fit(counts[:, used]))
    weights = np.zeros((topics, counts.shape[1]))
    weights[:, used] = model.components_
    return {"topics": normalize_rows(weights), "seconds": seconds}


def _texts(counts):
    """Each document as a list of words, a word being its column number."""
    for start, stop in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        yield counts.indices[start:stop].repeat(counts.data[start:stop]).astype(str).tolist()
