"""The result of an audit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.auditing import narrative
from topicbounds.auditing.equations import Correction, Equation
from topicbounds.auditing.matching import LEAST_SIMILARITY
from topicbounds.auditing.stored import StoredAudit
from topicbounds.auditing.verdicts import AtFits, Finding, Span, with_adjusted_p
from topicbounds.core.model import Factorization
from topicbounds.results.notebook import as_html
from topicbounds.results.summary import Summary
from topicbounds.results.text import as_text

LABEL_WORDS = 3
COLUMNS = (
    *("statistic", "item", "topic", "step", "estimate", "lower", "upper", "verdict"),
    *("outer_lower", "outer_upper", "fits", "found", "similarity", "p_value", "p_holm", "label"),
)


@dataclass(frozen=True)
class AuditVerdict:
    """``finding`` is the verdict on one coefficient, and printing gives the reason too."""

    statistic: str
    item: str
    topic: int | None
    finding: str
    explanation: str

    def __str__(self) -> str:
        return self.explanation


class Audit:
    """The steps, overall interval and verdict of each coefficient. Print it, or take ``tidy()``.

    ``audit`` and ``read_audit`` make one. It reads from its folder, which is temporary unless
    ``out`` was given. Members that the manual does not name are the package's own, and may change.
    """

    def __init__(self, stored: StoredAudit) -> None:
        self.stored = stored

    def tidy(self) -> pd.DataFrame:
        """Six rows for each coefficient, one a step, as in audit.csv."""
        rows = [_identifiers(x) | step for x in self.findings for step in _steps(x)]
        table = pd.DataFrame(rows, columns=list(COLUMNS)).fillna({"verdict": ""})
        return table.astype(dict.fromkeys(("topic", "fits", "found"), "Int64"))

    def refits(self) -> pd.DataFrame:
        """A row for each coefficient at each fit, dropped or not, as in refits.csv."""
        roster, estimates, parts = self.stored.roster, self.stored.estimates, []
        for at, each in enumerate(self.findings):
            own = {name: values[:, at] for name, values in estimates.items()}
            margin, found = each.critical * own["error"], ~(own["similarity"] < LEAST_SIMILARITY)
            columns = {
                "fit": np.arange(len(found)),
                "start": roster.starts,
                "topics": roster.sizes,
                "held_out_loss": roster.losses,
                "retained": roster.retained.astype(int),
                "found": found.astype(int),
                "partner": np.where(found, own["partner"], np.nan),
                "similarity": own["similarity"],
                "estimate": own["estimate"],
                "lower": own["estimate"] - margin,
                "upper": own["estimate"] + margin,
            }
            parts.append(pd.DataFrame(_identifiers(each) | columns))
        table = pd.concat(parts, ignore_index=True)
        return table.astype(dict.fromkeys(("topic", "partner"), "Int64"))

    @property
    def verdicts(self) -> tuple[AuditVerdict, ...]:
        """One for each coefficient in focus."""
        return tuple(
            AuditVerdict(x.statistic, x.item, x.topic, str(x.verdict), narrative.verdict_on(x))
            for x in self.findings
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the verdicts, such as a step that was left out."""
        return tuple(map(str, narrative.cautions(self.stored, self.findings)))

    @property
    def model(self) -> Factorization:
        """The reference model: yours, or else our best fit."""
        return self.stored.model()

    def summary(self) -> str:
        """Everything that is said about the audit, as in summary.txt. Printing shows the gist."""
        return as_text(self.in_full())

    def __repr__(self) -> str:
        return as_text(self.in_brief())

    def _repr_html_(self) -> str:
        return as_html(self.in_brief())

    def in_brief(self) -> Summary:
        return narrative.in_brief(self.stored, self.findings)

    def in_full(self) -> Summary:
        return narrative.in_full(self.stored, self.findings)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"audit": self.tidy(), "refits": self.refits()}

    @cached_property
    def findings(self) -> list[Finding]:
        rows = [(each, item) for each in self.stored.equations for item in each.focus]
        return with_adjusted_p([self._finding(*row, at) for at, row in enumerate(rows)])

    def _finding(self, equation: Equation, item: int, at: int) -> Finding:
        stored, steps, roster = self.stored, self.stored.steps, self.stored.roster
        fits = AtFits(*(stored.estimates[name][:, at] for name in AtFits.__dataclass_fields__))
        same, variance = roster.sizes == stored.plan.n_topics, equation.corrected[1]
        names = ("usual", "equivalent", "outer", "widening")
        spans: dict[str, Any] = {x: Span(*getattr(steps, x)[:, at].tolist()) for x in names}
        return Finding(
            equation=equation,
            item=equation.items[item],
            label=self._label(equation),
            correction=Correction(equation.correction) if stored.has_counts else None,
            critical=variance.critical,
            freedom=variance.freedom,
            rounding=float(steps.rounding[at]),
            **spans,
            reference=fits[np.arange(len(fits)) == roster.reference],
            refits=fits[same & roster.retained],
            nearby=fits[~same],
        )

    def _label(self, equation: Equation) -> str:
        """In ``shares ~ x``, the user's label for the topic, or else its top words."""
        if equation.topic is None:
            return ""
        words = ", ".join(self.stored.steps.top_words[equation.topic, :LABEL_WORDS])
        return self.stored.topic_names.get(equation.topic, words)


def read_audit(folder: str | Path) -> Audit:
    """The ``Audit`` in a ``folder`` that ``audit`` finished."""
    return Audit(StoredAudit.open(Path(folder)))


def _identifiers(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in ("statistic", "item", "topic", "label")}


def _steps(finding: Finding) -> Iterator[dict[str, Any]]:
    more: dict[str, dict[str, Any]] = {
        "equivalent": {"outer_lower": finding.outer.lower, "outer_upper": finding.outer.upper},
        "refits": _agreement(finding.refits),
        "topics": _agreement(finding.nearby),
        "overall": {
            "verdict": str(finding.verdict),
            "p_value": finding.p_value,
            "p_holm": finding.adjusted_p,
        },
    }
    for step, span in finding.steps.items():
        yield {"step": step, **span._asdict(), **more.get(step, {})}


def _agreement(fits: AtFits) -> dict[str, Any]:
    return {"fits": len(fits), "found": len(fits.with_topic()), "similarity": fits.least_similarity}
