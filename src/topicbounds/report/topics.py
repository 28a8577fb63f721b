"""Topics for a reader to judge: an audit's, and those at both ends of a run's range."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError
from topicbounds.core.labels import Labels
from topicbounds.fit.matching import match_topics
from topicbounds.readers.texts import texts_of
from topicbounds.report.names import Names
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.draws import Draws
from topicbounds.results.rows import in_focus, regressions_of
from topicbounds.results.topics import describe_topics
from topicbounds.results.wording import number
from topicbounds.store.sources import locate_texts

MOST_COMPARISONS = 3
WORDS, EXCERPT = 8, 320  # an excerpt's length is in letters


def topics_in_focus(result: Audit, names: Names, excerpts: Any = False) -> pd.DataFrame:
    """Those that the regressions name; all, where they name none."""
    model, recurrence = result.model, result.stored.answer.recurrence
    table = describe_topics(model, WORDS).assign(recurrence=recurrence or np.nan)
    focus: set[int] = set()
    for measure in regressions_of(names.run):
        for at, topic in enumerate(measure.named_topics):
            place = topic.locate(model.topics) if at or measure.topic is None else measure.topic
            focus.add(place)
            if not (topic.name.isdecimal() or table.loc[place, "label"]):
                table.loc[place, "label"] = names(names.named(topic))[1:-1]
    table = table.drop(columns="dead").loc[sorted(focus) or slice(None)]
    if excerpts is False or excerpts is None:
        return table
    texts = _texts(model.labels, excerpts, [x for own in table["top_documents"] for x in own])
    return table.assign(excerpts=[[_opening(texts[x]) for x in y] for y in table["top_documents"]])


def _texts(labels: Labels, given: Any, documents: list[str]) -> dict[str, str]:
    """``given`` is True for the file that was counted, or else says where the texts are."""
    source = labels.text_source
    if source and source.name and isinstance(given, bool | str | Path):
        try:
            found = locate_texts(labels, None if isinstance(given, bool) else given)
        except InputError as error:
            raise InputError(f"{error} Give the path of that file.", see="--excerpts") from None
        return texts_of(found.path, documents, **found.options)
    if given is True:
        raise InputError(
            "This audit was not made from a file of texts. Give the texts for the excerpts, with "
            "the documents' ids or in their order.",
            see="--excerpts",
        )
    return texts_of(given, documents, **(source.options if source else {}))


def _opening(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT].split())
    return textwrap.wrap(line, EXCERPT)[0] + " …" if len(line) > EXCERPT else line


class Comparison(NamedTuple):
    name: str
    draw: int | None  # None where there is nothing to choose from
    ends: list[str]
    named: bool
    rows: list[tuple[str, list[str], list[str]]]  # a topic's words at the lower and upper ends


def comparisons(result: Bounds) -> Iterator[Comparison]:
    """One for each statistic's first row in focus."""
    rows, found = result.rows.dropna(subset="lower"), result.found
    chosen = in_focus(rows).drop_duplicates("statistic")
    for row in (chosen if len(chosen) else rows.head(1)).head(MOST_COMPARISONS).itertuples():
        draw, ends = None, np.array([row.lower, row.upper])
        if isinstance(found, Draws) and len(found.groups) > 1:
            # The draw whose ends are nearest the mean; the first might even have the other sign.
            every = found.of_row(row.Index)[["lower", "upper"]].to_numpy()
            ends = every[draw := int(np.nanargmin(abs(every - ends).sum(axis=1)))]
        lower, upper = (result.witness(row.key, row.item, end, draw) for end in ("lower", "upper"))
        names = result.run.measures[row.measure].named_topics
        pairs = [(x.name, x.locate(lower.topics), x.locate(upper.topics)) for x in names]
        if not names:  # each witness orders its topics as it likes
            partners = match_topics(lower.topics, upper.topics, lower.topics.mean(axis=0)).partners
            pairs = [(str(left), left, right) for left, right in enumerate(partners)]
        low, high = lower.top_words(WORDS), upper.top_words(WORDS)
        words = [(name, low[left], high[right]) for name, left, right in pairs]
        yield Comparison(row.name, draw, list(map(number, ends)), bool(names), words)
