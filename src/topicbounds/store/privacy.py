"""What a result may store of its inputs: the columns in use, and no text or path."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from topicbounds.core.errors import InputError
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.expressions import Expression
from topicbounds.statistics.groups import MeansMeasure
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Estimate
from topicbounds.statistics.regression.formula import Terms
from topicbounds.statistics.regression.specification import parse_grouping
from topicbounds.statistics.similarity import SimilarityMeasure
from topicbounds.statistics.storage import parts_of

_FEWEST_WORDS = 4  # of running text
# As ``repr`` writes a string. The apostrophe of "a document's" opens none.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
# Notes of format 1 name a file as it was typed: at their start, or after one of these words.
_FOLDERS = (
    r"(?:^|(?<= of )|(?<= in )|(?<=: )|(?<=^Of )|(?<=^In ))"
    r"(?:[^\s\\/'\"]*|(?:(?! of | in |: |^Of |^In )[^\\/'\"])*)[\\/]"
    r"(?:(?:(?!(?<!\w)['\"]|\. )[^\\/])*[\\/])*"
)
_OPTIONS = re.compile(
    r"(?:, by=(?P<by>.*?))?(?:, period=\w+)?(?:, (?:where|to)=(?P<filter>.*))?\)(?:_\d+)?", re.S
)


def public_labels(labels: Labels, columns: Collection[str]) -> tuple[Labels, dict[str, str]]:
    """The labels with only these columns, and what each note that says too much becomes."""
    frame = labels.metadata
    kept = [x for x in frame.columns if str(x) in columns and not _holds_texts(frame[x])]
    unused = [str(name) for name in frame.columns if name not in kept]
    known = {*labels.documents, *labels.dropped, *map(str, frame.columns)}

    def public(note: str) -> str:
        if any(f"column {name!r}" in note for name in unused):  # it may quote their cells
            return ""
        note = re.sub(f"({_QUOTED})|{_FOLDERS}", lambda found: found[1] or "", note)
        return requoted(
            note, lambda x: x if x in known or len(x.split()) < _FEWEST_WORDS else "..."
        )

    reworded = {note: new for note in labels.notes if (new := public(note)) != note}
    return replace(
        labels,
        metadata=frame[kept],
        notes=reworded_notes(labels.notes, reworded),
        joined_on={name: keys for name, keys in labels.joined_on.items() if name not in unused},
        partial=labels.partial or bool(unused),
    ), reworded


def reworded_notes(notes: Collection[str], reworded: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, (reworded.get(note, note) for note in notes)))


def requoted(text: str, change: Callable[[str], str]) -> str:
    """The text with ``change`` made to each quoted string, other than a filter."""

    def changed(found: re.Match[str]) -> str:
        try:
            value = ast.literal_eval(found[0])
        except (SyntaxError, ValueError):
            return found[0]
        if text[: found.start()].endswith("filter ") or (new := change(value)) == value:
            return found[0]
        return repr(new)

    return re.sub(_QUOTED, changed, text)


def _holds_texts(values: pd.Series) -> bool:
    """As when a filter looks into them. The labels of categories can be long too, but repeat."""
    cells = [each for each in values if isinstance(each, str)]
    words = sum(len(each.split(maxsplit=50)) for each in cells)
    return 2 * len(set(cells)) > len(cells) > 0 and words >= _FEWEST_WORDS * len(cells)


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
        periods = parse_grouping(labels.aggregate) if labels.aggregate else ()
        panel = "".join(note for note in measure.notes if note.startswith("For lags"))
        timing = (name for name in map(str, metadata.columns) if repr(name) in panel)
        yield from ((name, False) for name in (*labels.clusters, *periods, *timing))
        yield labels.weights, True
        terms, condition = Terms(labels.formula, metadata), labels.where
        yield from ((name, False) for effect in terms.effects for name in effect)
        yield from ((name, True) for name in terms.categories())
    elif isinstance(measure, MeansMeasure | SimilarityMeasure):
        first = measure.source.name if isinstance(measure, MeansMeasure) else measure.metric
        if options := _OPTIONS.fullmatch(measure.name.partition(f"({first}")[2]):
            condition = options["filter"]
            yield options["by"] or "", isinstance(measure, MeansMeasure)
    if condition:
        yield from ((name, True) for name in Expression(condition).columns())
