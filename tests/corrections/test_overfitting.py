"""The half-sample jackknife, against plain NumPy and on a corpus that topics overfit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import topicbounds as tb
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.correction import AuditedRegression, Case
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.corrections.overfitting import overfitting, side_by_side
from topicbounds.statistics.regression.choosing import Known

QUICK = {"topics": 3, "refits": 1, "nearby": (), "exact": False}


def herfindahl(counts, topics):
    """The mean product of the scores of two different words of a document."""
    weighted, n = topics / counts.sum(axis=0), counts.sum(axis=1)
    scores = weighted.T @ np.linalg.inv(weighted @ topics.T)
    pairs = np.square(counts @ scores).sum(axis=1) - counts @ np.square(scores).sum(axis=1)
    return pairs / (n * (n - 1))


def test_the_correction_matches_plain_numpy(simulate, monkeypatch):
    monkeypatch.setattr(NoisyShares, "_uses", property(lambda self: self.words.counts))
    corpus, truth = simulate(90, 0)
    rng, counts, data = np.random.default_rng(0), corpus.counts.toarray(), corpus.metadata
    sides = rng.integers(3, size=90)  # the third part is outside the refits' sample
    topics = [0.9 * truth.topics + 0.1 * rng.dirichlet(np.ones(30), 3) for _ in range(2)]
    halves = [
        {"topics": topics[x], "alpha": np.ones(3), "documents": np.flatnonzero(sides == x)}
        for x in range(2)
    ]
    first, second = (herfindahl(counts, each) for each in topics)
    gap = np.choose(sides, [first - second, second - first, 0]) / 2
    mean = np.where(sides == 2, first, (first + second) / 2)
    slope = sm.WLS(gap, np.c_[mean, np.ones(90), data["x"]], data["w"]).fit().params[0]
    expected = gap - slope * mean - np.average(gap - slope * mean, weights=data["w"])
    spec = AuditSpec([tb.Regression("herfindahl ~ x", weights="w")])
    (bound,) = bind_regressions(spec, Known(truth, None), corpus.lengths)
    doubled = list(side_by_side(WordCounts(corpus.counts), halves, 0))
    found = overfitting(Case(bound, truth.topics), doubled)
    assert found / bound.design.root == pytest.approx(expected)


def repeated_words(seed, size=600, terms=1500):
    """Documents that repeat their own rare words, and a random half that keep a fifth of them."""
    rng = np.random.default_rng(seed)
    means = rng.dirichlet(np.ones(3), size) @ rng.dirichlet(np.full(terms, 0.3), 3)
    own = rng.gamma(40 * means) + 1e-300
    short = rng.permutation(size) % 2
    counts = rng.multinomial(np.where(short, 30, 150), own / own.sum(axis=1, keepdims=True))
    return tb.Corpus(counts, metadata=pd.DataFrame({"short": short}))


@pytest.mark.slow
def test_shortening_texts_gives_no_effect_although_the_topics_overfit(monkeypatch):
    def mean_t():
        formulas = ["herfindahl ~ short", "entropy ~ short"]
        rows = [
            tb.audit(repeated_words(seed), formulas, **QUICK).refits().query("start == 'refit'")
            for seed in range(4)
        ]
        return np.mean([1.96 * x["estimate"] / (x["upper"] - x["estimate"]) for x in rows], axis=0)

    corrected = mean_t()
    monkeypatch.setattr(AuditedRegression, "needs_jackknife", False)
    uncorrected = mean_t()
    assert (np.abs(uncorrected) > 3).all()
    assert (np.abs(corrected) < 1.2).all()


def test_the_halves_divide_the_sample_and_are_resumed_and_verified(simulate, tmp_path):
    corpus, options = simulate(200, 1)[0], QUICK | {"sample": 151, "out": tmp_path}
    result = tb.audit(corpus, "herfindahl ~ x", workers=1, **options)
    first, second = (result.stored.arrays(f"refits/half-{x}") for x in range(2))
    assert (len(first["documents"]), len(second["documents"])) == (76, 75)
    assert not set(first["documents"]) & set(second["documents"])
    table = result.tidy()
    np.savez(tmp_path / "refits/half-1.npz", **second | {"topics": first["topics"]})
    assert "is not its topics' own" in str(tb.verify(tmp_path))
    (tmp_path / "estimates/000.npz").unlink()
    again = tb.audit(corpus, "herfindahl ~ x", workers=2, **options)
    pd.testing.assert_frame_equal(again.tidy(), table, check_exact=True)
    assert tb.verify(tmp_path)


def test_shares_need_no_halves(audited):
    assert not list(audited[2].stored.path.glob("refits/half*"))
