"""The profile of FOMC1's transparency coefficient, from the best of 8 restarts and of 120.

The cost of a sign change depends on the start, so several seeds are shown.
"""

from functools import partial

import topicbounds as tb
from benchmarks.harness import FOMC_FORMULA, cpu_seconds


def run(data, quick):
    folder = data / "data" / "fomc"
    corpus = tb.read_counts(folder / "fomc1_counts.csv", metadata=folder / "covariates.csv")
    if quick:
        return [trace(corpus, 3, 0, 2)]
    return [trace(corpus, 40, seed, 8) for seed in range(4)] + [trace(corpus, 40, 0, 120)]


def trace(corpus, topics, seed, restarts):
    options = {"topics": topics, "seed": seed, "search": tb.Restarts(restarts=restarts)}
    seconds, result = cpu_seconds(
        partial(tb.profile, corpus, FOMC_FORMULA.format(1), **options, workers=1)
    )
    row = result.tidy().iloc[0]
    return {
        "seed": seed,
        "restarts": restarts,
        "CPU seconds": seconds,
        "best loglik": f"{result.attempts()['loglik'].max():.1f}",
        **row[["estimate", "lower", "upper"]],
        "cost of a sign change": row["sign_cost"],
    }
