"""Count a stream of texts in one pass, holding only a block of them at a time."""

import io
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.readers.exports import PLACEHOLDER
from topicbounds.readers.text.phrases import frequent_phrases, join_phrases
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.text.tally import Tally, pair_keys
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
        if settings.phrases is None and (settings.bigrams or settings.trigrams):
            for block in blocks:  # phrases are known only after the last text
                np.save(spool, block)
            terms, limits = list(tokenizer.numbers), (settings.bigrams, settings.trigrams)
            found = frequent_phrases(lambda: (each[0] for each in _replay(spool)), terms, *limits)
            settings, blocks = replace(settings, phrases=found), _replay(spool)
        counts = _add_up(blocks, tokenizer, settings)
    dropped = tokenizer.dropped
    terms, notes = list(tokenizer.numbers), _language_notes(tokenizer, settings)
    vocabulary = settings.vocabulary
    if vocabulary is None:
        exclude = {w if w in tokenizer.numbers else tokenizer.term_for(w) for w in settings.exclude}
        chosen, lost = _choose_terms(counts, terms, settings, exclude)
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
    return Counted(kept, settings, dict(+dropped), markup_notes(dropped) + notes, reasons)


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


def _replay(spool: io.BufferedRandom) -> Iterator[Block]:
    spool.seek(0)
    while spool.peek(1):
        yield np.load(spool)


def _add_up(
    blocks: Iterable[Block], tokenizer: Tokenizer, settings: Preparation
) -> sparse.csr_array:
    phrases = {
        tuple(map(tokenizer.number, words)): tokenizer.number("_".join(words))
        for words in settings.phrases or ()
    }
    tally, height = Tally(), 0
    for tokens, documents in blocks:
        tokens = join_phrases(tokens, phrases) if phrases else tokens
        # Merged documents recur in many blocks.
        tally.add(pair_keys(documents, tokens), recurs=documents.min() < height)
        height = max(height, int(documents.max()) + 1)
    return tally.total((height, len(tokenizer.numbers)))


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


def _choose_terms(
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
    if settings.max_terms is not None and documents:
        tf_idf = (1 + np.log(np.maximum(totals, 1))) * np.log(documents / np.maximum(spread, 1))
        ranking = {"frequency": totals, "documents": spread, "tf-idf": tf_idf}
        scores = ranking[settings.rank_by].tolist()
        ranked = sorted(np.flatnonzero(kept).tolist(), key=lambda at: (-scores[at], terms[at]))
        beyond = np.isin(np.arange(len(terms)), ranked[settings.max_terms :])
        drop(f"terms beyond the top {settings.max_terms:,} by {settings.rank_by}", beyond)
    return sorted(terms[at] for at in np.flatnonzero(kept).tolist()), lost
