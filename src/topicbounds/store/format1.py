"""Folders of format 1, which releases 0.1 and 0.2 wrote. They are read, and never written to.

Release 0.1 kept no checksums, no record of its fits, no details of its inputs and no labels of its
regressions. What it left out is supplied here, in the form in which later folders store it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from topicbounds.core.errors import InputError
from topicbounds.core.pairing import is_numbering
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Estimate, RegressionLabels

FORMAT = 1
UNCHECKED = (
    "run.json, summary.txt, metadata.json and other files that cannot be recomputed, since the "
    "release that made the run recorded no checksums"
)
_FIT_SETTINGS = (
    *("topics", "alpha", "eta", "seed", "start", "fits", "tolerance", "max_iterations"),
    *("online_steps", "batch_size", "chains", "burn_in", "thin", "learnt_alpha", "learnt_eta"),
    *("alpha_is_mean", "eta_is_mean"),
)


def has_no_checksums(content: Mapping[str, Any]) -> bool:
    return content["format"] == FORMAT and not content.keys() & {"checksum", "files"}


def complete_manifest(content: dict[str, Any]) -> None:
    content.setdefault("files", {})
    if result := content.get("result"):
        result.setdefault("advice", [""] * len(result["warnings"]))


def fits_section(identity: Mapping[str, Any], outcome: Any, states: int) -> dict[str, Any]:
    """From what every run records. ``outcome`` is None if it did not finish."""
    draws = outcome.count if outcome else states
    known = {name: identity[name] for name in _FIT_SETTINGS if name in identity}
    return {
        "states": min(states, draws),
        "draws": draws,
        "settings": {"method": identity.get("sampler"), **known},
        "diagnostics": outcome.diagnostics if outcome else {},
        "warnings": outcome.warnings if outcome else (),
    }


def input_details(documents: Sequence[str]) -> dict[str, Any]:
    return {"positional": documents[0] == "0" and is_numbering(documents)}


def with_labels(measure: Measure) -> Measure:
    """The formula is in its description, and its regressors keep their names."""
    if not isinstance(measure, Estimate) or measure.labels.formula:
        return measure
    found = re.fullmatch(r"(?:.*: |R squared of )?(.*) \(N = .*", measure.description)
    formula, statistics = found[1] if found else "", {x.name for x in measure.design.sources}
    outcome, titles = formula.partition("~")[0].strip(), list[tuple[str, ...]]()
    for name, factors in zip((outcome, *measure.items), measure.design.factors, strict=False):
        parts = name.split(":") if factors else [name]
        titles.append(tuple(x for x in parts if x not in statistics and (titles or not factors)))
    labels = RegressionLabels(
        formula=formula, outcome=outcome, terms=measure.items, titles=tuple(titles)
    )
    return replace(measure, labels=labels)


def refusal(folder: Path, method: str, has_outcome: bool) -> InputError:
    """This release computes other figures, and would mix them with those in the folder."""
    last = {"sweep": "sweep.csv", "fitting": "shares.csv", "model": "shares.csv"}.get(method)
    if has_outcome or (last and (folder / last).exists()):
        return InputError(
            f"{folder} holds the finished work of an earlier release, and is left as it is. It "
            "still opens, and its results are in its files. To compute them again, choose a new "
            "folder.",
            see="--out",
        )
    return InputError(
        f"{folder} holds work that an earlier release did not finish, and this one cannot go on "
        "with it. Start again in a new folder.",
        see="--out",
    )
