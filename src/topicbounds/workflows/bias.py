"""Signs that the usual estimate is off the truth for a reason that no range covers.

A prior shrinks each document's shares, and a short one's most. So a wrong prior mutes differences,
and a difference in length passes for one in content.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import AUDIT, Caution, listing
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import Posterior
from topicbounds.fit.prior import prior_warnings
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import TIMES, Coefficients

LEAST_T = 3.0
LEAST_CORRELATION = 0.03  # in a huge corpus, any trifle has a large t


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
