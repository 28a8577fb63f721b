"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from topicbounds.report.journal import regression_table
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.names import Names, VariableLabels, stored
from topicbounds.report.references import cited
from topicbounds.report.topics import comparisons
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import EACH_VERDICT, FEW, MOST_ROWS
from topicbounds.results.bounds import FEW_VERDICTS, Bounds
from topicbounds.results.summary import Summary

_COMMAND = re.compile(r"`(topicbounds [a-z]+)`")
_FIGURES = {
    "audit": ("The estimates", "The usual estimates beside the audit's"),
    "predictions": ("Predictions", "The predicted outcome, with its interval"),
    "ranges": ("The ranges, drawn", "Each row's estimate within its range"),
    "curve": ("The fitted curve", "The outcome as a spline fits it, with its band"),
    "periods": ("The effects over time", "Each period's coefficient, with its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
}
_SHARES = (
    "shares.csv has each document's corrected shares. They are unbiased, so some lie below 0 or "
    "above 1. As outcomes in R or Stata they give the estimate of the step “corrected”.",
    "Standard errors computed from them leave out the variation between fits, so publish the "
    "table's intervals. As regressors they are noisy, which biases the coefficients: put share() "
    "in an audit's formula instead.",
)


def render_page(
    result: Bounds | Audit,
    drawings: Mapping[str, bytes],
    profile: Bounds | None,
    labels: VariableLabels,
    topics: pd.DataFrame | None,
) -> str:
    """``drawings`` are SVG files, named by their kind, as in 'band' and 'band-2'."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_commands"] = _with_commands
    summary, methods = result.in_full(), methods_paragraph(result, profile, labels)
    later = ("band", "predictions") if result.verdicts else ()
    aside = {name: svg for name, svg in drawings.items() if name.startswith(later)}
    return environment.get_template("page.html").render(
        _of_audit(result, summary, Names(result, labels))
        if isinstance(result, Audit)
        else _of_run(result, summary, profile),
        is_audit=isinstance(result, Audit),
        summary=summary,
        warnings=[*summary.warnings, *(profile.warnings if profile else ())],
        leading=_figures({name: svg for name, svg in drawings.items() if name not in aside}),
        following=_figures(aside),
        journal=regression_table(result, labels=labels),
        methods=methods,
        references=[each.text for each in cited(methods)],
        topics=[] if topics is None else topics.to_dict("records"),
        versions=stored(result).manifest.versions,
    )


def _of_audit(result: Audit, summary: Summary, names: Names) -> dict[str, Any]:
    narrator, findings, details = result.narrator, result.findings, dict(summary.details)
    few = findings * (len(findings) <= FEW)
    headlines = (x.verdict + ", but borderline" * bool(x.borderline) for x in few)
    has_shares = (result.stored.path / "shares.csv").is_file()
    return {
        "verdicts": [
            (names.coefficient(x), x.verdict, headline, narrator.explanation(x))
            for x, headline in zip(few, headlines, strict=True)
        ],
        "overview": [] if few else summary.answer,
        "counterparts": narrator.counterpart_tables(MOST_ROWS),
        "tables": list(map(narrator.steps_table, findings[:MOST_ROWS])),
        "each_verdict": details.pop(EACH_VERDICT),
        "comparisons": [],
        "remaining": {"Shares to take away": _SHARES * has_shares, "Notes": summary.notes}
        | details,
    }


def _of_run(result: Bounds, summary: Summary, profile: Bounds | None) -> dict[str, Any]:
    details, own = dict(summary.details), {x.without_advice for x in result.verdicts_in_focus}
    details.pop("Named topics at each end")  # shown side by side instead
    runs = {"": result} | ({", in the profile": profile} if profile else {})
    return {
        "verdicts": [  # many are left to the overview
            (each.name + where, each.finding, each.headline, each.explanation)
            for where, run in runs.items()
            for each in run.verdicts_in_focus
            if len(run.verdicts_in_focus) <= FEW_VERDICTS
        ],
        "overview": [each for each in summary.answer if each not in own],
        "counterparts": [],
        "tables": summary.tables,
        "each_verdict": details.pop("Verdict on each row"),
        "comparisons": list(comparisons(result)),
        "remaining": {"Notes": summary.notes} | details,
    }


def _figures(drawings: Mapping[str, bytes]) -> Iterator[tuple[str, str, list[str]]]:
    """As images, so that one drawing's ids and styles cannot reach another's."""
    for kind, (heading, description) in _FIGURES.items():
        chosen = [svg for name, svg in drawings.items() if name.startswith(kind)]
        if chosen:
            yield heading, description, [base64.b64encode(svg).decode() for svg in chosen]


def _with_commands(sentence: str) -> str:
    """Escape it, and set the commands that it names in code type."""
    return _COMMAND.sub(r"<code>\1</code>", html.escape(sentence))
