"""Why a range may look safer than it is, and the ``audit`` command that would tell."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from topicbounds.core.arrays import Array
from topicbounds.core.errors import AUDIT, Caution
from topicbounds.fit.priors import is_learnt
from topicbounds.identified_set.certificates.checking import false_proofs
from topicbounds.results.ranges import Draws, Likelihoods, mean_over_draws
from topicbounds.results.rows import in_focus, largest
from topicbounds.results.wording import counted, distinct, number, percent, some_of
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Coefficients
from topicbounds.statistics.regression.specification import Regression
from topicbounds.store.stored_run import StoredRun

SPARSE = 0.02  # the fraction of shares near zero from which a fit counts as on the boundary
BARELY_MOVED = 0.02  # in total variation a document
NARROW = 0.25  # a range's width, over its distance from zero plus its posterior spread
PINNED = 1.5  # the most that one end of a pinned range is, as a multiple of the other
DISAGREEING = 0.25  # the spread of an end between fits, over the range's width
OPTIONS = "regression options"  # a section of run.json: each formula's flags
_FLAGS = ("errors", "weights", "where", "time", "unit", "aggregate")


def cautions(run: StoredRun, rows: pd.DataFrame, found: Draws | Likelihoods) -> list[Caution]:
    outcome, attempts, focus = run.outcome, found.attempts, in_focus(rows)
    said = [*map(Caution, disproved(run, rows)), *outcome.warnings]
    if run.manifest.edited:
        fact = "The run's record, run.json, has been changed since it was written."
        said.insert(0, Caution(fact, "Repeat the command that made the run to restore it."))
    said += (Caution(*pair) for each in run.measures for pair in each.warnings)
    if outcome.n_topics == 1:
        fact = "With one topic every document has the same shares, so each range is a point."
        said.append(Caution(fact, "Use more topics."))
    if isinstance(found, Likelihoods):
        said += _unconverged(attempts, "fits", advice="Raise the iteration limit.")
        return advising_once(said)
    if outcome.rank is not None and outcome.rank < outcome.n_topics:
        fact = (
            f"The fit has rank {outcome.rank}, below its {outcome.n_topics} topics: topics are "
            "unused or duplicated, or documents repeat. More factorizations then exist than were "
            "searched, so the range is too narrow."
        )
        said.append(Caution(fact, "Use fewer topics."))
    if run.request.method != "prior" and outcome.n_topics > 1:
        said += (*_pinned(rows, found), *_disagreement(focus, found))
    said += _undefined(focus, found)
    if restarts := outcome.restarts:
        if restarts.fewest < restarts.wanted:
            some = f"{restarts.fewest} of {counted(restarts.wanted, 'restart')}"
            fact = f"At some draws only {some} came near enough to the target."
            said.append(Caution(fact, "Allow more iterations or a larger residual."))
        accepted = attempts[attempts["accepted"] == 1] if len(attempts) else attempts
        said += _unconverged(accepted, "restarts", " Those tend to supply the extreme values.")
    elif not _movable(rows).empty:  # a search over a constant has nothing to converge to
        said += _unconverged(attempts, "searches", " The range may be well too narrow.")
    return advising_once(said)


def disproved(run: StoredRun, rows: pd.DataFrame) -> list[str]:
    """The false proofs that a stored run holds. Fits by likelihood prove nothing."""
    if run.request.by_likelihood:
        return []
    bounded = rows["bounded_draws"].to_numpy() > 0
    return distinct(false_proofs(run.measures, run.outcome.n_topics, bounded))


def advising_once(said: list[Caution]) -> list[Caution]:
    """Without repeats. Advice that several warnings share follows the last of them."""
    last = {each.advice: each for each in said}
    return [x if last[x.advice] == x else Caution(x.fact, kind=x.kind) for x in dict.fromkeys(said)]


def with_pinning(run: StoredRun, rows: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """Add ``pinned_by``, the cause if the ranges say little, and each row's ``advice`` if so."""
    if not _is_confined(run, rows, draws):
        return rows.assign(pinned_by="", advice="")
    alpha = run.request.priors[0]  # unknown for a model that was supplied as matrices
    is_sparse = alpha is not None and draws.near_zero.mean() > SPARSE
    cause = "Sparse priors" if is_sparse else "Entries near zero"
    cause = "The learnt priors" if is_learnt(alpha) else cause
    advice = [_audit_advice(run, each) for each in run.measures]
    return rows.assign(pinned_by=cause, advice=np.array(advice, dtype=object)[rows["measure"]])


def _is_confined(run: StoredRun, rows: pd.DataFrame, draws: Draws) -> bool:
    """Whether the fit lies so near the boundary that its exact ranges say little."""
    rows = _movable(rows)
    if rows.empty or run.request.method == "prior" or run.outcome.n_topics == 1:
        return False
    spread = np.nanstd(draws.estimate[:, rows.index], axis=0)
    small = rows["upper"] - rows["lower"] < NARROW * (rows["estimate"].abs() + spread)
    narrow = small[~rows["per_document"]].any() or small.mean() > 0.5
    # Near zero, even a tiny range is wide for its estimate, and would still pass for a stable sign.
    one_sign = (rows["signed"] & (rows["lower"] * rows["upper"] > 0)).any()
    still = rows["optimised"].any() and not run.request.rules and draws.moved.mean() < BARELY_MOVED
    if draws.near_zero.mean() > SPARSE:
        return bool(still or narrow)
    return bool(still and (narrow or one_sign))


def _movable(rows: pd.DataFrame) -> pd.DataFrame:
    rows = in_focus(rows).dropna(subset="lower")
    return rows[~rows["invariant"] & (largest(rows["lower"], rows["upper"]) > rows["rounding"])]


def _pinned(rows: pd.DataFrame, draws: Draws) -> Iterator[Caution]:
    if not rows["pinned_by"].any():
        return
    rows = _movable(rows)
    width, size = rows["upper"] - rows["lower"], largest(rows["lower"], rows["upper"])
    pinned = int((width < size * (1 - 1 / PINNED)).sum())
    which = "the range" if pinned == len(rows) else f"{pinned:,} of the {len(rows):,} ranges"
    fact = f"have pinned {which}: the topics can hardly mix" if pinned else "hardly let topics mix"
    if (zeros := draws.near_zero.mean()) > SPARSE:
        fact += f" ({percent(zeros)} of the shares are all but zero)"
    fact = f"{rows['pinned_by'].iloc[0]} {fact}. Other fits may differ more than the range shows."
    yield Caution(fact, AUDIT, "pinned")


def _disagreement(rows: pd.DataFrame, draws: Draws) -> Iterator[Caution]:
    if len(set(draws.groups)) < 2 or rows.empty:
        return
    lower, upper = (draws.by_fit(end[:, rows.index]) for end in (draws.lower, draws.upper))
    rounding = rows["rounding"].to_numpy()
    signs = np.sum([np.sign(end) * (np.abs(end) > rounding) for end in (lower, upper)], axis=0)
    split = rows["signed"] & (_span(signs) > 0)
    allowed = DISAGREEING * (rows["upper"] - rows["lower"]) + rounding + 1e-12
    wide = np.fmax(_span(lower), _span(upper)) > allowed
    tests = (_beyond_noise(end[:, rows.index], draws) for end in (draws.lower, draws.upper))
    found = rows[(split | wide) & np.logical_or(*tests)]
    if found.empty:
        return
    flips = int(split[found.index].sum())
    if len(rows) == 1:
        about = " about the sign" if flips else ""
        fact = f"disagree{about} for {found['name'].iloc[0]}: {between_fits(draws, found.index[0])}"
    else:
        about = f", and about the sign for {flips:,} of them" if flips else ""
        fact = f"disagree for {some_of(found['name'], len(rows))}{about}"
    yield Caution(f"Independent fits {fact}. One fit alone would mislead.", AUDIT, "disagreement")


def _span(values: Array) -> Array:
    return np.fmax.reduce(values) - np.fmin.reduce(values)


def between_fits(draws: Draws, row: int) -> str:
    lower, upper = (draws.by_fit(end[:, [row]])[:, 0] for end in (draws.lower, draws.upper))
    low, high = (f"{number(np.nanmin(x))} to {number(np.nanmax(x))}" for x in (lower, upper))
    fits = np.isfinite(lower).sum()
    return f"over {counted(fits, 'fit')}, the lower end runs from {low} and the upper from {high}"


def _beyond_noise(ends: Array, draws: Draws) -> Array:
    """An F test that the fits' mean ends differ. With one draw a fit there is no telling."""
    by_fit = draws.by_fit(ends)
    means = by_fit[np.unique(draws.groups, return_inverse=True)[1]]
    count, fits = np.isfinite(ends).sum(axis=0), np.isfinite(by_fit).sum(axis=0)
    between = np.nansum((means - mean_over_draws(ends)) ** 2 * np.isfinite(ends), axis=0)
    within = np.nansum((ends - means) ** 2, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = between / (fits - 1) / (within / (count - fits))
    return (count == fits) | (special.fdtrc(fits - 1, count - fits, ratio) < 0.05)


def _undefined(rows: pd.DataFrame, draws: Draws) -> Iterator[Caution]:
    feasible = int(draws.feasible.sum())
    missing = feasible - np.isfinite(draws.lower[:, rows.index]).sum(axis=0)
    if len(names := rows["name"][missing > 0]):
        which = f"{names.iloc[0]} is" if len(names) == 1 else f"{some_of(names, len(rows))} are"
        yield Caution(
            f"{which} undefined at {'up to ' * (len(names) > 1)}{missing.max()} of {feasible} "
            "draws, as when two names fall on one topic. The range covers the other draws."
        )


def _unconverged(
    attempts: pd.DataFrame, what: str, consequence: str = "", advice: str = ""
) -> Iterator[Caution]:
    if "converged" in attempts and (count := int((attempts["converged"] == 0).sum())):
        fact = f"{count:,} of {len(attempts):,} {what} stopped before converging.{consequence}"
        yield Caution(fact, advice)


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


def _audit_advice(run: StoredRun, measure: Measure) -> str:
    if not (command := audit_command(run, measure)):
        return AUDIT
    counts = " and COUNTS the counts or texts" * ("counts" not in run.inputs)
    return f"To see whether it holds, run `{command}`, where DIR is this run's folder{counts}."


def _quoted(word: str) -> str:
    """Double quotes work in every shell, where nothing within them is expanded."""
    plain = shlex.quote(word)
    return plain if plain == word or re.search(r"""["$`!]|\\\\|\\$""", word) else f'"{word}"'
