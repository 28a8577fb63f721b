"""What is said about a result. Text, notebooks, the page and LaTeX only lay it out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from topicbounds.core.errors import Caution

EACH_VERDICT = "Each verdict"  # the heading of those that the answer only counts
WORDS = ("search", "sign", "verdict")  # the other columns, after the first, hold figures


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, str]]  # by heading; a second line qualifies the figure above it
    notes: Sequence[str] = ()

    @property
    def headings(self) -> list[str]:
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [x for x in every if x not in WORDS or any(row.get(x) for row in self.rows)]

    def lines(self, headings: Sequence[str]) -> Iterator[Sequence[str]]:
        for row in self.rows:
            yield from zip_longest(*(row.get(x, "").split("\n") for x in headings), fillvalue="")


@dataclass(frozen=True)
class Summary:
    """The parts, in the order in which to read them."""

    title: str
    answer: Sequence[str]  # each verdict, or an overview of many
    tables: Sequence[Table]
    legend: Sequence[str] = ()
    inference: Sequence[str] = ()
    warnings: Sequence[Caution] = ()
    notes: Sequence[str] = ()
    details: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by heading
