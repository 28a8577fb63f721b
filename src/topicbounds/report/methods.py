"""A paragraph for the paper, which claims only what the audit or run did and showed."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import bibtexparser
import numpy as np

from topicbounds.core.labels import Labels
from topicbounds.core.model import POINT_FITS
from topicbounds.corrections.findings import Conclusion, Span
from topicbounds.readers.text.preparation import from_json
from topicbounds.report.journal import at_one_fit, sample_notes
from topicbounds.report.names import Names, sets_of
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import ends, figure
from topicbounds.results.bounds import Bounds
from topicbounds.results.rows import Role, in_focus, keywords
from topicbounds.results.summary import VariableLabels
from topicbounds.results.verdicts import MEANINGS, noise, tally
from topicbounds.results.wording import counted, interval, joined, outer_interval, percent, quoted
from topicbounds.statistics.regression.estimates import Coefficients, RSquared
from topicbounds.store.stored_run import StoredRun

MOST_RESULTS = 4
_AUTHORS = "Ke, Montiel Olea and Nesbit (2024)"
_SAMPLERS = {"variational": "variational Bayes", "gibbs": "collapsed Gibbs sampling"}
_LIBRARIES = ("MALLET", "gensim", "scikit-learn", "tomotopy")
_MOST_NAMED, _MOST_KEYWORDS = 6, 10
_SOURCES = {  # what follows the name of a kind of standard error
    "Bell and McCaffrey's": " (2002)",
    "equal-weighted cosine": "; Lazarus et al., 2018",
    "Newey-West": " (Newey and West, 1987)",
    "Driscoll-Kraay": " (Driscoll and Kraay, 1998)",
    "from the jackknife": " (MacKinnon et al., 2023)",
}
_CONCLUSIONS = {
    Conclusion.HOLDS: "the result holds",
    Conclusion.REVERSED: "the usual estimate has the wrong sign",
    Conclusion.FRAGILE: "the result is fragile",
    Conclusion.NO_CLEAR_EFFECT: "there is no clear effect",
    Conclusion.NOT_IDENTIFIED: "the sign is not identified",
    Conclusion.CANNOT_TELL: "no assessment is possible",
}


class Work(NamedTuple):
    key: str
    entry: str  # as BibTeX
    text: str  # for a list of references


def methods_paragraph(
    result: Bounds | Audit, profile: Bounds | None = None, labels: VariableLabels = None
) -> str:
    """``profile`` is a second run, which is described after the first."""
    names = Names(result, labels)
    if isinstance(result := names.result, Audit):
        return " ".join([*_preparation(names.run.labels), *_of_audit(result, names)])
    return " ".join([*_preparation(names.run.labels), *_of_run(result, names, profile)])


def _preparation(labels: Labels) -> Iterator[str]:
    """How the texts were counted, if we counted them."""
    if labels.counting:
        how, options = from_json(labels.counting), getattr(labels.text_source, "options", {})
        if merge := options.get("merge"):
            yield f"We merged the texts by {merge if isinstance(merge, str) else joined(merge)}."
        if options.get("split"):
            yield f"We split the texts into {options['split']}."
        raw, english = not how.tokenized, how.language in ("english", "porter")
        removed = {
            "links and markup": raw and not how.keep_markup,
            "punctuation": raw and how.words != "spaces",
            "numbers": raw and not how.keep_numbers,
            counted(len(how.stop_words or ()), "stop word"): how.stop_words,
            "English function words": raw and english and how.stop_words is None,
            f"{counted(len(how.exclude), 'term')} of our choice": how.exclude,
            f"terms that occur fewer than {how.min_count} times": how.min_count > 1,
            f"terms in fewer than {how.min_documents} documents": how.min_documents > 1,
            f"terms in over {100 * how.max_share:g}% of the documents": how.max_share < 1,
        }
        gone = joined([name for name, applies in removed.items() if applies])
        steps = {
            "took the texts' tokens as they were": not raw,
            "put the texts in lower case": raw and not how.keep_case,
            f"removed {gone}": gone,
            f"reduced words to their {str(how.stemmer).title()} Snowball stems": how.stemmer,
            f"joined {counted(len(how.phrases or ()), 'frequent phrase')}": how.phrases,
            f"kept at most {how.max_terms or 0:,} terms, ranked by {how.rank_by}": how.max_terms,
        }
        if taken := [name for name, applies in steps.items() if applies]:
            yield f"We {'; '.join(taken[:-1])}{'; and ' * (len(taken) > 1)}{taken[-1]}."
    if labels.dropped:
        yield f"We left out {counted(len(labels.dropped), 'document')} before fitting."


def _of_audit(result: Audit, names: Names) -> Iterator[str]:
    stored, findings = result.stored, result.findings
    documents, terms = map(counted, stored.shape, ("document", "term"))
    model = "is a latent Dirichlet allocation (Blei et al., 2003) with"
    yield (
        f"Our topic model {'was fitted beforehand, and has' if stored.has_own_model else model} "
        f"{stored.outcome.n_topics} topics for {documents} and {terms}."
    )
    yield from (*_naming(names), *_regressions(names))
    yield from stored.answer.method
    if any(np.isfinite(each.p_holm) for each in findings):
        yield "Holm's (1979) method allows for testing every topic."
    if len(findings) > MOST_RESULTS:
        counts = Counter(each.verdict for each in findings)
        tally = (f"{text} for {counts[x]:,}" for x, text in _CONCLUSIONS.items() if counts[x])
        yield f"Of {len(findings):,} coefficients, {'; '.join(tally)}."
        if count := sum(bool(each.borderline) for each in findings):
            yield f"Another seed could well change {count:,} of these verdicts."
    for each in findings * (len(findings) <= MOST_RESULTS):
        spans = {
            "after correction": each.overall,
            "once corrected at this one fit": at_one_fit(each),
            "from the codes alone": each.codes_alone,
            "by the usual method": Span() if each.codes.coded else each.usual,
        }
        sizes = [f"{figure(x.estimate)} {ends(x)} {how}" for how, x in spans.items() if x.known]
        yield (
            f"The coefficient on {names.coefficient(names.regression(each), each.item)} is "
            f"{joined(sizes) or 'undefined'}; {_CONCLUSIONS[each.verdict]}"
            f"{', though another seed could well change that' * bool(each.borderline)}."
        )
    yield from (each.fact for each in result.cautions)


def _of_run(result: Bounds, names: Names, profile: Bounds | None) -> Iterator[str]:
    run, rows = result.run, in_focus(result.rows)
    yield from (_model(run), *_naming(names), *_regressions(names), _method(run))
    if rules := "; ".join(rule.description for rule in run.request.rules):
        yield f"We kept only factorizations that meet these restrictions: {rules}."
        if (met := run.outcome.feasible or 0) < run.outcome.count:
            yield f"Some were found at {met:,} of the draws, and the ranges cover only those."
    # The table's notes say how the rows that are out of focus were found.
    searches = (result.rows if rows.empty else rows)["search"].unique()
    for evidence in () if run.request.by_likelihood else map(run.outcome.evidence, searches):
        yield f"{'Some' if len(searches) > 1 else 'The'} ranges {evidence.in_paper}."
    yield from _results(result, names)
    if profile:
        yield f"We also maximised the likelihood. {_profile(profile.run)}"
        yield from _results(profile, Names(profile))
    if cautions := result.cautions + (profile.cautions if profile else []):
        yield from ("The following cautions apply.", *(each.fact for each in cautions))
    version = run.manifest.versions["topicbounds"]
    yield f"We used topicbounds {version}, with seed {run.request.seed}."


def _naming(names: Names) -> Iterator[str]:
    """Which keywords identify each topic that a formula names."""
    run = names.run
    measures = [each for each in run.measures if not getattr(each, "frame", 0)]
    named = {x.name: x for m in measures for x in m.named_topics[m.topic is not None :]}
    if not named:
        return
    clauses = []
    for topic in list(named.values())[:_MOST_NAMED]:
        terms, name = keywords(run, topic), names(names.named(topic))
        more = [f"{len(terms) - _MOST_KEYWORDS} more"] * (len(terms) > _MOST_KEYWORDS)
        listed = joined([*map(quoted, terms[:_MOST_KEYWORDS]), *more])
        clauses.append(listed + f" for the topic {name}" * (name != listed))
    which = "; ".join(clauses)
    yield f"We identify a topic as the one in which its keywords ({which}) are most probable."


def _regressions(names: Names) -> Iterator[str]:
    for measure, *_ in names.regressions[:MOST_RESULTS]:
        labels, several = measure.labels, len(names.regressions) > 1
        lead = f"In regression {names.number(measure)}, we" if several else "We"
        outcome = _article(measure, 0) + names.unlabelled(measure, 0)
        said = joined(list(_terms(names, measure)))
        said += f", with {joined(labels.effects)} fixed effects" * bool(labels.effects)
        said += f", weighted by {labels.weights}" * bool(labels.weights)
        means = f", each a mean by {labels.aggregate}" * bool(labels.aggregate)
        yield (
            f"{lead} regress {names(f'{outcome} on {said}')} "
            f"({len(measure.design.rows):,} observations{names(means)})."
        )
    notes = " ".join(sample_notes(names))
    for kind, source in _SOURCES.items():
        notes = notes.replace(kind, kind + source, 1)
    yield from filter(None, [notes])


def _terms(names: Names, measure: Coefficients) -> Iterator[str]:
    """A phrase for each term of the formula, however many coefficients it has."""
    labels, many = measure.labels, sets_of(measure)
    for term, size in Counter(labels.terms).items():
        at = labels.terms.index(term)
        one = _article(measure, 1 + at) + names.unlabelled(measure, 1 + at)
        yield one if size == 1 else many.get(at, f"the terms of {term}")
    if measure.design.share_controls:
        yield "all topic shares"


def _article(measure: Coefficients, variable: int) -> str:
    """For the outcome (0) or a regressor (from 1): a statistic takes one, and a column none."""
    return "the " * bool(measure.design.factors[variable])


def _model(run: StoredRun) -> str:
    request, fits = run.request, len(set(run.outcome.groups))
    documents, terms = map(counted, run.shape, ("document", "term"))
    model = f"topic model with {counted(run.outcome.n_topics, 'topic')}"
    size = f"{documents} and {terms}"
    if run.request.by_likelihood:
        return f"We fitted a {model} to {size} by maximum likelihood."
    if run.request.method == "prior" or request.sampler not in _SAMPLERS:
        by = f", fitted with {request.sampler}" if request.sampler in _LIBRARIES else ""
        return f"We took as given a {model}, for {size}{by}."
    made = counted(fits, "chain" if request.sampler == "gibbs" else "independent fit")
    alpha, eta = ("values learnt from the counts" if x == "learn" else x for x in request.priors)
    return (
        f"We fitted a latent Dirichlet allocation {model} to {size} by "
        f"{_SAMPLERS[request.sampler]} ({made if fits > 1 else 'one fit'}), with Dirichlet "
        f"priors of {alpha} on the shares and {eta} on the topics."
    )


def _method(run: StoredRun) -> str:
    count = run.outcome.count
    if run.request.method == "sample":
        return (
            f"Following Algorithm 2 of {_AUTHORS}, we report the range of each statistic over the "
            f"fits reached from {counted(count, 'start')}. These are local optima, and differ in "
            "likelihood."
        )
    if run.request.method == "profile":
        return f"Such a model need not be identified, as {_AUTHORS} show. {_profile(run)}"
    said = (
        f"As {_AUTHORS} show, different shares and topics can give the same word probabilities, "
        "so a statistic has an identified set of values. "
    )
    if run.request.method == "fit":
        return said + "We sought its range over the models that match this one fit."
    if run.request.sampler == POINT_FITS:
        return said + f"We sought its range at each of {count:,} given fits, and averaged the ends."
    return said + (
        f"Following their Algorithm 1, we took {counted(count, f'{run.request.method} draw')}, "
        "sought the least and greatest value of each statistic over the factorizations of "
        "each draw's word probabilities, and averaged these ends over the draws."
    )


def _profile(run: StoredRun) -> str:
    return (
        f"From the best fit that {counted(run.outcome.count, 'start')} reached, we traced the "
        "highest log-likelihood that we could find at each value of the statistic, and report the "
        f"values within {run.request.loss:g} nats of the best fit found. This is not a "
        "confidence interval, and other values may fit as well."
    )


def _results(result: Bounds, names: Names) -> Iterator[str]:
    rows = in_focus(result.rows[~result.rows["basis"]]).dropna(subset="lower")
    if rows["signed"].any():
        rows = rows[rows["signed"]]
    if len(rows) > MOST_RESULTS:
        yield from tally(result.verdicts_in_focus)
        yield "Each range is pointwise: no one model need attain the ends of several."
        return
    for row in rows.itertuples():
        said = f"the range is {interval(row.lower, row.upper, 3)}"
        if np.isfinite(row.estimate):
            said = f"the estimate is {figure(row.estimate)} and {said}"
        if np.isfinite(getattr(row, "own_estimate", np.nan)):
            said = f"our original fit gives {figure(row.own_estimate)}; here {said}"
        particulars = "; ".join(_particulars(row))
        yield f"For the {_subject(names, row)}, {said}{particulars and f' ({particulars})'}."
        yield from _sampling_error(row)
        if verdict := result.verdict_by_row.get(row.Index):
            yield MEANINGS[verdict.finding] + noise(row)


def _subject(names: Names, row: Any) -> str:
    """A phrase that can follow "the"."""
    measure = names.run.measures[row.measure]
    if isinstance(measure, Coefficients):
        article = _article(measure, 1 + measure.items.index(row.item))
        return f"coefficient on {article}{names.coefficient(measure, row.item)}"
    whole = isinstance(measure, RSquared) or row.item == measure.name
    item = f" ({'document ' * measure.per_document}{row.item})" * (not whole)
    return names(measure.words(names.named)) + item


def _sampling_error(row: Any) -> Iterator[str]:
    if np.isfinite(row.t_lower + row.union_lower + row.union_upper):
        yield (
            f"Its t statistic ranges over {interval(row.t_lower, row.t_upper, 3)}, and the union "
            f"of the {100 * row.level:g}% confidence intervals is "
            f"{interval(row.union_lower, row.union_upper, 3)}."
        )
    elif row.role is Role.COEFFICIENT:
        yield "This range leaves out the regression's sampling error."


def _particulars(row: Any) -> Iterator[str]:
    if np.isfinite(row.outer_lower) and not row.complete:
        outer = outer_interval(row.outer_lower, row.outer_upper, 3)
        yield f"the true range is proved to lie within {outer}"
    if np.isfinite(getattr(row, "lower_error", np.nan)):
        yield f"Monte Carlo errors of the ends {row.lower_error:.2g} and {row.upper_error:.2g}"
    if getattr(row, "both_signs", 0) > 0:
        yield f"both signs within {percent(row.both_signs)} of the draws"
    if np.isfinite(getattr(row, "sign_cost", np.nan)):
        yield f"a fit of the other sign was found {figure(row.sign_cost)} nats below the best"


@lru_cache(1)
def cited(paragraph: str) -> list[Work]:
    """Those whose first author is named with the year."""
    works = []
    source = files(__package__).joinpath("references.bib").read_text("utf-8")
    for entry in bibtexparser.parse_string(source).entries:
        own = {each.key: re.sub(r"[{}]", "", each.value) for each in entry.fields}
        surname = own["author"].partition(",")[0]
        if re.search(rf"\b{surname}\b[^();\d]{{0,50}}[( ]{own['year']}\b", paragraph):
            place = next(own[x] for x in ("journal", "booktitle", "publisher", "note") if x in own)
            place += f" {own['volume']}" if "volume" in own else ""
            place += f", {own['pages'].replace('--', '-')}" if "pages" in own else ""
            authors = [" ".join(x.split(", ")[::-1]) for x in own["author"].split(" and ")]
            text = f"{joined(authors)} ({own['year']}). {own['title']}. {place}."
            works.append(Work(entry.key, entry.raw or "", text))
    return works
