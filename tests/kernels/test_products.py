import numpy as np
from scipy import sparse
from topicbounds.auditing import unbiased


def test_a_large_corpus_gets_the_same_mean_scores_to_single_precision(monkeypatch):
    rng = np.random.default_rng(0)
    counts, scores = rng.poisson(0.5, (30, 40)).astype(np.int32), rng.normal(size=(40, 19))
    monkeypatch.setattr(unbiased, "_LARGE", 0)
    monkeypatch.setattr(unbiased, "_BLOCK", 100)
    means = unbiased.Words(sparse.csr_array(counts)).mean(scores)
    np.testing.assert_allclose(means, counts @ scores / counts.sum(axis=1)[:, None], atol=1e-6)
