"""The real corpora on which audits are tried, each with a 0/1 regressor called x."""

import os
from functools import cache
from pathlib import Path

import pandas as pd

import topicbounds as tb

# The table of texts, the number of topics, x, and how the texts are prepared.
CORPORA = {
    "blogs": (None, 20, "rating == 'Liberal'", {}),
    "bills": ("bill_titles", 20, "senate == 1", {"exclude": ("bill",)}),
    "congress": ("congress109", 10, "party == 'R'", {"tokenized": True}),
    "news": ("usnews", 15, "wsj == 1", {"min_documents": 5}),
    "manifestos": ("uk_manifesto_passages", 15, "party == 'Con'", {}),  # set aside while tuning
}


def blog_files(data):
    folder = data / "data" / "poliblog5k"
    return folder / "poliblog5k.ldac.gz", folder / "vocab.txt.gz", folder / "meta.csv.gz"


@cache
def real_corpus(data, name):
    file, _, regressor, options = CORPORA[name]
    if file is None:
        counts, vocabulary, metadata = blog_files(data)
        corpus = tb.read_counts(counts, vocabulary=vocabulary, metadata=metadata)
    else:
        table = pd.read_csv(data / "data" / "texts" / f"{file}.csv.gz")
        corpus = tb.count_texts(table, tb.Preparation(**options), text_column="text")
    metadata = pd.DataFrame({"x": corpus.metadata.eval(regressor).to_numpy(int)})
    return tb.Corpus(corpus.counts, terms=corpus.terms, metadata=metadata)


def kept(name):
    """An audit's folder in ``TOPICBOUNDS_CACHE``, if that is set, so that a run can be resumed."""
    return Path(folder) / name if (folder := os.environ.get("TOPICBOUNDS_CACHE")) else None
