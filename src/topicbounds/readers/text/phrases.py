"""Find the most frequent runs of two and three terms, and join them into single terms.

Texts come as blocks of term numbers, with a negative number wherever a phrase may not continue.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.readers.text.tally import Tally, pair_keys

Phrase: TypeAlias = tuple[str, ...]


def frequent_phrases(
    blocks: Callable[[], Iterable[Array]], terms: Sequence[str], bigrams: int, trigrams: int
) -> tuple[Phrase, ...]:
    """The most frequent of each length, among those seen twice. Ties go by alphabet."""
    pairs, counts = _frequent((_neighbours(block) for block in blocks()), 2)
    chosen = _best(pairs, counts, terms, bigrams)
    # A trigram is no more frequent than its two pairs, so only frequent pairs need extending.
    # That keeps memory far below the number of distinct trigrams, which grows like the text.
    tried = 20 * trigrams
    while trigrams and pairs.size:
        common = pairs[counts >= (floor := np.sort(counts)[-min(tried, len(counts))])]
        known = pd.Index(pair_keys(*common.T))
        ends, times = _frequent((_triple_keys(block, known) for block in blocks()), floor)
        if len(ends) >= trigrams or len(common) == len(pairs):
            triples = np.column_stack([common[ends[:, 0]], ends[:, 1]])
            return _best(triples, times, terms, trigrams) + chosen
        tried *= 8
    return chosen


def join_phrases(block: Array, phrases: dict[tuple[int, ...], int]) -> Array:
    """Put each phrase's number on its first term and -1 on the rest.

    Trigrams go first; where two phrases of one length overlap, the left one wins.
    """
    block = block.copy()
    for length in (3, 2):
        wanted = [phrase for phrase in phrases if len(phrase) == length]
        if not wanted or len(block) < length:
            continue
        openings = pair_keys(*np.array(wanted).T[:2])
        keys = pd.Index(_neighbours(block[: len(block) - length + 2]))
        starts = np.flatnonzero(keys.isin(openings))
        runs = block[starts[:, None] + np.arange(length)].tolist()
        free = 0
        for start, run in zip(starts.tolist(), runs, strict=True):
            if start >= free and (number := phrases.get(tuple(run))) is not None:
                free = start + length
                block[start], block[start + 1 : free] = number, -1
    return block


def _neighbours(block: Array) -> Array:
    return pair_keys(block[:-1], block[1:])


def _triple_keys(block: Array, known: pd.Index) -> Array:
    """Where two known pairs overlap, the first one's place among them with the third term."""
    found = known.get_indexer(pd.Index(_neighbours(block)))
    return pair_keys(found[:-1], block[2:])[found[1:] >= 0]


def _frequent(batches: Iterable[Array], least: int) -> tuple[Array, Array]:
    """The n x 2 pairs that are in these batches of keys at least so often, and their counts."""
    tally = Tally()
    for keys in batches:
        tally.add(keys)
    total = tally.total().tocoo()
    return np.column_stack(total.coords)[total.data >= least], total.data[total.data >= least]


def _best(phrases: Array, counts: Array, terms: Sequence[str], limit: int) -> tuple[Phrase, ...]:
    if not (limit and len(counts)):
        return ()
    near = np.flatnonzero(counts >= np.sort(counts)[-min(limit, len(counts))])
    ranked = sorted((-counts[at], tuple(terms[each] for each in phrases[at])) for at in near)
    return tuple(phrase for _, phrase in ranked[:limit])
