"""The direct search against the NumPy baseline and the widest ranges known, on one thread."""

from functools import partial

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.harness import FOMC_FORMULA, baseline, cpu_seconds


def run(data, quick):
    records = pd.read_csv(data / "cases/records.csv", index_col="case")
    names = ["fomc1_k3"] if quick else records.index
    return [race(data, name, records.loc[name], 1 if quick else 5) for name in names]


def race(data, name, record, repeats):
    """Our time is the whole library call, which also checks the witnesses and writes a run."""
    path = data / "cases" / f"{name}.npz"
    model = tb.read_model(path, metadata=data / "data/fomc/covariates.csv")
    ours = partial(tb.bounds, model, FOMC_FORMULA.format(name[4]), workers=1)
    theirs = partial(baseline_range, data, model, np.load(path)["weights"])
    ours()  # compiles
    times = []
    for _ in range(repeats):  # in turn, so that both meet the same machine
        (seconds, result), (peer_seconds, peer) = cpu_seconds(ours), cpu_seconds(theirs)
        times.append((seconds, peer_seconds))
    (seconds, peer_seconds), row = np.min(times, axis=0), result.tidy().iloc[0]
    width = record["best_upper"] - record["best_lower"]
    return {
        "case": name,
        "lower": row["lower"],
        "upper": row["upper"],
        "of the record": (row["upper"] - row["lower"]) / width,
        "baseline, of the record": (peer[1] - peer[0]) / width,
        "seconds": seconds,
        "baseline seconds": peer_seconds,
        "times as fast": peer_seconds / seconds,
    }


def baseline_range(data, model, weights):
    """The ends of ``weights @ herfindahl``."""
    maximize = baseline(data).maximize
    ends = (maximize(model.shares, model.topics, sign * weights)[0] for sign in (-1, 1))
    return [weights @ (shares**2).sum(axis=1) for shares in ends]
