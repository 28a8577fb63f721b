"""The metadata columns that a question uses, read from its measures."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.expressions import Expression
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Estimate
from topicbounds.statistics.regression.formula import Terms
from topicbounds.statistics.regression.observations import Grouping
from topicbounds.statistics.similarity import SimilarityMeasure
from topicbounds.statistics.storage import parts_of

_OPTIONS = re.compile(
    r"(?:, by=(?P<by>.*?))?(?:, period=\w+)?(?:, (?:where|to)=(?P<filter>.*))?\)(?:_\d+)?", re.S
)


def columns_used(measures: Sequence[Measure], metadata: pd.DataFrame) -> dict[str, bool]:
    """Each column, and whether its values show in the results, or only group and order rows.

    A function of the user's own may read any column, and is taken to use none.
    """
    used: dict[str, bool] = {}
    named = {each.name: each for each in parts_of(measures) if isinstance(each, Measure)}
    for measure in named.values():  # the regressions of all the topics have one name
        with suppress(InputError, SyntaxError):  # an earlier release's, which this one would refuse
            for name, as_values in _columns(measure, metadata):
                name = name if name in metadata else name.strip("`")
                used[name] = used.get(name, False) or as_values
    return {name: used[name] for name in map(str, metadata.columns) if name in used}


def _columns(measure: Measure, metadata: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    condition = ""
    if isinstance(measure, Estimate):
        labels = measure.labels
        periods = Grouping.parse(labels.aggregate).periods if labels.aggregate else ()
        panel = "".join(note for note in measure.notes if note.startswith("For lags"))
        timing = (name for name in map(str, metadata.columns) if repr(name) in panel)
        yield from ((name, False) for name in (*labels.clusters, *periods, *timing))
        yield labels.weights, True
        terms, condition = Terms(labels.formula, metadata, timed=True), labels.where
        yield from ((name, False) for effect in terms.effects for name in effect)
        yield from ((name, True) for name in terms.categories())
    elif isinstance(measure, MeansMeasure | SimilarityMeasure):
        first = measure.source.name if isinstance(measure, MeansMeasure) else measure.metric
        if options := _OPTIONS.fullmatch(measure.name.partition(f"({first}")[2]):
            condition = options["filter"]
            yield options["by"] or "", isinstance(measure, MeansMeasure)
    if condition:
        yield from ((name, True) for name in Expression(condition).columns())
