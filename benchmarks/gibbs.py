"""Tokens sampled a second by one Gibbs chain, against tomotopy, at K = 40."""

from functools import partial

import numpy as np
import tomotopy

import topicbounds as tb
from benchmarks.harness import cpu_seconds

TOPICS, ALPHA, ETA = 40, 1.25, 0.025


def run(data, quick):
    fomc = tb.read_counts(data / "data/fomc/fomc1_counts.csv")
    if quick:
        return [race("FOMC1", fomc, 3)]
    kos = tb.read_counts(
        data / "data/kos/docword.kos.txt.gz", vocabulary=data / "data/kos/vocab.kos.txt.gz"
    )
    return [race("FOMC1", fomc, 100), race("KOS", kos, 100)]


def race(name, corpus, sweeps):
    """Both start from random topics, and the times include that start."""
    sample = partial(tb.fit_gibbs, corpus, TOPICS, alpha=ALPHA, eta=ETA, draws=1, burn_in=0)
    sample(thin=1)  # compiles
    seconds, _ = cpu_seconds(partial(sample, thin=sweeps, workers=1))
    peer_seconds, _ = cpu_seconds(partial(peer_model(corpus).train, sweeps, workers=1))
    millions = corpus.lengths.sum() * sweeps / 1e6
    return {
        "corpus": name,
        "million tokens/s": millions / seconds,
        "tomotopy": millions / peer_seconds,
        "ratio": peer_seconds / seconds,
    }


def peer_model(corpus):
    model = tomotopy.LDAModel(k=TOPICS, alpha=ALPHA, eta=ETA, seed=0)
    model.optim_interval = 0  # keeps alpha fixed
    words = np.repeat(np.array(corpus.terms)[corpus.counts.indices], corpus.counts.data)
    for document in np.split(words, np.cumsum(corpus.lengths)[:-1]):
        model.add_doc(document.tolist())
    return model
