"""Tokens sampled a second by one Gibbs chain on poliblog5k, against tomotopy."""

import numpy as np
import tomotopy

import topicbounds as tb
from benchmarks.harness import cpu_seconds
from topicbounds.fit.gibbs import State, log_joint, sample_chain
from topicbounds.fit.priors import Priors

ALPHA, ETA = 0.1, 0.01
TURN = 5  # sweeps. The two take turns, so that a busy machine slows both alike.
OPERATIONS = 5  # to weigh a topic for a token: two multiply-adds and an addition


def run(data, quick):
    folder = data / "data" / "poliblog5k"
    corpus = tb.read_counts(folder / "poliblog5k.ldac.gz", vocabulary=folder / "vocab.txt.gz")
    return [race(corpus, n_topics, 1 if quick else 20) for n_topics in (20, 50, 200)]


def race(corpus, n_topics, turns):
    """Both start from random topics, and the times include that start."""
    options = {"alpha": ALPHA, "eta": ETA, "start": None, "burn_in": 0, "states": turns}
    next(sample_chain(corpus.counts, n_topics, np.random.default_rng(0), **options, thin=1))
    chain = sample_chain(corpus.counts, n_topics, np.random.default_rng(0), **options, thin=TURN)
    peer, seconds, peer_seconds = peer_model(corpus, n_topics), 0, 0
    for _ in range(turns):
        spent, state = cpu_seconds(lambda: next(chain))
        seconds += spent
        peer_seconds += cpu_seconds(lambda: peer.train(TURN, workers=1))[0]
    tokens = corpus.lengths.sum()
    return {
        "topics": n_topics,
        "million tokens/s": tokens * turns * TURN / seconds / 1e6,
        "tomotopy": tokens * turns * TURN / peer_seconds / 1e6,
        "ratio": peer_seconds / seconds,
        "of the peak": OPERATIONS * n_topics * tokens * turns * TURN / seconds / peak_rate(),
        "log joint a token": log_joint(state) / tokens,
        "tomotopy's": log_joint(peer_state(peer)) / tokens,
    }


def peak_rate(size=1536):
    """A core's float32 operations a second in a large matrix product, which is about its limit."""
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / cpu_seconds(lambda: matrix @ matrix.copy(), 3)[0]


def peer_model(corpus, n_topics):
    model = tomotopy.LDAModel(k=n_topics, alpha=ALPHA, eta=ETA, seed=0)
    model.optim_interval = 0  # keeps alpha fixed
    words = np.repeat(np.array(corpus.terms)[corpus.counts.indices], corpus.counts.data)
    for document in np.split(words, np.cumsum(corpus.lengths)[:-1]):
        model.add_doc(document.tolist())
    return model


def peer_state(model):
    """Its tokens' topics as our counts, so that one formula scores both."""
    shares = np.array([np.bincount(each.topics, minlength=model.k) for each in model.docs])
    topics = np.zeros((model.k, len(model.used_vocabs)))
    for document in model.docs:
        np.add.at(topics, (document.topics, document.words), 1)
    return State(shares + ALPHA, topics + ETA, Priors.first(ALPHA, ETA, model.k))
