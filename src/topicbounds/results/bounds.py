"""The result of a run, as users see it."""

from pathlib import Path

import pandas as pd

from topicbounds.model import Factorization
from topicbounds.results import narrative, text
from topicbounds.results.draws import Draws
from topicbounds.results.findings import Findings
from topicbounds.results.notebook import as_html
from topicbounds.results.rows import FLAGS
from topicbounds.results.verdicts import Verdict
from topicbounds.store.stored_run import StoredRun

CORE_COLUMNS = ["statistic", "item", "estimate", "lower", "upper", "search"]


class Bounds:
    """Ranges, with the witnesses that attain them. Print it, or take ``tidy()``.

    It reads from its run folder, which is temporary unless ``out`` was given.
    """

    def __init__(self, run: StoredRun) -> None:
        self._findings = Findings(run)

    def tidy(self) -> pd.DataFrame:
        """A row for each item of each statistic, as in ranges.csv."""
        table = self._findings.table
        rest = table.columns.drop([*CORE_COLUMNS, *FLAGS, "derivatives"])
        return table[[*CORE_COLUMNS, *rest, "derivatives"]].copy()

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """What was shown about the sign of each coefficient or difference; those in focus first."""
        return self._findings.verdicts

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the ranges, such as a fit that has not converged."""
        return self._findings.warnings

    def by_draw(self, statistic: str, item: object) -> pd.DataFrame:
        """One row's estimate and range at each draw; or its value and likelihood at each fit."""
        (_, row), found = self._findings.run.locate(statistic, item), self._findings.found
        if isinstance(found, Draws):
            return found.of_row(row)
        return found.attempts.assign(value=found.values[:, row])

    def attempts(self) -> pd.DataFrame:
        """Every single search or restart, with its residual or likelihood and its convergence."""
        return self._findings.found.attempts.copy()

    def curve(self) -> pd.DataFrame:
        """A profile's best log-likelihood against the value of each item in focus; else empty."""
        return self._findings.curve.copy()

    def narrowing(self) -> pd.DataFrame:
        """Ranges under no restriction, each alone and all; empty if there are no restrictions.

        ``holds`` is the share of draws in which a factorization that meets them was found, and
        ``narrowed`` the fraction of the unrestricted width that they remove in those draws.
        """
        return self._findings.narrowing.copy()

    def witness(
        self, statistic: str, item: object, end: str, draw: int | None = None
    ) -> Factorization:
        """The factorization that attains one end of one row.

        Ends are averages over draws, and each draw has its own witnesses; the default is the first
        draw with a range. After the sample method or a profile, ``draw`` is instead the number of
        any one witness, from ``attempts()`` or ``curve()``.
        """
        return self._findings.witness(statistic, item, end, draw)

    def top_words(self, statistic: str, item: object, count: int = 8) -> pd.DataFrame:
        """The top words of each topic that a row names, in the witnesses of both its ends.

        Where it names none, every topic is listed, by its number in each witness.
        """
        return self._findings.top_words(statistic, item, count)

    def __repr__(self) -> str:
        findings, run = self._findings, self._findings.run
        return text.render(narrative.title(run), run.measures, findings.table, findings.sections())

    def _repr_html_(self) -> str:
        return as_html(self._findings)


def findings_of(result: Bounds) -> Findings:
    """For the package's own use: everything behind a result."""
    return result._findings


def read_run(folder: str | Path) -> Bounds:
    """Open a finished run."""
    return Bounds(StoredRun.open(Path(folder)))
