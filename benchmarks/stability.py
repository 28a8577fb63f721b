"""On real text: do two seeds give one verdict, and do two halves of a corpus agree?

The errors are HC1 throughout, so that what is measured is the allowance for the topic model.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr

import topicbounds as tb
from benchmarks import coverage
from benchmarks.corpora import CORPORA, kept, real_corpus
from topicbounds.corrections.verdicts import holm
from topicbounds.fit.matching import match_topics

SEEDS, SPLITS = 3, 2
SHARED, COMPARABLE = 0.9, 0.7  # similarities: of two seeds' topics, and of two halves'
QUESTION = tb.Regression("shares ~ x", errors="hc1")


def run(data, quick):
    names = ["congress"] if quick else CORPORA
    parts = (seeds, refits, libraries, halves)
    found = {x: pd.concat([part(data, x) for part in parts]).astype(float) for x in names}
    found["all"] = pd.concat(found.values())
    figures = {name: summarised(rows) for name, rows in found.items()}
    return pd.DataFrame(figures).rename_axis("measure").reset_index().to_dict("records")


def summarised(rows):
    widths = [name for name in rows if "width" in name]
    counts = {f"{name}, of": rows[name].count() for name in ("flips", "halves agree")}
    return {**rows.drop(columns=widths).mean(), **rows[widths].median(), **counts}


def audited(data, name, label, corpus=None, **options):
    corpus, topics = corpus or real_corpus(data, name), CORPORA[name][1]
    return tb.audit(corpus, QUESTION, topics=topics, out=kept(f"{name}-{label}"), **options)


def step(result, name="overall"):
    rows = result.tidy().query("step == @name").set_index("topic").sort_index()
    return rows.assign(width=rows["upper"] - rows["lower"], holds=rows["verdict"] == "holds")


def paired(first, second, totals, least, name="overall"):
    """The rows of the topics that two audits have in common."""
    matching = match_topics(first.model.topics, second.model.topics, totals)
    own = np.flatnonzero(matching.similarities > least)
    rows = step(first, name).iloc[own], step(second, name).iloc[matching.partners[own]]
    return (each.reset_index() for each in rows)


def seeds(data, name):
    results = [audited(data, name, f"seed{seed}", seed=seed) for seed in range(SEEDS)]
    totals, rows = real_corpus(data, name).counts.sum(axis=0), []
    for pair in combinations(results, 2):
        a, b = paired(*pair, totals, SHARED)
        differ = a["holds"] != b["holds"]
        flips = differ & ~(a["borderline"] | b["borderline"])
        rows.append(pd.DataFrame({"shared": np.arange(CORPORA[name][1]) < len(a)}))
        rows.append(pd.DataFrame({"holds with one seed only": differ, "flips": flips}))
    for each in results:
        own = step(each)
        figures = {"cannot tell": own["verdict"] == "cannot tell", "union holds": by_union(each)}
        rows.append(own[["holds", "borderline"]].assign(**figures))
    return pd.concat(rows)


def by_union(result):
    """Which topics would hold if the interval were the union of the same refits' intervals."""
    fits, own = result.refits().query("retained == 1").dropna(subset="estimate"), step(result)
    fits["t"] = 1.96 * fits["estimate"] / (fits["upper"] - fits["estimate"])
    same = fits["topics"] == len(own)
    t, nearby = (fits[x].groupby("topic")["t"].agg(["min", "max"]) for x in (same, ~same))
    t, nearby = t.reindex(own.index), nearby.reindex(own.index)
    p_values = 2 * ndtr(-np.maximum(t["min"], -t["max"]).clip(lower=0).to_numpy())
    one_sign = (nearby["min"] * t["min"] > 0) & (nearby["max"] * t["max"] > 0)
    return (holm(p_values) < 0.05) & one_sign & ~own["verdict"].str.match("cannot|not identified")


def refits(data, name):
    first = audited(data, name, "seed0", seed=0)
    few, many = (step(audited(data, name, n, model=first, refits=n)) for n in (12, 48))
    return pd.DataFrame({"width, 48 refits over 12": many["width"] / few["width"]})


def libraries(data, name):
    """A dead end has no verdict, nor counterparts with verdicts that make up half its weight."""
    corpus, rows = real_corpus(data, name), []
    for library, fit in (("scikit-learn", scikit_learn), ("gensim", gensim)):
        result = audited(data, name, library, model=fit(corpus, CORPORA[name][1]))
        lacking = step(result)["verdict"] == "cannot tell"
        parts = result.counterparts().query("verdict != 'cannot tell'")
        weights = parts.groupby("topic")["weight"].sum().reindex(lacking.index, fill_value=0)
        figures = {"no verdict": lacking, "dead end": lacking & (weights < 0.5)}
        rows.append(pd.DataFrame(figures).add_prefix(f"{library}: "))
    return pd.concat(rows)


def scikit_learn(corpus, size):
    return as_model(corpus, *coverage.scikit_learn(corpus.counts, size, 0))


def gensim(corpus, size):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    documents = list(Sparse2Corpus(corpus.counts, documents_columns=False))
    fit = LdaModel(documents, size, dict(enumerate(corpus.terms)), random_state=0)
    return as_model(corpus, fit.inference(documents)[0], fit.get_topics())


def as_model(corpus, *factors):
    shares, topics = (x / x.sum(axis=1, keepdims=True, dtype=float) for x in factors)
    return tb.Factorization(shares, topics, terms=corpus.terms, metadata=corpus.metadata)


def halves(data, name):
    """The usual method is one Gibbs fit to each half, with its shares plugged in."""
    whole, rows = real_corpus(data, name), []
    totals = whole.counts.sum(axis=0)
    for split in range(SPLITS):
        order = np.random.default_rng(split).permutation(len(whole.documents))
        parts = [part_of(whole, np.sort(order[half::2])) for half in range(2)]
        results = [
            audited(data, name, f"half{seed}", part, seed=seed)
            for seed, part in enumerate(parts, start=2 * split)
        ]
        rows.append(agreement(*paired(*results, totals, COMPARABLE)).add_prefix("halves "))
        rows += [step(x)[["holds"]].add_prefix("halves: ") for x in results]
        usual = [one_fit(x, CORPORA[name][1], seed) for seed, x in enumerate(parts, 2 * split)]
        rows.append(agreement(*paired(*usual, totals, COMPARABLE, "usual")).add_prefix("usual "))
    return pd.concat(rows)


def part_of(corpus, rows):
    metadata = corpus.metadata.iloc[rows].reset_index(drop=True)
    return tb.Corpus(corpus.counts[rows], terms=corpus.terms, metadata=metadata)


def one_fit(corpus, size, seed):
    fit = tb.fit_gibbs(corpus, size, chains=1, burn_in=400, draws=10, seed=seed)
    return tb.audit(corpus, QUESTION, model=fit.mean(), refits=0, exact=False)


def agreement(a, b):
    """Two estimates agree if they differ by less than the margins that face each other allow."""
    gap = a["estimate"] - b["estimate"]
    facing = [np.where(sign * gap > 0, x["lower"], x["upper"]) for sign, x in ((1, a), (-1, b))]
    margin = np.hypot(a["estimate"] - facing[0], b["estimate"] - facing[1])
    figures = {"agree": gap.abs() < margin, "width": (a["width"] + b["width"]) / 2}
    return pd.DataFrame(figures)[gap.notna()]
