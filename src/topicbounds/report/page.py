"""The page for a referee: one HTML file, with no scripts and nothing fetched."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from topicbounds.report.names import Names
from topicbounds.report.references import cited
from topicbounds.report.topics import comparisons
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import FEW, MOST_ROWS
from topicbounds.results.bounds import FEW_VERDICTS, Bounds
from topicbounds.results.markup import render
from topicbounds.results.summary import EACH_VERDICT

_FIGURES = {
    "audit": ("The estimates", "The usual estimates beside the audit's"),
    "predictions": ("Predictions", "The predicted outcome, with its interval"),
    "ranges": ("The ranges, drawn", "Each row's estimate within its range"),
    "curve": ("The fitted curve", "The outcome as a spline fits it, with its band"),
    "periods": ("The effects over time", "Each period's coefficient, with its range"),
    "profile": ("The likelihood profile", "The best log-likelihood found at each value"),
    "band": ("The band", "The estimate and its pointwise range over time or document order"),
}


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
