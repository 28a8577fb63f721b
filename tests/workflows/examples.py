"""A small corpus with metadata, as objects and as the files and command of a user."""

import numpy as np
import pandas as pd

import topicbounds as tb

FORMULA = "herfindahl ~ treated + x"


def small_corpus(documents=40, topics=3, terms=25, length=300, seed=0, alpha=2.0):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(topics, alpha), documents)
    chances = shares @ rng.dirichlet(np.full(terms, 0.7), topics)
    ids = [f"d{number}" for number in range(documents)]
    columns = {
        "id": ids,
        "treated": np.arange(documents) % 2,
        "x": rng.normal(size=documents).round(3),
    }
    words = [f"w{number}" for number in range(terms)]
    return tb.Corpus(rng.multinomial(length, chances), ids, words, pd.DataFrame(columns))


def small_posterior(draws=6, **options):
    return tb.fit_variational(
        small_corpus(), 3, **{"draws": draws, "fits": 2, "alpha": 1.0, "eta": 0.5} | options
    )


def write_inputs(folder, corpus=None):
    """The arguments that name the counts, the metadata and the regression."""
    corpus = corpus or small_corpus()
    counts = pd.DataFrame(
        corpus.counts.toarray(), pd.Index(corpus.documents, name="id"), corpus.terms
    )
    counts.to_csv(folder / "counts.csv")
    corpus.metadata.to_csv(folder / "metadata.csv", index=False)
    return [
        str(folder / "counts.csv"),
        "--metadata",
        str(folder / "metadata.csv"),
        "--regress",
        FORMULA,
    ]


def change_record(path, **changes):
    """Rewrite some arrays of a stored file, each through a function."""
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})
