"""What topicbounds anchors prints and writes, gathered first and then written together."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.core.spreadsheet import write_csv
from topicbounds.fit.anchors.assumption import AnchorCheck, separability
from topicbounds.fit.anchors.result import AnchorFit
from topicbounds.fit.coherence import coherence

FLOORS = (1, 10, 20, 50, 100)
PRINTED_WORDS, SAVED_WORDS = 7, 20


class Output:
    """Paragraphs for the screen, and files for a folder that is new or empty."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
        self._folder = folder
        self.paragraphs: list[str] = []
        self.warnings: list[str] = []
        self.files: dict[str, Callable[[Path], object]] = {}

    def add_table(self, name: str, frame: pd.DataFrame) -> None:
        self.files[name] = partial(write_csv, frame)

    def add_fit(self, fit: AnchorFit, corpus: Corpus) -> None:
        from topicbounds.report.cooccurrence import plot_cooccurrence

        table = _topic_table(fit, corpus)
        self.paragraphs += [
            f"{len(table)} topics of {len(corpus.documents):,} documents and {len(corpus.terms):,} "
            f"terms; {fit.steps} EM steps; anchors {_origin(fit)}.",
            _topic_lines(table, fit.model.top_words(PRINTED_WORDS)),
            f"Mean coherence: {table['coherence'].mean():.3f} (NPMI of the top ten words: 0 if "
            "independent, 1 if always together).",
        ]
        self.warnings += fit.warnings
        self.files["model.npz"] = partial(_save_model, fit)
        self.add_table("topics.csv", table)
        self.add_table("shares.csv", _share_table(fit.model))
        self.add_table(
            "cooccurrence.csv", pd.DataFrame(fit.cooccurrence).reset_index(names="topic")
        )
        figure = plot_cooccurrence(fit.cooccurrence, fit.anchors)
        self.files["cooccurrence.png"] = partial(figure.savefig, dpi=150)

    def add_separability(
        self, model: Factorization, corpus: Corpus, *, by_construction: bool = False
    ) -> None:
        table = separability(model, corpus)
        reach = table["documents"].where(table["near_anchor"], 0)
        lines = ["Separability: topics with a near-anchor, P(topic | term) >= 0.9, in at least"]
        lines += [
            f"{floor:>7} {'document: ' if floor == 1 else 'documents:'} {(reach >= floor).sum():>4}"
            f" of {len(table)} ({(reach >= floor).mean():.0%})"
            for floor in FLOORS
            if floor <= len(corpus.documents)
        ]
        if by_construction:
            lines.append("This fit assumes anchors, so that is no evidence for them: see --check.")
        self.paragraphs.append("\n".join(lines))
        self.add_table("separability.csv", table)

    def add_new_shares(self, new: Factorization) -> None:
        self.warnings += [f"In the new documents: {note}" for note in new.notes]
        self.add_table("new_shares.csv", _share_table(new))

    def add_check(self, check: AnchorCheck) -> None:
        self.paragraphs.append(repr(check))
        self.add_table("outside.csv", check.outside)

    def write(self) -> list[str]:
        """Write the files, and the text as summary.txt. Return their names."""
        text = "\n\n".join([*self.paragraphs, *(f"Warning: {each}" for each in self.warnings)])
        self.files["summary.txt"] = lambda path: path.write_text(text + "\n", encoding="utf-8")
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, save in self.files.items():
            if (path := self._folder / name).exists():  # another run has finished meanwhile
                raise InputError(f"{path} exists already. Choose another --out.")
            save(path)
        return list(self.files)


def _origin(fit: AnchorFit) -> str:
    if fit.supplied == len(fit.anchors):
        return "as given"
    rest = "as given, then " if fit.supplied else ""
    return f"{rest}from terms in {fit.floor:,} documents or more"


def _topic_table(fit: AnchorFit, corpus: Corpus) -> pd.DataFrame:
    columns = pd.Index(corpus.terms).get_indexer(fit.anchors)
    return pd.DataFrame(
        {
            "topic": range(len(columns)),
            "anchor": fit.anchors,
            "anchor_documents": np.bincount(corpus.counts.indices)[columns],
            "prevalence": np.average(fit.model.shares, axis=0, weights=corpus.lengths),
            "coherence": coherence(fit.model.topics, corpus.counts),
            "top_words": [" ".join(words) for words in fit.model.top_words(SAVED_WORDS)],
        }
    )


def _topic_lines(table: pd.DataFrame, top_words: list[list[str]]) -> str:
    width = max(map(len, ["anchor", *table["anchor"]]))
    lines = [
        f"{row.topic:>5}  {row.anchor:<{width}}  {row.prevalence:>6.1%}  {' '.join(words)}"
        for row, words in zip(table.itertuples(), top_words, strict=True)
    ]
    return "\n".join([f"topic  {'anchor':<{width}}   share  top words", *lines])


def _share_table(model: Factorization) -> pd.DataFrame:
    table = pd.DataFrame(model.shares, index=list(model.documents)).add_prefix("share_")
    return table.reset_index(names="document")


def _save_model(fit: AnchorFit, path: Path) -> None:
    fit.model.save(path)
    with zipfile.ZipFile(path, "a") as archive, archive.open("anchors.npy", "w") as file:
        np.save(file, np.array(fit.anchors))
