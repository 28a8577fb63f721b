"""The answer of an audit of format 1, which stored none: release 0.2's rules give it again.

Its interval was the union of the retained fits' own, and of their average widened by the
identified set. Nothing here may follow a change in today's method.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from topicbounds.core.arrays import Array
from topicbounds.corrections import findings
from topicbounds.corrections.correction import FOCUS, AuditedRegression, Target
from topicbounds.corrections.findings import Answer, AuditedCoefficient, Conclusion, Span, Step
from topicbounds.corrections.verdicts import holm
from topicbounds.store.files import read_arrays
from topicbounds.store.stored_run import StoredRun

_LEAST_INFLATION, _LEAST_SIMILARITY = 1.2, 0.6
_Row = tuple[int, AuditedRegression, str]  # a regression's place, itself, and an item
_CORRECTIONS = {
    "unbiased": "we use estimates of the outcome that are unbiased at any document length",
    "measurement error": "we use shares that are unbiased at any document length, and correct the "
    "regression for their measurement error",
    "equal lengths": "we score random subsamples of equal length, following Hansen, McMahon and "
    "Prat (2018), and remove the bias found in documents simulated from the fit",
}


def with_targets(regression: AuditedRegression) -> AuditedRegression:
    items = (regression.items[at] for at in regression.focus)
    errors = regression.labels.errors.replace(" errors", "")
    targets = tuple(Target(item, FOCUS, ((item, 1.0),)) for item in items)
    return replace(regression, targets=targets, errors=errors)


def answer_of(run: StoredRun, regressions: Sequence[AuditedRegression]) -> Answer:
    steps, identity = read_arrays(run.path / "steps.npz"), run.request.identity
    names = [f"{number:03d}" for number in range(run.outcome.count)]
    records = [read_arrays(run.path / "estimates" / f"{name}.npz") for name in names]
    rows = [(at, x, target.name) for at, x in enumerate(regressions) for target in x.targets]
    keys = ("estimate", "error", "sampling_error", "similarity")
    table = np.reshape([[x[key] for key in keys] for x in records], (-1, 4, len(rows)))
    found = [_finding(run, steps, table[..., at].T, at, row) for at, row in enumerate(rows)]
    for key in {(x.statistic, x.item) for x in found if x.topic is not None}:
        family = [at for at, each in enumerate(found) if (each.statistic, each.item) == key]
        p_values = holm(np.array([found[at].p_value for at in family])).tolist()
        for at, p_holm in zip(family, p_values, strict=True):
            found[at] = each = replace(found[at], p_holm=p_holm)
            if each.verdict is Conclusion.HOLDS and p_holm >= 1 - each.level:
                undone_by = Step.MULTIPLE_TESTING
                found[at] = replace(each, verdict=Conclusion.FRAGILE, undone_by=undone_by)
    roster = (steps[name].tolist() for name in ("starts", "sizes", "losses", "retained"))
    omitted = {
        "other optima, since there are too few refits": identity["refits"] < 3,
        "other numbers of topics": not found[0].in_nearby.fits,
        "the identified set": not run.outcome.comparisons,
    }
    return Answer(
        revision=1,
        coefficients=tuple(found),
        fits=tuple(map(findings.FitRecord, names, *roster)),
        top_words=tuple(map(tuple, steps["top_words"].tolist())),
        method=tuple(_method(run, regressions, steps)),
        omitted=tuple(x for x, left_out in omitted.items() if left_out and identity["counts"]),
    )


def _finding(
    run: StoredRun, steps: dict[str, Array], fits: Array, at: int, row: _Row
) -> AuditedCoefficient:
    """``fits`` has the estimates, errors, sampling errors and similarities, a column a fit."""
    place, regression, item = row
    usual, equivalent, outer, widening = (
        Span(*steps[name][:, at].tolist()) for name in ("usual", "equivalent", "outer", "widening")
    )
    variance, rounding = regression.corrected.variance, float(steps["rounding"][at])
    same, critical = steps["sizes"] == run.outcome.n_topics, variance.critical
    refits, nearby = fits[:, same & steps["retained"]], fits[:, ~same]
    (estimates, errors, sampling, _), others = _estimated(refits), _estimated(nearby)[0]
    corrected = _union(_estimated(fits[:, _reference(steps)]), critical)
    overall, p_value, movements, unwidened = Span(), math.nan, {}, Span()
    if len(estimates):
        mean, roots = estimates.mean(), np.sqrt(np.square([errors, sampling]).mean(axis=1))
        errors = np.r_[errors, max(roots[0], _LEAST_INFLATION * roots[1])]
        lower, upper = (np.r_[estimates, mean + np.nan_to_num(each)] for each in widening[1:])
        overall = Span(mean, min(lower - critical * errors), max(upper + critical * errors))
        unwidened = _union(np.array([np.r_[estimates, mean], errors]), critical)
        distance = max(min(lower / errors), min(-upper / errors), 0.0)
        p_value = float(2 * stdtr(variance.freedom, -distance))
        movements = {
            Step.SAMPLING: critical * sampling.mean(),
            Step.CORRECTION: abs(corrected.estimate - usual.estimate),
            Step.IDENTIFIED_SET: max(-widening.lower, widening.upper),
            Step.REFITS: np.abs(estimates - mean).max(),
        }
    agreement, sign, undone_by = _agreement(refits), overall.sign(rounding), None
    if not sign:
        undone_by = Step.IDENTIFIED_SET if unwidened.sign(rounding) else Step.TOPIC_ERROR
        undone_by = undone_by if _union(_estimated(refits), critical).sign() else Step.REFITS
        undone_by = undone_by if corrected.sign() else Step.CORRECTION
    elif nearby.size and Span.of(others).sign() != sign:
        undone_by = Step.NEARBY
    obstacle = _obstacle(run, regression, agreement)
    conclusions = {
        Conclusion.NOT_IDENTIFIED: equivalent.lower < -rounding <= rounding < equivalent.upper,
        Conclusion.CANNOT_TELL: obstacle.brief,
        Conclusion.REVERSED: sign * usual.estimate < -rounding,
        Conclusion.HOLDS: not undone_by,
        Conclusion.FRAGILE: sign or usual.sign(rounding),
        Conclusion.NO_CLEAR_EFFECT: True,
    }
    matters = max(movements, key=lambda step: np.nan_to_num(movements[step]), default=None)
    return AuditedCoefficient(
        regression=place,
        column=at,
        statistic=regression.name,
        item=item,
        role=FOCUS,
        topic=regression.topic,
        level=variance.level,
        critical=critical,
        usual=usual,
        usual_error=(usual.upper - usual.estimate) / regression.variance.critical,
        equivalent=equivalent,
        outer=outer,
        corrected=corrected,
        refits=Span.of(estimates),
        nearby=Span.of(others),
        overall=overall,
        in_refits=agreement,
        in_nearby=_agreement(nearby),
        p_value=p_value,
        verdict=next(each for each, applies in conclusions.items() if applies),
        obstacle=obstacle,
        undone_by=undone_by,
        matters=matters,
        movement=movements[matters] if matters else math.nan,
        sign_survives=bool(Span.of(np.hstack([usual.estimate, estimates, others])).sign()),
    )


def _reference(steps: dict[str, Array]) -> Array:
    """The user's model, or else the retained consensus, or else the best refit."""
    starts, losses = steps["starts"], steps["losses"]
    best = losses == np.fmin.reduce(losses, initial=np.inf)
    consensus = (starts == "consensus") & steps["retained"] & np.isfinite(losses)
    choices = starts == "your model", consensus, best
    return np.concatenate([np.flatnonzero(each) for each in choices])[:1]


def _estimated(fits: Array) -> Array:
    return fits[:, np.isfinite(fits[0] + fits[1])]


def _union(fits: Array, critical: float) -> Span:
    lower, upper = fits[0] - critical * fits[1], fits[0] + critical * fits[1]
    return Span(fits[0].mean(), min(lower), max(upper)) if fits.size else Span()


def _agreement(fits: Array) -> findings.Agreement:
    found = fits[3, ~(fits[3] < _LEAST_SIMILARITY)]
    least = float(min(found, default=math.nan))
    return findings.Agreement(fits.shape[1], len(found), _estimated(fits).shape[1], least)


def _obstacle(
    run: StoredRun, regression: AuditedRegression, agreement: findings.Agreement
) -> findings.Obstacle:
    if run.request.identity["counts"] is None:
        return findings.NO_COUNTS
    if regression.correction == "none":
        return findings.uncorrected(regression.length)
    if agreement.fits - agreement.found > (agreement.fits - 1) / 2:
        return findings.lacking(agreement)
    return findings.TOO_NOISY if agreement.estimated < agreement.found else findings.NO_OBSTACLE


def _method(
    run: StoredRun, regressions: Sequence[AuditedRegression], steps: dict[str, Array]
) -> Iterator[str]:
    identity, searched = run.request.identity, bool(run.outcome.comparisons)
    if searched:
        yield (
            "Following Ke, Montiel Olea and Nesbit (2024), we searched the identified set of each "
            "coefficient: its values in the models that imply the same word probabilities."
        )
    if used := [y for x, y in _CORRECTIONS.items() if any(z.correction == x for z in regressions)]:
        yield f"Because the prior shrinks the shares of short documents most, {'; '.join(used)}."
    if "refits/half-0" in run.outcome.tasks:
        yield "A half-sample jackknife allows for each document's own influence on the topics."
    if identity["refits"]:
        sample = f" to a random {identity['sample']:,} documents" if identity["sample"] else ""
        yield (
            f"We made {np.isfinite(steps['losses']).sum()} further fits{sample} by Gibbs sampling, "
            f"and dropped the {(~steps['retained']).sum()} that predicted held-out words clearly "
            "worse than the best."
        )
    if used:
        widened = ", and their average widened by the identified set" * searched
        yield f"The overall interval contains every retained fit's interval{widened}."
