"""A corpus cut down to some of its documents, or to the terms of a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import empty_note
from topicbounds.core.metadata.filters import selection


def filtered(corpus: Corpus, condition: str) -> Corpus:
    """The documents whose metadata meet a condition."""
    kept, unknown = selection(corpus.metadata, condition)
    notes = [f"{kept.sum():,} of {len(kept):,} documents meet the filter {condition!r}."]
    if unknown.any():
        names = listing(np.array(corpus.documents)[unknown])
        notes.append(f"Left out because a value in the filter is missing: {names}.")
    return of_documents(corpus, kept, *notes)


def without_unused_terms(corpus: Corpus) -> Corpus:
    used = np.unique(corpus.counts.indices)
    if len(used) == len(corpus.terms):
        return corpus
    unused = listing(np.delete(corpus.terms, used))
    labels = corpus.labels.noting(f"Terms that occur in none of them were left out: {unused}.")
    return in_terms(corpus.replacing(labels=labels), [corpus.terms[at] for at in used])


def in_terms(corpus: Corpus, terms: Sequence[str], usable: Array | None = None) -> Corpus:
    """A copy with these terms as its columns, matched by name. Only the ``usable`` get counts.

    Other terms, and documents that have no more, are left out and named in its notes.
    """
    if corpus.terms == tuple(terms) and (usable is None or usable.all()):
        return corpus.replacing()
    columns = pd.Index(terms).get_indexer(pd.Index(corpus.terms))
    if usable is not None:
        columns = np.where(usable[columns], columns, -1)
    cells = corpus.counts.tocoo()
    kept = columns[cells.col] >= 0
    if not kept.any():
        raise InputError(
            f"The counts have none of the model's terms: they have {listing(corpus.terms, 3)}, and "
            f"it has {listing(terms, 3)}. Count both alike, and give both their vocabulary."
        )
    places = (cells.row[kept], columns[cells.col[kept]].astype(cells.col.dtype))
    counts = sparse.csr_array((cells.data[kept], places), (cells.shape[0], len(terms)))
    subset = corpus.replacing(counts=counts, labels=replace(corpus.labels, terms=tuple(terms)))
    if kept.all():
        return subset
    lost = np.bincount(cells.col[~kept], cells.data[~kept])
    unknown = np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]
    notes = [
        f"Terms that the topics lack, {lost.sum() / corpus.lengths.sum():.1%} of the words, were "
        f"ignored: {listing(corpus.terms[at] for at in unknown)}."
    ]
    if len(empty := np.array(corpus.documents)[subset.lengths == 0]):
        notes.append(empty_note(empty))
    return of_documents(subset, subset.lengths > 0, *notes)


def of_documents(corpus: Corpus, kept: Array, *notes: str) -> Corpus:
    labels, rows = corpus.labels.keeping(kept).noting(*notes), corpus.input_rows[kept]
    return corpus.replacing(counts=corpus.counts[kept], labels=labels, input_rows=rows)
