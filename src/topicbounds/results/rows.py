"""What each row of a run is, from the type of its measure and the evidence behind it."""

from collections.abc import Sequence
from enum import Enum

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.results.phrases import regression_number, topic_words
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.curves import Curve
from topicbounds.statistics.regression.estimates import Coefficients, Inference
from topicbounds.store.stored_run import StoredRun


class Role(Enum):
    COEFFICIENT = "coefficient"
    CURVE = "curve"
    T = "t"
    CI_LOWER = "ci_lower"
    CI_UPPER = "ci_upper"
    OTHER = "other"


def role_of(measure: Measure) -> Role:
    if isinstance(measure, Inference | Curve):
        centre = Role.CURVE if isinstance(measure, Curve) else Role.T
        return {0: centre, -1: Role.CI_LOWER, 1: Role.CI_UPPER}[measure.side]
    return Role.COEFFICIENT if isinstance(measure, Coefficients) else Role.OTHER


def describe_rows(run: StoredRun) -> pd.DataFrame:
    """A row for each item of each measure: the text columns of ranges.csv, and these.

    ``measure``: its place in the run. ``key``: its measure's unique name. ``name``: the row's, for
    sentences. ``role``, and ``derived`` for t and confidence limits. ``basis``: a spline's
    coefficient, which means nothing alone. ``rounding``: the size up to which a value has no sign.
    Flags from the measure, and from the evidence of ``search``.
    """
    first = run.record(0)
    model = first.witness(0) if run.request.by_likelihood else first.target
    parts = []
    for place, (measure, found) in enumerate(zip(run.measures, run.outcome.found, strict=True)):
        numbers, role = np.arange(len(measure.items)), role_of(measure)
        focus, invariant = np.isin(numbers, measure.focus), np.isin(numbers, measure.invariant)
        judged = measure.signed or role is Role.T
        rounding = measure.rounding(model.shares, model.topics) if judged else 0.0
        columns = {
            "statistic": measure.name,
            "item": measure.items,
            "search": np.select([invariant, focus], [found.invariant, found.focus], found.other),
            "derivatives": np.where(focus & ~invariant, found.derivatives, ""),
            "topic": pd.array([measure.topic] * len(numbers), dtype="Int64"),
            "measure": place,
            "key": measure.key,
            "name": _names(run, measure),
            "role": role,
            "derived": role in (Role.T, Role.CI_LOWER, Role.CI_UPPER),
            "basis": np.isin(numbers, _spline_items(measure)),
            "rounding": np.nan_to_num(rounding, posinf=np.inf),
            "signed": measure.signed,
            "focus": focus,
            "invariant": invariant,
            "per_document": measure.per_document,
        }
        parts.append(pd.DataFrame(columns))
    rows = pd.concat(parts, ignore_index=True)
    evidence = {label: run.outcome.evidence(label) for label in rows["search"].unique()}
    for flag in ("exact_witnesses", "optimised", "complete"):
        rows[flag] = rows["search"].map({x: getattr(each, flag) for x, each in evidence.items()})
    return rows if rows["topic"].notna().any() else rows.drop(columns="topic")


def _spline_items(measure: Measure) -> list[int]:
    splines = measure.labels.splines if isinstance(measure, Coefficients) else ()
    return [each.first + at for each in splines for at in range(len(each.basis[0]))]


def _names(run: StoredRun, measure: Measure) -> list[str]:
    """A coefficient goes by its regressor, with its regression's number where there are several."""
    topic = "" if measure.topic is None else f" on topic {topic_label(run, measure)}"
    if isinstance(measure, Coefficients):
        number = regression_number(run, measure)
        return [f"{item}{topic}{number and f' in {number}'}" for item in measure.items]
    return [
        item if item == measure.name else f"{measure.name} {item}{topic}" for item in measure.items
    ]


def topic_label(run: StoredRun, measure: Measure) -> str:
    """The number of the outcome in ``shares ~ x``, with the user's label or else its keywords."""
    return f"{measure.topic} ({topic_words(run, measure.named_topics[0])})"


def with_sampling_error(rows: pd.DataFrame, measures: Sequence[Measure]) -> pd.DataFrame:
    """Put beside each coefficient or point of a curve what its t and limits say, or else NaN.

    ``standard_error`` is that of the estimate. ``t_lower`` and ``t_upper`` are t's range, and
    ``union_lower`` and ``union_upper`` the union of the confidence intervals at ``level``.
    """
    names: tuple[str, ...] = ("standard_error", "t_lower", "t_upper", "union_lower", "union_upper")
    names += ("t_outer_lower", "t_outer_upper")
    added = {name: np.full(len(rows), np.nan) for name in (*names, "critical", "level")}
    starts = np.cumsum([0, *(len(measure.items) for measure in measures)])
    estimate, lower, upper, rounding = (
        rows[name].to_numpy() for name in ("estimate", "lower", "upper", "rounding")
    )
    centres: dict[object, slice] = {}  # coefficients and curves come before their limits
    for place, measure in enumerate(measures):
        own, role = slice(starts[place], starts[place + 1]), role_of(measure)
        if not isinstance(measure, Coefficients | Inference | Curve):
            continue
        key = id(measure.design), measure.column if isinstance(measure, Curve) else None
        if isinstance(measure, Coefficients) or measure.variance is None:
            centres[key] = own
            continue
        at, critical = centres[key], measure.variance.critical
        added["critical"][at], added["level"][at] = critical, measure.variance.level
        if role is Role.T:
            meaningful = largest(lower[own], upper[own]) > rounding[own]
            added["t_lower"][at] = np.where(meaningful, lower[own], np.nan)
            added["t_upper"][at] = np.where(meaningful, upper[own], np.nan)
            for end in ("outer_lower", "outer_upper"):
                added[f"t_{end}"][at] = np.where(meaningful, rows[end].to_numpy()[own], np.nan)
        elif role is Role.CI_LOWER:
            added["union_lower"][at] = lower[own]
        else:
            added["union_upper"][at] = upper[own]
            added["standard_error"][at] = (estimate[own] - estimate[at]) / critical
    return rows.assign(**added)


def largest(lower: Array, upper: Array) -> Array:
    return np.maximum(np.abs(lower), np.abs(upper))


def in_focus(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that a reader came for. A coefficient's row speaks for its t and limits too."""
    return rows[rows["focus"] & ~rows["derived"]]
