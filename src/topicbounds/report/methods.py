"""A paragraph for the paper, which claims only what the run did and showed."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from topicbounds.results.findings import Findings
from topicbounds.results.narrative import confidence_unions
from topicbounds.results.rows import headline
from topicbounds.results.wording import counted, interval, number, percent, row_name
from topicbounds.store.stored_run import StoredRun

REFERENCE = (
    "Ke, Shikun, José Luis Montiel Olea and James Nesbit (2021). Robust Machine Learning "
    "Algorithms for Text Analysis. Working paper, January 2021."
)
MOST_RESULTS = 4
_AUTHORS = "Ke, Montiel Olea and Nesbit (2021)"
_SAMPLERS = {"variational": "variational Bayes", "gibbs": "collapsed Gibbs sampling"}
_LIBRARIES = ("MALLET", "gensim", "scikit-learn", "tomotopy")
_SEARCHES = {
    "exact": "were solved analytically",
    "direct": "were found by numerical optimisation over exact factorizations, and so lie inside "
    "the true ones",
    "restarts": "are the spread of approximate factorizations from random starts, which tend to "
    "miss the extremes",
    "walk": "are the spread of a random walk over exact factorizations, and are probably much too "
    "narrow",
    "pooled": "were not optimised, and are probably much too narrow",
}
_MEANINGS = {
    "not identified": "Factorizations with the same word probabilities give both signs, so the "
    "sign is not identified.",
    "fragile": "Both signs occur, which shows fragility but does not prove that the sign is "
    "unidentified.",
    "uncertain": "The sign differs between draws, though within none, which shows nothing about "
    "identification.",
    "no change found": "This range shows no change of sign, which does not prove that the sign is "
    "robust.",
    "one sign": "This range is exact and has one sign; it does not cover other fits of the model.",
}
_NAMING = "A topic's name stays with the topic in which its keywords, together, are most probable."
# A warning ends with advice to the user, which has no place in a paper.
_ADVICE = re.compile(r"(?<=\.) (Allow|Ask|Fit|Leave|Raise|Run|Try|Use) .*")


def methods_paragraph(findings: Findings, profile: Findings | None = None) -> str:
    """``profile`` is a second run, which is described after the first."""
    run = findings.run
    sentences = [_model(run), _method(run)]
    if any(measure.named_topics for measure in run.measures):
        sentences.append(_NAMING)
    if run.rules:
        rules = "; ".join(rule.description for rule in run.rules)
        sentences.append(f"We kept only factorizations that meet these restrictions: {rules}.")
        if run.result["feasible"] < run.result["count"]:
            sentences.append(
                f"Some were found at {run.result['feasible']:,} of the draws, and the ranges "
                "cover only those."
            )
    sentences += [*_searches(findings), *_results(findings), *_sampling_error(findings)]
    warnings = findings.warnings
    if profile:
        sentences += ["We also maximised the likelihood.", _profile(profile.run)]
        sentences += _results(profile)
        warnings += profile.warnings
    if cautions := [_ADVICE.sub("", warning) for warning in warnings]:
        sentences += ["The following cautions apply.", *cautions]
    version = run.manifest["versions"]["topicbounds"]
    sentences.append(f"We used topicbounds {version}, with seed {run.request['search seed']}.")
    return " ".join(sentences)


def _model(run: StoredRun) -> str:
    request, fits = run.request, len(set(run.result.get("groups", ())))
    documents, terms = (counted(len(run.inputs[f"{n}s"]), n) for n in ("document", "term"))
    model = f"topic model with {counted(run.result['topics'], 'topic')}"
    size = f"{documents} and {terms}"
    if run.by_likelihood:
        return f"We fitted a {model} to {size} by maximum likelihood."
    if run.method == "prior" or request.get("sampler") not in _SAMPLERS:
        by = f", fitted with {request['sampler']}" if request.get("sampler") in _LIBRARIES else ""
        return f"We took as given a {model}, for {size}{by}."
    made = counted(fits, "chain" if request["sampler"] == "gibbs" else "independent fit")
    return (
        f"We fitted a latent Dirichlet allocation {model} to {size} by "
        f"{_SAMPLERS[request['sampler']]} ({made if fits > 1 else 'one fit'}), with Dirichlet "
        f"priors of {request['alpha']:g} on the shares and {request['eta']:g} on the topics."
    )


def _method(run: StoredRun) -> str:
    count = run.result["count"]
    if run.method == "sample":
        return (
            f"Following Algorithm 2 of {_AUTHORS}, we report the range of each statistic over the "
            f"fits reached from {counted(count, 'start')}. These are local optima, and differ in "
            "likelihood."
        )
    if run.method == "profile":
        return f"Such a model need not be identified, as {_AUTHORS} show. {_profile(run)}"
    said = f"As {_AUTHORS} show, different shares and topics can give the same word probabilities. "
    if run.method == "fit":
        return said + "We sought the range of each statistic over those that match this one fit."
    return said + (
        f"Following their Algorithm 1, we took {counted(count, f'{run.method} draw')}, sought the "
        "least and greatest value of each statistic over the factorizations of each draw's word "
        "probabilities, and averaged these ends over the draws."
    )


def _profile(run: StoredRun) -> str:
    return (
        f"From the best fit that {counted(run.result['count'], 'start')} reached, we traced the "
        "highest log-likelihood that we could find at each value of the statistic, and report the "
        f"values within {run.request['loss']:g} nats of the best fit found. This is not a "
        "confidence interval, and other values may fit as well."
    )


def _searches(findings: Findings) -> Iterator[str]:
    searches = findings.table["search"].unique()
    for search in (name for name in _SEARCHES if name in searches):
        if search == "pooled" or not findings.run.by_likelihood:
            which = f"Ranges marked {search}" if len(searches) > 1 else "The ranges"
            yield f"{which} {_SEARCHES[search]}."


def _results(findings: Findings) -> Iterator[str]:
    meanings = {(v.statistic, v.item): _MEANINGS.get(v.finding) for v in findings.verdicts}
    descriptions = {measure.name: measure.description for measure in findings.run.measures}
    rows = headline(findings.table).dropna(subset="lower")
    if rows["signed"].any():
        rows = rows[rows["signed"]]
    elif len(rows) > MOST_RESULTS:  # a series, of which no few rows stand out
        yield "Each row's range is pointwise: no one model need attain the ends of several."
        return
    for row in rows.head(MOST_RESULTS).itertuples():
        what = row_name(row)
        if row.statistic.startswith("coefficient"):
            what = f"the coefficient on {row.item} in {descriptions[row.statistic]}"
        said = f"the range is {interval(row.lower, row.upper)}"
        if np.isfinite(row.estimate):
            said = f"the estimate is {number(row.estimate)} and {said}"
        if np.isfinite(getattr(row, "own_estimate", np.nan)):
            said = f"our original fit gives {number(row.own_estimate)}; here {said}"
        yield f"For {what}, {said} ({'; '.join(_particulars(row))})."
        yield from filter(None, [meanings.get((row.statistic, row.item))])
        if row.signed and _near_zero(row):
            yield "An end is within two Monte Carlo errors of zero."
    if len(rest := rows[MOST_RESULTS:]):
        both = (rest["signed"] & (rest["lower"] < 0) & (rest["upper"] > 0)).sum()
        yield "The table has the other ranges" + (f", with both signs in {both}." if both else ".")


def _near_zero(row: Any) -> bool:
    errors = {end: getattr(row, f"{end}_error", np.nan) for end in ("lower", "upper")}
    return any(abs(getattr(row, end)) < 2 * error for end, error in errors.items())


def _sampling_error(findings: Findings) -> Iterator[str]:
    unions = confidence_unions(findings.table).dropna()
    if findings.table["statistic"].str.startswith("coefficient").any():
        yield "A coefficient's range leaves out the regression's sampling error."
    for row in unions.head(MOST_RESULTS).itertuples():
        yield (
            f"For {row_name(row)}, t ranges over {interval(row.t_lower, row.t_upper)} and the "
            f"union of the confidence intervals is {interval(row.lower, row.upper)} ({row.search})."
        )


def _particulars(row: Any) -> Iterator[str]:
    yield row.search
    if np.isfinite(getattr(row, "lower_error", np.nan)):
        errors = f"{number(row.lower_error, 2)} and {number(row.upper_error, 2)}"
        yield f"Monte Carlo errors of the ends {errors}"
    if getattr(row, "both_signs", 0) > 0:
        yield f"both signs within {percent(row.both_signs)} of the draws"
    if np.isfinite(getattr(row, "sign_cost", np.nan)):
        yield f"a fit of the other sign was found {number(row.sign_cost, 3)} nats below the best"
