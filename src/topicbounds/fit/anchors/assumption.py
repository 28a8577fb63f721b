"""Evidence on the anchor assumption: a test of it, and the near-anchors of any fit.

The test is a parametric bootstrap of how far the words lie outside the anchors' convex hull.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus, in_terms
from topicbounds.core.errors import InputError, listing, require_count, require_fraction
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Execution, Progress, Stream, complete, no_progress, task_rng
from topicbounds.fit.anchors.estimator import AnchorFit, fit_anchors
from topicbounds.fit.anchors.gram import Gram, Words, spectrum
from topicbounds.fit.anchors.recovery import find_corners, recover_l2
from topicbounds.fit.simulate import draw_counts

LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class AnchorCheck:
    """The result of ``check_anchors``.

    distance: the words' root mean square distance from the anchors' convex hull, as a share of
        their own spread.
    simulated: the same distance in each corpus drawn from the fit.
    outside: each ``term`` with its ``documents`` and ``distance``, largest contributions first.
    """

    distance: float
    simulated: Array
    outside: pd.DataFrame

    @property
    def p_value(self) -> float:
        """The share of corpora, counting the real one, whose distance is at least as large."""
        return float((1 + (self.simulated >= self.distance).sum()) / (1 + len(self.simulated)))

    def __repr__(self) -> str:
        verdict = (
            "The data contradict this many topics with anchors. Too few topics, or words that "
            "repeat within a document, also have this effect. Furthest out: "
            f"{listing(self.outside['term'][:5])}."
            if self.p_value <= LEVEL
            else "The data do not contradict the anchors. That does not show that the true "
            "topics have anchors: other factorizations can fit equally well."
        )
        return (
            f"Words lie {self.distance:.3f} outside the anchors' hull, against "
            f"{np.median(self.simulated):.3f} in the median of {len(self.simulated)} corpora "
            f"simulated with anchors (p = {self.p_value:.3g}).\n{verdict}"
        )


def check_anchors(
    fit: AnchorFit,
    corpus: Corpus,
    *,
    replicates: int = 99,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> AnchorCheck:
    """Compare the corpus with ``replicates`` drawn from a model that has the fit's anchors.

    Anchors are found afresh in each corpus, above the fit's floor; supplied ones are kept.

    fit, corpus: the result of ``fit_anchors``, and the counts that it fitted.
    replicates: the number of simulated corpora, at least 19.
    seed: fixes the simulations, whatever the workers.
    workers, executor, progress: as for ``bounds``.

    Returns the words' distance from the anchors' hull, in the corpus and in each replicate.
    """
    require_count("The number of replicates", replicates, round(1 / LEVEL) - 1)
    require_count("The seed", seed, 0)
    if (corpus.documents, corpus.terms) != (fit.model.documents, fit.model.terms):
        raise InputError("The fit is of other documents or terms. Give the corpus that it fitted.")
    if len(fit.anchors) == 1:
        raise InputError("With one topic every term is an anchor, so there is nothing to check.")
    outside = _outside(fit, corpus.counts, task_rng(seed, 0, Stream.FIT))
    if outside is None:
        raise InputError("Too few words differ in their use to check the anchors. Add documents.")
    # Without EM, whose prior can pull words in from the hull's faces and so understate chance.
    plain = fit_anchors(
        corpus, len(fit.anchors), anchors=fit.anchors, floor=fit.floor, steps=0, seed=seed
    )
    model = (_denoised_shares(plain, corpus.lengths), plain.model.topics, corpus.lengths)
    simulated, execution = np.empty(replicates), Execution(workers, executor, progress)
    work = partial(_replicate, fit, model, seed)
    complete([False] * replicates, work, simulated.__setitem__, execution, "Checking the anchors")
    ranked = outside.sort_values("part", ascending=False, kind="stable", ignore_index=True)
    return AnchorCheck(_distance(outside), simulated, ranked.drop(columns="part"))


def _denoised_shares(fit: AnchorFit, lengths: Array) -> Array:
    """The shares, drawn towards their mean until they vary no more than R says they do.

    Their noise would be signal in the simulated corpora, and the check would reject too often.
    """
    mean = np.average(fit.model.shares, axis=0, weights=lengths)
    deviations, margins = fit.model.shares - mean, fit.cooccurrence.sum(axis=1)
    fitted = np.average((deviations**2).sum(axis=1), weights=lengths)
    implied = max(np.trace(fit.cooccurrence) - margins @ margins, 0)
    return mean + np.sqrt(implied / fitted) * deviations if implied < fitted else fit.model.shares


def _replicate(
    fit: AnchorFit, model: tuple[Array, Array, Array], seed: int, index: int, *_: Any
) -> float:
    rng = task_rng(seed, index, Stream.DRAW)
    outside = _outside(fit, draw_counts(*model, rng), rng)
    return np.inf if outside is None else _distance(outside)  # a failure never counts against


def _outside(
    fit: AnchorFit, counts: sparse.csr_array, rng: np.random.Generator
) -> pd.DataFrame | None:
    """The distance from the hull of each term above the floor, or None without K anchors."""
    gram, n_topics, terms = Gram(counts), len(fit.anchors), fit.model.terms
    words = Words(gram, spectrum(gram, n_topics, rng)[1])
    supplied = [terms.index(name) for name in fit.anchors[: fit.supplied]]
    count = words.reaching(fit.floor)
    if count <= n_topics or not gram.document_frequencies[supplied].all():
        return None
    corners = find_corners(words.points, count, n_topics, words.rows_of(supplied))
    if corners is None:
        return None
    points, hull = words.points[:count], words.points[corners]
    weights = words.probabilities[:count] / words.probabilities[:count].sum()
    spread = weights @ ((points - weights @ points) ** 2).sum(axis=1)
    squares = ((points - recover_l2(points, hull) @ hull) ** 2).sum(axis=1) / spread
    return pd.DataFrame(
        {
            "term": [terms[term] for term in words.terms[:count]],
            "documents": words.document_frequencies[:count],
            "distance": np.sqrt(squares),
            "part": weights * squares,
        }
    )


def _distance(outside: pd.DataFrame) -> float:
    return float(np.sqrt(outside["part"].sum()))


def separability(model: Factorization, corpus: Corpus, *, level: float = 0.9) -> pd.DataFrame:
    """Find each topic's near-anchor that is in the most documents.

    model, corpus: any fit with K topics, and the counts that it fitted.
    level: the least P(topic | term) of a near-anchor.

    Returns K rows of ``topic``, ``near_anchor``, ``term``, ``posterior`` and ``documents``. Where a
    topic has no near-anchor, ``near_anchor`` is False and the row shows its purest term. So the
    topics with one in 50 documents or more are those with ``near_anchor & (documents >= 50)``.
    """
    require_fraction("The level", level)
    corpus = in_terms(corpus, model.terms)
    rows = pd.Index(corpus.documents).get_indexer(model.documents)
    if missing := [model.documents[row] for row in np.flatnonzero(rows < 0)]:
        raise InputError(
            f"The counts have no words for the model's documents {listing(missing)}. Give the "
            "counts that the model was fitted to."
        )
    counts = corpus.counts[rows]
    frequencies = np.bincount(counts.indices, minlength=len(model.terms))
    joint = (counts.sum(axis=1) @ model.shares)[:, None] * model.topics
    totals = joint.sum(axis=0)
    posteriors = np.divide(joint, totals, np.zeros_like(joint), where=totals * frequencies > 0)
    # Posteriors are at most one, so they rank below near-anchors and only break ties among them.
    best = (np.where(posteriors >= level, frequencies, 0) + posteriors).argmax(axis=1)
    topics = np.arange(len(best))
    return pd.DataFrame(
        {
            "topic": topics,
            "near_anchor": posteriors[topics, best] >= level,
            "term": [model.terms[term] for term in best],
            "posterior": posteriors[topics, best],
            "documents": frequencies[best],
        }
    )
