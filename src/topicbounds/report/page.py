"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
import html
import re
from collections.abc import Iterator, Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from topicbounds.report.journal import journal_tables
from topicbounds.report.methods import REFERENCE, methods_paragraph
from topicbounds.report.topics import comparisons
from topicbounds.results.bounds import FEW_VERDICTS, Bounds
from topicbounds.results.verdicts import Verdict

_COMMAND = re.compile(r"`(topicbounds [a-z]+)`")
_FIGURES = {
    "ranges": ("The ranges, drawn", "Each row's estimate within its range"),
    "curve": ("The fitted curve", "The outcome as a spline fits it, with its band"),
    "periods": ("The effects over time", "Each period's coefficient, with its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
}


def render_page(result: Bounds, drawings: Mapping[str, bytes], profile: Bounds | None) -> str:
    """``drawings`` are SVG files, named by their kind, as in 'band' and 'band-2'."""
    summary = result.in_full()
    details, own = dict(summary.details), {x.without_advice for x in result.verdicts_in_focus}
    each_verdict = details.pop("Verdict on each row")
    details.pop("Named topics at each end")  # shown side by side instead
    aside = [name for name in drawings if name.startswith("band") and result.verdicts]
    return template("page.html").render(
        title=summary.title,
        verdicts=[*_verdicts(result), *(_verdicts(profile, ", in the profile") if profile else ())],
        overview=[each for each in summary.answer if each not in own],
        journal=list(journal_tables(result)),
        warnings=[*summary.warnings, *(profile.warnings if profile else ())],
        tables=summary.tables,
        each_verdict=each_verdict,
        legend=summary.legend,
        inference=summary.inference,
        leading=_figures({name: svg for name, svg in drawings.items() if name not in aside}),
        following=_figures({name: drawings[name] for name in aside}),
        topics=list(comparisons(result)),
        remaining={"Notes": summary.notes, **details},
        methods=methods_paragraph(result, profile),
        reference=REFERENCE,
        versions=result.run.manifest.versions,
    )


def template(name: str) -> Template:
    """One of this package's pages, which escapes whatever it is given."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_commands"] = _with_commands
    return environment.get_template(name)


def _verdicts(result: Bounds, where: str = "") -> list[tuple[str, Verdict]]:
    """Many are left to the overview."""
    verdicts = result.verdicts_in_focus
    return [(each.name + where, each) for each in verdicts if len(verdicts) <= FEW_VERDICTS]


def _figures(drawings: Mapping[str, bytes]) -> Iterator[tuple[str, str, list[str]]]:
    """As images, so that one drawing's ids and styles cannot reach another's."""
    for kind, (heading, description) in _FIGURES.items():
        chosen = [svg for name, svg in drawings.items() if name.startswith(kind)]
        if chosen:
            yield heading, description, [base64.b64encode(svg).decode() for svg in chosen]


def _with_commands(sentence: str) -> str:
    """Escape it, and set the commands that it names in code type."""
    return _COMMAND.sub(r"<code>\1</code>", html.escape(sentence))
