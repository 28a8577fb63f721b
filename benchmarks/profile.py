"""The profile of FOMC1's transparency coefficient, from the best of 8 restarts and of 120.

The cost of a sign change depends on the start, so every group of 8 of the 120 is shown.
Each round traces both paths from the best fit so far. Losses count from the best fit of all.
"""

import numpy as np

import topicbounds as tb
from benchmarks.harness import cpu_seconds
from topicbounds.search.likelihood import maximize_likelihood
from topicbounds.search.problem import Goal
from topicbounds.search.profile import trace_profile
from topicbounds.tasks import Stream, task_rng

FORMULA = "herfindahl ~ transparency + recession + epu + two_day + phds + stems_fomc1"
LOSS = 10
ROUNDS = 4
WORTH_A_ROUND = 0.5  # nats by which a path must beat its start


def run(data, quick):
    folder = data / "data" / "fomc"
    corpus = tb.read_counts(folder / "fomc1_counts.csv", metadata=folder / "covariates.csv")
    topics, count = (5, 16) if quick else (40, 120)
    _restart(corpus, 2, 0)  # compiles
    times, restarts = zip(*(_restart(corpus, topics, index) for index in range(count)), strict=True)
    groups = [slice(first, first + 8) for first in range(0, count, 8)] + [slice(0, count)]
    return [
        {"restarts": f"{group.start + 1}-{group.stop}", **row}
        for group in groups
        for row in _profile(corpus, times[group], restarts[group])
    ]


def _restart(corpus, topics, index):
    rng = task_rng(0, index, Stream.SEARCH)
    return cpu_seconds(lambda: maximize_likelihood(corpus, topics, rng, tb.Restarts()))


def _profile(corpus, times, restarts):
    model = tb.Factorization.trusted(restarts[0].shares, restarts[0].topics, corpus.labels)
    measure = tb.Regression(FORMULA).measures(model)[0]
    goals = [Goal(measure, measure.items.index("transparency"), sign) for sign in (-1, 1)]
    fits, seconds = list(restarts), sum(times)
    for number in range(1, ROUNDS + 1):
        start = max(fits, key=_loglik)
        for goal in goals:
            spent, path = cpu_seconds(
                lambda start=start, goal=goal: list(trace_profile(corpus, start, goal, LOSS))
            )
            fits, seconds = fits + path, seconds + spent
        gain = max(map(_loglik, fits)) - _loglik(start)
        yield {
            "round": number,
            "seconds so far": seconds,
            "gain": gain,
            **_summary(fits, goals[1]),
        }
        if gain < WORTH_A_ROUND:
            return


def _summary(fits, goal):
    values = np.array([goal(each.shares, each.topics) for each in fits])
    logliks = np.array([_loglik(each) for each in fits])
    losses, estimate = logliks.max() - logliks, values[logliks.argmax()]
    return {
        "best loglik": f"{logliks.max():.1f}",
        "estimate": estimate,
        "lower": values[losses <= LOSS].min(),
        "upper": values[losses <= LOSS].max(),
        "cost of a sign change": losses[values * estimate < 0].min(initial=np.inf),
    }


def _loglik(witness):
    return witness.diagnostics["loglik"]
