"""Word counts, validated once, and their subsets of documents or terms."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, require_count
from topicbounds.core.joining import join_metadata
from topicbounds.core.labels import (
    Labelled,
    Labels,
    empty_note,
    holds_names,
    index_ids,
    make_labels,
    without_empty,
)
from topicbounds.core.metadata.expressions import selection
from topicbounds.core.metadata.parsing import as_text, is_blank
from topicbounds.core.pairing import is_id_name, numbering

LARGEST_COUNT = np.iinfo(np.int32).max


class Corpus(Labelled):
    """Counts of V terms in D documents, a row a document.

    counts: D x V whole numbers, as a dense or SciPy matrix, or as a DataFrame with the terms as its
        columns and the ids in its index or in a first column of text.
    documents: the D ids; by default a DataFrame's own, or else row numbers from 0.
    terms: the V names, as a list, a dict, a gensim Dictionary or a fitted vectorizer; by default a
        DataFrame's columns, or else column numbers from 0.
    metadata: a DataFrame with a row a document. It joins by id, or by position if they have none.
    id_column: the metadata's ids; by default its index, if that holds names, or its first column.

    Its ``counts`` are a CSR array of int32, with sorted indices. Documents with no words are left
    out, and named in ``notes``; ``input_rows`` says where the others were in the matrix given.
    """

    def __init__(
        self,
        counts: Any,
        documents: Iterable[object] | None = None,
        terms: Any = None,
        metadata: pd.DataFrame | None = None,
        *,
        id_column: str | None = None,
    ) -> None:
        if isinstance(counts, pd.DataFrame):
            counts, own_documents = split_ids(counts)
            documents = own_documents if documents is None else documents
            terms = counts.columns if terms is None else terms
        values = as_matrix(counts)
        terms = None if terms is None else terms_in_order(terms)
        labels = make_labels(values.shape, documents, terms)
        matrix = sparse.csr_array(_numeric(values, labels), copy=True)
        matrix.sum_duplicates()
        _require_counts(matrix, labels)
        matrix = matrix.astype(np.int32, copy=False)
        matrix.eliminate_zeros()
        used = np.diff(matrix.indptr) > 0
        self.labels = join_metadata(without_empty(labels, used), metadata, id_column)
        self.counts = matrix if used.all() else matrix[used]
        self.input_rows = np.flatnonzero(used)

    def replacing(self, **attributes: Any) -> Self:
        """A copy with other ``counts``, ``labels`` or ``input_rows``, which are not checked."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    @property
    def lengths(self) -> Array:
        """The number of tokens in each of the D documents."""
        return np.asarray(self.counts.sum(axis=1, dtype=np.int64))

    def require_room_for(self, topics: int) -> None:
        """Refuse a number of topics that these counts cannot have as their rank."""
        require_count("The number of topics", topics)
        documents, used = self.counts.shape[0], np.count_nonzero(np.bincount(self.counts.indices))
        if topics > min(documents, used):
            raise InputError(
                f"{topics} topics are too many for {documents} documents and {used} terms in "
                f"use. Choose at most {min(documents, used)}."
            )

    def __repr__(self) -> str:
        documents, terms = self.counts.shape
        size = f"Corpus: {documents:,} documents, {terms:,} terms, {self.lengths.sum():,} tokens"
        return "\n".join([size, *self.notes])


def terms_in_order(terms: Any) -> list[Any]:
    """The terms of a list, of a mapping to or from their numbers, or of a vectorizer."""
    if hasattr(terms, "get_feature_names_out"):
        try:
            return list(terms.get_feature_names_out())
        except (AttributeError, ValueError) as error:
            raise InputError(f"The vectorizer has no terms ({error}). Fit it first.") from None
    if isinstance(terms, pd.Series) and terms.dtype.kind in "iu" and terms.index.dtype.kind == "O":
        terms = terms.to_dict()
    if isinstance(terms, Mapping):  # gensim maps numbers to terms, and scikit-learn the reverse
        by_number = all(isinstance(key, Integral) for key in terms)
        pairs = [(key, value) if by_number else (value, key) for key, value in terms.items()]
        if numbering([as_text(number) for number, _ in pairs]) is None:
            raise InputError("The vocabulary must number its terms from 0 or 1, without gaps.")
        return [term for _, term in sorted(pairs, key=lambda pair: int(pair[0]))]
    if isinstance(terms, str | set | frozenset | pd.DataFrame) or not isinstance(terms, Iterable):
        raise InputError(
            f"A {type(terms).__name__} does not say which term is in which column. Give a list of "
            "the terms in order, or a dict from each term to its number."
        )
    return list(terms)


def count_error(document: object, term: object, value: object) -> InputError:
    shown = repr(value) if isinstance(value, str) else value
    if is_blank(value):
        shown = "missing (blank or NaN)"
    return InputError(
        f"The count of term {term!r} in document {document!r} is {shown}. Counts must be whole "
        f"numbers from 0 to {LARGEST_COUNT:,}: write 0 for an absent term, and do not use "
        "frequencies or tf-idf weights."
    )


def split_ids(frame: pd.DataFrame) -> tuple[pd.DataFrame, Iterable[object] | None]:
    """A table's counts, and its ids if it has any."""
    if holds_names(frame.index):
        return frame, frame.index
    if frame.size and (frame.dtypes.iloc[0].kind in "OM" or is_id_name(frame.columns[0])):
        return frame.iloc[:, 1:], frame.iloc[:, 0]
    return frame, index_ids(frame)


def as_matrix(counts: Any) -> Any:
    """A NumPy or SciPy matrix, whatever its cells hold."""
    kinds = counts.dtypes if isinstance(counts, pd.DataFrame) else []
    if len(kinds) and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        return sparse.csr_array(counts.sparse.to_coo())
    try:
        values = counts if sparse.issparse(counts) else np.asarray(counts)
    except ValueError:
        raise InputError("The rows of the counts differ in length. Give a full matrix.") from None
    if values.ndim != 2:
        raise InputError(
            f"The counts must be a matrix of documents x terms, not of shape {values.shape}. Read "
            "a file with read_counts, and texts with count_texts."
        )
    return values


def _numeric(values: Any, labels: Labels) -> Any:
    # A sparse matrix may list a cell many times, and the sum would overflow a narrow type.
    narrow = sparse.issparse(values) and values.dtype.itemsize < 4
    if values.dtype.kind in "iuf" and values.dtype != np.float16 and not narrow:
        return values
    if sparse.issparse(values) or values.dtype.kind in "bf":
        return values.astype(np.float64)
    numbers = np.empty(values.shape)
    for (row, column), cell in np.ndenumerate(values.astype(object)):
        try:
            numbers[row, column] = float(cell)
        except (TypeError, ValueError):
            raise count_error(labels.documents[row], labels.terms[column], cell) from None
    return numbers


def _require_counts(matrix: sparse.csr_array, labels: Labels) -> None:
    values = matrix.data
    whole = (values >= 0) & (values < LARGEST_COUNT + 1.0) & (values == np.rint(values))
    if (wrong := np.flatnonzero(~whole)).size:
        row = np.searchsorted(matrix.indptr, wrong[0], side="right") - 1
        term = labels.terms[matrix.indices[wrong[0]]]
        raise count_error(labels.documents[row], term, values[wrong[0]])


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
