import math
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from topicbounds import InputError, Preparation, count_texts
from topicbounds.readers.text import counting
from topicbounds.readers.text.preparation import ENGLISH

WORDS = ["rates", "Rate", "the", "running,", "(runs)", "a", "state", "non-farm", "jobs.", "\n"]


def totals(texts, **settings):
    corpus = count_texts(texts, Preparation(**settings))
    return dict(zip(corpus.terms, corpus.counts.sum(axis=0).tolist(), strict=True))


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=30), min_size=1, max_size=6))
def test_counts_match_scikit_learn_whatever_the_block_size(documents):
    texts = [" ".join(["value", *words]) for words in documents]
    words, stemmer = CountVectorizer().build_analyzer(), Stemmer.Stemmer("english")
    peer = CountVectorizer(
        analyzer=lambda t: stemmer.stemWords(w for w in words(t) if w not in ENGLISH)
    )
    expected = peer.fit_transform(texts).toarray()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_BLOCK_CHARACTERS", 24)
        patch.setattr(counting, "_MOST_CACHED", 3)
        corpus = count_texts(texts)
    assert corpus.terms == tuple(peer.get_feature_names_out())
    assert np.array_equal(corpus.counts.toarray(), expected)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("caf\u00e9 cafe\u0301 CAF\u00c9", None, {"caf\u00e9": 3}),
        (
            "मुद्रास्फीति, инфляция تضخم 金",
            None,
            dict.fromkeys(["मुद्रास्फीति", "инфляция", "تضخم", "金"], 1),
        ),
        ("in\ufb02ation in\u00adflation", "english", {"inflat": 2}),
        ("The Fed\u2019s M2 isn\u2019t 3.5% of interest", "english", {"fed": 1, "interest": 1}),
        ("l'économie économies", "french", {"économ": 2}),
        ("Häuser Haus", "german", {"haus": 2}),
        ("the rates", None, {"the": 1, "rates": 1}),
    ],
)
def test_words(text, language, expected):
    assert totals([text], language=language) == expected


def test_each_step_is_an_option():
    text = ["the rates of M2 x"]
    assert totals(text, stem=False) == {"rates": 1}
    assert totals(text, keep_numbers=True, min_length=1) == {"rate": 1, "m2": 1, "x": 1}
    assert totals(text, stop_words=["RATES", "of"]) == {"the": 1}
    assert totals(["rates jobs wages"], exclude=["rate", "jobs"]) == {"wage": 1}


def test_every_token_is_accounted_for():
    corpus = count_texts(["the rates x 1990 rates jobs"], Preparation(min_count=2))
    assert corpus.lengths.sum() == 2
    assert corpus.dropped_tokens == dict.fromkeys(
        ["stop words", "short words", "words with digits", "rare terms"], 1
    )
    assert corpus.labels.language == "english"


def test_unspaced_text_is_pointed_out():
    corpus = count_texts(["中国人民银行货币政策委员会召开例会"], Preparation(language=None))
    assert "without spaces" in corpus.notes[0]


def test_vocabulary_rules():
    texts = [list("aaaaabbbbc"), list("acd"), list("ac"), list("ae")]
    assert list(totals(texts, max_terms=2)) == ["a", "b"]
    assert list(totals(texts, max_terms=2, rank_by="documents")) == ["a", "c"]
    assert list(totals(texts, min_documents=2, max_share=0.75)) == ["c"]
    assert (1 + math.log(3)) * math.log(4 / 3) < math.log(4)  # so d, seen once, beats c
    assert list(totals(texts, max_terms=2, rank_by="tf-idf")) == ["b", "d"]


def plain_phrases(texts, length, limit):
    seen = Counter(tuple(t[at : at + length]) for t in texts for at in range(len(t) - length + 1))
    return sorted((p for p in seen if seen[p] > 1), key=lambda p: (-seen[p], p))[:limit]


def plain_join(words, phrases):
    for length in (3, 2):
        at, joined = 0, []
        while at < len(words):
            step = length if tuple(words[at : at + length]) in phrases[length] else 1
            joined.append("_".join(words[at : at + step]))
            at += step
        words = joined
    return words


@given(
    st.lists(st.text("abcdefg", min_size=1, max_size=150).map(list), min_size=1, max_size=8),
    st.integers(0, 4),
    st.integers(0, 3),
)
def test_phrases_match_a_plain_count(texts, bigrams, trigrams):
    phrases = {2: plain_phrases(texts, 2, bigrams), 3: plain_phrases(texts, 3, trigrams)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_BLOCK_CHARACTERS", 96)
        ours = totals(texts, bigrams=bigrams, trigrams=trigrams)
    assert ours == Counter(word for text in texts for word in plain_join(text, phrases))


def test_the_top_trigram_is_found_behind_many_commoner_pairs():
    pairs = [[f"x{n}", f"y{n}"] for n in range(50)] * 5
    assert totals([*pairs, list("abc"), list("abc")], trigrams=1)["a_b_c"] == 2


def test_saved_settings_count_new_texts_alike(tmp_path):
    first = count_texts(["labor markets tighten", "the labor market"], Preparation(bigrams=1))
    first.preparation.save(tmp_path / "settings.json")
    loaded = Preparation.load(tmp_path / "settings.json")
    assert loaded == first.preparation
    new = count_texts(["oil prices, oil prices and the labor market"], loaded)
    assert new.terms == ("labor_market", "tighten")
    assert new.counts.toarray().tolist() == [[1, 0]]
    with pytest.raises(InputError, match="exists already"):
        loaded.save(tmp_path / "settings.json")


@pytest.mark.parametrize(
    "settings",
    [{"language": "elvish"}, {"bigrams": -1}, {"max_share": 50}, {"stop_words": "english"}],
)
def test_bad_settings(settings):
    with pytest.raises(InputError):
        Preparation(**settings)


@pytest.mark.parametrize("bigrams", [0, 2])
def test_memory_does_not_follow_the_text(monkeypatch, bigrams):
    monkeypatch.setattr(counting, "_BLOCK_CHARACTERS", 6000)
    peaks = []
    for copies in (1, 10, 40):
        stream = ((0, "rates rise and jobs fall " * 200) for _ in range(copies))
        tracemalloc.start()
        counting.count_stream(stream, Preparation(bigrams=bigrams))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 30 * 5000 / 4  # a quarter of the added text
