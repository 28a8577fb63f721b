"""The top words of the witnesses at both ends of a range, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.fit.matching import match_topics
from topicbounds.results.bounds import Bounds
from topicbounds.results.draws import Draws
from topicbounds.results.rows import in_focus
from topicbounds.results.wording import number

MOST_COMPARISONS = 3
WORDS = 8


class Word(NamedTuple):
    term: str
    differs: bool  # it is not among the top words at the other end


@dataclass(frozen=True)
class Comparison:
    name: str
    draw: int | None  # None where there is nothing to choose from
    ends: list[str]
    named: bool
    rows: list[tuple[str, list[Word], list[Word]]]  # a topic, at the lower and upper ends


def comparisons(result: Bounds) -> Iterator[Comparison]:
    """One for each statistic's first row in focus."""
    rows = result.rows.dropna(subset="lower")
    chosen = in_focus(rows).drop_duplicates("statistic")
    for row in (chosen if len(chosen) else rows.head(1)).head(MOST_COMPARISONS).itertuples():
        yield _compare(result, row)


def _compare(result: Bounds, row: Any) -> Comparison:
    draw, ends = _typical(result, row)
    names = result.run.locate(row.key, row.item)[0].named_topics
    lower, upper = (result.witness(row.key, row.item, end, draw) for end in ("lower", "upper"))
    pairs = [(each.name, each.locate(lower.topics), each.locate(upper.topics)) for each in names]
    low, high = lower.top_words(WORDS), upper.top_words(WORDS)
    rows = [
        (name, _marked(low[left], high[right]), _marked(high[right], low[left]))
        for name, left, right in pairs or _matched(lower.topics, upper.topics)
    ]
    return Comparison(row.name, draw, [number(end) for end in ends], bool(names), rows)


def _typical(result: Bounds, row: Any) -> tuple[int | None, tuple[float, float]]:
    """The draw whose ends are nearest the mean ends; the first might even have the other sign."""
    found = result.found
    if not isinstance(found, Draws) or len(found.groups) == 1:
        return None, (row.lower, row.upper)
    lower, upper = found.lower[:, row.Index], found.upper[:, row.Index]
    draw = int(np.nanargmin(abs(lower - row.lower) + abs(upper - row.upper)))
    return draw, (lower[draw], upper[draw])


def _matched(lower: Array, upper: Array) -> list[tuple[str, int, int]]:
    """Each witness orders its topics as it likes, so pair those that are most alike."""
    partners = match_topics(lower, upper, lower.mean(axis=0)).partners.tolist()
    return [(str(left), left, right) for left, right in enumerate(partners)]


def _marked(terms: list[str], others: list[str]) -> list[Word]:
    return [Word(term, term not in others) for term in terms]
