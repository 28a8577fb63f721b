"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
import html
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from topicbounds.report.methods import REFERENCE, methods_paragraph
from topicbounds.report.tables import range_tables, restriction_tables
from topicbounds.report.topics import comparisons
from topicbounds.results import narrative
from topicbounds.results.findings import Findings
from topicbounds.results.rows import headline
from topicbounds.results.verdicts import Verdict
from topicbounds.results.wording import counted, row_name

_COMMAND = re.compile(r"`(topicbounds [a-z]+)`")
_FIGURES = {
    "ranges": ("The ranges, drawn", "Each row's estimate within its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
}


def render_page(findings: Findings, drawings: Mapping[str, bytes], profile: Findings | None) -> str:
    """``drawings`` are SVG files, named 'band', 'band-2' and so on, 'ranges' or 'profile'."""
    sections = findings.sections()
    for shown_otherwise in ("Verdict", "Restrictions", "Named topics at each end"):
        sections.pop(shown_otherwise)
    sections["Diagnostics"] += _checks(findings)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["with_commands"] = _with_commands
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        title=narrative.title(findings.run),
        verdicts=[
            *_verdicts(findings),
            *(_verdicts(profile, ", in the profile") if profile else ()),
        ],
        warnings=[*sections.pop("Warnings"), *(profile.warnings if profile else ())],
        tables=list(range_tables(findings)),
        legend=sections.pop("How to read the table"),
        inference=sections.pop("Inference"),
        figures=_figures(drawings),
        restrictions=list(restriction_tables(findings)),
        topics=list(comparisons(findings)),
        remaining=sections,
        methods=methods_paragraph(findings, profile),
        reference=REFERENCE,
        versions=findings.run.manifest["versions"],
    )


def _verdicts(findings: Findings, where: str = "") -> list[tuple[str, Verdict]]:
    focus = {(row.statistic, row.item) for row in headline(findings.table).itertuples()}
    return [(row_name(v) + where, v) for v in findings.verdicts if (v.statistic, v.item) in focus]


def _checks(findings: Findings) -> Iterator[str]:
    """The terminal speaks of these only when they fail; a referee wants to see that they held."""
    result, attempts = findings.run.result, findings.found.attempts
    if "converged" in attempts:
        converged = (attempts["converged"] == 1).sum()
        yield f"Searches that converged: {converged:,} of {len(attempts):,}."
    if "rank" in result:
        yield f"The fit has rank {result['rank']}, with {counted(result['topics'], 'topic')}."


def _figures(drawings: Mapping[str, bytes]) -> Iterator[tuple[str, str, list[str]]]:
    """As images, so that one drawing's ids and styles cannot reach another's."""
    for kind, (heading, description) in _FIGURES.items():
        chosen = [svg for name, svg in drawings.items() if name.startswith(kind)]
        if chosen:
            yield heading, description, [base64.b64encode(svg).decode() for svg in chosen]


def _with_commands(sentence: str) -> str:
    """Escape it, and set the commands that it names in code type."""
    return _COMMAND.sub(r"<code>\1</code>", html.escape(sentence))
