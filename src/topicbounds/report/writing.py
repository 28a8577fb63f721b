"""Writing a result's report: one page for a referee, and its parts for the paper."""

import base64
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style

from topicbounds.core.errors import InputError
from topicbounds.core.labels import Labels
from topicbounds.core.output import write_csv
from topicbounds.fit.topics import describe_topics
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Keys, Metadata
from topicbounds.readers.texts import texts_of
from topicbounds.report import tex
from topicbounds.report.figures import FORMATS, document_times, save_figure
from topicbounds.report.journal import regression_table
from topicbounds.report.methods import cited, methods_paragraph
from topicbounds.report.names import Names
from topicbounds.report.plots import report_figures
from topicbounds.report.table import JournalTable
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import MOST_ROWS
from topicbounds.results.bounds import Bounds
from topicbounds.results.narrative import searches
from topicbounds.results.ranges import Draws
from topicbounds.results.rows import in_focus, regressions_of
from topicbounds.results.summary import EACH_VERDICT, Result, Table, VariableLabels, render
from topicbounds.results.wording import FEW, OUTER, capital, number
from topicbounds.store.delivery import delivering
from topicbounds.store.sources import locate_texts
from topicbounds.store.stored_run import StoredRun

PAGE, PARTS = "report.html", "report"
_STAMP = datetime(2000, 1, 1)  # Stata files carry a time; a fixed one keeps the bytes the same
_TABLE_PAGE = (
    '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Regressions</title>\n'
    '<body style="max-width:6.5in;font:10pt Times New Roman,serif">\n{}\n</body>\n</html>\n'
)
_DOCUMENT = r"""\documentclass{article}
\usepackage{iftex,booktabs,tabularx}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\addtolength{\textwidth}{80pt}\addtolength{\oddsidemargin}{-40pt}
\begin{document}
\sloppy
%s
\clearpage\bibliographystyle{plain}\bibliography{references}
\end{document}
"""
MOST_RANGES = 20  # rows, so that a table fits on a page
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


def write_report(
    result: Bounds | Audit,
    folder: str | Path | None = None,
    *,
    labels: VariableLabels = None,
    excerpts: Any = False,
    time: str | None = None,
    metadata: Metadata = None,
    id_column: str | None = None,
    join: Keys = (),
    profile: Bounds | None = None,
) -> Path:
    """Write ``report.html``, with tables and figures in ``report/``, and return the page's path.

    result: a finished audit or run.
    folder: by default its own. A file that topicbounds did not write, or that has been edited
        since, is never replaced.
    labels: for variables and topics, as in ``regression_table``.
    excerpts: whether an audit's page quotes each topic's typical documents. True reads the file
        that was counted; otherwise give the texts, as to ``count_texts``.
    time: the column along which a run's band is drawn, as in ``plot_band``.
    metadata, id_column, join: a table with that column, as for ``read_counts``.
    profile: a profile of a run's documents, to show on the same page.
    """
    names, topics = Names(result, labels), []
    result, run = names.result, names.run
    if folder is None and run.keep_alive is not None:
        raise InputError("This result's folder is temporary. Give write_report a folder.")
    folder = run.path if folder is None else Path(folder)
    if isinstance(result, Audit):
        if time is not None or profile is not None:
            raise InputError("An audit's report has no band or profile.", see="--time, --profile")
        topics = topics_in_focus(result, names, excerpts).to_dict("records")
    else:
        if excerpts is not False:
            raise InputError("Only an audit's report has excerpts.", see="--excerpts")
        if profile is not None:
            _require_profile_of(run, Names(profile).run)
        columns = restore_columns(run.labels, metadata, id_column, join)
        columns = replace(columns, partial=False)  # so that they are read once
        result = (names := Names(Bounds(run.given(columns)), labels)).result
        if time is not None:
            document_times(columns, time)  # refuse a wrong one even with no band
    table = regression_table(result, labels=labels)
    methods = methods_paragraph(result, profile, labels)
    with delivering(folder, PARTS) as stage, style.context("default"):
        parts, drawings = stage / PARTS, dict[str, list[str]]()
        for name, figure in report_figures(result, time, profile, labels):
            for kind in FORMATS:
                save_figure(figure, parts / f"{name}.{kind}")
            # As images, so that one drawing's ids and styles cannot reach another's.
            svg = base64.b64encode((parts / f"{name}.svg").read_bytes()).decode()
            drawings.setdefault(name.partition("-")[0], []).append(svg)
        texts = latex_files(result, table, methods) | {"methods.txt": f"{methods}\n"}
        if table:
            texts["table.html"] = _TABLE_PAGE.format(table.to_html())
            write_csv(table.tidy(), parts / "table.csv")
        for name, text in texts.items():
            (parts / name).write_text(text, "utf-8")
        if isinstance(result, Bounds):
            _write_data(result, profile, parts)
        page = render_page(names, profile, drawings, journal=table, methods=methods, topics=topics)
        (stage / PAGE).write_text(page, "utf-8")
    return folder / PAGE


def _require_profile_of(run: StoredRun, other: StoredRun) -> None:
    if other.request.method != "profile":
        raise InputError(f"{other.path} is not a profile. Make one with `topicbounds profile`.")
    if run.request.method == "profile":
        raise InputError(f"{run.path} is a profile already. Report each profile by itself.")
    for name in ("documents", "terms"):
        if set(run.inputs[name]) != set(other.inputs[name]):
            raise InputError(f"The profile in {other.path} has other {name} than this run.")
    if run.outcome.n_topics != other.outcome.n_topics:
        raise InputError(f"The profile in {other.path} has another number of topics than this run.")
    asked = {measure.name: measure.description for measure in run.measures}
    for measure in other.measures:
        if measure.focus and asked.get(measure.name) != measure.description:
            raise InputError(
                f"The profile in {other.path} is of {measure.description or measure.name}, which "
                "this run does not have. Give both the same formula and statistics."
            )


def _write_data(result: Bounds, profile: Bounds | None, folder: Path) -> None:
    """Every row and digit, as CSV and for Stata 14 and later."""
    curve = (profile or result).curve()
    tables = {"ranges": result.tidy(), "profile": curve, "restrictions": result.narrowing()}
    for name, table in tables.items():
        if len(table):
            write_csv(table, folder / f"{name}.csv")
            path = folder / f"{name}.dta"
            table.to_stata(path, write_index=False, version=118, time_stamp=_STAMP)


def latex_files(result: Result, journal: JournalTable, methods: str) -> dict[str, str]:
    """Fragments to ``\\input``, the works that they cite, and preview.tex, which shows them all."""
    works = cited(methods)
    nocite = rf"\nocite{{{','.join(each.key for each in works)}}}" * bool(works)
    parts = {"methods": f"{tex.HEADER}{tex.escape(methods)}\n{nocite}\n"}
    if journal:
        parts["table"] = journal.to_latex()
    if isinstance(result, Bounds):
        for count, table in enumerate(result.in_full(MOST_RANGES).tables, start=1):
            name = "ranges" + f"-{count}" * (count > 1)
            parts[name] = tex.HEADER + _ranges_table(result, table, name)
    inputs = "\n".join(
        rf"\input{{{name}}}" + r"\clearpage" * (at % 12 == 11) for at, name in enumerate(parts)
    )
    return {f"{name}.tex": text for name, text in parts.items()} | {
        "references.bib": "".join(f"{each.entry}\n\n" for each in works),
        "preview.tex": _DOCUMENT % inputs,
    }


def _ranges_table(result: Bounds, table: Table, name: str) -> str:
    # Beside t, the outer range would not fit across a page. The journal's table has it.
    left_out = {"sign", OUTER if "t" in table.headings else ""}
    headings = [each for each in table.headings if each not in left_out]
    body = [tex.line([tex.escape(x if x == "t" else capital(x)) for x in headings]), r"\midrule"]
    for first, *cells in table.lines(headings):
        body.append(tex.line([tex.escape(first), *map(tex.as_math, cells)]))
    notes = [*table.notes, *(f"{x.capitalize()}." for x in searches(result.run, table))]
    notes += ["Cautions apply to these ranges: see the methods."] * bool(result.warnings)
    columns = "r" * (len(headings) - 2) + "l"
    return tex.table(name, table.title, columns, body, " ".join(notes), gap=4)


def render_page(
    names: Names, profile: Bounds | None, drawings: Mapping[str, list[str]], **parts: Any
) -> str:
    """``drawings`` are SVG files in base 64, by kind. ``parts``: journal, methods and topics."""
    result = names.result
    figures = {x: (*about, drawings[x]) for x, about in _FIGURES.items() if x in drawings}
    later = [figures.pop(x) for x in ("predictions", "band") if x in figures and result.verdicts]
    summary, shown = result.in_full(), {each.without_advice for each in result.verdicts}
    details = {"Notes": summary.notes, **summary.details}
    details.pop("Named topics at each end", None)  # shown side by side instead
    parts |= _of_audit(result, names) if isinstance(result, Audit) else _of_run(result, profile)
    return render(
        "report/page.html",
        is_audit=isinstance(result, Audit),
        summary=summary,
        overview=[each for each in summary.answer if each not in shown],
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
        "counterparts": result.counterpart_tables(MOST_ROWS),
        "has_shares": (result.run.path / "shares.csv").is_file(),
        "steps": list(map(result.steps_table, result.findings[:MOST_ROWS])),
    }


def _of_run(result: Bounds, profile: Bounds | None) -> dict[str, Any]:
    own, others = result.verdicts_in_focus, profile.verdicts_in_focus if profile else []
    others = [replace(each, name=f"{each.name}, in the profile") for each in others]
    verdicts = [x for few in (own, others) if len(few) <= FEW for x in few]
    return {"verdicts": verdicts, "comparisons": list(comparisons(result))}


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


def comparisons(result: Bounds) -> Iterator[dict[str, Any]]:
    """The topics' words at both ends of each statistic's first row in focus."""
    rows, found = result.rows.dropna(subset="lower"), result.found
    chosen = in_focus(rows).drop_duplicates("statistic")
    for row in (chosen if len(chosen) else rows.head(1)).head(MOST_COMPARISONS).itertuples():
        draw, ends = None, np.array([row.lower, row.upper])
        if isinstance(found, Draws) and len(found.groups) > 1:
            # The draw whose ends are nearest the mean; the first might even have the other sign.
            every = found.of_row(row.Index)[["lower", "upper"]].to_numpy()
            ends = every[draw := int(np.nanargmin(abs(every - ends).sum(axis=1)))]
        words = result.top_words(row.key, row.item, WORDS, draw).to_numpy()
        named = bool(result.run.measures[row.measure].named_topics)
        figures = list(map(number, ends))
        yield {"name": row.name, "draw": draw, "ends": figures, "named": named, "rows": words}
