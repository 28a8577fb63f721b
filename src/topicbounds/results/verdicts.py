"""What a range says about a sign and its significance, and what it does not say.

Exact witnesses of both signs, for one product, prove that the sign is not identified. Finding one
sign proves nothing unless the range is complete. Approximate witnesses prove nothing either way,
and nor does a value as small as rounding.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

from topicbounds.core.evidence import Evidence
from topicbounds.results.wording import OUT_OF_FOCUS, interval, number, outer_interval, percent
from topicbounds.store.manifest import Request

Significance = Literal["always", "sometimes", "never", ""]  # among the factorizations found

# Each finding in one sentence, for a paper or for many rows at once.
MEANINGS = {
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
    finding: str  # about the sign: a key of ``MEANINGS``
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


_Said = tuple[str, str, str]  # the finding, its headline and its explanation


def judge(row: Any, evidence: Evidence, request: Request) -> Verdict:
    """``row`` is a named tuple from a result's rows."""
    topic = getattr(row, "topic", None)
    topic = int(topic) if isinstance(topic, Integral) else None
    said = _on_sign(row, evidence, request)
    verdict = Verdict(row.statistic, row.item, *said, topic=topic, name=row.name)
    return _with_pinning(_with_significance(verdict, row), row)


def tally(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """Significance comes first, or a sign that is proved for noise would pass for a finding."""
    if tested := Counter(each.significance for each in verdicts if each.significance):
        yield (
            f"Of {tested.total():,} estimates, t is significant across the whole range for "
            f"{tested['always']:,}, in part of it for {tested['sometimes']:,} and nowhere in it "
            f"for {tested['never']:,}, with no correction for multiple testing."
        )
    for finding, count in Counter(each.finding for each in verdicts).most_common():
        meaning = MEANINGS[finding][0].lower() + MEANINGS[finding][1:]
        yield f"For {count:,} of the {len(verdicts):,} estimates ({finding}), {meaning}"


def _on_sign(row: Any, evidence: Evidence, request: Request) -> _Said:
    if math.isnan(row.lower):
        return "undefined", "The statistic is undefined.", MEANINGS["undefined"]
    if max(abs(row.lower), abs(row.upper)) <= row.rounding:
        said = (
            f"No value is larger than rounding error, about {number(row.rounding, 1)}, so there is "
            "no sign to identify."
        )
        return "zero", "It is zero in every factorization found.", said
    if request.by_likelihood:
        return _by_likelihood(row, request.loss)
    return _both_signs(row, evidence) if _straddles(row) else _one_sign(row, evidence)


def _straddles(row: Any) -> bool:
    return row.lower < -row.rounding and row.upper > row.rounding


def _sign(row: Any) -> str:
    """Nothing where an end is zero, up to rounding."""
    return "positive" * (row.lower > row.rounding) or "negative" * (row.upper < -row.rounding)


def _both_signs(row: Any, evidence: Evidence) -> _Said:
    ends, share = interval(row.lower, row.upper), getattr(row, "both_signs", None)
    if share == 0:
        said = (
            f"{_census(row)} The range {ends} includes zero, but no single draw gave both signs, "
            f"which shows nothing about identification."
        )
        return "uncertain", "The sign differs between draws.", said
    if not evidence.exact_witnesses:
        said = (
            f"They span {ends}, but are not known to have the same word probabilities, so this is "
            "no proof. The direct search gives exact witnesses."
        )
        return "fragile", "Approximate factorizations gave both signs.", said
    said = f"Factorizations with the same word probabilities give values across {ends}"
    if share is not None:
        said += f" on average, and both signs in {percent(share)} of the draws"
    return "not identified", "The sign is not identified.", f"{said}.{noise(row)}"


def _one_sign(row: Any, evidence: Evidence) -> _Said:
    ends, sign, draws = interval(row.lower, row.upper), _sign(row), getattr(row, "draws", 0)
    # The share of the draws at which the rarer sign occurs.
    contrary = draws and min(row.negative_draws, row.positive_draws) / draws + row.both_signs
    scope = " This does not cover other fits of the model." * (not getattr(row, "pinned_by", ""))
    if evidence.complete and sign and contrary < _RARE:
        said = f"The range{' of posterior means' * bool(draws)} is {ends}, solved analytically."
        said += f"{f' {_census(row)}' if contrary else ''}{noise(row)}{scope}"
        return "one sign", f"The sign is {sign} across the exact range.", said
    if contrary:
        among = "fits" if min(row.negative_fits, row.positive_fits) else "draws"
        said = f"{_census(row)} Only their mean range, {ends}, keeps to one side of zero."
        return "uncertain", f"Both signs occur among the {among}.", said
    outer = outer_interval(row.outer_lower, row.outer_upper)
    if outer and max(draws, 1) in (row.proved_positive, row.proved_negative):
        sign = "positive" if row.proved_positive else "negative"
        what = f"these {draws:,} draws" if draws else "this fit"
        where = f"{'the range of their mean lies' if draws else 'all lie'} within {outer}"
        if t := outer_interval(row.t_outer_lower, row.t_outer_upper, 3):
            where += f", with t within {t}"
        said = f"No exact factorization of {what} changes the sign: {where}.{scope}"
        return "proved", f"The sign is proved {sign} for {what}.", said
    said = f"This is no proof, because {_why_unproved(row)}: the true range can be wider than"
    said += f" {ends}.{noise(row)} {evidence.advice}".rstrip()
    return "no change found", "No sign change was found.", said


def _why_unproved(row: Any) -> str:
    count = getattr(row, "draws", 1)
    if row.unproved:
        some = 0 < row.bounded_draws < count
        return row.unproved + f" at {count - row.bounded_draws:,} of {count:,} draws" * some
    if count == 1:
        return f"the outer range, {outer_interval(row.outer_lower, row.outer_upper)}, includes zero"
    if still_open := count - row.proved_positive - row.proved_negative:
        return f"the outer range includes zero at {still_open:,} of {count:,} draws"
    return OUT_OF_FOCUS


def _with_pinning(verdict: Verdict, row: Any) -> Verdict:
    """A pinned range has one sign whatever the data say, so it must not pass for an answer."""
    if verdict.finding not in ONE_SIGN or not getattr(row, "pinned_by", ""):
        return verdict
    at_best = "at best " * (verdict.finding == "no change found")
    fits = "these fits" if hasattr(row, "draws") else "this fit"
    said = f"{row.pinned_by} pin the range, so {at_best}the sign is settled for {fits} only."
    return replace(verdict, explanation=f"{said} {verdict.explanation}", advice=row.advice)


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
    if row.proved_positive and row.proved_negative:
        proved = f"positive at {row.proved_positive:,} and negative at {row.proved_negative:,}"
        said += f" The sign is proved {proved}: a proof covers one draw alone."
    return said


def noise(row: Any) -> str:
    """A sentence to append, where an end is too near zero for its sign to be sure."""
    errors = getattr(row, "lower_error", math.nan), getattr(row, "upper_error", math.nan)
    if abs(row.lower) < 2 * errors[0] or abs(row.upper) < 2 * errors[1]:
        return " An end is within two Monte Carlo errors of zero, so another seed could differ."
    return ""


def _by_likelihood(row: Any, allowed_loss: float) -> _Said:
    fits = "Local optima" if math.isinf(allowed_loss) else f"Fits within {allowed_loss:g} nats"
    said = f"{fits} span {interval(row.lower, row.upper)}. "
    if math.isnan(row.sign_cost):
        said += "No fit of the other sign was reached, so a sign change has no known cost."
    else:
        said += (
            f"The cost of a sign change is {number(row.sign_cost, 3)} nats of log-likelihood, "
            "measured from the best fit found."
        )
    if _straddles(row):
        said += (
            " A small cost shows fragility. These fits have different word probabilities, so they "
            "do not prove that the sign is unidentified."
        )
        return "fragile", "Fits of both signs were found.", said
    said += " This is no proof that the sign is robust: a cheaper change may exist."
    within = " within the loss" * math.isfinite(allowed_loss)
    return "no change found", f"No sign change was found{within}.", said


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
        explanation = f"{verdict.explanation} Across the range, {runs}. {needs}"
        return replace(verdict, explanation=explanation)
    headline = {
        "always": f"{verdict.headline[:-1]}, and {runs}.",
        "sometimes": f"The effect stays {_sign(row)}, but {runs}.",
        "never": f"The effect stays {_sign(row)}, but is not significant: {runs}.",
    }[significance]
    return replace(verdict, headline=headline, explanation=f"{needs} {verdict.explanation}")
