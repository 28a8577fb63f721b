"""What is said about a result. Text, notebooks, the page and LaTeX only lay it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from topicbounds.core.errors import Caution
from topicbounds.results.tables import Table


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

    @property
    def sections(self) -> dict[str, Sequence[str]]:
        """The sentences that follow the tables, under their headings."""
        parts = {"Inference": self.inference, "Warnings": self.warnings, "Notes": self.notes}
        return {heading: each for heading, each in (parts | dict(self.details)).items() if each}
