"""From the user's formulas to audited regressions: targets, correction, sample and errors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.columns import column
from topicbounds.core.model import Factorization
from topicbounds.corrections.coding import (
    coded_sources,
    coding_of,
    leaks,
    not_random,
    on_coded,
    too_few,
)
from topicbounds.corrections.correction import Correction, OfNoisyShares, correction_for
from topicbounds.corrections.regressions import (
    CONTRAST,
    CONTROL,
    FOCUS,
    JUDGED,
    PREDICTION,
    AuditedRegression,
    Target,
    target_weights,
)
from topicbounds.statistics.binding import as_statistic, bind
from topicbounds.statistics.coded import Predictor
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.adjusted import Adjusted
from topicbounds.statistics.regression.choosing import Choice, choose_errors, contradiction
from topicbounds.statistics.regression.combinations import contrast_weights
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.statistics.regression.fixed_effects import overlap
from topicbounds.statistics.regression.formula import CODED, Terms, coded_in
from topicbounds.statistics.regression.groupings import Known
from topicbounds.statistics.regression.least_squares import Design, Solution
from topicbounds.statistics.regression.predictions import predictions
from topicbounds.statistics.regression.specification import MEASUREMENT_NOTE, Regression
from topicbounds.statistics.regression.variance import Variance

MOST_LEVELS = 12  # a control with more dummies than this is only said to be included
_LONG_ENOUGH = "has_words_enough"  # a column added for a filter
_Family = list[tuple[Coefficients, Inference]]  # for each outcome of a regression
_Targets = list[tuple[Target, ...]]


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
    statistics = [
        Regression(each, **options) if isinstance(each, str) and "~" in each else as_statistic(each)
        for each in requests
    ]
    chosen = [each for each in statistics if isinstance(each, Regression)]
    if not chosen or len(chosen) < len(statistics):
        raise InputError(
            'An audit is of regressions. Give a formula, such as "shares ~ party".', see="--regress"
        )
    if any(each in chosen[:at] for at, each in enumerate(chosen)):
        raise InputError("A regression is repeated. Give each once.", see="--regress")
    level = chosen[0].level if level is None else level
    return [
        replace(each, level=level, **{x: y for x, y in options.items() if getattr(each, x) is None})
        for each in chosen
    ]


def check_spec(spec: AuditSpec, model: Factorization) -> list[tuple[Regression, _Family, _Targets]]:
    """Refuse what cannot be asked of a model like this. Return what is asked of each regression."""
    model = Predictor.trusted(model.shares, model.topics, model.labels)
    for regression in (each for each in spec.regressions if coded_in(each.formula)):
        _require_plain_codes(regression, model)
    families = _families(bind(map(_with_errors, spec.regressions), model, spec.focus))
    if len(families) != len(spec.regressions):
        raise InputError("A regression is repeated, or has no coefficient to audit. Remove it.")
    asked = []
    for regression, every in zip(spec.regressions, families, strict=True):
        family = [pair for pair in every if pair[0].focus] or every
        predicted = [
            Target(", ".join(f"{x} = {y}" for x, y in values), PREDICTION, weights, values)
            for values, weights in predictions(regression, family[0][0], model, spec.predict)
        ]
        targets = [(*_targets(each, spec), *predicted) for each, _ in family]
        if coded_sources(design := family[0][0].design):
            coding_of(design, model.documents)
            if any(x.weights[at][1] for x in predicted for at in design.moving):
                raise InputError(
                    "Predictions cannot be along a column that a coded regressor is multiplied by. "
                    "Ask for a contrast instead.",
                    see="--predict",
                )
        if any(each.role in JUDGED for each in targets[0]):
            asked.append((regression, family, targets))
    found = [target for *_, targets in asked for target in targets[0]]
    for name in set(spec.contrasts) - {each.name for each in found}:
        items = dict.fromkeys(item for family in families for item in family[0][0].items)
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
    return [x for asked in check_spec(spec, known.model) for x in _bound(*asked, known, lengths)]


def _require_plain_codes(regression: Regression, model: Factorization) -> None:
    terms = Terms(regression.formula, model.metadata, timed=True)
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


def _with_errors(regression: Regression) -> Regression:
    return replace(regression, errors=regression.errors or "hc1")


def _families(measures: Sequence[Measure]) -> list[_Family]:
    inference = {id(each.design): each for each in measures if isinstance(each, Inference)}
    pairs = [(x, inference[id(x.design)]) for x in measures if isinstance(x, Coefficients)]
    return [list(own) for _, own in groupby(pairs, lambda pair: pair[0].name)]


def _bound(
    regression: Regression,
    family: _Family,
    by_outcome: _Targets,
    known: Known,
    lengths: Array | None,
) -> list[AuditedRegression]:
    model, first = known.model, family[0][0]
    predicted = [name for target in by_outcome[0] for name, _ in target.values]
    judged = tuple(dict.fromkeys(x for own in by_outcome for x in own if x.role in JUDGED))
    usual = [inference for _, inference in family]
    name, length, corrected, notes = _corrected(regression, first, usual, judged, known, lengths)
    errors = _Errors.of(regression, usual, judged, known)
    later = errors if corrected is usual else _Errors.of(regression, corrected, judged, known)
    bound = []
    for at, (coefficients, inference) in enumerate(family):
        content = {each.name: getattr(coefficients, each.name) for each in fields(Coefficients)}
        own = (x for x in coefficients.notes if x != MEASUREMENT_NOTE)
        content["notes"] = (*own, *notes, *errors.notes)
        content["warnings"] = tuple(dict.fromkeys((*coefficients.warnings, *errors.warnings)))
        design = corrected[at].design
        sources = tuple(each.with_fixed_scales(model) for each in design.sources)
        design = design if sources == design.sources else replace(design, sources=sources)
        adjusted = replace(corrected[at], design=design, variance=later.corrected[at])
        same = design is inference.design and adjusted.variance is errors.usual[at]
        untestable = dict(zip(judged, later.untestable[at], strict=True))
        targets = (replace(x, untestable=tuple(untestable.get(x) or ())) for x in by_outcome[at])
        bound.append(
            AuditedRegression(
                **content,
                variance=errors.usual[at],
                n_documents=len(model.documents),
                n_topics=len(model.topics),
                correction=name,
                length=length,
                adjusted=None if same else adjusted,
                targets=tuple(targets),
                errors=later.kind,
                errors_reason=later.reason,
                columns=tuple(dict.fromkeys((*later.columns, *predicted))),
                lengths=lengths if known.counts is None else None,
            )
        )
    if coded_sources(first.design):
        return [_with_codes(bound[0], regression, usual[0], known, lengths)]
    return bound


def _with_codes(
    bound: AuditedRegression,
    regression: Regression,
    usual: Inference,
    known: Known,
    lengths: Array | None,
) -> AuditedRegression:
    """With the regression on the codes alone, and what makes a coefficient untestable."""
    model, design, sources = known.model, bound.design, coded_sources(bound.design)
    coding = coding_of(design, model.documents)
    with suppress(InputError):  # the coded documents are too few for these errors
        if found := on_coded(design, coding):
            own, items = found[0], tuple(bound.items[at] for at in found[1])
            variance = _errors_alone(bound, regression, own, model)
            alone = replace(usual, design=own, items=items, variance=variance)
            coding = replace(coding, regression=alone)
    bound = replace(bound, coding=coding)
    unlike, solution = (
        not_random(bound, coding, model, lengths),
        Solution(design, model.shares, model.topics),
    )
    targets = []
    for target, weights in zip(bound.targets, bound.weights(), strict=True):
        few = None if bound.codes_alone(target) else too_few(coding, solution.combined(weights))
        targets.append(replace(target, untestable=tuple(unlike or target.untestable or few or ())))
    counts = {np.isfinite(x.codes[design.rows]).sum() for x in sources} - {len(coding.coded)}
    notes = [f"Only the {len(coding.coded):,} documents with all the codes count as coded."]
    return replace(
        bound,
        targets=tuple(targets),
        notes=(*bound.notes, *notes * bool(counts)),
        warnings=(*bound.warnings, *leaks(design, coding)),
        columns=(*bound.columns, *(name for each in sources for name in each.columns)),
    )


def _errors_alone(
    bound: AuditedRegression, regression: Regression, alone: Design, model: Factorization
) -> Variance:
    """Of the same kind as the whole sample's, so that the two intervals can be compared."""
    kind, whole = _with_errors(regression).error_kind, bound.corrected.variance
    assert kind
    columns = {name: column(model.metadata, name).iloc[alone.rows] for name in kind.columns}
    table = pd.DataFrame(columns or {"": alone.rows})
    stated = kind.variance(table, alone, regression.level)[0]
    if not isinstance(whole, Adjusted):
        return kind.for_corrected(stated, alone, ())[0]
    rows = np.searchsorted(bound.design.rows, alone.rows)
    dependences = tuple(
        replace(x, codes=x.codes[rows] if x.cosines else overlap([x.codes[rows]]))
        for x in whole.dependences
    )
    own = {"regressors": alone.fixed_part, "freedom": stated.freedom, "dependences": dependences}
    return replace(whole, **own)  # type: ignore[arg-type]


def _targets(coefficients: Coefficients, spec: AuditSpec) -> list[Target]:
    assert coefficients.labels
    terms, sizes = coefficients.labels.terms, Counter(coefficients.labels.terms)
    targets = [
        Target(item, FOCUS if at in coefficients.focus else CONTROL, ((item, 1.0),))
        for at, item in enumerate(coefficients.items)
        if at in coefficients.focus or sizes[terms[at]] <= MOST_LEVELS
    ]
    contrasts = ((name, contrast_weights(name, coefficients)) for name in spec.contrasts)
    return targets + [Target(x, CONTRAST, tuple(y.items())) for x, y in contrasts if y]


def _corrected(
    regression: Regression,
    first: Coefficients,
    usual: list[Inference],
    judged: tuple[Target, ...],
    known: Known,
    lengths: Array | None,
) -> tuple[str, int, list[Inference], list[str]]:
    """The correction, the words that it needs, the regressions that it is made on, and notes."""
    model, design, size = known.model, first.design, len(known.model.documents)
    correction = correction_for(design)
    if correction and coded_sources(design):
        return correction.name, 1, usual, []
    possible = Correction if known.counts is not None else OfNoisyShares
    if lengths is None or not isinstance(correction, possible):
        return "none", 1, usual, []
    reaches = [source.reach() for source in design.sources]
    used = np.zeros(size, dtype=bool)
    used[design.rows] = bool(design.share_controls)
    for reach in reaches:
        used[reach[design.rows].indices] = True
    length = correction.words_needed(design, lengths[used])
    if not (short := used & (lengths < length)).any():
        return correction.name, length, usual, []
    kept, note = ~short, f"the documents with fewer than {length:,} words"
    if (
        regression.aggregate is None
        and (needing := np.any([x @ short for x in reaches], axis=0)).any()
    ):
        note += ", and the rows whose lag or difference needs one" * bool((needing & kept).any())
        kept &= ~needing
    left = _on_documents(regression, model, kept)
    needed = {item for target in judged for item, _ in target.weights}
    if not all(x.topic in left and needed <= set(left[x.topic].items) for x in usual):
        return "none", length, usual, []
    names = listing((model.documents[at] for at in np.flatnonzero(~kept)), 5)
    notes = [f"The corrected estimates leave out {note}: {names}."]
    return correction.name, length, [left[each.topic] for each in usual], notes


def _on_documents(
    regression: Regression, model: Factorization, kept: Array
) -> dict[int | None, Inference]:
    """The regression on some documents, by topic; empty if they are too few."""
    labels = replace(model.labels, metadata=model.metadata.assign(**{_LONG_ENOUGH: kept * 1}))
    where = f"({regression.where}) and " * bool(regression.where) + f"{_LONG_ENOUGH} == 1"
    try:
        measures = replace(_with_errors(regression), where=where, focus=None).measures(
            Factorization.trusted(model.shares, model.topics, labels)
        )
    except InputError:
        return {}
    return {each.topic: each for each in measures if isinstance(each, Inference)}


@dataclass(frozen=True)
class _Errors:
    """For each outcome, the variances of the usual and of the corrected estimates."""

    usual: Sequence[Any]
    corrected: Sequence[Any]
    untestable: Sequence[Sequence[Any]]
    kind: str
    reason: str = ""
    notes: Sequence[str] = ()
    warnings: Sequence[tuple[str, str]] = ()
    columns: Sequence[str] = ()

    @classmethod
    def of(
        cls, regression: Regression, own: list[Inference], judged: tuple[Target, ...], known: Known
    ) -> "_Errors":
        designs, first = [each.design for each in own], own[0]
        weights = target_weights(judged, first.items)
        choice: Choice = choose_errors(designs, weights, regression, known)
        if (kind := regression.error_kind) is None:
            chosen, reason = choice.variances, " and ".join(choice.reasons)
            said = choice.notes, (), choice.columns
            return cls(chosen, chosen, choice.untestable, str(chosen[0]), reason, *said)
        focus = np.flatnonzero(weights[:, 1:].any(axis=0)).tolist()
        variance, change = kind.for_corrected(first.variance, first.design, focus)
        warnings = [(fact, change or advice) for fact, advice in first.warnings]
        notes = [change] * bool(change and not warnings)
        warnings += filter(None, [contradiction(variance, choice, designs, weights, known)])
        count, name = len(own), str(kind).replace(" errors", "")
        stated = [first.variance] * count, [variance] * count, [[None] * len(judged)] * count
        return cls(*stated, name, "", notes, warnings)
