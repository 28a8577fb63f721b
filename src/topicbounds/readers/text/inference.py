"""Find how another program counted its texts, from its model's terms and a sample of texts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import Stemmer

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.readers.text.counting import count_stream
from topicbounds.readers.text.preparation import ENGLISH, SNOWBALL, WORDS, Preparation

SAMPLED_CHARACTERS = 500_000
OWN_TOKENS = "Give the counts, or as texts the program's own tokens with spaces between them."
_LEAST_UNCHANGED = 0.8  # of stems, by stemming them again; of whole words it is about a half
_MOST_MISSED = 0.02  # of the model's words
_MOST_PLURALS = 0.1


def preparation_like(terms: Sequence[str], frequencies: Array, texts: Sequence[str]) -> Preparation:
    """The settings under which the texts come nearest to the model's frequencies of its V terms."""
    known, words = set(terms), Counter(re.findall(r"[^\W\d]+", " ".join(texts).lower()))
    if not (stemmer := _stemmer(terms, words)):
        _refuse_lemmas(known, words)
    plain = Preparation(
        keep_case=bool(frequencies @ [term != term.lower() for term in terms] > _MOST_MISSED),
        keep_numbers=any(re.search(r"\d", term) for term in terms),
        min_length=1 if any(len(term) == 1 for term in terms) else 2,
        stop_words=(),
        stem=False,
        vocabulary=tuple(terms),
    )
    rules, stop_lists = _rules(plain, frequencies), _stop_lists(known, stemmer)
    phrases = [parts for term in terms if len(parts := tuple(term.split("_"))) in (2, 3)]
    choices: tuple[list[dict[str, Any]], ...] = (
        [{"phrases": phrases}] * bool(phrases),
        [{"stop_words": each} for each in stop_lists[1:]],
        [{"words": each} for each in rules[1:]],
        [{"keep_markup": True}],
    )

    def distance(settings: Preparation) -> float:
        counts = count_stream(((0, text) for text in texts), settings).counts.sum(axis=0)
        return round(np.abs(counts / max(counts.sum(), 1) - frequencies).sum(), 9)

    best = replace(plain, words=rules[0], stop_words=stop_lists[0])
    best = replace(best, language=stemmer, stem=True) if stemmer else best
    for options in filter(None, choices):
        best = min([best, *(replace(best, **each) for each in options)], key=distance)
    return best


def _stemmer(terms: Sequence[str], words: Counter[str]) -> str | None:
    """Of those that leave the terms as they are, the one that finds most and loses few."""
    parts = [part for term in terms for part in term.split("_")]
    whole = set(parts) & set(words)
    found: dict[str | None, int] = {}
    english = sum(words[word] for word in ENGLISH) > words.total() / 8
    for name in dict.fromkeys(("english", "porter", *(() if english else Stemmer.algorithms()))):
        stems = Stemmer.Stemmer(name, 0).stemWords
        if np.mean([a == b for a, b in zip(parts, stems(parts), strict=True)]) >= _LEAST_UNCHANGED:
            given = set(parts).intersection(stems(list(words)))
            found[name] = len(given) if len(whole - given) <= len(given) / 20 else -1
        found.setdefault(None, len(whole))  # so only English wins a tie with whole words
    return max(found, key=found.__getitem__)


def _rules(plain: Preparation, frequencies: Array) -> list[str | None]:
    """The ways to find words that can give the terms. None gives one with a space, for example."""
    terms, missed = plain.vocabulary or (), {}
    for rule in (None, *WORDS):
        counts = count_stream(enumerate(terms), replace(plain, words=rule, keep_markup=True)).counts
        missed[rule] = frequencies * (counts.diagonal() == 0)
    least = min(missed.values(), key=np.sum)
    if least.sum() > _MOST_MISSED:
        worst = (terms[at] for at in np.argsort(-least)[: np.count_nonzero(least)])
        raise InputError(
            f"The model has terms that counting the texts cannot give: {listing(worst, 4)}. Count "
            "them with the model's own program, and give those counts."
        )
    return [rule for rule, each in missed.items() if each.sum() <= least.sum() + 1e-4]


def _stop_lists(known: set[str], stemmer: str | None) -> list[tuple[str, ...]]:
    """Our stop words that give no term. With stems those may have gone too: others gives other."""
    stems = Stemmer.Stemmer(stemmer).stemWords if stemmer else list
    absent = {x for x in ENGLISH if known.isdisjoint(stems([x, x.replace("'", ""), *x.split("'")]))}
    usual = [SNOWBALL, ENGLISH] * bool(stemmer and "the" not in known)
    usual += [each - {word for word in each if "'" in word} for each in usual]
    return [tuple(sorted(absent | each)) for each in (*usual, frozenset[str]())]


def _refuse_lemmas(known: set[str], words: Counter[str]) -> None:
    """A model of whole words has some plurals of its terms, and one of lemmas next to none."""
    plurals = Counter({w: n for w, n in words.items() if w[-1] == "s" and w[:-1] in known})
    lost = Counter({word: n for word, n in plurals.items() if word not in known and len(word) > 3})
    content = sum(n for word, n in words.items() if word in known and word not in ENGLISH)
    kept = sum(term + "s" in known for term in known) / len(known)
    if kept < 0.02 and lost.total() > max(_MOST_PLURALS * content, 20):
        raise InputError(
            "The model's terms seem to be lemmas, or stems of an unknown kind: it lacks "
            f"{listing((word for word, _ in lost.most_common()), 4)}. {OWN_TOKENS}"
        )
