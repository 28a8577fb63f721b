"""The result of a sweep: one verdict across its settings, and which of them fits best."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.errors import Caution
from topicbounds.results.bounds import Bounds
from topicbounds.results.cautions import advising_once
from topicbounds.results.narrative import notes
from topicbounds.results.rows import regression_number, regressions_of
from topicbounds.results.summary import Summary, Table
from topicbounds.results.verdicts import ONE_SIGN
from topicbounds.results.wording import FEW, counted, distinct, joined, number

SETTING = ["topics", "alpha", "eta"]
_FIT = ("held_out", "held_out_error", "coherence")
FLAT_COHERENCE = 0.02
CLEARLY_WORSE = 2.0  # standard errors of a gap in held-out likelihood
_FIGURE = re.compile(r"-?\d[\d.,]*(e[-+]\d+)?")
_NO_PROOF = "This is no proof that it holds: `topicbounds audit` also allows for the fits' errors."
_FLAT = "Coherence says little here: it is near zero, as when most documents have every top word."
_LEGEND = (
    "held-out: log-likelihood a word, on a tenth of the words that a further fit did not see",
    "coherence: how often a topic's top words share a document, from -1 to 1; higher is better",
)


@dataclass(frozen=True, eq=False)
class Sweep:
    settings: pd.DataFrame  # a row each: ``SETTING``, and the measures of its fit
    results: Sequence[Bounds]

    def tidy(self) -> pd.DataFrame:
        """A row for each setting and item in focus, as in sweep.csv."""
        public = dict.fromkeys(name for each in self.results for name in each.tidy())
        columns = [*SETTING, *public, "verdict", "warnings", "significance", "overall", *_FIT]
        return self._rows[columns].copy()

    def summary(self) -> Summary:
        constant = [name for name in SETTING if self.settings[name].nunique() == 1]
        fixed = setting_name(next(self.settings.itertuples()), constant)
        flat = bool((self.settings["coherence"].abs() < FLAT_COHERENCE).all())
        run = self.results[0].run
        formulas = {regression_number(run, x.name): x.description for x in regressions_of(run)}
        return Summary(
            title=f"Ranges at {counted(len(self.settings), 'setting')}"
            + f", with {fixed}" * bool(fixed),
            answer=[*self._verdicts(), *_best_fitting(self._named)],
            tables=list(self._tables()),
            legend=[*(f"{x} {y}" for x, y in formulas.items() if x), *_LEGEND, *[_FLAT] * flat],
            warnings=self._cautions(),
            notes=distinct(note for each in self.results for note in notes(each.run)),
        )

    @cached_property
    def _rows(self) -> pd.DataFrame:
        parts = [
            self._named.iloc[[at]].assign(place=at).merge(_focus_rows(result), how="cross")
            for at, result in enumerate(self.results)
        ]
        rows = pd.concat(parts, ignore_index=True).assign(overall="")
        for own in _by_item(rows[(rows["verdict"] != "") & ~rows["numbered"]]):
            rows.loc[own.index, "overall"] = _overall(own)
        return rows

    def _verdicts(self) -> Iterator[str]:
        judged = _by_item(self._rows[self._rows["overall"] != ""])
        tally = Counter(rows["overall"].iloc[0] for rows in judged)
        if len(judged) > FEW:
            counts = "; ".join(f"{count:,} {finding}" for finding, count in tally.most_common())
            yield f"Across the settings, of {len(judged):,} items: {counts}."
        else:
            yield from map(_in_words, judged)
        if tally.keys() & {"same sign", "same sign, always significant"}:
            yield _NO_PROOF
        if self._rows["numbered"].any():
            yield (
                "A topic's number means another topic at each setting, so those rows have no "
                "verdict across them. Name the topic by keywords."
            )

    def _tables(self) -> Iterator[Table]:
        rows = self._rows[~self._rows["derived"]]
        if len(items := _by_item(rows)) <= FEW:
            for own in items:
                lines = [_line(row, "estimate", "lower", "upper") for row in own.itertuples()]
                yield Table(own["name"].iloc[0], lines)
            return
        lines = []
        for _, own in rows.groupby("place"):
            tally = Counter(filter(None, own["verdict"])).most_common()
            verdict = ", ".join(f"{count:,} {finding}" for finding, count in tally)
            lines.append(_line(next(own.itertuples())) | {"verdict": verdict})
        yield Table("All items", lines, ["sweep.csv has each item's ranges."])

    def _cautions(self) -> list[Caution]:
        """A warning that several settings have is given once, with the first's figures."""
        alike: dict[str, dict[str, Caution]] = {}
        for name, result in zip(self._named["setting"], self.results, strict=True):
            for each in result.cautions:
                alike.setdefault(each.kind or _FIGURE.sub("", each.fact), {})[name] = each
        said = []
        for by_setting in alike.values():
            (name, first), *others = by_setting.items()
            if len(by_setting) < len(self.results) or any(x.fact != first.fact for _, x in others):
                more = f" (and {counted(len(others), 'other setting')})" * bool(others)
                first = Caution(f"At {name}{more}: {first.fact}", first.advice)
            said.append(first)
        return advising_once(said)

    @cached_property
    def _named(self) -> pd.DataFrame:
        """The settings, each named by what sets it apart."""
        varying = [name for name in SETTING if self.settings[name].nunique() > 1] or ["topics"]
        names = [setting_name(row, varying) for row in self.settings.itertuples()]
        return self.settings.assign(setting=names)


def setting_name(row: Any, parts: Sequence[str] = SETTING) -> str:
    values = {name: getattr(row, name) for name in parts}
    texts = {name: x if isinstance(x, str) else f"{x:g}" for name, x in values.items()}
    return ", ".join(f"{'K =' if name == 'topics' else name} {x}" for name, x in texts.items())


def folder_name(setting: Mapping[Any, Any]) -> str:
    return "-".join(f"{name}{setting[name]}" for name in SETTING)


def stored_settings(folder: Path) -> pd.DataFrame:
    """A finished sweep's settings and the measures of their fits, by the names of their folders."""
    table = pd.read_csv(folder / "sweep.csv", dtype=dict.fromkeys(SETTING, str))
    table = table.drop_duplicates(SETTING).filter([*SETTING, *_FIT])
    table.index = pd.Index(map(folder_name, table.to_dict("records")))
    return table.assign(**table[SETTING].map(lambda x: x if x.isalpha() else json.loads(x)))


def _focus_rows(result: Bounds) -> pd.DataFrame:
    rows, verdicts = result.rows[result.rows["focus"]], result.verdict_by_row
    numbered = [any(x.name.isdecimal() for x in m.named_topics) for m in result.run.measures]
    return rows.assign(
        verdict=[verdicts[at].finding if at in verdicts else "" for at in rows.index],
        significance=[verdicts[at].significance if at in verdicts else "" for at in rows.index],
        warnings="\n".join(result.warnings),
        numbered=np.array(numbered)[rows["measure"]],
    )


def _by_item(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [own for _, own in rows.groupby(["key", "item"], sort=False)]


def _overall(rows: pd.DataFrame) -> str:
    """The least favourable reading of one item's rows."""
    findings, clear = set(rows["verdict"]), rows[rows["verdict"].isin(ONE_SIGN)]
    if "not identified" in findings:
        return "not identified"
    if clear["estimate"].min() < 0 < clear["estimate"].max():
        return "sign changes"
    if len(clear) < len(rows):
        return findings.pop() if len(findings) == 1 else "uncertain"
    return "same sign" + ", always significant" * bool((rows["significance"] == "always").all())


def _in_words(rows: pd.DataFrame) -> str:
    signs = np.where(rows["estimate"] > 0, "positive", "negative")
    kinds = Counter(rows["verdict"].mask(rows["verdict"].isin(ONE_SIGN), signs))
    total, census = counted(len(rows), "setting"), [f"{x} at {n}" for x, n in kinds.items()]
    said = f"The verdict depends on the setting. Of {total}, the sign is {joined(census)}."
    if len(kinds) == 1:
        said = f"At every setting, the sign is {next(iter(kinds))}."
    if (rows["significance"] != "").any():
        always = int((rows["significance"] == "always").sum())
        said += f" It is significant across the whole range at {always} of {total}."
    return f"{rows['name'].iloc[0]}: {said}"


def _best_fitting(settings: pd.DataFrame) -> Iterator[str]:
    scored = settings.dropna(subset="held_out").sort_values("held_out", ascending=False)
    if len(scored) < 2:
        return
    best, *others = scored.itertuples()
    said = f"Held-out words are predicted best at {best.setting}."
    close = [x for x in others if best.held_out - x.held_out < CLEARLY_WORSE * x.held_out_error]
    if close:
        said += f" Not clearly worse: {'; '.join(x.setting for x in close)}."
    elif scored["topics"].min() < best.topics == scored["topics"].max():
        said += " More topics may do better still."
    yield said


def _line(row: Any, *ends: str) -> dict[str, str]:
    return {
        "setting": row.setting,
        **{name: number(getattr(row, name)) for name in ends},
        "held-out": f"{row.held_out:.4f}" * isfinite(row.held_out),
        "coherence": f"{row.coherence:.3f}" * isfinite(row.coherence),
        "search": row.search,
        "verdict": row.verdict + f"; {row.significance} significant" * bool(row.significance),
    }
