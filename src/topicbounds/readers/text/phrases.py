"""Find the most frequent runs of two and three terms, and join them into single terms.

Texts come as blocks of term numbers, with a negative number wherever a phrase may not continue.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from topicbounds.core.arrays import Array

Blocks: TypeAlias = Callable[[], Iterable[Array]]
Phrase: TypeAlias = tuple[int, ...]

_BITS = 31
_LOW = (1 << _BITS) - 1


def frequent_phrases(
    blocks: Blocks, terms: Sequence[str], bigrams: int, trigrams: int
) -> list[Phrase]:
    """The most frequent of each length, among those seen twice. Ties go by alphabet."""
    pairs, counts = _tally(_pair_keys(block) for block in blocks())
    pairs, counts = pairs[counts > 1], counts[counts > 1]
    chosen = _best(np.column_stack([pairs >> _BITS, pairs & _LOW]), counts, terms, bigrams)
    # A trigram is no more frequent than its two pairs, so only frequent pairs need extending.
    # That keeps memory far below the number of distinct trigrams, which grows like the text.
    tried = 20 * trigrams
    while trigrams and pairs.size:
        floor = np.sort(counts)[-min(tried, len(counts))]
        common = pairs[counts >= floor]
        keys, times = _tally(_triple_keys(block, common) for block in blocks())
        keys, times = keys[times >= floor], times[times >= floor]
        if len(keys) >= trigrams or len(common) == len(pairs):
            first = common[keys >> _BITS]
            triples = np.column_stack([first >> _BITS, first & _LOW, keys & _LOW])
            return _best(triples, times, terms, trigrams) + chosen
        tried *= 8
    return chosen


def join_phrases(block: Array, phrases: dict[Phrase, int]) -> Array:
    """Put each phrase's number on its first term and -1 on the rest.

    Trigrams go first; where two phrases of one length overlap, the left one wins.
    """
    block = block.copy()
    for length in (3, 2):
        wanted = [phrase for phrase in phrases if len(phrase) == length]
        if not wanted or len(block) < length:
            continue
        openings = np.unique([first << _BITS | second for first, second, *_ in wanted])
        starts = np.flatnonzero(_find(_pair_keys(block[: len(block) - length + 2]), openings) >= 0)
        runs = block[starts[:, None] + np.arange(length)].tolist()
        free = 0
        for start, run in zip(starts.tolist(), runs, strict=True):
            if start >= free and (number := phrases.get(tuple(run))) is not None:
                free = start + length
                block[start], block[start + 1 : free] = number, -1
    return block


def _pair_keys(block: Array) -> Array:
    """One number for each pair of neighbours, negative if either of them is."""
    wide = block.astype(np.int64)
    return wide[:-1] << _BITS | wide[1:]


def _triple_keys(block: Array, common: Array) -> Array:
    found = _find(_pair_keys(block), common)
    both = (found[:-1] >= 0) & (found[1:] >= 0)
    return found[:-1][both] << _BITS | block[2:][both]


def _find(keys: Array, ordered: Array) -> Array:
    places = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1).astype(np.int64)
    return np.where(ordered[places] == keys, places, -1)


def _tally(batches: Iterable[Array]) -> tuple[Array, Array]:
    """The distinct keys, in order, and their counts."""
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    for batch in batches:
        parts.append(np.unique(batch[batch >= 0], return_counts=True))
        if sum(len(keys) for keys, _ in parts[1:]) > len(parts[0][0]):
            parts = [_merged(parts)]
    return _merged(parts)


def _merged(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    keys, counts = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return keys[order[starts]], np.add.reduceat(counts[order], starts)


def _best(phrases: Array, counts: Array, terms: Sequence[str], limit: int) -> list[Phrase]:
    if not (limit and len(counts)):
        return []
    near = np.flatnonzero(counts >= np.sort(counts)[-min(limit, len(counts))])
    ranked = sorted(near, key=lambda at: (-counts[at], [terms[each] for each in phrases[at]]))
    return [tuple(phrases[at].tolist()) for at in ranked[:limit]]
