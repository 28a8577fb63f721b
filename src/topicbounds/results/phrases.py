"""Statistics, regressors and rows in a paper's words, with no formula syntax."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from topicbounds.statistics.measure import Measure, NamedTopic, TopicWords
from topicbounds.statistics.regression.estimates import (
    TIMES,
    Coefficients,
    Estimate,
    Inference,
    RegressionLabels,
    RSquared,
)
from topicbounds.statistics.regression.variance import Variance
from topicbounds.store.stored_run import StoredRun

_KEYWORDS_SHOWN = 3


def joined(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def quoted(text: str) -> str:
    return f"“{text}”"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def keywords(run: StoredRun, topic: NamedTopic) -> list[str]:
    return run.inputs["terms"][topic.keywords].tolist()


def topic_words(run: StoredRun, topic: NamedTopic) -> str:
    """The user's name for a topic. One given by its number takes its label, or else keywords."""
    terms = keywords(run, topic)
    if not topic.name.isdecimal() or topic.name in terms:
        return topic.name
    return run.topic_names.get(int(topic.name), ", ".join(terms[:_KEYWORDS_SHOWN]))


def statistic_words(run: StoredRun, measure: Measure) -> str:
    """A phrase that can follow "the"."""
    return measure.words(_naming(run, each_topic=False))


def _naming(run: StoredRun, each_topic: bool) -> TopicWords:
    return lambda topic: "" if each_topic else quoted(topic_words(run, topic))


def outcome_words(run: StoredRun, estimate: Estimate, each_topic: bool = False) -> str:
    return estimate.variable_words(0, _naming(run, each_topic)) or "outcome"


def regressor_words(run: StoredRun, estimate: Estimate, item: int) -> str:
    return estimate.variable_words(1 + item, _naming(run, each_topic=False))


def regressor_of(run: StoredRun, row: Any) -> str:
    """For a coefficient's named tuple from a result's rows."""
    measure = run.measures[row.measure]
    assert isinstance(measure, Coefficients)
    return regressor_words(run, measure, row.Index - run.offsets[measure.key])


def term_words(run: StoredRun, estimate: Estimate) -> list[str]:
    """A phrase for each term of the formula, however many coefficients it has."""
    labels, phrases = estimate.labels, []
    terms = labels.terms
    sizes = Counter(terms)
    for at in map(terms.index, sizes):
        phrases.append(article(estimate, 1 + at) + regressor_words(run, estimate, at))
        if sizes[terms[at]] > 1:
            phrases[-1] = _many_words(labels, at) or f"the terms of {terms[at]}"
    return phrases + ["all topic shares"] * bool(estimate.design.share_controls)


def _many_words(labels: RegressionLabels, first: int) -> str:
    for spline in (each for each in labels.splines if each.first == first):
        return f"a {spline.family} in {spline.column}"
    for dummies in (each for each in labels.dummies if each.first == first):
        shared = [x for x in labels.titles[1 + first] if x in labels.titles[2 + first]]
        return TIMES.join([f"dummies for {dummies.column}", *shared])
    return ""


def row_words(run: StoredRun, row: Any) -> str:
    """A phrase that can follow "the", for a named tuple from a result's rows."""
    measure = run.measures[row.measure]
    if isinstance(measure, Coefficients):
        item = row.Index - run.offsets[measure.key]
        said = f"coefficient on {article(measure, 1 + item)}{regressor_words(run, measure, item)}"
        if measure.topic is not None:
            said += f" for the topic {quoted(topic_words(run, measure.named_topics[0]))}"
        number = regression_number(run, measure)
        return said + (number and f" in regression {number}")
    statistic = statistic_words(run, measure)
    if isinstance(measure, RSquared) or row.item == measure.name:
        return statistic
    return f"{statistic} ({'document ' * measure.per_document}{row.item})"


def article(estimate: Estimate, variable: int) -> str:
    """For the outcome (0) or a regressor (from 1): a statistic takes one, and a column none."""
    return "the " * bool(estimate.design.factors[variable])


def regression_number(run: StoredRun, measure: Coefficients) -> str:
    """Such as "(2)", as in a journal's table; nothing where the run has one regression."""
    names = list(dict.fromkeys(x.name for x in run.measures if isinstance(x, Coefficients)))
    return f"({names.index(measure.name) + 1})" * (len(names) > 1)


def errors_of(run: StoredRun, estimate: Estimate) -> str:
    """What follows "Standard errors are"; nothing where a regression has none."""
    own = (x for x in run.measures if isinstance(x, Inference) and x.design is estimate.design)
    inference = next(own, None)
    return errors_words(inference.variance, estimate.labels) if inference else ""


def errors_words(variance: Variance, labels: RegressionLabels) -> str:
    return variance.words(labels.clusters)
