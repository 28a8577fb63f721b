"""What a range says about a sign, and what it does not say.

Exact witnesses of both signs, for one product, prove that the sign is not identified. Finding one
sign proves nothing unless the range is exact, and approximate witnesses prove nothing either way.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from topicbounds.results.wording import interval, number, percent, row_name

Finding = Literal[
    "not identified", "fragile", "uncertain", "no change found", "one sign", "undefined"
]


@dataclass(frozen=True)
class Verdict:
    statistic: str
    item: str
    finding: Finding
    headline: str
    explanation: str

    def __str__(self) -> str:
        return f"{row_name(self)}: {self.headline} {self.explanation}"


def judge(row: Any, method: str, allowed_loss: float) -> Verdict:
    """``row`` is a named tuple from the table of ranges."""
    if math.isnan(row.lower):
        said = "undefined", "The statistic is undefined.", "No factorization gave it a value."
    elif method in ("sample", "profile"):
        said = _by_likelihood(row, allowed_loss)
    elif row.lower < 0 < row.upper:
        said = _both_signs(row)
    else:
        said = _one_sign(row)
    finding: Any = said[0]
    return Verdict(row.statistic, row.item, finding, said[1], said[2])


def _both_signs(row: Any) -> tuple[str, str, str]:
    ends, share = interval(row.lower, row.upper), getattr(row, "both_signs", None)
    if share == 0:
        return (
            "uncertain",
            "The sign differs between draws.",
            f"The range {ends} includes zero, but no single draw gave both signs. That is "
            "posterior uncertainty, and shows nothing about identification.",
        )
    if row.search == "restarts":
        return (
            "fragile",
            "Approximate factorizations gave both signs.",
            f"They span {ends}, but reproduce the word probabilities only nearly, so this is no "
            "proof. The direct search gives exact witnesses.",
        )
    said = f"Factorizations with the same word probabilities give values across {ends}"
    if share is not None:
        said += f" on average, and both signs in {percent(share)} of the draws"
    return "not identified", "The sign is not identified.", f"{said}.{_noise(row)}"


def _one_sign(row: Any) -> tuple[str, str, str]:
    ends, share = interval(row.lower, row.upper), getattr(row, "both_signs", 0)
    sign = "positive" if row.lower > 0 else "negative" if row.upper < 0 else None
    some = f" Both signs do occur within {percent(share)} of the draws." if share else ""
    if row.search == "exact" and sign:
        what = "The range of posterior means" if hasattr(row, "draws") else "The range"
        return (
            "one sign",
            f"The sign is {sign} across the exact range.",
            f"{what} is {ends}, solved analytically.{some}{_noise(row)} This does not cover "
            "other fits of the model, or the regression's sampling error.",
        )
    weak = {
        "pooled": " This row was not optimised: put it in focus before relying on it.",
        "walk": " The walk misses most of the range.",
        "restarts": " Restarts miss the extremes: try the direct search.",
    }.get(row.search, "")
    return (
        "no change found",
        f"No sign change was found{' in the mean range' if share else ''}.",
        f"This is no proof that the sign is robust: the true range can be wider than {ends}."
        f"{some}{_noise(row)}{weak}",
    )


def _noise(row: Any) -> str:
    errors = getattr(row, "lower_error", math.nan), getattr(row, "upper_error", math.nan)
    if abs(row.lower) < 2 * errors[0] or abs(row.upper) < 2 * errors[1]:
        return " An end is within two Monte Carlo errors of zero, so another seed could differ."
    return ""


def _by_likelihood(row: Any, allowed_loss: float) -> tuple[str, str, str]:
    ends = interval(row.lower, row.upper)
    fits = "Local optima" if math.isinf(allowed_loss) else f"Fits within {allowed_loss:g} nats"
    if math.isnan(row.sign_cost):
        cost = "No fit of the other sign was reached, so a sign change has no known cost."
    else:
        cost = (
            f"The cost of a sign change is {number(row.sign_cost, 3)} nats of log-likelihood, "
            "measured from the best fit found."
        )
    if row.lower < 0 < row.upper:
        return (
            "fragile",
            "Fits of both signs were found.",
            f"{fits} span {ends}. {cost} A small cost shows fragility. These fits have different "
            "word probabilities, so they do not prove that the sign is unidentified.",
        )
    return (
        "no change found",
        "No sign change was found" + ("." if math.isinf(allowed_loss) else " within the loss."),
        f"{fits} span {ends}. {cost} This is no proof that the sign is robust: a cheaper change "
        "may exist.",
    )
