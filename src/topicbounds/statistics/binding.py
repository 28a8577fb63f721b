"""From what a user asks for to the measures of a run: merged, named apart, and with a focus."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.statistics.custom import Custom, FunctionMeasure
from topicbounds.statistics.language import build, statistic_spellings
from topicbounds.statistics.measure import Measure, Statistic
from topicbounds.statistics.naming import Names
from topicbounds.statistics.regression.estimates import Estimate, Inference, focused, with_curves
from topicbounds.statistics.regression.specification import Regression
from topicbounds.statistics.storage import encode

Request: TypeAlias = Statistic | Callable[[Factorization], Any] | str


def bind(
    statistics: Request | Iterable[Request],
    model: Factorization,
    focus: str | Iterable[str] | None = (),
    *,
    names: Names = None,
) -> tuple[Measure, ...]:
    """Check the statistics against a model and return their measures.

    A ``focus`` replaces the statistics' own. ``names`` gives labels to those written as strings.
    """
    if isinstance(statistics, str) or not isinstance(statistics, Iterable):
        statistics = [statistics]
    wanted = [focus] if isinstance(focus, str) else list(focus or ())
    families: dict[Any, list[Measure]] = {}
    asked = [as_statistic(each, names) for each in statistics]
    for statistic in asked:
        measures = with_curves(statistic.measures(model), wanted)
        estimates: list[Measure] = [each for each in measures if isinstance(each, Estimate)]
        singles = [[each] for each in measures if not isinstance(each, Estimate)]
        for family in [estimates, *singles] if estimates else singles:
            earlier = families.setdefault(key := _identity(family), family)
            families[key] = [
                replace(old, focus=tuple(sorted({*old.focus, *new.focus})))
                for old, new in zip(earlier, family, strict=True)
            ]
    if not families:
        raise InputError('Ask for at least one statistic, such as "herfindahl".')
    measures = _named_apart(families.values())
    if wanted:
        measures = focused(measures, wanted)
    # Whether clusters are too few depends on the focus, which is only now settled.
    kinds = {str(kind): kind for x in asked if isinstance(x, Regression) and (kind := x.error_kind)}
    for at, each in enumerate(measures):
        if isinstance(each, Inference):
            measures[at] = replace(each, warnings=kinds[each.labels.errors].warnings(each))
    return tuple(_without_undefined_focus(measure, model) for measure in measures)


def as_statistic(request: Request, names: Names = None) -> Statistic:
    """A statistic from itself, a function, a formula, or its spelling."""
    if isinstance(request, Statistic):
        return request
    if isinstance(request, type) and issubclass(request, Statistic):
        raise InputError(f"{request.__name__} is a class. Call it: {request.__name__}(...).")
    if callable(request):
        return Custom(request)
    if isinstance(request, str) and "~" in request and "regression(" not in request:
        return Regression(request, names=names)
    spellings = statistic_spellings(names)
    return build(request, spellings, f"A statistic is a formula or one of {', '.join(spellings)}.")


def _identity(family: list[Measure]) -> tuple[str, Any]:
    """Two functions that are equal at one model may still differ."""
    stored = json.dumps(encode(replace(measure, focus=()) for measure in family)[0])
    code = family[0].code if isinstance(family[0], FunctionMeasure) else None
    return stored, code and id(code.statistic.function)


def _named_apart(families: Iterable[list[Measure]]) -> list[Measure]:
    """A regression's measures share a suffix, which is the regression's number."""
    named: list[Measure] = []
    taken: set[str] = set()
    regressions = 0
    for family in families:
        is_regression = isinstance(family[0], Estimate)
        number = 1 + regressions * is_regression
        while any(_numbered(measure.name, number) in taken for measure in family):
            number += 1
        regressions = number if is_regression else regressions
        named += [replace(measure, name=_numbered(measure.name, number)) for measure in family]
        taken = {measure.name for measure in named}
    return named


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}_{number}"


def _without_undefined_focus(measure: Measure, model: Factorization) -> Measure:
    if not (measure.per_document and measure.focus):
        return measure
    undefined = np.isnan(measure.values(model.shares, model.topics))
    return replace(measure, focus=tuple(item for item in measure.focus if not undefined[item]))
