"""Count a stream of texts in one pass, holding only a block of them at a time."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.readers.exports import PLACEHOLDER
from topicbounds.readers.text.phrases import frequent_phrases, join_phrases
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.text.tokens import Tokenizer, looks_unsegmented, markup_notes

Text: TypeAlias = str | Sequence[str]
Block: TypeAlias = tuple[Array, Array]  # for each token, its term and its document
OUTSIDE = "terms outside the vocabulary"  # a reason for dropping tokens
_BLOCK_TOKENS = 1 << 19
_BREAK = -1  # ends each text, so that no phrase spans two


@dataclass(frozen=True)
class Counted:
    counts: sparse.csr_array  # a column for each term of preparation.vocabulary
    preparation: Preparation
    dropped: dict[str, int]  # tokens, by reason
    notes: list[str]
    placeholders: set[int]  # documents with a text such as [deleted]


def count_stream(texts: Iterable[tuple[int, Text]], settings: Preparation) -> Counted:
    """Count (document number, text) pairs. Texts with the same number are added together."""
    tokenizer, placeholders = Tokenizer(settings), set[int]()
    dropped = tokenizer.dropped
    if not settings.keep_markup:
        texts = _without_placeholders(texts, placeholders)
    blocks = _blocks(texts, tokenizer)
    if settings.phrases is None and (settings.bigrams or settings.trigrams):
        # Phrases are known only after the last text, so the tokens wait on disk.
        with tempfile.TemporaryFile() as spool:
            settings = replace(
                settings, phrases=_choose_phrases(blocks, spool, tokenizer, settings)
            )
            counts = _add_up(_replay(spool), tokenizer, settings)
    else:
        counts = _add_up(blocks, tokenizer, settings)
    terms, notes = list(tokenizer.numbers), _language_notes(tokenizer, settings)
    vocabulary = settings.vocabulary
    if vocabulary is None:
        exclude = {w if w in tokenizer.numbers else tokenizer.term_for(w) for w in settings.exclude}
        chosen, lost = choose_terms(counts, terms, settings, exclude)
        vocabulary = tuple(chosen)
        dropped.update(lost)
    columns = [tokenizer.number(term) for term in vocabulary]
    counts.resize((counts.shape[0], len(tokenizer.numbers)))
    kept = counts.tocsc()[:, columns].tocsr()  # which leaves each row in order, with no sorting
    if settings.vocabulary is not None:
        dropped[OUTSIDE] = int(counts.sum() - kept.sum())
        if unused := [term for term in vocabulary if tokenizer.numbers[term] >= len(terms)]:
            notes.append(f"Terms of the vocabulary that never occur: {listing(unused)}.")
    settings = replace(settings, phrases=settings.phrases or (), vocabulary=vocabulary)
    return Counted(kept, settings, dict(+dropped), markup_notes(dropped) + notes, placeholders)


def _without_placeholders(
    texts: Iterable[tuple[int, Text]], found: set[int]
) -> Iterator[tuple[int, Text]]:
    for document, text in texts:
        if len(text) < 50 and isinstance(text, str) and PLACEHOLDER.fullmatch(text):
            found.add(document)
            text = ""
        yield document, text


def _blocks(texts: Iterable[tuple[int, Text]], tokenizer: Tokenizer) -> Iterator[Block]:
    batch: list[tuple[int, Text]] = []
    size = 0
    for document, text in texts:
        batch.append((document, text))
        size += 1 + (len(text) // 6 if isinstance(text, str) else len(text))  # in words, roughly
        if size >= _BLOCK_TOKENS:
            yield _block(batch, tokenizer)
            batch, size = [], 0
    if batch:
        yield _block(batch, tokenizer)


def _block(batch: list[tuple[int, Text]], tokenizer: Tokenizer) -> Block:
    documents, texts = zip(*batch, strict=True)
    tokens, ends = tokenizer.encode(texts)
    owners = np.repeat(np.array(documents, dtype=np.int32), np.diff(ends, prepend=0) + 1)
    return np.insert(tokens, ends, _BREAK), owners


def _choose_phrases(
    blocks: Iterable[Block], spool: IO[bytes], tokenizer: Tokenizer, settings: Preparation
) -> tuple[tuple[str, ...], ...]:
    for block in blocks:
        spool.write(len(block[0]).to_bytes(8) + np.stack(block).tobytes())
    terms = list(tokenizer.numbers)
    found = frequent_phrases(
        lambda: (tokens for tokens, _ in _replay(spool)), terms, settings.bigrams, settings.trigrams
    )
    return tuple(tuple(terms[number] for number in phrase) for phrase in found)


def _replay(spool: IO[bytes]) -> Iterator[Block]:
    spool.seek(0)
    while length := int.from_bytes(spool.read(8)):
        tokens, documents = np.frombuffer(spool.read(8 * length), dtype=np.int32).reshape(2, -1)
        yield tokens, documents


def _add_up(
    blocks: Iterable[Block], tokenizer: Tokenizer, settings: Preparation
) -> sparse.csr_array:
    phrases = {
        tuple(map(tokenizer.number, words)): tokenizer.number("_".join(words))
        for words in settings.phrases or ()
    }
    keys, times, height = [np.empty(0, np.int64)], [np.empty(0, np.int32)], 0
    waiting = 0
    for tokens, documents in blocks:
        recurs, height = documents.min() < height, max(height, int(documents.max()) + 1)
        tokens = join_phrases(tokens, phrases) if phrases else tokens
        pairs = documents.astype(np.int64) << 32 | tokens
        distinct, counts = np.unique(pairs[tokens >= 0], return_counts=True)
        keys.append(distinct)
        times.append(counts.astype(np.int32))
        waiting += len(distinct) if recurs else 0
        # Merged documents recur in many blocks; adding up now and then keeps one entry for each.
        if waiting > max(len(keys[0]), _BLOCK_TOKENS):
            matrix = _matrix(keys, times, (height, len(tokenizer.numbers))).tocoo()
            keys, times = [matrix.row.astype(np.int64) << 32 | matrix.col], [matrix.data]
            waiting = 0
    return _matrix(keys, times, (height, len(tokenizer.numbers)))


def _matrix(keys: list[Array], times: list[Array], shape: tuple[int, int]) -> sparse.csr_array:
    rows = np.concatenate([(each >> 32).astype(np.int32) for each in keys])
    columns = np.concatenate([each.astype(np.int32) for each in keys])
    return sparse.csr_array((np.concatenate(times), (rows, columns)), shape=shape)


def _language_notes(tokenizer: Tokenizer, settings: Preparation) -> list[str]:
    if settings.tokenized:
        return []
    notes = []
    if settings.language not in (None, "english", "porter") and settings.stop_words is None:
        notes.append(f"No stop words are built in for {settings.language}; give a list.")
    if clause := next(filter(looks_unsegmented, tokenizer.numbers), None):
        notes.append(
            f"Text without spaces, such as {clause[:20]!r}, was counted clause by clause. Put "
            "spaces between its words first."
        )
    return notes


def choose_terms(
    counts: sparse.csr_array, terms: Sequence[str], settings: Preparation, exclude: Collection[str]
) -> tuple[list[str], dict[str, int]]:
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
    if settings.max_terms is not None:
        scores = _scores(settings.rank_by, totals, spread, documents).tolist()
        ranked = sorted(np.flatnonzero(kept).tolist(), key=lambda at: (-scores[at], terms[at]))
        beyond = np.isin(np.arange(len(terms)), ranked[settings.max_terms :])
        drop(f"terms beyond the top {settings.max_terms:,} by {settings.rank_by}", beyond)
    return sorted(terms[at] for at in np.flatnonzero(kept).tolist()), lost


def _scores(rank_by: str, totals: Array, spread: Array, documents: int) -> Array:
    if rank_by == "tf-idf":
        return (1 + np.log(np.maximum(totals, 1))) * np.log(documents / np.maximum(spread, 1))
    return totals if rank_by == "frequency" else spread
