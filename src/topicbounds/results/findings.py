"""A finished run, read and averaged: what the result, the text and the report all draw on."""

from functools import cached_property

import numpy as np
import pandas as pd

from topicbounds.errors import InputError
from topicbounds.model import Factorization
from topicbounds.results import narrative
from topicbounds.results.cautions import cautions
from topicbounds.results.draws import Draws
from topicbounds.results.inference import mean_over_draws
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.rows import describe_rows, headline
from topicbounds.results.verdicts import Verdict, judge
from topicbounds.store.stored_run import StoredRun


class Findings:
    def __init__(self, run: StoredRun) -> None:
        self.run = run

    @cached_property
    def found(self) -> Draws | Likelihoods:
        return Likelihoods.read(self.run) if self.run.by_likelihood else Draws.read(self.run)

    @cached_property
    def comparisons(self) -> dict[str, "Findings"]:
        return {name: Findings(run) for name, run in self.run.comparisons().items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """ranges.csv, with the flags of ``describe_rows``."""
        rows, found = describe_rows(self.run), self.found
        table = (
            found.table(rows, self.run.result["level"])
            if isinstance(found, Draws)
            else found.table(rows)
        )
        if "own_estimate" in self.run.inputs:
            table["own_estimate"] = self.run.inputs["own_estimate"]
        if "prior" in self.comparisons:
            table[["prior_lower", "prior_upper"]] = self.comparisons["prior"].table[
                ["lower", "upper"]
            ]
        return table

    @cached_property
    def verdicts(self) -> tuple[Verdict, ...]:
        if self.run.result["topics"] == 1:  # any sign would be that of a rounding error
            return ()
        rows = self.table[self.table["signed"]].sort_values("focus", ascending=False, kind="stable")
        loss = self.run.request.get("loss", np.inf)
        return tuple(judge(row, self.run.method, loss) for row in rows.itertuples())

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return tuple(cautions(self.run, self.table, self.found))

    @cached_property
    def curve(self) -> pd.DataFrame:
        if self.run.method != "profile" or not isinstance(self.found, Likelihoods):
            return pd.DataFrame()
        parts = {
            (row.statistic, row.item): self.found.envelope(row.Index)
            for row in self.table[self.table["focus"]].itertuples()
        }
        return pd.concat(parts, names=["statistic", "item"]).droplevel(2).reset_index()

    @cached_property
    def narrowing(self) -> pd.DataFrame:
        if "unrestricted" not in self.comparisons:
            return pd.DataFrame()
        runs = [*(other for name, other in self.comparisons.items() if name != "prior"), self]
        draws = [each.found for each in runs if isinstance(each.found, Draws)]
        rows = self.table[self.table["focus"]]
        free, parts = draws[0].upper[:, rows.index] - draws[0].lower[:, rows.index], []
        for each, found in zip(runs, draws, strict=True):
            lower, upper = found.lower[:, rows.index], found.upper[:, rows.index]
            names = [rule.description for rule in each.run.rules] or ["none"]
            before = mean_over_draws(np.where(np.isfinite(lower), free, np.nan))
            columns = {
                "restriction": names[0] if len(names) == 1 else "all together",
                "holds": found.feasible.mean(),
                "lower": mean_over_draws(lower),
                "upper": mean_over_draws(upper),
                "narrowed": 1
                - mean_over_draws(upper - lower) / np.where(before > 0, before, np.nan),
            }
            parts.append(rows[["statistic", "item"]].assign(**columns))
        return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)

    def draw_for(self, statistic: str, item: object, end: str, draw: int | None) -> int:
        """Check a draw's number, or choose the default for one end of a row."""
        if end not in ("lower", "upper"):
            raise InputError(f"The end must be 'lower' or 'upper', not {end!r}.")
        (_, row), found = self.run.locate(statistic, item), self.found
        if isinstance(found, Draws):
            defined = np.isfinite(found.lower[:, row])
            default = defined.argmax()
        else:
            defined = np.isfinite(found.values[:, row])
            default = found.attaining(1 if end == "upper" else -1)[row]
        draw = int(default) if draw is None else draw
        if not 0 <= draw < len(defined):
            raise InputError(f"There is no draw {draw}: they run from 0 to {len(defined) - 1}.")
        if not defined[draw]:
            raise InputError(f"{statistic} {item} has no range at draw {draw}. Choose another.")
        return draw

    def witness(self, statistic: str, item: object, end: str, draw: int | None) -> Factorization:
        draw = self.draw_for(statistic, item, end, draw)
        if isinstance(self.found, Draws):
            record = self.run.record(draw)
            number = int(record[f"{end}_witness"][self.run.locate(statistic, item)[1]])
        else:
            task, number = self.found.places[draw]
            record = self.run.record(task)
        witness = record.witness(number)
        return Factorization.trusted(witness.shares, witness.topics, self.run.labels)

    def top_words(self, statistic: str, item: object, count: int) -> pd.DataFrame:
        measure, _ = self.run.locate(statistic, item)
        columns = {}
        for end in ("lower", "upper"):
            witness = self.witness(statistic, item, end, None)
            words = [", ".join(each) for each in witness.top_words(count)]
            named = {name.name: words[name.locate(witness.topics)] for name in measure.named_topics}
            columns[end] = named or {str(number): each for number, each in enumerate(words)}
        return pd.DataFrame(columns).rename_axis("topic").reset_index()

    def sections(self) -> dict[str, list[str]]:
        """The sentences under each heading, in the order in which to read them."""
        run, table = self.run, self.table
        focus = {(row.statistic, row.item) for row in headline(table).itertuples()}
        return {
            "Verdict": [str(v) for v in self.verdicts if (v.statistic, v.item) in focus],
            "Warnings": list(self.warnings),
            "Restrictions": list(narrative.restricted(self.narrowing.head(36))),
            "Inference": list(narrative.inference(run, table)),
            "Named topics at each end": self._named_topics(),
            "How to read the table": list(narrative.legend(run, table)),
            "Diagnostics": list(narrative.diagnostics(run, table, self.found)),
            "Notes": narrative.notes(run),
        }

    def _named_topics(self) -> list[str]:
        rows = self.table[self.table["focus"]].dropna(subset="lower")
        rows = rows[~rows["statistic"].str.fullmatch(r"(t|ci_lower|ci_upper)(_\d+)?")]
        return [
            f"{topic['topic']}, at the {end} end of {row.statistic} {row.item}: {topic[end]}"
            for row in rows.groupby("statistic", sort=False).head(1).itertuples()
            if self.run.locate(row.statistic, row.item)[0].named_topics
            for topic in self.top_words(row.statistic, row.item, 8).to_dict("records")
            for end in ("lower", "upper")
        ]
