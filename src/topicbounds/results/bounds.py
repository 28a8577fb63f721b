"""The result of a run, and how its summary is cut down to one screen."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from topicbounds.core.errors import Caution, InputError
from topicbounds.core.model import Factorization
from topicbounds.fit.matching import match_topics
from topicbounds.results import narrative
from topicbounds.results.cautions import cautions, with_pinning
from topicbounds.results.narrative import Limits, range_tables, restriction_tables
from topicbounds.results.ranges import Draws, Likelihoods, mean_over_draws
from topicbounds.results.rows import Role, describe_rows, in_focus, with_sampling_error
from topicbounds.results.summary import EACH_VERDICT, Result, Summary, height
from topicbounds.results.verdicts import Verdict, judge
from topicbounds.results.wording import FEW, distinct, first_notes
from topicbounds.store.stored_run import StoredRun

# Of ranges.csv. A run has those that apply to it.
COLUMNS = (
    *("statistic", "item", "estimate", "lower", "upper", "search", "lower_error", "upper_error"),
    *("draws", "both_signs", "credible_lower", "credible_upper", "lower_probability"),
    *("upper_probability", "lower_gap", "upper_gap", "sign_cost", "own_estimate", "prior_lower"),
    *("prior_upper", "derivatives", "topic", "outer_lower", "outer_upper", "outer_credible_lower"),
    *("outer_credible_upper", "outer_lower_probability", "outer_upper_probability"),
    *("breakdown_level", "breakdown_produced"),
)
_IDENTIFIERS = ("statistic", "item", "topic")
_MOST_ROWS = 500  # of a table in the full summary
LINES, LINES_FOR_SEVERAL = 30, 60  # for one regression; for several, or one for each topic
_CLOSING_LINES = 3  # in which the command says where the rest is
_MOST_OTHERS, _EVER_FEWER = 8, (45, 33, 24, 18, 14, 11, 8, 5, 3)  # rows of a table on the screen


class Bounds(Result):
    """Ranges, with the witnesses that attain them. Print it, or take ``tidy()``.

    ``bounds``, ``sample_bounds``, ``profile`` and ``read_run`` make one. It reads from its run
    folder, which is temporary unless ``out`` was given. In ``shares ~ x``, a ``statistic`` names
    its topic in brackets, as in "coefficient[3]". Members that the manual does not name are the
    package's own, and may change.
    """

    def __init__(self, run: StoredRun) -> None:
        self.run = run

    def tidy(self) -> pd.DataFrame:
        """A row for each item of each statistic, as in ranges.csv."""
        return self.rows.filter(COLUMNS).copy()

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """What was shown about the sign of each coefficient or difference; those in focus first."""
        return tuple(self.verdict_by_row.values())

    def by_draw(self, statistic: str, item: object) -> pd.DataFrame:
        """One row's estimate and range at each draw; or its value and likelihood at each fit."""
        return self.found.of_row(self.run.locate(statistic, item)[1])

    def attempts(self) -> pd.DataFrame:
        """Every single search or restart, with its residual or likelihood and its convergence."""
        return self.found.attempts.copy()

    def curve(self) -> pd.DataFrame:
        """A profile's best log-likelihood against the value of each item in focus; else empty."""
        if self.run.request.method != "profile" or not isinstance(self.found, Likelihoods):
            return pd.DataFrame()
        rows = self.rows[self.rows["focus"]]
        fits = pd.concat({at: self.found.envelope(at) for at in rows.index}).droplevel(1)
        return rows.filter(_IDENTIFIERS).join(fits, how="right").reset_index(drop=True)

    def narrowing(self) -> pd.DataFrame:
        """Ranges under no restriction, each alone and all; empty if there are no restrictions.

        ``holds`` is the share of draws in which a factorization that meets them was found, and
        ``narrowed`` the fraction of the unrestricted width that they remove in those draws.
        """
        return self._narrowing.reset_index(drop=True)

    def witness(
        self, statistic: str, item: object, end: str, draw: int | None = None
    ) -> Factorization:
        """The factorization that attains the "lower" or "upper" ``end`` of one row.

        Ends are averages over draws, and each draw has its own witnesses; the default is the first
        draw with a range. After the sample method or a profile, ``draw`` is instead the number of
        any one witness, from ``attempts()`` or ``curve()``.
        """
        draw = self.draw_for(statistic, item, end, draw)
        found = self.found.witness(self.run, self.run.locate(statistic, item)[1], end, draw)
        return Factorization.trusted(found.shares, found.topics, self.run.labels)

    def top_words(
        self, statistic: str, item: object, count: int = 8, draw: int | None = None
    ) -> pd.DataFrame:
        """The ``count`` top words of each topic that a row names, in the witnesses of both ends.

        Where it names none, every topic of the lower end is listed beside its like at the upper.
        """
        lower, upper = (self.witness(statistic, item, end, draw) for end in ("lower", "upper"))
        if names := self.run.locate(statistic, item)[0].named_topics:
            pairs = [(x.name, x.locate(lower.topics), x.locate(upper.topics)) for x in names]
        else:  # each witness orders its topics as it likes
            partners = match_topics(lower.topics, upper.topics, lower.topics.mean(axis=0)).partners
            pairs = [(str(left), left, right) for left, right in enumerate(partners)]
        low, high = ([", ".join(x) for x in each.top_words(count)] for each in (lower, upper))
        words = [(name, low[left], high[right]) for name, left, right in pairs]
        return pd.DataFrame(words, columns=["topic", "lower", "upper"])

    @cached_property
    def found(self) -> Draws | Likelihoods:
        return (Likelihoods if self.run.request.by_likelihood else Draws)(self.run)

    @cached_property
    def comparisons(self) -> dict[str, "Bounds"]:
        return {name: Bounds(run) for name, run in self.run.comparisons().items()}

    @cached_property
    def rows(self) -> pd.DataFrame:
        """``tidy()``, with the columns of ``describe_rows`` and ``with_sampling_error``."""
        rows = self.found.table(describe_rows(self.run))
        if self.run.own_estimate is not None:
            rows["own_estimate"] = self.run.own_estimate
        if prior := self.comparisons.get("prior"):
            rows[["prior_lower", "prior_upper"]] = prior.rows[["lower", "upper"]]
        if isinstance(self.found, Draws):
            rows = with_pinning(self.run, rows, self.found)
        return with_sampling_error(self.run, rows)

    @cached_property
    def verdict_by_row(self) -> dict[int, Verdict]:
        if self.run.outcome.n_topics == 1:
            return {}
        rows = self.rows[self.rows["signed"]].sort_values("focus", ascending=False, kind="stable")
        evidence, request = self.run.outcome.evidence, self.run.request
        return {row.Index: judge(row, evidence(row.search), request) for row in rows.itertuples()}

    @property
    def verdicts_in_focus(self) -> list[Verdict]:
        wanted = self.rows["focus"] & ~self.rows["basis"]
        return [each for at, each in self.verdict_by_row.items() if wanted[at]]

    @cached_property
    def cautions(self) -> list[Caution]:
        return cautions(self.run, self.rows, self.found)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that a run folder holds as CSV files, by name."""
        every = {
            "ranges": self.tidy(),
            "attempts": self.attempts(),
            "profile": self.curve(),
            "restrictions": self.narrowing(),
        }
        return {name: table for name, table in every.items() if len(table)}

    def draw_for(self, statistic: str, item: object, end: str, draw: int | None) -> int:
        """Check a draw's number, or choose the default for one end of a row."""
        if end not in ("lower", "upper"):
            raise InputError(f"The end must be 'lower' or 'upper', not {end!r}.")
        row, found = self.run.locate(statistic, item)[1], self.found
        defined = np.isfinite((found.lower if isinstance(found, Draws) else found.values)[:, row])
        if draw is None:
            sign = 1 if end == "upper" else -1
            draw = int(defined.argmax() if isinstance(found, Draws) else found.attaining(sign)[row])
        if not 0 <= draw < len(defined):
            raise InputError(f"There is no draw {draw}: they run from 0 to {len(defined) - 1}.")
        if not defined[draw]:
            raise InputError(f"{statistic} {item} has no range at draw {draw}. Choose another.")
        return draw

    def in_brief(self, told: Collection[str] = ()) -> Summary:
        """One screen, on which the notes that were ``told`` stand already."""
        regressions = self.rows.loc[self.rows["role"] == Role.COEFFICIENT, "measure"].nunique()
        lines = LINES_FOR_SEVERAL if regressions > 1 else LINES
        notes = [each for each in narrative.notes(self.run) if each not in told]
        for summary in self._ever_shorter(lines, notes):
            if height(summary, told) + _CLOSING_LINES <= lines:
                break
        return summary

    def in_full(self, most_rows: int = _MOST_ROWS) -> Summary:
        summary = self._summary(Limits(most_rows, most_rows))
        unsaid = (each.without_advice for each in self.verdicts)
        details = {
            EACH_VERDICT: [each for each in unsaid if each not in summary.answer],
            "Named topics at each end": list(self._named_topics()),
            "Diagnostics": list(narrative.diagnostics(self.run, self.rows, self.found)),
            "Conventions": distinct(x for each in self.run.measures for x in each.conventions),
        }
        return replace(summary, details=details)

    def _summary(self, limits: Limits, tally: bool = False) -> Summary:
        """With ``tally``, even two or three verdicts are counted, and not given one by one."""
        run, rows, verdicts = self.run, self.rows, self.verdicts_in_focus
        many = len(verdicts) > (1 if tally else FEW)
        judged = {at: each for at, each in self.verdict_by_row.items() if many}
        restricted = restriction_tables(self._narrowing, rows, limits)
        tables = [*range_tables(run, rows, judged, limits), *restricted]
        answer = [*(x.without_advice for x in verdicts), *distinct(x.advice for x in verdicts)]
        if many:
            unsettled = [at for at, each in judged.items() if each.finding == "no change found"]
            answer = list(narrative.overview(verdicts, rows.loc[unsettled]))
        return Summary(
            title=narrative.title(run),
            answer=[
                *answer,
                *narrative.curves(run, rows),
                *narrative.own_fit(run, rows, self.found),
                *narrative.likelihood_ratio(run),
            ],
            tables=tables,
            legend=list(narrative.legend(run, rows, tables, limits.brief)),
            inference=() if many and limits.brief else list(narrative.inference(run, rows)),
            warnings=self.cautions,
            notes=narrative.notes(run),
        )

    def _ever_shorter(self, lines: int, notes: list[str]) -> Iterator[Summary]:
        """Rows out of focus go first; then inference, notes, the legend and rows in focus."""
        for others in _MOST_OTHERS, 0:
            yield (summary := replace(self._summary(Limits(lines, others, True)), notes=notes))
        yield (summary := replace(summary, inference=()))
        yield (summary := replace(summary, notes=first_notes(notes)))
        if summary.answer:  # which says what the search proves
            yield (summary := replace(summary, legend=()))
        for rows in (each for each in _EVER_FEWER if each < lines):
            shorter = self._summary(Limits(rows, 0, True), tally=True)
            yield replace(summary, answer=shorter.answer, tables=shorter.tables)

    def _named_topics(self) -> Iterator[str]:
        rows = in_focus(self.rows).dropna(subset="lower").drop_duplicates("measure")
        for row in rows.itertuples():
            if self.run.measures[row.measure].named_topics:
                for topic, lower, upper in self.top_words(row.key, row.item).to_numpy():
                    yield f"{topic}, at the lower end of {row.name}: {lower}"
                    yield f"{topic}, at the upper end of {row.name}: {upper}"

    @cached_property
    def _narrowing(self) -> pd.DataFrame:
        if "unrestricted" not in self.comparisons:
            return pd.DataFrame()
        results = [*(other for name, other in self.comparisons.items() if name != "prior"), self]
        draws = [each.found for each in results if isinstance(each.found, Draws)]
        rows = self.rows[self.rows["focus"]]
        free, parts = draws[0].upper[:, rows.index] - draws[0].lower[:, rows.index], []
        for each, found in zip(results, draws, strict=True):
            lower, upper = found.lower[:, rows.index], found.upper[:, rows.index]
            names = [rule.description for rule in each.run.request.rules] or ["none"]
            before = mean_over_draws(np.where(np.isfinite(lower), free, np.nan))
            after = mean_over_draws(upper - lower) / np.where(before > 0, before, np.nan)
            columns = {
                "restriction": names[0] if len(names) == 1 else "all together",
                "holds": found.feasible.mean(),
                "lower": mean_over_draws(lower),
                "upper": mean_over_draws(upper),
                "narrowed": 1 - after,
            }
            parts.append(rows.filter(_IDENTIFIERS).assign(**columns))
        return pd.concat(parts).sort_index(kind="stable")


def read_run(folder: str | Path) -> Bounds:
    """Open the finished run in ``folder``, which was the ``out`` of a call or a command.

    Returns its ``Bounds``. No code is run and no formula is evaluated.
    """
    return Bounds(StoredRun.open(Path(folder)))
