"""The result of an audit."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError, suggestion
from topicbounds.core.model import Factorization
from topicbounds.corrections.correction import PREDICTION
from topicbounds.corrections.findings import AuditedCoefficient, FitRecord
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.fit.matching import LEAST_SIMILARITY
from topicbounds.results.audit_narrative import AuditNarrative
from topicbounds.results.summary import VariableLabels
from topicbounds.results.wording import distinct
from topicbounds.store.stored_audit import StoredAudit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from topicbounds.report.table import JournalTable

COLUMNS = (
    *("statistic", "item", "topic", "step", "estimate", "lower", "upper", "verdict"),
    *("outer_lower", "outer_upper", "fits", "found", "similarity", "p_value", "p_holm", "label"),
    *("borderline", "errors"),
)
_COUNTERPARTS = (
    *("statistic", "item", "topic", "counterpart", "weight", "words"),
    *("estimate", "lower", "upper", "verdict"),
)


class Audit(AuditNarrative):
    """The steps, overall interval and verdict of each coefficient. Print it, or take ``tidy()``.

    ``audit`` and ``read_audit`` make one. It reads from its folder, which is temporary unless
    ``out`` was given. Members that the manual does not name are the package's own, and may change.
    """

    def __init__(self, stored: StoredAudit, words: WordCounts | None = None) -> None:
        self.stored, self.run, self._words = stored, stored, words

    def coef(self, step: str = "overall") -> pd.Series:
        """The estimate of every regressor and contrast at a ``step``, such as "usual".

        It is indexed by the regression's number from 1 if there are several, by the item, and in
        ``shares ~ x`` by the topic. Where the audit cannot tell, the overall estimate is NaN.
        """
        return self._at(step)["estimate"]

    def confint(self, step: str = "overall") -> pd.DataFrame:
        """The ``lower`` and ``upper`` ends at the audit's level, indexed as ``coef`` is."""
        return self._at(step)[["lower", "upper"]]

    def table(self, labels: VariableLabels = None, *, controls: bool = True) -> "JournalTable":
        """One table of all the regressions. See ``regression_table``."""
        from topicbounds.report.journal import regression_table

        return regression_table(self, labels=labels, controls=controls)

    def to_latex(self, labels: VariableLabels = None, *, controls: bool = True) -> str:
        """That table in LaTeX, as in report/table.tex."""
        return self.table(labels, controls=controls).to_latex()

    def plot(self, labels: VariableLabels = None) -> "Figure":
        """A Matplotlib figure of the coefficients in focus. See also ``plot_predictions``."""
        from topicbounds.report.plots import plot_ranges

        return plot_ranges(self, labels=labels)

    def tidy(self) -> pd.DataFrame:
        """Six rows for each coefficient, one a step, as in audit.csv."""
        stored = (self.stored.answer.coefficients[each.column] for each in self.findings)
        rows = [self._identifiers(x) | step for x in stored for step in self._steps(x)]
        table = pd.DataFrame(rows, columns=list(COLUMNS)).fillna({"verdict": ""})
        kinds = dict.fromkeys(("topic", "fits", "found"), "Int64") | {"borderline": "boolean"}
        return table.astype(kinds)

    def refits(self) -> pd.DataFrame:
        """A row for each coefficient at each fit, dropped or not, as in refits.csv."""
        fits = pd.DataFrame(self.stored.answer.fits, columns=list(FitRecord._fields))
        fits = fits.drop(columns="name").rename(columns={"loss": "held_out_loss"})
        known = {"fit": fits.index, **fits.astype({"held_out_loss": float, "retained": int})}
        parts = []
        for each in self.findings:
            own = {name: values[:, each.column] for name, values in self.stored.estimates.items()}
            margin, found = each.critical * own["error"], ~(own["similarity"] < LEAST_SIMILARITY)
            columns = {
                "found": found.astype(int),
                "partner": np.where(found, own["partner"], np.nan),
                "similarity": own["similarity"],
                "estimate": own["estimate"],
                "lower": own["estimate"] - margin,
                "upper": own["estimate"] + margin,
            }
            parts.append(pd.DataFrame(self._identifiers(each) | known | columns))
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
            raise InputError("Corrected shares need word counts, which this audit did not store.")
        words = self._words or WordCounts(stored.counts)
        shares = NoisyShares(words, stored.arrays("model", skip=("shares",))["topics"]).shares
        ids = pd.Index(stored.labels.documents, name="id")
        return pd.DataFrame(shares, ids).add_prefix("topic_")

    @property
    def model(self) -> Factorization:
        """The reference model: yours, or else the consensus of our fits."""
        return self.stored.model()

    def tables(self) -> dict[str, pd.DataFrame]:
        more = {"counterparts": self.counterparts(), "predictions": self.predictions()}
        tables = {"audit": self.tidy(), "refits": self.refits()}
        return tables | {name: table for name, table in more.items() if len(table)}

    def _at(self, step: str) -> pd.DataFrame:
        own = [each for each in self.coefficients if each.role != PREDICTION]
        if step not in (steps := distinct(name for each in own for name in each.steps)):
            raise InputError(f"There is no step {step!r}. {suggestion(str(step), steps)}")
        numbers = pd.factorize(pd.Series([each.statistic for each in own]))[0] + 1
        topics = pd.array([each.topic for each in own], "Int64")
        keys = {"regression": numbers} if numbers.max() > 1 else {}
        keys |= {"item": [each.item for each in own]}
        keys |= {} if topics.isna().all() else {"topic": topics}
        table = pd.DataFrame([each.steps[step] for each in own])
        # Levels in the formulas' order, and rows in theirs, so that pandas can look rows up.
        codes, levels = zip(*(pd.factorize(pd.Series(each)) for each in keys.values()), strict=True)
        index = pd.MultiIndex(levels, codes, names=list(keys))
        table = table.set_axis(index if len(keys) > 1 else index.get_level_values(0))
        return table.iloc[np.lexsort(codes[::-1])]

    def _identifiers(self, finding: AuditedCoefficient) -> dict[str, Any]:
        own = {name: getattr(finding, name) for name in ("statistic", "item", "topic")}
        return own | {"label": self.topic_label(finding.topic)}

    def _steps(self, finding: AuditedCoefficient) -> Iterator[dict[str, Any]]:
        more: dict[str, dict[str, Any]] = {
            "equivalent": {"outer_lower": finding.outer.lower, "outer_upper": finding.outer.upper},
            "refits": finding.in_refits._asdict(),
            "topics": finding.in_nearby._asdict(),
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
