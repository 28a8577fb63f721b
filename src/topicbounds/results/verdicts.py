"""What a range says about a sign and its significance, and what it does not say.

Exact witnesses of both signs, for one product, prove that the sign is not identified. Finding one
sign proves nothing unless the range is complete. Approximate witnesses prove nothing either way,
and nor does a value as small as rounding.
"""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, NamedTuple

from topicbounds.core.evidence import Evidence
from topicbounds.results.outer import proof, proved_at_draws, proved_sign, why_unproved
from topicbounds.results.wording import interval, number, percent
from topicbounds.store.manifest import Request

Finding = Literal[
    "not identified",
    "fragile",
    "uncertain",
    "no change found",
    "one sign",
    "proved",
    "zero",
    "undefined",
]
Significance = Literal["always", "sometimes", "never", ""]  # among the factorizations found

# Each finding in one sentence, for a paper or for many rows at once.
MEANINGS: dict[Finding, str] = {
    "not identified": "Factorizations with the same word probabilities give both signs, so the "
    "sign is not identified.",
    "fragile": "Both signs occur, which shows fragility but does not prove that the sign is "
    "unidentified.",
    "uncertain": "Both signs occur among the draws or fits, so the sign is uncertain.",
    "no change found": "The range shows no change of sign, which does not prove that there is "
    "none.",
    "proved": "No exact factorization of the same word probabilities changes the sign; this does "
    "not cover other fits of the model.",
    "one sign": "The range is exact and has one sign; it does not cover other fits of the model.",
    "zero": "The value is zero, up to rounding, in every factorization found.",
    "undefined": "No factorization gave it a value.",
}
ONE_SIGN = ("no change found", "one sign", "proved")
_RARE = 0.025  # of the draws: so few of the other sign leave an exact range of means its verdict


@dataclass(frozen=True)
class Verdict:
    statistic: str
    item: str
    finding: Finding  # about the sign
    headline: str
    explanation: str
    significance: Significance = ""
    topic: int | None = None  # the outcome's number, in ``shares ~ x``
    name: str = ""
    advice: str = ""  # where a pinned range has one sign: how to see whether that holds

    def __str__(self) -> str:
        return f"{self.without_advice} {self.advice}".rstrip()

    @property
    def without_advice(self) -> str:
        return f"{self.name}: {self.headline} {self.explanation}"


class _Said(NamedTuple):
    finding: Finding
    headline: str
    explanation: str


def judge(row: Any, evidence: Evidence, request: Request) -> Verdict:
    """``row`` is a named tuple from a result's rows."""
    if math.isnan(row.lower):
        said = _Said("undefined", "The statistic is undefined.", MEANINGS["undefined"])
    elif max(abs(row.lower), abs(row.upper)) <= row.rounding:
        said = _zero(row)
    elif request.by_likelihood:
        said = _by_likelihood(row, request.loss)
    elif straddles(row):
        said = _both_signs(row, evidence)
    else:
        said = _one_sign(row, evidence)
    topic = getattr(row, "topic", None)
    topic = int(topic) if isinstance(topic, Integral) else None
    verdict = Verdict(row.statistic, row.item, *said, topic=topic, name=row.name)
    return _with_pinning(_with_significance(verdict, row), row)


def straddles(row: Any) -> bool:
    return row.lower < -row.rounding and row.upper > row.rounding


def _sign(row: Any) -> str:
    """Nothing where an end is zero, up to rounding."""
    return "positive" * (row.lower > row.rounding) or "negative" * (row.upper < -row.rounding)


def _zero(row: Any) -> _Said:
    return _Said(
        "zero",
        "It is zero in every factorization found.",
        f"No value is larger than rounding error, about {number(row.rounding, 1)}, so there is no "
        "sign to identify.",
    )


def _both_signs(row: Any, evidence: Evidence) -> _Said:
    ends, share = interval(row.lower, row.upper), getattr(row, "both_signs", None)
    if share == 0:
        return _Said(
            "uncertain",
            "The sign differs between draws.",
            f"{_census(row)} The range {ends} includes zero, but no single draw gave both signs, "
            f"which shows nothing about identification.{proved_at_draws(row)}",
        )
    if not evidence.exact_witnesses:
        return _Said(
            "fragile",
            "Approximate factorizations gave both signs.",
            f"They span {ends}, but are not known to have the same word probabilities, so this is "
            "no proof. The direct search gives exact witnesses.",
        )
    said = f"Factorizations with the same word probabilities give values across {ends}"
    if share is not None:
        said += f" on average, and both signs in {percent(share)} of the draws"
    return _Said("not identified", "The sign is not identified.", f"{said}.{_noise(row)}")


def _one_sign(row: Any, evidence: Evidence) -> _Said:
    ends, sign, contrary = interval(row.lower, row.upper), _sign(row), _contrary_share(row)
    if evidence.complete and sign and contrary < _RARE:
        what = "The range of posterior means" if hasattr(row, "draws") else "The range"
        return _Said(
            "one sign",
            f"The sign is {sign} across the exact range.",
            f"{what} is {ends}, solved analytically.{f' {_census(row)}' if contrary else ''}"
            f"{_noise(row)}{_other_fits(row)}",
        )
    if contrary:
        split = min(row.negative_fits, row.positive_fits) > 0
        return _Said(
            "uncertain",
            f"Both signs occur among the {'fits' if split else 'draws'}.",
            f"{_census(row)} Only their mean range, {ends}, keeps to one side of zero."
            f"{proved_at_draws(row)}",
        )
    if proved_sign(row):
        headline, explanation = proof(row)
        return _Said("proved", headline, explanation + _other_fits(row))
    return _Said(
        "no change found",
        "No sign change was found.",
        f"This is no proof, because {why_unproved(row)}: the true range can be wider than {ends}."
        f"{_noise(row)} {evidence.advice}".rstrip(),
    )


def _other_fits(row: Any) -> str:
    return "" if getattr(row, "pinned_by", "") else " This does not cover other fits of the model."


def _with_pinning(verdict: Verdict, row: Any) -> Verdict:
    """A pinned range has one sign whatever the data say, so it must not pass for an answer."""
    if verdict.finding not in ONE_SIGN or not getattr(row, "pinned_by", ""):
        return verdict
    at_best = "at best " * (verdict.finding == "no change found")
    fits = "these fits" if hasattr(row, "draws") else "this fit"
    said = f"{row.pinned_by} pin the range, so {at_best}the sign is settled for {fits} only."
    return replace(verdict, explanation=f"{said} {verdict.explanation}", advice=row.advice)


def _contrary_share(row: Any) -> float:
    """Of the draws, those at which the rarer sign occurs."""
    if not hasattr(row, "draws"):
        return 0.0
    return min(row.negative_draws, row.positive_draws) / row.draws + row.both_signs


def _census(row: Any) -> str:
    counts = {
        "wholly negative": row.negative_draws,
        "wholly positive": row.positive_draws,
        "of both signs": row.both_signs * row.draws,
    }
    parts = [f"{count:,.0f} {kind}" for kind, count in counts.items() if count]
    said = f"The {row.draws:,} draws' ranges are: {', '.join(parts)}."
    if row.negative_fits and row.positive_fits:
        fits = f"{row.negative_fits:.0f} are negative and {row.positive_fits:.0f} positive"
        said += f" Of the fits, {fits}."
    return said


def near_zero(row: Any) -> bool:
    """Whether an end is within two Monte Carlo errors of zero."""
    errors = getattr(row, "lower_error", math.nan), getattr(row, "upper_error", math.nan)
    return abs(row.lower) < 2 * errors[0] or abs(row.upper) < 2 * errors[1]


def _noise(row: Any) -> str:
    said = " An end is within two Monte Carlo errors of zero, so another seed could differ."
    return said if near_zero(row) else ""


def _by_likelihood(row: Any, allowed_loss: float) -> _Said:
    ends = interval(row.lower, row.upper)
    fits = "Local optima" if math.isinf(allowed_loss) else f"Fits within {allowed_loss:g} nats"
    if math.isnan(row.sign_cost):
        cost = "No fit of the other sign was reached, so a sign change has no known cost."
    else:
        cost = (
            f"The cost of a sign change is {number(row.sign_cost, 3)} nats of log-likelihood, "
            "measured from the best fit found."
        )
    if straddles(row):
        return _Said(
            "fragile",
            "Fits of both signs were found.",
            f"{fits} span {ends}. {cost} A small cost shows fragility. These fits have different "
            "word probabilities, so they do not prove that the sign is unidentified.",
        )
    return _Said(
        "no change found",
        "No sign change was found" + ("." if math.isinf(allowed_loss) else " within the loss."),
        f"{fits} span {ends}. {cost} This is no proof that the sign is robust: a cheaper change "
        "may exist.",
    )


def _with_significance(verdict: Verdict, row: Any) -> Verdict:
    if math.isnan(row.t_lower + row.t_upper) or verdict.finding in ("zero", "undefined"):
        return verdict
    significance: Significance = "sometimes"
    if row.t_lower > row.critical or row.t_upper < -row.critical:
        significance = "always"
    elif max(-row.t_lower, row.t_upper) <= row.critical:
        significance = "never"
    low, high = number(row.t_lower, 3), number(row.t_upper, 3)
    runs = f"t is {low}" if low == high else f"t runs from {low} to {high}"
    needs = f"Significance at {100 * (1 - row.level):g}% needs |t| above {row.critical:.2f}."
    verdict = replace(verdict, significance=significance)
    if verdict.finding not in ONE_SIGN or not _sign(row):
        return replace(
            verdict, explanation=f"{verdict.explanation} Across the range, {runs}. {needs}"
        )
    headline = {
        "always": f"{verdict.headline[:-1]}, and {runs}.",
        "sometimes": f"The effect stays {_sign(row)}, but {runs}.",
        "never": f"The effect stays {_sign(row)}, but is not significant: {runs}.",
    }[significance]
    return replace(verdict, headline=headline, explanation=f"{needs} {verdict.explanation}")
