"""Signs that the usual estimate is off the truth for a reason that no range covers.

A prior shrinks each document's shares, and a short one's most. So a wrong prior mutes differences,
and a difference in length passes for one in content.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import AUDIT, Caution, listing
from topicbounds.core.model import Factorization, Posterior
from topicbounds.fit.em import word_scores
from topicbounds.fit.priors import is_learnt, recorded_prior
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import TIMES, Coefficients

LEAST_T = 3.0
LEAST_CORRELATION = 0.03  # in a huge corpus, any trifle has a large t
# The shares' variance over what the prior implies. Variational topics are too distinct, which takes
# the ratio as low as 0.6 for short documents that were simulated from the stated prior.
LEAST_RATIO, LARGEST_RATIO = 0.4, 1.25
STANDARD_ERRORS = 3


def bias_warnings(
    source: Posterior | Factorization, measures: Sequence[Measure], corpus: Corpus | None
) -> tuple[Caution, ...]:
    """``corpus`` has the counts behind the fit, where they are at hand."""
    lengths = corpus.lengths if corpus else None
    said: list[Caution] = []
    if isinstance(source, Posterior):
        said += prior_warnings(source, corpus.counts) if corpus else ()
        lengths = source.fits[0].lengths if lengths is None else lengths
    if lengths is not None and (found := dict(_going_with(lengths, measures))):
        fact = (
            f"Document length goes with {listing(found, 4)} (partial correlation "
            f"{'up to ' * (len(found) > 1)}{max(found.values(), key=abs):.2f}). The prior shrinks "
            "short documents most, which alone can make or hide an effect."
        )
        said.insert(0, Caution(fact, AUDIT))
    return tuple(said)


def _going_with(lengths: Array, measures: Sequence[Measure]) -> Iterator[tuple[str, float]]:
    """The regressors in focus that predict length, given the other regressors and fixed effects."""
    # One of the topics speaks for all.
    for measure in {(x.name, x.focus): x for x in measures}.values():
        if not isinstance(measure, Coefficients) or not (design := measure.design).factors[0]:
            continue
        sampled = lengths[design.rows]
        outcome = sampled * design.root
        centred = (sampled - np.average(sampled, weights=design.weights)) * design.root
        spread, unexplained = np.linalg.norm(centred), np.linalg.norm(design.partial(outcome))
        for item in (item for item in measure.focus if item in design.fixed):
            influence = design.influence[design.fixed.index(item)]
            effect = influence @ outcome / np.linalg.norm(influence)
            least = max(LEAST_CORRELATION * spread, LEAST_T * unexplained / np.sqrt(len(outcome)))
            if abs(effect) > max(least, 1e-3 * np.linalg.norm(outcome)):
                name = TIMES.join(measure.labels.titles[1 + item])
                yield name or measure.items[item], float(effect / np.hypot(effect, unexplained))


def prior_warnings(posterior: Posterior, counts: sparse.csr_array) -> tuple[Caution, ...]:
    """A warning if the D x V counts that were fitted reject the stated prior on the shares.

    They do when the shares' variance about the prior's mean, over what the prior implies, lies more
    than ``STANDARD_ERRORS`` above ``LARGEST_RATIO`` or below ``LEAST_RATIO``.
    """
    stated, topics = posterior.settings.get("alpha"), posterior.mean().topics
    paired = counts[counts.sum(axis=1) > 1]
    if stated is None or is_learnt(stated) or len(topics) == 1 or paired.shape[0] < 2:
        return ()
    alpha = np.full(len(topics), np.asarray(recorded_prior(posterior, "alpha"), np.float64))
    implied = (1 - alpha @ alpha / alpha.sum() ** 2) / (alpha.sum() + 1)
    squares = _squared_deviations(paired, topics, alpha / alpha.sum()) / implied
    ratio, margin = squares.mean(), STANDARD_ERRORS * squares.std(ddof=1) / len(squares) ** 0.5
    if ratio - margin > LARGEST_RATIO:
        size, effect = f"{ratio:.1f} times", "shrinks differences between documents"
    elif ratio + margin < LEAST_RATIO:
        size, effect = f"{max(ratio, 0):.0%} of", "exaggerates differences between documents"
    else:
        return ()
    fact = (
        f"The counts reject the stated prior: the shares' variance about its mean is {size} what "
        f"it implies. Such a prior {effect}, and most between short ones."
    )
    return (Caution(fact, AUDIT),)


def _squared_deviations(counts: sparse.csr_array, topics: Array, centre: Array) -> Array:
    """Unbiased estimates (D), under no prior, of the squared distance of shares from a centre.

    A word's row of ``scores`` has its document's shares less the centre as its mean, and two
    words of a document are independent, so the product of their rows has the mean that is wanted.
    """
    lengths = counts.sum(axis=1, dtype=np.float64)
    scores = word_scores(topics, counts.sum(axis=0) + 1) - centre
    pairs = np.square(counts @ scores).sum(axis=1) - counts @ np.square(scores).sum(axis=1)
    return pairs / (lengths * (lengths - 1))
