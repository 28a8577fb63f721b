"""Choose which terms to keep."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.readers.text.preparation import Preparation


def choose_terms(
    counts: sparse.csr_array, terms: Sequence[str], settings: Preparation, exclude: Collection[str]
) -> tuple[list[str], dict[str, int]]:
    """The kept terms in alphabetical order, and the tokens lost to each rule."""
    totals = counts.sum(axis=0, dtype=np.int64)
    spread = np.bincount(counts.indices, minlength=len(terms))
    documents = int(np.count_nonzero(np.diff(counts.indptr)))
    kept, lost = totals > 0, {}

    def drop(reason: str, unwanted: Array) -> None:
        lost[reason] = int(totals[kept & unwanted].sum())
        kept[unwanted] = False

    drop("excluded terms", np.array([term in exclude for term in terms], dtype=bool))
    drop("rare terms", (totals < settings.min_count) | (spread < settings.min_documents))
    drop("terms in too many documents", spread > settings.max_share * documents + 1e-9)
    if settings.max_terms is not None:
        scores = _scores(settings.rank_by, totals, spread, documents).tolist()
        ranked = sorted(np.flatnonzero(kept).tolist(), key=lambda at: (-scores[at], terms[at]))
        beyond = np.isin(np.arange(len(terms)), ranked[settings.max_terms :])
        drop(f"terms beyond the top {settings.max_terms:,} by {settings.rank_by}", beyond)
    return sorted(terms[at] for at in np.flatnonzero(kept).tolist()), lost


def _scores(rank_by: str, totals: Array, spread: Array, documents: int) -> Array:
    if rank_by == "tf-idf":
        return (1 + np.log(np.maximum(totals, 1))) * np.log(documents / np.maximum(spread, 1))
    return totals if rank_by == "frequency" else spread
