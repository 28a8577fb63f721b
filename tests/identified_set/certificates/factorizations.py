"""Exact factorizations found with no help from the certificates, and fits to try them on."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import topicbounds as tb

KINDS = ["plain", "zeros", "twins", "pieces", "pure documents", "sparse"]


def fit_of_kind(kind, count, rng):
    """A small fit with metadata. Most kinds have some nearly pure words, as real fits do."""
    documents, terms = rng.choice([12, 30]) * count, rng.choice([4, 12]) * count
    share_prior, topic_prior = rng.choice([0.5, 1, 3]), rng.choice([0.1, 0.3, 1])
    if kind == "pure documents":
        share_prior, topic_prior = 0.1, 3
    if kind == "sparse":
        share_prior, topic_prior = 0.03, 0.03
    shares = rng.dirichlet(np.full(count, share_prior), documents)
    topics = rng.dirichlet(np.full(terms, topic_prior), count)
    if kind == "zeros":
        shares, topics = (np.where(x > np.quantile(x, 0.1), x, 0) + 0 for x in (shares, topics))
        shares[shares.sum(axis=1) == 0] = 1
    if kind == "twins":
        gap = rng.choice([0.3, 1e-2, 1e-4, 1e-7])
        topics[1] = (1 - gap) * topics[0] + gap * topics[1]
    if kind == "pieces":
        shares, topics = polygon_in_a_hexagon(rng.uniform(0.8, 1), documents, rng)
    shares, topics = (x / x.sum(axis=1, keepdims=True) for x in (shares, topics))
    return with_metadata(shares, topics, rng)


def polygon_in_a_hexagon(size, documents, rng):
    """Two triangles, far apart, fit between a hexagon of documents and the hexagon around it."""
    corners = np.cos(np.pi / 3 * (np.arange(6)[:, None] - 2 * np.arange(3)))
    shares = 1 + size * corners[np.arange(documents) % 6]
    return shares, 1 + corners.T + rng.uniform(0, 0.02, (3, 6))


def with_metadata(shares, topics, rng):
    count = len(shares)
    metadata = pd.DataFrame(
        {
            "x": rng.normal(size=count) + 3 * shares[:, 0],
            "z": rng.normal(size=count),
            "y": rng.normal(size=count) + 4 * shares[:, 0],
            "w": rng.uniform(0.2, 3, count),
            "firm": rng.permutation(np.arange(count) % 4),
            "year": np.arange(count) % 6,
            "day": np.arange(count),
            "pair": np.arange(count) // 2,
        }
    )
    return tb.Factorization(shares, topics, metadata=metadata)


def exact_mixings(shares, topics, rng, steps=60):
    """Matrices Q whose factorizations have no negative entry, in the fit's order of topics."""
    found = [np.eye(len(topics)), *_walk_on_the_boundary(shares, topics, rng, steps)]
    if len(topics) == 3:
        found += _triangles_anywhere(shares, topics, rng)
    for mixing in found:
        inverse = np.linalg.inv(mixing)
        if min((shares @ inverse).min(), (mixing @ topics).min()) > -1e-13:
            yield mixing[linear_sum_assignment(-(mixing * inverse.T).T)[1]]


def _walk_on_the_boundary(shares, topics, rng, steps):
    mixing = np.eye(len(topics))
    for _ in range(steps):
        for _ in range(len(topics)):
            mover, toward = rng.choice(len(topics), 2, replace=False)
            left, right = (shares @ np.linalg.inv(mixing)).clip(0), (mixing @ topics).clip(0)
            gaps = right[toward] - right[mover]
            both = left[:, mover] + left[:, toward]
            with np.errstate(all="ignore"):
                away = np.max(-right[mover] / gaps, where=gaps > 0, initial=-1e3)
                closer = np.min(left[:, toward] / both, where=left[:, mover] > 0, initial=0.99)
            mixing[mover] += 0.99999 * rng.choice([away, closer]) * (mixing[toward] - mixing[mover])
        yield mixing.copy()


def _triangles_anywhere(shares, topics, rng, tries=3000):
    """Corners on the edge of the simplex of words, in any direction, so any piece can be hit."""
    centre = shares.mean(axis=0)
    angles = rng.uniform(0, 7, (tries, 1)) + 2.1 * np.arange(3) + rng.normal(0, 0.2, (tries, 3))
    rays = np.cos(angles[..., None] + 2 * np.pi / 3 * np.arange(3))
    lengths = 1 / (-(rays @ topics) / (centre @ topics + 1e-200)).max(axis=2, keepdims=True)
    mixings = centre + 0.99999 * lengths * rays
    mixings = mixings[np.abs(np.linalg.det(mixings)) > 1e-4]
    return list(mixings[(shares @ np.linalg.inv(mixings)).min(axis=(1, 2)) >= 0][:30])
