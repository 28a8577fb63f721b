"""Corpora whose true regression coefficients are known.

Three designs sample documents from a fit to real text and make one group's twice as long as the
other's. Another has little noise in y, and the rest are generated. The audit's interval was tuned
with seeds below 200. ``speeches`` and ``reviews`` were written down afterwards.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from topicbounds.core.arrays import normalize_rows

# The population; documents; words a document in the group and outside it; y's noise over signal.
SIZES = {
    "blogs": ("blogs", 2000, 120, 60, 1),
    "kos": ("kos", 2000, 120, 60, 1),
    "fomc": ("fomc", 148, 2000, 1000, 1),
    "precise": ("kos", 2400, 90, 90, 0.2),
}
EFFECT = 2.0  # of one topic's share on y
FIRMS, YEARS, PANEL_TOPICS = 120, 20, 12
BURSTINESS = 300.0  # a Dirichlet's concentration around each document's word probabilities


@dataclass(frozen=True)
class Trial:
    """One corpus. ``truth`` has the slope of each share, of the Herfindahl index, then of y."""

    counts: np.ndarray
    metadata: pd.DataFrame
    shares: np.ndarray
    topics: np.ndarray
    cause: int  # the topic whose share moves y
    truth: np.ndarray
    effects: str = ""  # the end of each formula
    errors: str = "hc1"


def draw_trial(data: Path, design: str, seed: int) -> Trial:
    """``design`` is in ``SIZES`` or ``GENERATED``. With " bursty" at its end, words repeat."""
    rng, (name, _, bursty) = np.random.default_rng(seed), design.partition(" ")
    if name in GENERATED:
        return GENERATED[name](data, rng, bool(bursty))
    source, documents, inside, outside, noise = SIZES[name]
    everyone, topics, group = population(data, source)
    cause = int(np.argsort(-everyone.var(axis=0))[2])
    rows = rng.choice(len(everyone), documents)
    counts = _words(
        np.where(group[rows], inside, outside), everyone[rows] @ topics, rng, bool(bursty)
    )
    noise = noise * EFFECT * everyone[:, cause].std() * rng.standard_normal(documents)
    metadata = pd.DataFrame({"x": group[rows], "y": EFFECT * everyone[rows, cause] + noise})
    used = counts.any(axis=0)
    truth = _true_slopes(everyone, group - group.mean())
    return Trial(counts[:, used], metadata, everyone[rows], topics[:, used], cause, truth)


def _words(lengths, probabilities, rng, bursty):
    if bursty:
        probabilities = rng.standard_gamma(BURSTINESS * probabilities)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return rng.multinomial(lengths, probabilities)


@cache
def population(data: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shares, topics and 0/1 group of a fit to real text."""
    with np.load(data / "cases" / "truths" / f"{name}.npz") as stored:
        shares, topics, group = (stored[key].astype(float) for key in ("shares", "topics", "group"))
    return shares / shares.sum(axis=1)[:, None], topics / topics.sum(axis=1)[:, None], group


def _true_slopes(shares: np.ndarray, centred: np.ndarray) -> np.ndarray:
    outcomes = np.column_stack([shares, np.square(shares).sum(axis=1)])
    return np.append(centred @ outcomes / (centred @ centred), EFFECT)


def _panel(data: Path, rng: np.random.Generator, bursty: bool) -> Trial:
    """Correlated shares, a continuous regressor that lengthens documents, two fixed effects."""
    topics, cause = population(data, "kos")[1][:PANEL_TOPICS], 2
    x, shares = _firm_years(FIRMS, rng)
    firm, year = np.divmod(np.arange(FIRMS * YEARS), YEARS)
    lengths = np.ceil(np.exp(np.log(80) + 0.3 * x + 0.5 * rng.standard_normal(len(x))))
    counts = _words(lengths.astype(int), shares @ topics, rng, bursty)
    y = EFFECT * shares[:, cause] + 0.3 * rng.standard_normal(FIRMS)[firm] + 0.01 * year
    y += 0.25 * rng.standard_normal(len(x))
    metadata = pd.DataFrame({"x": x, "y": y, "firm": firm, "year": year})
    used = counts.any(axis=0)
    model = shares, topics[:, used], cause
    return Trial(
        counts[:, used], metadata, *model, _panel_truth(), " | firm + year", "cluster(firm)"
    )


def _firm_years(firms: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """x and logistic-normal shares, firm by firm. Topics come in correlated threes."""
    quality = rng.standard_normal((firms, 1))
    shocks = rng.standard_normal((firms, YEARS))
    for year in range(1, YEARS):
        shocks[:, year] = 0.5 * shocks[:, year - 1] + np.sqrt(0.75) * shocks[:, year]
    trend = np.linspace(-0.5, 0.5, YEARS)
    x = 0.6 * quality + trend + 0.8 * shocks
    place = np.linspace(-1, 1, PANEL_TOPICS)
    response = np.resize([0.25, 0.0, -0.15, 0.0, 0.1, -0.25], PANEL_TOPICS)
    logits = -0.5 * place + x[..., None] * response + trend[:, None] * place
    logits += 0.4 * quality[..., None] * place[::-1]
    logits += 0.6 * rng.standard_normal((firms, 1, PANEL_TOPICS))
    logits += 1.1 * rng.standard_normal((firms, YEARS, PANEL_TOPICS // 3)).repeat(3, axis=2)
    logits += 1.3 * rng.standard_normal((firms, YEARS, PANEL_TOPICS))
    return x.ravel(), softmax(logits, axis=2).reshape(-1, PANEL_TOPICS)


@cache
def _panel_truth() -> np.ndarray:
    """The two-way within slopes among 40,000 firms."""
    x, shares = _firm_years(40_000, np.random.default_rng(2**31))
    table = x.reshape(-1, YEARS)
    within = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return _true_slopes(shares, within.ravel())


def _survey(data: Path, rng: np.random.Generator, bursty: bool) -> Trial:
    """1,200 answers of about 25 words on five topics. The treated write a quarter more."""
    topics, cause = population(data, "blogs")[1][:5], 1
    priors = np.array([[0.5, 0.3, 0.3, 0.2, 0.2], [0.35, 0.45, 0.3, 0.2, 0.1]])
    x = rng.integers(2, size=1200)
    shares = np.array([rng.dirichlet(priors[each]) for each in x])
    lengths = 2 + rng.poisson(20 * (1 + x / 4) * rng.lognormal(0, 0.5, len(x)))
    counts = _words(lengths, shares @ topics, rng, bursty)
    y = EFFECT * shares[:, cause] + 0.5 * rng.standard_normal(len(x))
    sums, used = priors.sum(axis=1), counts.any(axis=0)
    index = (priors * (priors + 1)).sum(axis=1) / (sums * (sums + 1))
    means = np.column_stack([priors / sums[:, None], index])
    metadata, truth = pd.DataFrame({"x": x, "y": y}), np.append(means[1] - means[0], EFFECT)
    return Trial(counts[:, used], metadata, shares, topics[:, used], cause, truth)


def _states(data: Path, rng: np.random.Generator, bursty: bool) -> Trial:
    """60 texts in each of 50 states, of very unequal lengths. x is a policy of half the states."""
    topics, cause = population(data, "kos")[1][-8:], 3

    def draw(states, rng):
        state = np.arange(states).repeat(60)
        logits = np.outer(state % 2, [0.4, 0, -0.3, 0.2, 0, 0, -0.4, 0.1]) + np.linspace(
            0.6, -0.6, 8
        )
        logits += 0.3 * rng.standard_normal((states, 8))[state]
        return state, softmax(logits + 1.8 * rng.standard_normal(logits.shape), axis=1)

    state, shares = draw(50, rng)
    lengths = np.clip(rng.lognormal(np.log(45), 0.9, len(state)), 5, 1000).astype(int)
    counts = _words(lengths, shares @ topics, rng, bursty)
    y = EFFECT * shares[:, cause] + 0.2 * rng.standard_normal(50)[state]
    y += 0.4 * rng.standard_normal(len(state))
    metadata, used = pd.DataFrame({"x": state % 2, "y": y, "state": state}), counts.any(axis=0)
    many, everyone = draw(20_000, np.random.default_rng(2**31))
    truth = _true_slopes(everyone, many % 2 - 0.5)
    model = shares, topics[:, used], cause
    return Trial(counts[:, used], metadata, *model, truth, errors="cluster(state)")


def _speeches(data: Path, rng: np.random.Generator, bursty: bool) -> Trial:
    """700 speeches of about 300 words on nine topics, along a scale of ideology."""

    def draw(count, rng):
        x = rng.uniform(-1, 1, count)
        means = softmax(np.outer(x, np.resize([0.6, -0.4, 0.0], 9)) + np.linspace(0.4, -0.4, 9), 1)
        return x, normalize_rows(rng.standard_gamma(3 * means))

    topics, (x, shares) = population(data, "blogs")[1][1:], draw(700, rng)
    lengths = np.ceil(rng.lognormal(np.log(250) + 0.3 * x, 0.6)).astype(int)
    return _cross_section(draw, x, shares, topics, lengths, 4, rng, bursty)


def _reviews(data: Path, rng: np.random.Generator, bursty: bool) -> Trial:
    """4,000 reviews of about 35 words, each on a few of twelve topics. High ratings are briefer."""

    def draw(count, rng):
        x = rng.integers(1, 6, count)
        logits = np.outer(x - 3, np.resize([0.15, 0.0, -0.2, 0.05], 12))
        chosen = (logits + rng.gumbel(size=logits.shape)).argsort(axis=1).argsort(axis=1) >= 9
        return x, normalize_rows(chosen * rng.exponential(size=logits.shape))

    topics, (x, shares) = population(data, "kos")[1][3:], draw(4000, rng)
    lengths = 3 + rng.poisson((50 - 7 * x) * rng.lognormal(0, 0.4, len(x)))
    return _cross_section(draw, x, shares, topics, lengths, 5, rng, bursty)


def _cross_section(draw, x, shares, topics, lengths, cause, rng, bursty) -> Trial:
    """``draw`` gives further x and shares, for the true slopes."""
    counts = _words(lengths, shares @ topics, rng, bursty)
    y = EFFECT * (shares[:, cause] + 1.5 * shares[:, cause].std() * rng.standard_normal(len(x)))
    many, everyone = draw(1_000_000, np.random.default_rng(2**31))
    metadata, used = pd.DataFrame({"x": x, "y": y}), counts.any(axis=0)
    truth = _true_slopes(everyone, many - many.mean())
    return Trial(counts[:, used], metadata, shares, topics[:, used], cause, truth)


GENERATED = {
    "panel": _panel,
    "survey": _survey,
    "states": _states,
    "speeches": _speeches,
    "reviews": _reviews,
}
