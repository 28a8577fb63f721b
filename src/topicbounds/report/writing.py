"""Writing a run's page, tables and figures."""

from datetime import datetime
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError
from topicbounds.core.spreadsheet import write_csv
from topicbounds.report import timeline
from topicbounds.report.audit_page import write_audit_report
from topicbounds.report.band import banded, plot_band
from topicbounds.report.curves import curve_figures, event_figures
from topicbounds.report.figures import FORMATS, save_figure
from topicbounds.report.latex import latex_files
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.page import render_page
from topicbounds.report.plots import plot_profile, plot_ranges
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.store.delivery import delivering
from topicbounds.store.stored_run import StoredRun

PAGE, PARTS = "report.html", "report"
MOST_BANDS = 4
MANY_DOCUMENTS = 24
_STAMP = datetime(2000, 1, 1)  # Stata files carry a time; a fixed one keeps the bytes the same


def write_report(
    result: Bounds | Audit,
    folder: str | Path | None = None,
    *,
    time: str | None = None,
    profile: Bounds | None = None,
) -> Path:
    """Write ``report.html``, with tables and figures in ``report/``, and return the page's path.

    ``result`` is a finished run or audit, and ``folder`` defaults to its own. ``time`` is the
    band's, as in ``plot_band``. ``profile`` adds a profile of the same documents. A file that
    topicbounds did not write, or that has been edited since, is never replaced.
    """
    if isinstance(result, Audit):
        if time is not None or profile is not None:
            raise InputError(
                "An audit's report has no band or profile.", see="--time and --profile"
            )
        return write_audit_report(result, folder)
    if not isinstance(result, Bounds) or not isinstance(profile, Bounds | None):
        raise InputError("write_report needs a result. Open a run folder with read_run.")
    if profile:
        _require_profile_of(result.run, profile.run)
    if folder is None and result.run.keep_alive is not None:
        raise InputError("This run's folder is temporary. Give write_report a folder to write in.")
    folder = result.run.path if folder is None else Path(folder)
    if time is not None:
        timeline.of_documents(result.run.labels, time)  # refuse a wrong one even with no band
    with delivering(folder, PARTS) as stage, style.context("default"):
        parts, figures = stage / PARTS, figures_of(result, time, profile)
        for name, figure in figures.items():
            for kind in FORMATS:
                save_figure(figure, parts / f"{name}.{kind}")
        for name, text in latex_files(result, profile).items():
            (parts / name).write_text(text, "utf-8")
        (parts / "methods.txt").write_text(f"{methods_paragraph(result, profile)}\n", "utf-8")
        write_data(result, profile, parts)
        drawings = {name: (parts / f"{name}.svg").read_bytes() for name in figures}
        (stage / PAGE).write_text(render_page(result, drawings, profile), "utf-8")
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


def figures_of(result: Bounds, time: str | None, profile: Bounds | None) -> dict[str, Figure]:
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
