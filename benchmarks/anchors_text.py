"""Held-out perplexity and coherence on real text, against MALLET with learnt priors.

Both are fitted to nine documents in ten. Each held-out document's shares come from half of its
words, by the same routine and prior for both, and the other half is scored.
"""

import topicbounds as tb
from benchmarks.anchors import mallet, peer, read_kos
from benchmarks.harness import cpu_seconds
from topicbounds.fit.evaluation import coherence, completion_perplexity, hold_out

OPTIMIZE_INTERVAL = 10


def run(data, quick):
    folder = data / "data" / "poliblog5k"
    poliblog = tb.read_counts(folder / "poliblog5k.ldac.gz", vocabulary=folder / "vocab.txt.gz")
    iterations = 20 if quick else 1000
    return [
        *_compare("KOS", read_kos(data), 50, iterations),
        *_compare("poliblog5k", poliblog, 20, iterations),
    ]


def _compare(name, corpus, topics, iterations):
    kept, held = hold_out(corpus, 0)
    seconds, ours = cpu_seconds(lambda: tb.fit_anchors(kept, topics), 2)
    fits = {
        "ours": {"topics": ours.model.topics, "seconds": seconds},
        "MALLET": peer(mallet, kept.counts, topics, 0, iterations, OPTIMIZE_INTERVAL),
    }
    for method, fit in fits.items():
        scores = {
            f"perplexity, alpha {alpha}": completion_perplexity(fit["topics"], held, alpha, 0)
            for alpha in (0.1, 0.3, 1.0)
        }
        yield {
            "corpus": name,
            "topics": topics,
            "method": method,
            "seconds": float(fit["seconds"]),
            **scores,
            "coherence": coherence(fit["topics"], kept.counts).mean(),
        }
