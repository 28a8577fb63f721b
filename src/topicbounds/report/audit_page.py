"""Writing an audit's page, with its figures, tables and paragraph beside it."""

import base64
from pathlib import Path

from matplotlib import style

from topicbounds.core.errors import InputError
from topicbounds.report.audit_figures import audit_figures
from topicbounds.report.audit_paper import journal_tables, latex_files, paragraph
from topicbounds.report.figures import FORMATS, save_figure
from topicbounds.report.methods import REFERENCE
from topicbounds.report.page import template
from topicbounds.results import audit_narrative as narrative
from topicbounds.results.audit import Audit
from topicbounds.store.delivery import delivering

PAGE, PARTS = "report.html", "report"


def write_audit_report(result: Audit, folder: str | Path | None) -> Path:
    """The page's path. ``folder`` defaults to the audit's own."""
    if folder is None and result.stored.keep_alive is not None:
        raise InputError(
            "This audit's folder is temporary. Give write_report a folder to write in."
        )
    folder = result.stored.path if folder is None else Path(folder)
    with delivering(folder, PARTS) as stage, style.context("default"):
        parts, figures = stage / PARTS, audit_figures(result)
        for name, figure in figures.items():
            for kind in FORMATS:
                save_figure(figure, parts / f"{name}.{kind}")
        for name, text in (latex_files(result) | {"methods.txt": f"{paragraph(result)}\n"}).items():
            (parts / name).write_text(text, "utf-8")
        drawings = [(parts / f"{name}.svg").read_bytes() for name in figures]
        (stage / PAGE).write_text(_render(result, drawings), "utf-8")
    return folder / PAGE


def _render(result: Audit, drawings: list[bytes]) -> str:
    findings, summary = result.findings, result.in_full()
    listed = findings[: narrative.MOST_ROWS]
    each = [
        (
            result.narrator.name_of(x),
            x.verdict,
            result.narrator.explanation(x),
            result.narrator.steps_table(x),
        )
        for x in listed
    ]
    return template("audit.html").render(
        title=summary.title,
        few=len(findings) <= narrative.FEW,
        answer=summary.answer,
        drawings=[base64.b64encode(svg).decode() for svg in drawings],
        warnings=summary.warnings,
        tables=list(journal_tables(result)),
        paragraph=paragraph(result),
        reference=REFERENCE,
        coefficients=each,
        remaining={"Notes": summary.notes}
        | {name: text for name, text in summary.details.items() if name != narrative.EACH_VERDICT},
        versions=result.stored.manifest.versions,
    )
