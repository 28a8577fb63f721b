"""What the results of an audit and of a run share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeAlias

from topicbounds.core.errors import Caution
from topicbounds.results.summary import Summary, as_text, render

# By a column, a term of a formula or a topic's number.
VariableLabels: TypeAlias = Mapping[Any, str] | None


class Result(ABC):
    """What the results of an audit and of a run share."""

    @property
    @abstractmethod
    def cautions(self) -> list[Caution]: ...

    @abstractmethod
    def in_brief(self) -> Summary: ...

    @abstractmethod
    def in_full(self) -> Summary: ...

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the result, such as a step left out or an unconverged fit."""
        return tuple(map(str, self.cautions))

    def summary(self) -> str:
        """Everything that is said about it, as in summary.txt. Printing shows the gist."""
        return as_text(self.in_full())

    def __repr__(self) -> str:
        return as_text(self.in_brief())

    def _repr_html_(self) -> str:
        details = self.in_full().details
        return render("results/notebook.html", summary=self.in_brief(), details=details)
