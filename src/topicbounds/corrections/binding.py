"""From the user's formulas to audited regressions: targets, correction, sample and errors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.corrections.coding import coded_sources, coding_of, require_plain_codes, with_codes
from topicbounds.corrections.correction import (
    CONTRAST,
    CONTROL,
    FOCUS,
    JUDGED,
    PREDICTION,
    AuditedRegression,
    Correction,
    OfNoisyShares,
    Target,
    corrections,
    target_weights,
)
from topicbounds.statistics.binding import as_statistic, bind
from topicbounds.statistics.coded import Predictor
from topicbounds.statistics.measure import recast
from topicbounds.statistics.regression.choosing import Errors, Known, choose_errors
from topicbounds.statistics.regression.combinations import contrast_weights, predictions
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.formula import coded_in
from topicbounds.statistics.regression.specification import MEASUREMENT_NOTE, Regression

MOST_LEVELS = 12  # a control with more dummies than this is only said to be included
_LONG_ENOUGH = "has_words_enough"  # a column added for a filter
_Family = list[AuditedRegression]  # one for each outcome of a formula


@dataclass(frozen=True)
class AuditSpec:
    """What is asked."""

    regressions: Sequence[Regression]
    focus: Sequence[str] | None = None
    contrasts: Sequence[str] = ()
    predict: Sequence[str] = ()


def as_regressions(requests: Any, level: float | None = None, **options: Any) -> list[Regression]:
    """Regressions with one level. ``options`` fill in those that a regression does not state."""
    if isinstance(requests, str) or not isinstance(requests, Iterable):
        requests = [requests]
    options = {name: value for name, value in options.items() if value is not None}
    statistics = [as_statistic(each) for each in requests]
    chosen = [each for each in statistics if isinstance(each, Regression)]
    if not chosen or len(chosen) < len(statistics):
        raise InputError(
            'An audit is of regressions. Give a formula, such as "shares ~ party".', see="--regress"
        )
    level = chosen[0].level if level is None else level
    return [
        replace(each, level=level, **{x: y for x, y in options.items() if getattr(each, x) is None})
        for each in chosen
    ]


def check_spec(spec: AuditSpec, model: Factorization) -> list[tuple[Regression, _Family]]:
    """Refuse what cannot be asked of a model like this. Return each regression that has a target to
    judge, as yet with no correction and no choice of errors."""
    model = Predictor.trusted(model.shares, model.topics, model.labels)
    for regression in (each for each in spec.regressions if coded_in(each.formula)):
        require_plain_codes(regression, model)
    measures = bind(map(_stating_errors, spec.regressions), model, spec.focus)
    inference = {each.design: each for each in measures if isinstance(each, Inference)}
    slopes = [each for each in measures if isinstance(each, Coefficients)]
    families = [list(own) for _, own in groupby(slopes, lambda each: each.name)]
    if len(families) != len(spec.regressions):
        said = "A regression is repeated, or has no coefficient to audit. Remove it."
        raise InputError(said, see="--regress")
    asked = []
    for regression, every in zip(spec.regressions, families, strict=True):
        outcomes = [each for each in every if each.focus] or every
        design = outcomes[0].design
        predicted = [
            Target(", ".join(f"{x} = {y}" for x, y in values), PREDICTION, weights, values)
            for values, weights in predictions(regression, outcomes[0], model, spec.predict)
        ]
        coding = coding_of(design, model.documents) if coded_sources(design) else None
        if coding and any(x.weights[at][1] for x in predicted for at in design.moving):
            raise InputError(
                "Predictions cannot be along a column that a coded regressor is multiplied by. "
                "Ask for a contrast instead.",
                see="--predict",
            )
        family = [
            recast(
                each,
                AuditedRegression,
                notes=tuple(note for note in each.notes if note != MEASUREMENT_NOTE),
                warnings=inference[each.design].warnings,
                variance=inference[each.design].variance,
                n_documents=len(model.documents),
                n_topics=len(model.topics),
                targets=(*_targets(each, spec), *predicted),
                columns=tuple(spec.predict if predicted else ()),
                coding=coding,
            )
            for each in outcomes
        ]
        if _judged(family[:1]):
            asked.append((regression, family))
    found = [target for _, family in asked for target in family[0].targets]
    for name in set(spec.contrasts) - {each.name for each in found}:
        items = dict.fromkeys(item for each in slopes for item in each.items)
        raise InputError(
            f"No regression has all the coefficients in the contrast {name!r}. They are "
            f"{listing(items, 20)}.",
            see="--contrast",
        )
    if spec.predict and not any(each.role == PREDICTION for each in found):
        raise InputError(
            f"No regression has {' and '.join(map(repr, spec.predict))} among its regressors, "
            "outside any lag and any fixed effect. Predict along columns that one has.",
            see="--predict",
        )
    if not asked:
        raise InputError("An audit is of coefficients. Put a regressor in focus.", see="--focus")
    return asked


def bind_regressions(
    spec: AuditSpec, known: Known, lengths: Array | None
) -> list[AuditedRegression]:
    """Without the documents' ``lengths`` none is corrected."""
    bound, model = [], known.model
    for regression, family in check_spec(spec, model):
        family = _with_correction(family, regression, known, lengths)
        for each in _with_errors(family, regression, known):
            each = replace(each, lengths=lengths if known.counts is None else None)
            bound.append(with_codes(each, regression, model, lengths) if each.coding else each)
    return bound


def _stating_errors(regression: Regression) -> Regression:
    return replace(regression, errors=regression.errors or "hc1")


def _judged(family: _Family) -> list[Target]:
    return list(dict.fromkeys(x for each in family for x in each.targets if x.role in JUDGED))


def _targets(coefficients: Coefficients, spec: AuditSpec) -> list[Target]:
    terms, sizes = coefficients.labels.terms, Counter(coefficients.labels.terms)
    targets = [
        Target(item, FOCUS if at in coefficients.focus else CONTROL, ((item, 1.0),))
        for at, item in enumerate(coefficients.items)
        if at in coefficients.focus or sizes[terms[at]] <= MOST_LEVELS
    ]
    contrasts = ((name, contrast_weights(name, coefficients)) for name in spec.contrasts)
    return targets + [Target(x, CONTRAST, tuple(y.items())) for x, y in contrasts if y]


def _with_correction(
    family: _Family, regression: Regression, known: Known, lengths: Array | None
) -> _Family:
    """With the words that it needs, and the regression on the documents that have so many."""
    model, design, size = known.model, family[0].design, len(known.model.documents)
    correction = next((each for each in corrections().values() if each.applies(design)), None)
    if correction and family[0].coding:
        return [replace(each, correction=correction.name) for each in family]
    possible = Correction if known.counts is not None else OfNoisyShares
    if lengths is None or not isinstance(correction, possible):
        return family
    reaches = [abs(source.matrix()) for source in design.sources]
    used = np.zeros(size, dtype=bool)
    used[design.rows] = bool(design.share_controls)
    for reach in reaches:
        used[reach[design.rows].indices] = True
    length = correction.words_needed(design, lengths[used])
    if not (short := used & (lengths < length)).any():
        return [replace(each, correction=correction.name, length=length) for each in family]
    kept, note = ~short, f"the documents with fewer than {length:,} words"
    needing = np.any([reach @ short for reach in reaches], axis=0)
    if regression.aggregate is None and (needing & kept).any():
        note += ", and the rows whose lag or difference needs one"
        kept &= ~needing
    left = _on_documents(regression, model, kept)
    needed = {item for target in _judged(family) for item, _ in target.weights}
    if not all(x.topic in left and needed <= set(left[x.topic].items) for x in family):
        return [replace(each, length=length) for each in family]
    names = listing((model.documents[at] for at in np.flatnonzero(~kept)), 5)
    notes = (*family[0].notes, f"The corrected estimates leave out {note}: {names}.")
    return [
        replace(x, correction=correction.name, length=length, adjusted=left[x.topic], notes=notes)
        for x in family
    ]


def _on_documents(
    regression: Regression, model: Factorization, kept: Array
) -> dict[int | None, Inference]:
    """The regression on some documents, by topic; empty if they are too few."""
    labels = replace(model.labels, metadata=model.metadata.assign(**{_LONG_ENOUGH: kept * 1}))
    where = f"({regression.where}) and " * bool(regression.where) + f"{_LONG_ENOUGH} == 1"
    try:
        measures = replace(_stating_errors(regression), where=where, focus=None).measures(
            Factorization.trusted(model.shares, model.topics, labels)
        )
    except InputError:
        return {}
    return {each.topic: each for each in measures if isinstance(each, Inference)}


def _with_errors(
    family: _Family, regression: Regression, known: Known
) -> Iterator[AuditedRegression]:
    """With the errors of the usual and the corrected estimates. The latter hold any scale fixed."""
    judged = _judged(family)

    def errors_of(own: list[Inference]) -> list[Errors]:
        return choose_errors(own, target_weights(judged, own[0].items), regression, known)

    corrected = [each.adjusted or recast(each, Inference) for each in family]
    first = errors_of([recast(each, Inference) for each in family])
    second = errors_of(corrected) if family[0].adjusted else first
    for each, own, errors, later in zip(family, corrected, first, second, strict=True):
        sources = tuple(source.with_fixed_scales(known.model) for source in own.design.sources)
        if sources != own.design.sources:
            own = replace(own, design=replace(own.design, sources=sources))
        same = own.design is each.design and later.corrected is errors.usual
        untestable = {judged[row]: why for row, why in later.untestable.items()}
        yield replace(
            each,
            notes=(*each.notes, *errors.notes),
            warnings=tuple(errors.warnings),
            variance=errors.usual,
            adjusted=None if same else replace(own, variance=later.corrected),
            targets=tuple(replace(x, untestable=untestable.get(x, ())) for x in each.targets),
            errors=later.kind,
            errors_reason=later.reason,
            columns=tuple(dict.fromkeys((*later.columns, *each.columns))),
        )
