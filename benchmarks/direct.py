"""The direct search against the NumPy baseline and the widest ranges known, on one thread."""

from functools import partial

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.harness import FOMC_FORMULA, baseline, cpu_seconds
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.binding import bind


def run(data, quick):
    records = pd.read_csv(data / "cases/records.csv", index_col="case")
    names = ["fomc1_k3"] if quick else records.index
    return [race(data, name, records.loc[name], 1 if quick else 5) for name in names]


def race(data, name, record, repeats):
    """The search checks its witnesses too. The call also reads a formula and writes a run."""
    path = data / "cases" / f"{name}.npz"
    model = tb.read_model(path, metadata=data / "data/fomc/covariates.csv")
    formula = FOMC_FORMULA.format(name[4])
    measures = bind(formula, model, None)
    search = partial(Job(model, tb.Direct(), Problem(measures, goals_of(measures)), 0).searched, 0)
    call = partial(tb.bounds, model, formula, workers=1)
    theirs = partial(baseline_range, data, model, np.load(path)["weights"])
    row, peer = call().tidy().iloc[0], theirs()
    # In turn, so that all three meet the same machine.
    times = [[cpu_seconds(each)[0] for each in (search, call, theirs)] for _ in range(repeats)]
    seconds, call_seconds, peer_seconds = np.min(times, axis=0)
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
        "call seconds": call_seconds,
    }


def baseline_range(data, model, weights):
    """The ends of ``weights @ herfindahl``."""
    maximize = baseline(data).maximize
    ends = (maximize(model.shares, model.topics, sign * weights)[0] for sign in (-1, 1))
    return [weights @ (shares**2).sum(axis=1) for shares in ends]
