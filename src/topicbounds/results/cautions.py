"""The reasons for which a range may look safer than it is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from topicbounds.results.draws import Draws
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.rows import OPTIMISED, headline
from topicbounds.results.wording import counted, number, percent, row_name
from topicbounds.store.stored_run import StoredRun

SPARSE = 0.02  # the fraction of shares near zero from which a fit counts as on the boundary
BARELY_MOVED = 0.02  # in total variation a document
NARROW = 0.25  # a range's width, over its distance from zero plus its posterior spread
DISAGREEING = 0.25  # the spread of an end between fits, over the range's width
_PROFILE = "Run `topicbounds profile` to see what fits nearly as well."


def cautions(run: StoredRun, table: pd.DataFrame, found: Draws | Likelihoods) -> list[str]:
    said = list(run.result["warnings"])
    if run.result["topics"] == 1:
        said.append(
            "With one topic every document has the same shares, so each range is a point and a "
            "slope on the shares is zero. Use more topics."
        )
    if isinstance(found, Likelihoods):
        return said + list(_unconverged(found.attempts, "fits", "Raise the iteration limit."))
    said += _rank(run)
    if run.method != "prior" and run.result["topics"] > 1:
        said += _pinned(run, table, found)
        said += filter(None, (_disagreement(row, found) for row in headline(table).itertuples()))
    said += _undefined(table, found)
    if "restarts" in run.result:
        said += _rejected(run.result["restarts"])
        accepted = (
            found.attempts[found.attempts["accepted"] == 1]
            if len(found.attempts)
            else found.attempts
        )
        said += _unconverged(accepted, "restarts", "Those tend to supply the most extreme values.")
    else:
        said += _unconverged(found.attempts, "direct searches", "The range may be well too narrow.")
    return said


def _rank(run: StoredRun) -> Iterator[str]:
    if run.result["rank"] < run.result["topics"]:
        yield (
            f"The fit has rank {run.result['rank']}, below its {run.result['topics']} topics: "
            "topics are unused or duplicated, or documents repeat. More factorizations then exist "
            "than were searched, so the range is too narrow. Use fewer topics."
        )


def _pinned(run: StoredRun, table: pd.DataFrame, draws: Draws) -> Iterator[str]:
    rows = table[table["focus"] & ~table["invariant"]].dropna(subset="lower")
    if rows.empty:
        return
    spread = np.nanstd(draws.estimate[:, rows.index], axis=0)
    small = rows["upper"] - rows["lower"] < NARROW * (rows["estimate"].abs() + spread)
    narrow = small[~rows["per_document"]].any() or small.mean() > 0.5
    # Near zero, even a tiny range is wide for its estimate, and would still pass for a stable sign.
    one_sign = (rows["signed"] & (rows["lower"] * rows["upper"] > 0)).any()
    still = (
        rows["search"].isin(OPTIMISED).any() and not run.rules and draws.moved.mean() < BARELY_MOVED
    )
    if draws.near_zero.mean() > SPARSE and (still or narrow):
        yield (
            f"Sparse priors have pinned the range: {percent(draws.near_zero.mean())} of the shares "
            "are all but zero, which leaves the topics almost no room to mix. A narrow range here "
            f"comes from the prior, not the data, and is not a robust result. {_PROFILE}"
        )
    elif still and (narrow or one_sign):
        yield (
            "The range is pinned: the shares and topics come so near zero, through sparse priors "
            "or the sheer number of documents and terms, that no exact factorization differs much "
            f"from this fit. Other fits may, so a narrow range is not a robust result. {_PROFILE}"
        )


def _disagreement(row: Any, draws: Draws) -> str | None:
    ends = draws.of_row(row.Index).dropna(subset="lower")
    by_fit = ends.groupby("fit")[["lower", "upper"]]
    means = by_fit.mean()
    if len(means) < 2:
        return None
    verdicts = np.sign(means["lower"]) + np.sign(means["upper"])
    split = row.signed and verdicts.nunique() > 1
    wide = (means.max() - means.min()).max() > DISAGREEING * (row.upper - row.lower) + 1e-12
    if not (split or wide) or not _beyond_noise(ends):
        return None
    about = " about the sign" if split else ""
    return (
        f"Independent fits disagree{about} for {row_name(row)}: {between_fits(means)}. One fit "
        f"alone would mislead. {_PROFILE}"
    )


def between_fits(means: pd.DataFrame) -> str:
    low, high = means.min().map(number), means.max().map(number)
    return (
        f"over {len(means)} fits, the lower end runs from {low['lower']} to {high['lower']} and "
        f"the upper from {low['upper']} to {high['upper']}"
    )


def _beyond_noise(ends: pd.DataFrame) -> bool:
    """An F test that the fits' mean ends differ. With one draw a fit there is no telling."""
    values, fits = ends[["lower", "upper"]], ends["fit"].nunique()
    if len(ends) == fits:
        return True
    means = values.groupby(ends["fit"]).transform("mean")
    between = ((means - values.mean()) ** 2).sum() / (fits - 1)
    within = ((values - means) ** 2).sum() / (len(ends) - fits)
    return bool(special.fdtrc(fits - 1, len(ends) - fits, (between / within).max()) < 0.05)


def _undefined(table: pd.DataFrame, draws: Draws) -> Iterator[str]:
    feasible = int(draws.feasible.sum())
    for row in headline(table).itertuples():
        if (defined := int(np.isfinite(draws.lower[:, row.Index]).sum())) < feasible:
            yield (
                f"{row_name(row)} is undefined at {feasible - defined} of {feasible} draws, as "
                "when two names fall on one topic. Its range covers the others."
            )


def _rejected(restarts: dict[str, Any]) -> Iterator[str]:
    if restarts["fewest"] < restarts["wanted"]:
        yield (
            f"At some draws only {restarts['fewest']} of {counted(restarts['wanted'], 'restart')} "
            "came near enough to the target. Allow more iterations or a larger residual."
        )


def _unconverged(attempts: pd.DataFrame, what: str, consequence: str) -> Iterator[str]:
    if "converged" in attempts and (count := int((attempts["converged"] == 0).sum())):
        yield f"{count:,} of {len(attempts):,} {what} stopped before converging. {consequence}"
