"""The result of an audit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.corrections.findings import Agreement, AuditedCoefficient
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.corrections.regressions import JUDGED, PREDICTION
from topicbounds.results import audit_narrative as narrative
from topicbounds.results.notebook import as_html
from topicbounds.results.summary import Summary
from topicbounds.results.text import as_text
from topicbounds.store.stored_audit import StoredAudit

COLUMNS = (
    *("statistic", "item", "topic", "step", "estimate", "lower", "upper", "verdict"),
    *("outer_lower", "outer_upper", "fits", "found", "similarity", "p_value", "p_holm", "label"),
    *("borderline", "errors"),
)
_COUNTERPARTS = (
    *("statistic", "item", "topic", "counterpart", "weight", "words"),
    *("estimate", "lower", "upper", "verdict"),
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

    def __init__(self, stored: StoredAudit, words: WordCounts | None = None) -> None:
        self.stored, self._words = stored, words

    def tidy(self) -> pd.DataFrame:
        """Six rows for each coefficient, one a step, as in audit.csv."""
        rows = [self._identifiers(x) | step for x in self.findings for step in self._steps(x)]
        table = pd.DataFrame(rows, columns=list(COLUMNS)).fillna({"verdict": ""})
        kinds = dict.fromkeys(("topic", "fits", "found"), "Int64") | {"borderline": "boolean"}
        return table.astype(kinds)

    def refits(self) -> pd.DataFrame:
        """A row for each coefficient at each fit, dropped or not, as in refits.csv."""
        fits, parts = self.stored.answer.fits, []
        for each in self.findings:
            own = {name: values[:, each.column] for name, values in self.stored.estimates.items()}
            margin, found = each.critical * own["error"], ~(own["similarity"] < 0.6)
            columns = {
                "fit": np.arange(len(fits)),
                "start": [x.start for x in fits],
                "topics": [x.topics for x in fits],
                "held_out_loss": [x.loss for x in fits],
                "retained": [int(x.retained) for x in fits],
                "found": found.astype(int),
                "partner": np.where(found, own["partner"], np.nan),
                "similarity": own["similarity"],
                "estimate": own["estimate"],
                "lower": own["estimate"] - margin,
                "upper": own["estimate"] + margin,
            }
            parts.append(pd.DataFrame(self._identifiers(each) | columns))
        table = pd.concat(parts, ignore_index=True)
        return table.astype(dict.fromkeys(("topic", "partner"), "Int64"))

    def counterparts(self) -> pd.DataFrame:
        """The recurring topics that make up each that does not recur, as in counterparts.csv."""
        answer, rows = self.stored.answer, []
        for each in answer.counterparts:
            own, other = answer.coefficients[each.of], answer.coefficients[each.finding]
            parts = each.topic, each.counterpart, each.weight, each.words
            rows.append((own.statistic, own.item, *parts, *other.overall, str(other.verdict)))
        return pd.DataFrame(rows, columns=list(_COUNTERPARTS))

    def predictions(self) -> pd.DataFrame:
        """The outcome at the values of the columns in ``predict``, as in predictions.csv."""
        rows = []
        for each in (x for x in self.coefficients if x.role == PREDICTION):
            targets = self.stored.regressions[each.regression].targets
            values = next(x.values for x in targets if (x.name, x.role) == (each.item, PREDICTION))
            # A column of the user's may be called as one of ours is.
            own = {f"{x}_value" if x in COLUMNS[:7] else x: value for x, value in values}
            place = {"statistic": each.statistic, "topic": each.topic}
            rows.append(place | own | each.overall._asdict())
        return pd.DataFrame(rows).astype({"topic": "Int64"} if rows else {})

    @property
    def shares(self) -> pd.DataFrame:
        """Each document's corrected shares under the reference model, as in shares.csv.

        They are unbiased, so some are negative. As outcomes they give the ``corrected`` estimate.
        """
        stored = self.stored
        if self._words is None and "counts" not in stored.inputs:
            raise InputError(
                "Corrected shares need the word counts, which this audit did not store."
            )
        words = self._words or WordCounts(stored.counts)
        shares = NoisyShares(words, stored.arrays("model", skip=("shares",))["topics"]).shares
        return pd.DataFrame(shares, pd.Index(stored.labels.documents, name="id")).add_prefix(
            "topic_"
        )

    @property
    def verdicts(self) -> tuple[AuditVerdict, ...]:
        """One for each coefficient in focus."""
        return tuple(
            AuditVerdict(x.statistic, x.item, x.topic, str(x.verdict), self.narrator.verdict_on(x))
            for x in self.findings
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the verdicts, such as a step that was left out."""
        return tuple(map(str, self.narrator.cautions()))

    @property
    def model(self) -> Factorization:
        """The reference model: yours, or else the consensus of our fits."""
        return self.stored.model()

    def summary(self) -> str:
        """Everything that is said about the audit, as in summary.txt. Printing shows the gist."""
        return as_text(self.in_full())

    def __repr__(self) -> str:
        return as_text(self.in_brief())

    def _repr_html_(self) -> str:
        return as_html(self.in_brief())

    def in_brief(self) -> Summary:
        return self.narrator.in_brief()

    def in_full(self) -> Summary:
        return self.narrator.in_full()

    def tables(self) -> dict[str, pd.DataFrame]:
        more = {"counterparts": self.counterparts(), "predictions": self.predictions()}
        tables = {"audit": self.tidy(), "refits": self.refits()}
        return tables | {name: table for name, table in more.items() if len(table)}

    @cached_property
    def coefficients(self) -> list[AuditedCoefficient]:
        """Those of the user's own regressions: in focus or not, contrasts and predictions."""
        regressions, every = self.stored.regressions, self.stored.answer.coefficients
        return [each for each in every if not regressions[each.regression].frame]

    @cached_property
    def findings(self) -> list[AuditedCoefficient]:
        """Those that get a verdict."""
        return [each for each in self.coefficients if each.role in JUDGED]

    @cached_property
    def narrator(self) -> narrative.Narrator:
        return narrative.Narrator(self.stored, self.findings)

    def _identifiers(self, finding: AuditedCoefficient) -> dict[str, Any]:
        own = {name: getattr(finding, name) for name in ("statistic", "item", "topic")}
        return own | {"label": self.narrator.label(finding)}

    def _steps(self, finding: AuditedCoefficient) -> Iterator[dict[str, Any]]:
        more: dict[str, dict[str, Any]] = {
            "equivalent": {"outer_lower": finding.outer.lower, "outer_upper": finding.outer.upper},
            "refits": _agreement(finding.in_refits),
            "topics": _agreement(finding.in_nearby),
            "overall": {
                "verdict": str(finding.verdict),
                "p_value": finding.p_value,
                "p_holm": finding.p_holm,
                "borderline": finding.borderline,
            },
        }
        errors = self.stored.regressions[finding.regression].errors
        for step, span in finding.steps.items():
            yield {"step": step, **span._asdict(), "errors": errors, **more.get(step, {})}


def read_audit(folder: str | Path) -> Audit:
    """The ``Audit`` in a ``folder`` that ``audit`` finished."""
    return Audit(StoredAudit.open(Path(folder)))


def _agreement(fits: Agreement) -> dict[str, Any]:
    return {"fits": fits.fits, "found": fits.found, "similarity": fits.similarity}
