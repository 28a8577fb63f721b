"""The ``audit`` command that puts a run's regression to other fits."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Coefficients
from topicbounds.statistics.regression.specification import Regression
from topicbounds.store.stored_run import StoredRun

OPTIONS = "regression options"  # a section of run.json: each formula's flags
_FLAGS = ("errors", "weights", "where", "time", "unit", "aggregate")


def regression_options(statistics: Any) -> dict[str, list[str]]:
    """Measures hold a regression's data, but not the options that it was asked with."""
    found = {}
    for each in statistics if isinstance(statistics, Iterable) else [statistics]:
        if isinstance(each, Regression):
            pairs = [(name, getattr(each, name)) for name in _FLAGS]
            pairs += [("level", each.level)] * (each.level != Regression.level)
            for label, topic in (each.names or {}).items():
                pairs.append(("name", f"{label}={','.join(map(str, np.ravel(topic)))}"))
            words = [x for name, value in pairs if value for x in (f"--{name}", str(value))]
            found[" ".join(each.formula.split())] = words
    return found


def audit_command(run: StoredRun, measure: Measure, model: str = "DIR", out: str = "NEW") -> str:
    """By default it names no folder, so that it can be stored. Empty for other statistics."""
    if not isinstance(measure, Coefficients):
        return ""
    labels = measure.labels
    words = ["topicbounds", "audit", *["COUNTS"] * ("counts" not in run.inputs), "--model", model]
    words += ["--regress", labels.formula]
    words += run.manifest.sections.get(OPTIONS, {}).get(labels.formula, [])
    first = tuple(at for at, term in enumerate(labels.terms) if term == labels.terms[0])
    if measure.focus != first:
        words += [x for at in measure.focus for x in ("--focus", measure.items[at])]
    return " ".join(map(_quoted, [*words, "--out", out]))


def audit_advice(run: StoredRun, measure: Measure) -> str:
    if not (command := audit_command(run, measure)):
        return ""
    counts = " and COUNTS the counts or texts" * ("counts" not in run.inputs)
    return f"To see whether it holds, run `{command}`, where DIR is this run's folder{counts}."


def _quoted(word: str) -> str:
    """Double quotes work in every shell, where nothing within them is expanded."""
    plain = shlex.quote(word)
    return plain if plain == word or re.search(r"""["$`!]|\\\\|\\$""", word) else f'"{word}"'
