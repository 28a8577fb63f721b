import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import topicbounds as tb

# Inherited by parallel workers, whose thread pools would otherwise fight over the same cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and reference cases, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder


def short_documents(size, seed, lengths=(60, 25)):
    """Three topics of 30 words. Group x has more of the first, and longer documents."""
    rng = np.random.default_rng(seed)
    topics = np.kron(np.eye(3), np.ones(10)) * rng.uniform(0.5, 1.5, 30) + 0.01
    topics /= topics.sum(axis=1, keepdims=True)
    x = rng.integers(2, size=size)
    shares = rng.gamma(np.where(x[:, None], [0.6, 0.3, 0.3], [0.3, 0.6, 0.3]))
    shares /= shares.sum(axis=1, keepdims=True)
    firm = np.arange(size) % 40
    metadata = pd.DataFrame(
        {
            "x": x,
            "y": 2 * shares[:, 0] + 0.3 * x + 0.02 * firm + 0.3 * rng.standard_normal(size),
            "z": rng.standard_normal(size),
            "w": rng.uniform(0.5, 2, size),
            "firm": firm,
            "year": np.arange(size) // 40,
        }
    )
    terms = [f"{theme}{number}" for theme in ("oil", "tax", "war") for number in range(10)]
    counts = rng.multinomial(np.where(x, *lengths), shares @ topics)
    corpus = tb.Corpus(counts, terms=terms, metadata=metadata)
    return corpus, tb.Factorization(shares, topics, terms=terms, metadata=metadata)


@pytest.fixture(scope="session")
def simulate():
    return short_documents


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """A corpus, its true model, and an audit of every share that no test may change."""
    corpus, truth = short_documents(400, 0)
    out = tmp_path_factory.mktemp("audit")
    return corpus, truth, tb.audit(corpus, "shares ~ x", topics=3, refits=3, out=out, workers=1)
