"""How often the usual credible interval and the robust one cover a simulated truth.

Both come from the same draws, and every corpus has a truth of its own. No data are read.
"""

import numpy as np

import topicbounds as tb
from benchmarks.simulations import PRIORS, draw_corpus, draw_truth, long_rows, search, value

LEVEL, DRAWS = 0.95, 100
CORPORA = {2: 100, 5: 50}  # by the number of topics
BRIEF = tb.Direct(starts=1, gap=0.02)  # cheaper than the default, and a little narrower
CASES = [
    ("from the prior", "Gibbs", 200),
    ("from the prior", "variational", 200),
    ("evenly mixed", "Gibbs", 200),
    ("evenly mixed", "variational", 200),
    ("evenly mixed", "variational", 20_000),
]


def run(data, quick):
    rows = []
    for topics, corpora in ({2: 2} if quick else CORPORA).items():
        for case in CASES:
            trials = [trial(topics, *case, seed) for seed in range(corpora)]
            rows += long_rows("coverage", topics, "{}, {}, {:,} words".format(*case), trials)
    return rows


def fit(corpus, topics, sampler, seed):
    options = {**PRIORS, "draws": DRAWS, "seed": seed, "workers": 1}
    if sampler == "Gibbs":
        return tb.fit_gibbs(corpus, topics, chains=2, burn_in=300, thin=20, **options)
    return tb.fit_variational(corpus, topics, **options)


def trial(topics, kind, sampler, length, seed):
    truth = draw_truth(topics, seed, kind)
    posterior = fit(draw_corpus(truth, length, seed), topics, sampler, seed)
    values = [value(posterior.draw(index)) for index in range(DRAWS)]
    usual = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    table = search(posterior, BRIEF, level=LEVEL).tidy()
    robust = table.loc[0, ["credible_lower", "credible_upper"]].to_numpy(dtype=float)
    return {
        "usual covers": usual[0] <= value(truth) <= usual[1],
        "robust covers": robust[0] <= value(truth) <= robust[1],
        "truth below robust": value(truth) < robust[0],
        "usual width": np.ptp(usual),
        "robust width": np.ptp(robust),
        "fit warned": bool(posterior.warnings),
    }
