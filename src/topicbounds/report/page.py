"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from topicbounds.report.methods import REFERENCE, methods_paragraph
from topicbounds.report.tables import range_tables, restriction_tables
from topicbounds.results import narrative
from topicbounds.results.findings import Findings
from topicbounds.results.rows import headline
from topicbounds.results.wording import number, row_name
from topicbounds.statistics.estimates import Inference

MOST_COMPARISONS = 3
_FIGURES = {
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
    "ranges": ("The ranges side by side", "Each row's estimate within its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
}


def render_page(findings: Findings, drawings: Mapping[str, bytes]) -> str:
    """``drawings`` are SVG files, named 'band', 'band-2' and so on, 'ranges' or 'profile'."""
    sections = findings.sections()
    for shown_otherwise in ("Verdict", "Restrictions", "Named topics at each end"):
        sections.pop(shown_otherwise)
    focus = {(row.statistic, row.item) for row in headline(findings.table).itertuples()}
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        title=narrative.title(findings.run),
        verdicts=[(row_name(v), v) for v in findings.verdicts if (v.statistic, v.item) in focus],
        warnings=sections.pop("Warnings"),
        tables=list(range_tables(findings)),
        legend=sections.pop("How to read the table"),
        inference=sections.pop("Inference"),
        figures=_figures(drawings),
        restrictions=list(restriction_tables(findings)),
        topics=list(_topics(findings)),
        remaining=sections,
        methods=methods_paragraph(findings),
        reference=REFERENCE,
        versions=findings.run.manifest["versions"],
    )


def _figures(drawings: Mapping[str, bytes]) -> Iterator[tuple[str, str, list[str]]]:
    """As images, so that one drawing's ids and styles cannot reach another's."""
    for kind, (heading, description) in _FIGURES.items():
        chosen = [svg for name, svg in drawings.items() if name.startswith(kind)]
        if chosen:
            yield heading, description, [base64.b64encode(svg).decode() for svg in chosen]


def _topics(findings: Findings) -> Iterator[dict[str, Any]]:
    """The top words at both ends of each statistic's first row in focus."""
    run, rows = findings.run, findings.table.dropna(subset="lower")
    derived = [measure.name for measure in run.measures if isinstance(measure, Inference)]
    chosen = rows[rows["focus"] & ~rows["statistic"].isin(derived)].drop_duplicates("statistic")
    for row in (chosen if len(chosen) else rows.head(1)).head(MOST_COMPARISONS).itertuples():
        draw, values = None, (row.lower, row.upper)
        if not run.by_likelihood and run.result["count"] > 1:
            draw = findings.draw_for(row.statistic, row.item, "lower", None)
            record = run.record(draw)
            values = record["lower"][row.Index], record["upper"][row.Index]
        yield {
            "name": row_name(row),
            "draw": draw,
            "ends": [number(value) for value in values],
            "named": bool(run.locate(row.statistic, row.item)[0].named_topics),
            "rows": findings.top_words(row.statistic, row.item, 8).to_dict("records"),
        }
