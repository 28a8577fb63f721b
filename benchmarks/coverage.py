"""How often the audit's overall interval, and the usual one of two libraries, holds the truth."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import topicbounds as tb
from benchmarks.corpora import kept
from benchmarks.coverage_designs import GENERATED, Trial, draw_trial

PLAIN = ("blogs", "kos", "fomc")
# The design, and topics beyond the true number.
CASES = [
    *((design, 0) for design in (*PLAIN, "panel")),
    *(("blogs", spare) for spare in (-2, 2)),
    *(("blogs bursty", spare) for spare in (-2, 2)),
    *((f"{design} bursty", 0) for design in (*PLAIN, "precise", *GENERATED)),
]
SEEDS, PEER_SEEDS = range(200, 225), range(5)
REFITS = 8  # fewer than the default, to afford more corpora; the interval hardly depends on them
KINDS = ("share ~ x", "herfindahl ~ x", "y ~ share")


def run(data, quick):
    trials = [
        audited(data, *case, seed) for case in CASES for seed in SEEDS[: 1 if quick else None]
    ]
    trials += [
        by_peer(data, design, peer, seed)
        for design in PLAIN
        for peer in PEERS
        for seed in PEER_SEEDS[: 1 if quick else None]
    ]
    return summarised(pd.concat(trials)).to_dict("records")


def summarised(trials):
    """Coverage is among the coefficients with an interval. Widths are over the true shares'."""
    figures = {x: (x, "mean") for x in ("covers", "width", "cannot tell", "holds", "wrong")}
    groups = trials.groupby(["design", "regression", "method"], sort=False)
    return groups.agg(corpora=("seed", "nunique"), **figures).reset_index()


def audited(data, design, spare, seed):
    """With too few topics, only the true ones that the fit has are counted."""
    trial = draw_trial(data, design, seed)
    result = tb.audit(
        tb.Corpus(trial.counts, metadata=trial.metadata),
        regressions(trial, keywords(trial)),
        topics=len(trial.topics) + spare,
        refits=REFITS,
        seed=seed,
        workers=1,
        out=kept(f"{design}{spare:+d}-{seed}"),
    )
    rows, found = result.tidy().query("step == 'overall'"), partners(trial, result.model.topics)
    own = rows[rows["topic"].notna()].set_index("topic")
    rows = pd.concat([own.reindex(found), rows[rows["topic"].isna()]])
    claimed = rows["verdict"].isin(["holds", "reversed"]).to_numpy()
    scores = scored(trial, rows["lower"], rows["upper"], claimed)[np.append(found >= 0, [True] * 2)]
    return scores.assign(design=design + f", K {spare:+d}" * bool(spare), method="audit", seed=seed)


def regressions(trial: Trial, cause):
    formulas = ("shares ~ x", "herfindahl ~ x", "y ~ share(cause)")
    options = {"errors": trial.errors, "names": {"cause": cause}}
    return [tb.Regression(formula + trial.effects, **options) for formula in formulas]


def keywords(trial):
    """The five words that most set apart the topic that moves y, as a researcher would name it."""
    others = np.delete(trial.topics, trial.cause, axis=0).max(axis=0)
    return [str(term) for term in np.argsort(others - trial.topics[trial.cause])[:5]]


def partners(trial, topics):
    """Each true topic's number in a fit, or -1 where the fit has too few."""
    rows, columns = linear_sum_assignment(cdist(trial.topics, topics, "cityblock"))
    found = np.full(len(trial.topics), -1)
    found[rows] = columns
    return found


def usual_intervals(trial, shares):
    """The ends of each regression's interval, with shares in the true topics' order plugged in."""
    topics = np.eye(len(trial.topics)) + 1e-3
    model = tb.Factorization(shares, topics / topics.sum(axis=1)[:, None], metadata=trial.metadata)
    measures = [m for each in regressions(trial, trial.cause) for m in each.measures(model)]
    return [
        np.array([m.value(model.shares, model.topics, 0) for m in measures if m.name == end])
        for end in ("ci_lower", "ci_upper")
    ]


def scored(trial, lower, upper, claimed):
    lower, upper = np.asarray(lower), np.asarray(upper)
    best_lower, best_upper = usual_intervals(trial, trial.shares)
    columns = {
        "regression": [KINDS[0]] * len(trial.topics) + list(KINDS[1:]),
        "covers": np.where(
            np.isnan(lower), np.nan, (lower <= trial.truth) & (trial.truth <= upper)
        ),
        "cannot tell": np.isnan(lower),
        "width": (upper - lower) / (best_upper - best_lower),
        "holds": claimed,
        "wrong": claimed & (np.sign(lower) != np.sign(trial.truth)),
    }
    return pd.DataFrame(columns)


def by_peer(data, design, peer, seed):
    """A library's defaults, and then the usual interval. It claims whatever excludes zero."""
    trial = draw_trial(data, design, seed)
    shares, topics = PEERS[peer](trial.counts, len(trial.topics), seed)
    lower, upper = usual_intervals(trial, shares[:, partners(trial, topics)])
    return scored(trial, lower, upper, lower * upper > 0).assign(
        design=design, method=peer, seed=seed
    )


def scikit_learn(counts, size, seed):
    from sklearn.decomposition import LatentDirichletAllocation

    fit = LatentDirichletAllocation(size, random_state=seed)
    shares = fit.fit_transform(counts)
    return shares, fit.components_ / fit.components_.sum(axis=1)[:, None]


def tomotopy(counts, size, seed, iterations=1000):
    import tomotopy as tp

    fit, terms = tp.LDAModel(k=size, seed=seed), np.arange(counts.shape[1])
    for row in counts:
        fit.add_doc(terms.repeat(row).astype(str).tolist())
    fit.train(iterations, workers=1)
    topics = np.zeros((size, counts.shape[1]))
    topics[:, np.array(list(fit.used_vocabs), int)] = list(
        map(fit.get_topic_word_dist, range(size))
    )
    return np.array([each.get_topic_dist() for each in fit.docs]), topics


PEERS = {"scikit-learn": scikit_learn, "tomotopy": tomotopy}
