"""A small seeded model with metadata, and one of every kind of statistic."""

from dataclasses import replace

import numpy as np
import pandas as pd

import topicbounds as tb

WORDS = ["inflation", "price", "job", "wage", "bank", "credit"]


def small_model(documents=60, topics=4, terms=24, seed=0):
    """A panel of six firms. Topics 0, 1 and 2 each favour two of ``WORDS``, in order."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(topics, 2.0), documents)
    concentrations = np.full((topics, terms), 2.0)
    for topic in range(min(topics, 3)):
        concentrations[topic, 2 * topic : 2 * topic + 2] = 20
    number = np.arange(documents)
    metadata = pd.DataFrame(
        {
            "id": [f"d{each}" for each in number],
            "x": rng.normal(size=documents),
            "z": rng.normal(size=documents),
            "treated": rng.permutation(number % 2),
            "y": 2 * shares[:, 0] + rng.normal(size=documents),
            "firm": [f"f{each % 6}" for each in number],
            "year": 1990 + number // 6,
            "date": pd.date_range("1990-01-15", periods=documents, freq="20D").astype(str),
            "size": rng.uniform(1, 5, documents),
        }
    )
    return tb.Factorization(
        shares,
        [rng.dirichlet(row) for row in concentrations],
        documents=metadata["id"],
        terms=WORDS + [f"w{each}" for each in range(terms - len(WORDS))],
        metadata=metadata,
    )


def with_columns(model, **columns):
    """The same model with these metadata columns added or replaced."""
    labels = replace(model.labels, metadata=model.metadata.assign(**columns))
    return tb.Factorization.trusted(model.shares, model.topics, labels)


def mixed(model, seed=0):
    """Another factorization of the same product, near enough to keep every name in place."""
    count = len(model.topics)
    noise = 0.02 / count * np.random.default_rng(seed).uniform(-0.1, 1, (count, count))
    mixing = np.eye(count) + noise - np.diag(noise.sum(axis=1))
    shares = model.shares @ np.linalg.inv(mixing)
    return tb.Factorization.trusted(shares, mixing @ model.topics, model.labels)


def largest_share(model):
    return model.shares.max(axis=1).mean()


def cubes(model):
    return (model.shares**3).sum() + (model.topics**2).sum()


def cubes_gradient(model):
    return 3 * model.shares**2, 2 * model.topics


# These need at least three topics. Only the last has no gradient.
STATISTICS = {
    "herfindahl": tb.Herfindahl(),
    "entropy": tb.Entropy(),
    "bhattacharyya": tb.Similarity("bhattacharyya", by="firm"),
    "dot": tb.Similarity("dot"),
    "kl": tb.Similarity("kl", by="year", to="firm != 'f0'"),
    "share": tb.Share("inflation", "price"),
    "sum_of_shares": tb.Share(0) + tb.Share("job"),
    "words": tb.WordProbability("inflation", words=["price", "job"]),
    "means": tb.GroupMeans(tb.Entropy(), by="date", period="year"),
    "percent": tb.PercentDifference("share(job)", by="treated"),
    "slope": tb.Regression("herfindahl ~ treated + x"),
    "hc1": tb.Regression("entropy ~ treated * x", errors="hc1", weights="size"),
    "panel": tb.Regression("share(0) ~ x + z | firm + year", errors="cluster(firm)"),
    "two_way": tb.Regression("y ~ herfindahl + x", errors="cluster(firm, year)"),
    "interaction": tb.Regression(
        "y ~ share(inflation) * treated + share(job) | firm",
        errors="driscoll_kraay(2)",
        time="year",
    ),
    "both_sides": tb.Regression(
        "log(share(bank)) ~ entropy + x", errors="newey_west(3)", where="year > 1990"
    ),
    "all_shares": tb.Regression("y ~ treated + shares", errors="classical"),
    "function_with_gradient": tb.Custom(cubes, cubes_gradient),
    "function": tb.Custom(largest_share),
}

PANEL = {"time": "year", "unit": "firm"}
MAPPED = {
    "scaled": tb.Regression("y ~ scale(lag(share(0))) * x + diff(z)", errors="hc1", **PANEL),
    "differenced": tb.Regression("diff(scale(entropy), 2) ~ x", where="year > 1992", **PANEL),
    "aggregated": tb.Regression(
        "log(share(1)) ~ x + lag(herfindahl)", aggregate="quarter(date)", weights="size"
    ),
    "curve": tb.Regression("herfindahl ~ z + bs(x, df=4)", errors="hc1", focus="curve(x)"),
    "jackknife": tb.Regression("entropy ~ x + z | firm + year", errors="crv3(firm)"),
    "moving_jackknife": tb.Regression(
        "y ~ share(0) * x + entropy | firm", errors="crv3(year)", weights="size"
    ),
}
EVERY_KIND = STATISTICS | MAPPED
EVERY_KIND["each_topic"] = tb.Regression("shares ~ x + z | firm", errors="hc1")
EVERY_KIND["dummies"] = tb.Regression("herfindahl ~ C(year):treated | firm + year")
