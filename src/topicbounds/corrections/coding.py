"""The coded documents in a regression: whether they are enough and random, and their own fit."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import column
from topicbounds.core.model import Factorization
from topicbounds.corrections.correction import PREDICTION, AuditedRegression, Target
from topicbounds.corrections.findings import Obstacle, Span
from topicbounds.statistics.coded import CodedMeasure
from topicbounds.statistics.measure import recast, stored
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.formula import CODED, Terms
from topicbounds.statistics.regression.least_squares import (
    COLLINEAR,
    Design,
    Solution,
    overlap,
    singletons,
)
from topicbounds.statistics.regression.specification import Regression
from topicbounds.statistics.regression.standard_errors import HC1, ErrorKind
from topicbounds.statistics.regression.variance import Adjusted, effective_count

LEAST_CODED, LEAST_RARE = 50, 10  # documents, and those of them without the commonest code
# The coded documents that a coefficient in effect rests on, and the rare codes expected in those.
LEAST_EFFECTIVE, LEAST_EFFECTIVE_RARE = 10, 3
REFUSED = 0.005  # of truly random samples, at most
MOST_GROUPS = 50  # of a fixed effect, for each to be compared
TOO_FEW = "too few codes"
_MORE = "Draw them with `topicbounds topics DIR --to-code N --out FILE`"


class Alone(NamedTuple):
    """A combination from the codes alone. Its ``scores`` have an entry for every observation."""

    span: Span
    scores: Array


@stored("coding")
class Coding:
    weights: Array  # for each observation, one over its chance if it is coded, and else 0
    needed: float  # the coded documents that a coefficient must in effect rest on
    regression: Inference | None = None  # on the coded documents, if they allow one

    @property
    def coded(self) -> Array:
        return np.flatnonzero(self.weights)

    @property
    def uncoded(self) -> Array:
        """Each observation's chance of not being coded, as far as it is known."""
        own = 1 - 1 / np.maximum(self.weights, 1)
        return np.where(self.weights > 0, own, np.mean(self.weights == 0))

    def alone(self, target: Target, rows: Array) -> Alone | None:
        """``rows`` are the whole sample's documents."""
        weights, own = dict(target.weights), self.regression
        if not own or target.role == PREDICTION or weights.keys() - set(own.items):
            return None
        design, variance = own.design, own.variance
        influence = np.array([weights.get(x, 0) for x in own.items]) @ design.influence
        if effective_count(influence) < self.needed:
            return None
        outcome, scores, count = design.variable(0, []), np.zeros(len(rows)), len(design.rows)
        residuals = design.partial(outcome)
        left = count - len(design.data) - sum(int(each.max()) for each in design.effects)
        inflation = math.sqrt(count / max(left, 1))
        scores[np.searchsorted(rows, design.rows)] = influence * residuals * inflation
        # Few clusters can give by chance a variance below that of drawing the documents alone.
        least = self.uncoded @ np.square(scores) / inflation**2
        error = np.sqrt(np.maximum(variance.of(influence, residuals), least))
        critical = stdtrit(variance.degrees(influence), (1 + variance.level) / 2)
        span = Span.around(influence @ outcome, critical * error if error > 0 else math.nan)
        return Alone(span, scores) if span.known else None


def coded_sources(design: Design) -> list[CodedMeasure]:
    return [each for each in design.sources if isinstance(each, CodedMeasure)]


def require_plain_codes(regression: Regression, model: Factorization) -> None:
    terms = Terms(regression.formula, model.metadata)
    if terms.all_shares or not all(re.fullmatch(CODED, x) for x in terms.statistics):
        raise InputError(
            f"In {regression.formula!r}, coded() may only be multiplied by columns. It cannot be "
            "lagged or transformed, nor stand beside a share or another statistic. Transform the "
            "column itself, or ask in two regressions."
        )
    if regression.aggregate:
        raise InputError(
            "coded() cannot be aggregated, since codes are drawn document by document. Regress on "
            "the documents, and cluster the errors by the groups.",
            see="--errors",
        )


def coding_of(design: Design, documents: Sequence[str]) -> Coding:
    """Refuse too few codes, and chances or predictions that some documents lack."""
    sources, rows = coded_sources(design), design.rows
    coded = np.isfinite([each.codes[rows] for each in sources]).all(axis=0)
    stated = [each.chances[rows] for each in sources if each.chances is not None]
    chances = stated[0] if stated else np.ones(len(rows))
    if any(not np.array_equal(chances, each, equal_nan=True) for each in stated):
        raise InputError("The coded columns of one regression need the same chances. Give one.")
    if (chances == 0).any():
        never = listing(documents[at] for at in rows[chances == 0])
        raise InputError(
            f"These had no chance of being coded, so the codes say nothing of them: {never}. "
            "Filter them out.",
            see="--where",
        )
    for source in sources:
        _require_enough(source.columns[0], source.codes[rows][coded], len(rows))
        for name, values in source.predicted.items():
            if lacking := [documents[at] for at in rows[np.isnan(values[rows])]]:
                raise InputError(
                    f"The predictions in {name!r} are missing for {listing(lacking)}. They are "
                    "needed for every document, coded or not: fill them in, if only with 0."
                )
    weights, needed = np.where(coded, 1 / chances, 0), float(LEAST_EFFECTIVE)
    for source in (sources[at] for at in design.factors[0]):
        times = np.unique(source.codes[rows][coded], return_counts=True)[1]
        needed = max(needed, LEAST_EFFECTIVE_RARE / (1 - times.max() / times.sum()))
    return Coding(weights=weights * len(rows) / weights.sum(), needed=needed * (not coded.all()))


def _require_enough(name: str, codes: Array, size: int) -> None:
    values, times = np.unique(codes, return_counts=True)
    count, rare = len(codes), len(codes) - times.max(initial=0)
    if count < min(LEAST_CODED, size):
        raise InputError(
            f"Only {count} of the regression's {size:,} documents have a code in {name!r}. At "
            f"least {min(LEAST_CODED, size)} are needed, and 300 is a good start. {_MORE}."
        )
    if rare < (LEAST_RARE if count < size else 1):
        more = min(_rounded(count * (1.5 * LEAST_RARE / max(rare, 1) - 1)), size - count)
        raise InputError(
            f"Only {rare} of the {count:,} codes in {name!r} differ from {values[times.argmax()]:g}"
            f", and at least {LEAST_RARE} must. A blank means not coded, so write 0 for no."
            + (f" At this rate that takes about {more:,} more documents. {_MORE}." if more else "")
        )


def with_codes(
    bound: AuditedRegression, regression: Regression, model: Factorization, lengths: Array | None
) -> AuditedRegression:
    """With the regression on the codes alone, and what makes a coefficient untestable."""
    design, coding, sources = bound.design, bound.coding, coded_sources(bound.design)
    assert coding
    with suppress(InputError):  # the coded documents are too few for these errors
        if slopes := _on_coded(bound, coding):
            kind = regression.error_kind or HC1(None)
            coding = replace(coding, regression=_errors_alone(slopes, bound, kind, model))
    unlike, targets = not_random(bound, coding, model, lengths), []
    solution = Solution(design, model.shares, model.topics)
    for target, weights in zip(bound.targets, bound.weights(), strict=True):
        few = not coding.alone(target, design.rows) and _too_few(coding, solution.combined(weights))
        targets.append(replace(target, untestable=tuple(unlike or target.untestable or few or ())))
    counts = {np.isfinite(x.codes[design.rows]).sum() for x in sources} - {len(coding.coded)}
    notes = [f"Only the {len(coding.coded):,} documents with all the codes count as coded."]
    return replace(
        bound,
        coding=coding,
        targets=tuple(targets),
        notes=(*bound.notes, *notes * bool(counts)),
        warnings=(*bound.warnings, *_leaks(design, coding)),
        columns=(*bound.columns, *(name for each in sources for name in each.columns)),
    )


def _errors_alone(
    slopes: Coefficients, bound: AuditedRegression, kind: ErrorKind, model: Factorization
) -> Inference:
    """Of the same kind as the whole sample's, so that the two intervals can be compared."""
    design, whole = slopes.design, bound.corrected.variance
    columns = {name: column(model.metadata, name).iloc[design.rows] for name in kind.columns}
    t = kind.inference(slopes, pd.DataFrame(columns or {"": design.rows}), whole.level)
    if not isinstance(whole, Adjusted):
        return replace(t, variance=kind.for_corrected(t)[0])
    dependences = tuple(x.among(np.isin(bound.design.rows, design.rows)) for x in whole.dependences)
    own = replace(whole, regressors=design.fixed_part, freedom=t.variance.freedom)
    return replace(t, variance=replace(own, dependences=dependences))


def _on_coded(slopes: Coefficients, coding: Coding) -> Coefficients | None:
    """From the codes alone, less the regressors that they cannot tell apart. None if all go."""
    design, rows = slopes.design, coding.coded
    if np.any(design.effects):
        rows = rows[~singletons([overlap([each[rows]]) for each in design.effects])]
    if len(rows) <= len(design.data):
        return None
    codes = [each.codes[design.rows[rows]] for each in coded_sources(design)]
    factors = (math.prod((codes[at] for at in each), start=1) for each in design.factors)
    alone = Design(
        rows=design.rows[rows],
        data=np.array([x[rows] * y for x, y in zip(design.data, factors, strict=True)]),
        sources=(),
        factors=((),) * len(design.data),
        weights=(design.weights * coding.weights)[rows],
        effects=tuple(overlap([each[rows]]) for each in design.effects),
    )
    basis, kept = np.empty((len(rows), 0)), list[int]()
    for at, within in enumerate(alone.fixed_part.within.T):
        left, whole = within - basis @ (within @ basis), alone.data[1 + at]
        if (size := np.linalg.norm(left)) > COLLINEAR * np.linalg.norm(whole * alone.root):
            basis, kept = np.c_[basis, left / size], [*kept, at]
    data = alone.data[[0, *(at + 1 for at in kept)]]
    alone = replace(alone, data=data, factors=((),) * len(data))
    items = tuple(slopes.items[at] for at in kept)
    return recast(slopes, Coefficients, design=alone, items=items, focus=()) if kept else None


def _too_few(coding: Coding, influence: Array) -> Obstacle | None:
    """Whether a coefficient with this influence rests on too few codes, as a small group's may."""
    count, size = len(coding.coded), len(influence)
    # Where a group has no coded document at all, the coded ones hold little of the influence.
    seen = np.square(influence) @ coding.weights / max(influence @ influence, 1e-300)
    effective = effective_count(influence * coding.weights) * min(2 * seen, 1) ** 2
    if effective >= coding.needed:
        return None
    more = min(_rounded(count * (1.3 * coding.needed / max(effective, 1) - 1)), size - count)
    return Obstacle(
        TOO_FEW,
        f"The coefficient rests in effect on {math.floor(effective)} coded documents, and needs "
        f"{math.ceil(coding.needed)}. That takes about {more:,} more. {_MORE}.",
    )


def not_random(
    coefficients: Coefficients, coding: Coding, model: Factorization, lengths: Array | None
) -> Obstacle | None:
    """Compare the coded documents' mean with that of all, in each trait that all have.

    Bernstein's allowance for skew keeps a rare trait from raising a false alarm, and Bonferroni's
    rule covers the number of traits.
    """
    traits, weights = dict(_traits(coefficients, model, lengths)), coding.weights
    if len(coding.coded) == len(weights):
        return None
    excess, scores = weights * np.maximum(weights - 1, 0), {}
    for name, values in traits.items():
        centred = values - values.mean()
        gap = weights @ centred
        variance = max(excess @ centred**2, excess.mean() * (centred @ centred))
        largest = (weights @ weights / len(weights)) * np.max(np.sign(gap) * centred)
        scores[name] = gap / math.sqrt(variance + largest * abs(gap) / 3 + 1e-300)
    name = max(scores, key=lambda each: abs(scores[each]))
    if abs(scores[name]) < -ndtri(REFUSED / 2 / len(traits)):
        return None
    stated = any(each.chances is not None for each in coded_sources(coefficients.design))
    return Obstacle(
        "not a random sample",
        f"The coded documents are not a random sample{' with the stated chances' * stated}: they "
        f"are clearly {'above' if scores[name] > 0 else 'below'} the others in {name}. Code "
        "documents that `topicbounds topics DIR --to-code N` draws, and skip none; or, if you drew "
        "with known unequal chances, give those as coded(COLUMN, chance=COLUMN).",
    )


def _leaks(design: Design, coding: Coding) -> Iterator[tuple[str, str]]:
    """Warnings of predictions that seem to have been made from the codes."""
    rows = design.rows[coding.coded]
    for source in coded_sources(design) if coding.needed else ():
        for name, values in source.predicted.items():
            pairs = np.unique(np.c_[values[rows], source.codes[rows]], axis=0)
            if len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])):
                yield (
                    f"The predictions in {name!r} agree with every code. If they were corrected "
                    "by the codes or trained on them, the interval is too narrow.",
                    "Give predictions that were made without these codes.",
                )


def _traits(
    coefficients: Coefficients, model: Factorization, lengths: Array | None
) -> Iterator[tuple[str, Array]]:
    design, labels = coefficients.design, coefficients.labels
    rows, ranked = design.rows, dict[str, Array]()
    for at, words in enumerate(model.top_words(3)):
        share = model.shares[rows, at].clip(0)
        yield f"the share of topic {at} ({', '.join(words)})", np.sqrt(share)
    ranked |= {} if lengths is None else {"length": lengths[rows]}
    ranked |= {"weight": design.weights}
    ranked |= zip((labels.outcome, *coefficients.items), design.data, strict=True)
    for source in coded_sources(design):
        ranked |= {name: values[rows] for name, values in source.predicted.items()}
    for name, levels in zip(labels.effects, design.effects, strict=False):
        ranked[name] = levels
        for level in range(levels.max() + 1 if levels.max() < MOST_GROUPS else 0):
            first = model.documents[rows[np.argmax(levels == level)]]
            ranked[f"how often they have the {name} of document {first!r}"] = levels == level
    yield from ((x, pd.Series(y).rank().to_numpy()) for x, y in ranked.items() if np.ptp(y * 1))


def _rounded(count: float) -> int:
    return 50 * math.ceil(count / 50)
