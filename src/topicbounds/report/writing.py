"""Writing a result's page, tables and figures."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from matplotlib import style

from topicbounds.core.errors import InputError
from topicbounds.core.output import write_csv
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Keys, Metadata
from topicbounds.report import tex
from topicbounds.report.figures import FORMATS, document_times, save_figure
from topicbounds.report.journal import regression_table
from topicbounds.report.methods import cited, methods_paragraph
from topicbounds.report.names import Names
from topicbounds.report.page import render_page, topics_in_focus
from topicbounds.report.plots import report_figures
from topicbounds.report.table import JournalTable
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.narrative import searches
from topicbounds.results.result import Result, VariableLabels
from topicbounds.results.summary import Table
from topicbounds.results.wording import OUTER, capital
from topicbounds.store.delivery import delivering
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
        needed = [] if time is None else [time]
        columns = restore_columns(run.labels, metadata, id_column, join, needed=needed)
        columns = replace(columns, partial=False)  # so that they are read once
        result = (names := Names(Bounds(run.given(columns)), labels)).result
        if time is not None:
            document_times(columns, time)  # refuse a wrong one even with no band
    table = regression_table(result, labels=labels)
    methods = methods_paragraph(result, profile, labels)
    with delivering(folder, PARTS) as stage, style.context("default"):
        parts, drawings = stage / PARTS, {}
        for name, figure in report_figures(result, time, profile, labels):
            for kind in FORMATS:
                save_figure(figure, parts / f"{name}.{kind}")
            drawings[name] = (parts / f"{name}.svg").read_bytes()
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
