"""What the readers of fitted models share: building a model, and matching it to counts or texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus, of_documents
from topicbounds.core.errors import InputError, listing, not_transposed
from topicbounds.core.joining import with_further_columns
from topicbounds.core.labels import TEXTS, Labels
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.model import DirichletFit, Factorization, Model, Posterior, point_of
from topicbounds.core.pairing import find_ids, pair_terms
from topicbounds.readers.text.inference import OWN_TOKENS
from topicbounds.readers.texts import CountedTexts

_MOST_UNLIKE = 0.005  # of the words
_MOST_UNPAIRED = 200  # documents, and a tenth of them all


def from_dirichlet(
    shares: Any, topics: Any, labels: Labels, method: str, alpha: Any, eta: Any
) -> Posterior:
    """The posterior with these parameters. Its own fit is its mean, as the libraries report."""
    shares, topics = (np.array(each, np.float64, order="C") for each in (shares, topics))
    if not all(np.isfinite(each).all() and (each > 0).all() for each in (shares, topics)):
        raise InputError("The fit has parameters that are zero or not numbers. Fit it again.")
    own = Factorization.trusted(normalize_rows(shares), normalize_rows(topics), labels)
    settings: dict[str, object] = {"method": method}
    # A prior that varies is recorded as its mean, with the vector beside it.
    for name, prior in (("alpha", alpha), ("eta", eta)):
        values = [float(f"{each:.7g}") for each in np.ravel(prior)]
        settings[name] = values[0] if len(set(values)) == 1 else float(np.mean(values))
        if len(set(values)) > 1:
            settings[f"{name}_is_mean"] = True
            settings[f"learnt_{name}"] = np.reshape(values, np.shape(prior)).tolist()
    return Posterior((DirichletFit(shares, topics),), labels, 200, settings=settings, own_fit=own)


def relabelled(model: Model, labels: Labels, rows: Array | slice = slice(None)) -> Model:
    """The same model under other labels, perhaps for some of its documents."""
    if isinstance(model, Factorization):
        return Factorization.trusted(model.shares[rows], model.topics, labels)
    fits = tuple(fit.of_documents(rows) for fit in model.fits)
    own, reference = (
        each and Factorization.trusted(each.shares[rows], each.topics, labels)
        for each in (model.own_fit, model.reference)
    )
    if corpus := model.corpus:
        counts, input_rows = corpus.counts[rows], corpus.input_rows[rows]
        corpus = corpus.replacing(counts=counts, input_rows=input_rows, labels=labels)
    return replace(model, fits=fits, labels=labels, own_fit=own, reference=reference, corpus=corpus)


def align(corpus: Corpus, model: Model) -> tuple[Corpus, Model]:
    """Give a corpus and a model the same documents, terms and metadata, or refuse."""
    by_position = _by_position(corpus.labels, model.labels)
    rows = (_rows_by_position if by_position else _rows_by_id)(corpus, model.labels)
    if by_position and not model.labels.positional:
        _require_one_order(corpus.labels, [model.documents[row] for row in rows])
    corpus = with_terms(corpus, model.terms)
    notes = tuple(dict.fromkeys((*corpus.notes, *model.notes)))
    notes += ("The model's documents were matched to the counts by position.",) * by_position
    labels = replace(corpus.labels.like(model.labels), notes=notes, folder=model.labels.folder)
    corpus.labels = _with_columns_of(model.labels, rows, labels)
    return corpus, relabelled(model, corpus.labels, rows)


def _with_columns_of(fitted: Labels, rows: Array, own: Labels) -> Labels:
    """With the model's further columns, and with its sources if they name the documents alike."""
    labels = with_further_columns(own, fitted, rows)
    names = tuple(fitted.documents[row] for row in rows)
    earlier = [x for x in fitted.sources if not (own.text_source and x.kind == TEXTS)]
    earlier = [each for each in earlier if each not in own.sources]
    if not earlier or (names, fitted.positional) != (own.documents, own.positional):
        return labels
    # Should one of these be lost, its columns must not be taken from the model's sources instead.
    later = (replace(each, replaces=True) for each in own.sources)
    return replace(labels, sources=(*earlier, *later), partial=own.partial or fitted.partial)


def with_terms(corpus: Corpus, terms: Sequence[str]) -> Corpus:
    """A copy whose columns are a model's terms, in the model's order."""
    used = [corpus.terms[at] for at in np.flatnonzero(np.bincount(corpus.counts.indices))]
    paired = pair_terms(corpus.terms, used, terms)
    in_order = paired.columns == list(range(len(corpus.terms)))
    counts = corpus.counts if in_order else corpus.counts[:, paired.columns].sorted_indices()
    labels = replace(corpus.labels, terms=paired.names).noting(*paired.notes)
    return corpus.replacing(counts=counts, labels=labels)


def _by_position(own: Labels, fitted: Labels) -> bool:
    """Row numbers on one side serve as ids only if the other side's ids are those numbers."""
    if own.positional == fitted.positional:
        return own.positional
    if not set(own.documents) <= set(fitted.documents):
        return True
    numbers = set(own.with_dropped)
    if own.positional and "0" in numbers and set(fitted.documents) <= numbers:
        # We numbered these counts, and a shuffled table keeps its old index.
        if list(fitted.documents) != sorted(fitted.documents, key=int):
            raise InputError(
                f"The model's ids ({listing(fitted.documents, 3)}) are the counts' row numbers in "
                "another order. Give the counts the same ids, or put the model's rows in order."
            )
        return True
    return own.positional and not set(fitted.documents) <= numbers


def _require_one_order(own: Labels, ids: list[str]) -> None:
    """Counts without ids cannot be in the order of both the model and metadata that differ."""
    for name, column in own.metadata.items():
        rows = find_ids(ids, as_texts(column)) if column.is_unique else [-1]
        if -1 not in rows and rows != sorted(rows):
            raise InputError(
                f"The counts have no ids, and the model's documents are in another order than "
                f"the metadata's column {name!r}. Put both in the order of the counts."
            )


def _rows_by_position(corpus: Corpus, fitted: Labels) -> Array:
    count, kept, dropped = len(fitted.documents), len(corpus.documents), len(corpus.labels.dropped)
    if count == kept + dropped and not fitted.dropped:
        return corpus.input_rows
    both_dropped = fitted.positional and fitted.dropped and dropped
    if count == kept and (
        not both_dropped or list(fitted.input_rows.values())[:kept] == corpus.input_rows.tolist()
    ):
        return np.arange(count)
    sizes = f"The model has {count:,} documents and the counts {kept:,}"
    if count == len(corpus.terms):
        raise not_transposed(f"{sizes}.")
    raise InputError(
        f"{sizes}, and without ids they must agree row by row. Give the counts that the model was "
        "fitted to."
    )


def _rows_by_id(corpus: Corpus, fitted: Labels) -> Array:
    own = corpus.labels
    rows = find_ids(own.documents, fitted.documents)
    known = {*rows, *find_ids(own.dropped, fitted.documents)}
    missing = [name for name, row in zip(own.documents, rows, strict=True) if row < 0]
    extra = [name for row, name in enumerate(fitted.documents) if row not in known]
    if missing and set(fitted.documents) <= set(own.terms):
        raise not_transposed("The model's documents are the columns of the counts.")
    if missing or extra:
        raise InputError(
            f"The documents differ. Only in the counts: {listing(missing, 4) or 'none'}. Only in "
            f"the model: {listing(extra, 4) or 'none'}. Give the counts that it was fitted to."
        )
    return np.array(rows)


def align_counted(corpus: Corpus, model: Model) -> tuple[Corpus, Model]:
    """`align`, with checks that texts which we counted are those of another program's model."""
    foreign = model.labels.counting is None and isinstance(corpus, CountedTexts)
    if not foreign or corpus.terms != model.terms:
        return align(corpus, model)
    _require_frequencies(corpus, point_of(model))
    if model.labels.positional and model.metadata.empty:
        corpus, model = _without_unpaired(corpus, model)
    corpus, model = align(corpus, model)
    _require_order(corpus, point_of(model))
    return corpus, model


def _require_frequencies(corpus: Corpus, model: Factorization) -> None:
    """A fit repeats its counts' frequencies, if only roughly when it was made in batches."""
    found = corpus.counts.sum(axis=0)
    expected = found.sum() * (model.shares.mean(axis=0) @ model.topics)
    low, high = np.minimum(found, expected), np.maximum(found, expected)
    gaps = (high - low) * (high > 10 * low + 5)
    if gaps.sum() > _MOST_UNLIKE * found.sum():
        worst = (model.terms[at] for at in np.argsort(-gaps)[: np.count_nonzero(gaps)])
        raise InputError(
            "These terms are far more or less frequent in the texts than in the model: "
            f"{listing(worst, 4)}. It was fitted to other texts, or prepared them in a way that "
            f"its terms do not show. {OWN_TOKENS}"
        )


def _without_unpaired(corpus: Corpus, model: Model) -> tuple[Corpus, Model]:
    """Where a model without ids dropped other documents than we did, the likeliest pairing."""
    ours, theirs, empty = len(corpus.documents), len(model.documents), len(corpus.labels.dropped)
    extra, rows = abs(ours - theirs), np.arange(min(ours, theirs))
    if theirs >= ours + empty or not 0 < extra <= min(_MOST_UNPAIRED, ours / 10):
        return corpus, model
    pairs = [(rows + x, rows) if ours > theirs else (rows, rows + x) for x in range(extra + 1)]
    totals = np.column_stack([_gains(corpus, point_of(model), *pair) for pair in pairs])
    for row in rows[1:]:  # the number of documents passed over can only rise
        totals[row] += np.maximum.accumulate(totals[row - 1])
    paired = rows.copy()
    for row in rows[::-1]:
        extra = int(totals[row, : extra + 1].argmax())
        paired[row] += extra
    if ours > theirs:
        kept = np.isin(np.arange(ours), paired)
        names = listing(np.array(corpus.documents)[~kept])
        note = f"Left out because the model's shares suggest that it dropped them: {names}."
        corpus, paired = of_documents(corpus, kept, note), rows
    return corpus, relabelled(model, replace(corpus.labels, notes=model.notes), paired)


def _require_order(corpus: Corpus, model: Factorization) -> None:
    """A document's own shares must explain its words better than those of the next rows do."""
    rows = np.arange(len(corpus.documents))
    own = _gains(corpus, model, rows, rows)
    for shift in (1, -1):
        gains = own - _gains(corpus, model, rows, np.roll(rows, shift))
        clear = gains[np.abs(gains) > 1 / 2]
        # In order nearly all are positive, and otherwise they cancel out.
        if clear.sum() < np.abs(clear).sum() / 2 - 1.5 * np.linalg.norm(clear):
            raise InputError(
                "The model's shares do not fit the texts row by row. Give just the texts that it "
                "was fitted to, in the same order."
            )


def _gains(corpus: Corpus, model: Factorization, texts: Array, shares: Array) -> Array:
    """The log likelihood of each of these texts under these rows of shares, over the mean's."""
    cells, usual = corpus.counts[texts].tocoo(), model.shares.mean(axis=0) @ model.topics
    factors = zip(model.shares[shares].T, model.topics, strict=True)
    chances = sum(share[cells.row] * topic[cells.col] for share, topic in factors)
    ratios = np.log((chances + 1e-12) / (usual[cells.col] + 1e-12))
    return np.bincount(cells.row, cells.data * ratios, len(texts))
