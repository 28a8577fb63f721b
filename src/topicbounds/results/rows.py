"""What each row of a run is, from the type of its measure and the evidence behind it."""

from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.results.wording import distinct
from topicbounds.statistics.measure import Measure, NamedTopic
from topicbounds.statistics.regression.estimates import Coefficients, Curve, Inference
from topicbounds.store.stored_run import StoredRun

_KEYWORDS_SHOWN = 3


class Role(Enum):
    COEFFICIENT = "coefficient"
    CURVE = "curve"
    T = "t"
    LIMIT = "limit"  # of a confidence interval
    OTHER = "other"


def role_of(measure: Measure) -> Role:
    if isinstance(measure, Inference | Curve):
        return Role.LIMIT if measure.side else Role.CURVE if isinstance(measure, Curve) else Role.T
    return Role.COEFFICIENT if isinstance(measure, Coefficients) else Role.OTHER


def describe_rows(run: StoredRun) -> pd.DataFrame:
    """A row for each item of each measure: the text columns of ranges.csv, and these.

    ``measure``: its place in the run. ``key``: its measure's unique name. ``name``: the row's, for
    sentences. ``term``: its statistic and term, whose rows have one unit. ``role``, and ``derived``
    for t and confidence limits. ``basis``: a spline's coefficient, which means nothing alone.
    ``rounding``: the size up to which a value has no sign. Flags from the measure, and from the
    evidence of ``search``.
    """
    first = run.record(0)
    model = first.witness(0) if run.request.by_likelihood else first.target
    parts = []
    for place, (measure, found) in enumerate(zip(run.measures, run.outcome.found, strict=True)):
        numbers, role = np.arange(len(measure.items)), role_of(measure)
        focus, invariant = np.isin(numbers, measure.focus), np.isin(numbers, measure.invariant)
        terms = measure.labels.terms if isinstance(measure, Coefficients) else measure.items
        splines = measure.labels.splines if isinstance(measure, Coefficients) else ()
        basis = [each.first + at for each in splines for at in range(len(each.basis[0]))]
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
            "term": [f"{measure.name}: {term}" for term in terms],
            "role": role,
            "derived": role in (Role.T, Role.LIMIT),
            "basis": np.isin(numbers, basis),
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


def _names(run: StoredRun, measure: Measure) -> list[str]:
    """A coefficient goes by its regressor, with its regression's number where there are several."""
    topic = "" if measure.topic is None else f" on topic {topic_label(run, measure)}"
    if isinstance(measure, Coefficients):
        number = regression_number(run, measure.name)
        return [f"{item}{topic}{number and f' in {number}'}" for item in measure.items]
    return [
        item if item == measure.name else f"{measure.name} {item}{topic}" for item in measure.items
    ]


def regression_number(run: StoredRun, statistic: str) -> str:
    """Such as "(2)", as in a journal's table; nothing where there is one regression."""
    names = distinct(each.name for each in regressions_of(run))
    return f"({names.index(statistic) + 1})" * (len(names) > 1)


def regressions_of(run: StoredRun) -> list[Coefficients]:
    """The user's own, without those that an audit adds for the consensus' topics."""
    return [x for x in run.measures if isinstance(x, Coefficients) and not getattr(x, "frame", 0)]


def keywords(run: StoredRun, topic: NamedTopic) -> list[str]:
    return run.inputs["terms"][topic.keywords].tolist()


def topic_words(run: StoredRun, topic: NamedTopic) -> str:
    """The user's name for a topic. One given by its number takes its label, or else keywords."""
    terms = keywords(run, topic)
    if not topic.name.isdecimal() or topic.name in terms:
        return topic.name
    return run.topic_names.get(int(topic.name), ", ".join(terms[:_KEYWORDS_SHOWN]))


def topic_label(run: StoredRun, measure: Measure) -> str:
    """The number of the outcome in ``shares ~ x``, with the user's label or else its keywords."""
    return f"{measure.topic} ({topic_words(run, measure.named_topics[0])})"


def with_sampling_error(run: StoredRun, rows: pd.DataFrame) -> pd.DataFrame:
    """Put beside each coefficient or point of a curve what its t and limits say, or else NaN.

    ``standard_error`` and ``margin`` are those of the estimate. ``t_lower`` and ``t_upper`` are t's
    range, and ``union_lower`` and ``union_upper`` the union of the intervals at ``level``.
    """
    ends = ("lower", "upper", "outer_lower", "outer_upper")
    names = (*(f"t_{end}" for end in ends), "union_lower", "union_upper", "margin")
    added = {name: np.full(len(rows), np.nan) for name in (*names, "critical", "level")}
    centres = {}  # coefficients and curves come before their limits
    for place, own in rows[rows["role"] != Role.OTHER].groupby("measure"):
        measure: Any = run.measures[place]
        key = id(measure.design), getattr(measure, "column", None)
        if not (variance := getattr(measure, "variance", None)):
            centres[key] = own
            continue
        at = centres[key].index
        added["critical"][at], added["level"][at] = variance.critical, variance.level
        if not measure.side:
            meaningful = largest(own["lower"], own["upper"]) > own["rounding"]
            for end in ends:
                added[f"t_{end}"][at] = own[end].where(meaningful)
        elif measure.side < 0:
            added["union_lower"][at] = own["lower"]
        else:
            added["union_upper"][at] = own["upper"]
            added["margin"][at] = own["estimate"].to_numpy() - centres[key]["estimate"]
    return rows.assign(**added, standard_error=added["margin"] / added["critical"])


def largest(lower: Array, upper: Array) -> Array:
    return np.maximum(np.abs(lower), np.abs(upper))


def in_focus(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that a reader came for. A coefficient's row speaks for its t and limits too."""
    return rows[rows["focus"] & ~rows["derived"]]
