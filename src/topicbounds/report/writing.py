"""Writing a result's page, tables and figures."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError
from topicbounds.core.spreadsheet import write_csv
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import Keys, Metadata
from topicbounds.report import timeline
from topicbounds.report.audit_figures import plot_audit, plot_predictions, predicted
from topicbounds.report.band import banded, plot_band
from topicbounds.report.curves import curve_figures, event_figures
from topicbounds.report.figures import FORMATS, save_figure
from topicbounds.report.journal import regression_table
from topicbounds.report.latex import latex_files
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.names import Names, VariableLabels, stored
from topicbounds.report.page import render_page
from topicbounds.report.plots import plot_profile, plot_ranges
from topicbounds.report.topics import topics_in_focus
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.store.delivery import delivering
from topicbounds.store.stored_run import StoredRun

PAGE, PARTS = "report.html", "report"
MOST_BANDS = 4
MANY_DOCUMENTS = 24
_STAMP = datetime(2000, 1, 1)  # Stata files carry a time; a fixed one keeps the bytes the same
_TABLE_PAGE = (
    '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>Regressions</title>\n'
    '<body style="max-width:6.5in;font:10pt Times New Roman,serif">\n{}\n</body>\n</html>\n'
)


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
    names, topics = Names(result, labels), None
    result, run = names.result, names.run
    if folder is None and run.keep_alive is not None:
        raise InputError("This result's folder is temporary. Give write_report a folder.")
    folder = run.path if folder is None else Path(folder)
    if isinstance(result, Audit):
        if time is not None or profile is not None:
            raise InputError(
                "An audit's report has no band or profile.", see="--time and --profile"
            )
        topics = topics_in_focus(result, names, excerpts)
    else:
        if excerpts is not False:
            raise InputError("Only an audit's report has excerpts.", see="--excerpts")
        if profile is not None:
            _require_profile_of(run, stored(profile))
        columns = restore_columns(
            run.labels, metadata, id_column, join, needed=filter(None, [time])
        )
        result = Bounds(run.given(replace(columns, partial=False)))  # so that they are read once
        if time is not None:
            timeline.of_documents(result.run.labels, time)  # refuse a wrong one even with no band
    with delivering(folder, PARTS) as stage, style.context("default"):
        parts, figures = stage / PARTS, figures_of(result, time, profile, labels)
        for name, figure in figures.items():
            for kind in FORMATS:
                save_figure(figure, parts / f"{name}.{kind}")
        texts = latex_files(result, profile, labels)
        texts["methods.txt"] = f"{methods_paragraph(result, profile, labels)}\n"
        if table := regression_table(result, labels=labels):
            texts["table.html"] = _TABLE_PAGE.format(table.to_html())
            write_csv(table.tidy(), parts / "table.csv")
        for name, text in texts.items():
            (parts / name).write_text(text, "utf-8")
        if isinstance(result, Bounds):
            write_data(result, profile, parts)
        drawings = {name: (parts / f"{name}.svg").read_bytes() for name in figures}
        (stage / PAGE).write_text(render_page(result, drawings, profile, labels, topics), "utf-8")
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


def figures_of(
    result: Bounds | Audit, time: str | None, profile: Bounds | None, labels: VariableLabels = None
) -> dict[str, Figure]:
    if isinstance(result, Audit):
        return {"audit": plot_audit(result, labels=labels)} | {
            "predictions" + f"-{x}" * (x > 1): plot_predictions(result, x, labels=labels)
            for x in predicted(result)
        }
    run, figures = result.run, {}
    for count, measure in enumerate(banded(run)[:MOST_BANDS], start=1):
        name = "band" if count == 1 else f"band-{count}"
        figures[name] = plot_band(result, measure.name, time=time)
    first = run.measures[0]
    band_says_it_all = first.per_document and len(first.items) > MANY_DOCUMENTS
    if any(measure.signed for measure in run.measures) or not band_says_it_all:
        figures["ranges"] = plot_ranges(result)
    for kind, made in ("curve", curve_figures(result)), ("periods", event_figures(result)):
        figures |= {kind + f"-{count}" * (count > 1): x for count, x in enumerate(made, start=1)}
    if profile or run.request.method == "profile":
        figures["profile"] = plot_profile(profile or result)
    return figures


def write_data(result: Bounds, profile: Bounds | None, folder: Path) -> None:
    """Every row and digit, as CSV and for Stata 14 and later."""
    tables = {
        "ranges": result.tidy(),
        "profile": (profile or result).curve(),
        "restrictions": result.narrowing(),
    }
    for name, table in tables.items():
        if len(table):
            write_csv(table, folder / f"{name}.csv")
            table.to_stata(
                folder / f"{name}.dta", write_index=False, version=118, time_stamp=_STAMP
            )
