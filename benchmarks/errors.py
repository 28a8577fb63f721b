"""On real text: false findings, and real ones, under the errors that an audit chooses.

Regressors are drawn at random, so every true coefficient is zero. For power, a multiple of a
topic's share is added to them. Each audit has one fit and no identified set, which makes its
interval narrower than the default's, and so a false finding easier.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import topicbounds as tb

TOPICS, DRAWS = 8, 25
OWN = ("diff", "joined")  # options of a design that the audit does not take
T_VALUES = (3, 4.5)  # of real effects, about


def run(data, quick):
    rows = []
    for name, (texts, groups, draw, options, right) in DESIGNS.items():
        rng, (corpus, model) = np.random.default_rng(0), fitted(data, texts)
        codes = pd.factorize(corpus.metadata[groups], sort=True)[0]
        noise = [draw(codes.max() + 1, rng) for _ in range(2 if quick else DRAWS)]
        cases = corpus, model, codes, noise, options
        rows.append({"design": name, **placebos(*cases)})
        for size in T_VALUES if right else ():
            rows[-1] |= real(*cases, right, size)
    return rows


def placebos(corpus, model, codes, noise, options):
    columns = {f"x{at}": each[codes] for at, each in enumerate(noise)}
    formulas = [f"shares ~ {x}" for x in columns]
    if options.get("diff"):
        formulas = [f"diff(share({k})) ~ diff({x})" for x in columns for k in range(TOPICS)]
    own, plain = (overall(corpus, model, columns, formulas, options, x) for x in (None, "hc1"))
    return {
        "coefficients": len(own),
        "false": own["found"].mean(),
        "cannot tell": own["lower"].isna().mean(),
        "false with HC1": plain["found"].mean(),
        "width over HC1": (own["width"] / plain["width"]).median(),
    }


def real(corpus, model, codes, noise, options, right, size):
    """Each regressor moves with one topic's mean share in the groups."""
    means = pd.DataFrame(model.shares).groupby(codes).mean().to_numpy()
    weights = np.bincount(codes) / len(codes)
    centred = means - weights @ means
    signal = size * centred * np.sqrt(weights**2 @ centred**2) / (weights @ centred**2)
    columns = {
        f"x{at}_{k}": (each / each.std() + signal[:, k])[codes]
        for at, each in enumerate(noise)
        for k in range(at % 2, TOPICS, 2)
    }
    formulas = [f"share({name.partition('_')[2]}) ~ {name}" for name in columns]
    own, stated = (overall(corpus, model, columns, formulas, options, x) for x in (None, right))
    return {f"t = {size}": own["found"].mean(), f"t = {size}, stated": stated["found"].mean()}


def overall(corpus, model, columns, formulas, options, errors):
    key, options = options.get("joined"), {x: y for x, y in options.items() if x not in OWN}
    keys = {key: corpus.metadata[key].to_numpy()} if key else {"id": corpus.documents}
    data = pd.DataFrame(keys | columns).drop_duplicates()
    more = {"refits": 0, "exact": False, "errors": errors, "workers": 1}
    rows = tb.audit(corpus, formulas, model=model, data=data, **more, **options).tidy()
    rows = rows.query("step == 'overall'").reset_index()
    return rows.assign(found=rows["lower"] * rows["upper"] > 0, width=rows["upper"] - rows["lower"])


@cache
def fitted(data, name):
    file, prepared, options = TEXTS[name]
    table = prepared(pd.read_csv(data / "data" / "texts" / f"{file}.csv.gz"))
    table = table.assign(id=[f"d{at}" for at in range(len(table))], row=range(len(table)))
    corpus = tb.count_texts(table, tb.Preparation(min_documents=3), text_column="text", **options)
    fit = tb.fit_gibbs(corpus, TOPICS, chains=1, burn_in=200, draws=5, workers=1)
    return corpus, fit.mean()


def with_copies(table):
    """400 texts, of which 30 appear 20 times."""
    table = table.sample(400, random_state=0).assign(original=range(400))
    return pd.concat([table, *[table[:30]] * 19]).sample(frac=1, random_state=1)


def in_sentences(table):
    table = table.sample(150, random_state=0)
    return table.assign(text=table["text"].str.replace(". ", ".\n"))


def some(table):
    return table.drop_duplicates("text").sample(1000, random_state=0)


def treated(count):
    return lambda size, rng: (rng.permutation(size) < count) * 1


def half(size, rng):
    return rng.permutation(size) % 2


def sorted_half(size, rng):
    return (np.arange(size) > rng.uniform(0.3, 0.7) * size) * 1


def series(root):
    return lambda size, rng: lfilter([1], [1, -root], rng.standard_normal(size))


TEXTS = {
    "bills": ("bill_titles", some, {}),
    "passages": ("uk_manifesto_passages", some, {}),
    "pieces": ("usnews", in_sentences, {"split": "lines"}),
    "copies": ("sotu_passages", with_copies, {}),
    "news": ("usnews", lambda table: table[::2], {}),
    "speeches": ("sotu_passages", lambda table: table, {}),
}
MONTHS = {"aggregate": "month", "time": "month"}
# The texts, the groups for which x is drawn, how, the regression's options, and the right errors.
DESIGNS = {
    **{
        f"{count} treated {texts}": (texts, "row", treated(count), {}, None)
        for count in (2, 5, 10)
        for texts in ("bills", "passages")
    },
    "pieces of articles": ("pieces", "row", half, {}, "cluster(row)"),
    "copies": ("copies", "original", half, {}, "cluster(original)"),
    "copies, beside the jackknife": ("copies", "original", half, {}, "crv3(original)"),
    "a unit": ("passages", "manifesto", half, {"unit": "manifesto"}, None),
    "a joined table": ("passages", "manifesto", half, {"joined": "manifesto"}, None),
    "stationary, by article": (
        "news",
        "month",
        series(0.5),
        {"time": "month"},
        "driscoll_kraay(4)",
    ),
    "stationary, by month": ("news", "month", series(0.5), MONTHS, "newey_west(4)"),
    "differences": ("news", "month", series(0), MONTHS | {"diff": True}, None),
    "random walk, by article": ("news", "month", series(1), {"time": "month"}, None),
    "random walk, by month": ("news", "month", series(1), MONTHS, None),
    "random walk, no time given": ("news", "month", series(1), {}, None),
    "random walk, by year": ("speeches", "year", series(1), {"time": "year"}, None),
    "independent": ("passages", "row", half, {}, None),
    "independent, sorted": ("passages", "row", sorted_half, {}, None),
}
