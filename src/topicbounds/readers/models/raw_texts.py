"""A fitted model with the raw texts behind it, which another program may have counted."""

from dataclasses import replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import point_of
from topicbounds.core.subsets import of_documents
from topicbounds.readers.models.alignment import Model, align, relabelled
from topicbounds.readers.text.inference import OWN_TOKENS
from topicbounds.readers.texts import CountedTexts

_MOST_UNLIKE = 0.005  # of the words
_MOST_UNPAIRED = 200  # documents, and a tenth of them all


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
