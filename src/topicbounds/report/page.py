"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topicbounds.core.errors import InputError
from topicbounds.core.labels import Labels
from topicbounds.fit.matching import match_topics
from topicbounds.readers.texts import texts_of
from topicbounds.report.methods import cited
from topicbounds.report.names import Names
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import FEW, MOST_ROWS
from topicbounds.results.bounds import FEW_VERDICTS, Bounds
from topicbounds.results.ranges import Draws
from topicbounds.results.rows import in_focus, regressions_of
from topicbounds.results.summary import EACH_VERDICT, render
from topicbounds.results.topics import describe_topics
from topicbounds.results.wording import number
from topicbounds.store.sources import locate_texts

_FIGURES = {
    "audit": ("The estimates", "The usual estimates beside the audit's"),
    "predictions": ("Predictions", "The predicted outcome, with its interval"),
    "ranges": ("The ranges, drawn", "Each row's estimate within its range"),
    "curve": ("The fitted curve", "The outcome as a spline fits it, with its band"),
    "periods": ("The effects over time", "Each period's coefficient, with its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
}
MOST_COMPARISONS = 3
WORDS, EXCERPT = 8, 320  # an excerpt's length is in letters


def render_page(
    names: Names, profile: Bounds | None, drawings: Mapping[str, bytes], **parts: Any
) -> str:
    """``drawings`` are SVG files, named as in 'band-2'. ``parts``: journal, methods and topics."""
    result, figures = names.result, {}
    for kind, about in _FIGURES.items():
        # As images, so that one drawing's ids and styles cannot reach another's.
        if own := [svg for name, svg in drawings.items() if name.startswith(kind)]:
            figures[kind] = *about, [base64.b64encode(svg).decode() for svg in own]
    later = [figures.pop(x) for x in ("predictions", "band") if x in figures and result.verdicts]
    summary = result.in_full()
    details = {"Notes": summary.notes, **summary.details}
    details.pop("Named topics at each end", None)  # shown side by side instead
    parts |= _of_audit(result, names) if isinstance(result, Audit) else _of_run(result, profile)
    return render(
        "report/page.html",
        is_audit=isinstance(result, Audit),
        summary=summary,
        overview=[each for each in summary.answer if each not in parts["shown"]],
        warnings=[*summary.warnings, *(profile.warnings if profile else ())],
        leading=figures.values(),
        following=later,
        references=[each.text for each in cited(parts["methods"])],
        each_verdict=details.pop(EACH_VERDICT),
        remaining=details,
        versions=result.run.manifest.versions,
        **parts,
    )


def _of_audit(result: Audit, names: Names) -> dict[str, Any]:
    verdicts = []
    for each in result.findings * (len(result.findings) <= FEW):
        name, said = names.coefficient(names.regression(each), each.item), result.verdict_on(each)
        verdicts.append(replace(said, name=name, headline=said.headline.lower().rstrip(".")))
    return {
        "verdicts": verdicts,
        "shown": set(map(str, result.verdicts)),
        "counterparts": result.counterpart_tables(MOST_ROWS),
        "has_shares": (result.run.path / "shares.csv").is_file(),
        "steps": list(map(result.steps_table, result.findings[:MOST_ROWS])),
    }


def _of_run(result: Bounds, profile: Bounds | None) -> dict[str, Any]:
    own, others = result.verdicts_in_focus, profile.verdicts_in_focus if profile else []
    others = [replace(each, name=f"{each.name}, in the profile") for each in others]
    return {
        "verdicts": [x for few in (own, others) if len(few) <= FEW_VERDICTS for x in few],
        "shown": {each.without_advice for each in own},
        "comparisons": list(comparisons(result)),
    }


def topics_in_focus(result: Audit, names: Names, excerpts: Any = False) -> pd.DataFrame:
    """Those that the regressions name; all, where they name none."""
    model, recurrence = result.model, result.stored.answer.recurrence
    table = describe_topics(model, WORDS).assign(recurrence=recurrence or np.nan)
    focus: set[int] = set()
    for measure in regressions_of(names.run):
        for at, topic in enumerate(measure.named_topics):
            place = topic.locate(model.topics) if at or measure.topic is None else measure.topic
            focus.add(place)
            if not (topic.name.isdecimal() or table.loc[place, "label"]):
                table.loc[place, "label"] = names(names.named(topic))[1:-1]
    table = table.drop(columns="dead").loc[sorted(focus) or slice(None)]
    if excerpts is False or excerpts is None:
        return table
    texts = _texts(model.labels, excerpts, [x for own in table["top_documents"] for x in own])
    return table.assign(excerpts=[[_opening(texts[x]) for x in y] for y in table["top_documents"]])


def _texts(labels: Labels, given: Any, documents: list[str]) -> dict[str, str]:
    """``given`` is True for the file that was counted, or else says where the texts are."""
    found = locate_texts(labels, None if isinstance(given, bool) else given, see="--excerpts")
    if found.path is None:
        raise InputError(
            "This audit was not made from a file of texts. Give the texts for the excerpts, with "
            "the documents' ids or in their order.",
            see="--excerpts",
        )
    return texts_of(found.path, documents, **found.options)


def _opening(text: str) -> str:
    line = " ".join(text[: 4 * EXCERPT].split())
    return textwrap.wrap(line, EXCERPT)[0] + " …" if len(line) > EXCERPT else line


class Comparison(NamedTuple):
    name: str
    draw: int | None  # None where there is nothing to choose from
    ends: list[str]
    named: bool
    rows: list[tuple[str, list[str], list[str]]]  # a topic's words at the lower and upper ends


def comparisons(result: Bounds) -> Iterator[Comparison]:
    """One for each statistic's first row in focus."""
    rows, found = result.rows.dropna(subset="lower"), result.found
    chosen = in_focus(rows).drop_duplicates("statistic")
    for row in (chosen if len(chosen) else rows.head(1)).head(MOST_COMPARISONS).itertuples():
        draw, ends = None, np.array([row.lower, row.upper])
        if isinstance(found, Draws) and len(found.groups) > 1:
            # The draw whose ends are nearest the mean; the first might even have the other sign.
            every = found.of_row(row.Index)[["lower", "upper"]].to_numpy()
            ends = every[draw := int(np.nanargmin(abs(every - ends).sum(axis=1)))]
        lower, upper = (result.witness(row.key, row.item, end, draw) for end in ("lower", "upper"))
        names = result.run.measures[row.measure].named_topics
        pairs = [(x.name, x.locate(lower.topics), x.locate(upper.topics)) for x in names]
        if not names:  # each witness orders its topics as it likes
            partners = match_topics(lower.topics, upper.topics, lower.topics.mean(axis=0)).partners
            pairs = [(str(left), left, right) for left, right in enumerate(partners)]
        low, high = lower.top_words(WORDS), upper.top_words(WORDS)
        words = [(name, low[left], high[right]) for name, left, right in pairs]
        yield Comparison(row.name, draw, list(map(number, ends)), bool(names), words)
