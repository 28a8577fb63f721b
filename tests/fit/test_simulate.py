import numpy as np
import pytest
from scipy import stats

import topicbounds as tb
from topicbounds.fit import simulate

KINDS = ["pure", "dirichlet", "correlated", "pachinko"]
TOPICS = np.random.default_rng(0).dirichlet(np.ones(12), 9)


@pytest.mark.parametrize("kind", KINDS)
def test_counts_are_multinomial_around_the_true_probabilities(kind, monkeypatch):
    monkeypatch.setattr(simulate, "BLOCK_TOKENS", 70_000)
    corpus, truth = tb.simulate_corpus(TOPICS, 300, 2_000, shares=kind)
    expected = 2_000 * truth.shares @ truth.topics
    pearson = ((corpus.counts.toarray() - expected) ** 2 / expected).sum()
    assert 0.001 < stats.chi2.sf(pearson, 300 * 11) < 0.999
    assert (corpus.lengths == 2_000).all()


def test_shares_have_their_stated_shape():
    pure, dirichlet, correlated, pachinko = (
        tb.simulate_corpus(TOPICS, 20_000, 1, shares=kind, alpha=0.5)[1].shares for kind in KINDS
    )
    assert (pure.max(axis=1) == 1).all()
    assert (dirichlet**2).sum(axis=1).mean() == pytest.approx(1.5 / 5.5, rel=0.01)
    logs = np.log(correlated)
    assert np.var(logs[:, 0] - logs[:, 1]) == pytest.approx(2, rel=0.05)
    assert np.var(logs[:, 0] - logs[:, 8]) == pytest.approx(4, rel=0.05)
    together = np.corrcoef(pachinko.T)
    assert together[0, 1] > 0 > together[0, 8]


def test_given_shares_are_used_and_the_seed_decides_the_words():
    shares = np.eye(9)[:4]
    first, truth = tb.simulate_corpus(TOPICS, 4, 50, shares=shares, seed=1)
    again, other = (tb.simulate_corpus(TOPICS, 4, 50, shares=shares, seed=s)[0] for s in (1, 2))
    assert np.array_equal(truth.shares, shares)
    assert (first.counts != again.counts).nnz == 0 < (first.counts != other.counts).nnz


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": "dirichlit"}, "Did you mean 'dirichlet'"),
        ({"shares": np.eye(9)}, "9 rows for 4 documents"),
        ({"alpha": 0}, "above zero"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.simulate_corpus(TOPICS, 4, 50, **options)
