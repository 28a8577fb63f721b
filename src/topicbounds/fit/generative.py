"""Draw word counts from a topic model, without forming its word probabilities."""

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import checkpoint

BLOCK_TOKENS = 2_000_000


def draw_counts(
    shares: Array, topics: Array, lengths: Array, rng: np.random.Generator
) -> sparse.csr_array:
    """Row d is multinomial with ``lengths[d]`` trials and probabilities ``shares[d] @ topics``."""
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // BLOCK_TOKENS)) + 1
    blocks = [
        _draw_block(rng.multinomial(length, share), topics, rng)
        for length, share in zip(np.split(lengths, cuts), np.split(shares, cuts), strict=True)
    ]
    return sparse.vstack(blocks, format="csr")


def _draw_block(uses: Array, topics: Array, rng: np.random.Generator) -> sparse.csr_array:
    """Draw each topic's words at once, then deal them to the documents that use it."""
    checkpoint()
    documents = np.arange(len(uses), dtype=np.int32)
    terms = np.arange(topics.shape[1], dtype=np.int32)
    rows = np.concatenate([rng.permutation(documents.repeat(use)) for use in uses.T])
    columns = np.concatenate([terms.repeat(n) for n in rng.multinomial(uses.sum(axis=0), topics)])
    tokens = (np.ones(len(rows), dtype=np.int32), (rows, columns))
    return sparse.csr_array(tokens, shape=(len(documents), len(terms)))
