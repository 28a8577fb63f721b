"""Count the terms and phrases of a stream of texts, holding only a block of them at a time."""

import html
import re
import string
import tempfile
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html.entities import html5
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.core.metadata.parsing import as_text
from topicbounds.readers.exports import ENTITY, MARKUP, PLACEHOLDER
from topicbounds.readers.text.preparation import ENGLISH, WORDS, Preparation

Text: TypeAlias = str | Sequence[str]
Phrase: TypeAlias = tuple[str, ...]
Block: TypeAlias = tuple[Array, Array]  # for each token, its term and its document
OUTSIDE = "terms outside the vocabulary"  # a reason for dropping tokens
_BLOCK_CHARACTERS = 3 << 20
_BREAK = -1  # ends each text: no phrase continues over a negative number
ENTITIES = "HTML codes"
# Dropped words keep a place in the stream under a negative number, so that they can be tallied.
DROPPED = {-1: "stop words", -2: "short words", -3: "words with digits", -4: ENTITIES}
_STOP, _SHORT, _DIGITS, _ENTITY = DROPPED
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*"
_WORD = regex.compile(rf"{_LETTERS}(?:['_]{_LETTERS})*")
_ASCII_WORD = re.compile(r"[^\W_]+(?:['_][^\W_]+)*", re.ASCII)  # the same, but faster
_DIGIT = regex.compile(r"\p{N}")
_WHOLE_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{M}]{12}")
_SPELLINGS = str.maketrans({"\u2019": "'", "\u02bc": "'", "\u00ad": None, "\ufffe": None})
_TURKISH = str.maketrans({"I": "\u0131", "\u0130": "i"})
_ELIDING = ("french", "italian", "catalan")  # l'économie is two words
_AROUND = string.punctuation.replace("&", "").replace(";", "")  # those two make HTML codes
_MOST_CACHED = 1 << 18
_ANY_SIGN = "|".join(sign for sign, _ in MARKUP.values())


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


class Tokenizer(dict[str, bytes]):
    """Maps each run of characters between spaces to its term numbers, packed as int32.

    Such runs repeat, so the pattern, stop list and stemmer see each one once. Arrow splits the
    texts and finds their distinct runs, without making a Python object of every word.
    """

    def __init__(self, preparation: Preparation) -> None:
        self.numbers: dict[str, int] = {}  # by term, in order of first use
        self.dropped = Counter[str]()  # by reason
        self._settings = preparation
        self._english = preparation.language in ("english", "porter")
        self._rule = [regex.compile(each) for each in WORDS.get(preparation.words or "", ())]
        special = self._rule or preparation.tokenized or preparation.keep_case
        self._usual = not special and preparation.language != "turkish"
        self._stemmer = Stemmer.Stemmer(preparation.stemmer, 0) if preparation.stemmer else None
        stop_words: Iterable[str] | None = preparation.stop_words
        if stop_words is None:
            stop_words = ENGLISH if self._english and not preparation.tokenized else ()
        self._stop = frozenset(map(self._folded, stop_words))

    def encode(self, texts: Sequence[str | Iterable[str]]) -> tuple[Array, Array]:
        """The term numbers of these texts, one after another, and where each text ends."""
        lists = self._split(texts)
        runs = lists.flatten().dictionary_encode()
        if self._usual:  # most distinct runs are a word again, with a capital or a comma
            bare = pc.ascii_lower(pc.ascii_trim(runs.dictionary, _AROUND)).dictionary_encode()
            runs = bare.take(runs.indices)
        packed = list(map(self.__getitem__, runs.dictionary.to_numpy(zero_copy_only=False)))
        numbers = np.frombuffer(b"".join(packed), dtype=np.int32)
        sizes = np.fromiter(map(len, packed), np.int64, len(packed)) // 4
        times = np.bincount(runs.indices.to_numpy(), minlength=len(packed)).repeat(sizes)
        for number, reason in DROPPED.items():
            self.dropped[reason] += int(times[numbers == number].sum())
        # A run gives any number of terms, so each is expanded to its stretch of those kept.
        starts = np.concatenate([[0], np.cumsum(numbers >= 0)])[np.append(0, sizes.cumsum())]
        terms = pa.LargeListArray.from_arrays(starts, numbers[numbers >= 0]).take(runs.indices)
        return terms.values.to_numpy(), terms.offsets.to_numpy()[lists.offsets.to_numpy()[1:]]

    def _split(self, texts: Sequence[str | Iterable[str]]) -> pa.Array:
        if self._settings.tokenized or not all(isinstance(text, str) for text in texts):
            lists = [text.split() if isinstance(text, str) else list(text) for text in texts]
            return pa.array(lists, pa.list_(pa.large_string()))
        as_bytes = [str(text).encode(errors="replace") for text in texts]
        encoded = pa.array(as_bytes, pa.binary()).view(pa.string())
        if not self._settings.keep_markup:
            encoded = _without_markup(encoded, self.dropped)
        return pc.ascii_split_whitespace(encoded)

    def number(self, term: str) -> int:
        return self.numbers.setdefault(term, len(self.numbers))

    def term_for(self, word: str) -> str:
        """A word as it would be counted."""
        word = self._folded(word)
        return self._stemmer.stemWord(word) if self._stemmer else word

    def notes(self) -> list[str]:
        """On the markup that was dropped, and on languages that need the user's help."""
        notes, settings = [], self._settings
        times = {name: self.dropped[name] for name in (*MARKUP, ENTITIES)}
        if found := [f"{n:,} {name[: -1 if n == 1 else None]}" for name, n in times.items() if n]:
            notes.append(
                f"Not counted as words: {', '.join(found)}. To keep them, use --keep-markup."
            )
        if settings.tokenized:
            return notes
        if settings.language and not self._english and settings.stop_words is None:
            notes.append(f"No stop words are built in for {settings.language}; give a list.")
        if clause := next((x for x in self.numbers if not x.isascii() and _UNSPACED.search(x)), ""):
            notes.append(
                f"Text without spaces, such as {clause[:20]!r}, was counted clause by clause. Put "
                "spaces between its words first."
            )
        return notes

    def __missing__(self, run: str) -> bytes:
        if len(self) >= _MOST_CACHED:
            self.clear()
        if self._usual and run.isascii() and run.isalpha():  # most are, and are in lower case
            numbers = [self._classify(run)]
        elif self._settings.tokenized:
            text = self._folded(run)
            numbers = [_STOP if text in self._stop else self.number(text)] if text else []
        else:
            coded = "&" in run and not self._settings.keep_markup
            text, codes = _decoded(run) if coded else (run, 0)
            numbers = [*map(self._classify, self._words(self._folded(text))), *[_ENTITY] * codes]
        packed = self[run] = array("i", numbers).tobytes()
        return packed

    def _words(self, text: str) -> list[str]:
        bare = text.strip(string.punctuation)
        if self._rule:
            deleted, word = self._rule
            whole = bare in self._stop and deleted.pattern  # or we'll would become well
            return [bare] if whole else word.findall(deleted.sub("", text))
        if self._settings.language in _ELIDING and "'" in text:
            return _WORD.findall(text.replace("'", " "))
        if bare.isalpha():
            return [bare]
        return (_ASCII_WORD if text.isascii() else _WORD).findall(text)

    def _folded(self, text: str) -> str:
        if self._settings.tokenized:
            return as_text(text)
        if not (text.isascii() or self._rule):
            text = unicodedata.normalize("NFKC", text.translate(_SPELLINGS))
        if self._settings.keep_case:
            return text
        return (text.translate(_TURKISH) if self._settings.language == "turkish" else text).lower()

    def _classify(self, word: str) -> int:
        plain = word.removesuffix("'s") if self._english and not self._rule else word
        if word in self._stop or plain in self._stop:
            return _STOP
        if not (self._settings.keep_numbers or plain.isalpha()) and _DIGIT.search(plain):
            return _DIGITS
        if len(plain) < self._settings.min_length and not _WHOLE_SYLLABLE.match(plain):
            return _SHORT
        return self.number((self._stemmer and self._stemmer.stemWord(plain)) or plain)


def _without_markup(texts: pa.Array, dropped: Counter[str]) -> pa.Array:
    """One quick pass finds the texts that may have any, and the patterns see only those."""
    marked = pc.match_substring_regex(texts, _ANY_SIGN)
    if not len(some := texts.filter(marked)):
        return texts
    for name, (sign, pattern) in MARKUP.items():
        found = some.filter(signed := pc.match_substring_regex(some, sign))
        if isinstance(pattern, str):
            dropped[name] += pc.sum(pc.count_substring_regex(found, pattern), min_count=0).as_py()
            found = pc.replace_substring_regex(found, pattern, " ")
        else:
            pairs = [regex.subn(pattern, " ", text) for text in found.to_pylist()]
            dropped[name] += sum(count for _, count in pairs)
            found = pa.array([text for text, _ in pairs], texts.type)
        some = pc.replace_with_mask(some, signed, found)
    return pc.replace_with_mask(texts, marked, some)


def _decoded(text: str) -> tuple[str, int]:
    """With a character for each code such as &amp;, and how many there were."""

    def character(entity: re.Match[str]) -> str:
        known = entity[1].startswith("#") or f"{entity[1]};" in html5
        return html.unescape(f"&{entity[1]};") if known else entity[0]

    plain, count = ENTITY.subn(character, text)
    return plain, count * (plain != text)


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
