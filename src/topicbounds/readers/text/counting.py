"""Count the terms and phrases of a stream of texts, holding only a block of them at a time."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.readers.exports import PLACEHOLDER
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.text.tokens import Tokenizer

Text: TypeAlias = str | Sequence[str]
Phrase: TypeAlias = tuple[str, ...]
Block: TypeAlias = tuple[Array, Array]  # for each token, its term and its document
OUTSIDE = "terms outside the vocabulary"  # a reason for dropping tokens
_BLOCK_CHARACTERS = 3 << 20
_BREAK = -1  # ends each text: no phrase continues over a negative number


@dataclass(frozen=True)
class Counted:
    counts: sparse.csr_array  # a column for each term of preparation.vocabulary
    preparation: Preparation
    dropped: dict[str, int]  # tokens, by reason
    notes: list[str]
    reasons: dict[int, str]  # by document, why it would have no counts, unless it is blank

    def why_empty(self, names: Sequence[str]) -> list[str]:
        """Notes on the documents without counts, which have these names."""
        found: dict[str, list[str]] = {}
        for row, name in zip(np.flatnonzero(np.diff(self.counts.indptr) == 0), names, strict=True):
            found.setdefault(self.reasons.get(int(row), "they are blank"), []).append(name)
        return [f"Left out because {reason}: {listing(each)}." for reason, each in found.items()]


def count_stream(texts: Iterable[tuple[int, Text]], settings: Preparation) -> Counted:
    """Count (document number, text) pairs. Texts with the same number are added together."""
    tokenizer, reasons = Tokenizer(settings), dict[int, str]()
    blocks = _blocks(_without_placeholders(texts, settings, reasons), tokenizer)
    with tempfile.TemporaryFile() as spool:

        def replay() -> Iterator[Block]:
            spool.seek(0)
            while spool.peek(1):
                yield np.load(spool)

        if settings.phrases is None and (settings.bigrams or settings.trigrams):
            for block in blocks:  # phrases are known only after the last text
                np.save(spool, block)
            terms, limits = list(tokenizer.numbers), (settings.bigrams, settings.trigrams)
            found = _frequent_phrases(lambda: (each[0] for each in replay()), terms, *limits)
            settings, blocks = replace(settings, phrases=found), replay()
        counts = _add_up(blocks, tokenizer, settings)
    terms, notes = list(tokenizer.numbers), tokenizer.notes()
    vocabulary = settings.vocabulary
    if vocabulary is None:
        exclude = {w if w in tokenizer.numbers else tokenizer.term_for(w) for w in settings.exclude}
        vocabulary, lost = _choose_terms(counts, terms, settings, exclude)
        tokenizer.dropped.update(lost)
    columns = [tokenizer.number(term) for term in vocabulary]
    counts.resize((counts.shape[0], len(tokenizer.numbers)))
    kept = counts.tocsc()[:, columns].tocsr()  # which leaves each row in order, with no sorting
    if settings.vocabulary is not None:
        tokenizer.dropped[OUTSIDE] = int(counts.sum() - kept.sum())
        if unused := [term for term in vocabulary if tokenizer.numbers[term] >= len(terms)]:
            notes.append(f"Terms of the vocabulary that never occur: {listing(unused)}.")
    settings = replace(settings, phrases=settings.phrases or (), vocabulary=vocabulary)
    return Counted(kept, settings, dict(+tokenizer.dropped), notes, reasons)


def _without_placeholders(
    texts: Iterable[tuple[int, Text]], settings: Preparation, reasons: dict[int, str]
) -> Iterator[tuple[int, Text]]:
    for document, text in texts:
        raw = text if isinstance(text, str) else ""
        if len(raw) < 50 and not settings.keep_markup and PLACEHOLDER.fullmatch(raw):
            text, reasons[document] = "", "they are placeholders such as [deleted]"
        elif len(text) and not raw.isspace():
            reasons.setdefault(document, "they hold only stop words or dropped terms")
        yield document, text


def _blocks(texts: Iterable[tuple[int, Text]], tokenizer: Tokenizer) -> Iterator[Block]:
    stream = iter(texts)
    while batch := first_texts(stream, _BLOCK_CHARACTERS):
        documents, own = zip(*batch, strict=True)
        tokens, ends = tokenizer.encode(own)
        owners = np.repeat(np.array(documents, dtype=np.int32), np.diff(ends, prepend=0) + 1)
        yield np.insert(tokens, ends, _BREAK), owners


def first_texts(stream: Iterator[tuple[int, Text]], characters: int) -> list[tuple[int, Text]]:
    """Take texts until they have so many characters. A token in a list counts as six."""
    batch = []
    while characters > 0 and (pair := next(stream, None)):
        batch.append(pair)
        characters -= 1 + len(pair[1]) * (1 if isinstance(pair[1], str) else 6)
    return batch


def _add_up(
    blocks: Iterable[Block], tokenizer: Tokenizer, settings: Preparation
) -> sparse.csr_array:
    phrases = {
        tuple(map(tokenizer.number, words)): tokenizer.number("_".join(words))
        for words in settings.phrases or ()
    }
    tally, height = _Tally(), 0
    for tokens, documents in blocks:
        tokens = _join_phrases(tokens, phrases) if phrases else tokens
        # Merged documents recur in many blocks.
        tally.add(_pair_keys(documents, tokens), recurs=documents.min() < height)
        height = max(height, int(documents.max()) + 1)
    return tally.total((height, len(tokenizer.numbers)))


def _choose_terms(
    counts: sparse.csr_array, terms: Sequence[str], settings: Preparation, exclude: Collection[str]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The kept terms in alphabetical order, and the tokens lost to each rule."""
    totals = counts.sum(axis=0, dtype=np.int64)
    spread = np.bincount(counts.indices, minlength=len(terms))
    documents = int(np.count_nonzero(np.diff(counts.indptr)))
    kept, lost = totals > 0, {}

    def drop(reason: str, unwanted: Array) -> None:
        lost[reason] = int(totals[kept & unwanted].sum())
        kept[unwanted] = False

    drop("excluded terms", np.array([term in exclude for term in terms], dtype=bool))
    drop("rare terms", (totals < settings.min_count) | (spread < settings.min_documents))
    drop("terms in too many documents", spread > settings.max_share * documents + 1e-9)
    if settings.max_terms is not None and documents:
        tf_idf = (1 + np.log(np.maximum(totals, 1))) * np.log(documents / np.maximum(spread, 1))
        ranking = {"frequency": totals, "documents": spread, "tf-idf": tf_idf}
        scores = ranking[settings.rank_by].tolist()
        ranked = sorted(np.flatnonzero(kept).tolist(), key=lambda at: (-scores[at], terms[at]))
        beyond = np.isin(np.arange(len(terms)), ranked[settings.max_terms :])
        drop(f"terms beyond the top {settings.max_terms:,} by {settings.rank_by}", beyond)
    return tuple(sorted(terms[at] for at in np.flatnonzero(kept).tolist())), lost


def _frequent_phrases(
    blocks: Callable[[], Iterable[Array]], terms: Sequence[str], bigrams: int, trigrams: int
) -> tuple[Phrase, ...]:
    """The most frequent runs of two and three terms that recur. Ties go by alphabet."""
    pairs, counts = _frequent((_neighbours(block) for block in blocks()), 2)
    chosen = _best(pairs, counts, terms, bigrams)
    # A trigram is no more frequent than its two pairs, so only frequent pairs need extending.
    # That keeps memory far below the number of distinct trigrams, which grows like the text.
    tried = 20 * trigrams
    while trigrams and pairs.size:
        common = pairs[counts >= (floor := np.sort(counts)[-min(tried, len(counts))])]
        known = pd.Index(_pair_keys(*common.T))
        ends, times = _frequent((_triple_keys(block, known) for block in blocks()), floor)
        if len(ends) >= trigrams or len(common) == len(pairs):
            triples = np.column_stack([common[ends[:, 0]], ends[:, 1]])
            return _best(triples, times, terms, trigrams) + chosen
        tried *= 8
    return chosen


def _join_phrases(block: Array, phrases: dict[tuple[int, ...], int]) -> Array:
    """Put each phrase's number on its first term and -1 on the rest.

    Trigrams go first; where two phrases of one length overlap, the left one wins.
    """
    block = block.copy()
    for length in (3, 2):
        wanted = [phrase for phrase in phrases if len(phrase) == length]
        if not wanted or len(block) < length:
            continue
        openings = _pair_keys(*np.array(wanted).T[:2])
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
    return _pair_keys(block[:-1], block[1:])


def _triple_keys(block: Array, known: pd.Index) -> Array:
    """Where two known pairs overlap, the first one's place among them with the third term."""
    found = known.get_indexer(pd.Index(_neighbours(block)))
    return _pair_keys(found[:-1], block[2:])[found[1:] >= 0]


def _frequent(batches: Iterable[Array], least: int) -> tuple[Array, Array]:
    """The n x 2 pairs that are in these batches of keys at least so often, and their counts."""
    tally = _Tally()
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


def _pair_keys(first: Array, second: Array) -> Array:
    """One number for each pair, which is negative if either of them is."""
    return first.astype(np.int64) << 32 | second


class _Tally:
    """How often each pair occurs in the batches of keys. Negative keys are passed over."""

    def __init__(self) -> None:
        self._parts = [np.empty((3, 0), np.int32)]  # each has rows, columns and counts
        self._waiting = 0

    def add(self, keys: Array, recurs: bool = True) -> None:
        """Where earlier pairs may recur, adding up now and then keeps one entry for each."""
        distinct, times = np.unique(keys[keys >= 0], return_counts=True)
        self._parts.append(np.array([distinct >> 32, distinct & 0xFFFFFFFF, times], np.int32))
        self._waiting += len(distinct) if recurs else 0
        if self._waiting > self._parts[0].shape[1]:
            total = self.total().tocoo()
            self._parts, self._waiting = [np.array([*total.coords, total.data], np.int32)], 0

    def total(self, shape: tuple[int, int] | None = None) -> sparse.csr_array:
        rows, columns, counts = np.hstack(self._parts)
        shape = shape or (rows.max(initial=0) + 1, columns.max(initial=0) + 1)
        return sparse.csr_array((counts, (rows, columns)), shape)
