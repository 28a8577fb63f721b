"""What is said about a run: its tables of ranges, and the sentences that go with them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topicbounds.core.errors import listing
from topicbounds.core.model import POINT_FITS
from topicbounds.fit.convergence import effective_sample_size, r_hat
from topicbounds.results.cautions import between_fits
from topicbounds.results.ranges import Draws, Likelihoods
from topicbounds.results.rows import Role, in_focus, keywords, regression_number, topic_label
from topicbounds.results.summary import Table
from topicbounds.results.verdicts import Verdict, tally
from topicbounds.results.wording import (
    OUTER,
    counted,
    distinct,
    interval,
    nats,
    number,
    outer_interval,
    percent,
    some_of,
)
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.regression.estimates import Coefficients, Curve
from topicbounds.store.stored_run import StoredRun

_ERROR = "In parentheses: each end's Monte Carlo standard error."
_GAP = "In parentheses: the log-likelihood by which each end's fit falls short of the best."
FEW_DOCUMENTS = 12  # more are averaged and get no sentence each: ranges.csv has their figures


class Limits(NamedTuple):
    """The most rows that a table lists. It counts those that it leaves out."""

    in_focus: int
    others: int
    brief: bool = False  # no figure beneath another, and no table of documents out of focus


def range_tables(
    run: StoredRun, rows: pd.DataFrame, verdicts: Mapping[int, Verdict], limits: Limits
) -> Iterator[Table]:
    """One for each regression, with its t and all its topics, and one for each other statistic.

    ``verdicts`` has that of each row that is to show one.
    """
    rows = rows[~rows["derived"]]
    for _, own in rows.groupby("statistic", sort=False):
        measure = run.measures[own["measure"].iloc[0]]
        is_curve = isinstance(measure, Curve)  # of which the answer gives the gist
        is_aside = measure.per_document and rows["focus"].any() and not own["focus"].any()
        if limits.brief and (is_curve or is_aside):
            continue
        listed, notes = _documents(own) if measure.per_document else _listed(own, limits)
        heading, names = "item", listed["item"]
        if measure.topic is not None:
            topics = listed["measure"].map(lambda at: topic_label(run, run.measures[at]))
            one_item = names.nunique() == 1
            heading = f"{names.iloc[0]}, by topic" if one_item else heading
            names = topics if one_item else topics + ": " + names
        cells = [
            {heading: name, **_cells(row, verdicts.get(row.Index), limits.brief)}
            for name, row in zip(names, listed.itertuples(), strict=True)
        ]
        if any("\n" in each["lower"] for each in cells):
            notes.append(_GAP if run.request.by_likelihood else _ERROR)
        yield Table(_table_title(run, measure), cells, notes)


def _table_title(run: StoredRun, measure: Measure) -> str:
    title = f"{measure.name}: {measure.description}"
    if not isinstance(measure, Coefficients):
        return title
    errors = f", {measure.labels.errors}" * bool(measure.labels.errors)
    return f"{regression_number(run, measure.name)} {title}{errors}".strip()


def _listed(rows: pd.DataFrame, limits: Limits) -> tuple[pd.DataFrame, list[str]]:
    focus = rows["focus"] if rows["focus"].any() else pd.Series(True, rows.index)
    others = 0 if limits.brief and focus.sum() > limits.others else limits.others
    kept = np.where(focus, focus.cumsum() <= limits.in_focus, (~focus).cumsum() <= others)
    left_out = f"ranges.csv has {counted(len(rows) - kept.sum(), 'more row')}."
    return rows[kept], [] if kept.all() else [left_out]


def _documents(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Many documents become a mean for each search. Other rows have no mean worth giving."""
    if len(rows) <= FEW_DOCUMENTS:
        return rows, []
    named = rows["focus"] & (rows["focus"].sum() <= FEW_DOCUMENTS)
    rest = rows[~named].groupby("search", sort=False)
    means = rest[list(rows.filter(["estimate", "lower", "upper", "own_estimate"]))].mean()
    items = rest["lower"].count().map("mean of {:,} documents".format)
    means = means.assign(item=items, search=means.index)
    return pd.concat([rows[named], means]), ["ranges.csv has every document."]


def _cells(row: Any, verdict: Verdict | None, brief: bool) -> dict[str, str]:
    """By their headings, and blank where they do not apply."""
    t = "" if np.isnan(row.t_lower) else interval(row.t_lower, row.t_upper, 3)
    significance = verdict.significance if verdict and brief else ""
    crowded = brief and (t or hasattr(row, "topic"))  # the verdicts say what is proved
    return {
        "estimate": _value(row, "estimate"),
        "std. error": number(row.standard_error, 3),
        **{end: _end(row, end, brief) for end in ("lower", "upper")},
        "your fit": _value(row, "own_estimate"),
        "significant": significance,
        "t": "" if significance else t,
        OUTER: "" if crowded else outer_interval(row.outer_lower, row.outer_upper),
        "search": row.search,
        "sign": verdict.finding if verdict else "",
    }


def _value(row: Any, column: str) -> str:
    value = getattr(row, column, np.nan)
    return "0" if abs(value) <= row.rounding else number(value)


def _end(row: Any, end: str, brief: bool) -> str:
    """With its error or gap beneath. The unit keeps a gap from passing for a standard error."""
    error, gap = (getattr(row, f"{end}_{name}", np.nan) for name in ("error", "gap"))
    beneath = number(error, 2) if np.isnan(gap) else f"{number(gap, 3)} nats"
    value = _value(row, end) or "undefined"
    return f"{value}\n({beneath})" if beneath and not brief else value


def restriction_tables(
    narrowing: pd.DataFrame, rows: pd.DataFrame, limits: Limits
) -> Iterator[Table]:
    """One for each of the first rows in focus, if the run has restrictions."""
    groups, most = list(narrowing.groupby(level=0)), 1 if limits.brief else limits.in_focus
    notes = [
        "Holds: the share of draws in which a factorization that meets the restriction was found, "
        "which is a lower bound. Narrower: how much of the width it removes in those draws."
    ]
    if len(groups) > most:
        notes.append(f"{most} of {len(groups):,} items are shown; restrictions.csv has them all.")
    for at, group in groups[:most]:
        cells = [
            {
                "restriction": row.restriction,
                "lower": number(row.lower) or "undefined",
                "upper": number(row.upper) or "undefined",
                "holds": percent(row.holds),
                "narrower": "" if pd.isna(row.narrowed) else percent(max(row.narrowed, 0)),
                "search": rows["search"][at],
            }
            for row in group.itertuples()
        ]
        yield Table(f"{rows['name'][at]}, under each restriction", cells, notes)


def title(run: StoredRun) -> str:
    request, count, fits = run.request, run.outcome.count, len(set(run.outcome.groups))
    made_by = "Gibbs chain" if request.sampler == "gibbs" else "independent fit"
    what = {
        "fit": "Range at one fit",
        "prior": f"Range of prior means over {counted(count, 'draw')}",
        "posterior": f"Range of posterior means over {counted(count, 'draw')} from "
        + (counted(fits, made_by) if fits > 1 else "one fit"),
        "sample": f"Range over {counted(count, 'maximum-likelihood restart')}",
        "profile": f"Range within {request.loss:g} nats of the best fit found",
    }[request.method]
    if request.sampler == POINT_FITS:
        what = f"Range averaged over {counted(count, 'supplied fit')}"
    sizes = map(counted, (run.outcome.n_topics, *run.shape), ("topic", "document", "term"))
    return f"{what}: {', '.join(sizes)}"


def overview(verdicts: Sequence[Verdict], rows: pd.DataFrame) -> Iterator[str]:
    """Many verdicts in a few lines, which account for every one. ``rows`` are those unsettled."""
    yield from tally(verdicts)
    if advice := distinct(each.advice for each in verdicts):
        yield "The ranges are pinned, so at best a sign is settled for these fits only."
        yield from advice
    yield from islice(_unproved_lines(in_focus(rows)), 1)


def curves(run: StoredRun, rows: pd.DataFrame) -> Iterator[str]:
    """What stands in place of verdicts on a spline's coefficients, which mean nothing alone."""
    points = rows[rows["role"] == Role.CURVE].dropna(subset="lower")
    if points.empty and (rows["basis"] & rows["focus"]).any():
        yield (
            "A spline's coefficients mean nothing one by one. The report draws its curve, and a "
            "focus of curve(COLUMN) finds the curve's range."
        )
    for name, own in points.groupby("statistic", sort=False):
        widest = number((own["upper"] - own["lower"]).max(), 2)
        low, high = (own.iloc[pick(own["estimate"])] for pick in (np.argmin, np.argmax))
        extremes = (
            f"The curve is lowest at {low['item']}, with {number(low['estimate'], 3)}, and highest "
            f"at {high['item']}, with {number(high['estimate'], 3)}. "
        ) * (own["measure"].nunique() == 1)
        yield f"{name}: {extremes}No range found is wider than {widest}. The report draws it."


def own_fit(run: StoredRun, rows: pd.DataFrame, found: Draws | Likelihoods) -> Iterator[str]:
    """Where the user's fit lies from the best one, around which a likelihood's range is drawn."""
    if not isinstance(found, Likelihoods) or (loss := found.own_loss) is None:
        return
    (documents, terms), n_topics = run.shape, run.outcome.n_topics
    parameters = documents * (n_topics - 1) + n_topics * (terms - 1)
    said = f"Your fit lies {nats(loss)} below the best fit found, from which losses count."
    if np.isinf(loss):
        said = (
            "Your fit gives some counted words no probability. Losses count from a fit that does."
        )
    elif loss > run.request.loss:
        said += (
            " A fit with a prior is expected to lie below: maximising the likelihood can gain "
            f"about {nats(parameters / 2)}, half a nat a parameter, by fitting noise alone."
        )
    rows = in_focus(rows).dropna(subset=["own_estimate", "lower"])
    outside = (rows["own_estimate"] < rows["lower"]) | (rows["own_estimate"] > rows["upper"])
    if len(rows) == 1:
        place, row = "outside" if outside.all() else "inside", rows.iloc[0]
        said += f" Your estimate, {number(row['own_estimate'])}, is {place} the range."
    elif len(rows):
        said += f" Your estimate is outside the range for {outside.sum():,} of {len(rows):,} items."
    yield said


def likelihood_ratio(run: StoredRun) -> Iterator[str]:
    if run.request.method == "profile":
        loss = run.request.loss
        yield (
            f"Twice a loss is a likelihood-ratio statistic: {2 * loss:g} for {loss:g} nats, "
            "against the usual 3.84 (1.92 nats) for one restriction at 5%. That test's conditions "
            "fail in a topic model, so the range is not a confidence interval."
        )


def legend(run: StoredRun, rows: pd.DataFrame, tables: list[Table], brief: bool) -> Iterator[str]:
    """What the tables' columns and search names mean."""
    yield from searches(run, *tables)
    if any(OUTER in table.headings for table in tables):
        yield f"{OUTER}: proved to hold every exact factorization of these word probabilities"
    if brief:
        return
    if len(names := rows["statistic"][rows["derivatives"] == "numerical"].unique()):
        yield f"{', '.join(names)}: has no gradient, so numerical derivatives were used"
    if "own_estimate" in rows:
        yield "your fit: the value in your own model, unchanged"
    method = POINT_FITS if run.request.sampler == POINT_FITS else run.request.method
    yield "estimate: " + {
        "fit": "the value in the supplied model, unchanged",
        "prior": "the prior mean",
        "posterior": "the usual answer, the posterior mean under the model's own prior",
        POINT_FITS: "the mean over the supplied fits, each of which counts as a draw",
    }.get(method, "the value in the fit with the highest likelihood found")
    if rows["standard_error"].notna().any():
        yield "std. error: the regression's, at the estimate; t: its range, like lower and upper"
    if "lower_error" in rows:
        clustered = len(set(run.outcome.groups)) > 1
        yield "Monte Carlo errors " + (
            "are clustered by fit" if clustered else "leave out differences between fits"
        )


def searches(run: StoredRun, *tables: Table) -> Iterator[str]:
    for label in distinct(row["search"] for table in tables for row in table.rows):
        yield f"{label}: {run.outcome.evidence(label).meaning}"


def spoken_of(rows: pd.DataFrame) -> pd.DataFrame:
    rows = in_focus(rows[~rows["basis"] & (rows["role"] != Role.CURVE)])
    return rows if rows["per_document"].sum() <= FEW_DOCUMENTS else rows[~rows["per_document"]]


def inference(run: StoredRun, rows: pd.DataFrame) -> Iterator[str]:
    """Robust intervals, the prior's range and the regression's own sampling error."""
    # Where the range is pinned, the probability of a sign only repeats the prior's bias.
    pinned, optimistic = "pinned_by" in rows and rows["pinned_by"].any(), False
    trusted = not (pinned or run.outcome.biased or run.request.sampler == POINT_FITS)
    for row in spoken_of(rows).itertuples():
        parts: list[str] = []
        proved = np.isfinite(getattr(row, "outer_credible_lower", np.nan)) and not row.complete
        if proved or np.isfinite(getattr(row, "credible_lower", np.nan)):
            optimistic |= not (proved or row.complete)
            parts += _credible(row, run.outcome.level, trusted, bool(proved))
        if hasattr(row, "prior_lower"):
            ends = interval(row.prior_lower, row.prior_upper)
            parts.append(f"under the prior alone the range is {ends}")
        if np.isfinite(row.union_lower + row.union_upper):
            ends = interval(row.union_lower, row.union_upper)
            parts.append(f"the union of the regression's confidence intervals is {ends}")
        if np.isfinite(getattr(row, "breakdown_level", np.nan)):
            parts.append(_breakdown_clause(run, row))
        if parts:
            yield f"{row.name}: {'; '.join(parts)}."
    if optimistic:
        yield (
            "A search misses part of each range, so the credible interval is too short. It "
            "carries the noise of sampled words, not the regression's."
        )


def _credible(row: Any, level: float, trusted: bool, proved: bool) -> Iterator[str]:
    """From the outer ranges if it is ``proved``, and otherwise from those that were found."""
    names = "credible_lower", "credible_upper", "lower_probability", "upper_probability"
    lower, upper, least, most = (getattr(row, "outer_" * proved + name) for name in names)
    ends = (outer_interval if proved else interval)(lower, upper)
    yield f"{100 * level:g}% robust credible interval {ends}" + ", from the outer ranges" * proved
    if row.signed and trusted and max(abs(row.lower), abs(row.upper)) > row.rounding:
        wider = ", or wider" * (not (proved or row.complete))
        yield f"the probability of a positive sign is between {least:.2f} and {most:.2f}{wider}"


def _unproved_lines(rows: pd.DataFrame) -> Iterator[str]:
    """A line for each reason why some of these rows have no outer range."""
    if "unproved" not in rows:
        return
    for reason, own in rows[rows["unproved"] != ""].groupby("unproved", sort=False):
        which = own["name"].iloc[0] if len(own) == 1 else some_of(own["name"], len(rows))
        which = "" if len(own) == len(rows) > 1 else f" for {which}"
        where = " at some draws" * bool(own["bounded_draws"].any())
        yield f"No outer range is proved{which}, because {reason}{where}."


def _breakdown_clause(run: StoredRun, row: Any) -> str:
    terms = keywords(run, run.measures[row.measure].named_topics[0])
    sign = "positive" if row.breakdown_sign > 0 else "negative"
    # Rounded against the claim.
    level, produced = ceil(100 * row.breakdown_level), floor(100 * row.breakdown_produced)
    where = "every draw it produces at least" if hasattr(row, "draws") else "your fit it produces"
    return (
        f"the sign is proved {sign} if this topic produces more than {level}% of the uses of "
        f"{listing(terms, 5)}; in {where} {produced}%"
    )


def diagnostics(run: StoredRun, rows: pd.DataFrame, found: Draws | Likelihoods) -> Iterator[str]:
    attempts, outcome = found.attempts, run.outcome
    if isinstance(found, Likelihoods):
        restarts = attempts[attempts["kind"] == "restart"]
        yield (
            f"The best log-likelihood found is {attempts['loglik'].max():,.1f}. The restarts ended "
            f"{restarts['loss'].min():,.1f} to {restarts['loss'].max():,.1f} nats below it."
        )
    elif "residual" in attempts:
        residuals = attempts.loc[attempts["accepted"] == 1, "residual"]
        yield (
            f"{len(residuals):,} of {len(attempts):,} attempts were accepted. They miss the word "
            f"probabilities by {number(residuals.median(), 2)} in total variation a document "
            f"(median; at most {number(residuals.max(), 2)})."
        )
    if coverage := outcome.restarts:
        yield (
            f"With probability {1 - coverage.delta:.3f} (delta {coverage.delta:.4f}), at most "
            f"{coverage.epsilon:.4f} (epsilon) of further restarts would end outside a range. "
            "This covers only the values that restarts tend to reach."
        )
    if isinstance(found, Draws) and len(set(found.groups)) > 1:
        for row in spoken_of(rows).dropna(subset="lower").itertuples():
            mixing = _mixing(found.of_row(row.Index)) if run.request.sampler == "gibbs" else ""
            yield f"{row.name}: {between_fits(found, row.Index)}.{mixing}"
    yield from _unproved_lines(in_focus(rows[~rows["complete"]]))
    if outcome.diagnostics:
        yield f"Fitting: {', '.join(_figure(*each) for each in outcome.diagnostics.items())}."
    if "converged" in attempts:
        converged = (attempts["converged"] == 1).sum()
        yield f"Searches that converged: {converged:,} of {len(attempts):,}."
    if outcome.rank is not None:
        yield f"The fit has rank {outcome.rank}, with {counted(outcome.n_topics, 'topic')}."


def _figure(name: str, value: float) -> str:
    if name == "converged":
        return "no sign of trouble" if value else "not shown to have converged"
    label = name.replace("r_hat", "R-hat").replace("_", " ")
    return f"{label} {value:,.0f}" if abs(value) >= 100 else f"{label} {value:.3g}"


def _mixing(ends: pd.DataFrame) -> str:
    chains = [chain.to_numpy() for _, chain in ends.dropna().groupby("fit")["estimate"]]
    if (length := min(map(len, chains))) < 4:
        return ""
    values = np.array([chain[:length] for chain in chains])
    return f" R-hat {r_hat(values):.2f}, effective sample size {effective_sample_size(values):.0f}."


def notes(run: StoredRun) -> list[str]:
    """What was left out or assumed on the way in, which the user must see."""
    return distinct([*run.outcome.notes, *(note for each in run.measures for note in each.notes)])
