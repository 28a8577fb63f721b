"""Regression results that are the same in every factorization of one product.

The columns of the shares span the column space of the product, so a regression on all of them
has fixed residuals. At K = 2 a named share is an increasing affine function of the probability of
its keywords, so it can only be rescaled and shifted, which leaves t as it was.
"""

from dataclasses import dataclass

import numpy as np

from topicbounds.core.model import Factorization
from topicbounds.statistics.per_document import ShareMeasure
from topicbounds.statistics.regression.least_squares import Design


@dataclass(frozen=True)
class Invariants:
    coefficients: tuple[int, ...] = ()  # with their errors and intervals
    t: tuple[int, ...] = ()
    r_squared: bool = False


def spans_constant(design: Design) -> bool:
    return bool(np.linalg.norm(design.partial(design.root)) < 1e-10 * np.linalg.norm(design.root))


def find_invariants(design: Design, model: Factorization) -> Invariants:
    """The regressors are known to be independent, so counting the shares shows what they span."""
    count, constant = len(model.topics), spans_constant(design)
    fixed, every = tuple(design.fixed), tuple(range(len(design.data) - 1))
    if design.factors[0]:
        affine = count == 2 and constant and design.linear and _is_share(design, 0)
        return Invariants(t=every if affine else ())
    if not all(_is_share(design, item + 1) for item in design.moving):
        return Invariants()
    if len(design.moving) + design.share_controls + constant < count:
        return Invariants()
    varies = bool(np.ptp(design.data[0]) > 0)
    return Invariants(fixed, every if count == 2 and constant else fixed, r_squared=varies)


def _is_share(design: Design, at: int) -> bool:
    """A share or a sum of shares, multiplied by nothing."""
    sources = [design.sources[source] for source in design.factors[at]]
    alone = len(sources) == 1 and bool((design.data[at] == 1).all())
    return alone and isinstance(sources[0], ShareMeasure)
