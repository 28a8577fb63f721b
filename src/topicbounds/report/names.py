"""What a paper calls a result's regressions, variables and topics, given the user's labels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from topicbounds.core.errors import InputError, suggestion
from topicbounds.corrections.correction import AuditedRegression
from topicbounds.corrections.findings import AuditedCoefficient
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.rows import regressions_of, topic_words
from topicbounds.results.summary import VariableLabels
from topicbounds.results.wording import grouped, quoted
from topicbounds.statistics.measure import NamedTopic
from topicbounds.statistics.regression.estimates import TIMES, Estimate, Inference, plain


def _with_topic_labels(result: Audit | Bounds, labels: VariableLabels) -> Audit | Bounds:
    """The same result, whose topics have the labels that are given by number."""
    if not isinstance(result, Audit | Bounds):
        kind = type(result).__name__
        raise InputError(f"Give a result, not a {kind}. Open a folder with read_audit or read_run.")
    run = result.run
    if not isinstance(labels, Mapping | None):
        raise InputError('Give the labels as a dict, such as {"pid": "Party", 0: "Jobs"}.')
    topics = {int(x): str(y) for x, y in (labels or {}).items() if str(x).isdecimal()}
    if max(topics, default=0) >= (count := run.outcome.n_topics):
        raise InputError(f"There is no topic {max(topics)}: they run from 0 to {count - 1}.")
    if topics.items() <= run.topic_names.items():
        return result
    vars(copy := replace(run)).update(vars(run), topic_names={**run.topic_names, **topics})
    return type(result)(copy)  # type: ignore[arg-type]


class Names:
    """Calling it puts the labels into a phrase about variables."""

    def __init__(self, result: Audit | Bounds, labels: VariableLabels = None) -> None:
        self.result = _with_topic_labels(result, labels)
        self.run = self.result.run
        # For each regression, its outcomes: one, or one for each topic.
        self.regressions = list(grouped(regressions_of(self.run), lambda x: x.name).values())
        given = {str(x): str(y) for x, y in (labels or {}).items() if not str(x).isdecimal()}
        self._labels = dict(pair for each in given.items() for pair in self._replaced(*each))

    def __call__(self, phrase: str) -> str:
        if not self._labels:
            return phrase
        return _finder(*self._labels).sub(lambda found: self._labels[found[1]], phrase)

    def number(self, measure: Estimate) -> str:
        return f"({[each[0].name for each in self.regressions].index(measure.name) + 1})"

    def regression(self, found: AuditedCoefficient) -> AuditedRegression:
        assert isinstance(self.result, Audit)
        return self.result.stored.regressions[found.regression]

    def named(self, topic: NamedTopic) -> str:
        return quoted(topic_words(self.run, topic))

    def unlabelled(self, measure: Estimate, at: int) -> str:
        """The outcome (0) or a regressor (from 1), with no formula syntax."""
        each_topic = not at and measure.topic is not None
        words = measure.variable_words(at, lambda topic: "" if each_topic else self.named(topic))
        return words or "outcome"

    def outcome(self, measure: Estimate) -> str:
        return self(self.unlabelled(measure, 0))

    def regressor(self, measure: Estimate, item: str) -> str:
        """Or a contrast, as the sum that it is."""
        if item in measure.items:
            return self(self.unlabelled(measure, 1 + measure.items.index(item)))
        assert isinstance(measure, AuditedRegression)
        weights = next(each.weights for each in measure.targets if each.name == item)
        terms = (
            f"{'-+'[weight > 0]} {f'{abs(weight):g} ' * (abs(weight) != 1)}"
            + self.regressor(measure, name)
            for name, weight in weights
        )
        return " ".join(terms).removeprefix("+ ")

    def topic(self, measure: Estimate) -> str:
        """Of ``shares ~ x``: its label, or else its number and words."""
        if (number := measure.topic) is None:
            return ""
        if number in self.run.topic_names:
            return self.run.topic_names[number]
        if isinstance(self.result, Audit):
            return f"{number}: {self.result.topic_label(number)}"
        return f"{number}: {topic_words(self.run, measure.named_topics[0])}"

    def coefficient(self, measure: Estimate, item: str) -> str:
        """What follows "the coefficient on"."""
        where = f" in {self.number(measure)}" * (len(self.regressions) > 1)
        if measure.topic is not None:
            topic = self.topic(measure).removeprefix(f"{measure.topic}: ")
            where = f" for the topic {quoted(topic)}{where}"
        return self.regressor(measure, item) + where

    def errors(self, measure: Estimate) -> str:
        """What follows "Standard errors are": their kind, if any, and why it was chosen."""
        clusters = measure.labels.clusters
        if not isinstance(measure, AuditedRegression):
            tests = (x for x in self.run.measures if isinstance(x, Inference))
            kinds = (x.variance.words(clusters) for x in tests if x.design is measure.design)
            return self(next(kinds, ""))
        said, usual = measure.corrected.variance.words(clusters), measure.variance.words(clusters)
        said += f", because {measure.errors_reason}" * bool(measure.errors_reason)
        if not said.startswith(usual):
            said += f" (for the usual estimates they are {usual})"
        return self(said)

    def _replaced(self, name: str, label: str) -> Iterator[tuple[str, str]]:
        """The words that a label stands for, each with what it becomes."""
        run, known = self.run, dict[str, tuple[str, str]]()
        for each in (family[0] for family in self.regressions):
            for topic in each.named_topics[each.topic is not None :]:
                known[topic.name] = self.named(topic), quoted(label)
            for source in each.design.sources if each.topic is None else ():
                known[source.name] = source.words(self.named), label
            for at, variable in enumerate([each.labels.outcome, *each.items]):
                known[variable] = self.unlabelled(each, at), label
        found = [pair for x, pair in known.items() if plain(x) == plain(name)]
        columns = [*map(str, run.labels.metadata.columns)]
        if not (found or name in columns or _finder(name).search(" ".join(known))):
            raise InputError(
                f"There is no variable {name!r} to label. {suggestion(name, [*known, *columns])}",
                see="--label",
            )
        yield from [(name, label)] if name in columns else found or [(name, label)]


def sets_of(measure: Estimate) -> dict[int, str]:
    """Words for each spline and each set of dummies, by its first coefficient."""
    labels = measure.labels
    sets = {each.first: f"a {each.family} in {each.column}" for each in labels.splines}
    for each in (each for each in labels.dummies if each.levels[1:]):
        shared = [x for x in labels.titles[1 + each.first] if x in labels.titles[2 + each.first]]
        sets[each.first] = TIMES.join([f"dummies for {each.column}", *shared])
    return sets


def _finder(*phrases: str) -> re.Pattern[str]:
    """Whole words with any article, the longest first, but no column's value or topic's name."""
    either = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return re.compile(rf"(?<![\w“])(?<!= )(?:the )?({either})(?!\w)")
