"""Small runs of every kind, each made once."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb

ODD = ["=1+1", "<b>", "50%_x", "$a^$", "{{x}}", "货币政策", "инфляция", "\\input{x}", "café & [1]"]
TERMS = [*ODD, "w" * 120, *(f"term{n}" for n in range(14))]
DOCUMENTS = 30
KINDS = [
    *("fit", "posterior", "restarts", "walk", "sample", "profile", "restricted", "one topic"),
    *("two topics", "no metadata", "periods", "function", "undefined", "markup"),
]
QUICK = ("fit", "posterior", "profile", "markup")
FORMULA = "herfindahl ~ treated + size"


def corpus(ids=None):
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.full(len(TERMS), 2.0), 3)
    topics[0, : len(ODD) + 1] *= 8
    topics /= topics.sum(axis=1, keepdims=True)
    shares = rng.dirichlet(np.full(3, 2.0), DOCUMENTS)
    counts = np.array([rng.multinomial(400, row) for row in shares @ topics])
    ids = ids or [f"d{n}" for n in range(DOCUMENTS)]
    columns = {
        "treated": np.arange(DOCUMENTS) % 2,
        "size": rng.normal(size=DOCUMENTS) * 1e6,
        "date": pd.date_range("1990-01-31", periods=DOCUMENTS, freq="160D")[::-1],
        "$t^$ <i>": rng.permutation(DOCUMENTS) / 4,
        "group": np.resize(["!", *ODD], DOCUMENTS),
    }
    metadata = pd.DataFrame(columns, index=ids)
    made = tb.Corpus(counts, ids, TERMS, metadata)
    return made, tb.Factorization(shares, topics, ids, TERMS, metadata)


def make(kind, out):
    counts, model = corpus([*ODD, *map(str, range(21))] if kind == "markup" else None)
    effect, options = tb.Regression(FORMULA), {"out": out, "workers": 1}
    quick, few = tb.Direct(starts=1), tb.Restarts(restarts=3)

    def at(source, statistics, search=quick, **more):
        return tb.bounds(source, statistics, search=search, **options, **more)

    def posterior(topics=3):
        return tb.fit_variational(counts, topics, alpha=1, draws=4, fits=2, tolerance=1e-4)

    def undefined():
        """One item has a value at the posterior mean, and at no draw."""
        fitted = posterior()
        top = fitted.mean().shares.max()

        def peaks(each):
            here = each.shares.max()
            return pd.Series(
                {"largest": here, "never": 1 if np.isclose(here, top, 1e-12, 0) else np.nan}
            )

        return at(fitted, [peaks], tb.Walk(sweeps=20))

    bare = tb.Factorization(model.shares, model.topics)
    makers = {
        "fit": lambda: at(model, [effect]),
        "posterior": lambda: at(posterior(), [tb.Regression(FORMULA, errors="hc1")], prior=True),
        "restarts": lambda: at(model, [effect], few),
        "walk": lambda: at(model, [effect], tb.Walk(sweeps=50)),
        "sample": lambda: tb.sample_bounds(counts, [effect], topics=3, search=few, **options),
        "profile": lambda: tb.profile(counts, [effect], topics=3, search=few, **options),
        "restricted": lambda: at(model, [effect], restrictions=[tb.Keywords(ODD[:2])]),
        "one topic": lambda: at(posterior(1), [tb.Herfindahl()]),
        "two topics": lambda: at(posterior(2), [effect]),
        "no metadata": lambda: at(bare, [tb.Herfindahl()]),
        "periods": lambda: at(model, [tb.GroupMeans("herfindahl", by="date", period="year")]),
        "function": lambda: at(bare, [lambda each: (each.topics**2).sum()]),
        "undefined": undefined,
        "markup": lambda: at(
            model,
            [
                tb.Regression("herfindahl ~ `$t^$ <i>` + group"),
                tb.PercentDifference(tb.Share(ODD[:3]), by="group"),
            ],
        ),
    }
    return makers[kind]()


@pytest.fixture(
    params=[pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in KINDS]
)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    return cache(lambda kind: make(kind, tmp_path_factory.mktemp("run")))


@pytest.fixture(scope="session")
def page_of(run_of):
    return cache(lambda kind: tb.write_report(run_of(kind)))


@pytest.fixture(scope="session")
def odd():
    return ODD
