"""Restarts against scikit-learn's KL NMF: the time to reach its loss from the same start.

Then the default search on every case: how many starts it accepts, and how near they come.
"""

import warnings

import numpy as np
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

import topicbounds as tb
from benchmarks.harness import cpu_seconds
from topicbounds.fit.multiplicative import STRIDE, DenseLoss, Schedule, descend
from topicbounds.identified_set.search.problem import Problem
from topicbounds.identified_set.search.restarts import draw_start


def run(data, quick):
    cases = {path.stem: _load(path) for path in sorted((data / "cases").glob("*.npz"))}
    return [
        *(
            _race(cases["fomc1_k40"], seed, 300 if quick else 3000)
            for seed in range(1 if quick else 5)
        ),
        *(_defaults(name, case, 2 if quick else 30) for name, case in cases.items()),
    ]


def _load(path):
    with np.load(path) as arrays:
        return tb.Factorization(arrays["shares"], arrays["topics"])


def _race(case, seed, iterations):
    target = case.shares @ case.topics
    start = draw_start("flat", (len(target), *case.topics.shape), np.random.default_rng(seed))
    peer_seconds, peer_product = cpu_seconds(lambda: _peer(target, start, iterations), 2)
    goal = kl_div(target, peer_product).sum()
    for needed in range(STRIDE, iterations + 1, STRIDE):
        if kl_div(target, _ours(target, start, needed)).sum() <= goal:
            break
    else:
        raise RuntimeError(f"The peer's loss was not reached from start {seed}.")
    seconds, _ = cpu_seconds(lambda: _ours(target, start, needed), 2)
    return {
        "job": f"fomc1_k40, start {seed}, to the peer's loss",
        "iterations": needed,
        "seconds": seconds,
        "peer seconds": peer_seconds,
        "times sooner": peer_seconds / seconds,
    }


def _peer(target, start, iterations):
    with warnings.catch_warnings(action="ignore"):
        shares, topics, _ = non_negative_factorization(
            target,
            *(factor.copy() for factor in start),
            n_components=len(start[1]),
            init="custom",
            solver="mu",
            beta_loss="kullback-leibler",
            tol=0,
            max_iter=iterations,
        )
    return shares @ topics


def _ours(target, start, iterations):
    loss = DenseLoss(target, np.ones((len(target), 1)), alternate=False)
    end = descend(loss, *start, Schedule(0, iterations))
    return end.shares.astype(np.float64) @ end.topics


def _defaults(name, case, restarts):
    search, rng = tb.Restarts(restarts=restarts), np.random.default_rng(0)
    seconds, attempts = cpu_seconds(lambda: list(search.explore(case, Problem((), ()), rng)))
    return {
        "job": f"{name}, one default restart",
        "iterations": np.mean([each.diagnostics["iterations"] for each in attempts]),
        "seconds": seconds / len(attempts),
        "accepted": np.mean([each.accepted for each in attempts]),
        "worst residual": max(each.diagnostics["residual"] for each in attempts),
    }
