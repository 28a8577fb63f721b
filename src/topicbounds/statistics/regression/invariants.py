"""Regression results that are the same in every factorization of one product.

The columns of the shares span the column space of the product, so a regression on all of them
has fixed residuals. At K = 2 a named share is an increasing affine function of the probability of
its keywords, so it can only be rescaled and shifted, which leaves a slope's t as it was. A shift
does move the intercept, and so every regressor that takes the intercept's place.
"""

from typing import NamedTuple

import numpy as np

from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.per_document import ShareMeasure
from topicbounds.statistics.regression.estimates import Coefficients, Inference, RSquared
from topicbounds.statistics.regression.least_squares import Design

NEGLIGIBLE = 1e-10  # a sine or cosine
DEPENDS_ON_ORDER = (
    "regressors that add up to a constant, such as a full set of dummies, take the intercept's "
    "place, and beside `shares` their coefficients depend on the order of the topics"
)
KEEP_THE_INTERCEPT = "Keep the intercept: take `- 1` or `0 +` out of the formula."


class Invariants(NamedTuple):
    coefficients: tuple[int, ...] = ()  # with their errors and intervals
    t: tuple[int, ...] = ()
    r_squared: bool = False


def spans_constant(design: Design) -> bool:
    left = np.linalg.norm(design.partial(design.root))
    return bool(left < NEGLIGIBLE * np.linalg.norm(design.root))


def intercepts(design: Design) -> tuple[int, ...]:
    """The regressors that help to make up the constant: dummies, say, or a spline's basis."""
    if design.effects or not spans_constant(design):
        return ()
    lengths = np.linalg.norm(design.influence, axis=1) * np.linalg.norm(design.root)
    moved = np.abs(design.influence @ design.root) > NEGLIGIBLE * lengths
    return tuple(item for item, moves in zip(design.fixed, moved, strict=True) if moves)


def find_invariants(design: Design, model: Factorization) -> Invariants:
    """It refuses a design whose coefficients are not functions of the factorization at all."""
    if design.share_controls and intercepts(design):
        raise InputError(f"In this formula, {DEPENDS_ON_ORDER}. {KEEP_THE_INTERCEPT}")
    return _invariants(design, len(model.topics))


def invariant_items(measure: Measure, n_topics: int) -> tuple[int, ...]:
    """What follows from a measure's design, whatever its own ``invariant`` claims."""
    if not isinstance(measure, Coefficients | Inference | RSquared):
        return ()
    found = _invariants(measure.design, n_topics)
    if isinstance(measure, RSquared):
        return (0,) * found.r_squared
    return found.t if isinstance(measure, Inference) and not measure.side else found.coefficients


def _invariants(design: Design, count: int) -> Invariants:
    """The regressors are known to be independent, so counting the shares shows what they span."""
    constant, shifted = spans_constant(design), intercepts(design) if count > 1 else ()
    slopes = tuple(item for item in range(len(design.data) - 1) if item not in shifted)
    if design.factors[0]:
        affine = count == 2 and constant and design.linear and _is_share(design, 0)
        return Invariants(t=slopes if affine else ())
    if not all(_is_share(design, item + 1) for item in design.moving):
        return Invariants()
    if len(design.moving) + design.share_controls + constant < count:
        return Invariants()
    fixed = tuple(item for item in slopes if item in design.fixed)
    varies = bool(np.ptp(design.data[0]) > 0)
    return Invariants(fixed, slopes if count == 2 and constant else fixed, r_squared=varies)


def _is_share(design: Design, at: int) -> bool:
    """A share or a sum of shares, multiplied by nothing."""
    kinds = [type(design.sources[source]) for source in design.factors[at]]
    return kinds == [ShareMeasure] and bool((design.data[at] == 1).all())
