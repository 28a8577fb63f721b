"""The sentences that go with a table of ranges, in the terminal and in reports."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.fit.convergence import effective_sample_size, r_hat
from topicbounds.results.cautions import between_fits
from topicbounds.results.draws import Draws
from topicbounds.results.likelihoods import Likelihoods
from topicbounds.results.rows import headline
from topicbounds.results.wording import SEARCHES, counted, interval, number, percent, row_name
from topicbounds.store.stored_run import StoredRun


def title(run: StoredRun) -> str:
    count, fits = run.result["count"], len(set(run.result.get("groups", ())))
    made_by = "Gibbs chain" if run.request.get("sampler") == "gibbs" else "independent fit"
    what = {
        "fit": "Range at one fit",
        "prior": f"Range of prior means over {counted(count, 'draw')}",
        "posterior": f"Range of posterior means over {counted(count, 'draw')} from "
        + (counted(fits, made_by) if fits > 1 else "one fit"),
        "sample": f"Range over {counted(count, 'maximum-likelihood restart')}",
        "profile": f"Range within {run.request.get('loss', 0):g} nats of the best fit found",
    }[run.method]
    size = (
        counted(len(run.inputs["documents"]), "document"),
        counted(len(run.inputs["terms"]), "term"),
    )
    return f"{what}: {counted(run.result['topics'], 'topic')}, {size[0]}, {size[1]}"


def legend(run: StoredRun, table: pd.DataFrame) -> Iterator[str]:
    """What the columns and the search names mean."""
    if "own_estimate" in table:
        yield "your fit: the value in your own model, unchanged"
    yield "estimate: " + {
        "fit": "the value in the supplied model, unchanged",
        "prior": "the prior mean",
        "posterior": "the usual answer, the posterior mean under the model's own prior",
    }.get(run.method, "the value in the fit with the highest likelihood found")
    if "lower_error" in table:
        clustered = len(set(run.result["groups"])) > 1
        yield "error: each end's Monte Carlo standard error, " + (
            "clustered by fit" if clustered else "which leaves out differences between fits"
        )
    if "lower_gap" in table:
        yield "gap: the log-likelihood, in nats, by which each end's fit falls short of the best"
    for search in table["search"].unique():
        yield f"{search}: {SEARCHES[search]}"
    if (table["derivatives"] == "numerical").any():
        names = table.loc[table["derivatives"] == "numerical", "statistic"].unique()
        yield f"{', '.join(names)}: has no gradient, so numerical derivatives were used"


def inference(run: StoredRun, table: pd.DataFrame) -> Iterator[str]:
    """Robust intervals and probabilities, and the regression's own sampling error."""
    level, optimistic = run.result.get("level"), False
    for row in headline(table).itertuples():
        if row.statistic.startswith(("ci_lower", "ci_upper")):
            continue
        if np.isfinite(getattr(row, "credible_lower", np.nan)):
            optimistic |= row.search != "exact"
            yield _credible(row, level)
        if hasattr(row, "prior_lower"):
            yield (
                f"{row_name(row)}: under the prior alone the range is "
                f"{interval(row.prior_lower, row.prior_upper)}."
            )
    if optimistic:
        yield (
            "These rest on ranges found by search, so the interval is too short and the lower "
            "probability too high. They carry the noise of sampled words, not the regression's."
        )
    for row in confidence_unions(table).itertuples():
        yield (
            f"{row_name(row)}: t ranges over {interval(row.t_lower, row.t_upper)}, and the union "
            f"of the regression's confidence intervals is {interval(row.lower, row.upper)} "
            f"({row.search})."
        )


def _credible(row: Any, level: Any) -> str:
    said = (
        f"{row_name(row)}: {100 * level:g}% robust credible interval "
        f"{interval(row.credible_lower, row.credible_upper)}"
    )
    if row.signed:
        said += (
            f"; the probability of a positive sign is between {row.lower_probability:.2f} and "
            f"{row.upper_probability:.2f}"
        )
    return said + "."


def confidence_unions(table: pd.DataFrame) -> pd.DataFrame:
    """For each coefficient in focus that has errors: t's range and the union of its intervals."""
    indexed, unions = table.set_index(["statistic", "item"]).sort_index(), []
    for row in table[
        table["statistic"].str.fullmatch(r"ci_lower(_\d+)?") & table["focus"]
    ].itertuples():
        suffix = row.statistic.removeprefix("ci_lower")
        t, upper = (indexed.loc[(name + suffix, row.item)] for name in ("t", "ci_upper"))
        unions.append(
            (
                "coefficient" + suffix,
                row.item,
                t["lower"],
                t["upper"],
                row.lower,
                upper["upper"],
                row.search,
            )
        )
    return pd.DataFrame(
        unions, columns=["statistic", "item", "t_lower", "t_upper", "lower", "upper", "search"]
    )


def diagnostics(run: StoredRun, table: pd.DataFrame, found: Draws | Likelihoods) -> Iterator[str]:
    attempts = found.attempts
    if isinstance(found, Likelihoods):
        restarts = attempts[attempts["kind"] == "restart"]
        yield (
            f"The best log-likelihood found is {attempts['loglik'].max():,.1f}. The restarts ended "
            f"{restarts['loss'].min():,.1f} to {restarts['loss'].max():,.1f} nats below it."
        )
        if run.method == "profile":
            yield "The profile is not a confidence interval: its coverage has not been established."
    elif "residual" in attempts:
        residuals = attempts.loc[attempts["accepted"] == 1, "residual"]
        yield (
            f"{len(residuals):,} of {len(attempts):,} restarts were accepted. They miss the word "
            f"probabilities by {number(residuals.median(), 2)} in total variation a document "
            f"(median; at most {number(residuals.max(), 2)})."
        )
    if restarts_made := run.result.get("restarts"):
        yield (
            f"With probability {1 - restarts_made['delta']:.3f} (delta "
            f"{restarts_made['delta']:.4f}), at most "
            f"{restarts_made['epsilon']:.4f} (epsilon) of further restarts would end outside a "
            "range. This "
            "covers only the values that restarts tend to reach."
        )
    if isinstance(found, Draws) and len(set(found.groups)) > 1:
        for row in headline(table).dropna(subset="lower").itertuples():
            ends = found.of_row(row.Index)
            means = ends.groupby("fit")[["lower", "upper"]].mean().dropna()
            yield f"{row_name(row)}: {between_fits(means)}.{_mixing(run, ends)}"
    if figures := run.result["diagnostics"]:
        yield f"Fitting: {', '.join(_figure(*each) for each in figures.items())}."


def _figure(name: str, value: float) -> str:
    if name == "converged":
        return "no sign of trouble" if value else "not shown to have converged"
    label = name.replace("r_hat", "R-hat").replace("_", " ")
    return f"{label} {value:,.0f}" if abs(value) >= 100 else f"{label} {value:.3g}"


def _mixing(run: StoredRun, ends: pd.DataFrame) -> str:
    chains = [chain.to_numpy() for _, chain in ends.dropna().groupby("fit")["estimate"]]
    length = min(map(len, chains))
    if run.request.get("sampler") != "gibbs" or length < 4:
        return ""
    values = np.array([chain[:length] for chain in chains])
    return f" R-hat {r_hat(values):.2f}, effective sample size {effective_sample_size(values):.0f}."


def restricted(narrowing: pd.DataFrame) -> Iterator[str]:
    for row in narrowing.itertuples():
        said = f"{row_name(row)}, {row.restriction}: {interval(row.lower, row.upper)}"
        if row.restriction != "none":
            said += f", possible in at least {percent(row.holds)} of the draws"
            if np.isfinite(row.narrowed):
                said += f" and {percent(max(row.narrowed, 0))} narrower there"
        yield said + "."


def notes(run: StoredRun) -> list[str]:
    said = [*run.result["notes"], *(note for measure in run.measures for note in measure.notes)]
    return list(dict.fromkeys(said))
