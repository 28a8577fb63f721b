"""Checking an audit: its exact ranges, its corrected estimates, and the tables made from them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from topicbounds.auditing.equations import Correction
from topicbounds.auditing.estimates import Estimation
from topicbounds.auditing.overfitting import is_prone
from topicbounds.auditing.refits import Fit
from topicbounds.auditing.result import Audit
from topicbounds.auditing.steps import Roster, Steps
from topicbounds.auditing.stored import DRAW, EQUIVALENT, HALVES, StoredAudit, fit_names
from topicbounds.auditing.unbiased import Words
from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress
from topicbounds.store.files import DamagedError
from topicbounds.store.topic_labels import LABELS, MODEL
from topicbounds.workflows import verify_run as of_runs
from topicbounds.workflows.verify_run import Verification


def verify_audit(folder: Path, progress: Progress) -> Verification:
    stored, outcome = StoredAudit.open(folder), Verification()
    try:
        for run in filter(None, map(stored.run, (EQUIVALENT, DRAW))):
            of_runs.verify_run(run, outcome, progress)
        outcome.problems += _check_audit(stored, outcome, progress)
    except DamagedError as error:
        outcome.problems.append(str(error))
    except (OSError, KeyError, IndexError, ValueError) as error:
        outcome.problems.append(f"{folder} cannot be checked: {type(error).__name__}: {error}")
    outcome.add_files(stored.path, stored.manifest)
    return outcome


def _check_audit(stored: StoredAudit, outcome: Verification, progress: Progress) -> Iterator[str]:
    path, model, plan = stored.path, stored.model(), stored.plan
    fits = [Fit.of(stored.arrays(name)) for name in fit_names(stored.outcome.count)]
    given = [(str(x), len(f.topics)) for x, f in zip(stored.roster.starts, fits, strict=True)]
    roster = Roster.of(plan, [each.gains for each in fits], given[len(plan.starts) :])
    if not _is_reference(model, stored, fits):
        yield f"{path / MODEL} is not the model that was audited"
    steps = Steps.of(stored.equations, model, stored.run(EQUIVALENT), stored.run(DRAW))
    differing = _differing(vars(steps) | vars(roster), stored.arrays("steps"))
    yield from (
        f"{path / 'steps.npz'}: {name} does not follow from the models" for name in differing
    )
    yield from _check_estimates(stored, model, fits, outcome, progress)
    ignored = ["label"] * (path / LABELS).exists()  # the user may have labelled topics since
    for name, table in Audit(stored).tables().items():
        place = path / f"{name}.csv"
        yield from (f"{place}: {fault}" for fault in of_runs.check_table(place, table, ignored))


def _is_reference(model: Factorization, stored: StoredAudit, fits: list[Fit]) -> bool:
    """Whether it has the reference fit's topics, and is where the exact range was searched."""
    at, run = stored.roster.reference, stored.run(EQUIVALENT)
    if at is not None and not np.array_equal(model.topics, fits[at].topics):
        return False
    return run is None or run.request.has_model(model)


def _check_estimates(
    stored: StoredAudit,
    model: Factorization,
    fits: list[Fit],
    outcome: Verification,
    progress: Progress,
) -> Iterator[str]:
    """Estimates at equal lengths come from random numbers, which differ between machines."""
    if not fits:
        return
    if "counts" not in stored.inputs:
        outcome.remarks.append("The counts were too many to store, so no estimate was recomputed.")
        return
    if not stored.request.has_counts(stored.counts):
        yield f"{stored.path / 'inputs.npz'}: the counts are not those that were audited"
    exact = [each for each in stored.equations if each.correction != Correction.EQUAL_LENGTHS]
    if len(exact) < len(stored.equations):
        outcome.remarks.append("Estimates at equal lengths are simulated, and were not recomputed.")
    rows = [each in exact for each in stored.equations for _ in each.focus]
    estimation = Estimation(exact, Words(stored.counts), model.topics, fits, stored.plan.seed)
    if (best := stored.roster.best) is not None and any(map(is_prone, exact)):
        estimation = estimation.less_overfitting(list(map(stored.arrays, HALVES)), fits[best])
    for index in range(len(fits) if exact else 0):
        held = {name: values[index, rows] for name, values in stored.estimates.items()}
        for name in _differing(estimation.at(index), held):
            yield f"{stored.path / 'estimates'}: fit {index}'s {name} is not its topics' own"
        progress("Verifying the estimates", index + 1, len(fits))
    if exact:
        outcome.remarks.append(
            f"The corrected estimates follow from the counts and the topics of {len(fits)} fits."
        )


def _differing(expected: Mapping[str, Array], held: Mapping[str, Array]) -> Iterator[str]:
    for name, values in expected.items():
        if values.dtype.kind != "f":
            same = np.array_equal(values, held[name])
        else:
            same = np.allclose(values, held[name], rtol=1e-6, atol=1e-12, equal_nan=True)
        if not same:
            yield name
