"""From a text to the numbers of its terms, without what its author did not write."""

import html
import re
import string
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from html.entities import html5

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import Stemmer

from topicbounds.core.arrays import Array
from topicbounds.core.metadata.parsing import as_text
from topicbounds.readers.exports import ENTITY, MARKUP
from topicbounds.readers.text.preparation import WORDS, Preparation
from topicbounds.readers.text.stop_words import ENGLISH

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
