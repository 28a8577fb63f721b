"""The audit on real text: two placebos, and the paper's FOMC result."""

import numpy as np
import pandas as pd

import topicbounds as tb
from benchmarks.corpora import real_corpus
from benchmarks.harness import FOMC_FORMULA

TRIALS, KEPT, REGRESSORS = 4, 0.4, 60
OUTCOMES = ("herfindahl", "entropy", "similarity(bhattacharyya)")
FIGURES = ["estimate", "lower", "upper", "verdict"]


def run(data, quick):
    rows = [row for seed in range(1 if quick else TRIALS) for row in placebo(data, seed)]
    return [*rows, *small_placebo(data), *fomc(data)]


def placebo(data, seed):
    """A random half of the posts lose most of their words, which has no true effect.

    Fewer refits, no nearby numbers of topics and no exact range each make ``holds`` easier.
    """
    rng, counts = np.random.default_rng(seed), real_corpus(data, "blogs").counts.copy()
    shortened = rng.permutation(counts.shape[0]) % 2
    chances = np.where(shortened, KEPT, 1.0).repeat(np.diff(counts.indptr))
    counts.data = rng.binomial(counts.data, chances)
    corpus = tb.Corpus(counts, metadata=pd.DataFrame({"shortened": shortened}))
    formulas = [f"{outcome} ~ shortened" for outcome in OUTCOMES]
    options = {"refits": 3, "nearby": (), "exact": False, "seed": seed, "workers": 1}
    steps = tb.audit(corpus, formulas, topics=15, **options).tidy()
    usual, overall = (steps[steps["step"] == step] for step in ("usual", "overall"))
    t = 1.96 * usual["estimate"] / (usual["upper"] - usual["estimate"])
    return overall[FIGURES].assign(case=formulas, usual_t=t.to_numpy()).to_dict("records")


def small_placebo(data):
    """Random treatments in a survey so small that the simulated bias is as large as an estimate."""
    survey, rng = pd.read_csv(data / "data/texts/gadarian.csv.gz"), np.random.default_rng(0)
    columns = {f"x{at}": rng.permutation(survey["treatment"]) for at in range(REGRESSORS)}
    formulas = [f"shares ~ {name}" for name in columns]
    result = tb.audit(survey.assign(**columns), formulas, text="text", topics=3, exact=False)
    for step, rows in result.tidy().query("step in ['usual', 'overall']").groupby("step"):
        found = (rows["lower"] * rows["upper"] > 0).mean()
        yield {"case": f"survey, share of {step} intervals without zero", "estimate": found}


def fomc(data):
    folder = data / "data" / "fomc"
    for section in (1, 2):
        counts = folder / f"fomc{section}_counts.csv"
        corpus = tb.read_counts(counts, metadata=folder / "covariates.csv")
        regression = tb.Regression(FOMC_FORMULA.format(section), errors="newey_west(4)")
        for row in tb.audit(corpus, regression, topics=40).tidy().to_dict("records"):
            yield {"case": f"FOMC{section}, {row['step']}", **{x: row[x] for x in FIGURES}}
