"""Checking an audit: its identified sets, its estimates, its answer and the tables made from it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.findings import REVISION, as_json
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.fit.ensemble import CONSENSUS, Ensemble, Member
from topicbounds.results.audit import Audit
from topicbounds.store.files import DamagedError
from topicbounds.store.manifest import identify_counts, identify_source
from topicbounds.store.stored_audit import ANSWER, DRAW, EQUIVALENT, HALVES, StoredAudit
from topicbounds.store.topic_labels import LABELS, MODEL
from topicbounds.workflows.answering import TOP_WORDS, Answering, at_model, recurring_in
from topicbounds.workflows.refitting import plan_in
from topicbounds.workflows.verify_run import Verification, check_table, verify_run


def verify_audit(folder: Path, outcome: Verification, progress: Progress) -> None:
    stored = StoredAudit.open(folder)
    try:
        for run in filter(None, map(stored.run, (EQUIVALENT, DRAW))):
            verify_run(run, outcome, progress)
        outcome.problems += _check_audit(stored, outcome, progress)
    except DamagedError as error:
        outcome.problems.append(str(error))
    except (OSError, KeyError, IndexError, ValueError) as error:
        outcome.problems.append(f"{folder} cannot be checked: {type(error).__name__}: {error}")
    outcome.add_files(stored.path, stored.manifest)


def _check_audit(stored: StoredAudit, outcome: Verification, progress: Progress) -> Iterator[str]:
    path, model, run = stored.path, stored.model(), stored.run(EQUIVALENT)
    if run and not run.request.has(identify_source(model)):
        yield f"{path / MODEL} is not the model that was audited"
    if stored.answer.revision != REVISION:
        outcome.not_checked.append("the corrected estimates, which another release's method made")
    elif stored.has_counts and "counts" not in stored.inputs:
        outcome.not_checked.append("the corrected estimates, as the counts were too many to store")
    else:
        yield from _check_answer(stored, model, outcome, progress)
    ignored = ["label"] * (path / LABELS).exists()  # the user may have labelled topics since
    for name, table in Audit(stored).tables().items():
        if stored.answer.revision == 1 and "errors" not in pd.read_csv(path / "audit.csv", nrows=0):
            table = table.drop(columns=["errors", "borderline"], errors="ignore")
        faults = check_table(place := path / f"{name}.csv", table, ignored)
        yield from (f"{place}: {fault}" for fault in faults)


def _check_answer(
    stored: StoredAudit, model: Factorization, outcome: Verification, progress: Progress
) -> Iterator[str]:
    path, regressions, identity = stored.path, stored.regressions, stored.request.identity
    own, consensus, recurring = [each for each in regressions if not each.frame], None, None
    usual, words = at_model(own, model), WordCounts(stored.counts) if stored.has_counts else None
    if words and (plan := plan_in(identity)):
        ensemble, totals = Ensemble(plan, stored.arrays), words.totals
        consensus = ensemble.member(CONSENSUS)
        if not np.allclose(ensemble.consensus(totals).topics, consensus.topics, 1e-5, 1e-12):
            yield f"{path / CONSENSUS}.npz is not the consensus of the refits"
        recurring = recurring_in(ensemble, model if stored.has_own_model else None, totals)
        if others := regressions[len(own) :]:
            shares = consensus.word_shares(words.counts)
            usual += at_model(others, Factorization.trusted(shares, consensus.topics, model.labels))
    if words:
        yield from _check_inputs(stored, model, words)
    if estimation := Estimation.of(regressions, model, consensus, words, identity["seed"]):
        yield from _check_estimates(stored, estimation, outcome, progress)
    answer = Answering(stored, regressions, usual, model.top_words(TOP_WORDS), recurring).answer()
    for part in ("coefficients", "counterparts", "fits", "top_words", "recurrence"):
        if not _same(as_json(getattr(answer, part)), as_json(getattr(stored.answer, part))):
            yield f"{path / ANSWER}: the {part.replace('_', ' ')} do not follow from the fits"


def _check_estimates(
    stored: StoredAudit, estimation: Estimation, outcome: Verification, progress: Progress
) -> Iterator[str]:
    """Simulations draw random numbers, which rounding can send another way on another machine."""
    random = [bool(x.method and not x.method.repeatable) for x in estimation.regressions]
    simulated = stored.outcome.count and not all(x.coding for x in estimation.regressions)
    exact = [x for x, drawn in zip(estimation.regressions, random, strict=True) if not drawn]
    rows = np.repeat(np.logical_not(random), [len(x.targets) for x in estimation.regressions])
    outcome.not_checked += ["the estimates at equal lengths, which are simulated"] * any(random)
    outcome.not_checked += ["the simulations that measured the bias"] * bool(simulated)
    if not exact:
        return
    estimation = replace(estimation, regressions=exact)
    if stored.outcome.count and estimation.needs_halves:
        halves = list(map(stored.arrays, HALVES))
        estimation = estimation.less_overfitting(halves, estimation.frames[1])
    fits = stored.answer.fits
    simulated_shares = [x.lengths is not None and not x.coding for x in exact for _ in x.targets]
    progress("Verifying the estimates", 0, len(fits))
    for at, fit in enumerate(fits):
        for name, values in estimation.at(Member.of(stored.arrays(f"refits/{fit.name}"))).items():
            slack = 1e-12 + np.nan_to_num(stored.estimates["error"][at, rows]) * simulated_shares
            if not np.allclose(values, stored.estimates[name][at, rows], 1e-6, slack, True):
                yield f"{stored.path / 'estimates'}: fit {fit.name}'s {name} is not its topics' own"
        progress("Verifying the estimates", at + 1, len(fits))
    source = f"the counts and the topics of {len(fits)} fits" if stored.has_counts else "the model"
    outcome.remarks.append(
        f"The corrected estimates follow from {source}, and the intervals and verdicts follow from "
        "those."
    )


def _check_inputs(stored: StoredAudit, model: Factorization, words: WordCounts) -> Iterator[str]:
    """The counts, the reference model, and the shares that follow from the two."""
    if not stored.request.has(identify_counts(words.counts)):
        yield f"{stored.path / 'inputs.npz'}: the counts are not those that were audited"
    name = "refits/yours" if stored.has_own_model else CONSENSUS
    if not np.array_equal(model.topics, stored.arrays(name)["topics"]):
        yield f"{stored.path / MODEL} is not the model that was audited"
    if (path := stored.path / "shares.csv").is_file():
        held, shares = pd.read_csv(path).iloc[:, 1:], Audit(stored, words).shares
        if held.shape != shares.shape or not np.allclose(held, shares, 1e-5, 1e-5):
            yield f"{path}: these are not the corrected shares under the reference model"


def _same(first: Any, second: Any) -> bool:
    """Of JSON values. Shares are computed in single precision, which machines round differently."""
    if isinstance(first, dict):
        return _same(list(first.values()), list(second.values()))
    if isinstance(first, list):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, float) and isinstance(second, int | float):
        return bool(np.isclose(first, second, 1e-4, 1e-9))
    return first == second
