"""Regression results that are the same in every factorization of one product.

The columns of the shares span the column space of the product, so a regression on all of them
has fixed residuals. At K = 2 a named share is an increasing affine function of the probability of
its keywords, so it can only be rescaled and shifted, which leaves a slope's t as it was. A shift
does move the intercept, and so every regressor that takes the intercept's place.
"""

import numpy as np

from topicbounds.core.errors import InputError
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


def refuse_order_dependence(design: Design) -> None:
    """Refuse a design whose coefficients are not functions of the factorization at all."""
    if design.share_controls and intercepts(design):
        raise InputError(f"In this formula, {DEPENDS_ON_ORDER}. {KEEP_THE_INTERCEPT}")


def invariant_items(measure: Measure, n_topics: int) -> tuple[int, ...]:
    """What follows from a measure's design, whatever its own ``invariant`` claims.

    The regressors are known to be independent, so counting the shares shows what they span.
    """
    if not isinstance(measure, Coefficients | Inference | RSquared):
        return ()
    design, is_t = measure.design, isinstance(measure, Inference) and not measure.side
    constant, shifted = spans_constant(design), intercepts(design) if n_topics > 1 else ()
    slopes = tuple(item for item in range(len(design.data) - 1) if item not in shifted)
    affine_t = is_t and n_topics == 2 and constant
    if design.factors[0]:
        return slopes if affine_t and design.linear and _is_share(design, 0) else ()
    if not all(_is_share(design, item + 1) for item in design.moving):
        return ()
    if len(design.moving) + design.share_controls + constant < n_topics:
        return ()
    if isinstance(measure, RSquared):
        return (0,) if np.ptp(design.data[0]) > 0 else ()
    return slopes if affine_t else tuple(item for item in slopes if item in design.fixed)


def _is_share(design: Design, at: int) -> bool:
    """A share or a sum of shares, multiplied by nothing."""
    kinds = [type(design.sources[source]) for source in design.factors[at]]
    return kinds == [ShareMeasure] and bool((design.data[at] == 1).all())
