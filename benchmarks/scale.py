"""From counts on disk to a coefficient's range at one fit, with many documents and terms.

The counts are drawn from LDA with K = 50, alpha = 1, eta = 0.1 and 150 tokens a document. The
times are by the clock, on two workers, so they need an otherwise idle machine.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import topicbounds as tb
from benchmarks.anchors import errors
from benchmarks.direct import baseline_range
from benchmarks.harness import command, cpu_seconds

FORMULA = "herfindahl ~ treated"


def run(data, quick):
    documents, terms, topics = (2_000, 500, 5) if quick else (200_000, 20_000, 50)
    sizes = [(documents // 10, terms // 10), (documents // 10, terms), (documents, terms)]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch) / str(number) for number in range(len(sizes) + 1)]
        measure(folders.pop(), 200, 500, topics)  # compiles
        rows = [measure(folder, *size, topics) for folder, size in zip(folders, sizes, strict=True)]
        rows[1] |= against_baseline(data, folders[1])
    return rows


def measure(folder, documents, terms, topics):
    folder.mkdir()
    words = np.random.default_rng(0).dirichlet(np.full(terms, 0.1), topics)
    corpus, _ = tb.simulate_corpus(words, documents, 150, alpha=1.0)
    sparse.save_npz(folder / "counts.npz", corpus.counts)
    pd.DataFrame({"treated": np.arange(documents) % 2}).to_csv(folder / "meta.csv", index=False)
    spent = command(
        *("run", folder / "counts.npz", "--metadata", folder / "meta.csv", "--regress", FORMULA),
        *("--topics", topics, "--alpha", 1, "--eta", 0.1, "--fits", 1, "--draws", 1),
        *("--workers", 2, "--out", folder / "run"),
    )
    fit = json.loads((folder / "run/run.json").read_text())["result"]["diagnostics"]
    with np.load(folder / "run/draws/000000.npz") as draw:
        error = errors(draw["topics"], words)["mean L1"]
    return {
        "documents": documents,
        "terms": terms,
        **spent,
        "iterations": int(fit["iterations"]),
        "last change": fit["relative_change"],
        "converged": not fit["unconverged_fits"],
        "topics' L1 error": error,
    }


def against_baseline(data, folder):
    """Both searches on one thread, at the draw that the run searched."""
    metadata = pd.read_csv(folder / "meta.csv")
    with np.load(folder / "run/draws/000000.npz") as draw:
        model = tb.Factorization(draw["shares"], draw["topics"], metadata=metadata)
    seconds, result = cpu_seconds(lambda: tb.bounds(model, FORMULA, workers=1))
    centred = metadata["treated"].to_numpy() - metadata["treated"].mean()
    peer_seconds, peer = cpu_seconds(
        lambda: baseline_range(data, model, centred / (centred @ centred))
    )
    row = result.tidy().iloc[0]
    return {
        "of the baseline's width": (row["upper"] - row["lower"]) / (peer[1] - peer[0]),
        "search seconds": seconds,
        "times as fast": peer_seconds / seconds,
    }
