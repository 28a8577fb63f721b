"""Counting with stems, against scikit-learn's CountVectorizer with the same Snowball stemmer."""

import json
import lzma
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil
import Stemmer
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.harness import cpu_seconds
from topicbounds import Preparation, count_texts
from topicbounds.readers.text.preparation import ENGLISH


def run(data: Path, quick: bool) -> list[dict]:
    with lzma.open(
        data / "data/fomc/transcripts/transcripts.jsonl.xz", "rt", encoding="utf-8"
    ) as file:
        meetings = [json.loads(line)["text"] for line in file][: 3 if quick else None]
    turns = [turn for text in meetings for turn in re.split(r"\n(?:MR.|MS.|CHAIRMAN) ", text)]
    posts = [
        f"RT @name{at % 997}: {turn[:280]} &amp; https://t.co/{at:x}"
        for at, turn in enumerate(turns)
    ]
    cases = {"meetings": meetings, "speaker turns": turns, "posts with links": posts}
    rows = [_speed(name, texts, quick) for name, texts in cases.items()]
    phrases = Preparation(bigrams=150, trigrams=50)
    for name, settings in (("stems", Preparation()), ("stems and phrases", phrases)):
        rows += [_memory(name, meetings, settings, copies) for copies in ([2] if quick else [1, 5])]
    return rows


def _speed(name: str, texts: list[str], quick: bool) -> dict:
    repeats = 1 if quick else 3
    ours, corpus = cpu_seconds(partial(count_texts, texts), repeats)
    theirs, matrix = cpu_seconds(partial(_scikit_learn, texts), repeats)
    return {
        "case": f"{len(texts):,} {name}",
        "text MB": sum(map(len, texts)) / 1e6,
        "seconds": ours,
        "scikit-learn": theirs,
        "times as fast": theirs / ours,
        "tokens / theirs": corpus.lengths.sum() / matrix.sum(),
    }


def _scikit_learn(texts: list[str]):
    """At its best: one pattern, and whole lists through the stemmer's own cache."""
    stemmer, words = Stemmer.Stemmer("english", 100_000), re.compile(r"[^\W\d_]{2,}").findall

    def analyzer(text: str) -> list[str]:
        return stemmer.stemWords([word for word in words(text.lower()) if word not in ENGLISH])

    return CountVectorizer(analyzer=analyzer).fit_transform(texts)


def _memory(name: str, texts: list[str], settings: Preparation, copies: int) -> dict:
    """Longer texts with the same non-zero counts should need about the same memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        growth = fresh.submit(_growth, texts, settings, copies).result()
    size = copies * sum(map(len, texts))
    return {"case": f"{name}, each text x{copies}", "text MB": size / 1e6, "added MB": growth / 1e6}


def _growth(texts: list[str], settings: Preparation, copies: int) -> int:
    """How far resident memory rises, sampled every millisecond or so."""
    count_texts(["warm imports"])
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(count_texts, (f"{text} " * copies for text in texts), settings)
        while not wait([work], timeout=0.001).done:
            peak = max(peak, process.memory_info().rss)
    work.result()
    return peak - before
